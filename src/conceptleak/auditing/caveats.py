"""What an audit rests on, and which questions its data could not answer."""

from __future__ import annotations

from collections.abc import Iterator

from conceptleak.data.concept_data import ConceptData
from conceptleak.findings.audit import Unanswered
from conceptleak.report.results import AuditResult

NO_TRUTH = (
    "There are no true concepts, and leakage is what the scores tell beyond those, so it is "
    "undefined here."
)
_ANNOTATE = "Label a few rows with conceptleak annotate, and give the sheet as --truth."


def unanswered(audit: AuditResult, *, has_truth: bool) -> Iterator[Unanswered]:
    if audit.head is None:
        yield _without_predictions(audit, has_truth)
    elif audit.head.basis is None:
        reason, remedy = audit.head.reason or "", audit.head.remedy or ""
        yield Unanswered(question="reliance", reason=reason, remedy=remedy)

    if not has_truth:
        reason = "There are no true concepts."
        yield Unanswered(question="leakage", reason=reason, remedy=_ANNOTATE)
        yield Unanswered(question="meaning", reason=reason, remedy=_ANNOTATE)
        return
    if audit.leakage.bits is None:
        reason = audit.inconclusive_reason or ""
        yield Unanswered(question="leakage", reason=reason, remedy="Annotate more rows.")
    elif audit.concepts_decide_label:
        yield Unanswered(
            question="leakage",
            reason="The true concepts decide the label, so nothing is left to leak.",
            remedy="Give concepts that are annotated row by row, if there are any.",
        )
    if audit.meaning is None:
        yield Unanswered(
            question="meaning",
            reason="Too few rows with truth share a class to tell a score's noise from the label.",
            remedy="Annotate several rows of each class.",
        )
    elif audit.meaning.named_share is None:
        yield Unanswered(
            question="meaning",
            reason="The scores follow neither their concepts nor the label clearly enough.",
            remedy="Check that the rows are in order, or annotate more of them.",
        )


def _without_predictions(audit: AuditResult, has_truth: bool) -> Unanswered:
    remedy = "Give them (--predictions), or its head (--head)."
    if audit.concepts_decide_label:
        reason = "The true concepts decide the label, so no prediction can gain beyond them."
        remedy = "Give the model's head (--head) to see how it would do on pure scores."
    elif has_truth:
        reason = "The model's own predictions were not given."
    else:
        reason = "There are no predictions, and no true concepts."
        remedy = (
            "Give the model's head (--head) to see whether it decides by the concepts as shown."
        )
    return Unanswered(question="reliance", reason=reason, remedy=remedy)


def assumptions(audit: AuditResult, data: ConceptData) -> Iterator[str]:
    yield "The encoder was not trained on these rows. On its own rows it can seem to leak."
    if data.groups is None:
        yield "Rows are independent. Several rows of one patient need groups, or pass for a leak."
    else:
        yield "Groups are independent of each other. The tests use one random row of each."
    if data.concepts is not None:
        yield "The true concepts are right. A score that corrects them counts as leaking."
    if audit.target_kind == "numeric" and audit.leakage.bits is not None:
        yield (
            f"The target is cut into {len(audit.classes)} ranges. That can only lose information, "
            "so the leakage about the number itself is at least as large."
        )
    if audit.basis == "model_based":
        yield (
            "Too few rows share their true concepts for an exact test, so the verdict rests on "
            "models, and is no guarantee. Scores that are seen to follow the concepts in an "
            "intricate way do not count as evidence, but one that copies a label which the "
            "concepts decide by a rule too hard to learn can still pass for a leak."
        )
