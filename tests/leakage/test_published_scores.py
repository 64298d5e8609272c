import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.metrics import normalized_mutual_info_score, roc_auc_score

import conceptleak as cl
from conceptleak import leakage
from conceptleak.leakage.neighbours import continuous_information, mixed_information

RNG = np.random.default_rng(0)
CONCEPTS = RNG.integers(2, size=(1500, 3))
NOISE = RNG.normal(size=CONCEPTS.shape)
PURE = 8.0 * (CONCEPTS - 0.5) + 0.5 * NOISE
# The first score also tells the second concept.
MIXED = PURE + np.outer(CONCEPTS[:, 1] - 0.5, [4, 0, 0])


def test_the_purity_matrix_is_scikit_learns_auc_ties_and_all():
    scores = MIXED.round()
    expected = [[roc_auc_score(truth, score) for truth in CONCEPTS.T] for score in scores.T]
    np.testing.assert_allclose(leakage.purity_matrix(scores, CONCEPTS), expected)


def test_a_constant_concept_has_no_purity():
    matrix = leakage.purity_matrix(PURE, CONCEPTS * [1, 0, 1])
    assert np.isnan(matrix).all(axis=0).tolist() == [False, True, False]


def test_a_shift_that_a_softmax_ignores_does_not_lower_purity():
    truth = np.eye(3, dtype=int)[np.arange(1500) % 3]
    names = ["size::small", "size::medium", "size::large"]
    scores = pd.DataFrame(9.0 * truth + NOISE + 50 * NOISE[::-1, :1], columns=names)
    result = cl.audit(scores, CONCEPTS[:, 0], concepts=truth, other_scores=True, max_rows=300)

    assert leakage.purity_matrix(scores, truth).diagonal().min() > 0.999
    assert np.diagonal(result.other_scores.purity.matrix).min() > 0.999


def test_mutual_information_is_scikit_learns():
    first, second = NOISE[:, 0], NOISE[:, 0] + NOISE[:, 1]
    first, second = first / first.std(), second / second.std()
    twin = mutual_info_regression(first[:, None], second, random_state=0)[0]
    assert continuous_information(first, second) == pytest.approx(twin, abs=0.002)


def test_ctl_is_a_third_when_one_score_of_three_gives_the_label_away():
    labels = (NOISE[:, 0] > 0).astype(int)
    leaky = leakage.concepts_task_leakage(PURE, labels, concepts=CONCEPTS)
    clean = leakage.concepts_task_leakage(PURE, labels[::-1], concepts=CONCEPTS)
    assert leaky == pytest.approx(1 / 3, abs=0.02)
    assert clean < 0.02


def test_icl_is_one_for_copies_and_zero_for_independent_scores():
    assert leakage.interconcept_leakage(PURE[:, [0, 0]], CONCEPTS[:, :2]) > 0.9
    assert leakage.interconcept_leakage(PURE, CONCEPTS) < 0.01


def test_ois_counts_one_wholly_impure_pair():
    """That pair's AUC rises by a half, which makes 2 · 0.5 / 3."""
    assert leakage.oracle_impurity_score(MIXED, CONCEPTS) == pytest.approx(1 / 3, abs=0.05)
    assert leakage.oracle_impurity_score(PURE, CONCEPTS) < 0.1


def test_nis_is_at_chance_for_pure_scores_and_above_it_for_jointly_telling_ones():
    assert leakage.niche_impurity_score(PURE, CONCEPTS) == pytest.approx(0.475, abs=0.05)
    # Any two of these scores give the third concept, though neither correlates with it.
    parity = np.column_stack([CONCEPTS[:, :2], CONCEPTS[:, 0] ^ CONCEPTS[:, 1]])
    assert leakage.niche_impurity_score(8.0 * (parity - 0.5) + NOISE, parity) > 0.6


@pytest.mark.filterwarnings("error")
def test_enormous_scores_do_not_overflow():
    assert leakage.concepts_task_leakage(PURE * 1e200, CONCEPTS[:, 0], concepts=CONCEPTS) < 0.02


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: leakage.purity_matrix(PURE, None), "true concepts"),
        (lambda: leakage.purity_matrix(PURE[:5], CONCEPTS[:5]), "at least 10"),
        (lambda: leakage.interconcept_leakage(PURE[:, :1], CONCEPTS[:, :1]), "two columns"),
        (lambda: leakage.concepts_task_leakage(PURE, [0] * 1500, concepts=CONCEPTS), "two classes"),
        (
            lambda: leakage.concepts_task_leakage(PURE, range(1500), concepts=CONCEPTS),
            "look like ids",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(cl.InputError, match=message):
        call()


def test_concept_quality_is_scikit_learns():
    probabilities = 1 / (1 + np.exp(-(CONCEPTS - 0.5 + NOISE)))
    found = cl.audit(probabilities, np.arange(1500) % 2, concepts=CONCEPTS).concepts[1]
    stated, truth = probabilities[:, 1], CONCEPTS[:, 1]
    frequencies, means = calibration_curve(truth, stated, n_bins=10)
    sizes = np.histogram(stated, 10, (0, 1))[0]

    assert found.accuracy == pytest.approx(((stated > 0.5) == truth).mean())
    assert found.auc == pytest.approx(roc_auc_score(truth, stated))
    assert found.prevalence == pytest.approx(truth.mean())
    assert found.calibration_error == pytest.approx(
        np.average(np.abs(frequencies - means), weights=sizes[sizes > 0])
    )


def test_information_about_classes_is_scikit_learns():
    classes = np.digitize(NOISE[:, 0] + NOISE[:, 1], [-1, 0, 1])
    twin = mutual_info_classif(NOISE[:, :1], classes, random_state=0)[0]
    assert mixed_information(NOISE[:, 0], classes) == pytest.approx(twin, abs=1e-3)


@pytest.mark.parametrize("constant", [2.0, 0.3, 0.0])
def test_constant_scores_tell_nothing_of_a_rare_label(constant):
    scores, labels = np.full(CONCEPTS.shape, constant), np.arange(1500) < 6
    assert leakage.concepts_task_leakage(scores, labels, concepts=CONCEPTS) == 0
    assert leakage.interconcept_leakage(scores, CONCEPTS) == 0


def test_icl_counts_hard_scores():
    hard = np.column_stack([CONCEPTS[:, 0], CONCEPTS[:, 0] & (NOISE[:, 0] > -1)])
    expected = [
        normalized_mutual_info_score(*pair.T, average_method="geometric")
        for pair in (hard, CONCEPTS[:, :2])
    ]
    found = leakage.interconcept_leakage(hard, CONCEPTS[:, :2])
    assert found == pytest.approx(expected[0] - expected[1])


def test_icl_of_saturated_probabilities_is_its_authors(real_data):
    """Their code gives 0.0121 on these rows."""
    data = cl.read(real_data / "lenet-outputs" / "joint" / "test.npz").take(slice(2000))
    probabilities = softmax(data.scores.reshape(-1, 6, 3), axis=2).reshape(-1, 18)
    found = leakage.interconcept_leakage(probabilities, data.concepts)
    assert found == pytest.approx(0.0121, abs=2e-4)


def test_only_annotated_rows_count_and_grades_are_refused():
    partly = np.where(np.arange(1500)[:, None] < 500, CONCEPTS, np.nan)
    expected = leakage.purity_matrix(PURE[:500], CONCEPTS[:500])
    np.testing.assert_allclose(leakage.purity_matrix(PURE, partly), expected)
    with pytest.raises(cl.InputError, match="are grades"):
        leakage.purity_matrix(PURE, CONCEPTS + CONCEPTS[::-1])
