"""Several audits side by side: paths are matched by their conditions, and concepts by name."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from conceptleak.data.errors import InputError, quoted
from conceptleak.findings.audit import AuditedPath, AuditResult
from conceptleak.findings.comparison import (
    ComparedAudit,
    ComparedConcept,
    ComparedPath,
    Comparison,
    ConceptFigures,
    PathFigures,
)

_Part = TypeVar("_Part")


def compare(
    results: Iterable[Any] | Mapping[str, Any], names: Sequence[str] | None = None
) -> Comparison:
    """Set two or more audits side by side, path by path. A mapping's keys serve as `names`."""
    if not isinstance(results, Iterable) or isinstance(results, str):
        raise InputError("Pass the audits to compare as a list, or as a dict by name.")
    given = list(results.values() if isinstance(results, Mapping) else results)
    if names is None:
        numbered = [f"audit {number}" for number in range(1, len(given) + 1)]
        names = list(results) if isinstance(results, Mapping) else numbered
    names = [str(name) for name in names]
    if len(given) < 2:
        raise InputError(f"A comparison needs at least two audits; it got {len(given)}.")
    if len(names) != len(given) or len(set(names)) != len(names):
        raise InputError(
            f"There are {len(given)} audits, named {quoted(names)}. Give each a name of its own."
        )
    return side_by_side(
        {name: _as_audit(thing, name) for name, thing in zip(names, given, strict=True)}
    )


def _as_audit(thing: Any, name: str) -> AuditResult:
    if isinstance(thing, AuditResult):
        return thing
    content = thing.describe() if hasattr(thing, "describe") else thing
    kind = content.get("kind") if isinstance(content, Mapping) else getattr(thing, "kind", None)
    if kind == "audit":
        return AuditResult.from_dict(content)
    found = f'of kind "{kind}"' if isinstance(kind, str) else f"of type {type(thing).__name__}"
    remedy = " Open a saved file with conceptleak.load." if isinstance(thing, str | Path) else ""
    raise InputError(f'"{name}" is {found}. Pass a result of kind "audit".{remedy}')


def side_by_side(named: Mapping[str, AuditResult]) -> Comparison:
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
            _copy(ComparedAudit, audit, name=name, concept_accuracy=_mean_accuracy(audit))
            for name, audit in named.items()
        ],
        paths=paths,
        concepts=concepts,
        notes=list(_mismatches(audits, paths)),
    )


def _copy(kind: Any, source: Any, **given: Any) -> Any:
    """A `kind` whose other fields are those of the same name in `source`, if there is one."""
    if source is None:
        return None
    names = (part.name for part in fields(kind) if part.name in source.__dict__.keys() - given)
    return kind(**{name: getattr(source, name) for name in names}, **given)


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
    if differ(lambda audit: dict(zip(map(str, audit.classes), audit.class_counts, strict=True))):
        yield (
            "The audits were made on different rows or labels. A difference may come from the "
            "data, not from the encoders."
        )
    if (n_shared := sum(all(path.audits) for path in paths)) < len(paths):
        yield (
            f"The trees differ: {n_shared:,} of {len(paths):,} rules are in every audit. "
            "To match them all, audit the same rows with the same true concepts."
        )
