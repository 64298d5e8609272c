"""Charts as scenes, narrow enough for a phone or for one column of a paper."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from conceptleak.report.drawing.charts import SQUARE, Chart, LineChart, RangeChart, tick_text, ticks
from conceptleak.report.drawing.scene import (
    Box,
    Label,
    Line,
    Point,
    Scene,
    Shape,
    fitted,
    fitted_apart,
    text_width,
)

_WIDTH, _STEP, _AXIS_HEIGHT = 360, 19, 42
_LONGEST_NAME, _MOST_MARKERS = 140, 30


def draw(chart: Chart) -> Scene:
    return _lines(chart) if isinstance(chart, LineChart) else _ranges(chart)


def _ranges(chart: RangeChart) -> Scene:
    names = fitted_apart((row.name for row in chart.ranges), _LONGEST_NAME)
    left = max(map(text_width, names.values())) + 16
    right = _WIDTH - max(text_width(row.text) for row in chart.ranges) - 20
    values = [chart.reference, *(x for row in chart.ranges for x in (row.value, *(row.span or ())))]
    known = [value for value in values if value is not None]
    marks = ticks(min(known), max(known), most=5 if right - left > 240 else 3)

    def place(value: float) -> float:
        return left + (right - left) * (value - marks[0]) / (marks[-1] - marks[0])

    shapes: list[Shape] = []
    y, group = 10 - _STEP, ""
    for row in chart.ranges:
        if row.group != group:
            y, group = y + _STEP + 4 * bool(shapes), row.group
            shapes.append(Label(0, y, fitted(group, 0.9 * _WIDTH), bold=True))
        y += _STEP
        shapes += [
            Label(left - 12, y, names[row.name], anchor="end"),
            Line([(left, y), (right, y)], "faint"),
            Label(_WIDTH, y, row.text, anchor="end"),
        ]
        if row.span:
            shapes.append(Line([(place(end), y) for end in row.span], row.colour, 4))
        if row.value is not None:
            shapes.append(_marker(place(row.value), y, row.colour, 5))
    floor = y + 14
    if chart.reference is not None:
        shapes.insert(0, Line([(place(chart.reference), at) for at in (0, floor)], dashed=True))
    shapes += _axis(floor, [(place(x), tick_text(x, chart.is_percent)) for x in marks], chart.title)
    said = (
        f"{row.group} {row.name}".strip() + f": {row.text}." for row in chart.ranges if row.text
    )
    return Scene(_WIDTH, floor + _AXIS_HEIGHT, " ".join([f"{chart.title}.", *said]), shapes)


def _lines(chart: LineChart) -> Scene:
    curves, x_marks = chart.curves, chart.x_marks
    xs, ys = zip(*(point for curve in curves for point in curve.points), strict=True)
    ys += tuple(end for curve in curves for ends in curve.band for end in ends)
    x_end, y_ticks = max(*xs, *x_marks) or 1, ticks(min(ys), max(ys))
    left, right, top = 66, _WIDTH - 24, _STEP * len(curves) + 10
    floor = top + 180

    def place(x: float, y: float) -> Point:
        up = (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
        return left + x / x_end * (right - left), floor - up * (floor - top)

    shapes: list[Shape] = [
        Label(7, (top + floor) / 2, chart.y_title, anchor="middle", upright=False),
        *_axis(floor, [(place(x, 0)[0], text) for x, text in x_marks.items()], chart.x_title),
    ]
    for tick in y_ticks:
        y = place(0, tick)[1]
        shapes.append(Line([(left, y), (right, y)], "faint"))
        shapes.append(Label(left - 7, y, tick_text(tick, chart.is_percent), "muted", "end"))
    names = fitted_apart((curve.name for curve in curves), _WIDTH - left - 30)
    for at, curve in reversed(list(enumerate(curves))):
        if curve.band:
            ends = [(x, *band) for (x, _), band in zip(curve.points, curve.band, strict=True)]
            around = [(x, low) for x, low, _ in ends] + [(x, high) for x, _, high in ends[::-1]]
            shapes.append(Line([place(*point) for point in around], None, fill=curve.colour))
        line = places = [place(*point) for point in curve.points]
        if curve.stepped:
            line = places[:1] + [p for (_, y), to in pairwise(places) for p in ((to[0], y), to)]
        key = 9 + _STEP * at
        shapes.append(Label(left + 30, key, names[curve.name]))
        for points in (line, [(left, key), (left + 24, key)]):
            shapes.append(Line(points, curve.colour, 2, curve.dashed))
        if curve.marked and len(places) <= _MOST_MARKERS:
            shapes += [_marker(x, y, curve.colour, 3) for x, y in [*places, (left + 12, key)]]
    return Scene(_WIDTH, floor + _AXIS_HEIGHT, f"{chart.y_title}, by {chart.x_title}.", shapes)


def _marker(x: float, y: float, colour: str, radius: float) -> Box:
    corner = 0 if colour in SQUARE else radius
    return Box(x - radius, y - radius, 2 * radius, 2 * radius, colour, radius=corner)


def _axis(y: float, marks: Sequence[tuple[float, str]], title: str) -> Iterator[Shape]:
    """A horizontal axis, with its title kept within the drawing."""
    left, right, title = marks[0][0], marks[-1][0], fitted(title, _WIDTH)
    yield Line([(left, y), (right, y)])
    for x, text in marks:
        yield from (Line([(x, y), (x, y + 4)]), Label(x, y + 14, text, "muted", "middle"))
    middle = min((left + right) / 2, _WIDTH - text_width(title) / 2)
    yield Label(max(middle, text_width(title) / 2), y + 32, title, anchor="middle")
