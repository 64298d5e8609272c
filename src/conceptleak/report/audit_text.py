"""What an audit says of leakage, in words that every format shares."""

from __future__ import annotations

import math
from pathlib import PureWindowsPath

from conceptleak.data.errors import quoted
from conceptleak.findings.audit import SMALL_BITS, AuditedPath, AuditRecord
from conceptleak.findings.concepts import AuditedConcept
from conceptleak.findings.tree import Node
from conceptleak.report import words
from conceptleak.report.blocks import Tone
from conceptleak.report.words import bits, counted, listed, percent

VERDICTS = {"leak": "Leak", "not_detected": "Not detected", "inconclusive": "Inconclusive"}
TONES: dict[str, Tone] = {"leak": "leak", "not_detected": "clear", "inconclusive": "unsure"}
NOTABLE_BITS = 0.01  # less is not worth a sentence


def is_measured(audit: AuditRecord) -> bool:
    """Whether there were true concepts, and rows enough, to measure leakage and grow a tree."""
    return audit.leakage.bits is not None


def has_truth(audit: AuditRecord) -> bool:
    return is_measured(audit) or any(map(_is_known, audit.concepts))


def _is_known(concept: AuditedConcept) -> bool:
    return bool(concept.n_known) or concept.accuracy is not None


def concepts_decide(audit: AuditRecord) -> bool:
    """Whether the true concepts leave next to nothing of the label open."""
    ceiling = audit.leakage.ceiling_bits
    if audit.concepts_decide_label or ceiling is None or audit.verdict != "not_detected":
        return audit.concepts_decide_label
    # An earlier release did not store this.
    entropy = -sum(share * math.log2(share) for share in words.shares(audit.class_counts) if share)
    return ceiling < SMALL_BITS * min(1.0, entropy)


def has_paths(audit: AuditRecord) -> bool:
    """Whether the tree could show anything but zeros."""
    return bool(audit.paths) and (audit.verdict == "leak" or not concepts_decide(audit))


def is_unmeasured_leak(audit: AuditRecord) -> bool:
    return any(warning.code == "unmeasured_leak" for warning in audit.warnings)


def known(audit: AuditRecord) -> str:
    """What the scores were judged against."""
    n_known = sum(map(_is_known, audit.concepts))
    some = 0 < n_known < len(audit.concepts)
    concepts = f"the {counted(n_known, 'annotated concept')}" if some else "the true concepts"
    return f"{concepts} and {listed(audit.given.names, 2)}" if audit.given else concepts


def carriers(audit: AuditRecord) -> tuple[list[str], list[str]]:
    """The concepts, and the side channels, that were found to leak."""
    named = [part.name for part in [*ranked_concepts(audit), *audit.extra] if part.detected]
    named += [name for path in flagged_paths(audit) for name in path.carriers[:1] if not named]
    extras = {extra.name for extra in audit.extra}
    names = list(dict.fromkeys(named))
    return [n for n in names if n not in extras], [n for n in names if n in extras]


def _leaking(audit: AuditRecord) -> tuple[str, str]:
    """What leaks, and the ending of a verb that goes with it."""
    concepts, channels = carriers(audit)
    if not audit.extra or (concepts and not channels):
        return "The concept scores", ""
    names = channels or [extra.name for extra in audit.extra]
    named = f"side channel{'s' * (len(names) > 1)} {quoted(names, most=3)}"
    if channels and not concepts:
        return f"The {named}", "s" * (len(names) == 1)
    return f"The concept scores and the {named}{'' if channels else ', taken together,'}", ""


def headline(audit: AuditRecord) -> str:
    """The verdict in a sentence."""
    if audit.verdict == "leak" and not audit.extra and not all(map(_is_known, audit.concepts)):
        return f"The annotated scores tell more about the {target(audit)} than {known(audit)} do."
    if audit.verdict == "leak":
        leaking, ending = _leaking(audit)
        return f"{leaking} tell{ending} more about the {target(audit)} than {known(audit)} do."
    if audit.verdict == "not_detected":
        return f"The audit found no sign that the scores tell more than {known(audit)} do."
    if not has_truth(audit):
        return "Without the true concepts, the audit cannot tell whether the scores leak."
    return "These rows cannot settle whether the concept scores leak."


def target(audit: AuditRecord) -> str:
    return "target" if audit.target_kind == "numeric" else "label"


def explanation(audit: AuditRecord) -> str:
    """The amounts behind the verdict, for a reader who has not met them before."""
    estimate, ceiling = audit.leakage.bits or 0.0, audit.leakage.ceiling_bits or 0.0
    left = f"{words.capital(known(audit))} leave {bits(ceiling)} of doubt about the {target(audit)}"
    if audit.verdict == "inconclusive":
        return words.sentence(audit.inconclusive_reason or "The evidence is too weak")
    if is_unmeasured_leak(audit):
        return f"{left}. The test finds a leak, but these rows cannot measure how much."
    if audit.verdict == "leak":
        share = percent(min(1, estimate / ceiling) if ceiling else 1, 0)
        return (
            f"{left}. The leak can remove about {bits(estimate)} of it ({share}), so a model can "
            "decide on grounds that its concepts do not name."
        )
    if concepts_decide(audit):
        return "The true concepts all but decide the label, so there is next to nothing to leak."
    return (
        f"{left}, and the leakage is estimated at {bits(estimate)}. A small leak, or one of an "
        "unusual form, can go unseen."
    )


