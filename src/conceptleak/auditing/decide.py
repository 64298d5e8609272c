"""The one place where figures and doubts become answers, a verdict, and what a gate may do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from conceptleak.auditing.measures import MEASURES
from conceptleak.auditing.study import Measured
from conceptleak.data.errors import Notice, Question, quoted
from conceptleak.data.text import counted
from conceptleak.findings.audit import LEVEL, Answer, Harm, State, Unanswered, Verdict
from conceptleak.report.results import AuditResult
from conceptleak.stats.fdr import holm

FINDINGS: tuple[State, ...] = ("misleading", "found", "faint")
_WORST_FIRST: tuple[State, ...] = (*FINDINGS, "disputed", "open", "clear")
# Reliance as sure as this keeps the leakage from being cleared. It decides verdicts.
_SURE_LEVEL = 0.005
# A loss of less than this in the leading metric is no harm. It decides only words.
_LEAST_HARM = 0.01
# Sources clear a leak of harm only if they leave less than this unnamed. It decides only words.
_MOST_UNNAMED = 0.25


@dataclass(frozen=True, eq=False)
class Evidence:
    """One target's figures and doubts. `result` holds them too, with no verdict yet."""

    result: AuditResult
    measured: Mapping[Question, Measured]
    notices: Sequence[Notice]


def decide(targets: Sequence[Evidence]) -> list[AuditResult]:
    """Each target's result with its answers and verdict. Tests allow for how many there are."""
    answers: list[dict[str, Answer]] = [{} for _ in targets]
    leaks = _rejected([_sure_p_value(target.measured["leakage"], False) for target in targets])
    for measure in MEASURES:
        question = measure.question
        measured = [target.measured[question] for target in targets]
        shown = _rejected([one.annotated.p_value if one.annotated else None for one in measured])
        sure = _rejected([_sure_p_value(*pair) for pair in zip(measured, leaks, strict=True)])
        for index, target in enumerate(targets):
            answers[index][question] = _answer(target, question, shown[index], sure[index])
    return [_concluded(*pair) for pair in zip(targets, answers, strict=True)]


def overall(targets: Mapping[str, AuditResult]) -> dict[str, Answer]:
    """The worst answer to each question among several targets, by their names."""
    answers: dict[str, Answer] = {}
    for measure in MEASURES:
        found = {name: target.answers[measure.question] for name, target in targets.items()}
        name = min(found, key=lambda one: _WORST_FIRST.index(found[one].state))
        worst = Answer(
            state=found[name].state, reason=found[name].reason, remedy=found[name].remedy
        )
        if worst.reason and {answer.reason for answer in found.values()} != {worst.reason}:
            worst = replace(worst, reason=f'For "{name}": {worst.reason}')
        answers[measure.question] = worst
    return answers


def with_verdict(result: AuditResult, answers: dict[str, Answer]) -> AuditResult:
    leakage = answers["leakage"]
    verdict: Verdict = "leak" if leakage.state in FINDINGS else "not_detected"
    reason = None
    if leakage.state in ("disputed", "open"):
        verdict, reason = "inconclusive", " ".join(filter(None, [leakage.reason, leakage.remedy]))
    unanswered = [
        Unanswered(question=one.question, reason=answer.reason or "", remedy=answer.remedy or "")
        for one in MEASURES
        if (answer := answers[one.question]).state in ("open", "clear") and answer.reason
    ]
    return replace(
        result, answers=answers, verdict=verdict, inconclusive_reason=reason, unanswered=unanswered
    )


