"""Methods side by side, and their tested differences."""

from __future__ import annotations

from collections.abc import Sequence

from conceptleak.findings.audit import LEVEL
from conceptleak.findings.comparison import ComparisonRecord, Difference, Method, MethodFigure
from conceptleak.report import words
from conceptleak.report.blocks import Table, TableColumn
from conceptleak.report.drawing.charts import Range, RangeChart
from conceptleak.report.metrics import METRICS, MetricWords

MEASURES = {
    **METRICS,
    **{
        f"reliance.{key}": MetricWords(f"reliance in {metric.name}", metric.is_share)
        for key, metric in METRICS.items()
    },
    "named_share": MetricWords("named share", True),
    "bits": MetricWords("leakage in bits", False),
}
_MOST_PAIRS = 30
_SCOPES = {
    "models": "It speaks of these models: another training seed could differ.",
    "methods": "It speaks of the methods: it allows for their training seeds.",
}


def methods(comparison: ComparisonRecord) -> Sequence[Method]:
    """An earlier release stored only the audits."""
    return comparison.methods or [
        Method(
            name=audit.name,
            audits=[at],
            measures={} if bits is None else {"bits": MethodFigure(mean=bits, spread=None)},
        )
        for at, audit in enumerate(comparison.audits)
        for bits in [audit.leakage.bits]
    ]


def main_measures(comparison: ComparisonRecord) -> list[str]:
    """Those that a paper's table has: the leading metric, and one for each question."""
    metric = comparison.leading_metric
    keys = [*([metric, f"reliance.{metric}"] if metric else []), "bits", "named_share"]
    found = [(key, figure) for m in methods(comparison) for key, figure in m.measures.items()]
    return [key for key in keys if any(key == name for name, _ in found)]


def main_differences(comparison: ComparisonRecord) -> list[Difference]:
    keys = main_measures(comparison)
    return [found for key in keys for found in comparison.differences if found.measure == key]


def figure_text(method: Method, key: str) -> str:
    if not (figure := method.measures.get(key)):
        return words.UNDEFINED
    measure = MEASURES[key]
    spell = measure.gap if key.startswith("reliance") else measure.value
    return spell(figure.mean) + (
        "" if figure.spread is None else f" ± {measure.gap(figure.spread)}"
    )


def title(key: str, *, of_differences: bool = False) -> str:
    measure = MEASURES[key]
    return measure.title + measure.unit * (of_differences or key.startswith("reliance"))


def signed(difference: Difference) -> str:
    text = MEASURES[difference.measure].gap(difference.estimate)
    return text if float(text) <= 0 else f"+{text}"


def interval(difference: Difference) -> str:
    return words.interval(difference.low, difference.high, MEASURES[difference.measure].gap)


def pair(difference: Difference) -> str:
    return f"{difference.second} – {difference.first}"


def headline(comparison: ComparisonRecord) -> tuple[str, str]:
    """The clearest difference, in the first measure that has one, and how sure it is."""
    tested = main_differences(comparison)
    if not (clear := [difference for difference in tested if difference.p_value <= LEVEL]):
        names = words.listed(method.name for method in methods(comparison))
        measures = words.listed(dict.fromkeys(MEASURES[found.measure].name for found in tested))
        return (
            f"No difference was found between {names}.",
            f"Tested: {measures}. The intervals say how large a difference could have gone unseen.",
        )
    best = max((d for d in clear if d.measure == clear[0].measure), key=lambda d: abs(d.estimate))
    lower, higher = (best.first, best.second) if best.estimate > 0 else (best.second, best.first)
    amount, metric = (
        MEASURES[best.measure].amount(abs(best.estimate)),
        best.measure.partition(".")[2],
    )
    if metric:
        text = f"{lower} relies on leakage less than {higher} does, "
        text += f"by {amount} of {METRICS[metric].name}."
    elif best.measure == "bits":
        text = f"{lower} leaks less than {higher} does, by {amount} bits."
    else:
        text = (
            f"The scores of {higher} keep closer to their names than those of {lower}, by {amount}."
        )
    low, high = sorted(end if best.estimate > 0 else -end for end in (best.low, best.high))
    ends = words.interval(low, high, MEASURES[best.measure].gap)
    return text, f"95% interval {ends}; {words.p_text(best.p_value)}. {_SCOPES[best.scope]}"


def method_table(comparison: ComparisonRecord) -> Table:
    def column(key: str) -> TableColumn[Method]:
        return TableColumn(title(key), lambda method: figure_text(method, key), str)

    has_seeds = any(len(method.audits) > 1 for method in methods(comparison))
    return Table.of(
        methods(comparison),
        TableColumn("Method" if has_seeds else "Model", lambda method: method.name),
        TableColumn("Seeds", lambda method: len(method.audits) if has_seeds else None, words.count),
        *map(column, main_measures(comparison)),
    )


def difference_table(comparison: ComparisonRecord, *, full: bool) -> Table:
    main = main_differences(comparison)
    others = [found for found in comparison.differences if full and found not in main]
    return Table.of(
        [*main, *others],
        TableColumn("Measure", lambda found: title(found.measure, of_differences=True)),
        TableColumn("Pair", pair),
        TableColumn("Difference", signed, str),
        TableColumn("95% interval", interval, str),
        TableColumn("p", lambda found: found.p_value, words.chance),
    )


def charts(comparison: ComparisonRecord) -> dict[str, RangeChart]:
    """For each measure, its differences; without any, each method's figure."""
    found: dict[str, RangeChart] = {}
    for key in main_measures(comparison):
        rows = [
            Range(
                f"minus {difference.first}",
                difference.estimate,
                (difference.low, difference.high),
                "leak" if difference.p_value <= LEVEL else "line",
                signed(difference),
                difference.second,
            )
            for difference in sorted(comparison.differences, key=lambda pair: pair.second)
            if difference.measure == key
        ]
        name, is_share = MEASURES[key].name, MEASURES[key].is_share
        if rows:
            found[key] = RangeChart(rows[:_MOST_PAIRS], f"Difference in {name}", 0.0, is_share)
        elif key not in METRICS and not comparison.differences:
            rows = [
                Range(m.name, figure.mean if figure else None, text=figure_text(m, key))
                for m in methods(comparison)
                for figure in [m.measures.get(key)]
            ]
            found[key] = RangeChart(rows, words.capital(name), 0.0, is_share)
    return found
