"""Ridge multinomial regression that starts from an offset, which scikit-learn's cannot.

Arrays are float32, with one column per row of data, so that sums over classes vectorise.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np

from conceptleak.data.types import Floats, Ints

TOLERANCE_NATS = 2e-5
_MOST_STEPS = 100
_MEMORY = 8
# exp() of less is denormal in float32, which makes every later product slow.
_LOWEST_LOGIT = -40.0
_LOWEST_PROBABILITY = 1e-7


def normalise(logits: Floats) -> Floats:
    """Turn (classes, rows) logits into probabilities in place, and return each log normaliser."""
    top = logits.max(axis=0)
    logits -= top
    np.exp(np.maximum(logits, _LOWEST_LOGIT, out=logits), out=logits)
    totals = logits.sum(axis=0)
    logits /= totals
    return np.asarray(top + np.log(totals))


def softmax(logits: Floats) -> Floats:
    probabilities = logits.copy()
    normalise(probabilities)
    return probabilities


def logits_of(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, _LOWEST_PROBABILITY))


def errors_of(probabilities: Floats, labels: Ints) -> Floats:
    """One-hot labels less (classes, rows) probabilities."""
    errors = -probabilities
    errors[labels, np.arange(len(labels))] += 1.0
    return errors


def of_labels(probabilities: Floats, labels: Ints) -> Floats:
    """Each row's probability of its own label."""
    return probabilities[labels, np.arange(len(labels))]


def fit_softmax(
    features: Floats,
    moments: Floats,
    offset: Floats,
    variances: Floats,
    *,
    totals: Floats | None = None,
    start: Floats | None = None,
    tolerance: float = TOLERANCE_NATS,
) -> Floats:
    """The most probable weights, (features, classes), under independent normal priors.

    Args:
        features: (features, rows).
        moments: what the fit is to match: each feature summed over each class's rows.
        offset: logits that the weights add to, (classes, rows).
        variances: each weight's prior variance. Zero keeps a weight at zero.
        totals: how many cases each row stands for.
        start: weights to begin from.
        tolerance: the fit ends once a step promises less than this, in nats for each case.
    """
    weights = np.zeros(variances.shape, dtype=np.float32)
    used = variances.any(axis=0)
    if not used.any():
        return weights
    if not used.all():
        # Classes without weights move as one, which spares most of the work among many classes.
        offset = np.vstack([offset[used], normalise(offset[~used])])
    counts = np.ones(offset.shape[1], dtype=np.float32) if totals is None else totals
    n_cases, n_used = float(counts.sum()), int(used.sum())
    free = variances[:, used] > 0
    precisions = (1.0 / np.where(free, variances[:, used], 1.0)).astype(np.float32)
    targets = moments[:, used]

    def probabilities_at(point: Floats) -> tuple[Floats, Floats]:
        logits = offset.copy()
        logits[:n_used] += point.T @ features
        return logits[:n_used], normalise(logits)

    def objective(point: Floats) -> tuple[float, Floats]:
        probabilities, normalisers = probabilities_at(point)
        if totals is not None:
            probabilities *= totals
        pull = precisions * point
        loss = (normalisers * counts).sum(dtype=np.float64)
        loss += (point * (0.5 * pull - targets)).sum(dtype=np.float64)
        return float(loss), (features @ probabilities.T - targets + pull) * free

    initial = weights[:, used] if start is None else start[:, used] * free
    first = probabilities_at(initial)[0]
    curvature = np.square(features) @ (first * (1.0 - first) * counts).T + precisions
    weights[:, used] = _minimise(objective, initial, 1.0 / curvature, tolerance * n_cases)
    return weights


def _minimise(
    objective: Callable[[Floats], tuple[float, Floats]],
    point: Floats,
    scales: Floats,
    tolerance: float,
) -> Floats:
    """L-BFGS from a diagonal inverse Hessian. SciPy's has no preconditioner and no float32."""
    loss, gradient = objective(point)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    for _ in range(_MOST_STEPS):
        direction = -_apply_inverse_hessian(gradient, scales, history)
        slope = float(np.vdot(gradient, direction))
        if -slope < tolerance:
            break
        length = 1.0
        while True:
            step = length * direction
            new_loss, new_gradient = objective(point + step)
            if new_loss <= loss + 1e-4 * length * slope:
                break
            length *= 0.3
            if -slope * length < 0.01 * tolerance:
                return point
        change = new_gradient - gradient
        if (agreement := float(np.vdot(step, change))) > 0:
            history.append((step, change, agreement))
        point, loss, gradient = point + step, new_loss, new_gradient
    return point


def _apply_inverse_hessian(
    gradient: Floats, scales: Floats, history: deque[tuple[Floats, Floats, float]]
) -> Floats:
    """The two-loop recursion of Nocedal and Wright, algorithm 7.4."""
    result = gradient.copy()
    shares = []
    for step, change, agreement in reversed(history):
        shares.append(float(np.vdot(step, result)) / agreement)
        result -= shares[-1] * change
    result *= scales
    if history:
        _, change, agreement = history[-1]
        result *= agreement / float(np.vdot(change, scales * change))
    for (step, change, agreement), share in zip(history, reversed(shares), strict=True):
        result += (share - float(np.vdot(change, result)) / agreement) * step
    return result
