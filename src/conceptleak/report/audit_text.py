"""What an audit says, in words and tables that every format shares."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PureWindowsPath

from conceptleak.findings.audit import SMALL_BITS, AuditedPath, AuditResult
from conceptleak.findings.concepts import AuditedConcept, Carrier
from conceptleak.findings.tree import Node
from conceptleak.report import words
from conceptleak.report.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    Table,
    TableColumn,
    Tone,
    rule_column,
)
from conceptleak.report.quality import QUALITY_COLUMNS
from conceptleak.report.splits import SplitView
from conceptleak.report.words import bits, count, counted, decimal, listed, percent

VERDICTS = {"leak": "Leak", "not_detected": "Not detected", "inconclusive": "Inconclusive"}
TONES: dict[str, Tone] = {"leak": "leak", "not_detected": "clear", "inconclusive": "unsure"}
_PATH_KEY = (
    "Leakage and tree gain are in bits per row of the path; the shares add up to the leakage. Tree "
    "gain is what leaky splits gain on the rows that they were fitted to, and is not leakage."
)


def is_measured(audit: AuditResult) -> bool:
    """Whether there were true concepts, and rows enough, to measure leakage and grow a tree."""
    return audit.leakage.bits is not None


def has_truth(audit: AuditResult) -> bool:
    return any(concept.accuracy is not None for concept in audit.concepts)


def headline(audit: AuditResult) -> str:
    """The verdict in a sentence."""
    if audit.verdict == "leak":
        return "The concept scores tell more about the label than the true concepts do."
    if audit.verdict == "not_detected":
        return "The audit found no sign that the scores tell more than the true concepts do."
    if not has_truth(audit):
        return "Without the true concepts, the audit cannot tell whether the scores leak."
    return "These rows cannot settle whether the concept scores leak."


def explanation(audit: AuditResult) -> str:
    """The amounts behind the verdict, for a reader who has not met them before."""
    leakage = audit.leakage
    if audit.verdict == "inconclusive":
        reason = words.sentence(audit.inconclusive_reason or "The evidence is too weak")
        beyond = audit.beyond_signs_bits
        if beyond is None:
            return reason
        return (
            f"{reason} The scores tell {bits(beyond)} more about the label than their yes-or-no "
            "readings do; that may be leakage, or just honest doubt about the concepts."
        )
    estimate, ceiling = leakage.bits or 0.0, leakage.ceiling_bits or 0.0
    if any(warning.code == "unmeasured_leak" for warning in audit.warnings):
        return (
            f"The true concepts leave {bits(ceiling)} of doubt about the label. The test finds "
            "that the scores remove some of it, but these rows cannot measure how much."
        )
    if audit.verdict == "leak":
        share = percent(min(1, estimate / ceiling) if ceiling else 1, 0)
        return (
            f"The true concepts leave {bits(ceiling)} of doubt about the label. The scores "
            f"remove about {bits(estimate)} of it ({share}), so a model that reads them "
            "can decide on grounds that its concepts do not name."
        )
    if ceiling < SMALL_BITS:
        return (
            f"The true concepts all but decide the label (they leave {bits(ceiling)} of doubt), "
            "so by this definition there is next to nothing that could leak."
        )
    return (
        f"The estimate is {bits(estimate)}, of the {bits(ceiling)} of doubt that the true "
        "concepts leave about the label. A small leak, or one of an unusual form, can go unseen."
    )


def facts(audit: AuditResult) -> str:
    """What was audited, on one line."""
    parts = [counted(audit.n_rows, "row")]
    if audit.n_groups:
        parts[0] += f" in {counted(audit.n_groups, 'group')}"
    parts.append(counted(len(audit.concepts), "concept"))
    parts.append(counted(len(audit.classes), "class", "classes"))
    return ", ".join(parts)


def subject(audit: AuditResult) -> str:
    """The files' names, without their folders, before the facts."""
    names = [PureWindowsPath(file).name for file in audit.input.get("files", [])]
    return f"{listed(names, 2)}: {facts(audit)}" if names else facts(audit)


