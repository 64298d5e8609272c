"""Ridge multinomial regression that starts from an offset, which scikit-learn's cannot.

Arrays are float32, with one column per row of data, so that sums over classes vectorise.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize

from conceptleak.data.types import Floats, Ints

TOLERANCE_NATS = 2e-5
_MOST_STEPS = 100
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

    point = weights[:, used] if start is None else start[:, used] * free
    logits = np.empty(offset.shape, dtype=np.float32)
    probabilities = logits[:n_used]

    def objective(free_weights: Floats) -> tuple[float, Floats]:
        point[free] = free_weights
        np.matmul(point.T, features, out=probabilities)
        logits[n_used:] = 0.0
        normalisers = normalise(np.add(logits, offset, out=logits))
        expected = probabilities if totals is None else probabilities * totals
        pull = precisions * point
        loss = (normalisers * counts).sum(dtype=np.float64)
        loss += (point * (0.5 * pull - targets)).sum(dtype=np.float64)
        return float(loss), (features @ expected.T - targets + pull)[free]

    def curvature() -> Floats:
        spreads = probabilities * (1.0 - probabilities) * counts
        return np.asarray((np.square(features) @ spreads.T + precisions)[free])

    point[free] = minimise(objective, point[free], curvature, tolerance * n_cases)
    weights[:, used] = point
    return weights


def minimise(
    objective: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    curvature: Callable[[], Floats],
    tolerance: float,
    *,
    only_up: bool = False,
) -> Floats:
    """SciPy's L-BFGS-B, in units that make its first step Newton's for a diagonal Hessian.

    Args:
        objective: gives the loss and its gradient.
        curvature: gives the Hessian's diagonal, just after `objective(start)`.
        tolerance: it ends once a step promises less than this.
        only_up: keeps every value at or above its `start`.
    """
    first_loss, first_gradient = objective(start)
    diagonal = curvature()
    promised = float(first_gradient @ (first_gradient / diagonal))
    if promised < tolerance:
        return start
    scales = np.sqrt(promised / diagonal, dtype=np.float64)

    def rescaled(step: Floats) -> tuple[float, Floats]:
        is_first = not step.any()
        loss, gradient = (
            (first_loss, first_gradient) if is_first else objective(start + scales * step)
        )
        return (loss - first_loss) / promised, gradient * scales / promised

    options = {"ftol": tolerance / promised / 2, "gtol": 0.0, "maxfun": _MOST_STEPS, "maxcor": 6}
    bounds = Bounds(0.0, np.inf) if only_up else None
    found = minimize(
        rescaled, np.zeros(len(start)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return np.asarray(start + scales * found.x)