def beyond_signs(audit: AuditRecord) -> str:
    if audit.beyond_signs_bits is None:
        return ""
    return (
        f"The scores tell {bits(audit.beyond_signs_bits)} more about the label than their "
        "yes-or-no readings do; that may be leakage, or just honest doubt about the concepts."
    )


def degree(audit: AuditRecord) -> str:
    """How a leak divides into what `given` explains, and the rest."""
    if not (given := audit.given):
        return ""
    return (
        f"Against the concepts alone, {bits(given.bits_without)} leak; {listed(given.names, 2)} "
        f"account{'s' * (len(given.names) == 1)} for {bits(given.degree_bits)} of that."
    )


def facts(audit: AuditRecord) -> str:
    """What was audited, on one line."""
    parts = [counted(audit.n_rows, "row")]
    if audit.n_groups:
        parts[0] += f" in {counted(audit.n_groups, 'group')}"
    parts.append(counted(len(audit.concepts), "concept"))
    if audit.targets:
        parts.append(counted(len(audit.targets), "target"))
    elif audit.target_kind == "numeric":
        parts.append(f"a numeric target in {counted(len(audit.classes), 'range')}")
    else:
        parts.append(counted(len(audit.classes), "class", "classes"))
    return ", ".join(parts)


def subject(audit: AuditRecord) -> str:
    """The files' names, without their folders, before the facts."""
    names = [PureWindowsPath(file).name for file in audit.input.get("files", [])]
    return f"{listed(names, 2)}: {facts(audit)}" if names else facts(audit)


def evidence(audit: AuditRecord) -> list[str]:
    """How sure the verdict is."""
    lines, leakage, is_exact = [], audit.leakage, audit.basis == "exact"
    if audit.verdict == "leak" and is_exact:
        confidence = percent(leakage.confidence, 0)
        lines.append(
            f"At least {bits(leakage.lower_bits)}, with {confidence} confidence."
            if leakage.lower_bits
            else "The bound is 0: the leak is present, but its size is not certified."
        )
    if audit.uncertain_bits >= NOTABLE_BITS:
        more = bits(audit.uncertain_bits)
        lines.append(f"Another {more} cannot be told from structure in the concepts.")
    if audit.p_value is not None:
        test = "Exact permutation test" if is_exact else "Model-based test, which is no guarantee"
        lines.append(f"{test}: {words.p_text(audit.p_value)}.")
    if audit.verdict != "leak" and audit.power is not None:
        chance = "over 99%" if audit.power >= 0.995 else percent(audit.power, 0)
        lines.append(
            f"Chance of seeing a leak of {audit.small_bits:.2g} bits in one score: {chance}."
        )
    return lines


def ranked_paths(audit: AuditRecord) -> list[AuditedPath]:
    """Flagged paths first, then by their part of the leakage."""
    return sorted(audit.paths, key=lambda path: (not path.detected, -path.share_bits))


def flagged_paths(audit: AuditRecord) -> list[AuditedPath]:
    return [path for path in ranked_paths(audit) if path.detected]


def location(audit: AuditRecord) -> str:
    """How far the leak could be traced."""
    flagged, n_paths = flagged_paths(audit), len(audit.paths)
    if audit.verdict != "leak":
        return "No path is flagged: paths are flagged only once a leak is established."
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


def residual_key(audit: AuditRecord) -> str:
    has_degrees = any(c.kind in ("ordinal", "continuous") for c in audit.concepts)
    is_shown = has_degrees and any(path.split for path in audit.paths)
    return "A residual is how far a score lies above what the truth predicts." * is_shown


def ranked_concepts(audit: AuditRecord) -> list[AuditedConcept]:
    """Those with any figure: the leaking first, then the impure."""
    ranks = {name: at for at, name in enumerate(audit.meaning.worst if audit.meaning else [])}

    def rank(concept: AuditedConcept) -> tuple[float, ...]:
        leakage = (concept.bits or 0) if audit.verdict == "leak" or not ranks else 0
        return not concept.detected, -leakage, ranks.get(concept.name, len(ranks))

    return sorted((c for c in audit.concepts if _is_known(c) or c.bits is not None), key=rank)


def class_title(audit: AuditRecord) -> str:
    if audit.target_kind == "numeric":
        return "Commonest range"
    return "Rarer class" if len(audit.classes) == 2 else "Commonest class"


def class_summary(audit: AuditRecord, rows: AuditedPath | Node) -> str:
    """The commonest class of a path or node. Of two classes it is always the one that is rarer
    overall, so that risks can be compared: the commonest is "survived" on every path."""
    counts = rows.class_counts
    shown = words.commonest(counts, 1)
    if shown and len(counts) == 2:
        shown = [int(audit.class_counts[1] <= audit.class_counts[0])]
    return "".join(words.class_share(audit.classes, counts, index) for index in shown)
