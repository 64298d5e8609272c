"""Several audits side by side: paths are matched by their conditions, and concepts by name."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import fields
from statistics import fmean, stdev
from typing import Any, TypeVar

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
    """`methods` gives each method's positions among the audits."""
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
        notes=list(_mismatches(audits, paths)),
        methods=[_method(name, seeds, audits) for name, seeds in methods.items()],
        leading_metric=next((audit.head.leading_metric for audit in audits if audit.head), None),
    )


def _copy(kind: Any, source: Any, **given: Any) -> Any:
    """A `kind` whose other fields are those of the same name in `source`, if there is one."""
    if source is None:
        return None
    names = (part.name for part in fields(kind) if part.name not in given)
    return kind(**{name: getattr(source, name) for name in names}, **given)


def measures_of(audit: AuditResult) -> dict[str, float]:
    """The figures that an audit has, by the names that a comparison gives them."""
    found: dict[str, Any] = {}
    for name, metric in vars(audit.head.metrics).items() if audit.head else ():
        if metric is not None:
            found |= {name: metric.overall, f"reliance.{name}": metric.reliance}
    share = audit.meaning.named_share if audit.meaning else None
    found |= {"named_share": share and share.estimate, "bits": audit.leakage.bits}
    return {name: value for name, value in found.items() if value is not None}


def _method(name: str, seeds: Sequence[int], audits: Sequence[AuditResult]) -> Method:
    figures = [measures_of(audits[seed]) for seed in seeds]
    measures = {
        measure: MethodFigure(mean=fmean(values), spread=stdev(values) if seeds[1:] else None)
        for measure in figures[0]
        if all(measure in of_seed for of_seed in figures)
        for values in [[of_seed[measure] for of_seed in figures]]
    }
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


def _mismatches(audits: Sequence[AuditResult], paths: Sequence[ComparedPath]) -> Iterator[str]:
    def differ(value: Callable[[AuditResult], Any]) -> bool:
        return any(value(audit) != value(audits[0]) for audit in audits)

    if differ(lambda audit: {concept.name for concept in audit.concepts}):
        yield "The audits have different concepts, so each measures leakage against another truth."
    digests = {audit.rows_digest for audit in audits} - {None}
    if len(digests) > 1 or differ(
        lambda audit: dict(zip(map(str, audit.classes), audit.class_counts, strict=True))
    ):
        yield (
            "The audits were made on different rows or labels. A difference may come from the "
            "data, not from the encoders."
        )
    if (n_shared := sum(all(path.audits) for path in paths)) < len(paths):
        yield (
            f"The trees differ: {n_shared:,} of {len(paths):,} rules are in every audit. "
            "To match them all, audit the same rows with the same true concepts."
        )
