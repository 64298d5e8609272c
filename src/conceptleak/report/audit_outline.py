"""An audit's parts, in the order that every format follows."""

from __future__ import annotations

from collections.abc import Iterator

from conceptleak.findings.audit import LEVEL, AuditRecord, TargetRecord
from conceptleak.findings.examples import Example
from conceptleak.findings.head import RelyingRow
from conceptleak.report import (
    advice,
    answers,
    audit_tables,
    audit_text,
    head_text,
    meaning_text,
    method_text,
    words,
)
from conceptleak.report.blocks import Block, Bullets, Heading, Paragraph, Table, TableColumn
from conceptleak.report.drawing.charts import Chart, Range, RangeChart
from conceptleak.report.metrics import METRICS
from conceptleak.report.splits import SplitView
from conceptleak.report.words import decimal, listed, percent

ROW_KEY = (
    "A row without an id is named by its number among its file's data rows, from 1, or by its "
    "position in the arrays, from 0."
)
_MOST_PATHS = 15


def ranked_targets(audit: AuditRecord) -> list[TargetRecord]:
    order = ("leak", "inconclusive", "not_detected")
    return sorted(
        audit.targets or [],
        key=lambda t: (order.index(t.verdict), _may_be_chance(t), -(t.leakage.bits or 0)),
    )


def _may_be_chance(target: TargetRecord) -> bool:
    """Whether a leak is found in it alone, but not once the other targets are allowed for."""
    return target.verdict == "leak" and (target.adjusted_p_value or 0.0) > LEVEL


def focus(audit: AuditRecord) -> AuditRecord:
    """The audit to show in full: of several targets, the worst."""
    return ranked_targets(audit)[0] if audit.targets else audit


def targets_headline(audit: AuditRecord) -> str:
    targets = ranked_targets(audit)
    unsure = listed(target.name for target in targets if _may_be_chance(target))
    note = f" Among so many, what was found for {unsure} could be chance." if unsure else ""
    if audit.verdict == "leak":
        leaking = [t.name for t in targets if t.verdict == "leak" and not _may_be_chance(t)]
        return (
            f"The scores tell more than the true concepts do about {len(leaking)} of "
            f"{len(targets)} targets: {listed(leaking)}.{note}"
        )
    if audit.verdict == "not_detected":
        return f"The audit found no sign of a leak for any of the {len(targets)} targets.{note}"
    return f"These rows cannot settle, for all {len(targets)} targets, whether the scores leak."


def targets_table(audit: AuditRecord) -> Table:
    def reliance(target: TargetRecord) -> str:
        if not (head := target.head) or head.leading.reliance is None:
            return ""
        metric = METRICS[head.leading_metric]
        return f"{metric.amount(head.leading.reliance)} of {metric.name}"

    return Table.of(
        ranked_targets(audit),
        TableColumn("Target", lambda target: target.name),
        TableColumn("Verdict", lambda target: audit_text.VERDICTS[target.verdict]),
        TableColumn("Reliance", reliance, str),
        TableColumn("Leakage, bits", lambda target: target.leakage.bits, decimal),
        TableColumn("p (Holm)", lambda target: target.adjusted_p_value, words.chance),
        TableColumn(
            "Named share",
            lambda t: (
                t.meaning.named_share.estimate if t.meaning and t.meaning.named_share else None
            ),
            percent,
        ),
    )


def warnings(audit: AuditRecord) -> list[str]:
    """Less the one that the three answers already give."""
    is_said = audit.concepts_decide_label and not audit_text.has_paths(audit)
    messages = [w.message for w in audit.warnings if w.code != "complete_concepts" or not is_said]
    for target in audit.targets or []:
        messages += [
            f"{target.name}: {w.message}" for w in target.warnings if w not in audit.warnings
        ]
    return messages


def example_rows(audit: AuditRecord) -> Iterator[Example | RelyingRow]:
    """Those that a page shows, the most telling first."""
    audit = focus(audit)
    splits = [path.split for path in audit_text.ranked_paths(audit) if path.split]
    by_split = [[*split.below.examples, *split.above.examples] for split in splits]
    yield from (row for rows in by_split[:3] for row in rows)
    if audit.head and head_text.relies(audit.head):
        yield from audit.head.rows[: head_text.MOST_ROWS]
    for profile in meaning_text.profiles(audit):
        yield from (*profile.too_high, *profile.too_low)
    yield from (row for rows in by_split[3:] for row in rows)


