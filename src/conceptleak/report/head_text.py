"""What an audit says of the user's own model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from conceptleak.findings.audit import AuditRecord
from conceptleak.findings.head import CarrierReliance, HeadFindings, MetricFindings, Reliance
from conceptleak.report import audit_text, words
from conceptleak.report.blocks import (
    Block,
    Drawn,
    Heading,
    Paragraph,
    Table,
    TableColumn,
    cases,
    pictures,
)
from conceptleak.report.drawing.charts import Range, RangeChart, bar
from conceptleak.report.metrics import METRICS, MetricWords
from conceptleak.report.words import counted, decimal, interval, percent

_MOST_ROWS = 10
_MOST_RANGES = 10
_KEY = (
    "Rows with the same true concepts swap their predictions. Without leakage that changes "
    "nothing; what is lost is the reliance, in points for an accuracy."
)


def reliance(audit: AuditRecord) -> str:
    """How much of the model's performance rests on a leak, for an audit that has measured that."""
    assert audit.head
    metric, figures = METRICS[audit.head.leading_metric], audit.head.leading
    value, state = metric.rough(figures.value), audit_text.state(audit, "reliance")
    whole = f"{value} {metric.name}" if metric.is_share else f"{metric.name} of {value}"
    whole += f" on {counted(audit.head.n_rows, 'row')}" * _covers_fewer(audit.head)
    part, beyond = figures.reliance or 0.0, f"more than {audit_text.known(audit)}"
    if state == "clear":
        ends = interval(figures.low, figures.high, metric.gap) + " points" * metric.is_share
        return f"No sign that this model's {whole} rests on {beyond} (95% interval {ends})."
    if state == "faint":
        return f"Hardly any: {metric.amount(part)} of this model's {whole}."
    # The verdict is of the scores. Where it doubts a leak, so must this.
    is_doubted = audit_text.state(audit, "leakage") in ("disputed", "clear")
    is_sure, sign = state != "disputed" and not is_doubted, -1 if part < 0 else 1
    amount, swapped = metric.amount(abs(part)), figures.swapped or 0.0
    rest = ("rest" if metric.is_share else "rests") if is_sure else "may rest"
    text = f"Of this model's {whole}, {amount} {rest} on {beyond}"
    if part < 0:
        would = "would" if is_sure else "might"
        text = f"This model's {whole} {would} be {amount} higher if it read no {beyond}"
    elif swapped < 0 < figures.value:
        text = f"All of this model's {whole} {rest} on {beyond}: its reliance is {amount}"
    if audit_text.disputes(audit) and audit.undisputed and audit.undisputed.reliance is not None:
        sure = metric.amount(sign * audit.undisputed.reliance)
        text += f"; {sure} on {audit_text.undisputed_rows(audit)}"
    split = " The test of the predictions finds that, and the test of the scores does not."
    return f"{text}." + split * (is_doubted and state != "disputed")


def _covers_fewer(head: HeadFindings) -> bool:
    """Whether the model's figure on the rows that reliance covers reads unlike that on all rows."""
    rough, figures = METRICS[head.leading_metric].rough, head.leading
    return figures.overall is not None and rough(figures.overall) != rough(figures.value)


def performance(audit: AuditRecord, head: HeadFindings) -> RangeChart:
    """The leading metric, as it is and as it would be."""
    metric, figures = METRICS[head.leading_metric], head.leading
    some = f", on {counted(head.n_rows, 'row')}" * _covers_fewer(head)
    relies = audit_text.state(audit, "reliance") in ("found", "misleading")
    relies &= audit.verdict == "leak"
    broken = sorted((s.if_broken, s.name) for s in audit.sources if s.if_broken is not None)
    parts = [
        ("This model" + ", on all rows" * bool(some), figures.overall, "hard"),
        *((f'If the link to "{name}" breaks', value, "leak") for value, name in broken[:1]),
        ("After an expert's corrections", figures.corrected if audit.harm else None, "leak-soft"),
        (f"This model{some}", figures.value if some else None, "hard"),
        (f"With its leak scrambled{some}", figures.swapped if relies else None, "leak-soft"),
        (f"A new head on true concepts{some}", figures.best_on_concepts, "line"),
    ]
    start = 0.5 if head.leading_metric == "auc" else 0.0
    bars = [bar(name, x, metric.rough(x), hue, start) for name, x, hue in parts if x is not None]
    return RangeChart(bars, metric.title, is_percent=metric.is_share)


def as_shown(audit: AuditRecord) -> str:
    if audit.head is None or audit.head.as_shown is None:
        return ""
    return (
        f"{words.share(audit.head.as_shown)} of this model's decisions stay when each score is cut "
        "to a plain yes or no."
    )


