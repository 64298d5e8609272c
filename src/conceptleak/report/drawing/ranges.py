"""Values with their intervals, a line for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from conceptleak.report.drawing.charts import RangeChart, tick_text, ticks
from conceptleak.report.drawing.scene import (
    Label,
    Line,
    Scene,
    Shape,
    dot,
    fitted,
    fitted_apart,
    text_width,
)

# Narrow enough for a phone, or for one column of a paper.
_WIDTH, _LONGEST_NAME, _STEP = 360, 140, 19


def draw(chart: RangeChart) -> Scene:
    names = fitted_apart((row.name for row in chart.ranges), _LONGEST_NAME)
    left = max(map(text_width, names.values())) + 16
    right = _WIDTH - max(text_width(row.text) for row in chart.ranges) - 18
    values = [
        value
        for row in chart.ranges
        for value in (row.value, *(row.span or ()))
        if value is not None
    ]
    values += [] if chart.reference is None else [chart.reference]
    marks = ticks(min(values), max(values), most=4 if right - left > 190 else 3)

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
        ]
        if row.span:
            shapes.append(Line([(place(end), y) for end in row.span], row.colour, 3))
        if row.value is not None:
            shapes.append(dot(place(row.value), y, row.colour, 4, square=row.colour == "hard"))
        if row.text:
            shapes.append(Label(_WIDTH, y, row.text, "muted", "end"))
    floor = y + 14
    if chart.reference is not None:
        shapes.insert(0, Line([(place(chart.reference), at) for at in (0, floor)], dashed=True))
    texts = [(place(mark), tick_text(mark, chart.is_percent)) for mark in marks]
    shapes += scale(floor, texts, chart.title, _WIDTH)
    return Scene(_WIDTH, floor + 42, f"{chart.title}.", shapes)


def scale(
    y: float, marks: Sequence[tuple[float, str]], title: str, width: float
) -> Iterator[Shape]:
    """A horizontal axis, with its title kept within a drawing of that `width`."""
    left, right = marks[0][0], marks[-1][0]
    yield Line([(left, y), (right, y)])
    for x, text in marks:
        yield Line([(x, y), (x, y + 4)])
        yield Label(x, y + 14, text, "muted", "middle", 11)
    title = fitted(title, width)
    reach = text_width(title) / 2
    yield Label(max(reach, min((left + right) / 2, width - reach)), y + 32, title, anchor="middle")
