"""An audit's parts, in the order that every format follows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from conceptleak.findings.audit import AuditRecord, TargetRecord
from conceptleak.io.images import Row
from conceptleak.report import (
    advice,
    audit_tables,
    audit_text,
    head_text,
    meaning_text,
    measures,
    method_text,
    source_text,
    words,
)
from conceptleak.report.audit_text import focus, ranked_targets
from conceptleak.report.blocks import Block, Bullets, Heading, Paragraph, Steps
from conceptleak.report.drawing.charts import Chart, Range, RangeChart
from conceptleak.report.short_answer import short_answer
from conceptleak.report.splits import SplitView

ROW_KEY = (
    "A row without an id is named by its number among its file's data rows, from 1, or by its "
    "position in the arrays, from 0."
)
_MOST_PATHS, _MOST_TARGETS, _MOST_NOTES = 15, 12, 3


def outline(whole: AuditRecord, *, full: bool) -> Iterator[Block]:
    audit, messages = focus(whole), notes(whole)
    yield short_answer(whole)
    if whole.targets:
        yield audit_tables.targets_table(whole).head(None if full else _MOST_TARGETS)
    if not full:
        yield Bullets(messages[:_MOST_NOTES])
        counted = f", with {words.counted(len(messages), 'note')}" * bool(messages)
        figures = "" if whole.targets else measures.in_a_line(audit)
        yield Paragraph(words.joined(figures, f"--verbose gives the rest{counted}."), "quiet")
        return
    yield Paragraph(f"{audit_text.subject(whole)}.", "quiet")
    if isinstance(audit, TargetRecord):
        yield Heading(f'Target "{audit.name}"')
    yield from source_text.outline(audit, full=True)
    yield from (*evidence(audit), *where(audit), *further_steps(audit, whole))
    if messages:
        yield from (Heading("Notes"), Bullets(messages))
    yield from (*head_text.outline(audit), *_tables(audit), *meaning_text.outline(audit))
    for target in ranked_targets(whole)[1:]:
        yield from (Heading(f'Target "{target.name}"'), *other_target(target))
    yield from about(whole)


def notes(audit: AuditRecord) -> list[str]:
    """Less those that the short answer gives as a reason."""
    messages = [warning.message for warning in audit.warnings]
    for target in audit.targets or []:
        messages += [
            f"{target.name}: {w.message}" for w in target.warnings if w not in audit.warnings
        ]
    said = " ".join(text for _, text in short_answer(audit).lines)
    return [message for message in messages if message not in said]


def evidence(audit: AuditRecord) -> Iterator[Block]:
    yield from (Heading("The evidence"), measures.evidence(audit))
    if audit.undisputed and (n_rows := audit_text.disputes(audit)):
        cells = (f"{name} ({n:,})" for name, n in audit.undisputed.disputed_cells.items())
        yield Paragraph(
            f"{n_rows:,} of {audit.undisputed.n_annotated:,} rows are disputed: a score and its "
            f"annotation differ, or annotators do, most often in {words.listed(cells)}. Verdicts "
            "and bounds rest on the other rows. Figures are of all rows unless they say otherwise.",
            "quiet",
        )
    if (bits := audit.beyond_signs_bits) is not None:
        yield Paragraph(
            f"The scores tell {words.bits(bits)} more about the label than their yes-or-no "
            "readings do; that may be leakage, or just honest doubt about the concepts."
        )
    if audit.sparsity:
        yield Paragraph(head_text.sparsity(audit, figures=True))


def where(audit: AuditRecord) -> Iterator[Block]:
    if audit.verdict == "leak" and audit.paths:
        text = words.joined(audit_text.location(audit), audit_text.split_key(audit))
        yield from (Heading("Where"), Paragraph(text))
        paths = audit_text.flagged_paths(audit)[:3]
        splits = [(p.id, SplitView.of_audit(p.split, audit)) for p in paths if p.split]
        yield Bullets([f"Path {path}. {split.finding}" for path, split in splits])
        for path, split in splits[:1]:
            yield from (split.cases(s, f"In path {path}, where {s.condition}") for s in split.sides)
    elif concepts := meaning_text.worst_concepts(audit):
        yield from (Heading("Where"), Paragraph(meaning_text.location(audit)))
        yield Bullets([meaning_text.finding(audit, concept) for concept in concepts])


def further_steps(audit: AuditRecord, whole: AuditRecord) -> Iterator[Block]:
    if steps := advice.next_steps(audit, whole)[len(advice.first_steps(audit, whole)) :]:
        yield from (Heading("Further steps"), Steps(steps))


def other_target(target: TargetRecord) -> Iterator[Block]:
    """One that is not the worst. Its commands would be the worst's."""
    yield replace(short_answer(target), steps=[])
    yield from (*source_text.outline(target, full=True), measures.evidence(target), *where(target))
    yield head_text.cases(target)


def _tables(audit: AuditRecord) -> Iterator[Block]:
    if audit_text.has_paths(audit):
        yield from (Heading("Paths"), audit_tables.path_table(audit))
    if (table := audit_tables.concept_table(audit)).records:
        yield from (Heading("Concepts"), table)
    if audit.extra and audit_text.has_paths(audit):
        yield audit_tables.extra_table(audit)


def about(whole: AuditRecord) -> Iterator[Block]:
    if (table := audit_tables.other_scores_table(focus(whole))).records:
        yield from (Heading("Other scores"), table, Paragraph(audit_tables.PUBLISHED_KEY, "quiet"))
    yield from (Heading("Assumptions"), Bullets(whole.assumptions))
    yield from (Heading("Method, to cite"), Paragraph(method_text.of_audit(whole)))
    if read := whole.input.get("summary"):
        yield from (Heading("Input"), Bullets(read))
    yield Paragraph(ROW_KEY, "quiet")


def example_rows(whole: AuditRecord) -> Iterator[Row]:
    """Those that a page shows, the most telling first."""
    audit = focus(whole)
    for shown in (audit, *ranked_targets(whole)[1:]):
        yield from source_text.example_rows(shown)
        yield from _split_rows(shown, slice(3 if shown is audit else 1))
        yield from shown.head.rows[: head_text.MOST_ROWS] if shown.head else ()
    for profile in meaning_text.profiles(audit):
        yield from (*profile.too_high, *profile.too_low)
    yield from _split_rows(audit, slice(3, None))


def _split_rows(audit: AuditRecord, which: slice) -> Iterator[Row]:
    for split in [path.split for path in audit_text.ranked_paths(audit) if path.split][which]:
        yield from (*split.below.examples, *split.above.examples)


def charts(whole: AuditRecord) -> dict[str, Chart]:
    """The first is of the model itself, if there is one; then of leakage; then of meaning."""
    audit = focus(whole)
    found: dict[str, Chart] = {**head_text.charts(audit)}
    if audit_text.has_paths(audit):
        parts = [("All rows", audit.leakage.bits, audit.verdict == "leak")]
        parts += [(f"Path {p.id}", p.bits, p.detected) for p in audit_text.ranked_paths(audit)]
        rows = [
            Range(name, bits, colour="leak" if is_flagged else "line")
            for name, bits, is_flagged in parts[: _MOST_PATHS + 1]
            if bits is not None
        ]
        found["leakage"] = RangeChart(rows, "Leakage, bits per row", 0.0)
    return {**found, **meaning_text.charts(audit), **source_text.charts(audit)}
