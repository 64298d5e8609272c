"""An audit's tables."""

from __future__ import annotations

from conceptleak.findings.audit import AuditedPath, AuditRecord
from conceptleak.findings.concepts import AuditedConcept, Carrier
from conceptleak.report import words
from conceptleak.report.audit_text import (
    class_summary,
    class_title,
    has_paths,
    ranked_concepts,
    ranked_paths,
)
from conceptleak.report.blocks import Table, TableColumn, rule_column
from conceptleak.report.metrics import METRICS
from conceptleak.report.quality import QUALITY_COLUMNS
from conceptleak.report.words import count, decimal, listed, percent

PATH_KEY = (
    "Leakage and tree gain are in bits per row of the path; the shares add up to the leakage. Tree "
    "gain is what leaky splits gain on the rows that they were fitted to, and is not leakage."
)
_SUSPECT_KEY = "A suspect score follows the true concepts so closely that its bits are no evidence."
PUBLISHED_KEY = (
    "OIS and NIS follow the published formulas, but their authors' own versions disagree, so do "
    "not compare them with published tables. NIS can rank a leaky model below a pure one."
)
_MEANING_COLUMNS: list[TableColumn[AuditedConcept]] = [
    TableColumn(
        "Named share",
        lambda concept: concept.named_share.estimate if concept.named_share else None,
        percent,
        "Of what the score follows, the part that is its own concept and not the label.",
    ),
    TableColumn("Impure", lambda concept: "impure" if concept.is_impure else "", minor=True),
    TableColumn(
        "Within-class AUC",
        lambda concept: concept.within_class_auc.estimate if concept.within_class_auc else None,
        decimal,
        "0.5 for a score that only recognises the class.",
    ),
]


def bound_words(audit: AuditRecord) -> tuple[str, str]:
    """Only the exact test gives a guarantee."""
    if audit.basis == "model_based":
        return "Cautious estimate", "no guarantee: it rests on a model"
    return "Lower bound", f"at least this, with {percent(audit.leakage.confidence, 0)} confidence"


def amounts(audit: AuditRecord) -> Table:
    leakage = audit.leakage
    bound, meaning = bound_words(audit)
    errs = "can err either way" if audit.basis == "model_based" else "errs mostly low"
    rows = [
        ("Leakage", leakage.bits, f"the best estimate; it {errs}"),
        (bound, leakage.lower_bits, meaning),
        ("Ceiling", leakage.ceiling_bits, "the most that could leak"),
        ("After thresholding", leakage.thresholded_bits, "left in yes-or-no scores"),
        (
            "Beyond the signs",
            audit.beyond_signs_bits,
            "more than yes-or-no scores tell; leakage, or honest doubt",
        ),
    ]
    return Table.of(
        [row for row in (rows if has_paths(audit) else rows[-1:]) if row[1] is not None],
        TableColumn("Amount", lambda row: row[0]),
        TableColumn("Bits", lambda row: row[1], decimal),
        TableColumn("Meaning", lambda row: row[2]),
    )


def path_table(audit: AuditRecord, *, brief: bool = False) -> Table:
    return Table.of(
        ranked_paths(audit),
        TableColumn("Path", lambda path: path.id, str),
        rule_column(audit.paths, "The true concepts that its rows share.", brief=brief),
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
            "Share",
            lambda path: path.share_bits if audit.leakage.bits else None,
            decimal,
            "Bits that it adds to the leakage.",
        ),
        TableColumn(
            "q", lambda path: path.q_value, words.chance, "The p-value, allowing for many paths."
        ),
        *_reliance_column(audit),
        TableColumn("Flagged", _flag, minor=True),
        TableColumn(
            "Carriers",
            lambda path: listed(path.carriers, 2),
            meaning="The concepts whose scores carry the leak there, strongest first.",
        ),
    )


def concept_table(audit: AuditRecord) -> Table:
    columns: list[TableColumn[AuditedConcept]] = [
        TableColumn("Concept", lambda concept: concept.name),
        _leakage_column("Bits in its scores alone."),
        TableColumn(
            "Flagged", _flag, meaning=_SUSPECT_KEY * any(c.suspect for c in audit.concepts)
        ),
        *_MEANING_COLUMNS,
        *QUALITY_COLUMNS,
    ]
    if len({concept.n_known for concept in ranked_concepts(audit)}) > 1:
        columns.append(TableColumn("Rows with truth", lambda c: c.n_known, count, minor=True))
    return Table.of(ranked_concepts(audit), *columns)


def extra_table(audit: AuditRecord) -> Table:
    return Table.of(
        audit.extra,
        TableColumn("Side channel", lambda carrier: carrier.name),
        _leakage_column("Bits in this input alone."),
        TableColumn("Flagged", _flag),
    )


def other_scores_table(audit: AuditRecord) -> Table:
    rows = [
        (
            "Tree gain (bits; not an estimate of leakage)",
            audit.tree_gain_bits if has_paths(audit) else None,
        )
    ]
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


def _reliance_column(audit: AuditRecord) -> list[TableColumn[AuditedPath]]:
    if not audit.head:
        return []
    metric = METRICS[audit.head.leading_metric]
    by_path = {part.path: part.reliance for part in audit.head.paths}
    meaning = f"The model's {metric.name} there that rests on leakage{metric.unit}."
    return [TableColumn("Reliance", lambda path: by_path.get(path.id), metric.gap, meaning)]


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
    if isinstance(part, Carrier) and part.suspect:
        return "suspect"
    return "leak" if part.detected else ""
