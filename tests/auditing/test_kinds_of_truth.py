"""Truth and targets beyond zeros, ones and classes, through the audit."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import conceptleak as cl
from benchmarks.worlds.truth_worlds import TRUTH_WORLD_NAMES, make_truth_world

NAMES = ["spots", "stripes", "horns", "tail"]


def audit(*arguments, **keywords):
    return cl.audit(*arguments, n_jobs=1, **keywords)


def pure_world(seed, n_rows=900):
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=(n_rows, 4))
    labels = (truth.sum(axis=1) + 0.6 * rng.normal(size=n_rows) > 2).astype(int)
    return rng, truth, labels, 3.0 * truth - 1.5 + rng.normal(size=truth.shape)


@pytest.mark.parametrize("name", TRUTH_WORLD_NAMES)
def test_a_known_leak_is_found_and_measured(name):
    result = audit(make_truth_world(name, 1000, bits=0.2).data)
    first = result.targets[0] if result.targets else result
    assert result.verdict == "leak"
    assert first.leakage.bits == pytest.approx(0.2, abs=0.07)
    assert first.basis == ("model_based" if name in ("measurements", "soft", "given") else "exact")


@pytest.mark.parametrize("name", TRUTH_WORLD_NAMES)
def test_no_leak_is_found_where_there_is_none(name):
    assert audit(make_truth_world(name, 1000).data).verdict != "leak"


def test_a_worlds_leakage_is_what_a_right_model_gains():
    data = make_truth_world("multi-label", 20_000, bits=0.2).data
    labels, losses = data.labels[:, 0], []
    for inputs in (data.concepts, np.hstack([data.concepts, data.scores])):
        fitted = LogisticRegression(C=100).fit(inputs, labels)
        losses.append(log_loss(labels, fitted.predict_proba(inputs)) / np.log(2))
    assert losses[0] - losses[1] == pytest.approx(0.2, abs=0.015)


def test_class_level_concepts_are_judged_by_the_named_share():
    rng = np.random.default_rng(8)
    matrix = np.unique(rng.integers(2, size=(12, 8)), axis=0)
    labels = rng.integers(len(matrix), size=600)
    scores = 4.0 * matrix[labels] - 2 + 0.3 * rng.normal(size=(600, 8))
    pure = audit(scores, labels, concepts=matrix)
    impure = audit(scores + rng.uniform(-1.5, 1.5, matrix.shape)[labels], labels, concepts=matrix)

    assert (pure.verdict, impure.verdict) == ("not_detected", "inconclusive")
    assert impure.meaning.named_share.high < 0.95 < pure.meaning.named_share.estimate
    assert impure.power is None
    assert pure.to_dict() == audit(scores, labels, concepts=matrix[labels]).to_dict()


@pytest.mark.parametrize("kind", ["ordinal", "continuous"])
def test_grades_and_soft_truth_leak_only_once_they_are_cut(kind):
    rng = np.random.default_rng(4)
    truth = rng.integers(4, size=(900, 4)) if kind == "ordinal" else rng.random((900, 4)).round(2)
    standard = (truth - truth.mean()) / truth.std()
    labels = standard[:, :3].sum(axis=1) + rng.normal(size=900) > 0
    scores = standard + 0.4 * rng.normal(size=truth.shape)
    whole = audit(scores, labels, concepts=truth)
    split = audit(scores, labels, concepts=standard > 0, given=truth)

    assert "leak" not in (whole.verdict, split.verdict)
    assert {concept.kind for concept in whole.concepts} == {kind}
    assert split.given.degree_bits > 0.03 > 0.01 > split.leakage.bits


def test_grades_with_a_score_for_each_level():
    rng = np.random.default_rng(14)
    grades = rng.integers(3, size=(600, 2))
    labels = grades.sum(axis=1) + rng.normal(size=600) > 2
    scores = 3 * np.eye(3)[grades] + rng.normal(size=(600, 2, 3))
    assert audit(scores, labels, concepts=grades).verdict != "leak"
    scores[:, 0, 2] += 2 * labels
    assert [each.detected for each in audit(scores, labels, concepts=grades).concepts] == [1, 0]


def test_blanks_and_masks_do_not_pass_for_a_leak():
    _, truth, labels, scores = pure_world(6)
    unknown = (np.arange(900) % 2)[:, None] == [0, 0, 1, 1]
    blank = audit(scores, labels, concepts=np.where(unknown, np.nan, truth))
    masked = audit(scores, labels, concepts=np.ma.masked_array(truth * ~unknown, unknown))

    assert audit(scores, labels, concepts=truth * ~unknown, exact_truth=True).verdict == "leak"
    assert (blank.verdict, masked.p_value) == ("not_detected", blank.p_value)
    assert [concept.n_known for concept in blank.concepts] == [450] * 4


def test_a_few_annotated_rows_and_concepts_are_audited_by_themselves():
    rng, truth, labels, scores = pure_world(1, 3000)
    scores[:, 1] += 2 * labels
    rows = np.sort(rng.choice(3000, 200, replace=False))
    sheet = pd.DataFrame(truth, columns=NAMES).iloc[rows, :2]
    result = audit(pd.DataFrame(scores, columns=NAMES), labels, concepts=sheet)
    alone = audit(scores[rows, :2], labels[rows], concepts=truth[rows, :2])

    assert (result.verdict, result.n_rows_used) == ("leak", 200)
    assert result.leakage == alone.leakage
    assert [concept.bits is None for concept in result.concepts] == [False, False, True, True]
    assert "partial_truth" in [warning.code for warning in result.warnings]


@pytest.mark.parametrize("rounded", [np.asarray, lambda ages: np.rint(ages).astype(int)])
def test_a_numeric_target(rounded):
    rng, truth, _, scores = pure_world(3, 1500)
    unexplained = rng.normal(size=1500)
    scores[:, 0] += 0.5 * unexplained
    result = audit(scores, rounded(40 + 6 * truth.sum(axis=1) + 9 * unexplained), concepts=truth)
    assert (result.target_kind, len(result.classes)) == ("numeric", 5)
    # Bins and the probe's weights lose about a quarter of the true ½·log₂(1 + 0.5²) = 0.16 bits.
    assert 0.09 < result.leakage.bits < 0.18


def test_several_targets_are_audited_one_by_one():
    rng, truth, _, scores = pure_world(10)
    labels = pd.DataFrame(truth[:, :3] + 0.6 * rng.normal(size=(900, 3)) > 0.7, columns=list("abc"))
    scores[:, 3] += 2 * labels["b"].to_numpy()
    result = audit(scores, labels, concepts=truth)
    found = {target.name: target.verdict == "leak" for target in result.targets}
    assert (result.verdict, found) == ("leak", {"a": False, "b": True, "c": False})


def test_predictions_without_truth_get_what_needs_none():
    _, _, labels, scores = pure_world(12, 300)
    predictions = (scores.sum(axis=1) > 0).astype(int)
    result = audit(scores, labels, predictions=predictions)
    assert result.verdict == "inconclusive"
    assert result.head.metrics.accuracy.value == pytest.approx((predictions == labels).mean())


def test_a_constant_added_to_softmax_logits_changes_nothing_without_truth():
    rng = np.random.default_rng(6)
    labels = rng.integers(3, size=600)
    logits = 6 * np.eye(3)[labels] - 3 + rng.normal(size=(600, 3))
    names = ["hue::red", "hue::green", "hue::blue"]
    bits = [audit(logits + shift, labels, names=names).beyond_signs_bits for shift in (0, 20, -20)]
    assert bits == pytest.approx([0, 0, 0], abs=0.01)


def test_scores_in_disguise_read_as_they_would_plainly():
    _, truth, labels, scores = pure_world(20, 600)
    plain = audit(scores, labels, concepts=truth)
    for disguised in (100 * expit(scores), np.log(expit(scores)), 0.2 + 0.02 * scores):
        result = audit(disguised, labels, concepts=truth)
        assert "cutoff_moved" in [warning.code for warning in result.warnings]
        for found, expected in zip(result.concepts, plain.concepts, strict=True):
            assert found.accuracy == pytest.approx(expected.accuracy, abs=0.02)
    centred, shifted = (audit(each, labels) for each in (scores, 0.2 + 0.02 * scores))
    assert shifted.beyond_signs_bits == pytest.approx(centred.beyond_signs_bits, abs=0.05)


def test_labels_sorted_by_index_still_show_the_leak():
    rng, truth, labels, scores = pure_world(2, 600)
    ids = rng.permutation(600)
    scores = pd.DataFrame(scores + labels[:, None], ids, NAMES)
    with pytest.warns(cl.ConceptLeakWarning, match="aligned by index"):
        result = audit(scores, pd.Series(labels, ids).sort_index(), concepts=truth)
    assert result.leakage == audit(scores, labels, concepts=truth).leakage


def test_training_rows_do_not_inflate_a_leak_beyond_measurements():
    audited, train = (
        make_truth_world("soft", n_rows, bits=0.2, random_state=n_rows).data
        for n_rows in (1000, 1500)
    )
    assert audit(audited, train=train).leakage.bits == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("n_blank", [2000, 1400])
@pytest.mark.parametrize(("leak", "verdict"), [(0.0, "inconclusive"), (1.0, "leak")])
def test_following_a_concept_without_truth_is_no_leak(n_blank, leak, verdict):
    _, truth, labels, scores = pure_world(3, 2000)
    scores[:, 0] += 2.0 * truth[:, 3] - 1
    scores[:, 1] += leak * labels
    partial = truth.astype(float)
    partial[:n_blank, 3] = np.nan
    result = audit(scores, labels, concepts=partial, exact_truth=True)
    assert (result.verdict, result.leakage.lower_bits > 0) == (verdict, leak > 0)
