"""The charts of a model and of its studies."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import cycle

from conceptleak.findings.evaluation import (
    EvaluationRecord,
    FrontierRecord,
    Performance,
    SweepRecord,
)
from conceptleak.findings.interventions import InterventionsRecord
from conceptleak.findings.model import ModelRecord
from conceptleak.report import model_text, study_text, words
from conceptleak.report.drawing.charts import Chart, Curve, LineChart, Range, RangeChart, ticks
from conceptleak.report.metrics import METRICS
from conceptleak.report.study_text import MODEL_NAMES

_MOST_PATHS = 15
# Colour and dashes, in turn. Blue and purple have square markers, so the first four differ
# by more than hue.
_LOOKS = [("hard", False), ("leak", False), ("muted", True), ("third", True)]
_LOOKS += [(colour, not dashed) for colour, dashed in _LOOKS]
_MEASURES: dict[str, Callable[[Performance], float | None]] = {
    "accuracy": lambda scored: scored.accuracy,
    "balanced_accuracy": lambda scored: scored.balanced_accuracy,
    "auc": lambda scored: scored.auc,
}


def of_frontier(frontier: FrontierRecord) -> dict[str, Chart]:
    """A chart for each metric that is defined."""
    return {
        name: _frontier(frontier, name)
        for name, measure in _MEASURES.items()
        if all(measure(point) is not None for point in frontier.points)
    }


def _frontier(frontier: FrontierRecord, name: str) -> LineChart:
    measure, metric = _MEASURES[name], METRICS[name]
    values = [measure(point) or 0.0 for point in frontier.points]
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
    marks, description = _marks(ticks(0, ends[1])), f"{metric.title} against what is admitted."
    return LineChart(curves, marks, x_title, metric.title, description, metric.is_share)


def of_interventions(curves: InterventionsRecord) -> dict[str, Chart]:
    lines = [
        Curve(
            MODEL_NAMES.get(name, name),
            list(zip(curves.n_corrected, values, strict=True)),
            colour,
            dashed,
            band=study_text.band(curves, name),
        )
        for (name, values), (colour, dashed) in zip(curves.accuracy.items(), cycle(_LOOKS))
    ]
    marks, metric = _marks(ticks(0, curves.n_corrected[-1], whole=True)), METRICS[curves.metric]
    x_title, description = study_text.steps_title(curves), study_text.interventions_headline(curves)
    return {
        curves.metric: LineChart(lines, marks, x_title, metric.title, description, metric.is_share)
    }


def of_sweep(sweep: SweepRecord) -> dict[str, Chart]:
    """From the largest leaves to the smallest, evenly spaced, so that trees grow to the right."""
    points = sorted(sweep.points, key=lambda point: -point.min_samples_leaf)
    lines = [
        Curve(MODEL_NAMES["hard"], list(enumerate(p.hard_accuracy for p in points)), "hard"),
        Curve(MODEL_NAMES["mixed"], list(enumerate(p.accuracy for p in points)), "leak"),
    ]
    named = range(0, len(points), math.ceil(len(points) / 8))
    marks = {float(at): words.count(points[at].min_samples_leaf) for at in named}
    description = study_text.sweep_headline(sweep)
    return {"accuracy": LineChart(lines, marks, "Leaf size", "Accuracy", description)}


def of_evaluation(evaluation: EvaluationRecord) -> dict[str, Chart]:
    """From hard to mixed accuracy, overall and on the paths where they differ by the most rows."""
    changes = [
        (path.n_rows * abs(mixed - hard), (f"Path {path.id}", hard, mixed))
        for path in evaluation.paths
        if (hard := path.hard_accuracy) is not None and (mixed := path.mixed_accuracy) is not None
    ]
    changes.sort(key=lambda change: -change[0])
    lines = [("All rows", evaluation.hard.accuracy, evaluation.mixed.accuracy)]
    lines += [line for n_changed, line in changes[: 2 * _MOST_PATHS] if n_changed]
    ranges = [
        Range(name, mixed, (hard, mixed), "leak", words.points(mixed - hard))
        for name, hard, mixed in lines
    ]
    title = "Accuracy, from the hard CBM to the mixed tree (the dot)"
    return {"accuracy": RangeChart(ranges, title, is_percent=True)}


def of_model(model: ModelRecord) -> dict[str, Chart]:
    ranges = [
        Range(f"Path {path.id}", path.tree_gain_bits, colour="leak")
        for path in model_text.ranked_paths(model)[:_MOST_PATHS]
    ]
    return {"tree_gain": RangeChart(ranges, "Tree gain, bits per row of the path", 0.0)}


def _marks(values: Sequence[float]) -> dict[float, str]:
    return {value: f"{value:g}" for value in values}
