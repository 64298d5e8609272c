"""Lines on two axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import compress

from conceptleak.findings.concepts import AuditedConcept
from conceptleak.report import words
from conceptleak.report.drawing import ranges
from conceptleak.report.drawing.charts import Chart, Curve, LineChart, tick_text, ticks
from conceptleak.report.drawing.scene import (
    Band,
    Box,
    Label,
    Line,
    Point,
    Scene,
    Shape,
    dot,
    fitted_apart,
    text_width,
)

# About as wide as one column of a paper.
_WIDTH, _HEIGHT = 350, 250
_LEFT, _BOTTOM = 58, 42
_MOST_MARKERS = 30
_FEWEST_JOINED_ROWS = 10


def draw(chart: Chart) -> Scene:
    """Any chart, as a scene."""
    return _lines(chart) if isinstance(chart, LineChart) else ranges.draw(chart)


def _lines(chart: LineChart) -> Scene:
    curves, x_marks = chart.curves, chart.x_marks
    xs, ys = zip(*(point for curve in curves for point in curve.points), strict=True)
    ys += tuple(end for curve in curves for ends in curve.band for end in ends)
    x_end, y_ticks = max(*xs, *x_marks) or 1, ticks(min(ys), max(ys))
    shapes, top = _key(curves)
    floor, right = top + _HEIGHT - _BOTTOM, _WIDTH - 16

    def place(x: float, y: float) -> Point:
        across = x / x_end
        up = (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
        return _LEFT + across * (right - _LEFT), floor - up * (floor - top)

    for tick in y_ticks:
        y = place(0, tick)[1]
        text = tick_text(tick, chart.is_percent)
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
        Label((_LEFT + right) / 2, floor + 33, chart.x_title, anchor="middle"),
        Label(7, (top + floor) / 2, chart.y_title, anchor="middle", upright=False),
    ]
    for curve in filter(lambda curve: curve.band, curves):
        lows, highs = (
            [place(x, ends[side]) for (x, _), ends in zip(curve.points, curve.band, strict=True)]
            for side in (0, 1)
        )
        shapes.append(Band([*lows, *reversed(highs)], curve.colour))
    for curve in reversed(curves):
        places = [place(*point) for point in curve.points]
        shapes.append(
            Line(_steps(places) if curve.stepped else places, curve.colour, 2, curve.dashed)
        )
        if curve.marked:
            marked = places if len(places) <= _MOST_MARKERS else [places[0], places[-1]]
            shapes += [dot(x, y, curve.colour, square=curve.is_square) for x, y in marked]
    return Scene(_WIDTH, top + _HEIGHT, chart.description, shapes)


def _steps(places: Sequence[Point]) -> list[Point]:
    corners = [places[0]]
    for x, y in places[1:]:
        corners += [(x, corners[-1][1]), (x, y)]
    return corners


def _key(curves: Sequence[Curve]) -> tuple[list[Shape], float]:
    """The legend, on as many lines as it takes, and the height below it."""
    shapes: list[Shape] = []
    x, y = 24.0, 9.0
    names = fitted_apart((curve.name for curve in curves), _WIDTH - 60)
    for curve in curves:
        name = names[curve.name]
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
