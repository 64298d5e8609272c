"""How much of a finding the annotators' error could explain.

A pure score that is right where the annotation is wrong tells of the label beyond the annotation.
Undisputed rows keep only the cells in which both are wrong, and enough rows detect even those.
"""

from __future__ import annotations

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.disputes import disputed_cells, first_look
from conceptleak.data.scales import to_logits
from conceptleak.data.types import Floats
from conceptleak.design import Design

# Validity. Each share is the part of what error adds that stays on the undisputed rows, over the
# part that goes. In the population it is at most about this, whether mistakes are unrelated to the
# score or fall on borderline cases, unless two states' scores lie within one standard deviation.
TRACE_IN_RELIANCE = 1 / 2
# In bits it is smaller, since a cell that is wrong twice has a score near its cutoff.
_MOST_TRACE_IN_BITS, _LEAST_TRACE_IN_BITS = 1 / 3, 1 / 20
# Where disputed cells are only hidden, scores that follow other concepts can bring them back.
TRACE_BESIDE_HIDDEN_CELLS = 1.0
# Validity. A second dose of error of the same size widens it by √2, and so costs at least √2 − 1
# of what the first dose did. Rounded up, the first cost at most this many times the second.
_FIRST_DOSE = 3.0
_LEAST_RELIABILITY = 0.1


def trace_in_bits(data: ConceptData) -> float:
    """It grows with the chance that a score errs, which is at most its share of disputed cells."""
    first = first_look(data)
    assert first.concepts is not None
    shares = disputed_cells(first).sum(axis=0) / np.maximum((~np.isnan(first.concepts)).sum(0), 1)
    return float(min(_LEAST_TRACE_IN_BITS + shares.max(), _MOST_TRACE_IN_BITS))


def trace_of_error(annotated: float, undisputed: float, share: float) -> float:
    """The most that error could leave of `undisputed`, judged by what setting disputes aside took
    away. Error can push either way, so only what went in the finding's own direction counts."""
    return share * max(0.0, float(np.sign(undisputed) or 1) * (annotated - undisputed))


def bits_from_measurement_error(design: Design) -> float:
    """The most that true measurements could tell of the label beyond the recorded ones.

    No cell of a measurement agrees with its score, so there are no undisputed ones. At worst, all
    that the score leaves unexplained is the measurement's own error. That much error is added once
    more, and its cost in the label's perplexity is extended back to no error (as in Cook and
    Stefanski's simulation-extrapolation). The error is taken to be unrelated to the label.
    """
    data = design.data
    columns = data.schema.columns_of_kind("continuous")
    if data.concepts is None or data.exact_truth or not columns:
        return 0.0
    noisier, rng = data.concepts.astype(np.float64), design.rng("measurement error")
    logits, order = to_logits(data.scores, data.scale, data.schema), rng.random(len(data))
    reliability = 1.0
    for column in columns:
        known = np.flatnonzero(~np.isnan(noisier[:, column]))
        values = noisier[known, column]
        if len(known) < 3 or not np.ptp(values):
            continue
        readings = (data.scores[known, column].clip(-1e30, 1e30), logits[known, column])
        errors = min((_beyond(values, reading) for reading in readings), key=np.var)
        reliability = min(reliability, 1 - errors.var() / values.var())
        # One order for all columns keeps errors that come together, together.
        noisier[known, column] += errors[np.argsort(order[known])]
    now, worse = (2**one.fitted.estimate.ceiling_bits for one in (design, design.under(noisier)))
    without = now - _FIRST_DOSE * max(0.0, worse - now) / max(reliability, _LEAST_RELIABILITY)
    return float(np.log2(now / max(without, 1.0)))


def _beyond(values: Floats, scores: Floats) -> Floats:
    """What a straight line in the scores leaves of the values."""
    values, scores = values - values.mean(), scores.astype(np.float64) - scores.mean(dtype=float)
    return np.asarray(values - scores * (scores @ values) / (scores @ scores or 1.0))