def corrected(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's, over the tests that ran."""
    tested = iter(holm(np.array([p for p in p_values if p is not None], dtype=np.float64)).tolist())
    return [None if p is None else round(next(tested), 12) for p in p_values]


def _rejected(p_values: Sequence[float | None]) -> list[bool]:
    return [p is not None and p <= LEVEL for p in corrected(p_values)]


def _sure_p_value(measured: Measured, is_leaking: bool) -> float | None:
    """A finding must show on all rows, and on the undisputed ones by more than error leaves.

    That allowance protects pure models, so one that surely leaks gets none.
    """
    annotated, undisputed = measured.annotated, measured.undisputed
    if annotated is None or annotated.p_value is None:
        return None
    if undisputed is None or undisputed.p_value is None:
        return 1.0
    is_enough = measured.is_beyond_error or is_leaking
    return max(annotated.p_value, undisputed.p_value) if is_enough else 1.0


def _answer(target: Evidence, question: Question, is_shown: bool, is_sure: bool) -> Answer:
    measured = target.measured[question]
    annotated, undisputed, gap = measured.annotated, measured.undisputed, measured.gap
    for notice in target.notices:
        if question in notice.leaves_open:
            return Answer(state="open", reason=notice.message)
    if annotated is None:
        assert gap is not None
        return Answer(state="open", reason=gap.reason, remedy=gap.remedy)

    hiding = [notice for notice in target.notices if question in notice.may_hide]
    if measured.ceiling == 0:
        hiding = []
    most = measured.ceiling if hiding else measured.most
    if is_sure and undisputed is not None:
        state: State = "misleading" if undisputed.value < 0 else "found"
        if max(annotated.reach, undisputed.reach) < measured.faint and not hiding:
            state = "faint"
        return Answer(state=state, least=undisputed.value, most=most)
    if hiding:
        return Answer(state="open", reason=hiding[0].message)
    # A finding that is too small to matter needs no second look.
    is_settled = annotated.reach < measured.faint and question != "leakage"
    if is_shown and not is_settled and (dispute := _dispute(target.result)):
        return replace(dispute, most=most)
    if gap is not None:
        return Answer(state="open", reason=gap.reason, remedy=gap.remedy, most=most)
    return Answer(state="clear", most=most)


def _dispute(result: AuditResult) -> Answer | None:
    """What stands between a finding and a verdict, if a second look or a flag could settle it."""
    undisputed = result.undisputed
    if undisputed is None:
        return None
    if n_disputed := undisputed.n_annotated - undisputed.n_rows:
        return Answer(
            state="disputed",
            reason=f"It may be the annotators' error: annotations are disputed in "
            f"{counted(n_disputed, 'row')}, most in {quoted(undisputed.disputed_cells, 2)}, and "
            "the other rows do not confirm it.",
            remedy="Annotate those rows again (--rechecked), or state --exact-truth.",
        )
    if any(concept.kind == "continuous" for concept in result.concepts):
        return Answer(
            state="disputed",
            reason="Error in the measured concepts could explain it.",
            remedy="If they were computed, or measured without error, state --exact-truth.",
        )
    return None


def _concluded(target: Evidence, answers: dict[str, Answer]) -> AuditResult:
    result, leakage = target.result, answers["leakage"]
    relies = answers["reliance"].state in ("found", "misleading")
    if leakage.state == "faint" and relies:
        leakage = replace(leakage, state="found")
    if leakage.state == "clear" and result.concepts_decide_label:
        # Nothing can leak here whatever the model, so only its meaning can clear it.
        leakage = replace(
            leakage,
            reason="The true concepts decide the label, so nothing is left to leak.",
            remedy="Give concepts that are annotated row by row, if there are any.",
        )
        if answers["meaning"].state in ("found", "disputed"):
            leakage = Answer(
                state="open",
                reason="The true concepts decide the label, so leakage cannot judge this model. "
                "Its scores follow the class as well as their concepts.",
                remedy="See the named share.",
            )
    elif leakage.state == "clear" and relies and _is_surely_relying(result):
        leakage = Answer(
            state="open",
            reason="The scores show no leak, yet the predictions use more than the concepts.",
            remedy="Give all else that the head reads (--extra), or the head itself (--head).",
        )
    answers = answers | {"leakage": leakage}
    for measure in MEASURES:
        if answers[measure.question].state not in FINDINGS:
            result = measure.without_flags(result)
    if not {answers["leakage"].state, answers["reliance"].state} & set(FINDINGS):
        result = replace(result, sources=[], unnamed_share=None)
    result = with_verdict(result, answers)
    return replace(result, harm=_harm(result))


def _is_surely_relying(result: AuditResult) -> bool:
    return result.head is not None and (result.head.p_value or 1.0) <= _SURE_LEVEL


def _harm(result: AuditResult) -> Harm | None:
    """The worst harm that was measured; `benign` if it was looked for, and there is none."""
    reliance = result.answers["reliance"].state
    if reliance == "misleading":
        return "misleads"
    is_found = any(answer.state == "found" for answer in result.answers.values())
    if result.head is None or not (is_found or result.verdict == "leak"):
        return None
    figures = result.head.leading
    own = figures.overall or figures.value
    safe = min(own, figures.best_on_concepts or own) - _LEAST_HARM
    if any(one.if_broken is not None and one.if_broken < safe for one in result.sources):
        return "if_broken"
    if figures.corrected is not None and figures.corrected < own - _LEAST_HARM:
        return "corrections"
    is_named = bool(result.sources) and (result.unnamed_share or 0.0) < _MOST_UNNAMED
    is_named &= all(source.if_broken is not None for source in result.sources)
    is_tried = reliance in ("clear", "faint") or is_named
    return "benign" if is_tried and result.verdict == "leak" else None
