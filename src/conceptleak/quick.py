"""The audit's cheap figures, for every epoch of a training loop."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import Gap, InputError
from conceptleak.data.rows import subset
from conceptleak.data.targets import single_targets
from conceptleak.design import Design
from conceptleak.meaning.named_share import pooled_shares
from conceptleak.meaning.quality import mean_accuracy
from conceptleak.reliance.measure import measure_reliance
from conceptleak.reliance.outcomes import Outcomes

_OF_A_TARGET = ("reliance", "undisputed_reliance", "named_share", "undisputed_named_share")


def metrics(
    scores: Any,
    labels: Any = None,
    *,
    concepts: Any = None,
    predictions: Any = None,
    groups: Any = None,
    exact_truth: bool = False,
    **reading: Any,
) -> dict[str, float]:
    """Reliance, named share and concept accuracy as plain numbers, which any tracker can log.

    They are the audit's own figures, without its tests, checks and verdict. The keys are always
    the same, and a figure that the rows cannot give is NaN. Several targets give their mean.

    Args:
        scores, labels, concepts, predictions, groups, exact_truth: as for `audit`. Tensors may be
            on any device.
        reading: more arguments of `ConceptData.from_arrays`, such as `names` or `scale`.

    Returns:
        `reliance`, `named_share` and `concept_accuracy` as annotated; `undisputed_reliance` and
        `undisputed_named_share`; and `undisputed_rows`, the share of rows with no disputed cell.

    Examples:
        >>> import conceptleak as cl
        >>> data = cl.datasets.make_world("on-6", 2000).data
        >>> cl.metrics(data.scores, data.labels, concepts=data.concepts)["named_share"] < 0.99
        True
    """
    inputs = {"labels": labels, "concepts": concepts, "predictions": predictions, "groups": groups}
    if isinstance(scores, ConceptData):
        data = scores.with_inputs(**inputs, **reading, exact_truth=exact_truth or None)
    else:
        data = ConceptData.from_arrays(scores, **inputs, **reading, exact_truth=exact_truth)
    if data.labels is None or data.concepts is None:
        raise InputError(
            "These figures need labels and true concepts: metrics(scores, labels, concepts=...)."
        )
    designs = [Design.of(target, n_jobs=1) for target in single_targets(data)]
    each = [_of_target(design) for design in designs if len(design.target.classes) > 1]
    figures = {key: _mean([one[key] for one in each]) for key in _OF_A_TARGET}
    return figures | {
        "concept_accuracy": _mean([mean_accuracy(designs[0].known.data)]),
        "undisputed_rows": float(1 - designs[0].disputed.any(axis=1).mean()),
    }


def _of_target(design: Design) -> dict[str, float | None]:
    reliance = undisputed = _reliance(design, design)
    if design.undisputed is not design:
        undisputed = _reliance(design.undisputed, design)
    shares = pooled_shares(subset(design.data, design.units), design.codes[design.units])
    figures = (reliance, undisputed, *(share.estimate if share else None for share in shares))
    return dict(zip(_OF_A_TARGET, figures, strict=True))


def _reliance(rows: Design, design: Design) -> float | None:
    """On some of the design's rows, in the metric that leads on all of them."""
    if rows.data.predictions is None or isinstance(found := measure_reliance(rows), Gap):
        return None
    estimate = found.estimates.get(Outcomes.of(design.target.data).leading_metric)
    return estimate.value if estimate else None


def _mean(figures: list[float | None]) -> float:
    known = [figure for figure in figures if figure is not None]
    return float(np.mean(known)) if known else math.nan