def amounts(audit: AuditResult) -> Table:
    leakage = audit.leakage
    confidence = percent(leakage.confidence, 0)
    rows = [
        ("Leakage", leakage.bits, "the best estimate; it errs mostly low"),
        ("Lower bound", leakage.lower_bits, f"at least this, with {confidence} confidence"),
        ("Ceiling", leakage.ceiling_bits, "the most that could leak"),
        ("After thresholding", leakage.thresholded_bits, "left in yes-or-no scores"),
        ("Beyond the signs", audit.beyond_signs_bits, "not leakage: the truth is unknown"),
    ]
    return Table.of(
        [row for row in rows if row[1] is not None],
        TableColumn("Amount", lambda row: row[0]),
        TableColumn("Bits", lambda row: row[1], decimal),
        TableColumn("Meaning", lambda row: row[2]),
    )


def evidence(audit: AuditResult) -> list[str]:
    """How sure the verdict is."""
    if not is_measured(audit):
        return []
    test = "Exact permutation test" if audit.basis == "exact" else "Model-based test"
    lines = []
    if (p_value := audit.p_value) is not None:
        lines.append(f"{test}: p {'<' if p_value < 0.001 else '='} {decimal(max(p_value, 0.001))}.")
    if audit.verdict == "leak" and not audit.leakage.lower_bits:
        lines.append("The bound is 0: the leak is present, but its size is not certified.")
    if audit.verdict != "leak" and audit.power is not None:
        lines.append(f"Chance of seeing a leak of {SMALL_BITS} bits: {percent(audit.power, 0)}.")
    return lines


def ranked_paths(audit: AuditResult) -> list[AuditedPath]:
    """Flagged paths first, then by their part of the leakage."""
    return sorted(audit.paths, key=lambda path: (not path.detected, -path.share_bits))


def flagged_paths(audit: AuditResult) -> list[AuditedPath]:
    return [path for path in ranked_paths(audit) if path.detected]


def location(audit: AuditResult) -> str:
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


def ranked_concepts(audit: AuditResult) -> list[AuditedConcept]:
    return sorted(audit.concepts, key=lambda concept: (not concept.detected, -(concept.bits or 0)))


def next_steps(audit: AuditResult) -> list[str]:
    if audit.verdict == "leak":
        return _steps_after_a_leak(audit)
    if not has_truth(audit):
        return [
            "Record the true concepts for a few hundred held-out rows, and audit those.",
            "Until then, do not present the scores as meaning only what their names say.",
        ]
    if audit.verdict == "inconclusive":
        return [
            "Do not read this as a pass. Audit more held-out rows, from more cases.",
            "Meanwhile, prefer a model that reads yes-or-no concepts (conceptleak fit "
            "--max-tree-gain 0).",
        ]
    return [
        "Check that the encoder was not trained on these rows: that can distort the result.",
        "Audit again when the encoder or the population changes (--fail-above makes it a gate).",
    ]


def _steps_after_a_leak(audit: AuditResult) -> list[str]:
    carriers = [
        carrier.name for carrier in [*ranked_concepts(audit), *audit.extra] if carrier.detected
    ]
    carriers += [name for path in flagged_paths(audit) for name in path.carriers[:1]]
    carriers = list(dict.fromkeys(carriers))
    scores = f"the scores of {listed(carriers, 2)}" if carriers else "the concept scores"
    ask = (
        "Show an expert the example rows of the worst paths. What sets the high and low scores "
        "apart may be a concept that the model lacks."
        if flagged_paths(audit)
        else "Ask an expert what else in the input predicts the label: it may be a missing concept."
    )
    ship = (
        "Use yes-or-no rules, plus only the leakage you accept (conceptleak fit --max-tree-gain)."
    )
    if (left := audit.leakage.thresholded_bits or 0) >= 0.01:
        ship += f" Even yes-or-no scores leak about {bits(left)}."
    return [
        f"Do not explain decisions by {scores} as if they meant only what their names say.",
        ask,
        ship,
    ]


def class_title(audit: AuditResult) -> str:
    return "Rarer class" if len(audit.classes) == 2 else "Commonest class"


def class_summary(audit: AuditResult, rows: AuditedPath | Node) -> str:
    """The commonest class of a path or node. Of two classes it is always the one that is rarer
    overall, so that risks can be compared: the commonest is "survived" on every path."""
    counts = rows.class_counts
    shown = words.commonest(counts, 1)
    if shown and len(counts) == 2:
        shown = [int(audit.class_counts[1] <= audit.class_counts[0])]
    return "".join(words.class_share(audit.classes, counts, index) for index in shown)


