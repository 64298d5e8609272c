"""Charts of lines on two axes: the frontier, intervention curves and reliability diagrams."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

from conceptleak.data.types import Json
from conceptleak.report import model_text, words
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
_METRICS = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "auc": "AUC"}


@dataclass(frozen=True)
class _Curve:
    name: str
    points: Sequence[Point]
    colour: str
    dashed: bool = False
    stepped: bool = False
    marked: bool = True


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


def frontiers(frontier: Json) -> list[Scene]:
    """A chart for each metric that is defined."""
    return [
        _frontier(frontier, metric)
        for metric in _METRICS
        if all(point[metric] is not None for point in frontier["points"])
    ]


def _frontier(frontier: Json, metric: str) -> Scene:
    points = [(point["tree_gain_bits"], point[metric]) for point in frontier["points"]]
    ends = (0.0, points[-1][0] or 0.01)
    # A budget between two points buys the smaller tree, hence the steps.
    curves = [_Curve("Mixed tree", points, "leak", stepped=True)]
    references = [("hard", points[0][1], "hard", False)]
    references.append(("soft", (frontier.get("soft") or {}).get(metric), "muted", True))
    curves += [
        _Curve(model_text.MODEL_NAMES[name], [(x, y) for x in ends], colour, dashed, marked=False)
        for name, y, colour, dashed in references
        if y is not None
    ]
    description = f"{_METRICS[metric]} against admitted tree gain."
    return _chart(curves, "Admitted tree gain, bits", _METRICS[metric], description)


def interventions(curves: Json) -> Scene:
    looks = cycle(
        (colour, dashed)
        for dashed in (False, True)
        for colour in ("hard", "leak", "muted", "third")
    )
    lines = [
        _Curve(
            model_text.MODEL_NAMES.get(name, name),
            list(zip(curves["n_corrected"], accuracy, strict=True)),
            *next(looks),
        )
        for name, accuracy in curves["accuracy"].items()
    ]
    description = model_text.interventions_headline(curves)
    return _chart(lines, "Concepts corrected", "Accuracy", description, whole=True)


def _chart(
    curves: Sequence[_Curve], x_title: str, y_title: str, description: str, *, whole: bool = False
) -> Scene:
    xs, ys = zip(*(point for curve in curves for point in curve.points), strict=True)
    x_ticks, y_ticks = ticks(0, max(xs), whole=whole), ticks(min(ys), max(ys))
    shapes, top = _key(curves)
    floor, right = top + _HEIGHT - _BOTTOM, _WIDTH - 16

    def place(x: float, y: float) -> Point:
        across = x / x_ticks[-1]
        up = (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
        return _LEFT + across * (right - _LEFT), floor - up * (floor - top)

    for tick in y_ticks:
        y = place(0, tick)[1]
        text = f"{tick:g}" if y_title == "AUC" else f"{100 * tick:g}%"
        shapes += [
            Line([(_LEFT, y), (right, y)], "faint"),
            Label(_LEFT - 7, y, text, "muted", "end"),
        ]
    for tick in x_ticks:
        x = place(tick, 0)[0]
        shapes += [
            Line([(x, floor), (x, floor + 4)]),
            Label(x, floor + 14, f"{tick:g}", "muted", "middle"),
        ]
    shapes += [
        Line([(_LEFT, floor), (right, floor)]),
        Label((_LEFT + right) / 2, floor + 33, x_title, anchor="middle"),
        Label(7, (top + floor) / 2, y_title, anchor="middle", upright=False),
    ]
    for index, curve in reversed(list(enumerate(curves))):
        places = [place(*point) for point in curve.points]
        shapes.append(
            Line(_steps(places) if curve.stepped else places, curve.colour, 2, curve.dashed)
        )
        if curve.marked:
            marked = places if len(places) <= _MOST_MARKERS else [places[0], places[-1]]
            shapes += [dot(x, y, curve.colour, square=index % 2 == 1) for x, y in marked]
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
    for index, curve in enumerate(curves):
        name = fitted(curve.name, _WIDTH - 60)
        if x + 30 + text_width(name) > _WIDTH:
            x, y = 24.0, y + 18
        shapes += [
            Line([(x, y), (x + 24, y)], curve.colour, 2, curve.dashed),
            Label(x + 30, y, name),
        ]
        if curve.marked:
            shapes.append(dot(x + 12, y, curve.colour, square=index % 2 == 1))
        x += 44 + text_width(name)
    return shapes, y + 22


def reliability(concept: Json) -> Scene:
    """Observed frequency against stated probability. A dot's area grows with its rows."""
    left, top, side = 16, 6, 112
    bins = [each for each in concept["reliability"] if each["n_rows"]]
    places = [(left + side * each["score"], top + side * (1 - each["frequency"])) for each in bins]
    fullest = max(each["n_rows"] for each in bins)
    shapes: list[Shape] = [
        Box(left, top, side, side, stroke="faint"),
        Line([(left, top + side), (left + side, top)], dashed=True),
        Line(places, "hard", 1.5),
        *(
            dot(x, y, "hard", 1.5 + 3 * math.sqrt(each["n_rows"] / fullest))
            for (x, y), each in zip(places, bins, strict=True)
        ),
        Label(left - 8, top + side + 9, "0", "muted", "middle", 10),
        Label(left + side, top + side + 9, "1", "muted", "middle", 10),
        Label(left - 8, top, "1", "muted", "middle", 10),
        Label(left + side / 2, top + side + 9, "stated", "muted", "middle", 10),
        Label(left - 9, top + side / 2, "observed", "muted", "middle", 10, upright=False),
    ]
    error = words.decimal(concept["calibration_error"])
    description = f"Reliability of {concept['name']}: calibration error {error}."
    return Scene(left + side + 6, top + side + 16, description, shapes)
