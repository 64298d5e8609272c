"""Pictures of amounts: the first screen's bars, scores by class, and purity."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from conceptleak.findings.audit import AuditRecord
from conceptleak.findings.head import HeadFindings
from conceptleak.findings.model import ModelRecord
from conceptleak.findings.tree import Histogram
from conceptleak.report import answers, audit_text, model_text, words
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
    fitted_apart,
    heat,
    text_width,
)
from conceptleak.report.metrics import METRICS

_BAR_WIDTH, _BAR_HEIGHT = 380, 26
_MOST_NUMBERED_CELLS = 20


@dataclass(frozen=True)
class _Part:
    """A stretch of a bar that runs from 0 to 1, with its line in the key."""

    name: str
    meaning: str
    value: str
    colour: str
    start: float
    end: float


def lead_picture(audit: AuditRecord) -> Scene | None:
    """The leading answer as a bar."""
    topic, head, meaning = answers.lead(audit).topic, audit.head, audit.meaning
    if topic == "reliance" and head:
        return performance(head)
    if topic == "meaning" and meaning and meaning.named_share:
        names = ("Named", "follows its own concept"), ("Unnamed", "follows the label")
        return _two_shares(meaning.named_share.estimate, *names)
    if topic == "as_shown" and head and head.as_shown is not None:
        names = ("As shown", "decisions that stay"), ("Hidden", "rest on degrees of the scores")
        return _two_shares(head.as_shown, *names)
    return gauge(audit) if topic == "leakage" and audit_text.has_paths(audit) else None


def performance(head: HeadFindings) -> Scene:
    """The leading metric, split into what the concepts give and what leakage gives."""
    metric, figures = METRICS[head.leading_metric], head.leading
    swapped, reliance = figures.swapped or 0.0, figures.reliance or 0.0
    start = min(swapped, 0.5 if head.leading_metric == "auc" else 0.0)
    start = 0.0 if 0 < start < 0.5 else start
    middle, end = ((value - start) / (1 - start) for value in (swapped, figures.value))
    parts = [
        _Part(
            "Concepts", f"{metric.name} that they explain", metric.rough(swapped), "hard", 0, middle
        ),
        _Part("Leakage", "what it adds", metric.amount(reliance), "leak-soft", middle, end),
    ]
    return _keyed_bar(parts, (metric.rough(start), metric.rough(1)))


def gauge(audit: AuditRecord) -> Scene:
    """The leakage, and its lower bound, within the most that could leak."""
    leakage = audit.leakage
    estimate, ceiling, bound = (
        bits or 0.0 for bits in (leakage.bits, leakage.ceiling_bits, leakage.lower_bits)
    )
    whole, colour = max(ceiling, estimate) or 1, "leak-soft" if audit.verdict == "leak" else "line"
    names = ("At least", f"with {words.percent(leakage.confidence, 0)} confidence")
    if audit.basis == "model_based":
        names = ("Cautious", "lower, but no guarantee")
    parts = [
        _Part("Leakage", "the best estimate", words.bits(estimate), colour, 0, estimate / whole),
        _Part(*names, words.bits(bound), "leak", 0, bound / whole),
        _Part("Ceiling", "the most that could leak", words.bits(ceiling), "faint", 0, 0),
    ]
    return _keyed_bar([part for part in parts if part.colour != "leak" or bound])


def leaky_rows(model: ModelRecord) -> Scene:
    """The share of a model's training rows that meet a leaky split."""
    names = ("Hard", "rows decided by concepts alone"), ("Leaky", "rows that meet a leaky split")
    return _two_shares(1 - model_text.leaky_share(model), *names)


def _two_shares(share: float, sound: tuple[str, str], leaky: tuple[str, str]) -> Scene:
    return _keyed_bar(
        [
            _Part(*sound, words.share(share), "hard", 0, share),
            _Part(*leaky, words.share(1 - share), "leak-soft", share, 1),
        ]
    )


def _keyed_bar(parts: Sequence[_Part], ends: Sequence[str] = ()) -> Scene:
    shapes: list[Shape] = [Box(0, 0, _BAR_WIDTH, _BAR_HEIGHT, "faint")]
    shapes += [
        Box(
            _BAR_WIDTH * part.start,
            0,
            max(1.5, _BAR_WIDTH * (part.end - part.start)),
            _BAR_HEIGHT,
            part.colour,
        )
        for part in parts
        if part.end > part.start
    ]
    y = _BAR_HEIGHT - 3
    if ends:
        y += 12
        shapes.append(Label(0, y, ends[0], "muted", size=11))
        shapes.append(Label(_BAR_WIDTH, y, ends[1], "muted", "end", 11))
    for part in parts:
        y += 22
        shapes += [
            Box(0, y - 6, 12, 12, part.colour, radius=2),
            Label(20, y, part.name, size=14, bold=True),
            Label(96, y, part.meaning, "muted", size=13),
            Label(_BAR_WIDTH, y, part.value, anchor="end", size=14, bold=True),
        ]
    description = " ".join(f"{part.name}: {part.value}." for part in parts)
    return Scene(_BAR_WIDTH, y + 10, description, shapes)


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