def sparsity(audit: AuditRecord, *, figures: bool) -> str:
    if not (found := audit.sparsity):
        return ""
    how = "better" if found.low > 0 else "worse" if found.high < 0 else "no better"
    ends = interval(found.low, found.high, METRICS["accuracy"].gap)
    return f"A few named scores predict the label {how} than random mixtures of the scores do." + (
        f" With {counted(found.concepts_per_class, 'score')} for each class, a new head reaches "
        f"{percent(found.accuracy)} against {percent(found.rotated_accuracy)} (95% interval of the "
        f"difference: {ends} points)." * figures
    )


def _metrics_table(audit: AuditRecord, head: HeadFindings) -> Table:
    def column(
        title: str, field: str, n_rows: int | None
    ) -> TableColumn[tuple[str, MetricFindings]]:
        """A figure of fewer than all the rows says so."""

        def text(row: tuple[str, MetricFindings]) -> str:
            value = getattr(row[1], field)
            spell = METRICS[row[0]].gap if field == "reliance" else METRICS[row[0]].value
            return "" if value is None else spell(value)

        is_part = n_rows and n_rows < audit.n_rows
        return TableColumn(f"{title}, on {n_rows:,} rows" if is_part else title, text, str)

    return Table.of(
        [(name, figures) for name, figures in vars(head.metrics).items() if figures],
        TableColumn("Metric", lambda row: METRICS[row[0]].title),
        column("The model", "overall", None),
        *[column("The model", "value", head.n_rows)] * (0 < head.n_rows < audit.n_rows),
        column("Swapped", "swapped", head.n_rows),
        column("Reliance", "reliance", None),
        TableColumn(
            "95% interval", lambda row: interval(row[1].low, row[1].high, METRICS[row[0]].gap), str
        ),
        column("A head on true concepts", "best_on_concepts", head.n_rows),
        column("With pure scores", "if_pure", head.n_rows_pure),
    )


def charts(audit: AuditRecord) -> dict[str, RangeChart]:
    """The largest parts of the reliance, where it was measured."""
    if found := audit.sparsity:
        row = Range("named, less rotated", found.advantage, (found.low, found.high))
        return {"sparsity": RangeChart([row], "Difference in a sparse head's accuracy", 0.0, True)}
    if not (head := audit.head):
        return {}
    leading = METRICS[head.leading_metric]
    by_path = [("All rows", head.leading), *((f"Path {part.path}", part) for part in head.paths)]
    by_class = [(words.class_name(audit.classes[part.label]), part) for part in head.classes]
    found_charts = {
        "reliance": _largest(leading, by_path),
        "reliance_by_class": _largest(MetricWords("recall", True), by_class),
        "reliance_by_concept": _largest(leading, [(part.name, part) for part in head.carriers]),
    }
    return {key: chart for key, chart in found_charts.items() if chart.ranges}


def _largest(
    metric: MetricWords, parts: Sequence[tuple[str, Reliance | CarrierReliance]]
) -> RangeChart:
    rows = [
        Range(name, part.reliance, (part.low, part.high), "leak", metric.gap(part.reliance))
        for name, part in parts
        if part.reliance is not None and part.low is not None and part.high is not None
    ]
    rows.sort(key=lambda row: (row.name != "All rows", -abs(row.value or 0)))
    return RangeChart(rows[:_MOST_RANGES], f"Reliance in {metric.name}", 0.0, metric.is_share)


def _cases(audit: AuditRecord, head: HeadFindings) -> Drawn:
    def name(label: object) -> str:
        is_number = audit.target_kind == "numeric" and isinstance(label, float | int)
        return f"{label:.4g}" if is_number else words.class_name(label)

    return cases(
        "The rows whose decisions rest most on leakage, with what the model says, and what it "
        "usually says for the same true concepts",
        [
            (row, f"{name(row.prediction)}; usually {name(row.usual_prediction)}")
            for row in head.rows[:_MOST_ROWS]
        ],
    )


def outline(audit: AuditRecord) -> Iterator[Block]:
    if not (head := audit.head):
        return
    yield from (Heading("The model's own predictions", "Model"), _metrics_table(audit, head))
    if head.leading.reliance is not None:
        yield Paragraph(_KEY, "quiet")
    notes = [as_shown(audit)]
    if head.nec is not None and head.ncc is not None:
        notes.append(
            f"The head has {decimal(head.nec, 1)} non-zero weights for each class (NEC), and "
            f"{decimal(head.ncc, 1)} terms make up 95% of a class's score (NCC)."
        )
    if carriers := [part for part in head.carriers if part.low > 0][:3]:
        amount = METRICS[head.leading_metric].amount
        named = words.listed(f"{part.name} ({amount(part.reliance)})" for part in carriers)
        notes.append(
            f"The reliance runs mainly through {named}." + " These overlap." * (len(carriers) > 1)
        )
    if text := words.joined(*notes):
        yield Paragraph(text)
    if audit_text.state(audit, "reliance") in ("found", "misleading"):
        drawn = [
            (f"By {key.partition('_by_')[2] or 'path'}", chart)
            for key, chart in charts(audit).items()
            if len(chart.ranges) > 1
        ]
        yield pictures(drawn, "Where the reliance is largest, with 95% intervals.")
        yield _cases(audit, head)
