"""What to do after an audit, as commands."""

from __future__ import annotations

import shlex
from pathlib import PurePath

from conceptleak.findings.audit import AuditRecord, TargetRecord
from conceptleak.report import answers, audit_text, meaning_text
from conceptleak.report.blocks import Step, Steps
from conceptleak.report.words import bits, listed

_ANNOTATED_ROWS, _ANNOTATED_CONCEPTS = 200, 10


def next_steps(audit: AuditRecord, whole: AuditRecord) -> Steps:
    """For `audit`, which is the `whole` or one of its targets.

    A word in capitals stands for what only the user can name.
    """
    if whole.verdict == "leak":
        return Steps(_after_a_leak(audit, whole))
    if not audit_text.has_truth(audit):
        sheet = _sheet(audit, whole)
        return Steps(
            [
                Step(
                    "Record the true concepts of some rows, in a sheet that keeps the audit valid.",
                    sheet,
                ),
                Step(
                    "Audit with the sheet, filled in whole or in part.",
                    _command("audit", whole, "--truth sheet.csv"),
                ),
                Step("Until then, do not present the scores as meaning only what their names say."),
            ]
        )
    if answers.lead(audit).topic == "meaning" and meaning_text.is_impure(audit.meaning):
        return Steps(_after_impurity(audit, whole))
    if whole.verdict == "inconclusive":
        more = Step(
            "Do not read this as a pass. Mend what is named above, or audit more held-out rows."
        )
        return Steps(
            [more, *_hard_rules(audit, whole, "Meanwhile, prefer a model of yes-or-no rules.")]
        )
    gate = (
        "--min-named-share 0.9"
        if audit_text.concepts_decide(audit)
        else f"--fail-above {audit.small_bits:.2g}"
    )
    return Steps(
        [
            Step(
                "Check that the encoder was not trained on these rows: that can distort the result."
            ),
            Step(
                "Audit again when the encoder or the population changes, as a gate.",
                _command("audit", whole, gate),
            ),
        ]
    )


def _after_a_leak(audit: AuditRecord, whole: AuditRecord) -> list[Step]:
    concepts, channels = audit_text.carriers(audit)
    if channels and not concepts:
        return [
            Step(
                "Do not explain decisions by the concepts alone, while the head also reads "
                f"{listed(channels, 2)}."
            ),
            *_hard_rules(audit, whole, "Use a head that reads only the concepts."),
        ]
    scores = f"the scores of {listed(concepts, 2)}" if concepts else "the scores"
    look = f"Do not explain decisions by {scores} at face value. "
    look += (
        f"The head also reads {listed(channels, 1)}." if channels else "A concept may be missing."
    )
    refine = _command("refine", whole, "--out proposals.html")
    if not _suits_a_tree(audit):
        return [
            Step(look),
            Step("Look at the example rows, to name what it is.", _with_images(whole)),
        ]
    ship = "Or ship yes-or-no rules, with only the leakage that you accept."
    if (left := audit.leakage.thresholded_bits or 0) >= audit_text.NOTABLE_BITS:
        ship += f" Even those leak about {bits(left)}."
    retrain = Step(
        "Train the encoder again, with a penalty on leakage.",
        "conceptleak train DATA.toml --remedy leakage --out run",
    )
    return [Step(look, refine), retrain, *_hard_rules(audit, whole, ship)]


def _after_impurity(audit: AuditRecord, whole: AuditRecord) -> list[Step]:
    names = listed(audit.meaning.worst, 2) if audit.meaning else ""
    check = Step("Do not read this as a pass: audit more rows, to settle whether the scores leak.")
    if audit_text.concepts_decide(audit):
        check = Step(
            "Record the concepts row by row for a sample: that tells a score that sees its "
            "concept from one that recognises the class.",
            _sheet(audit, whole),
        )
    return [
        Step(
            f"Do not present {f'the scores of {names}' if names else 'the scores'} as what the "
            "model sees. Look at the rows that they get most wrong.",
            _with_images(whole),
        ),
        check,
        Step(
            "Train the encoder again as a minimal model, which pulls each score to its concept.",
            "conceptleak train DATA.toml --family minimal --out run",
        ),
    ]


def _hard_rules(audit: AuditRecord, whole: AuditRecord, text: str) -> list[Step]:
    command = _command("fit", whole, "--max-tree-gain 0 --out model.json")
    return [Step(text, command)] if _suits_a_tree(audit) else []


def _sheet(audit: AuditRecord, whole: AuditRecord) -> str:
    n_rows = min(_ANNOTATED_ROWS, audit.n_rows)
    n_concepts = min(_ANNOTATED_CONCEPTS, len(audit.concepts))
    return _command("annotate", whole, f"--rows {n_rows} --concepts {n_concepts} --out sheet.csv")


def _with_images(whole: AuditRecord) -> str:
    return _command("audit", whole, "--images FOLDER --out report.html")


def _suits_a_tree(audit: AuditRecord) -> bool:
    """Trees and training take classes, and concepts with levels that are known in every row."""
    return (
        audit.target_kind == "classes"
        and not isinstance(audit, TargetRecord)
        and all(
            concept.kind in (None, "binary", "categorical")
            and concept.n_known in (None, audit.n_rows)
            for concept in audit.concepts
        )
    )


def _command(name: str, audit: AuditRecord, flags: str) -> str:
    """A command that reads the audited rows again, and the head if it takes one."""
    opened, options, head = (
        [str(part) for part in audit.input.get(key) or []]
        for key in ("files", "options", "head_options")
    )
    # Files that a flag names, or that were found beside the scores, are not arguments themselves.
    files = [
        file
        for file in opened
        if PurePath(file).suffix == PurePath(opened[0]).suffix
        and not any(option.startswith(file) for option in options)
    ]
    if name in ("audit", "annotate"):
        options += head
    if name == "annotate":  # There --concepts is a count.
        options = ["--truth-columns" if word == "--concepts" else word for word in options]
    return f"conceptleak {name} {shlex.join([*(files or ['FILE']), *options])} {flags}"
