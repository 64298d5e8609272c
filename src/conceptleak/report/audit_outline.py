"""An audit's parts, in the order that every format follows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from conceptleak.findings.audit import AuditedPath, AuditRecord, TargetRecord
from conceptleak.report import (
    advice,
    audit_tables,
    audit_text,
    head_text,
    meaning_text,
    measures,
    method_text,
    path_view,
    quality,
    source_text,
    words,
)
from conceptleak.report.audit_text import focus, ranked_targets
from conceptleak.report.blocks import Block, Bullets, Facts, Heading, Paragraph, pictures
from conceptleak.report.drawing.charts import Chart, Range, RangeChart
from conceptleak.report.path_view import PathView
from conceptleak.report.short_answer import picture, short_answer
from conceptleak.report.splits import SplitView
from conceptleak.report.tree import TreeView

_TERMS = (
    "Leakage is what the scores tell about the label beyond the true concepts, whether or not a "
    "model uses it; one bit is the answer to one yes-or-no question. Reliance is what this model "
    "makes of it. The named share is the part of what a score follows that is its own concept. A "
    "row without an id is named by its number in its file, from 1, or its position, from 0."
)
_PATHS = (
    "The true concepts sort the rows into paths. If nothing leaked, the scores would not help to "
    "tell the classes apart within one."
)
_MOST_PATHS, _MOST_TARGETS, _MOST_NOTES = 15, 12, 3


def outline(whole: AuditRecord, *, full: bool) -> Iterator[Block]:
    audit, messages = focus(whole), notes(whole)
    yield from (short_answer(whole), pictures(("", one) for one in picture(audit)))
    if whole.targets:
        yield audit_tables.targets_table(whole).head(None if full else _MOST_TARGETS)
    if not full:
        yield Bullets(messages[:_MOST_NOTES])
        counted = f", with {words.counted(len(messages), 'note')}" * bool(messages)
        figures = "" if whole.targets else measures.in_a_line(audit)
        yield Paragraph(words.joined(figures, f"--verbose gives the rest{counted}."), "quiet")
        return
    yield Paragraph(f"{audit_text.subject(whole)}.", "quiet")
    yield from (*source_text.outline(audit), *evidence(audit), *where(audit))
    if steps := advice.next_steps(audit, whole)[len(advice.first_steps(audit, whole)) :]:
        yield from (Heading("Further steps"), Facts(steps=steps))
    if messages:
        yield from (Heading("Notes", "Notes"), Bullets(messages))
    yield from (*head_text.outline(audit), *_tables(audit))
    for other in ranked_targets(whole)[1:]:  # Their commands would be the worst's.
        yield from (Heading(f'Target "{other.name}"'), replace(short_answer(other), steps=[]))
        rest = (*source_text.outline(other), measures.evidence(other), *where(other))
        yield from (block for block in rest if not isinstance(block, Heading))
    yield from (Heading("Method, to cite", "About"), Paragraph(method_text.of_audit(whole)))
    yield from (
        Bullets(
            [*(f"Assumed: {text}" for text in whole.assumptions), *whole.input.get("summary", [])]
        ),
        Paragraph(_TERMS, "quiet"),
    )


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
    about = f' on "{audit.name}"' if isinstance(audit, TargetRecord) else ""
    yield from (Heading(f"The evidence{about}"), measures.evidence(audit))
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
        yield path_view.worst([_view(audit, path) for path in audit_text.ranked_paths(audit)])
    elif concepts := meaning_text.worst_concepts(audit):
        yield from (Heading("Where"), Paragraph(meaning_text.location(audit)))
        yield Bullets([meaning_text.finding(audit, concept) for concept in concepts])


def _view(audit: AuditRecord, path: AuditedPath) -> PathView:
    split = SplitView.of_audit(path.split, audit) if path.split else None
    finding = "This path is not flagged. That does not clear it: a leak can go unseen."
    if path.detected:
        finding = "The scores leak here, but no single threshold shows it."
    return PathView(path, audit.classes, split.finding if split else finding, path.detected, split)


def _tables(audit: AuditRecord) -> Iterator[Block]:
    if audit_text.has_paths(audit):
        table = audit_tables.path_table(audit)
        views = [_view(audit, path) for path in table.records]
        yield from path_view.sections(TreeView.of(audit), table, views, _PATHS)
    if (table := audit_tables.concept_table(audit)).records:
        yield from (Heading("Concepts", "Concepts"), table, *meaning_text.outline(audit))
        yield quality.reliability(table.records)
    if audit.extra and audit_text.has_paths(audit):
        yield audit_tables.extra_table(audit)
    if audit.other_scores:
        yield from (Heading("Other scores"), *audit_tables.other_scores(audit.other_scores))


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
