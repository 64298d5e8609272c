"""What to do after an audit. In Python, `...` stands for the arguments that the audit had."""

from __future__ import annotations

from collections.abc import Iterator

from conceptleak.data.commands import Placeholder
from conceptleak.findings.audit import AuditRecord, TargetRecord
from conceptleak.report import audit_text, source_text
from conceptleak.report.audit_text import state
from conceptleak.report.blocks import Step
from conceptleak.report.commands import again, training
from conceptleak.report.words import listed


def unsettled(audit: AuditRecord) -> str:
    """The question that keeps an audit from a verdict. Where nothing can leak, that is meaning."""
    is_meaning = audit.concepts_decide_label and state(audit, "meaning") == "disputed"
    return "meaning" if is_meaning else "leakage"


def first_steps(audit: AuditRecord, whole: AuditRecord) -> list[Step]:
    """For the short answer: one step, unless it takes two to get a verdict."""
    is_disputed = state(audit, unsettled(audit)) == "disputed" and audit_text.disputes(audit)
    needs_sheet = is_disputed or not audit_text.has_truth(audit)
    return next_steps(audit, whole)[: 2 if needs_sheet else 1]


def next_steps(audit: AuditRecord, whole: AuditRecord) -> list[Step]:
    """For `audit`, which is the `whole` or one of its targets. The most useful comes first."""
    leakage = state(audit, "leakage")
    if not audit_text.has_truth(audit):
        return _annotate(whole, "Record the true concepts of some rows.")
    if state(audit, unsettled(audit)) == "disputed":
        return list(_settle(audit, whole))
    if leakage == "found":
        return list(_after_a_leak(audit, whole))
    if audit.concepts_decide_label and state(audit, "meaning") == "found":
        return [
            Step(
                "Do not present these scores as what the model sees. Look at their worst rows.",
                again("audit", whole, "--images", Placeholder("FOLDER"), "--out", "report.html"),
                'cl.audit(...).save("report.html", images=<FOLDER>)',
            ),
            _annotate(whole, "Record the concepts row by row, to see what the scores follow.")[0],
            training(
                "Train a minimal model, which pulls each score to its concept.", family="minimal"
            ),
        ]
    if leakage == "open":
        remedy = audit.answers["leakage"].remedy or "Mend that, and audit again."
        return [Step(f"Do not read this as a pass. {remedy}")]
    gate = ("--fail-above", f"{audit.small_bits:.2g}")
    check = 'cl.audit(...).answers["leakage"].state in ("clear", "faint")'
    if audit.concepts_decide_label:
        gate, check = ("--min-named-share", "0.9"), check.replace("leakage", "meaning")
    text = "A small or unusual leak can go unseen. " * (leakage == "clear")
    text += "Audit again when the model or the data change."
    return [Step(text, again("audit", whole, *gate), f"assert {check}")]


def _annotate(whole: AuditRecord, text: str) -> list[Step]:
    return [
        Step(
            text,
            again("annotate", whole, "--out", "sheet.csv"),
            "sheet = cl.annotate(<DATA>)",
        ),
        Step(
            "Audit with the sheet, filled in whole or in part.",
            again("audit", whole, "--truth", "sheet.csv"),
            "cl.audit(..., concepts=sheet)",
        ),
    ]


def _settle(audit: AuditRecord, whole: AuditRecord) -> Iterator[Step]:
    if rows := audit_text.disputes(audit):
        n_earlier = (whole.input.get("options") or []).count("--rechecked")
        sheet = f"recheck-{n_earlier + 1}.csv" if n_earlier else "recheck.csv"
        yield Step(
            "Have those rows annotated again. If annotations are exact, say --exact-truth instead.",
            again("annotate", whole, "--disputed", "--out", sheet),
            "sheet = cl.annotate(<DATA>, disputed=True)",
        )
        yield Step(
            "Audit with the filled sheet.",
            again("audit", whole, "--rechecked", sheet),
            "cl.audit(..., rechecked=sheet)",
        )
    yield Step(
        f"{'Or, if' if rows else 'If'} the true concepts are free of error, say so.",
        again("audit", whole, "--exact-truth"),
        "cl.audit(..., exact_truth=True)",
    )


def _after_a_leak(audit: AuditRecord, whole: AuditRecord) -> Iterator[Step]:
    concepts, channels = audit_text.carriers(audit)
    if channels and not concepts:
        reads = f"the head also reads {listed(channels, 2)}"
        yield Step(f"Do not explain decisions by the concepts alone: {reads}.")
    yield from source_text.steps(audit, whole) or [
        Step(
            f"To name it, give {'more of ' * bool(audit.n_candidates)}what else is known of each "
            "row, such as its site or device.",
            again("audit", whole, "--metadata", Placeholder("TABLE")),
            "cl.audit(..., metadata=<FRAME>)",
        )
    ]
    if _suits_a_tree(audit):
        if not audit.sources and (concepts or not channels):
            yield training("Train the encoder again, with a penalty on leakage.", remedy="leakage")
        yield Step(
            "Or ship yes-or-no rules. They still leak what the encoder's mistakes carry.",
            again("fit", whole, "--max-tree-gain", 0, "--out", "model.json"),
            "cl.MixedTreeClassifier(max_tree_gain=0).fit(<DATA>)",
        )


def _suits_a_tree(audit: AuditRecord) -> bool:
    """Trees and training take classes, and concepts with levels that are known in every row."""
    return (
        audit.target_kind == "classes"
        and not isinstance(audit, TargetRecord)
        and all(concept.kind in ("binary", "categorical") for concept in audit.concepts)
        and all(concept.n_known in (None, audit.n_rows) for concept in audit.concepts)
    )
