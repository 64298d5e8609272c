"""An audit in a few lines: whether it leaks, how much rests on that, what it is, whether it hurts,
and the next step. They word `audit.answers`, and decide nothing."""

from __future__ import annotations

from collections.abc import Iterator

from conceptleak.findings.audit import AuditRecord, TargetRecord
from conceptleak.report import advice, audit_text, head_text, meaning_text, source_text
from conceptleak.report.audit_text import known, state, why
from conceptleak.report.blocks import ShortAnswer
from conceptleak.report.drawing.charts import RangeChart, bar
from conceptleak.report.words import bits, listed


def short_answer(whole: AuditRecord) -> ShortAnswer:
    """Of several targets, the headline speaks of all, and the rest of the worst."""
    audit = audit_text.focus(whole)
    lines = {label: text for label, text in _lines(audit) if text}
    if isinstance(audit, TargetRecord) and whole.targets:
        lines = {"Target": f'The lines below are about the worst, "{audit.name}".'} | lines
    leading = "meaning" if _leads_with_meaning(audit) else "leakage"
    return ShortAnswer(
        list(lines.items()),
        advice.first_steps(audit, whole),
        verdict=audit_text.VERDICTS[whole.verdict],
        headline=_of_targets(whole) if whole.targets else _headline(audit),
        tone=audit_text.STATE_TONES[state(audit, leading)],
    )


def _leads_with_meaning(audit: AuditRecord) -> bool:
    return audit.concepts_decide_label and state(audit, "meaning") in ("found", "disputed")


def _headline(audit: AuditRecord) -> str:
    leakage, target = state(audit, "leakage"), audit_text.target(audit)
    if audit.verdict == "leak":
        more = "slightly more" if leakage == "faint" else "more"
        return f"{audit_text.leaking(audit)} {more} about {target} than {known(audit)} do."
    if _leads_with_meaning(audit):
        return meaning_text.headline(audit)
    if leakage == "disputed":
        return "What looks like a leak may be error in the true concepts."
    if leakage == "clear" and audit.concepts_decide_label:
        return f"The true concepts decide {target}, so nothing is left to leak."
    if leakage == "clear":
        return f"The audit found no sign that the scores tell more than {known(audit)} do."
    if not audit_text.has_truth(audit):
        return "Without the true concepts, the audit cannot tell whether the scores leak."
    return "These rows cannot settle whether the concept scores leak."


def _of_targets(whole: AuditRecord) -> str:
    targets = audit_text.ranked_targets(whole)
    names = [f'"{target.name}"' for target in targets if target.verdict == whole.verdict]
    some = f"{len(names)} of {len(targets)} targets: {listed(names)}"
    return {
        "leak": f"The scores tell more than the true concepts do about {some}.",
        "inconclusive": f"These rows cannot settle whether the scores leak for {some}.",
        "not_detected": f"The audit found no sign of a leak for any of the {len(targets)} targets.",
    }[whole.verdict]


def _lines(audit: AuditRecord) -> Iterator[tuple[str, str]]:
    if not audit_text.has_truth(audit):
        yield "So far", head_text.as_shown(audit) or head_text.sparsity(audit, figures=False)
        return
    leaks, matters = audit.verdict == "leak", state(audit, "leakage") == "found"
    if audit.verdict == "inconclusive":
        yield "Why", audit.answers[advice.unsettled(audit)].reason or ""
    if state(audit, "reliance") != "open":
        yield "How much", head_text.reliance(audit)
    elif leaks:
        yield "How much", f"Not measured. {why(audit, 'reliance')}"
    if leaks or audit.sources or audit.dormant:
        yield "What", _what(audit)
    yield "Harm", source_text.harm(audit) or _unknown_harm(audit) * matters
    # Where nothing can leak, meaning is all that speaks for or against a model.
    is_in_doubt = state(audit, "meaning") == "open" and audit.verdict == "not_detected"
    is_telling = state(audit, "meaning") == "found" or is_in_doubt or audit.concepts_decide_label
    if is_telling and not leaks and not _leads_with_meaning(audit):
        yield "Meaning", meaning_text.headline(audit)


def _what(audit: AuditRecord) -> str:
    named = source_text.what(audit) or "It has no name yet."
    concepts, _ = audit_text.carriers(audit)
    if audit.sources or not concepts:
        return named
    return f"{named} It shows most in the scores of {listed(concepts[:2])}."


def _unknown_harm(audit: AuditRecord) -> str:
    needs = "the model's head (--head), or a name for the leak"
    return f"Not measured: that takes {needs}." if audit.head else "Not measured either."


def picture(audit: AuditRecord) -> Iterator[RangeChart]:
    """The short answer's figures, if it has any."""
    ceiling, leakage = audit.leakage.ceiling_bits, audit.leakage.bits
    if _leads_with_meaning(audit) and audit.meaning and audit.meaning.named_share:
        yield meaning_text.named_shares(audit, most=6)
    elif audit.head and state(audit, "reliance") != "open":
        yield head_text.performance(audit, audit.head)
    elif audit.verdict == "leak" and ceiling and leakage:
        left = bar("Left by the true concepts", ceiling, bits(ceiling), "line")
        removed = bar("Removed by the leak", leakage, bits(leakage), "leak")
        yield RangeChart([left, removed], f"Doubt about {audit_text.target(audit)}, bits")
