"""Several audits side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from conceptleak.findings.audit import Basis
from conceptleak.findings.comparison import (
    ComparedAudit,
    ComparedConcept,
    ComparedPath,
    ComparisonRecord,
)
from conceptleak.report import audit_text, differences, method_text, words
from conceptleak.report.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    Pictures,
    Table,
    TableColumn,
)
from conceptleak.report.drawing import ranges
from conceptleak.report.words import bits, count, decimal, percent

_Compared: TypeAlias = ComparedPath | ComparedConcept

_DIFFERENCE_KEY = (
    "Paired on the same rows. Each interval is for one difference; p allows for all the pairs."
)
KEY = (
    "Leakage in bits per row. A star marks a flagged leak, and a dash what an audit does not have."
)


def headline(comparison: ComparisonRecord) -> str:
    audits = comparison.audits
    leaking = [audit for audit in audits if audit.verdict == "leak"]
    n_open = sum(audit.verdict == "inconclusive" for audit in audits)
    text = f"A leak was found in {len(leaking) or 'none'} of {len(audits)} audits"
    text += f"; {n_open} {'is' if n_open == 1 else 'are'} inconclusive." if n_open else "."
    if not (measured := [audit for audit in leaking if audit.leakage.bits is not None]):
        return text
    worst = max(measured, key=lambda audit: audit.leakage.bits or 0)
    return f"{text} The largest estimate is {bits(worst.leakage.bits or 0)}, for {worst.name}."


def warnings(comparison: ComparisonRecord) -> list[str]:
    names_of: dict[str, list[str]] = {}
    for audit in comparison.audits:
        for warning in audit.warnings:
            names_of.setdefault(warning.message, []).append(audit.name)
    by_audit = [f"{words.listed(names)}: {message}" for message, names in names_of.items()]
    return [*comparison.notes, *by_audit]


def audit_table(comparison: ComparisonRecord) -> Table:
    unit = "In bits."
    return Table.of(
        comparison.audits,
        TableColumn("Audit", lambda audit: audit.name),
        TableColumn("Verdict", lambda audit: audit_text.VERDICTS[audit.verdict]),
        TableColumn("Rows", lambda audit: audit.n_rows, count),
        TableColumn("Leakage", lambda audit: audit.leakage.bits, decimal, unit),
        TableColumn("Lower bound", lambda audit: _bound(audit, "exact"), decimal, unit),
        TableColumn("Cautious estimate", lambda audit: _bound(audit, "model_based"), decimal, unit),
        TableColumn("Ceiling", lambda audit: audit.leakage.ceiling_bits, decimal, unit),
        TableColumn(
            "After thresholding", lambda audit: audit.leakage.thresholded_bits, decimal, unit
        ),
        TableColumn(
            "Concept accuracy", lambda audit: audit.concept_accuracy, percent, "The concepts' mean."
        ),
    )


def _bound(audit: ComparedAudit, basis: Basis) -> float | None:
    return audit.leakage.lower_bits if audit.basis == basis else None


def path_table(comparison: ComparisonRecord) -> Table:
    same_trees = all(all(path.audits) for path in comparison.paths)

    def carriers(path: ComparedPath) -> str:
        audits_of: dict[str, list[str]] = {}
        for audit, figures in zip(comparison.audits, path.audits, strict=True):
            if figures and figures.carriers:
                audits_of.setdefault(figures.carriers[0], []).append(audit.name)
        return ", ".join(
            name if len(audits) == len(path.audits) else f"{name} ({words.listed(audits, 2)})"
            for name, audits in audits_of.items()
        )

    return Table.of(
        sorted(comparison.paths, key=lambda path: -max(f.share_bits for f in path.audits if f)),
        TableColumn(
            "Path", lambda path: _agreed([f.id for f in path.audits if f and same_trees]), count
        ),
        TableColumn("Rule", lambda path: path.rule, long=True),
        TableColumn("Rows", lambda path: _agreed([f.n_rows for f in path.audits if f]), count),
        *_leakage_columns(comparison),
        TableColumn("Main carrier", carriers, minor=True),
    )


def _agreed(values: Sequence[int]) -> int | None:
    return values[0] if len(set(values)) == 1 else None


def concept_table(comparison: ComparisonRecord) -> Table:
    def most_bits(concept: ComparedConcept) -> float:
        return max(figures.bits or 0 for figures in concept.audits if figures)

    name = TableColumn[ComparedConcept]("Concept", lambda concept: concept.name)
    ranked = sorted(comparison.concepts, key=most_bits, reverse=True)
    return Table([name, *_leakage_columns(comparison)], ranked)


def _leakage_columns(comparison: ComparisonRecord) -> list[TableColumn[_Compared]]:
    def column(at: int, name: str) -> TableColumn[_Compared]:
        return TableColumn(
            name,
            lambda part: figures.bits if (figures := part.audits[at]) else None,
            decimal,
            bar=True,
            is_kept=True,
            flagged=lambda part: figures.detected if (figures := part.audits[at]) else False,
            starred=True,
        )

    columns = [column(at, audit.name) for at, audit in enumerate(comparison.audits)]
    if len(columns) != 2:
        return columns

    def change(part: _Compared) -> float | None:
        first, second = (column.value(part) for column in columns)
        return None if first is None or second is None else second - first

    def signed(value: float | None) -> str:
        return words.UNDEFINED if value is None else f"{value:+z.3f}"

    return [*columns, TableColumn("Change", change, signed, "The second minus the first.")]


def summary(comparison: ComparisonRecord, *, full: bool) -> Iterator[Block]:
    is_tested = bool(differences.main_differences(comparison))
    text, sureness = differences.headline(comparison) if is_tested else (headline(comparison), "")
    yield Paragraph(text, "unsure")
    yield Paragraph(sureness or "Each figure is an estimate, and no difference has been tested.")
    if set(differences.main_measures(comparison)) - {"bits"} or is_tested:
        yield differences.method_table(comparison)
    if full:
        charts = differences.charts(comparison).values()
        yield Pictures([("", ranges.draw(chart)) for chart in charts])
    if is_tested:
        yield from (Heading("Differences"), differences.difference_table(comparison, full=full))
        yield Paragraph(_DIFFERENCE_KEY, "quiet")
        yield from (Heading("Audits"), Paragraph(headline(comparison)))
    yield audit_table(comparison)
    yield Paragraph("Leakage, its bound and its ceiling are in bits.", "quiet")


def has_parts(comparison: ComparisonRecord) -> bool:
    """Whether the tables of paths and concepts could show anything but zeros."""
    return any(audit.leakage.bits for audit in comparison.audits)


def outline(comparison: ComparisonRecord, *, full: bool) -> Iterator[Block]:
    yield from summary(comparison, full=full)
    if notes := warnings(comparison):
        yield from (Heading("Warnings"), Bullets(notes))
    if has_parts(comparison):
        most = None if full else 8
        yield from (Heading("Paths"), path_table(comparison).head(most))
        yield from (Heading("Concepts"), concept_table(comparison).head(most))
        yield Paragraph(KEY, "quiet")
    if full:
        yield from (Heading("Method"), Paragraph(method_text.of_comparison(comparison)))