def charts(audit: AuditRecord) -> dict[str, Chart]:
    """The chart of the leading answer comes first."""
    audit, found = focus(audit), dict[str, Chart]()
    if audit_text.has_paths(audit):
        parts = [("All rows", audit.leakage.bits, audit.verdict == "leak")]
        parts += [(f"Path {p.id}", p.bits, p.detected) for p in audit_text.ranked_paths(audit)]
        rows = [
            Range(name, bits, colour="leak" if is_flagged else "line")
            for name, bits, is_flagged in parts[: _MOST_PATHS + 1]
            if bits is not None
        ]
        found["leakage"] = RangeChart(rows, "Leakage, bits per row", 0.0)
    found = {**meaning_text.charts(audit), **found, **head_text.charts(audit)}
    first = {"meaning": "named_share"}.get(topic := answers.lead(audit).topic, topic)
    return dict(sorted(found.items(), key=lambda item: item[0] != first))


def outline(audit: AuditRecord, *, full: bool) -> Iterator[Block]:
    shown = focus(audit)
    if audit.targets:
        verdict = audit_text.VERDICTS[audit.verdict]
        yield Paragraph(f"{verdict}. {targets_headline(audit)}", audit_text.TONES[audit.verdict])
        yield targets_table(audit).head(None if full else _MOST_PATHS)
        yield Heading(f'Target "{ranked_targets(audit)[0].name}"')
    yield from summary(shown)
    yield Paragraph(f"{audit_text.facts(audit)}.", "quiet")
    yield from where(shown)
    yield from (Heading("What to do next"), advice.next_steps(shown, audit))
    if messages := warnings(audit):
        yield from (Heading("Warnings"), Bullets(messages))
    yield from details(shown, full=full)
    for target in ranked_targets(audit)[1:] if full else []:
        yield from (Heading(f'Target "{target.name}"'), *summary(target), *where(target))
    if assumptions := audit.assumptions or shown.assumptions:
        yield from (Heading("Assumptions"), Bullets(assumptions))
    if full:
        yield from (Heading("Method"), Paragraph(method_text.of_audit(audit)))
    if full and (read := audit.input.get("summary")):
        yield from (Heading("Input"), Bullets(read))


def summary(audit: AuditRecord) -> Iterator[Block]:
    lead = answers.lead(audit)
    yield Paragraph(f"{audit_text.VERDICTS[audit.verdict]}. {lead.headline}", lead.tone)
    yield Paragraph(lead.explanation)
    yield answers.answers(audit)


def where(audit: AuditRecord) -> Iterator[Block]:
    if audit.verdict == "leak" and audit.paths:
        yield from (
            Heading("Where"),
            Paragraph(f"{audit_text.location(audit)} {audit_text.residual_key(audit)}".strip()),
        )
        findings = [
            f"Path {path.id}. {SplitView.of_audit(path.split, audit.classes).finding}"
            for path in audit_text.flagged_paths(audit)[:3]
            if path.split
        ]
    elif audit.meaning and meaning_text.is_impure(audit.meaning):
        yield from (Heading("Where"), Paragraph(meaning_text.location(audit, audit.meaning)))
        findings = [meaning_text.finding(audit, c) for c in meaning_text.worst_concepts(audit)]
    else:
        return
    if findings:
        yield Bullets(findings)


def details(audit: AuditRecord, *, full: bool) -> Iterator[Block]:
    yield from head_text.outline(audit, full=full)
    has_paths = audit_text.has_paths(audit)
    if has_paths or audit.beyond_signs_bits is not None:
        yield from (Heading("Leakage"), audit_tables.amounts(audit))
    if has_paths:
        yield audit_tables.path_table(audit, brief=not full).head(None if full else _MOST_PATHS)
        yield Paragraph(audit_tables.PATH_KEY, "quiet")
    if (table := audit_tables.concept_table(audit)).records:
        yield from (Heading("Concepts"), table.head(None if full else 8))
    if audit.extra and has_paths:
        yield audit_tables.extra_table(audit).head(None if full else 8)
    if full:
        yield from meaning_text.outline(audit)
    if (full or audit.other_scores) and (table := audit_tables.other_scores_table(audit)).records:
        yield table
    if audit.other_scores:
        yield Paragraph(audit_tables.PUBLISHED_KEY, "quiet")
