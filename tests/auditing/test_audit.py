import json
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import conceptleak as cl
from conceptleak.datasets import make_world

LEAKY = make_world("off-6", 800).data
CLEAN = make_world("small").data
NOISE = np.random.default_rng(0).normal(size=(650, 7, 8))


@pytest.fixture(scope="module")
def leaky():
    return cl.audit(LEAKY)


def warned(data, **changes):
    return {each.code: each.message for each in cl.audit(replace(data, **changes)).warnings}


def rows_of(path, data):
    inside = np.ones(len(data), dtype=bool)
    for condition in path.conditions:
        column = data.concepts[:, data.names.index(condition.concept)]
        inside &= column == (condition.levels == ["present"])
    return inside


def test_every_path_can_be_recounted_from_its_rule(leaky):
    assert sum(path.n_rows for path in leaky.paths) == len(LEAKY)
    assert sum(path.share_bits for path in leaky.paths) == pytest.approx(leaky.leakage.bits)
    assert sum(path.detected for path in leaky.paths) >= 5
    for path in leaky.paths:
        inside = rows_of(path, LEAKY)
        assert path.class_counts == np.bincount(LEAKY.labels[inside], minlength=4).tolist()
        assert path.share_bits == pytest.approx(path.bits * inside.mean())
        assert path.detected == (path.q_value <= 0.05) == (path.split is not None)


def test_every_split_can_be_recounted_from_its_text(leaky):
    for path in (path for path in leaky.paths if path.detected):
        split, inside = path.split, rows_of(path, LEAKY)
        values = LEAKY.scores[:, LEAKY.names.index(split.column)]
        above = (expit(values) if split.score_name[0] == "P" else values) > split.threshold
        sides = LEAKY.labels[inside & above], LEAKY.labels[inside & ~above]
        assert split.above.class_counts == np.bincount(sides[0], minlength=4).tolist()
        assert (inside & above)[split.above.example_ids].all()
        assert (inside & ~above)[split.below.example_ids].all()
        assert any(
            split.text.endswith(
                f"{(sides[0] == y).mean():.0%} are class {y}; "
                f"elsewhere {(sides[1] == y).mean():.0%}"
            )
            for y in range(4)
        )


def test_frames_names_and_column_order_change_nothing(leaky):
    order, letters = [3, 0, 5, 1, 4, 2], np.array(list("dcba"))
    scores = pl.DataFrame(LEAKY.scores, LEAKY.names, orient="row")[:, order]
    concepts = pd.DataFrame(LEAKY.concepts, columns=LEAKY.names)
    other = cl.audit(scores, letters[LEAKY.labels], concepts=concepts, exact_truth=True)

    assert (other.leakage, other.p_value) == (leaky.leakage, leaky.p_value)
    # `follows` names classes by their place in sorted order, which the letters reverse.
    assert [replace(concept, follows=[]) for concept in other.concepts] == [
        replace(leaky.concepts[column], follows=[]) for column in order
    ]
    assert [path.rule for path in other.paths] == [path.rule for path in leaky.paths]


def test_probabilities_give_what_their_logits_do(leaky):
    result = cl.audit(expit(LEAKY.scores), LEAKY.labels, concepts=LEAKY.concepts)
    assert result.scale == "probability"
    assert result.leakage.bits == pytest.approx(leaky.leakage.bits, abs=0.002)


@pytest.mark.parametrize(("name", "n_rows"), [("xor-6", 1400), ("on-30", 500)])
def test_the_seed_alone_decides_the_result(name, n_rows):
    data = make_world(name, n_rows).data
    first = cl.audit(data, random_state=None, n_jobs=1)
    assert cl.audit(data, random_state=first.seed, n_jobs=3) == first
    assert cl.audit(data, random_state=first.seed + 1).leakage != first.leakage


def test_a_dask_cluster_gives_the_same_result():
    from distributed import Client, get_task_stream

    data = make_world("xor-6", 1400).data
    more = {"train": make_world("xor-6", 700, random_state=1).data}
    more["head"] = cl.LinearHead(NOISE[: len(set(data.labels)), :6, 0])
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        Client(n_workers=2, **local),
        joblib.parallel_config(backend="dask"),
        get_task_stream() as stream,
    ):
        there = cl.audit(data, **more)

    assert len({task["worker"] for task in stream.data}) == 2
    assert there == cl.audit(data, **more, n_jobs=1)


