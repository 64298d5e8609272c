"""Pictures of amounts: the first screen's bars, scores by class, and purity."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from conceptleak.findings.model import ModelRecord
from conceptleak.findings.tree import Histogram
from conceptleak.report import words
from conceptleak.report.drawing.ranges import scale
from conceptleak.report.drawing.scene import (
    HEATS,
    Box,
    Boxes,
    Group,
    Label,
    Line,
    Scene,
    Shape,
    fitted,
    fitted_apart,
    heat,
    text_width,
)

_BAR_WIDTH, _BAR_STEP = 340, 40
_MOST_NUMBERED_CELLS = 20


@dataclass(frozen=True)
class Bar:
    """`length` is a share of the drawing's width."""

    name: str
    length: float
    text: str
    colour: str


def amounts(title: str, bars: Sequence[Bar]) -> Scene:
    """Each bar under its name and its figure."""
    shapes: list[Shape] = [
        Label(0, 8, fitted(title, 0.9 * _BAR_WIDTH, 13), "muted", size=13, bold=True)
    ]
    for at, bar in enumerate(bars):
        y, length = 32 + _BAR_STEP * at, _BAR_WIDTH * min(1.0, max(0.005, bar.length))
        name = fitted(bar.name, _BAR_WIDTH - text_width(bar.text, 15) - 12, 13)
        shapes += [
            Label(0, y, name, size=13),
            Label(_BAR_WIDTH, y, bar.text, anchor="end", size=14, bold=True),
            Box(0, y + 10, _BAR_WIDTH, 12, "faint", radius=2),
            Box(0, y + 10, length, 12, bar.colour, radius=2),
        ]
    description = " ".join([f"{title}.", *(f"{bar.name}: {bar.text}." for bar in bars)])
    return Scene(_BAR_WIDTH, 16 + _BAR_STEP * len(bars), description, shapes)


def leaky_rows(model: ModelRecord) -> Scene:
    share = sum(path.n_rows for path in model.paths if path.use != "hard") / model.nodes[0].n_rows
    is_admitted = any(path.use == "head" for path in model.paths)
    hard = Bar("Decided by hard rules", 1 - share, words.share(1 - share), "hard")
    name = "Go to your head" if is_admitted else "Meet a sub-tree"
    return amounts("Training rows", [hard, Bar(name, share, words.share(share), "leak-soft")])


def distribution(
    histogram: Histogram, classes: Sequence[Any], score: str, threshold: float, spelt: str
) -> Scene:
    """A histogram of a score for each class, coloured by side of the threshold."""
    edges, by_class, width, top = histogram.edges, histogram.counts, 420, 24
    whole = [words.class_name(classes[index]) for index in histogram.classes]
    names = list(map(fitted_apart(whole, 120).__getitem__, whole))
    left, right = max(52, *(text_width(name, 13) for name in names)) + 12, width - 28
    bin_width = (right - left) / (len(edges) - 1)
    strip = max(36, min(80, 240 // len(by_class)))
    cut = left + bin_width * _position(edges, threshold)
    sides: dict[str, list[tuple[float, float, float, float]]] = defaultdict(list)
    shapes: list[Shape] = []
    for line, (name, counts) in enumerate(zip(names, by_class, strict=True)):
        floor, tallest = top + strip * (line + 1), max(counts)
        shapes += [
            Line([(left, floor), (right, floor)], "faint"),
            Label(left - 10, floor - 22, name, anchor="end", bold=True),
            Label(left - 10, floor - 8, words.counted(sum(counts), "row"), "muted", "end", 10),
        ]
        for at, n_rows in enumerate(counts):
            x, height = left + at * bin_width, max(1, (strip - 6) * n_rows / (tallest or 1))
            end = x + bin_width - 1
            for colour, low, high in (("hard", x, min(end, cut)), ("leak-soft", max(x, cut), end)):
                if n_rows and high > low:
                    sides[colour].append((low, floor - height, high - low, height))
    floor = top + strip * len(by_class) + 4
    shown = sorted({round(step * (len(edges) - 1) / 4) for step in range(5)})
    marks = [(left + at * bin_width, words.score(edges[at])) for at in shown]
    caption = f"threshold {spelt}"
    reach = text_width(caption) / 2 + 4
    shapes += [
        *(Boxes(places, colour) for colour, places in sides.items()),
        Line([(cut, top - 6), (cut, floor)], "ink", 1.5, dashed=True),
        Label(max(reach, min(cut, width - reach)), 8, caption, anchor="middle"),
        *scale(floor, marks, score, width),
    ]
    return Scene(width, floor + 42, f"{score} by class, with its {caption}.", shapes)


def _position(edges: Sequence[float], value: float) -> float:
    """How many bins from the left a value lies. Bins are drawn equally wide, whatever they span."""
    at = min(max(bisect_right(edges, value) - 1, 0), len(edges) - 2)
    span = edges[at + 1] - edges[at]
    return at + (min(1.0, max(0.0, (value - edges[at]) / span)) if span else 0.5)


def purity(names: Sequence[str], matrix: Sequence[Sequence[float | None]]) -> Scene:
    """How well each score (a row) predicts each true concept (a column), shaded from AUC 0.5."""
    numbered = len(names) <= _MOST_NUMBERED_CELLS
    cell = 34 if numbered else max(8, min(20, 900 // len(names)))
    size = min(12, cell)
    labels = list(map(fitted_apart(names, 16 * size, size).__getitem__, names))
    edge = max(text_width(label, size) for label in labels) + 26
    end = edge + cell * len(names)
    shades: dict[str, list[tuple[float, float, float, float]]] = defaultdict(list)
    texts: list[Shape] = []
    for row, values in enumerate(matrix):
        middle = edge + cell * (row + 0.5)
        texts.append(Label(edge - 5, middle, labels[row], anchor="end", size=size))
        texts.append(Label(middle, edge - 5, labels[row], size=size, upright=False))
        for column, value in enumerate(values):
            x, y = edge + cell * column, edge + cell * row
            shade = (
                "faint"
                if row == column
                else heat(abs((0.5 if value is None else value) - 0.5), 0.5)
            )
            if shade:
                shades[shade].append((x, y, cell - 1, cell - 1))
            if numbered:
                texts.append(
                    Label(x + cell / 2, middle, words.decimal(value, 2), "ink", "middle", 11)
                )
    key: list[Shape] = [
        Box(edge + 56 + 16 * at, 0, 16, 12, shade) for at, shade in enumerate(HEATS)
    ]
    key += [Label(edge, 6, "AUC 0.5", "muted"), Label(edge + 142, 6, "1 or 0", "muted")]
    shapes = [
        *(Boxes(places, colour) for colour, places in shades.items()),
        *texts,
        Label((edge + end) / 2, 7, "True concept", "muted", "middle", bold=True),
        Label(7, (edge + end) / 2, "Score", "muted", "middle", bold=True, upright=False),
        Group(key, y=end + 10),
    ]
    return Scene(max(end, edge + 180), end + 26, "The purity matrix, as a heat map.", shapes)
