"""A comparison's outline: its table and short answer, and then each audit, path and concept."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from conceptleak.findings.audit import Basis
from conceptleak.findings.comparison import ComparedAudit, ComparisonRecord
from conceptleak.report import audit_text, differences, method_text, words
from conceptleak.report.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    Table,
    TableColumn,
    unnamed,
)
from conceptleak.report.comparison_answer import short_answer
from conceptleak.report.words import count, decimal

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
    return Table.of(
        comparison.audits,
        TableColumn("Audit", lambda audit: audit.name),
        TableColumn("Verdict", lambda audit: audit_text.VERDICTS[audit.verdict]),
        TableColumn("Rows", lambda audit: audit.n_rows, count),
        TableColumn("Leakage", lambda audit: audit.leakage.bits, decimal),
        TableColumn("Lower bound", lambda audit: _bound(audit, "exact"), decimal),
        TableColumn("Cautious estimate", lambda audit: _bound(audit, "model_based"), decimal),
        TableColumn("Ceiling", lambda audit: audit.leakage.ceiling_bits, decimal),
        TableColumn("After thresholding", lambda audit: audit.leakage.thresholded_bits, decimal),
    )


def _bound(audit: ComparedAudit, basis: Basis) -> float | None:
    return audit.leakage.lower_bits if audit.basis == basis else None


def _side_by_side(comparison: ComparisonRecord, title: str, parts: Sequence[Any]) -> Table:
    """Each audit's leakage in each path or concept, the largest first."""

    def weight(own: Any) -> float:
        return float(own.share_bits if title == "Rule" else own.bits or 0)

    def column(at: int, name: str) -> TableColumn[Any]:
        def text(part: Any) -> str:
            if not (own := part.audits[at]):
                return words.UNDEFINED
            return "* " * (own.detected and round(own.bits or 0, 3) > 0) + decimal(own.bits)

        return TableColumn(name, text, str)

    return Table.of(
        sorted(parts, key=lambda part: -max(map(weight, filter(None, part.audits)))),
        TableColumn(title, lambda part: part.rule if title == "Rule" else part.name),
        *(column(at, audit.name) for at, audit in enumerate(comparison.audits)),
    )


def outline(comparison: ComparisonRecord, *, full: bool) -> Iterator[Block]:
    answer, table = short_answer(comparison, full=full), differences.table(comparison)
    legend = differences.legend(comparison, table.records)
    summary: list[Block] = [table, *[Paragraph(legend, "quiet")] * bool(legend)]
    # On a terminal the last lines are the ones in view, and on a page the first.
    yield from [answer, *summary] if full else [*summary, answer]
    if not full:
        return
    yield unnamed(differences.charts(comparison))
    if comparison.differences:
        yield from (Heading("Differences", "Differences"), differences.difference_table(comparison))
        yield Paragraph(_DIFFERENCE_KEY, "quiet")
    yield from (Heading("Audits", "Audits"), audit_table(comparison))
    yield from (Paragraph("Figures are in bits.", "quiet"), Bullets(_warnings(comparison)))
    if any(audit.leakage.bits for audit in comparison.audits):
        n_shared, key = sum(all(path.audits) for path in comparison.paths), _KEY
        if n_shared < len(comparison.paths):
            key += f" The trees differ: {n_shared:,} of their rules are in every audit."
        yield from (Heading("Paths", "Paths"), Paragraph(key, "quiet"))
        yield _side_by_side(comparison, "Rule", comparison.paths)
        yield Heading("Concepts", "Concepts")
        yield _side_by_side(comparison, "Concept", comparison.concepts)
    yield from (Heading("Method"), Paragraph(method_text.of_comparison(comparison)))