def test_max_rows_samples_for_probes_but_counts_every_row():
    world = make_world("off-6", 20_000)
    result = cl.audit(world.data, max_rows=1200)
    assert (result.n_rows, result.n_rows_used) == (20_000, 1200)
    assert sum(path.n_rows for path in result.paths) == 20_000
    assert result.leakage.bits == pytest.approx(world.leakage_bits, abs=0.06)
    assert [each.code for each in result.warnings] == ["sampled_rows"]


def test_a_models_own_paths_are_audited():
    model = cl.MixedTreeClassifier(min_samples_leaf=200).fit(
        make_world("off-6", random_state=1).data
    )
    result = cl.audit(LEAKY, model=model)
    assert [path.rule for path in result.paths] == [p["rule"] for p in model.describe()["paths"]]
    assert [p.n_rows for p in result.paths] == [rows_of(p, LEAKY).sum() for p in result.paths]
    assert result.tree_gain_bits == model.tree_gain_


def test_a_side_channel_is_blamed_and_thresholding_drops_it():
    extra = {"age": NOISE[:, 0, 0], "site": NOISE[:, 0, 1] + 1.5 * CLEAN.labels}
    result = cl.audit(CLEAN, extra=extra)
    assert [each.name for each in [*result.concepts, *result.extra] if each.detected] == ["site"]
    assert result.extra[1].bits == pytest.approx(result.leakage.bits, abs=0.02)
    assert result.leakage.thresholded_bits < 0.01
    assert {path.split.column for path in result.paths if path.detected} == {"site"}


def test_the_leaking_embedding_is_named():
    embeddings = NOISE + 3 * CLEAN.concepts[:, :, None]
    assert cl.audit(CLEAN, extra=embeddings).verdict != "leak"
    embeddings[:, 4] += 0.5 * CLEAN.labels[:, None]
    result = cl.audit(CLEAN, extra=embeddings)
    assert [each.name for each in result.extra if each.detected] == ["c4 embedding"]


def test_the_mistakes_of_hard_scores_can_leak():
    hard = CLEAN.concepts.copy()
    hard[:, 0] ^= (CLEAN.labels == 1) & (NOISE[:, 0, 0] > 0)
    assert cl.audit(hard, CLEAN.labels, concepts=CLEAN.concepts).verdict == "inconclusive"
    result = cl.audit(hard, CLEAN.labels, concepts=CLEAN.concepts, exact_truth=True)
    assert result.verdict == "leak"
    assert result.leakage.thresholded_bits == pytest.approx(result.leakage.bits, abs=0.03)
    assert result.leakage.bits > 0.15


def test_without_true_concepts_nothing_is_claimed():
    result = cl.audit(LEAKY.scores, LEAKY.labels)
    assert (result.verdict, result.basis, result.paths) == ("inconclusive", None, [])
    assert set(vars(result.leakage).values()) == {None}
    assert result.beyond_signs_bits > 0.05


@pytest.mark.parametrize(("n_rows", "reason"), [(9, "at least 10 rows"), (80, "chance of showing")])
def test_too_few_rows_are_inconclusive(n_rows, reason):
    result = cl.audit(make_world("null-5", n_rows).data)
    assert result.verdict == "inconclusive"
    assert reason in result.inconclusive_reason


@pytest.mark.parametrize(("impurity", "verdict"), [(0, "not_detected"), (1, "inconclusive")])
def test_complete_concepts_cannot_leak_but_clear_only_pure_scores(impurity, verdict):
    labels = CLEAN.concepts[:, 0] + 2 * CLEAN.concepts[:, 1]
    scores = 4.0 * CLEAN.concepts - 2 + NOISE[:, :, 0] + impurity * (labels[:, None] - 1.5)
    result = cl.audit(scores, labels, concepts=CLEAN.concepts)
    assert (result.verdict, result.power, result.concepts_decide_label) == (verdict, None, True)
    assert [each.code for each in result.warnings] == ["complete_concepts"]
    assert (result.meaning.named_share.estimate < 0.9) == bool(impurity)


def test_clean_data_draws_no_warning():
    assert warned(CLEAN) == {}


