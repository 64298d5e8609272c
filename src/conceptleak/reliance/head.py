"""The audit of the user's own model, from its predictions and, if it is given, its head."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conceptleak.data.annotated import annotated
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import Notice
from conceptleak.data.head import AdaptedHead, adapt_head
from conceptleak.data.rows import at_most, subset
from conceptleak.data.types import Ints
from conceptleak.findings.audit import LEVEL
from conceptleak.findings.head import (
    CarrierReliance,
    HeadFindings,
    HeadMetrics,
    MetricFindings,
    MetricName,
)
from conceptleak.reliance import breakdown
from conceptleak.reliance.altered import if_pure, share_as_shown
from conceptleak.reliance.concept_head import ConceptHead
from conceptleak.reliance.diagnosis import check_head
from conceptleak.reliance.measure import MeasuredReliance, NoAnswer, measure_reliance, rows_to_learn
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.running import affordable_rows, with_outputs
from conceptleak.reliance.weights import ncc, nec
from conceptleak.stats.influence import Estimate

# Rows times classes times carriers, in tracing reliance. Decides only precision.
_CELLS_TO_TRACE = 100_000_000


@dataclass(frozen=True, eq=False)
class HeadStudy:
    """`terms` are each metric's reliance with its influences, for comparisons on the same rows."""

    findings: HeadFindings
    notices: list[Notice]
    terms: dict[MetricName, Estimate]


def with_head(data: ConceptData, head: Any) -> tuple[ConceptData, AdaptedHead | None]:
    """Adapt the user's head, if there is one. It supplies the predictions if none are given."""
    if head is None:
        return data, None
    adapted = adapt_head(head, data)
    if data.predictions is None:
        data = with_outputs(data, adapted(data), adapted)
    return data, adapted


def study_head(
    data: ConceptData, head: AdaptedHead | None, *, paths: Ints | None, rng: np.random.Generator
) -> HeadStudy:
    """All that can be said of one target's predictions.

    Args:
        data: with labels and predictions, and with all its rows and concepts.
        paths: each row's path, or -1.
    """
    for_reliance, for_best, for_check, for_head, for_carriers = rng.spawn(5)
    everyone = Outcomes.of(data)
    overall = {metric: everyone.value(metric) for metric in everyone.metrics}
    metrics = {name: MetricFindings(value=value, overall=value) for name, value in overall.items()}
    findings = HeadFindings(leading_metric=everyone.leading_metric, metrics=HeadMetrics(**metrics))

    notices: list[Notice] = []
    if head is not None:
        is_the_model, notices = check_head(head, data, for_check)
        head = head if is_the_model else None
    if head is not None:
        findings = _with_head_itself(findings, data, head, for_head)

    found = measure_reliance(data, for_reliance)
    if isinstance(found, NoAnswer):
        return HeadStudy(replace(findings, reason=found.reason, remedy=found.remedy), notices, {})
    findings = _with_reliance(findings, found, _best(found, for_best))
    metric, outcomes, given = findings.leading_metric, found.outcomes, found.given
    paths = None if paths is None else paths[found.rows]
    findings = replace(
        findings,
        paths=[] if paths is None else list(breakdown.by_path(outcomes, given, paths, metric)),
        classes=list(breakdown.by_class(outcomes, found.recalls, everyone.classes or [])),
    )
    if found.p_values[metric] <= LEVEL:
        rows = breakdown.relying_rows(found.data, found.rows, outcomes, given, paths)
        carriers = [] if head is None else _carriers(head, found, metric, for_carriers)
        findings = replace(findings, rows=list(rows), carriers=carriers)
    return HeadStudy(findings, notices, found.estimates)


def _updated(findings: HeadFindings, changes: dict[MetricName, dict[str, Any]]) -> HeadMetrics:
    known = vars(findings.metrics)
    updates = {name: replace(known[name], **changes[name]) for name in changes if known[name]}
    return replace(findings.metrics, **updates)


def _with_head_itself(
    findings: HeadFindings, data: ConceptData, head: AdaptedHead, rng: np.random.Generator
) -> HeadFindings:
    part = data.take(affordable_rows(data, np.arange(len(data)), rng))
    if (as_shown := share_as_shown(head, part)) is not None:
        findings = replace(findings, as_shown=as_shown, n_rows_as_shown=len(part))
    if head.weight is not None:
        findings = replace(
            findings, nec=nec(head.weight), ncc=ncc(head.weight, head.inputs(part), rng)
        )
    known = annotated(data)
    if known.data.concepts is None:
        return findings
    pure = if_pure(head, data.take(affordable_rows(data, known.rows, rng)), rng)
    changes = {
        metric: {"if_pure": value, "if_pure_change": pure.changes[metric]}
        for metric, value in pure.values.items()
    }
    return replace(
        findings,
        metrics=_updated(findings, changes),
        n_rows_pure=pure.n_rows,
        n_concepts_pure=pure.n_concepts,
    )


def _with_reliance(
    findings: HeadFindings, found: MeasuredReliance, best: dict[MetricName, float]
) -> HeadFindings:
    changes = {
        metric: {
            **breakdown.figures(found.outcomes.value(metric), estimate),
            "p_value": found.p_values[metric],
            "best_on_concepts": best.get(metric),
        }
        for metric, estimate in found.estimates.items()
    }
    leading = findings.leading_metric if findings.leading_metric in changes else "balanced_accuracy"
    return replace(
        findings,
        basis=found.basis,
        p_value=found.p_values[leading],
        n_rows=len(found.rows),
        leading_metric=leading,
        metrics=_updated(findings, changes),
    )


def _best(found: MeasuredReliance, rng: np.random.Generator) -> dict[MetricName, float]:
    if found.concept_head is not None:
        return found.concept_head.values(found.outcomes)
    part = subset(found.data, rows_to_learn(found.data, rng))
    outcomes = Outcomes.of(part)
    return ConceptHead.fit(part, rng).values(outcomes) if np.ptp(outcomes.labels) else {}


def _carriers(
    head: AdaptedHead, found: MeasuredReliance, metric: MetricName, rng: np.random.Generator
) -> list[CarrierReliance]:
    data = found.data
    n_carriers = min(breakdown.MOST_CARRIERS, len(data.schema.concepts)) + len(data.extra)
    count = max(2000, _CELLS_TO_TRACE // (n_carriers * max(1, len(found.recalls))))
    rows = affordable_rows(data, at_most(count, np.arange(len(data)), rng), rng)
    rows, given = found.given.among(rows)
    part = found.outcomes.take(rows)
    # Residuals are by class, so they need every class among the rows.
    lacks_a_class = (
        found.basis != "exact" and found.recalls and len(set(part.labels)) < len(found.recalls)
    )
    if not len(rows) or lacks_a_class or metric not in part.metrics:
        return []
    return breakdown.by_carrier(head, data.take(rows), given, metric, rng)
