"""The evidence: each of the three measures, worded in the same way."""

from __future__ import annotations

from collections.abc import Iterator

from conceptleak.findings.audit import AuditRecord, State, TargetRecord, Undisputed
from conceptleak.report import audit_text, words
from conceptleak.report.blocks import Facts
from conceptleak.report.meaning_text import share_text
from conceptleak.report.metrics import METRICS
from conceptleak.report.words import bits, percent

_NOTABLE_BITS = 0.01  # less is not worth a sentence
_TESTS = {"exact": " (exact test)", "model_based": " (model-based, and no guarantee)"}
_STATES: dict[State, str] = {
    "found": "Yes",
    "faint": "Barely",
    "misleading": "Yes, and it misleads",
    "disputed": "Disputed",
    "clear": "No sign of it",
    "open": "Not settled",
}


def _tested(audit: AuditRecord, p_value: float | None, basis: str | None = None) -> str:
    alone = " for this target alone" * isinstance(audit, TargetRecord)
    return (
        "" if p_value is None else f"; {words.p_text(p_value)}{alone}{_TESTS.get(basis or '', '')}"
    )


def _reliance(audit: AuditRecord, sure: Undisputed | None) -> Iterator[str]:
    if not (head := audit.head) or (found := head.leading).reliance is None:
        return
    metric = METRICS[head.leading_metric]
    yield f"a reliance of {metric.amount(found.reliance)} of {metric.name}"
    ends = words.interval(found.low, found.high, metric.gap)
    rows = f"; on {head.n_rows:,} of the {audit.n_rows:,} rows" * (head.n_rows < audit.n_rows)
    yield f"95% interval {ends}{rows}{_tested(audit, head.p_value, head.basis)}."
    if sure and sure.reliance is not None:
        figure = metric.amount(sure.reliance) + _tested(audit, sure.reliance_p_value)
        yield f"On {audit_text.undisputed_rows(audit)}: {figure}."


def _leakage(audit: AuditRecord, sure: Undisputed | None) -> Iterator[str]:
    if (leakage := audit.leakage).bits is None or not audit_text.has_paths(audit):
        return
    yield f"a leakage of {bits(leakage.bits)}"
    text = f"The concepts leave {bits(leakage.ceiling_bits or 0)} open"
    if lower := leakage.lower_bits:
        certain = f"; at least {bits(lower)} leak, with {percent(leakage.confidence, 0)} confidence"
        text += certain if audit.basis == "exact" else f"; cautiously, {bits(lower)} leak"
    yield f"{text}{_tested(audit, audit.p_value, audit.basis)}."
    if sure and sure.bits is not None:
        part = "the undisputed cells" if sure.hides_cells else audit_text.undisputed_rows(audit)
        yield f"On {part}: {bits(sure.bits)}{_tested(audit, sure.p_value)}."
    if audit.verdict != "leak" and audit.power is not None:
        seen = f"a leak of {audit.small_bits:.2g} bits in one score"
        yield f"Chance of seeing {seen}: {words.share(min(audit.power, 0.999))}."
    if audit.verdict == "leak" and (left := leakage.thresholded_bits or 0) >= _NOTABLE_BITS:
        yield f"Cut to yes or no, the scores still leak {bits(left)}."
    if audit.uncertain_bits >= _NOTABLE_BITS:
        yield f"Another {bits(audit.uncertain_bits)} cannot be told from structure in the concepts."
    if given := audit.given:
        yield (
            f"Against the concepts alone, {bits(given.bits_without)} leak, of which "
            f"{bits(given.degree_bits)} go with {words.listed(given.names, 2)}."
        )


def _meaning(audit: AuditRecord, sure: Undisputed | None) -> Iterator[str]:
    if not (meaning := audit.meaning) or not (share := meaning.named_share):
        return
    yield f"a named share of {share_text(share.estimate)}"
    ends = words.interval(share.low, share.high, share_text)
    yield f"95% interval {ends}{_tested(audit, meaning.p_value)}."
    if sure and sure.named_share is not None:
        figure = share_text(sure.named_share) + _tested(audit, meaning.undisputed_p_value)
        yield f"On the undisputed cells: {figure}."
    is_unproven = audit_text.state(audit, "meaning") == "found" and audit.verdict != "leak"
    if is_unproven and not audit.concepts_decide_label:
        yield "A score may follow other true concepts, so this is no proof of a leak."


_MEASURES = {
    "reliance": ("Does the model use more than the concepts?", _reliance),
    "leakage": ("Could any head read more than the concepts?", _leakage),
    "meaning": ("Do the scores follow more than their names?", _meaning),
}


def _said(audit: AuditRecord, key: str) -> list[str]:
    """A measure's amount, and then sentences on how sure that is. Empty if it has no figure."""
    return list(_MEASURES[key][1](audit, audit.undisputed if audit_text.disputes(audit) else None))


def evidence(audit: AuditRecord) -> Facts:
    lines = []
    for key, (question, _) in _MEASURES.items():
        state, said = audit_text.state(audit, key), _said(audit, key)
        short = f"{_STATES[state]}: {said[0]}." if said else "No answer."
        if key == "leakage" and audit.concepts_decide_label and not said:
            short = "Nothing is left to read."
        # What is disputed is said once, in the short answer.
        why = audit_text.why(audit, key) * (state != "disputed")
        lines.append((key.capitalize(), words.joined(question, short, why, *said[1:])))
    return Facts(lines)


def in_a_line(audit: AuditRecord) -> str:
    """Leakage and the named share, which the short answer leaves to this."""
    settled = (key for key in ("leakage", "meaning") if audit_text.state(audit, key) != "open")
    figures = [amount for key in settled for amount in _said(audit, key)[:1]]
    start = "as annotated, " * bool(audit_text.disputes(audit))
    return words.capital(f"{start}{words.listed(figures)}.") if figures else ""
