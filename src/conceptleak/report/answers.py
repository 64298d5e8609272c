"""An audit's three questions, and the most telling of their answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from conceptleak.findings.audit import AuditRecord
from conceptleak.report import audit_text, head_text, meaning_text, words
from conceptleak.report.blocks import Answer, Answers, Tone
from conceptleak.report.metrics import METRICS
from conceptleak.report.words import bits

_QUESTIONS = {
    "reliance": "Does the model use more than the concepts?",
    "leakage": "What could any head read?",
    "meaning": "Does each score mean its name?",
}
# For audits from a release that did not say why.
_UNANSWERED = {
    "reliance": "This audit had no predictions. Audit again with the model's predictions or head.",
    "leakage": "",
    "meaning": "This audit did not measure it. Audit again, with some true concepts.",
}


@dataclass(frozen=True)
class Lead:
    """What a report opens with. `topic` decides its picture, and what is said of where."""

    topic: Literal["reliance", "leakage", "meaning", "as_shown", "sparsity", "input"]
    headline: str
    explanation: str
    tone: Tone


def lead(audit: AuditRecord) -> Lead:
    """A finding comes before the lack of one, and the user's own model before any other."""
    head, meaning, tone = audit.head, audit.meaning, audit_text.TONES[audit.verdict]
    if _is_out_of_order(audit):
        headline = "The scores seem to be in another row order than the labels and the concepts."
        return Lead("input", headline, audit_text.explanation(audit), tone)
    if head and head_text.relies(head) and audit.verdict != "not_detected":
        return Lead(
            "reliance", head_text.headline(audit, head), head_text.explanation(audit, head), "leak"
        )
    # Where the concepts leave the label open, a score may follow it through other true concepts.
    is_impure = meaning_text.is_impure(meaning)
    is_open = audit.verdict == "inconclusive" and not meaning_text.is_nearly_pure(meaning)
    if (
        meaning
        and audit.verdict != "leak"
        and (audit_text.concepts_decide(audit) or (is_impure and is_open))
    ):
        notes = _joined(meaning_text.within_class(meaning), head_text.if_pure(audit))
        explanation = notes or audit_text.explanation(audit)
        return Lead(
            "meaning",
            meaning_text.headline(audit, meaning),
            explanation,
            "leak" if is_impure else tone,
        )
    start = "Without the true concepts, only this can be told:"
    if not audit_text.has_truth(audit) and (shown := head_text.as_shown(head)):
        explanation = "The rest change when each score is cut down to a plain yes or no."
        return Lead("as_shown", f"{start} {shown}", explanation, tone)
    if not audit_text.has_truth(audit) and audit.sparsity:
        headline = f"{start} {head_text.sparsity_headline(audit.sparsity)}"
        return Lead("sparsity", headline, head_text.sparsity_figures(audit.sparsity), tone)
    explanation = _joined(audit_text.explanation(audit), audit_text.beyond_signs(audit))
    if (
        audit.verdict == "leak"
        and head_text.is_answered(head)
        and not audit_text.is_unmeasured_leak(audit)
    ):
        explanation += " This model's own predictions show no sign of doing so."
    return Lead("leakage", audit_text.headline(audit), explanation, tone)


def answers(audit: AuditRecord) -> Answers:
    if _is_out_of_order(audit):
        detail = "Every figure rests on the rows being in one order."
        return Answers([Answer(question, "No answer", detail) for question in _QUESTIONS.values()])
    return Answers([_reliance(audit), _leakage(audit), _meaning(audit)])


def _is_out_of_order(audit: AuditRecord) -> bool:
    return any(warning.code == "rows_out_of_order" for warning in audit.warnings)


def _unanswered(audit: AuditRecord, question: str, otherwise: str = "") -> Answer:
    why = [
        _joined(*(words.sentence(part) for part in (gap.reason, gap.remedy) if part))
        for gap in audit.unanswered
        if gap.question == question
    ]
    detail = why[0] if why else otherwise or _UNANSWERED[question]
    return Answer(_QUESTIONS[question], "No answer", detail)


def _reliance(audit: AuditRecord) -> Answer:
    if not ((head := audit.head) and head_text.is_answered(head)):
        return _unanswered(audit, "reliance", _joined(head.reason, head.remedy) if head else "")
    metric, relies = METRICS[head.leading_metric], head_text.relies(head)
    amount = f"{metric.amount(head.leading.reliance or 0.0)} of {metric.name}"
    detail = head_text.sureness(audit, head)
    if relies and audit.verdict == "not_detected":
        detail += " The test of the scores does not confirm it."
        return Answer(_QUESTIONS["reliance"], f"Perhaps: {amount}", detail, "unsure")
    short = f"Yes: {amount}" if relies else f"No sign of it: {amount}"
    return Answer(_QUESTIONS["reliance"], short, detail, "leak" if relies else "clear")


def _leakage(audit: AuditRecord) -> Answer:
    estimate, ceiling = audit.leakage.bits, audit.leakage.ceiling_bits
    if estimate is None or ceiling is None or not audit_text.has_paths(audit):
        return _unanswered(audit, "leakage", audit_text.explanation(audit))
    amount = f"{bits(estimate)} of a possible {words.decimal(ceiling, 2 if ceiling >= 0.1 else 3)}"
    short = {
        "leak": "A leak of unknown size"
        if audit_text.is_unmeasured_leak(audit)
        else f"A leak: {amount}",
        "not_detected": f"No sign of a leak: {bits(estimate)}",
        "inconclusive": f"Not settled: {amount}",
    }[audit.verdict]
    detail = _joined(*audit_text.evidence(audit), audit_text.degree(audit))
    if audit.verdict == "inconclusive" and lead(audit).topic != "leakage":
        detail = _joined(audit_text.explanation(audit), detail)
    return Answer(_QUESTIONS["leakage"], short, detail, audit_text.TONES[audit.verdict])


def _meaning(audit: AuditRecord) -> Answer:
    if not (meaning := audit.meaning):
        return _unanswered(audit, "meaning")
    detail, is_impure = meaning_text.sureness(audit, meaning), meaning_text.is_impure(meaning)
    if not meaning.named_share:
        return _unanswered(
            audit, "meaning", "The scores follow neither their concepts nor the label."
        )
    is_slight = meaning_text.is_nearly_pure(meaning)
    how = "As far as seen" if not is_impure else "Nearly" if is_slight else "Not wholly"
    tone: Tone = "clear" if not is_impure else "unsure" if is_slight else "leak"
    if is_impure and audit.verdict != "leak" and audit_text.has_paths(audit):
        detail += " A score may follow other true concepts, so this is no proof of a leak."
        tone = "unsure"
    share = meaning_text.share_text(meaning.named_share.estimate)
    return Answer(_QUESTIONS["meaning"], f"{how}: a named share of {share}", detail, tone)


def _joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))
