import numpy as np
import pytest
from scipy.stats import chi2, norm

from conceptleak.stats.curvature import AdditiveModel, Curvature


def draw(n_rows, n_concepts, seed=0):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n_concepts, n_rows)) + 0.6 * rng.normal(size=n_rows)
    return (latent > 0.3).astype(np.float32), rng


def test_the_excess_is_the_kernel_sum_over_pairs_of_rows():
    concepts, rng = draw(200, 5)
    terms = concepts[:4] * concepts[1:]
    value = (rng.normal(size=200) + terms[0]).astype(np.float32)
    design = np.vstack([np.ones(200), concepts]).T
    outside = np.eye(200) - design @ np.linalg.pinv(design)
    residual, kernel = outside @ value, outside @ terms.T @ terms @ outside
    variances = residual**2 / outside.diagonal()
    off_diagonal = kernel - np.diag(kernel.diagonal())

    model = AdditiveModel(concepts)
    found = model.excess(terms, model.residuals(value[None])[0])
    total = residual @ kernel @ residual - kernel.diagonal() @ variances
    error = np.sqrt(2 * variances @ off_diagonal**2 @ variances)
    degrees = 2 * (kernel.diagonal() @ variances / error) ** 2
    p_value = chi2.sf(degrees + total / error * np.sqrt(2 * degrees), degrees)
    assert found == pytest.approx(norm.isf(p_value), abs=0.1)


def test_additive_values_give_standard_normal_scores_even_with_uneven_noise():
    concepts, rng = draw(600, 24)
    curvature = Curvature(AdditiveModel(concepts), concepts)
    values = rng.normal(size=(80, 24)) @ concepts + rng.normal(size=(80, 600)) * (1 + concepts[0])
    z = np.array([list(curvature.tests(v, [])) for v in values.astype(np.float32)])
    assert z.shape == (80, 3)
    assert np.abs(z.mean(axis=0)).max() < 0.45
    assert z.std(axis=0).max() < 1.35


@pytest.mark.parametrize("kind", ["threshold", "tree"])
def test_functions_that_are_not_additive_stand_out(kind):
    rng = np.random.default_rng(0)
    concepts = rng.integers(2, size=(30, 2000)).astype(np.float32)
    function = {
        "threshold": np.sign(concepts[:25].sum(axis=0) - 12.5),
        "tree": np.where(concepts[0], concepts[1], concepts[2] * concepts[3]) * 2,
    }[kind]
    value = (function + rng.normal(size=2000)).astype(np.float32)
    tests = Curvature(AdditiveModel(concepts), concepts).tests(value, [])
    assert max(tests) > 5
