from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import conceptleak as cl
from conceptleak.data.targets import single_targets
from conceptleak.design import Design
from conceptleak.meaning import purity_test
from conceptleak.meaning.known import known_concept
from conceptleak.meaning.measure import study_meaning
from conceptleak.meaning.named_share import pooled_shares


def world(seed, n_rows=1200, impurity=(0, 0, 1.0), n_classes=6):
    """Concepts that vary within a class. Column j adds `impurity[j]` times a class's own offset."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_classes, size=n_rows)
    concepts = rng.random((n_rows, len(impurity))) < 0.5
    offsets = np.where(labels % 2, 1.0, -1.0)[:, None] * impurity
    scores = 4.0 * concepts - 2 + offsets + rng.normal(size=concepts.shape) * (1 + concepts)
    return cl.ConceptData.from_arrays(scores, labels, concepts=concepts)


def judge(data, seed=0):
    found = study_meaning(Design.of(single_targets(data)[0], seed, n_jobs=1))
    return found.meaning, {concept.name: concept for concept in found.concepts if concept.n_known}


def test_the_named_share_is_the_known_one():
    pooled, concepts = judge(world(0, 6000))
    # The concept explains a variance of 4, and the label 0, 0 and 1.
    assert concepts["c2"].named_share.low < 0.8 < concepts["c2"].named_share.high
    assert concepts["c2"].named_share.estimate == pytest.approx(0.8, abs=0.03)
    assert concepts["c0"].named_share.high == 1
    truth = (4 / 6.5 * 2 + 4 / 7.5) / (4 / 6.5 * 2 + 5 / 7.5)
    assert pooled.named_share.estimate == pytest.approx(truth, abs=0.015)
    assert (pooled.worst, pooled.n_concepts) == (["c2"], 3)
    assert pooled.p_value < 0.01
    assert concepts["c0"].follows == []
    for followed in concepts["c2"].follows:
        assert np.sign(followed.shift) == (1 if followed.label % 2 else -1)


def test_the_sums_of_squares_match_a_slow_twin():
    data = world(1, 300, impurity=(1.0,))
    frame = pd.DataFrame({"x": data.scores[:, 0], "z": data.concepts[:, 0], "y": data.labels})
    by_concept = by_label = 0.0
    for _, state in frame.groupby("z"):
        fitted = state.groupby("y").x.transform("mean")
        noise = ((state.x - fitted) ** 2).sum() / (len(state) - state.y.nunique())
        by_label += ((fitted - state.x.mean()) ** 2).sum() - (state.y.nunique() - 1) * noise
        by_concept += len(state) * (state.x.mean() - frame.x.mean()) ** 2
        by_concept -= (1 - len(state) / len(frame)) * noise
    expected = by_concept / (by_concept + by_label)
    assert judge(data)[0].named_share.estimate == pytest.approx(expected, abs=1e-6)
    paired = study_meaning(Design.of(single_targets(data)[0], n_jobs=1)).estimates["named_share"]
    assert paired.value == pytest.approx(expected)


def test_the_within_class_auc_matches_scikit_learn():
    data = world(2, 400)
    data = cl.ConceptData.from_arrays(data.scores.round(), data.labels, concepts=data.concepts)
    areas, pairs = [], []
    for label in range(6):
        truth, scores = data.concepts[data.labels == label, 2], data.scores[data.labels == label, 2]
        areas.append(roc_auc_score(truth, scores))
        pairs.append(int(truth.sum()) * int((1 - truth).sum()))
    found = judge(data)[1]["c2"].within_class_auc
    assert found.estimate == pytest.approx(np.average(areas, weights=pairs))
    assert found.low < found.estimate < found.high < found.low + 0.1


def test_a_score_that_only_knows_the_class_has_a_within_class_auc_of_a_half():
    rng = np.random.default_rng(3)
    labels = rng.integers(2, size=2000)
    concepts = (rng.random(2000) < np.where(labels, 0.9, 0.1))[:, None]
    scores = (4.0 * labels - 2 + rng.normal(size=2000))[:, None]
    assert roc_auc_score(concepts, scores) > 0.85
    found = judge(cl.ConceptData.from_arrays(scores, labels, concepts=concepts))[0]
    assert found.within_class_auc.low < 0.5 < found.within_class_auc.high


def test_the_permutation_moments_match_every_permutation():
    scores = np.array([0.1, 5.0, 0.7, -2.0, 0.3, 0.2, 1.9])[:, None]
    data = cl.ConceptData.from_arrays(scores, [0, 0, 0, 0, 1, 1, 2], concepts=np.ones((7, 1)))
    known = known_concept(data, data.schema.concepts[0], data.labels)
    values = known.residuals
    statistics = [
        (np.bincount(data.labels, shuffled) ** 2 / [4, 2, 1]).sum()
        for shuffled in permutations(values[0])
    ]
    moments = known.between_by_chance(values), purity_test.permutation_spread(values, known)
    assert moments == pytest.approx((np.mean(statistics), np.std(statistics)))


def test_pure_scores_with_shared_noise_pass_at_the_tests_level():
    alarms = 0
    for seed in range(60):
        data = world(seed, 200, impurity=(0,) * 4)
        shared = np.random.default_rng(seed + 99).normal(size=(200, 1)) * 3
        noisy = cl.ConceptData.from_arrays(
            data.scores + shared, data.labels, concepts=data.concepts
        )
        alarms += judge(noisy, seed)[0].p_value <= 0.05
    assert alarms <= 7


def test_one_impure_score_among_many_is_found():
    pooled, _ = judge(world(4, 300, impurity=(0,) * 59 + (1.5,)))
    assert pooled.worst[0] == "c59"
    assert pooled.p_value <= 0.05
    assert [profile.concept for profile in pooled.profiles] == pooled.worst


def test_among_many_targets_the_p_value_can_get_small_enough():
    design = Design.of(single_targets(world(0))[0], n_jobs=1)
    assert study_meaning(design, level=0.001).meaning.undisputed_p_value <= 0.001
    pure = Design.of(single_targets(world(0, impurity=(0, 0)))[0], n_jobs=1)
    assert study_meaning(pure, level=0.001).meaning.worst == []


def test_a_profile_holds_the_quartiles_of_each_cell():
    data = world(9, 400, n_classes=14)
    profile = judge(data)[0].profiles[0]
    assert [spread.state for spread in profile.spreads] == ["absent"] * 10 + ["present"] * 10
    for spread in profile.spreads:
        cell = (data.labels == spread.label) & (data.concepts[:, 2] == (spread.state == "present"))
        quartiles = np.quantile(data.scores[cell, 2], [0.25, 0.5, 0.75])
        assert [spread.low, spread.median, spread.high] == pytest.approx(quartiles)
    absent = np.where(data.concepts[:, 2], -np.inf, data.scores[:, 2])
    assert profile.too_high[0].index == absent.argmax()


def test_rows_of_one_patient_count_once():
    data = world(5, 150, impurity=(0, 0))
    rows = np.repeat(np.arange(150), 8)
    arrays = {"labels": data.labels[rows], "concepts": data.concepts[rows]}
    assert judge(cl.ConceptData.from_arrays(data.scores[rows], **arrays))[0].p_value <= 0.05
    grouped = judge(cl.ConceptData.from_arrays(data.scores[rows], **arrays, groups=rows))[0]
    assert grouped.n_rows == 150
    assert grouped.p_value > 0.05


def test_a_curved_but_pure_score_of_a_measurement_is_pure():
    rng = np.random.default_rng(6)
    sizes = rng.normal(size=(1500, 2))
    labels = (sizes.sum(axis=1) + rng.normal(size=1500) > 0).astype(int)
    scores = np.tanh(2 * sizes) + 0.2 * rng.normal(size=sizes.shape)
    scores[:, 1] += labels
    pooled, concepts = judge(cl.ConceptData.from_arrays(scores, labels, concepts=sizes))
    assert pooled.worst == ["c1"]
    assert concepts["c0"].named_share.low > 0.99


def test_unknown_cells_are_passed_over():
    data = world(7)
    truth = data.concepts.astype(float)
    truth[300:], truth[:, 0] = np.nan, np.nan
    pooled, concepts = judge(cl.ConceptData.from_arrays(data.scores, data.labels, concepts=truth))
    assert (pooled.n_rows, pooled.n_concepts, list(concepts)) == (300, 2, ["c1", "c2"])
    assert concepts["c2"].named_share == judge(data.take(slice(300)))[1]["c2"].named_share


def test_rows_that_share_no_class_give_no_answer():
    assert judge(world(8, 30).with_inputs(labels=[f"k{row}" for row in range(30)]))[0] is None


def annotated_model(seed, n_rows, kind, impurity=0.0):
    """The label follows the true concepts, of which an annotator gets one cell in eight wrong."""
    rng = np.random.default_rng(seed)
    n_states = {"binary": 2, "categorical": 3, "ordinal": 4}[kind]
    truth = rng.integers(n_states, size=(n_rows, 2))
    labels = 1 * (3 * (truth.mean(axis=1) - truth.mean()) + rng.logistic(size=n_rows) / 2 > 0)
    noted = truth + (rng.random(truth.shape) < 1 / 8) * np.where(truth, -1, 1)
    names, columns = None, truth
    if kind == "categorical":
        names = [f"{stem}::{level}" for stem in ("c0", "c1") for level in range(3)]
        columns = np.eye(3)[truth].reshape(n_rows, -1)
    scores = columns - 0.5 * (kind == "binary") + 0.3 * rng.normal(size=columns.shape)
    scores[:, 0] += impurity * (labels - 0.5)
    return cl.ConceptData.from_arrays(scores, labels, concepts=noted, names=names)


@pytest.mark.parametrize("kind", ["binary", "categorical", "ordinal"])
def test_wrong_annotations_name_no_pure_score_and_hide_no_impure_one(kind):
    data = annotated_model(0, 8000, kind)
    pooled, concepts = judge(data)
    assert pooled.p_value < 0.01 and pooled.named_share.high < 0.998
    assert pooled.worst == [] and pooled.undisputed_share.low > 0.998
    assert concepts["c0"].n_disputed > 8000 / 9
    quick = [share.estimate for share in pooled_shares(data, data.labels)]
    assert quick == [pooled.named_share.estimate, pooled.undisputed_share.estimate]
    assert judge(annotated_model(1, 2000, kind, impurity=0.5))[0].worst == ["c0"]


def test_one_radiologists_mistakes_name_no_pure_score(real_data):
    table = pd.read_csv(real_data / "lidc" / "readings.csv").sample(frac=1, random_state=0)
    table = table[table.groupby("nodule").reading.transform("size") == 4].sort_values("nodule")
    is_present = table[["lobulation", "spiculation"]].to_numpy().reshape(-1, 4, 2) > 1
    rng = np.random.default_rng(0)
    is_present = is_present[rng.integers(len(is_present), size=10_000)]
    truth = is_present[:, 1:].sum(axis=1) >= 2
    labels = 1 * (3 * truth.sum(axis=1) - 2 + rng.logistic(size=10_000) > 0)
    scores = 2.0 * truth - 1 + rng.normal(size=truth.shape)
    pooled, _ = judge(cl.ConceptData.from_arrays(scores, labels, concepts=is_present[:, 0]))
    assert (pooled.p_value < 0.01, pooled.worst) == (True, [])


def test_agreement_between_annotators_stands_beside_the_models():
    data, rng = world(3, 400), np.random.default_rng(0)
    readings = [data.concepts ^ (rng.random(data.concepts.shape) < 0.1) for _ in range(2)]
    concept = judge(data.with_inputs(concepts=readings))[1]["c1"]
    first, second, model = readings[0][:, 1], readings[1][:, 1], data.scores[:, 1] > 0
    assert concept.annotator_kappa == pytest.approx(cohen_kappa_score(first, second))
    each = [cohen_kappa_score(model, reading) for reading in (first, second)]
    assert concept.model_kappa == pytest.approx(np.mean(each), abs=0.005)


def test_a_score_that_falls_with_its_concept_has_no_named_share():
    data = world(0, impurity=(0, 0, 0))
    negated = cl.ConceptData.from_arrays(-data.scores, data.labels, concepts=data.concepts)
    assert judge(negated)[0].named_share.high == 0


@pytest.mark.parametrize(("follows_them", "share"), [(False, 0.0), (True, 1.0)])
def test_a_strength_for_each_class_does_not_excuse_every_score(follows_them, share):
    rng = np.random.default_rng(7)
    labels, (strengths, others) = rng.integers(20, size=1500), rng.uniform(0, 100, (2, 20, 12))
    scores = (strengths if follows_them else others)[labels] + 8 * rng.normal(size=(1500, 12))
    pooled, _ = judge(cl.ConceptData.from_arrays(scores, labels, concepts=strengths))
    assert pooled.named_share.estimate == pytest.approx(share, abs=0.06)
    assert len(pooled.worst) == (0 if follows_them else 12)


def test_metres_and_centimetres_give_the_same_audit():
    rng = np.random.default_rng(0)
    metres = rng.uniform(0.1, 0.9, (600, 2))
    labels = 1 * (metres.sum(axis=1) + 0.3 * rng.normal(size=600) > 1)
    scores = metres + np.outer(labels - 0.5, [0.05, 0]) + rng.uniform(-0.05, 0.05, metres.shape)
    first, second = (
        cl.audit(unit * scores, labels, concepts=unit * metres, n_jobs=1) for unit in (1, 100)
    )
    assert first.meaning.named_share == second.meaning.named_share
    assert first.leakage.bits == pytest.approx(second.leakage.bits, abs=1e-3)


@pytest.mark.parametrize(("model", "share"), [("cub-sequential", 0.72), ("cub-joint", 0.28)])
def test_the_birds_match_their_reference_values(real_data, model, share):
    folder = real_data / "model-outputs" / model
    pooled, _ = judge(cl.read(folder / "test.npz"))
    assert pooled.named_share.estimate == pytest.approx(share, abs=0.02)
    assert pooled.within_class_auc is None
    with np.load(folder / "per-image.npz") as arrays:
        visible = np.where(arrays["certainty"] == 1, np.nan, arrays["concepts"])
        data = cl.ConceptData.from_arrays(arrays["logits"], arrays["labels"], concepts=visible)
    assert judge(data)[0].within_class_auc.estimate == pytest.approx(0.53, abs=0.015)
