"""Does the model use more than the concepts? From its predictions and, if it is given, its head."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from conceptleak.auditing.allowance import TRACE_IN_RELIANCE, trace_of_error
from conceptleak.auditing.study import Figure, Measured, Study
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import Gap, Notice
from conceptleak.data.targets import single_targets
from conceptleak.design import Design
from conceptleak.findings.audit import LEVEL
from conceptleak.findings.head import HeadFindings, MetricName
from conceptleak.reliance.diagnosis import check_head
from conceptleak.reliance.findings import own_figures, with_reliance
from conceptleak.reliance.measure import MeasuredReliance, measure_reliance
from conceptleak.reliance.sparsity import sparse_accuracy
from conceptleak.report.results import AuditResult

# An interval that reaches past this clears nothing. It decides gates.
_SMALL = 0.05
# It decides only words.
_FAINT = 0.01
# Predictions that gain less on chance than this share of what the true concepts do may be misread.
_LEAST_GAIN_SHARE = 0.25


def measure(study: Study) -> Measured:
    design, head = study.design, study.head
    data, fields = design.target.data, {}
    if design.data.concepts is None:
        fields["sparsity"] = sparse_accuracy(design.whole, _train(study), design.rng("sparsity"))
    if data.predictions is None:
        remedy = "Give them (--predictions), or its head (--head)."
        return Measured(gap=Gap("The model's predictions were not given.", remedy), fields=fields)

    doubts: list[Notice] = []
    if head is not None:
        is_the_model, doubts = check_head(head, design, is_run_by_head=study.is_run_by_head)
        head = head if is_the_model else None
    findings = own_figures(design, head)
    found = study.left_open("reliance") or measure_reliance(design)
    if isinstance(found, Gap):
        findings = replace(findings, reason=found.reason, remedy=found.remedy)
        return Measured(gap=found, notices=doubts, fields=fields | {"head": findings})

    p_values = found.p_values(study.settings.level)
    paths = None if study.paths is None else study.paths.of_row[found.design.kept]
    findings = with_reliance(findings, design, found, p_values, head, paths)
    metric = findings.leading_metric
    annotated = _figure(found, metric, p_values[metric])
    estimates = {f"reliance.{name}": one for name, one in found.estimates.items()}
    sure = found if design.undisputed is design else _measured(design.undisputed, metric)
    undisputed = annotated if sure is found else None
    if sure is not None and sure is not found:
        undisputed = _figure(sure, metric, sure.p_values(study.settings.level)[metric])
        estimates |= {f"undisputed.reliance.{name}": one for name, one in sure.estimates.items()}
    figures = [annotated] if undisputed is None else [annotated, undisputed]
    gap = Gap(
        f"No reliance was found, but these rows leave room for {100 * annotated.reach:.0f} points.",
        "Audit more rows.",
    )
    return Measured(
        annotated=annotated,
        undisputed=undisputed,
        is_beyond_error=undisputed is not None and _exceeds(study, metric, annotated, undisputed),
        gap=gap if annotated.reach > _SMALL else None,
        faint=_FAINT,
        most=max(annotated.reach - _SMALL, *(abs(figure.value) for figure in figures)),
        notices=list(_doubts(findings, found, annotated, doubts)),
        fields=fields | {"head": findings},
        undisputed_fields={}
        if undisputed is None
        else {
            "value": sure and sure.outcomes.value(metric),
            "reliance": undisputed.value,
            "reliance_low": undisputed.low,
            "reliance_high": undisputed.high,
            "reliance_p_value": undisputed.p_value,
        },
        estimates=estimates,
    )


def without_flags(result: AuditResult) -> AuditResult:
    return replace(result, head=result.head and replace(result.head, rows=[], carriers=[]))


def _train(study: Study) -> ConceptData | None:
    """The training rows with this target's labels alone."""
    train, name = study.train, study.design.target.name
    if train is None or name is None:
        return train
    return next(target.data for target in single_targets(train) if target.name == name)


def _figure(found: MeasuredReliance, metric: MetricName, p_value: float | None) -> Figure:
    estimate = found.estimates[metric]
    return Figure(estimate.value, *estimate.interval(), p_value)


def _measured(design: Design, metric: MetricName) -> MeasuredReliance | None:
    found = measure_reliance(design)
    return None if isinstance(found, Gap) or metric not in found.estimates else found


def _exceeds(study: Study, metric: MetricName, annotated: Figure, undisputed: Figure) -> bool:
    """Whether the undisputed interval lies past all that annotation error could leave."""
    with_errors = annotated.value
    if study.first_annotated is not study.design and (
        first := _measured(study.first_annotated, metric)
    ):
        with_errors = first.estimates[metric].value
    allowance = trace_of_error(with_errors, undisputed.value, TRACE_IN_RELIANCE)
    allowance += study.measurement_share * abs(undisputed.value)
    return not allowance or max(undisputed.low, -undisputed.high) > allowance


def _doubts(
    findings: HeadFindings, found: MeasuredReliance, reliance: Figure, of_head: list[Notice]
) -> Iterator[Notice]:
    """Predictions that were misread do badly, and then seem to rely on nothing."""
    figures, outcomes = findings.leading, found.outcomes
    chance, swapped = outcomes.chance(findings.leading_metric), figures.swapped or 0.0
    is_misled = reliance.value < 0 and (reliance.p_value or 1.0) <= LEVEL and swapped > chance
    if is_misled:  # That explains a bad fit, since what it reads of the concepts is still right.
        return
    yield from of_head
    best_gain = (figures.best_on_concepts or chance) - chance
    least = max(_LEAST_GAIN_SHARE * best_gain, 1 / np.sqrt(outcomes.effective_rows))
    if not of_head and max(figures.value, swapped) - chance < min(least, _SMALL * 2):
        yield Notice(
            "predictions_near_chance",
            "The predictions do hardly better than chance, so there is little that could rest on "
            "a leak. Check that they are of these rows, and of this label.",
            may_hide=("reliance",),
        )