@pytest.mark.parametrize(
    ("changes", "code", "named"),
    [
        (
            {"scores": expit(CLEAN.scores).round(2), "scale": "probability"},
            "saturated_scores",
            "exactly 0 or 1",
        ),
        ({"scores": CLEAN.scores * [1, 1, -1, 1, 1, 1, 1]}, "inverted_scores", 'of "c2" is'),
        ({"scores": CLEAN.scores[:, [1, 0, 2, 3, 4, 5, 6]]}, "misaligned_scores", '"c0" fits "c1"'),
        (
            {"scores": expit(CLEAN.scores) / 3, "scale": "probability"},
            "scores_never_cross_half",
            "",
        ),
        ({"concepts": CLEAN.concepts * np.uint8([1] * 6 + [0])}, "constant_concepts", '"c6"'),
        ({"labels": np.r_[7, 7, CLEAN.labels[2:]]}, "rare_classes", '"7"'),
    ],
)
def test_warnings_name_the_fault(changes, code, named):
    found = warned(CLEAN, **changes)
    assert list(found) == [code]
    assert named in found[code]


def test_an_exact_test_on_few_comparable_rows_says_so():
    rng = np.random.default_rng(0)
    concepts, labels = rng.integers(2, size=(1800, 40)), rng.integers(2, size=1800)
    concepts[:321] = 0
    scores = 3.0 * concepts + rng.normal(size=concepts.shape) + np.outer(labels, np.arange(40) < 2)
    result = cl.audit(scores, labels, concepts=concepts)
    assert (result.verdict, result.basis) == ("leak", "exact")
    assert [each.code for each in result.warnings] == ["few_shared_concepts"]
    assert "Only 320 of 1,800" in result.warnings[0].message


def test_a_leak_too_faint_to_measure_says_so(leaky):
    results = [cl.audit(make_world("weak-5", 700, random_state=seed).data) for seed in range(10)]
    faint = [each for each in results if [w.code for w in each.warnings] == ["unmeasured_leak"]]
    assert {each.verdict for each in faint} == {"leak"}
    assert max(each.leakage.bits for each in faint) < 0.015
    assert leaky.warnings == []


def test_copied_rows_are_put_in_groups_unless_they_have_some():
    rows = np.r_[:400, :100]
    assert "100 rows repeat" in warned(CLEAN.take(rows))["repeated_rows"]
    assert warned(CLEAN.take(rows), groups=rows) == {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": None}, "needs the task's labels"),
        ({"labels": ["a"] * 650}, 'Every row has the label "a"'),
        ({"labels": [f"case {row}" for row in range(650)]}, "look like ids or measurements"),
        ({"max_rows": 10}, "max_rows is 10"),
        ({"random_state": -1}, "random_state is -1"),
        ({"n_jobs": 0}, "n_jobs is 0"),
        ({"model": cl.MixedTreeClassifier()}, "must be a fitted"),
        ({"groups": [1, 2]}, "groups"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(cl.InputError, match=message):
        cl.audit(CLEAN.scores, **{"labels": CLEAN.labels, "concepts": CLEAN.concepts, **arguments})


DISTORTIONS = [
    lambda scores: scores,
    lambda scores: scores > 0,
    lambda scores: expit(5 * scores).round(2),
    lambda scores: np.where(np.abs(scores) > 4, np.copysign(np.inf, scores), scores),
    lambda scores: scores * 1e200,
    lambda scores: scores * 1e-30,
    lambda scores: scores * 0 + 3,
    lambda scores: scores[:, [0] * scores.shape[1]],
]


@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from(DISTORTIONS))
def test_awkward_data_gives_a_consistent_result(seed, distort):
    rng = np.random.default_rng(seed)
    n_rows, width = rng.choice([10, 15, 40, 150]), rng.choice([1, 3, 20])
    concepts = rng.random((n_rows, width)) < rng.choice([0, 0.03, 0.5, 1], width)
    labels = np.r_[0, 1, rng.geometric(rng.choice([0.4, 0.9]), n_rows - 2)]
    scores = 6.0 * concepts - 3 + rng.normal(size=concepts.shape) * rng.choice([0, 1], width)
    result = cl.audit(
        distort(scores + rng.choice([0, 2, 50]) * labels[:, None]),
        labels,
        concepts=concepts,
        groups=rng.integers(n_rows, size=n_rows) if rng.random() < 0.3 else None,
        extra=rng.normal(size=(n_rows, 12)) if rng.random() < 0.3 else None,
        n_jobs=1,
    )

    stored = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert cl.AuditResult.from_dict(stored) == result
    if (found := result.leakage).bits is not None:
        assert 0 <= found.lower_bits <= found.bits <= found.ceiling_bits
        assert sum(path.share_bits for path in result.paths) == pytest.approx(found.bits)
        if result.verdict != "inconclusive":
            assert (result.verdict == "leak") == ((result.p_value or 1) <= 0.05)
