"""The charts of a model's studies."""

from __future__ import annotations

import math
from itertools import cycle
from operator import attrgetter

from conceptleak.findings.evaluation import EvaluationRecord, FrontierRecord, SweepRecord
from conceptleak.findings.interventions import InterventionsRecord
from conceptleak.report import words
from conceptleak.report.drawing.charts import LOOKS, Chart, Curve, LineChart, Range, RangeChart
from conceptleak.report.metrics import METRICS

MODEL_NAMES = {"hard": "Hard CBM", "mixed": "Mixed tree", "soft": "Soft tree"}
_MOST_PATHS = 30


def of_frontier(frontier: FrontierRecord) -> dict[str, Chart]:
    """A chart for each metric that is defined."""
    return {
        name: _frontier(frontier, name)
        for name in ("accuracy", "balanced_accuracy", "auc")
        if all(getattr(point, name) is not None for point in frontier.points)
    }


def _frontier(frontier: FrontierRecord, name: str) -> LineChart:
    measure, metric = attrgetter(name), METRICS[name]
    values = list(map(measure, frontier.points))
    xs = [100 * p.admitted_share if p.admitted_share else p.tree_gain_bits for p in frontier.points]
    points, ends = list(zip(xs, values, strict=True)), (0.0, xs[-1] or 0.01)
    # A budget between two points buys the smaller tree, hence the steps.
    title = "Rules and your head" if frontier.has_head else MODEL_NAMES["mixed"]
    curves = [
        Curve(title, points, "leak", stepped=not frontier.has_head),
        Curve(MODEL_NAMES["hard"], [(x, values[0]) for x in ends], "hard", marked=False),
    ]
    if frontier.soft and (soft := measure(frontier.soft)) is not None:
        level = [(x, soft) for x in ends]
        curves.append(Curve(MODEL_NAMES["soft"], level, "muted", dashed=True, marked=False))
    x_title = "Rows on admitted paths, %" if frontier.has_head else "Admitted tree gain, bits"
    return LineChart(curves, x_title, metric.title, metric.is_share)


def steps_title(curves: InterventionsRecord) -> str:
    return f"{curves.unit.capitalize()} corrected"


def band(curves: InterventionsRecord, name: str) -> list[tuple[float, float]]:
    return list(zip(curves.low.get(name, []), curves.high.get(name, []), strict=True))


def of_interventions(curves: InterventionsRecord) -> dict[str, Chart]:
    lines = [
        Curve(
            MODEL_NAMES.get(name, name),
            list(zip(curves.n_corrected, values, strict=True)),
            colour,
            dashed,
            band=band(curves, name),
        )
        for (name, values), (colour, dashed) in zip(curves.accuracy.items(), cycle(LOOKS))
    ]
    metric, x_title = METRICS[curves.metric], steps_title(curves)
    return {curves.metric: LineChart(lines, x_title, metric.title, metric.is_share)}


def of_sweep(sweep: SweepRecord) -> dict[str, Chart]:
    """From the largest leaves to the smallest, evenly spaced, so that trees grow to the right."""
    points = sorted(sweep.points, key=lambda point: -point.min_samples_leaf)
    lines = [
        Curve(MODEL_NAMES["hard"], list(enumerate(p.hard_accuracy for p in points)), "hard"),
        Curve(MODEL_NAMES["mixed"], list(enumerate(p.accuracy for p in points)), "leak"),
    ]
    named = range(0, len(points), math.ceil(len(points) / 8))
    marks = {float(at): words.count(points[at].min_samples_leaf) for at in named}
    return {"accuracy": LineChart(lines, "Leaf size", "Accuracy", x_names=marks)}


def of_evaluation(evaluation: EvaluationRecord) -> dict[str, Chart]:
    """From hard to mixed accuracy, overall and on the paths where they differ by the most rows."""
    changes = [
        (path.n_rows * abs(mixed - hard), (f"Path {path.id}", hard, mixed))
        for path in evaluation.paths
        if (hard := path.hard_accuracy) is not None and (mixed := path.mixed_accuracy) is not None
    ]
    changes.sort(key=lambda change: -change[0])
    lines = [("All rows", evaluation.hard.accuracy, evaluation.mixed.accuracy)]
    lines += [line for n_changed, line in changes[:_MOST_PATHS] if n_changed]
    ranges = [
        Range(name, mixed, (hard, mixed), "leak", f"{100 * (mixed - hard):+z.1f}")
        for name, hard, mixed in lines
    ]
    title = "Accuracy, from the hard CBM to the mixed tree (the dot)"
    return {"accuracy": RangeChart(ranges, title, is_percent=True)}