def path_table(audit: AuditResult, *, brief: bool = False) -> Table:
    return Table.of(
        ranked_paths(audit),
        TableColumn("Path", lambda path: path.id, str),
        rule_column("The true concepts that its rows share.", brief=brief),
        TableColumn("Rows", lambda path: path.n_rows, count),
        TableColumn(class_title(audit), lambda path: class_summary(audit, path), minor=True),
        _leakage_column("Bits per row of the path."),
        TableColumn(
            "Tree gain",
            lambda path: path.tree_gain_bits,
            decimal,
            "Bits per row that leaky splits gain on their own rows; not an estimate of leakage.",
        ),
        TableColumn(
            "Share", lambda path: path.share_bits, decimal, "Bits that it adds to the leakage."
        ),
        TableColumn(
            "q", lambda path: path.q_value, words.chance, "The p-value, allowing for many paths."
        ),
        TableColumn("Flagged", _flag, minor=True),
        TableColumn(
            "Carriers",
            lambda path: listed(path.carriers, 2),
            meaning="The concepts whose scores carry the leak there, strongest first.",
        ),
    )


def concept_table(audit: AuditResult) -> Table:
    columns: list[TableColumn[AuditedConcept]] = [
        TableColumn("Concept", lambda concept: concept.name),
        _leakage_column("Bits in its scores alone."),
        TableColumn("Flagged", _flag),
        *QUALITY_COLUMNS,
    ]
    return Table.of(ranked_concepts(audit), *columns)


def extra_table(audit: AuditResult) -> Table:
    return Table.of(
        audit.extra,
        TableColumn("Side channel", lambda carrier: carrier.name),
        _leakage_column("Bits in this input alone."),
        TableColumn("Flagged", _flag),
    )


def other_scores_table(audit: AuditResult) -> Table:
    rows = [("Tree gain (bits; not an estimate of leakage)", audit.tree_gain_bits)]
    if published := audit.other_scores:
        rows[:0] = [
            ("Concepts-task leakage (CTL)", published.ctl),
            ("Interconcept leakage (ICL)", published.icl),
            ("Oracle impurity score (OIS)", published.ois),
            ("Niche impurity score (NIS)", published.nis),
        ]
    return Table.of(
        [row for row in rows if row[1] is not None],
        TableColumn("Score", lambda row: row[0]),
        TableColumn("Value", lambda row: row[1], decimal),
    )


def _leakage_column(meaning: str) -> TableColumn[AuditedPath | Carrier]:
    return TableColumn(
        "Leakage",
        lambda part: part.bits,
        decimal,
        meaning,
        bar=True,
        flagged=lambda part: part.detected,
    )


def _flag(part: AuditedPath | Carrier) -> str:
    return "leak" if part.detected else ""


def outline(audit: AuditResult, *, full: bool) -> Iterator[Block]:
    verdict = audit.verdict
    yield Paragraph(f"{VERDICTS[verdict]}. {headline(audit)}", TONES[verdict])
    yield Paragraph(explanation(audit))
    if (table := amounts(audit)).records:
        yield table
    yield Paragraph(" ".join([f"{facts(audit)}.", *evidence(audit)]), "quiet")

    if is_measured(audit):
        yield Heading("Where")
        yield Paragraph(location(audit))
        if findings := [
            f"Path {path.id}. {SplitView.of_audit(path.split, audit.classes).finding}"
            for path in flagged_paths(audit)[:3]
            if path.split
        ]:
            yield Bullets(findings)
        yield path_table(audit, brief=not full).head(None if full else 15)
        yield Paragraph(_PATH_KEY, "quiet")
    if has_truth(audit):
        yield Heading("Concepts")
        yield concept_table(audit).head(None if full else 8)
    if audit.extra and is_measured(audit):
        yield extra_table(audit).head(None if full else 8)
    if (full or audit.other_scores) and (table := other_scores_table(audit)).records:
        yield table

    lists = {
        "What to do next": next_steps(audit),
        "Warnings": [warning.message for warning in audit.warnings],
        "Assumptions": audit.assumptions,
        "Input": audit.input.get("summary") if full else None,
    }
    for title, items in lists.items():
        if items:
            yield Heading(title)
            yield Bullets(items)
