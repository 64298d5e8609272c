from itertools import product

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak import InputError
from tests.mixed import samples


@pytest.fixture(scope="module")
def data():
    return samples.mixed()


@pytest.fixture(scope="module")
def model(data):
    return samples.untested(min_samples_leaf=15).fit(data)


def rows_right(nodes, weights):
    return sum(max(weights * node["class_counts"]) for node in nodes if node["kind"] == "leaf")


def every_pruning(nodes, node, weights):
    """(bits, weight of rows right) for each way to cut the tree below `node`."""
    ways = [] if node["kind"] == "hard" else [(0.0, max(weights * node["class_counts"]))]
    if node["children"]:
        own = node["gain_bits"] * node["n_rows"] / nodes[0]["n_rows"]
        for below in product(*(every_pruning(nodes, nodes[c], weights) for c in node["children"])):
            ways.append((own + sum(way[0] for way in below), sum(way[1] for way in below)))
    return ways


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 2.5, 0.75)])
def test_pruning_matches_exhaustive_search(seed, weights):
    class_weight = None if len(set(weights)) == 1 else dict(enumerate(weights))
    model = samples.untested(min_samples_leaf=14, class_weight=class_weight)
    nodes = model.fit(samples.binary(seed, n_rows=300, n_concepts=2)).describe()["nodes"]
    ways = every_pruning(nodes, nodes[0], np.array(weights))
    assert len(ways) > 50
    for budget in np.linspace(0, 1.01 * model.tree_gain_, 12):
        best = max(right for bits, right in ways if bits <= budget)
        pruned = model.prune(max_tree_gain=budget)
        assert rows_right(pruned.describe()["nodes"], np.array(weights)) == best
        assert pruned.tree_gain_ <= budget


def test_budget_zero_is_the_hard_cbm_and_leaves_the_original_alone(data, model):
    before = model.describe()
    hard = model.prune(max_tree_gain=0)
    assert (hard.n_leaky_splits_, hard.tree_gain_, hard.max_tree_gain) == (0, 0, 0)
    assert (hard.predict(data) == model.trace(data).hard_predictions).all()
    assert model.describe() == before
    assert model.prune(model.tree_gain_).describe()["nodes"] == before["nodes"]


def test_spare_budget_goes_to_splits_that_only_move_risk():
    rng = np.random.default_rng(0)
    concepts = rng.integers(2, size=(4000, 1))
    noise = rng.normal(size=(4000, 1))
    labels = rng.random(4000) < 0.02 + 0.05 * concepts[:, 0] + 0.1 * (noise[:, 0] > 0.5)
    model = samples.untested().fit(8 * concepts - 4 + noise, labels, concepts=concepts)
    assert not model.predict(8 * concepts - 4 + noise).any()
    assert model.prune(0.9 * model.tree_gain_).tree_gain_ > 0.5 * model.tree_gain_


def test_a_veto_drops_a_path_or_a_concept_and_nothing_else(model):
    paths = model.describe()["paths"]
    leaky = next(path["id"] for path in paths if path["leaky_splits"])
    texts = [[split["text"] for split in path["leaky_splits"]] for path in paths]
    after = model.veto(paths=leaky).describe()
    assert [[split["text"] for split in path["leaky_splits"]] for path in after["paths"]] == [
        [] if path == leaky else own for path, own in enumerate(texts)
    ]
    assert after["vetoes"] == [f"path {leaky}"]

    assert "size" in {split["concept"] for split in samples.leaky_splits(model)}
    remaining = {split["concept"] for split in samples.leaky_splits(model.veto(concepts="size"))}
    assert remaining and "size" not in remaining
    for wrong in ({"paths": [model.n_paths_]}, {"paths": -1}, {"concepts": "lump"}, {}):
        with pytest.raises(InputError):
            model.veto(**wrong)


def test_a_corrected_concept_routes_and_stops_at_its_leaky_split(data, model):
    nodes = model.describe()["nodes"]
    explanations = model.explain(data, {"size": "large"})
    stopped = [row for row, own in enumerate(explanations) if own.stopped_at]
    assert stopped
    ends, shares = (
        model.apply(data, {"size": "large"}),
        model.predict_proba(data, {"size": "large"}),
    )
    for row in stopped:
        node = nodes[ends[row]]
        assert (node["kind"], node["concept"]) == ("leaky", "size")
        np.testing.assert_allclose(shares[row], np.divide(node["class_counts"], node["n_rows"]))
    on_size = [rule for own in explanations for rule in own.rules if rule.concept == "size"]
    assert all(rule.kind == "hard" and rule.corrected for rule in on_size)
    assert not {"size = small", "size = medium", "size is not large"} & {r.text for r in on_size}


