"""Small versions of benchmarks/validation_families.py, on the development families alone."""

import numpy as np
import pytest
from scipy.special import softmax

import conceptleak as cl
from benchmarks.worlds.families import make_family_world


def audit(scores, labels, concepts, **options):
    result = cl.audit(scores, labels, concepts=concepts, exact_truth=True, n_jobs=1, **options)
    assert result.basis == "model_based"
    return result


def marked(result, field):
    return [index for index, concept in enumerate(result.concepts) if getattr(concept, field)]


def checklist(n_rows=1200):
    """A checklist drives the label and the first six of 30 scores. Nothing leaks."""
    rng = np.random.default_rng(0)
    concepts = rng.integers(2, size=(n_rows, 30))
    first, second, third = (concepts[:, at : at + 5].sum(axis=1) for at in (0, 5, 10))
    met = (first >= 3) & (second >= 3) | (third >= 4)
    scores = 3.0 * concepts - 1.5 + rng.normal(size=concepts.shape)
    scores[:, :6] += 1.5 * met[:, None]
    return scores, (rng.random(n_rows) < 0.15 + 0.7 * met).astype(int), concepts


def assert_nothing_flagged(result):
    assert result.verdict != "leak"
    assert result.leakage.lower_bits == 0
    assert not any(each.detected for each in [*result.paths, *result.concepts])


def test_scores_that_copy_a_checklist_are_suspect_and_no_evidence():
    result = audit(*checklist())
    assert_nothing_flagged(result)
    assert (result.verdict, result.p_value, result.power) == ("inconclusive", None, None)
    assert f"{result.leakage.bits:.2g} bits" in result.inconclusive_reason
    assert "may be no leak" in result.inconclusive_reason
    assert set(range(6)) >= set(marked(result, "suspect")) != set()
    assert "intricate_concepts" in [warning.code for warning in result.warnings]


def test_a_leak_beside_suspects_is_measured_and_laid_to_its_own_score_alone():
    scores, labels, concepts = checklist()
    # By quadrature, this shift tells 0.21 bits about a label that is 85 % certain.
    scores[:, 20] += 1.65 * labels
    result = audit(scores, labels, concepts)
    assert result.verdict == "leak"
    assert result.leakage.bits == pytest.approx(0.21, abs=0.06)
    assert 0 < result.leakage.lower_bits < 0.21
    assert marked(result, "detected") == [20]
    assert {name for path in result.paths if path.detected for name in path.carriers} == {"c20"}


def test_scores_that_lean_to_the_prototype_which_the_concepts_suggest_do_not_leak():
    rng = np.random.default_rng(0)
    prototypes, labels = rng.random((10, 30)) < 0.3, rng.integers(10, size=900)
    concepts = (prototypes[labels] ^ (rng.random((900, 30)) < 0.2)).astype(int)
    guesses = softmax(np.log(4) * (2 * concepts - 1) @ prototypes.T, axis=1)
    scores = 3.0 * (concepts + guesses @ prototypes) - 3 + rng.normal(size=concepts.shape)
    assert_nothing_flagged(audit(scores, labels, concepts))


@pytest.mark.parametrize("seed", [23, 24])
def test_a_rule_that_the_baseline_cannot_learn_gives_a_large_gain_but_no_leak(seed):
    result = cl.audit(make_family_world("checklist", n_rows=1000, random_state=seed).data, n_jobs=1)
    assert result.leakage.bits > 0.15
    assert_nothing_flagged(result)


@pytest.mark.parametrize(("n_rows", "n_concepts"), [(150, 40), (240, 40), (264, 100)])
def test_pure_scores_do_not_leak_however_few_rows_there_are_for_the_concepts(n_rows, n_concepts):
    for rng in map(np.random.default_rng, range(3)):
        concepts = rng.integers(2, size=(n_rows, n_concepts))
        logits = (2 * concepts - 1) @ (1.2 * 0.8 ** np.arange(n_concepts))
        scores = 4.0 * concepts - 2 + rng.normal(size=concepts.shape)
        assert_nothing_flagged(audit(scores, logits + rng.logistic(size=n_rows) > 0, concepts))


def measurements(shape, leak):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1200, 3))
    function = {
        "ring": np.sign(np.square(values).sum(axis=1) - 2.4),
        "wave": np.sin(4 * values[:, 0] + 2 * values[:, 1]),
        "saddle": np.tanh(values[:, 0] * values[:, 1]) / 2,
    }[shape]
    labels = (rng.random(1200) < 0.5 + 0.45 * function).astype(int)
    scores = values + 0.4 * rng.normal(size=values.shape)
    scores[:, 0] += 1.5 * function + leak * labels
    return audit(scores, labels, values, scale="raw")


@pytest.mark.parametrize("shape", ["ring", "wave"])
def test_a_sharp_function_of_measurements_in_score_and_label_is_no_leak(shape):
    assert_nothing_flagged(measurements(shape, 0.0))


def test_a_large_leak_counts_even_in_a_suspect_score_where_neighbours_are_close():
    result = measurements("saddle", 1.0)
    assert result.verdict == "leak"
    assert marked(result, "detected") == marked(result, "suspect") == [0]


def test_a_real_encoder_leaks_beyond_the_measurements_behind_its_concepts(real_data):
    data = cl.read(real_data / "lenet-outputs" / "sequential" / "test.npz").take(np.arange(1500))
    table = np.loadtxt(real_data / "morpho-mnist" / "t10k-morpho.csv", delimiter=",", skiprows=1)
    given = {f"m{column}": table[:1500, column] for column in range(1, 7)}
    result = audit(data.scores, data.labels, data.concepts, names=data.names, given=given)
    assert result.verdict == "leak"
    assert marked(result, "suspect")
    assert result.leakage.bits > 0.5
