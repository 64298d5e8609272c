"""Charts of lines on two axes: frontier, interventions, sweep and reliability."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, cycle

from conceptleak.findings.concepts import AuditedConcept
from conceptleak.findings.evaluation import Frontier, Performance, Sweep
from conceptleak.findings.interventions import InterventionCurves
from conceptleak.report import study_text, words
from conceptleak.report.drawing.scene import (
    Box,
    Label,
    Line,
    Point,
    Scene,
    Shape,
    dot,
    fitted,
    text_width,
)

# About as wide as one column of a paper.
_WIDTH, _HEIGHT = 350, 250
_LEFT, _BOTTOM = 58, 42
_MOST_MARKERS = 30
_FEWEST_JOINED_ROWS = 10
# Colour and dashes, in turn. Blue and purple have square markers, so the first four differ
# by more than hue.
_LOOKS = [("hard", False), ("leak", False), ("muted", True), ("third", True)]
_LOOKS += [(colour, not dashed) for colour, dashed in _LOOKS]
_METRICS: dict[str, Callable[[Performance], float | None]] = {
    "Accuracy": lambda scored: scored.accuracy,
    "Balanced accuracy": lambda scored: scored.balanced_accuracy,
    "AUC": lambda scored: scored.auc,
}


@dataclass(frozen=True)
class _Curve:
    name: str
    points: Sequence[Point]
    colour: str
    dashed: bool = False
    stepped: bool = False
    marked: bool = True

    @property
    def is_square(self) -> bool:
        return self.colour in ("hard", "third")


def ticks(low: float, high: float, *, whole: bool = False) -> list[float]:
    """A few round numbers that enclose a range."""
    if high - low < 1e-9:
        low, high = max(0.0, low - 0.01), high + 0.01
    rough = (high - low) / 5
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.999)
    step = max(1.0, step) if whole else step
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [round(index * step, 12) for index in range(first, last + 1)]


def frontiers(frontier: Frontier) -> list[Scene]:
    """A chart for each metric that is defined."""
    return [
        _frontier(frontier, metric)
        for metric in _METRICS
        if all(_METRICS[metric](point) is not None for point in frontier.points)
    ]


def _frontier(frontier: Frontier, metric: str) -> Scene:
    measure = _METRICS[metric]
    points = [(point.tree_gain_bits, measure(point) or 0.0) for point in frontier.points]
    ends = (0.0, points[-1][0] or 0.01)
    # A budget between two points buys the smaller tree, hence the steps.
    curves = [_Curve("Mixed tree", points, "leak", stepped=True)]
    references: list[tuple[str, float | None, str, bool]] = [("hard", points[0][1], "hard", False)]
    references.append(("soft", measure(frontier.soft) if frontier.soft else None, "muted", True))
    curves += [
        _Curve(study_text.MODEL_NAMES[name], [(x, y) for x in ends], colour, dashed, marked=False)
        for name, y, colour, dashed in references
        if y is not None
    ]
    description = f"{metric} against admitted tree gain."
    marks = _marks(ticks(0, ends[1]))
    return _chart(curves, marks, "Admitted tree gain, bits", metric, description)


def interventions(curves: InterventionCurves) -> Scene:
    looks = cycle(_LOOKS)
    lines = [
        _Curve(
            study_text.MODEL_NAMES.get(name, name),
            list(zip(curves.n_corrected, accuracy, strict=True)),
            *next(looks),
        )
        for name, accuracy in curves.accuracy.items()
    ]
    description = study_text.interventions_headline(curves)
    marks = _marks(ticks(0, curves.n_corrected[-1], whole=True))
    return _chart(lines, marks, "Concepts corrected", "Accuracy", description)


def sweep(content: Sweep) -> Scene:
    """From the largest leaves to the smallest, evenly spaced, so that trees grow to the right."""
    points = sorted(content.points, key=lambda point: -point.min_samples_leaf)
    lines = [
        _Curve(study_text.MODEL_NAMES[name], list(enumerate(accuracies)), colour)
        for name, accuracies, colour in (
            ("hard", [point.hard_accuracy for point in points], "hard"),
            ("mixed", [point.accuracy for point in points], "leak"),
        )
    ]
    named = range(0, len(points), math.ceil(len(points) / 8))
    marks = {float(at): words.count(points[at].min_samples_leaf) for at in named}
    return _chart(lines, marks, "Leaf size", "Accuracy", study_text.sweep_headline(content))


def _marks(values: Sequence[float]) -> dict[float, str]:
    return {value: f"{value:g}" for value in values}


def _chart(
    curves: Sequence[_Curve],
    x_marks: Mapping[float, str],
    x_title: str,
    y_title: str,
    description: str,
) -> Scene:
    xs, ys = zip(*(point for curve in curves for point in curve.points), strict=True)
    x_end, y_ticks = max(*xs, *x_marks) or 1, ticks(min(ys), max(ys))
    shapes, top = _key(curves)
    floor, right = top + _HEIGHT - _BOTTOM, _WIDTH - 16

    def place(x: float, y: float) -> Point:
        across = x / x_end
        up = (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
        return _LEFT + across * (right - _LEFT), floor - up * (floor - top)

    for tick in y_ticks:
        y = place(0, tick)[1]
        text = f"{tick:g}" if y_title == "AUC" else f"{100 * tick:g}%"
        shapes += [
            Line([(_LEFT, y), (right, y)], "faint"),
            Label(_LEFT - 7, y, text, "muted", "end"),
        ]
    for tick, text in x_marks.items():
        x = place(tick, 0)[0]
        shapes += [
            Line([(x, floor), (x, floor + 4)]),
            Label(x, floor + 14, text, "muted", "middle"),
        ]
    shapes += [
        Line([(_LEFT, floor), (right, floor)]),
        Label((_LEFT + right) / 2, floor + 33, x_title, anchor="middle"),
        Label(7, (top + floor) / 2, y_title, anchor="middle", upright=False),
    ]
    for curve in reversed(curves):
        places = [place(*point) for point in curve.points]
        shapes.append(
            Line(_steps(places) if curve.stepped else places, curve.colour, 2, curve.dashed)
        )
        if curve.marked:
            marked = places if len(places) <= _MOST_MARKERS else [places[0], places[-1]]
            shapes += [dot(x, y, curve.colour, square=curve.is_square) for x, y in marked]
    return Scene(_WIDTH, top + _HEIGHT, description, shapes)


def _steps(places: Sequence[Point]) -> list[Point]:
    corners = [places[0]]
    for x, y in places[1:]:
        corners += [(x, corners[-1][1]), (x, y)]
    return corners


def _key(curves: Sequence[_Curve]) -> tuple[list[Shape], float]:
    """The legend, on as many lines as it takes, and the height below it."""
    shapes: list[Shape] = []
    x, y = 24.0, 9.0
    for curve in curves:
        name = fitted(curve.name, _WIDTH - 60)
        if x + 30 + text_width(name) > _WIDTH:
            x, y = 24.0, y + 18
        shapes += [
            Line([(x, y), (x + 24, y)], curve.colour, 2, curve.dashed),
            Label(x + 30, y, name),
        ]
        if curve.marked:
            shapes.append(dot(x + 12, y, curve.colour, square=curve.is_square))
        x += 44 + text_width(name)
    return shapes, y + 22


def reliability(concept: AuditedConcept) -> Scene:
    """Observed frequency against stated probability. A dot's area grows with its rows."""
    left, top, side = 16, 6, 112
    bins = [each for each in concept.reliability if each.n_rows]
    places = [(left + side * each.score, top + side * (1 - each.frequency)) for each in bins]
    fullest = max(each.n_rows for each in bins)
    # A bin of a few rows is mostly chance: a line to it would look like a fault of the encoder.
    firm = [each.n_rows >= min(fullest, _FEWEST_JOINED_ROWS) for each in bins]
    shapes: list[Shape] = [
        Box(left, top, side, side, stroke="faint"),
        Line([(left, top + side), (left + side, top)], dashed=True),
        Line(list(compress(places, firm)), "hard", 1.5),
        *(
            dot(x, y, "hard" if is_firm else "line", 1.5 + 3 * math.sqrt(each.n_rows / fullest))
            for (x, y), each, is_firm in zip(places, bins, firm, strict=True)
        ),
        Label(left - 8, top + side + 9, "0", "muted", "middle", 10),
        Label(left + side, top + side + 9, "1", "muted", "middle", 10),
        Label(left - 8, top, "1", "muted", "middle", 10),
        Label(left + side / 2, top + side + 9, "stated", "muted", "middle", 10),
        Label(left - 9, top + side / 2, "observed", "muted", "middle", 10, upright=False),
    ]
    error = words.decimal(concept.calibration_error)
    description = f"Reliability of {concept.name}: calibration error {error}."
    return Scene(left + side + 6, top + side + 16, description, shapes)
