"""Stacking (Wolpert; Breiman): how much of each model's held-out logits to add up."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.stats.softmax import normalise, of_labels

# A standard normal prior on each weight keeps it finite where a member separates the classes.
_PRECISION = 1.0
_TOLERANCE_NATS = 0.01
_MOST_STEPS = 30


def blend(members: Sequence[Floats], weights: Floats, offset: Floats) -> Floats:
    """`offset` plus the weighted members, all of them (classes, rows) logits."""
    logits = offset.copy()
    for member, weight in zip(members, weights, strict=True):
        if weight:
            logits += np.float32(weight) * member
    return logits


def blend_weights(members: Sequence[Floats], offset: Floats, labels: Ints) -> Floats:
    """The weights, none negative, whose `blend` has the least log-loss. By projected Newton steps.

    A member that does not help gets exactly 0.
    """
    weights = np.zeros(len(members))
    if not members:
        return weights
    observed = np.array([of_labels(member, labels).sum(dtype=np.float64) for member in members])

    def objective(point: Floats) -> tuple[float, Floats]:
        probabilities = blend(members, point, offset)
        loss = normalise(probabilities).sum(dtype=np.float64) - observed @ point
        return float(loss + _PRECISION * point @ point / 2), probabilities

    loss, probabilities = objective(weights)
    for _ in range(_MOST_STEPS):
        expected, covariance = _moments(members, probabilities)
        gradient = expected - observed + _PRECISION * weights
        step = _newton_step(gradient, covariance + _PRECISION * np.eye(len(members)), weights)
        while -gradient @ step > _TOLERANCE_NATS:
            candidate = np.maximum(weights + step, 0.0)
            new_loss, probabilities = objective(candidate)
            if new_loss < loss:
                weights, loss = candidate, new_loss
                break
            step /= 2
        else:
            break
    return weights


def _moments(members: Sequence[Floats], probabilities: Floats) -> tuple[Floats, Floats]:
    """The members' means and covariances over each row's classes, summed over the rows."""
    means = np.empty((len(members), probabilities.shape[1]))
    products = np.empty((len(members), len(members)))
    for first, member in enumerate(members):
        weighted = member * probabilities
        means[first] = weighted.sum(axis=0)
        for second in range(first + 1):
            by_row = np.einsum("ij,ij->j", weighted, members[second])
            products[first, second] = products[second, first] = by_row.sum(dtype=np.float64)
    return means.sum(axis=1), products - means @ means.T


def _newton_step(gradient: Floats, hessian: Floats, weights: Floats) -> Floats:
    """Weights that are at 0, and that the step would take below it, stay where they are."""
    free = (weights > 0) | (gradient < 0)
    while True:
        step = np.zeros(len(weights))
        step[free] = -np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        if not (blocked := (weights == 0) & (step < 0)).any():
            return step
        free &= ~blocked
