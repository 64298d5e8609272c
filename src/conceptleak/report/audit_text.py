"""The words that all parts of an audit's report share."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import TypeVar

from conceptleak.data.errors import quoted
from conceptleak.findings.audit import AuditedPath, AuditRecord, State, TargetRecord
from conceptleak.findings.concepts import AuditedConcept
from conceptleak.findings.tree import Node, PathRows
from conceptleak.report import words
from conceptleak.report.blocks import Tone
from conceptleak.report.words import counted, listed, percent

_Audit = TypeVar("_Audit", bound=AuditRecord)

VERDICTS = {"leak": "Leak", "not_detected": "Not detected", "inconclusive": "Inconclusive"}
# From the worst to the best.
STATE_TONES: dict[State, Tone] = {
    "misleading": "leak",
    "found": "leak",
    "faint": "unsure",
    "disputed": "unsure",
    "open": "unsure",
    "clear": "clear",
}


def state(audit: AuditRecord, question: str) -> State:
    return audit.answers[question].state


def why(audit: AuditRecord, question: str) -> str:
    return words.joined(audit.answers[question].reason, audit.answers[question].remedy)


def ranked_targets(audit: AuditRecord) -> list[TargetRecord]:
    def rank(target: TargetRecord) -> tuple[float, ...]:
        states = (list(STATE_TONES).index(state(target, q)) for q in ("leakage", "reliance"))
        return *states, -(target.leakage.bits or 0)

    return sorted(map(named, audit.targets or []), key=rank)


def focus(audit: AuditRecord) -> AuditRecord:
    """The audit to show in full: of several targets, the worst."""
    return ranked_targets(audit)[0] if audit.targets else named(audit)


def named(audit: _Audit) -> _Audit:
    """With classes that name their target: `area up to 90`, or `edema = 1`."""
    if isinstance(audit, TargetRecord):
        start = f"{audit.name} = "
    else:
        start = f"{audit.input.get('label') or 'target'} " * (audit.target_kind == "numeric")
    if not start or str(audit.classes[0]).startswith(start):
        return audit
    labels = (re.sub("^over (?=.* to )", "", str(label)) for label in audit.classes)
    return replace(audit, classes=[start + label for label in labels])


def target(audit: AuditRecord) -> str:
    if isinstance(audit, TargetRecord):
        return f'"{audit.name}"'
    if audit.target_kind != "numeric":
        return "the label"
    return f'"{name}"' if (name := audit.input.get("label")) else "the target"


def has_truth(audit: AuditRecord) -> bool:
    return any(concept.n_known for concept in audit.concepts)


def has_paths(audit: AuditRecord) -> bool:
    """Whether the tree could show anything but zeros."""
    return bool(audit.paths) and (audit.verdict == "leak" or not audit.concepts_decide_label)


def disputes(audit: AuditRecord) -> int:
    """How many rows are disputed."""
    return audit.undisputed.n_annotated - audit.undisputed.n_rows if audit.undisputed else 0


def undisputed_rows(audit: AuditRecord) -> str:
    n_rows = audit.undisputed.n_rows if audit.undisputed else audit.n_rows
    return f"the {counted(n_rows, 'row')} where scores and annotations agree"


def known(audit: AuditRecord) -> str:
    """What the scores were judged against."""
    n_known = sum(bool(concept.n_known) for concept in audit.concepts)
    some = n_known and any(concept.n_known == 0 for concept in audit.concepts)
    concepts = f"the {counted(n_known, 'annotated concept')}" if some else "the true concepts"
    return f"{concepts} and {listed(audit.given.names, 2)}" if audit.given else concepts


def carriers(audit: AuditRecord) -> tuple[list[str], list[str]]:
    """The concepts, and the side channels, that were found to leak."""
    found = [part.name for part in [*ranked_concepts(audit), *audit.extra] if part.detected]
    found = found or [name for path in flagged_paths(audit) for name in path.carriers[:1]]
    names, extras = dict.fromkeys(found), {extra.name for extra in audit.extra}
    return [n for n in names if n not in extras], [n for n in names if n in extras]


def leaking(audit: AuditRecord) -> str:
    """What leaks, with its verb: `The concept scores tell`."""
    concepts, channels = carriers(audit)
    if not audit.extra or (concepts and not channels):
        return "The concept scores tell"
    names = channels or [extra.name for extra in audit.extra]
    named = f"side channel{'s' * (len(names) > 1)} {quoted(names, most=3)}"
    if channels and not concepts:
        return f"The {named} tell{'s' * (len(names) == 1)}"
    return f"The concept scores and the {named}{'' if channels else ', taken together,'} tell"


def subject(audit: AuditRecord) -> str:
    """What was audited, on one line. Files go without their folders."""
    rows = counted(audit.n_rows, "row")
    rows += f" in {counted(audit.n_groups, 'group')}" if audit.n_groups else ""
    task = counted(len(audit.targets or audit.classes), "target" if audit.targets else "class")
    if audit.target_kind == "numeric":
        task = f"a numeric target in {counted(len(audit.classes), 'range')}"
    files = listed((PureWindowsPath(file).name for file in audit.input.get("files", [])), 2)
    return f"{files}{': ' * bool(files)}{rows}, {counted(len(audit.concepts), 'concept')}, {task}"


def ranked_paths(audit: AuditRecord) -> list[AuditedPath]:
    """Flagged paths first, then by their part of the leakage."""
    return sorted(audit.paths, key=lambda path: (not path.detected, -path.share_bits))


def flagged_paths(audit: AuditRecord) -> list[AuditedPath]:
    return [path for path in ranked_paths(audit) if path.detected]


def location(audit: AuditRecord) -> str:
    """How far a leak could be traced."""
    flagged, n_paths = flagged_paths(audit), len(audit.paths)
    if n_paths == 1:
        return "The tree is a single path that holds every row, so the leak has no narrower place."
    if not flagged:
        return f"The leak shows in the rows as a whole, but in none of the {n_paths} paths alone."
    if len(flagged) == n_paths:
        return f"The leak was found in all {n_paths:,} paths."
    share = sum(path.n_rows for path in flagged) / sum(p.n_rows for p in audit.paths)
    return (
        f"The leak was found in {len(flagged):,} of the {n_paths:,} paths, "
        f"which hold{'s' * (len(flagged) == 1)} {percent(share, 0)} of the rows."
    )


def split_key(audit: AuditRecord) -> str:
    """What the thresholds of the paths are on, and which rows their shares are of."""
    forms = {path.split.score_name.partition("(")[0] for path in audit.paths if path.split}
    is_logit = "score" in forms and audit.scale != "raw"
    return words.joined(
        "score(…) is the logit, shown where the probability is too near 0 or 1 to read." * is_logit,
        "A residual is how far a score lies above what the truth predicts."
        * ("residual of score" in forms),
        f"Thresholds and their shares are of {undisputed_rows(audit)}."
        * bool(forms and disputes(audit) and audit.undisputed and not audit.undisputed.hides_cells),
    )


def ranked_concepts(audit: AuditRecord) -> list[AuditedConcept]:
    """Those with any figure: the leaking first, then the impure."""
    ranks = {name: at for at, name in enumerate(audit.meaning.worst if audit.meaning else [])}

    def rank(concept: AuditedConcept) -> tuple[float, ...]:
        leakage = (concept.bits or 0) if audit.verdict == "leak" or not ranks else 0
        return not concept.detected, -leakage, ranks.get(concept.name, len(ranks))

    return sorted((c for c in audit.concepts if c.n_known or c.bits is not None), key=rank)


def class_title(audit: AuditRecord) -> str:
    if audit.target_kind == "numeric":
        return "Commonest range"
    return "Rarer class" if len(audit.classes) == 2 else "Commonest class"


def class_summary(audit: AuditRecord, rows: PathRows | Node) -> str:
    """The commonest class of a path or node; of two classes, the one that is rarer overall."""
    if not rows.n_rows:
        return ""
    shown = words.rarer_of_two(audit.class_counts)
    shown = words.commonest(rows.class_counts, 1)[0] if shown is None else shown
    return f"{audit.classes[shown]} ({percent(rows.class_counts[shown] / rows.n_rows, 0)})"
