"""Reliance where rows cannot swap."""

import numpy as np
import pytest

import conceptleak as cl


def study(scores, labels, concepts, head):
    return cl.audit(scores, labels, concepts=concepts, head=head, exact_truth=True).head


@pytest.mark.parametrize("leak", [0, 0.5])
def test_with_measured_truth_reliance_in_r2_is_twice_the_covariance(leak):
    generator = np.random.default_rng(0)
    concepts, rest = generator.normal(size=(1500, 2)), generator.normal(size=1500)
    scores = concepts + generator.normal(size=concepts.shape) / 3 + np.outer(rest, [0, leak])
    found = study(scores, concepts.sum(axis=1) + rest, concepts, cl.LinearHead([1, 1]))

    assert found.basis == "model_based"
    assert found.leading.reliance == pytest.approx(2 * leak / 3, abs=0.04)
    assert found.leading.best_on_concepts == pytest.approx(2 / 3, abs=0.04)
    if leak:
        assert (found.p_value < 0.001, found.carriers[0].name) == (True, "c1")


@pytest.mark.parametrize("in_the_scores", [True, False])
def test_a_head_that_only_knows_the_concepts_rule_is_not_said_to_rely(in_the_scores):
    """The label is a noisy checklist. Either one score holds it, or the head works it out."""
    generator = np.random.default_rng(0)
    concepts = generator.integers(2, size=(1000, 30))
    scores = 6.0 * concepts - 3 + generator.normal(size=concepts.shape)

    def checklist(states):
        return states.reshape(-1, 6, 5)[:, :, :3].all(axis=2).any(axis=1)

    labels = checklist(concepts > 0) ^ (generator.random(1000) < 0.1)
    if in_the_scores:
        scores[:, -1] = concepts[:, -1] + 6.0 * checklist(concepts > 0) - 3.5 + scores[:, -1] / 9
    head = (lambda s: s[:, -1] > 0) if in_the_scores else (lambda s: checklist(s > 0))
    found = study(scores, labels, concepts, head)

    assert found.leading.value > 0.85
    assert found.leading.reliance is None
    assert "cannot be told" in found.reason


def test_too_few_rows_to_regress_give_no_answer():
    concepts = np.random.default_rng(0).normal(size=(60, 2))
    found = study(concepts, concepts[:, 0] > 0, concepts, cl.LinearHead([1, 0]))

    assert (found.basis, found.leading.value) == (None, 1)
    assert "too few" in found.reason
