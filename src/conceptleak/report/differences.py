"""Methods side by side, and their tested differences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from conceptleak.findings.audit import LEVEL
from conceptleak.findings.comparison import ComparisonRecord, Difference, Method
from conceptleak.report import audit_text, words
from conceptleak.report.blocks import Table, TableColumn
from conceptleak.report.drawing.charts import Range, RangeChart
from conceptleak.report.metrics import METRICS, MetricWords

MEASURES = {
    **METRICS,
    "concept_accuracy": MetricWords("concept accuracy", True),
    **{
        f"reliance.{key}": MetricWords(f"reliance in {metric.name}", metric.is_share)
        for key, metric in METRICS.items()
    },
    "bits": MetricWords("leakage in bits", False),
    "named_share": MetricWords("named share", True),
    "within_class_auc": MetricWords("within-class AUC", False),
    "beyond_signs_bits": MetricWords("bits beyond signs", False),
}
MEASURES |= {
    f"undisputed.{key}": MetricWords(f"undisputed {measure.name}", measure.is_share)
    for key, measure in MEASURES.items()
    if key.startswith(("reliance", "bits", "named_share"))
}
PERFORMANCE = (*METRICS, "concept_accuracy")
FOUND, DISPUTED = "*", "?"
_MOST_PAIRS = 30


class Row(NamedTuple):
    """One line of the table: a method's figures, or something of a pair's differences."""

    name: str
    cells: list[str]
    verdict: str = ""


def words_for(key: str) -> MetricWords:
    """A later release may have stored a measure that this one does not know."""
    return MEASURES.get(key) or MetricWords(key.replace("_", " "), False)


def shown(comparison: ComparisonRecord) -> list[Difference]:
    """The differences in the table's measures."""
    return [
        one for key in comparison.columns for one in comparison.differences if one.measure == key
    ]


def is_found(difference: Difference) -> bool:
    """Sure, and large enough to show in the digits that are printed."""
    return difference.p_value <= LEVEL and float(signed(difference)) != 0


def is_disputed(difference: Difference) -> bool:
    return difference.is_disputed and float(signed(difference)) != 0


def title(key: str, *, of_differences: bool = False) -> str:
    return words_for(key).title + words_for(key).unit * (of_differences or "reliance" in key)


def figure_text(method: Method, key: str) -> str:
    if not (figure := method.measures.get(key)):
        return words.UNDEFINED
    measure = words_for(key)
    text = (measure.gap if "reliance" in key else measure.value)(figure.mean)
    spread = "" if figure.spread is None else f" ± {measure.gap(figure.spread)}"
    return f"{DISPUTED} " * (figure.is_disputed and bool(text.strip("0.%"))) + text + spread


def signed(difference: Difference, value: float | None = None) -> str:
    text = words_for(difference.measure).gap(difference.estimate if value is None else value)
    return text if float(text) <= 0 else f"+{text}"


def marked(difference: Difference) -> str:
    mark = FOUND if is_found(difference) else DISPUTED if is_disputed(difference) else ""
    return f"{mark} {signed(difference)}".lstrip()


def interval(difference: Difference) -> str:
    return words.interval(difference.low, difference.high, words_for(difference.measure).gap)


def method_rows(comparison: ComparisonRecord) -> list[Row]:
    def verdict(method: Method) -> str:
        verdicts = [comparison.audits[seed].verdict for seed in method.audits]
        worst = next(one for one in ("leak", "inconclusive", "not_detected") if one in verdicts)
        of_seeds = f", {verdicts.count(worst)} of {len(verdicts)}"
        return audit_text.VERDICTS[worst] + of_seeds * (len(verdicts) > 1)

    return [
        Row(one.name, [figure_text(one, key) for key in comparison.columns], verdict(one))
        for one in comparison.methods
    ]


def pair_rows(comparison: ComparisonRecord) -> dict[tuple[str, str], list[Row]]:
    """For each pair, a row of differences, one of intervals and one of p-values."""
    pairs: dict[tuple[str, str], dict[str, Difference]] = {}
    for one in shown(comparison):
        pairs.setdefault((one.first, one.second), {})[one.measure] = one
    return {
        (first, second): [
            Row(name, [spell(found[key]) if key in found else "" for key in comparison.columns])
            for name, spell in (
                (f"{second} – {first}", marked),
                ("95% interval", interval),
                ("p", lambda one: words.chance(one.p_value)),
            )
        ]
        for (first, second), found in pairs.items()
    }


def table(comparison: ComparisonRecord) -> Table:
    """Each method, and how the others differ from the baseline, or else from the first."""
    base = comparison.baseline or comparison.methods[0].name
    pairs = [rows for (first, _), rows in pair_rows(comparison).items() if first == base]

    def column(at: int, key: str) -> TableColumn[Row]:
        return TableColumn(title(key), lambda row: row.cells[at], str)

    has_seeds = len(comparison.methods) < len(comparison.audits)
    return Table.of(
        [*method_rows(comparison), *(row for rows in pairs for row in rows[:2])],
        TableColumn("Method" if has_seeds else "Model", lambda row: row.name),
        *(column(at, key) for at, key in enumerate(comparison.columns)),
        TableColumn("Verdict", lambda row: row.verdict),
    )


def legend(comparison: ComparisonRecord, rows: Sequence[Row]) -> str:
    """What the marks in these rows mean."""
    text = " ".join(cell for row in rows for cell in row.cells)
    meanings = {
        "±": "± is the standard deviation over seeds.",
        FOUND: f"{FOUND} marks p ≤ {LEVEL}.",
        DISPUTED: f"{DISPUTED} marks what may be the annotators' error.",
    }
    has_shares = any(words_for(one.measure).is_share for one in shown(comparison))
    units = "Shares differ in points." * has_shares
    return words.joined(*(meaning for mark, meaning in meanings.items() if mark in text), units)


def difference_table(comparison: ComparisonRecord) -> Table:
    def undisputed(one: Difference) -> str | None:
        return None if one.undisputed is None else signed(one, one.undisputed)

    return Table.of(
        comparison.differences,
        TableColumn("Measure", lambda one: title(one.measure, of_differences=True)),
        TableColumn("Pair", lambda one: f"{one.second} – {one.first}"),
        TableColumn("Difference", marked, str),
        TableColumn("95% interval", interval, str),
        TableColumn("Undisputed", undisputed, lambda text: text or ""),
        TableColumn("p", lambda one: one.p_value, words.chance),
    )


def charts(comparison: ComparisonRecord) -> dict[str, RangeChart]:
    """For each measure, its differences; without any, each method's figure."""
    found: dict[str, RangeChart] = {}
    # Leakage first, since `plot` draws the first.
    for key in sorted(comparison.columns, key=lambda key: key in PERFORMANCE):
        measure, tested = words_for(key), [d for d in comparison.differences if d.measure == key]
        if rows := list(map(_range, sorted(tested, key=lambda one: one.second)[:_MOST_PAIRS])):
            found[key] = RangeChart(rows, f"Difference in {measure.name}", 0.0, measure.is_share)
        elif key not in PERFORMANCE and not comparison.differences:
            for method in comparison.methods:
                mean = method.measures[key].mean if key in method.measures else None
                rows.append(Range(method.name, mean, text=figure_text(method, key)))
            found[key] = RangeChart(rows, measure.title, 0.0, measure.is_share)
    return found


def _range(one: Difference) -> Range:
    colour, span = "leak" if is_found(one) else "line", (one.low, one.high)
    return Range(f"minus {one.first}", one.estimate, span, colour, marked(one), one.second)
