"""How much of a gain could be structure in the concepts, judged by rows with like concepts.

If scores gain only by a function of the concepts, a row's probe helps with its neighbours' labels
too. If they leak, it helps with its own label alone. This tells the two apart only where neighbours
are close: on a few measurements, or among many concepts of which few bear on the label.
"""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Floats
from conceptleak.leakage.estimate import CrossFit
from conceptleak.leakage.sample import Sample
from conceptleak.leakage.stacking import relevance
from conceptleak.stats.residuals import Regressors, standardise
from conceptleak.stats.softmax import errors_of, softmax

# Validity: what the baseline misses is taken to be no rougher than a product of so many concepts.
_DEGREE = 12
_ERRORS = 2.0
# These decide only power and time.
_NEIGHBOURS = 3
_MOST_ROWS_PER_FOLD = 3000


def structure_share(
    sample: Sample, regressors: Regressors, cross_fit: CrossFit, probe: Floats
) -> float:
    """An upper limit, up to 1, on the share of a probe's gain that the concepts could explain.

    With f its (classes, rows) logits and e the baseline's errors, the gain grows with mean fᵢ·eᵢ.
    Were all of it a function of the concepts, of degree d, then the mean of fⱼ·eᵢ over neighbours
    whose concepts correlate by ρ would be at least ρᵈ times that (O'Donnell, Analysis of Boolean
    Functions, on noise stability). Neighbours share a fold, so no model has seen either label.
    """
    offset, folds = cross_fit.offset, cross_fit.folds
    concepts, units = standardise(regressors.factors), sample.units
    if not len(concepts):
        return 0.0
    concepts *= relevance(concepts[:, units], sample.labels[units], sample.n_classes)[:, None]
    concepts /= np.sqrt(np.square(concepts).sum(axis=0).mean())
    errors = errors_of(softmax(offset), sample.labels)

    parts = []
    for fold in np.unique(folds[units]):
        rows = units[folds[units] == fold]
        rows = rows[:: -(-len(rows) // _MOST_ROWS_PER_FOLD)]
        if len(rows) > _NEIGHBOURS:
            parts.append(_compare(concepts[:, rows], probe[:, rows], errors[:, rows]))
    if not parts:
        return 1.0
    with_itself, with_neighbours, distances = np.hstack(parts)
    visible = with_itself.mean() * max(0.0, 1 - distances.mean() / 2) ** _DEGREE
    seen = max(0.0, with_neighbours.mean())
    margin = _ERRORS * with_neighbours.std() / np.sqrt(len(distances))
    # Structure that shows, and that the baseline still missed, is likely rougher than allowed for.
    visible -= seen
    return float((seen + margin) / visible) if seen + margin < visible else 1.0


def _compare(concepts: Floats, probe: Floats, errors: Floats) -> Floats:
    """For each row, fᵢ·eᵢ, the mean of fⱼ·eᵢ over its neighbours, and their squared distance."""
    lengths = np.square(concepts).sum(axis=0)
    distances = lengths + lengths[:, None] - 2 * concepts.T @ concepts
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, _NEIGHBOURS - 1, axis=1)[:, :_NEIGHBOURS]
    borrowed = sum(probe[:, column] for column in nearest.T) / _NEIGHBOURS
    return np.stack(
        [
            (probe * errors).sum(axis=0),
            (borrowed * errors).sum(axis=0),
            np.take_along_axis(distances, nearest, axis=1).mean(axis=1),
        ]
    )
