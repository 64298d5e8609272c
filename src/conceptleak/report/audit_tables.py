"""An audit's tables."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from conceptleak.findings.audit import AuditedPath, AuditRecord, OtherScores, TargetRecord
from conceptleak.findings.concepts import AuditedConcept, Carrier
from conceptleak.report import words
from conceptleak.report.audit_text import (
    VERDICTS,
    class_summary,
    class_title,
    ranked_concepts,
    ranked_paths,
    ranked_targets,
)
from conceptleak.report.blocks import Block, Bullets, Paragraph, Table, TableColumn
from conceptleak.report.metrics import METRICS
from conceptleak.report.quality import QUALITY_COLUMNS
from conceptleak.report.words import count, decimal, listed, percent

_SUSPECT_KEY = "A suspect score follows the true concepts so closely that its bits are no evidence."
_MOST_PAIRS = 100
_PURITY_KEY = "The strongest cells of the purity matrix. Correlated concepts must have some."
_PUBLISHED_KEY = (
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
    TableColumn(
        "Within-class AUC",
        lambda concept: concept.within_class_auc.estimate if concept.within_class_auc else None,
        decimal,
        "0.5 for a score that only recognises the class.",
        minor=True,
    ),
    TableColumn("Disputed rows", lambda concept: concept.n_disputed or None, count),
    TableColumn(
        "Annotators' kappa",
        lambda concept: concept.annotator_kappa,
        decimal,
        "How far the annotators agree with each other, beyond chance.",
    ),
    TableColumn(
        "Model's kappa",
        lambda concept: None if concept.annotator_kappa is None else concept.model_kappa,
        decimal,
        "How far the score agrees with them.",
    ),
]


def targets_table(audit: AuditRecord) -> Table:
    def reliance(target: TargetRecord) -> str:
        if not (head := target.head) or head.leading.reliance is None:
            return ""
        metric = METRICS[head.leading_metric]
        return f"{metric.amount(head.leading.reliance)} of {metric.name}"

    def verdict(target: TargetRecord) -> str:
        state = target.answers["leakage"].state
        return VERDICTS[target.verdict] + f" ({state})" * (state in ("faint", "disputed"))

    return Table.of(
        ranked_targets(audit),
        TableColumn("Target", lambda target: target.name),
        TableColumn("Verdict", verdict),
        TableColumn("Reliance", reliance, str),
        TableColumn("Bits", lambda target: target.leakage.bits, decimal),
        TableColumn("p (Holm)", lambda target: target.adjusted_p_value, words.chance, minor=True),
        TableColumn("Goes with", lambda target: listed((s.name for s in target.sources), 1)),
    )


def path_table(audit: AuditRecord) -> Table:
    total = sum(path.share_bits for path in audit.paths)
    return Table.of(
        ranked_paths(audit),
        TableColumn("Path", lambda path: path.id, str),
        TableColumn("Rule", lambda path: path.rule, None, "Its rows' true concepts."),
        TableColumn("Rows", lambda path: path.n_rows, count),
        TableColumn(class_title(audit), lambda path: class_summary(audit, path), minor=True),
        _leakage_column("Per row of the path."),
        TableColumn(
            "Share",
            lambda path: path.share_bits / total if total > 0 and audit.verdict == "leak" else None,
            lambda share: percent(share, 0),
            "Its part of the whole leakage.",
        ),
        TableColumn(
            "q", lambda path: path.q_value, words.chance, "The p-value, allowing for many paths."
        ),
        _reliance_column(audit),
        TableColumn(
            "Carriers",
            lambda path: listed(path.carriers, 2) or "not told apart" * path.detected,
            meaning="In a flagged path, the scores that carry the leak, strongest first.",
        ),
    )


def concept_table(audit: AuditRecord) -> Table:
    is_found = audit.answers["meaning"].state == "found"
    columns: list[TableColumn[AuditedConcept]] = [
        TableColumn("Concept", lambda concept: concept.name),
        _leakage_column("In its scores alone."),
        TableColumn(
            "Flagged", _flag, meaning=_SUSPECT_KEY * any(c.suspect for c in audit.concepts)
        ),
        TableColumn(
            "Impure", lambda concept: "impure" * (concept.is_impure and is_found), minor=True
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
        _leakage_column("In this input alone."),
        TableColumn("Flagged", _flag),
    )


def other_scores(scores: OtherScores) -> Iterator[Block]:
    names = {
        "ctl": "Concepts-task leakage (CTL)",
        "icl": "Interconcept leakage (ICL)",
        "ois": "Oracle impurity score (OIS)",
        "nis": "Niche impurity score (NIS)",
    }
    yield Bullets([f"{name}: {decimal(getattr(scores, key))}" for key, name in names.items()])
    yield Paragraph(_PUBLISHED_KEY, "quiet")
    if purity := scores.purity:
        pairs = [
            (score, concept, auc)
            for score, row in zip(purity.names, purity.matrix, strict=True)
            for concept, auc in zip(purity.names, row, strict=True)
            if score != concept and auc is not None
        ]
        yield Table.of(
            sorted(pairs, key=lambda pair: -abs(pair[2] - 0.5))[:_MOST_PAIRS],
            TableColumn("Score", lambda pair: pair[0]),
            TableColumn("Also predicts", lambda pair: pair[1]),
            TableColumn("AUC", lambda pair: pair[2], decimal, _PURITY_KEY),
        )


def _reliance_column(audit: AuditRecord) -> TableColumn[AuditedPath]:
    metric = METRICS[audit.head.leading_metric if audit.head else "accuracy"]
    by_path = {part.path: part.reliance for part in (audit.head.paths if audit.head else [])}
    meaning = f"The model's {metric.name} there that rests on leakage{metric.unit}."
    return TableColumn("Reliance", lambda path: by_path.get(path.id), metric.gap, meaning)


def _leakage_column(meaning: str) -> TableColumn[AuditedPath | Carrier]:
    bits, is_flagged = attrgetter("bits"), attrgetter("detected")
    return TableColumn("Leakage, bits", bits, decimal, meaning, bar=True, flagged=is_flagged)


def _flag(part: Carrier) -> str:
    if part.suspect:
        return "suspect"
    return ("leak" if round(part.bits or 0, 3) else "a trace") if part.detected else ""