def test_every_form_of_corrections_means_the_same(data, model):
    some = np.arange(len(data)) % 2 == 0
    matrix = np.full(data.scores.shape, np.nan)
    matrix[some, :4] = data.concepts[some, :4]
    sizes = np.array(["small", "medium", "large"])[data.concepts[:, :3].argmax(axis=1)]
    by_concept = {
        "size": [size if own else None for size, own in zip(sizes, some, strict=True)],
        "edema": np.where(some, np.where(data.concepts[:, 3], "Yes", "absent"), ""),
    }
    expected = model.apply(data, matrix)
    assert (expected[~some] == model.apply(data)[~some]).all()
    assert (expected != model.apply(data)).any()
    columns = pd.DataFrame(matrix, columns=data.names).iloc[:, 3::-1]
    for form in (by_concept, pd.DataFrame(by_concept), columns):
        assert (model.apply(data, form) == expected).all()


@pytest.mark.parametrize(
    ("corrections", "message"),
    [
        ({"lump": 1}, 'names "lump"'),
        ({"edema": 0.7}, "Give 0 or 1"),
        ({"size": "huge"}, 'one of "small"'),
        ({"size::small": 0}, "single out one level"),
        ({"edema": [0, 1]}, "one for each of the 900 rows"),
        (np.zeros((3, 7)), "has shape"),
    ],
)
def test_bad_corrections_are_refused(data, model, corrections, message):
    with pytest.raises(InputError, match=message):
        model.predict(data, corrections)


def test_one_model_holds_both_encoders_and_its_owner_chooses(data, model):
    second = samples.second_encoder(data)
    both = cl.with_joint(data, second)
    joint = samples.untested(min_samples_leaf=15).fit(both)
    assert joint.tree_gain_ > model.tree_gain_
    assert all(split["text"].startswith("joint P(") for split in samples.leaky_splits(joint))
    assert (joint.trace(both).paths == model.trace(data).paths).all()
    by_use = {
        "hard": model.prune(0).predict_proba(data),
        "sequential": model.predict_proba(data),
        "joint": joint.predict_proba(both),
    }
    uses = {path: list(by_use)[path % 3] for path in range(joint.n_paths_)}
    chosen = joint.choose("hard").choose(uses).predict_proba(both)
    for row, path in enumerate(joint.trace(both).paths):
        assert (chosen[row] == by_use[uses[path]][row]).all()

    table = joint.evaluate(both).to_frame()
    assert table["sequential_accuracy"].equals(model.evaluate(data).to_frame()["mixed_accuracy"])
    assert table["joint_accuracy"].equals(table["mixed_accuracy"])
    assert joint.choose("sequential").prune(0.05).choose("joint").tree_gain_ <= 0.05
    with pytest.raises(InputError, match="Fit it with a joint encoder"):
        model.choose("joint")


def test_joint_routing_is_the_joint_encoder_alone_uncalibrated(data):
    second = samples.second_encoder(data)
    both = cl.with_joint(data, second)
    routed = samples.untested(routing="joint").fit(both)
    alone = samples.untested(calibration=None).fit(second)
    assert (routed.predict_proba(both) == alone.predict_proba(second)).all()


def test_interleaved_encoders_keep_their_order_for_plain_arrays(data):
    both = cl.with_joint(data, samples.second_encoder(data))
    frame = pd.DataFrame(both.scores, columns=both.names).sample(frac=1, axis=1, random_state=0)
    truth = pd.DataFrame(data.concepts, columns=data.names)
    model = samples.untested().fit(frame, data.labels, concepts=truth)
    assert (model.apply(frame.to_numpy()) == samples.untested().fit(both).apply(both)).all()
    with pytest.raises(InputError, match="same rows"):
        cl.with_joint(data, data.take(slice(None, None, -1)))


def test_a_concept_named_joint_is_not_a_second_encoder(data):
    names = [name.replace("hue", "joint") for name in data.names]
    assert "joint" in [
        c["name"] for c in samples.untested(names=names).fit(data).describe()["concepts"]
    ]


def test_wider_options_see_a_leak_that_is_on_no_path():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200)
    concepts = np.zeros((200, 1), dtype=int)
    scores = (3 * labels + rng.normal(size=200) - 8)[:, None]

    def accuracy(**options):
        model = samples.untested(min_samples_leaf=150, calibration=None, **options)
        return model.fit(scores, labels, concepts=concepts).score(scores, labels)

    assert max(accuracy(subtree_scores="all"), accuracy(subtree_min_samples_leaf=20)) < 0.6
    assert accuracy(subtree_scores="all", subtree_min_samples_leaf=20) > 0.9
