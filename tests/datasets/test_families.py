import numpy as np
import pytest
from scipy.special import entr, softmax

from benchmarks.worlds.families import DEVELOPMENT_FAMILIES, UNSEEN_FAMILIES, make_family_world


@pytest.mark.parametrize("family", DEVELOPMENT_FAMILIES + UNSEEN_FAMILIES)
def test_labels_are_drawn_from_the_stated_posterior(family):
    world = make_family_world(family, n_rows=3000, random_state=1)
    losses = -np.log(world.posterior[np.arange(3000), world.data.labels])
    np.testing.assert_allclose(world.posterior.sum(axis=1), 1)
    assert losses.mean() == pytest.approx(entr(world.posterior).sum(axis=1).mean(), abs=0.1)
    assert 20 <= world.data.concepts.shape[1] <= 112
    assert world.leakage_bits == 0
    assert not world.leaking.any()


@pytest.mark.parametrize(("family", "seed"), [("tree", 22), ("tree", 23), ("network", 25)])
def test_a_leak_of_its_own_gives_the_stated_bits(family, seed):
    """By Bayes' rule, with the true posterior and a regression of the score on everything else."""
    world = make_family_world(family, "own", n_rows=20_000, random_state=seed)
    data, rows = world.data, np.arange(20_000)
    assert not (world.leaking & world.encoder.entangled).any()
    classes = np.eye(world.posterior.shape[1])[data.labels]
    others = np.hstack([data.concepts, world.posterior, data.scores[:, ~world.leaking]])
    score = data.scores[:, world.leaking][:, 0]
    slopes = np.linalg.lstsq(np.hstack([classes, others]), score, rcond=None)[0]
    shifts, signal = slopes[: classes.shape[1]], score - others @ slopes[classes.shape[1] :]
    spread = np.std(signal - classes @ shifts)
    evidence = -0.5 * ((signal[:, None] - shifts) / spread) ** 2
    informed = softmax(np.log(world.posterior) + evidence, axis=1)
    bits = np.log2(informed[rows, data.labels] / world.posterior[rows, data.labels]).mean()
    assert bits == pytest.approx(world.leakage_bits, abs=0.03)


def test_a_seed_gives_the_same_world():
    first, second = (make_family_world("checklist", "entangled", n_rows=50) for _ in range(2))
    np.testing.assert_array_equal(first.data.scores, second.data.scores)
    assert first.encoder.entangled[first.leaking].all()
