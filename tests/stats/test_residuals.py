import numpy as np
import pytest

from conceptleak.stats.residuals import Regressors, residualise
from conceptleak.stats.strata import Strata


def draw(n_rows, n_concepts):
    rng = np.random.default_rng(0)
    concepts = (rng.random((n_rows, n_concepts)) < 0.4).astype(np.uint8)
    return concepts, rng.normal(size=concepts.shape), rng


def span_of(scores, concepts):
    values = np.ascontiguousarray(scores.T, dtype=np.float32)
    return Regressors.fit(values, concepts, Strata.of(concepts), np.arange(len(concepts))), values


def test_linear_scores_leave_their_least_squares_residuals():
    concepts, noise, rng = draw(600, 20)
    scores = concepts @ rng.normal(size=(20, 20)) + noise
    design = np.column_stack([np.ones(600), concepts])
    expected = scores - design @ np.linalg.lstsq(design, scores)[0]
    np.testing.assert_allclose(
        residualise(scores, concepts), expected / expected.std(axis=0), atol=1e-3
    )


@pytest.mark.parametrize("order", [2, 3])
def test_a_parity_of_concepts_is_found_and_taken_out(order):
    concepts, noise, _ = draw(1500, 20)
    scores = 3.0 * concepts + noise
    scores[:, 7] += 2.0 * (concepts[:, :order].sum(axis=1) % 2)

    assert tuple(range(order)) in span_of(scores, concepts)[0].interactions
    assert np.corrcoef(residualise(scores, concepts)[:, 7], noise[:, 7])[0, 1] > 0.98


def test_scores_that_are_their_concepts_leave_nothing():
    concepts = draw(300, 6)[0]
    assert not residualise(7.3 * concepts - 2.1, concepts).any()


def test_a_network_finds_a_smooth_function_of_many_concepts_and_only_then():
    concepts, noise, rng = draw(2000, 30)
    trait = np.tanh((concepts - 0.4) @ rng.normal(size=30))

    def left_over(scores):
        regressors, values = span_of(scores, concepts)
        learned = regressors.with_learned_terms(values, concepts, rng)
        return [np.square(s.residuals(values) - noise.T).mean() for s in (regressors, learned)]

    before, after = left_over(3.0 * concepts + noise + trait[:, None])
    assert after < before / 2
    before, after = left_over(3.0 * concepts + noise)
    assert after == before
