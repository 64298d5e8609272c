"""The record of a model: its own figures, what its head adds, and its reliance."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from conceptleak.data.head import AdaptedHead
from conceptleak.data.types import Ints
from conceptleak.design import Design
from conceptleak.findings.audit import LEVEL
from conceptleak.findings.head import HeadFindings, HeadMetrics, MetricFindings, MetricName
from conceptleak.reliance import breakdown
from conceptleak.reliance.altered import if_pure, share_as_shown
from conceptleak.reliance.concept_head import ConceptHead
from conceptleak.reliance.measure import MeasuredReliance
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.running import affordable_rows
from conceptleak.reliance.weights import ncc, nec


def own_figures(outcomes: Outcomes) -> HeadFindings:
    overall = {metric: outcomes.value(metric) for metric in outcomes.metrics}
    metrics = {name: MetricFindings(value=value, overall=value) for name, value in overall.items()}
    return HeadFindings(leading_metric=outcomes.leading_metric, metrics=HeadMetrics(**metrics))


def with_metrics(findings: HeadFindings, changes: dict[MetricName, dict[str, Any]]) -> HeadFindings:
    known = {name: getattr(findings.metrics, name) for name in changes}
    updates = {name: replace(old, **changes[name]) for name, old in known.items() if old}
    return replace(findings, metrics=replace(findings.metrics, **updates))


def with_head_itself(findings: HeadFindings, design: Design, head: AdaptedHead) -> HeadFindings:
    """What running the head on altered scores shows, and its weights if it is linear."""
    data, rng = design.target.data, design.rng("head")
    part = data.take(affordable_rows(data, np.arange(len(data)), rng))
    if (as_shown := share_as_shown(head, part)) is not None:
        findings = replace(findings, as_shown=as_shown, n_rows_as_shown=len(part))
    if head.weight is not None:
        n_terms = ncc(head.weight, head.inputs(part), rng)
        findings = replace(findings, nec=nec(head.weight), ncc=n_terms)
    if design.data.concepts is None:
        return findings
    pure = if_pure(head, data.take(affordable_rows(data, design.rows, rng)), rng)
    changes = {
        metric: {"if_pure": value, "if_pure_change": pure.changes[metric]}
        for metric, value in pure.values.items()
    }
    findings = with_metrics(findings, changes)
    return replace(findings, n_rows_pure=pure.n_rows, n_concepts_pure=pure.n_concepts)


def with_reliance(
    findings: HeadFindings,
    design: Design,
    found: MeasuredReliance,
    p_values: dict[MetricName, float],
    head: AdaptedHead | None,
    paths: Ints | None,
) -> HeadFindings:
    """Reliance in each metric, and where it lies. `paths` are of the rows that it covers."""
    outcomes, given, covered = found.outcomes, found.given, found.design
    best = (found.concept_head or ConceptHead.of(design, covered)).values(outcomes)
    changes = {
        metric: {
            **breakdown.figures(outcomes.value(metric), estimate),
            "p_value": p_values[metric],
            "best_on_concepts": best.get(metric),
        }
        for metric, estimate in found.estimates.items()
    }
    metric = findings.leading_metric if findings.leading_metric in changes else "balanced_accuracy"
    findings = replace(
        with_metrics(findings, changes),
        basis=found.basis,
        p_value=p_values[metric],
        n_rows=len(outcomes),
        leading_metric=metric,
        paths=[] if paths is None else list(breakdown.by_path(outcomes, given, paths, metric)),
        classes=list(breakdown.by_class(outcomes, found.recalls, design.target.classes)),
    )
    if p_values[metric] > LEVEL:
        return findings
    if head is not None:
        findings = replace(findings, carriers=breakdown.by_carrier(head, found, metric))
    if found.estimates[metric].value < 0:
        return findings
    return replace(findings, rows=list(breakdown.relying_rows(found, paths)))
