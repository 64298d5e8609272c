"""What an audit says of the user's own model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from conceptleak.findings.audit import LEVEL, AuditRecord
from conceptleak.findings.head import (
    CarrierReliance,
    HeadFindings,
    MetricFindings,
    Reliance,
    Sparsity,
)
from conceptleak.report import audit_text, words
from conceptleak.report.blocks import Block, Cases, Heading, Paragraph, Pictures, Table, TableColumn
from conceptleak.report.drawing import ranges
from conceptleak.report.drawing.charts import Range, RangeChart
from conceptleak.report.metrics import METRICS, MetricWords
from conceptleak.report.words import counted, decimal, interval, percent

MOST_ROWS = 10
_MOST_RANGES = 10
# Under this share of the rows, a sentence says how many it speaks of.
_NEARLY_ALL = 0.95
_KEY = (
    "Rows with the same true concepts swap their predictions. Without leakage that changes "
    "nothing; what is lost is the reliance."
)


def is_answered(head: HeadFindings | None) -> bool:
    return head is not None and head.leading.reliance is not None


def relies(head: HeadFindings | None) -> bool:
    if head is None or head.p_value is None:
        return False
    return head.p_value <= LEVEL and (head.leading.reliance or 0) > 0


def headline(audit: AuditRecord, head: HeadFindings) -> str:
    metric, figures = METRICS[head.leading_metric], head.leading
    value, known = metric.rough(figures.value), audit_text.known(audit)
    unnamed = "that no concept names" if known == "the true concepts" else f"beyond {known}"
    few = head.n_rows < _NEARLY_ALL * audit.n_rows
    rows = f" on {counted(head.n_rows, 'row')}" if few else ""
    if (swapped := figures.swapped or 0.0) < 0:
        return (
            f"This model's {metric.name}{rows} falls from {value} to {metric.rough(swapped)} "
            f"without information {unnamed}."
        )
    whole = f"{value} {metric.name}" if metric.is_share else f"{metric.name} of {value}"
    part = f"{'about ' * (head.basis != 'exact')}{metric.amount(figures.reliance or 0.0)}"
    rest = "rest" if metric.is_share else "rests"
    return f"Of this model's {whole}{rows}, {part} {rest} on information {unnamed}."


def explanation(audit: AuditRecord, head: HeadFindings) -> str:
    metric, figures = METRICS[head.leading_metric], head.leading
    text = (
        f"When rows with the same true concepts swap predictions, its {metric.name} falls to "
        f"{metric.rough(figures.swapped or 0.0)}."
    )
    if head.basis != "exact":
        text = "Few rows share their true concepts, so a model of those stands in for swapping."
    if figures.best_on_concepts is None:
        return text
    best = metric.rough(figures.best_on_concepts)
    return f"{text} A model built on {audit_text.known(audit)} alone would reach about {best}."


def sureness(audit: AuditRecord, head: HeadFindings) -> str:
    metric, figures = METRICS[head.leading_metric], head.leading
    text = f"95% interval {_interval(metric, figures)}"
    if head.p_value is not None:
        test = "exact" if head.basis == "exact" else "model-based"
        text += f"; {test} test, {words.p_text(head.p_value)}"
    if head.n_rows < audit.n_rows:
        text += f"; on {head.n_rows:,} of the {audit.n_rows:,} rows"
    return f"{text}."


def _interval(metric: MetricWords, figures: Reliance) -> str:
    if figures.low is None or figures.high is None:
        return ""
    return interval(figures.low, figures.high, metric.gap)


def if_pure(audit: AuditRecord) -> str:
    if not (head := audit.head) or (pure := head.leading.if_pure) is None:
        return ""
    metric, now = METRICS[head.leading_metric], pure - (head.leading.if_pure_change or 0.0)
    some = head.n_concepts_pure is not None and head.n_concepts_pure < len(audit.concepts)
    scores = f"each of the {head.n_concepts_pure} annotated scores" if some else "each score"
    return (
        f"If {scores} followed only its own concept, this model's {metric.name} would be "
        f"{metric.rough(pure)}, not {metric.rough(now)}."
    )


def as_shown(head: HeadFindings | None) -> str:
    if head is None or head.as_shown is None:
        return ""
    return (
        f"{words.share(head.as_shown)} of this model's decisions follow from the concepts as it "
        "shows them."
    )


def sparsity_headline(sparsity: Sparsity) -> str:
    how = "better" if sparsity.low > 0 else "worse" if sparsity.high < 0 else "no better"
    return f"a few named scores predict the label {how} than random mixtures of the scores do."


def sparsity_figures(sparsity: Sparsity | None) -> str:
    if sparsity is None:
        return ""
    accuracy = METRICS["accuracy"]
    return (
        f"With {counted(sparsity.concepts_per_class, 'score')} for each class, a new head reaches "
        f"{percent(sparsity.accuracy)} accuracy on the named scores, and "
        f"{percent(sparsity.rotated_accuracy)} on random rotations of them (95% interval of the "
        f"difference: {interval(sparsity.low, sparsity.high, accuracy.gap)} points)."
    )


def metrics_table(head: HeadFindings) -> Table:
    rows: list[tuple[MetricWords, MetricFindings]] = [
        (METRICS[name], figures) for name, figures in vars(head.metrics).items() if figures
    ]

    def column(
        title: str, spell: Callable[[MetricWords, MetricFindings], str]
    ) -> TableColumn[tuple[MetricWords, MetricFindings]]:
        return TableColumn(title, lambda row: spell(*row).strip(words.UNDEFINED), str)

    return Table.of(
        rows,
        TableColumn("Metric", lambda row: row[0].title),
        column("The model", lambda metric, found: metric.value(found.value)),
        column("Swapped", lambda metric, found: metric.value(found.swapped)),
        column("Reliance", lambda metric, found: metric.gap(found.reliance)),
        column("95% interval", _interval),
        column("Best on concepts", lambda metric, found: metric.value(found.best_on_concepts)),
        column("If pure", lambda metric, found: metric.value(found.if_pure)),
    )


def charts(audit: AuditRecord) -> dict[str, RangeChart]:
    """The largest parts of the reliance, where it was measured."""
    if sparsity := audit.sparsity:
        row = Range("named, less rotated", sparsity.advantage, (sparsity.low, sparsity.high))
        return {"sparsity": RangeChart([row], "Difference in a sparse head's accuracy", 0.0, True)}
    if not (head := audit.head):
        return {}
    leading = METRICS[head.leading_metric]
    by_class = [(words.class_name(audit.classes[part.label]), part) for part in head.classes]
    groups: dict[str, tuple[MetricWords, Sequence[tuple[str, Reliance | CarrierReliance]]]] = {
        "reliance": (
            leading,
            [("All rows", head.leading), *((f"Path {p.path}", p) for p in head.paths)],
        ),
        "reliance_by_class": (MetricWords("recall", True), by_class),
        "reliance_by_concept": (leading, [(part.name, part) for part in head.carriers]),
    }
    return {
        key: RangeChart(rows, f"Reliance in {metric.name}", 0.0, metric.is_share)
        for key, (metric, parts) in groups.items()
        if (rows := _largest(metric, parts))
    }


def _largest(
    metric: MetricWords, parts: Sequence[tuple[str, Reliance | CarrierReliance]]
) -> list[Range]:
    rows = [
        Range(name, part.reliance, (part.low, part.high), "leak", metric.gap(part.reliance))
        for name, part in parts
        if part.reliance is not None and part.low is not None and part.high is not None
    ]
    rows.sort(key=lambda row: (row.name != "All rows", -(row.value or 0)))
    return rows[:_MOST_RANGES]


def _cases(audit: AuditRecord, head: HeadFindings) -> Cases:
    def name(label: object) -> str:
        is_number = audit.target_kind == "numeric" and isinstance(label, float | int)
        return f"{label:.4g}" if is_number else words.class_name(label)

    return Cases(
        "The rows whose decisions rest most on leakage, with what the model says, and what it "
        "usually says for the same true concepts",
        [
            (words.row_name(row), f"{name(row.prediction)}; usually {name(row.usual_prediction)}")
            for row in head.rows[:MOST_ROWS]
        ],
    )


def outline(audit: AuditRecord, *, full: bool) -> Iterator[Block]:
    if not (head := audit.head):
        return
    # Without a head's decisions to lead with, the first screen has already given the sparsity.
    notes = [as_shown(head), sparsity_figures(audit.sparsity) if as_shown(head) else ""]
    if head.nec is not None and head.ncc is not None:
        notes.append(
            f"The head has {decimal(head.nec, 1)} non-zero weights for each class (NEC), and "
            f"{decimal(head.ncc, 1)} terms make up 95% of a class's score (NCC)."
        )
    yield from (Heading("The model's own predictions"), metrics_table(head))
    if is_answered(head):
        unit = " For accuracies it is in percentage points." * (head.metrics.r2 is None)
        yield Paragraph(_KEY + unit, "quiet")
    if text := " ".join(filter(None, notes)):
        yield Paragraph(text)
    if not relies(head):
        return
    if carriers := [part for part in head.carriers if part.low > 0][:3]:
        amount = METRICS[head.leading_metric].amount
        named = words.listed(f"{part.name} ({amount(part.reliance)})" for part in carriers)
        yield Paragraph(f"The reliance runs mainly through {named}. These overlap.")
    if full:
        captions = {
            "reliance": "By path",
            "reliance_by_class": "By class",
            "reliance_by_concept": "By concept",
        }
        scenes = [
            (captions[k], ranges.draw(c)) for k, c in charts(audit).items() if len(c.ranges) > 1
        ]
        yield Pictures(scenes, "Where the reliance is largest, with 95% intervals.")
    if full and head.rows:
        yield _cases(audit, head)
