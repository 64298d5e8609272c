"""A comparison's outline: its table and short answer, and then each audit, path and concept."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from conceptleak.findings.audit import Basis
from conceptleak.findings.comparison import (
    ComparedAudit,
    ComparedConcept,
    ComparedPath,
    ComparisonRecord,
    ConceptFigures,
    PathFigures,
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
from conceptleak.report.comparison_answer import short_answer
from conceptleak.report.drawing import ranges
from conceptleak.report.words import count, decimal

_Compared: TypeAlias = ComparedPath | ComparedConcept

_DIFFERENCE_KEY = (
    "Paired on the same rows, as annotated. Each interval is for one difference. p allows for all "
    "the pairs, and for the annotators' error unless the truth is exact."
)
_KEY = "Leakage in bits per row. A star marks a flagged leak, and a dash what an audit lacks."


def _warnings(comparison: ComparisonRecord) -> list[str]:
    names_of: dict[str, list[str]] = {}
    for audit in comparison.audits:
        for warning in audit.warnings:
            names_of.setdefault(warning.message, []).append(audit.name)
    return [f"{words.listed(names)}: {message}" for message, names in names_of.items()]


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


def _is_flagged(figures: PathFigures | ConceptFigures | None) -> bool:
    """A star beside 0.000 would point at nothing."""
    return figures is not None and figures.detected and round(figures.bits or 0, 3) > 0


def _leakage_columns(comparison: ComparisonRecord) -> list[TableColumn[_Compared]]:
    def column(at: int, name: str) -> TableColumn[_Compared]:
        return TableColumn(
            name,
            lambda part: figures.bits if (figures := part.audits[at]) else None,
            decimal,
            bar=True,
            is_kept=True,
            flagged=lambda part: _is_flagged(part.audits[at]),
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
    yield (table := differences.table(comparison))
    if legend := differences.legend(comparison, table.records):
        yield Paragraph(legend, "quiet")
    yield short_answer(comparison, full=full)


def sections(comparison: ComparisonRecord) -> dict[str, list[Block]]:
    """All that follows the summary, by heading."""
    charts = Pictures([("", ranges.draw(one)) for one in differences.charts(comparison).values()])
    found: dict[str, list[Block]] = {}
    if comparison.differences:
        paired = Paragraph(_DIFFERENCE_KEY, "quiet")
        found["Differences"] = [charts, differences.difference_table(comparison), paired]
    units = Paragraph("Leakage, its bound and its ceiling are in bits.", "quiet")
    found["Audits"] = [*[charts] * (not found), audit_table(comparison), units]
    if notes := _warnings(comparison):
        found["Warnings"] = [Bullets(notes)]
    if any(audit.leakage.bits for audit in comparison.audits):
        n_shared, key = sum(all(path.audits) for path in comparison.paths), _KEY
        if n_shared < len(comparison.paths):
            key += f" The trees differ: {n_shared:,} of their rules are in every audit."
        found["Paths"] = [path_table(comparison), Paragraph(key, "quiet")]
        found["Concepts"] = [concept_table(comparison)]
    return found | {"Method": [Paragraph(method_text.of_comparison(comparison))]}


def outline(comparison: ComparisonRecord, *, full: bool) -> Iterator[Block]:
    yield from summary(comparison, full=full)
    for heading, blocks in sections(comparison).items() if full else ():
        yield from (Heading(heading), *blocks)
