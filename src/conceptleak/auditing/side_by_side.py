"""Several audits side by side: paths are matched by their conditions, and concepts by name."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import fields
from statistics import fmean, stdev
from typing import Any, TypeVar

from conceptleak.auditing.measures import MEASURES, measure_of
from conceptleak.findings.audit import AuditedPath
from conceptleak.findings.comparison import (
    ComparedAudit,
    ComparedConcept,
    ComparedPath,
    ConceptFigures,
    Method,
    MethodFigure,
    PathFigures,
)
from conceptleak.report.results import AuditResult, Comparison

_Part = TypeVar("_Part")


def side_by_side(
    named: Mapping[str, AuditResult], methods: Mapping[str, Sequence[int]]
) -> Comparison:
    """`methods` gives each method's positions among the audits. The columns are the usual ones."""
    method_of = {seed: name for name, seeds in methods.items() if len(seeds) > 1 for seed in seeds}
    audits = list(named.values())
    paths = [
        ComparedPath(rule=first.rule, audits=[_copy(PathFigures, path) for path in row])
        for first, row in _matched([audit.paths for audit in audits], _allowed_levels)
    ]
    concepts = [
        ComparedConcept(name=first.name, audits=[_copy(ConceptFigures, one) for one in row])
        for first, row in _matched([audit.concepts for audit in audits], lambda one: one.name)
    ]
    figures = [_method(name, seeds, audits) for name, seeds in methods.items()]
    metric = next((audit.head.leading_metric for audit in audits if audit.head), None)
    usual = [metric, "concept_accuracy"]
    usual += [key for one in MEASURES for key in (one.figure, f"{one.figure}.{metric}")]
    return Comparison(
        audits=[
            _copy(
                ComparedAudit,
                audit,
                name=name,
                concept_accuracy=_mean_accuracy(audit),
                metrics=audit.head and audit.head.metrics,
                named_share=audit.meaning and audit.meaning.named_share,
                method=method_of.get(position),
            )
            for position, (name, audit) in enumerate(named.items())
        ],
        paths=paths,
        concepts=concepts,
        notes=[],
        methods=figures,
        leading_metric=metric,
        columns=[key for key in usual if key and any(key in one.measures for one in figures)],
        has_same_concepts=all(all(concept.audits) for concept in concepts),
    )


def _copy(kind: Any, source: Any, **given: Any) -> Any:
    """A `kind` whose other fields are those of the same name in `source`, if there is one."""
    if source is None:
        return None
    names = (part.name for part in fields(kind) if part.name not in given)
    return kind(**{name: getattr(source, name) for name in names}, **given)


def _figures(audit: AuditResult) -> dict[str, float]:
    """By the names that a comparison gives them. A metric is that of all rows."""
    found: dict[str, Any] = {name: value for name, value, *_ in audit.figures()}
    for name, metric in vars(audit.head.metrics).items() if audit.head else ():
        found[name] = metric and metric.overall
    if audit.head:
        undisputed = found.pop("undisputed.reliance", None)
        found[f"undisputed.reliance.{audit.head.leading_metric}"] = undisputed
    found["concept_accuracy"] = _mean_accuracy(audit)
    return {name: value for name, value in found.items() if value is not None}


def _method(name: str, seeds: Sequence[int], audits: Sequence[AuditResult]) -> Method:
    figures, measures = [_figures(audits[seed]) for seed in seeds], {}
    for key in figures[0]:
        if all(key in of_seed for of_seed in figures):
            values, measure = [of_seed[key] for of_seed in figures], measure_of(key)
            states = [audits[seed].answers[measure.question].state for seed in seeds if measure]
            measures[key] = MethodFigure(
                mean=fmean(values),
                spread=stdev(values) if seeds[1:] else None,
                is_disputed="disputed" in states,
            )
    return Method(name=name, audits=list(seeds), measures=measures)


def _allowed_levels(path: AuditedPath) -> Hashable:
    """The rows that a path picks, whatever the order of its conditions."""
    allowed: dict[str, frozenset[str]] = {}
    for condition in path.conditions:
        levels = frozenset(condition.levels)
        allowed[condition.concept] = levels & allowed.get(condition.concept, levels)
    return frozenset(allowed.items())


def _matched(
    parts: Sequence[Sequence[_Part]], identity: Callable[[_Part], Hashable]
) -> list[tuple[_Part, list[_Part | None]]]:
    """For each identity: the first part that has it, and each audit's."""
    found: dict[Hashable, tuple[_Part, list[_Part | None]]] = {}
    for position, of_audit in enumerate(parts):
        for part in of_audit:
            found.setdefault(identity(part), (part, [None] * len(parts)))[1][position] = part
    return list(found.values())


def _mean_accuracy(audit: AuditResult) -> float | None:
    known = [concept.accuracy for concept in audit.concepts if concept.accuracy is not None]
    return fmean(known) if known else None


def are_of_other_rows(audits: Sequence[AuditResult], has_same_concepts: bool) -> bool:
    """A digest covers the true concepts too, so it tells nothing where those differ."""
    counts = [frozenset(zip(map(str, a.classes), a.class_counts, strict=True)) for a in audits]
    digests = {audit.rows_digest for audit in audits if has_same_concepts} - {None}
    return len(set(counts)) > 1 or len(digests) > 1
