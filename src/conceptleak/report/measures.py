"""The evidence: each of the three measures, worded in the same way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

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


@dataclass(frozen=True)
class _Figure:
    """A measure as annotated, with how sure that is.

    Attributes:
        undisputed: its value without what is disputed, which is of cells if `is_by_cell`.
    """

    name: str
    value: float
    spell: Callable[[float], str]
    sureness: list[str]
    p_value: float | None
    basis: str | None
    undisputed: float | None
    undisputed_p_value: float | None
    is_by_cell: bool = False
    note: str = ""

    @property
    def amount(self) -> str:
        return f"{self.name} {self.spell(self.value)}"


def _reliance(audit: AuditRecord, sure: Undisputed) -> _Figure | None:
    if not (head := audit.head) or (found := head.leading).reliance is None:
        return None
    metric = METRICS[head.leading_metric]
    return _Figure(
        "a reliance of",
        found.reliance,
        lambda value: f"{metric.amount(value)} of {metric.name}",
        [
            f"95% interval {words.interval(found.low, found.high, metric.gap)}",
            f"on {head.n_rows:,} of the {audit.n_rows:,} rows" * (head.n_rows < audit.n_rows),
        ],
        head.p_value,
        head.basis,
        sure.reliance,
        sure.reliance_p_value,
    )


def _leakage(audit: AuditRecord, sure: Undisputed) -> _Figure | None:
    if (leakage := audit.leakage).bits is None or not audit_text.has_paths(audit):
        return None
    sureness = [f"the concepts leave {bits(leakage.ceiling_bits or 0)} open"]
    if lower := leakage.lower_bits:
        certain = f"at least {bits(lower)} leak, with {percent(leakage.confidence, 0)} confidence"
        sureness.append(certain if audit.basis == "exact" else f"cautiously, {bits(lower)} leak")
    notes = []
    if audit.verdict != "leak" and audit.power is not None:
        seen = f"a leak of {audit.small_bits:.2g} bits in one score"
        notes.append(f"Chance of seeing {seen}: {words.share(min(audit.power, 0.999))}.")
    if audit.verdict == "leak" and (left := leakage.thresholded_bits or 0) >= _NOTABLE_BITS:
        notes.append(f"Cut to yes or no, the scores still leak {bits(left)}.")
    if audit.uncertain_bits >= _NOTABLE_BITS:
        more = bits(audit.uncertain_bits)
        notes.append(f"Another {more} cannot be told from structure in the concepts.")
    if given := audit.given:
        notes.append(
            f"Against the concepts alone, {bits(given.bits_without)} leak, of which "
            f"{bits(given.degree_bits)} go with {words.listed(given.names, 2)}."
        )
    return _Figure(
        "a leakage of",
        leakage.bits,
        bits,
        sureness,
        audit.p_value,
        audit.basis,
        sure.bits,
        sure.p_value,
        sure.hides_cells,
        " ".join(notes),
    )


def _meaning(audit: AuditRecord, sure: Undisputed) -> _Figure | None:
    if not (meaning := audit.meaning) or not (share := meaning.named_share):
        return None
    is_unproven = audit_text.state(audit, "meaning") == "found" and audit.verdict != "leak"
    return _Figure(
        "a named share of",
        share.estimate,
        share_text,
        [f"95% interval {words.interval(share.low, share.high, share_text)}"],
        meaning.p_value,
        None,
        sure.named_share,
        meaning.undisputed_p_value,
        is_by_cell=True,
        note="A score may follow other true concepts, so this is no proof of a leak."
        * (is_unproven and not audit.concepts_decide_label),
    )


_MEASURES = {
    "reliance": ("Does the model use more than the concepts?", _reliance),
    "leakage": ("Could any head read more than the concepts?", _leakage),
    "meaning": ("Do the scores follow more than their names?", _meaning),
}


def _figure(audit: AuditRecord, key: str) -> _Figure | None:
    sure = audit.undisputed if audit_text.disputes(audit) else None
    return _MEASURES[key][1](audit, sure or Undisputed(n_rows=0, n_annotated=0))


def evidence(audit: AuditRecord) -> Facts:
    lines = []
    for key, (question, _) in _MEASURES.items():
        state, figure = audit_text.state(audit, key), _figure(audit, key)
        short = f"{_STATES[state]}: {figure.amount}" if figure else "No answer"
        # What is disputed is said once, in the short answer.
        why = audit_text.why(audit, key) * (state != "disputed")
        if key == "leakage" and audit.concepts_decide_label and not figure:
            short = "Nothing is left to read"
        detail = words.joined(why, _sureness(audit, figure) if figure else None)
        lines.append((key.capitalize(), words.joined(question, f"{short}.", detail)))
    return Facts(lines)


def _sureness(audit: AuditRecord, figure: _Figure) -> str:
    def tested(p_value: float | None) -> str:
        alone = " for this target alone" * isinstance(audit, TargetRecord)
        return "" if p_value is None else f"; {words.p_text(p_value)}{alone}"

    text = "; ".join(filter(None, figure.sureness)) + tested(figure.p_value)
    text += _TESTS.get(figure.basis or "", "") * (figure.p_value is not None)
    if figure.undisputed is not None:
        part = "the undisputed cells" if figure.is_by_cell else audit_text.undisputed_rows(audit)
        text += f". On {part}: {figure.spell(figure.undisputed)}{tested(figure.undisputed_p_value)}"
    return words.joined(words.sentence(text), figure.note)


def in_a_line(audit: AuditRecord) -> str:
    """Leakage and the named share, which the short answer leaves to this."""
    settled = (key for key in ("leakage", "meaning") if audit_text.state(audit, key) != "open")
    figures = [figure.amount for key in settled if (figure := _figure(audit, key))]
    start = "as annotated, " * bool(audit_text.disputes(audit))
    return words.sentence(start + words.listed(figures)) if figures else ""
