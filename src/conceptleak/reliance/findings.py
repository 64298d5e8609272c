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
from conceptleak.reliance.altered import after_corrections, if_pure, share_as_shown
from conceptleak.reliance.concept_head import ConceptHead
from conceptleak.reliance.measure import MeasuredReliance
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.running import affordable_rows
from conceptleak.reliance.weights import ncc, nec


def own_figures(design: Design, head: AdaptedHead | None) -> HeadFindings:
    """The model's metrics; what its head does on altered scores; and its weights, if linear."""
    data, rng = design.target.data, design.rng("head")
    outcomes, fields = Outcomes.of(data), dict[str, Any]()
    pure = change = corrected = dict[MetricName, float]()
    if head is not None:
        part = data.take(affordable_rows(data, np.arange(len(data)), rng))
        if (as_shown := share_as_shown(head, part)) is not None:
            fields |= {"as_shown": as_shown, "n_rows_as_shown": len(part)}
        if head.weight is not None:
            fields |= {"nec": nec(head.weight), "ncc": ncc(head.weight, head.inputs(part), rng)}
    if head is not None and design.data.concepts is not None:
        part = data.take(affordable_rows(data, design.rows, rng))
        pure, change, n_concepts = if_pure(head, part, rng)
        fields |= {"n_rows_pure": len(part), "n_concepts_pure": n_concepts}
        corrected = after_corrections(design, head)
    metrics = {
        name: MetricFindings(
            value=(value := outcomes.value(name)),
            overall=value,
            if_pure=pure.get(name),
            if_pure_change=change.get(name),
            corrected=corrected.get(name),
        )
        for name in outcomes.metrics
    }
    return HeadFindings(
        leading_metric=outcomes.leading_metric, metrics=HeadMetrics(**metrics), **fields
    )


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
    metrics = {
        name: replace(
            getattr(findings.metrics, name),
            **breakdown.figures(outcomes.value(name), estimate),
            p_value=p_values[name],
            best_on_concepts=best.get(name),
        )
        for name, estimate in found.estimates.items()
    }
    metric = findings.leading_metric if findings.leading_metric in metrics else "balanced_accuracy"
    findings = replace(
        findings,
        metrics=replace(findings.metrics, **metrics),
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
