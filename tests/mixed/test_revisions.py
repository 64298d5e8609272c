"""What a model says of its own budgets, revisions, weights and ties."""

from collections import Counter

import numpy as np
import pytest

import conceptleak as cl
from conceptleak import ConceptLeakWarning, InputError
from tests.mixed import samples


@pytest.fixture(scope="module")
def model():
    return samples.untested(min_samples_leaf=12).fit(samples.mixed(0, 1500))


def splits(model):
    paths = model.describe()["paths"]
    return Counter((p["id"], s["text"], s["n_rows"]) for p in paths for s in p["leaky_splits"])


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_each_budget_of_the_frontier_gives_its_rows_tree(class_weight):
    data = samples.mixed(0, 2000)
    fitted = samples.untested(min_samples_leaf=12, class_weight=class_weight)
    fitted, test = fitted.fit(data.take(slice(1500))), data.take(slice(1500, None))
    points = cl.frontier(fitted, test).points
    assert len(points) > 15
    for point in points:
        pruned = fitted.prune(float(repr(point.max_tree_gain)))
        assert (pruned.tree_gain_, pruned.n_leaky_splits_, pruned.evaluate(test).mixed.auc) == (
            point.tree_gain_bits,
            point.n_leaky_splits,
            point.auc,
        )
    assert np.median([len(repr(point.max_tree_gain)) for point in points]) <= 7


def test_revisions_account_for_every_split_that_went(model, tmp_path):
    path = next(p["id"] for p in model.describe()["paths"] if p["leaky_splits"])
    model.veto(paths=path, concepts="edema").prune(0.05).save(tmp_path / "model.json")
    revised = cl.load(tmp_path / "model.json")
    revisions = revised.describe()["revisions"]
    assert [(r["action"], r["subject"]) for r in revisions] == [
        ("veto", f"path {path}"),
        ("veto", "concept edema"),
        ("budget", "0.05"),
    ]
    gone = Counter((s["path"], s["text"], s["n_rows"]) for r in revisions for s in r["removed"])
    assert gone + splits(revised) == splits(model)
    gain = model.tree_gain_
    for revision in revisions:
        assert revision["gain_before_bits"] == pytest.approx(gain)
        gain -= sum(split["share_bits"] for split in revision["removed"])
        assert revision["gain_after_bits"] == pytest.approx(gain)
    assert gain == pytest.approx(revised.tree_gain_)
    assert all("edema" in s["text"] or s["is_below_removed"] for s in revisions[1]["removed"])
    assert model.describe()["revisions"] == []


def test_a_veto_that_removes_nothing_says_so(model):
    with pytest.warns(ConceptLeakWarning, match="veto of concept mass removes nothing"):
        revised = model.veto(concepts="mass").veto(concepts="mass")
    assert revised.describe()["revisions"][-1]["removed"] == []


def test_two_encoders_are_described_and_a_choice_is_recorded():
    data = samples.mixed()
    both = samples.untested(subtree_scores="all").fit(
        cl.with_joint(data, samples.second_encoder(data))
    )
    chosen = both.choose("sequential")
    described = chosen.describe()
    assert [(e["name"], e["is_calibrated"]) for e in described["encoders"]] == [
        ("sequential", True),
        ("joint", False),
    ]
    assert described["settings"]["subtree_scores"] == "all"
    for path, joint in zip(described["paths"], both.describe()["paths"], strict=True):
        expected = {"sequential": path["tree_gain_bits"], "joint": joint["tree_gain_bits"]}
        assert path["gain_by_encoder"] == pytest.approx(expected)
    (revision,) = described["revisions"]
    assert revision["subject"] == "all paths: sequential"
    assert (len(revision["removed"]), revision["n_added"]) == (
        both.n_leaky_splits_,
        chosen.n_leaky_splits_,
    )


def test_a_study_names_the_model_that_it_scored(model):
    test, pruned = samples.mixed(1), model.prune(0.05)
    assert model.evaluate(test).model_digest == model.describe()["digest"]
    assert cl.frontier(pruned, test).model_digest == pruned.describe()["digest"]
    assert pruned.describe()["digest"] != model.describe()["digest"]


def one_leaf(labels, **parameters):
    truth = np.arange(len(labels))[:, None] % 2
    fitted = samples.untested(min_samples_leaf=len(labels), calibration=None, **parameters)
    return fitted.fit(truth * 0.8 + 0.1, labels, concepts=truth).explain([[0.9]])[0]


def test_a_weighted_share_is_named_beside_the_observed_one():
    why = one_leaf(["died"] * 10 + ["lived"] * 30, class_weight={"died": 7})
    assert (why.probability, why.observed_share) == pytest.approx((0.7, 0.25))
    assert "died (70% by class weight; 25% of the training rows there)" in str(why)
    assert one_leaf(["died"] * 10 + ["lived"] * 30).observed_share is None


def test_a_tie_is_said():
    why = one_leaf(["b", "a"] * 10 + ["c"] * 4)
    assert (why.prediction, why.tied_with) == ("a", ("b",))
    assert 'tie with "b"' in str(why)
    assert (
        len(one_leaf(["a"] * 7 + ["b"] * 11 + ["c"] * 13, class_weight="balanced").tied_with) == 2
    )
    assert one_leaf(["a", "a", "b"] * 8).tied_with == ()


def test_a_threshold_says_where_it_lies():
    scores = np.arange(1, 101)[:, None] * 1e-10
    truth = np.zeros((100, 1))
    scores, truth = np.vstack([scores, 1 - scores]), np.vstack([truth, truth + 1])
    labels = ["low"] * 70 + ["high"] * 30 + ["present"] * 100
    fitted = samples.untested(min_samples_leaf=20, calibration=None)
    fitted.fit(scores, labels, concepts=truth)
    assert samples.leaky_splits(fitted)[0]["share_above"] == 0.3
    assert "the top 30% at this split" in str(fitted.explain(scores[[90]])[0])


def test_a_model_is_not_saved_under_a_pages_name(model, tmp_path):
    with pytest.raises(InputError, match=r"(?s)saved as JSON.*render"):
        model.save(tmp_path / "model.html")
