"""Pictures of amounts: leakage against its ceiling, scores by class, accuracy by path, purity."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from conceptleak.findings.audit import AuditResult
from conceptleak.findings.comparison import ComparedAudit, Comparison
from conceptleak.findings.evaluation import Evaluation
from conceptleak.findings.model import ModelDescription, SplitRows
from conceptleak.findings.tree import ScoreSplit
from conceptleak.report import audit_text, model_text, words
from conceptleak.report.drawing.curves import ticks
from conceptleak.report.drawing.scene import (
    HEATS,
    Box,
    Boxes,
    Group,
    Label,
    Line,
    Scene,
    Shape,
    dot,
    fitted,
    heat,
    text_width,
)

_GAUGE_WIDTH, _GAUGE_HEIGHT = 400, 30
_MOST_NUMBERED_CELLS = 20
_MOST_PATHS = 30


def gauge(audit: AuditResult) -> Scene:
    """The leakage, and the part of it that is certified, within the most that could leak."""
    leakage = audit.leakage
    estimate, ceiling = leakage.bits or 0.0, leakage.ceiling_bits or 0.0
    confidence = words.percent(leakage.confidence, 0)
    parts = [
        ("Leakage", "the best estimate", words.bits(estimate), _estimate_colour(audit)),
        ("At least", f"with {confidence} confidence", words.bits(leakage.lower_bits or 0), "leak"),
        ("Ceiling", "the most that could leak", words.bits(ceiling), "faint"),
    ]
    per_bit = _GAUGE_WIDTH / (max(ceiling, estimate) or 1)
    return _keyed_bar(list(_amount(audit, 0, 0, per_bit, _GAUGE_HEIGHT)), parts)


def leaky_rows(model: ModelDescription) -> Scene:
    """The share of a model's training rows that meet a leaky split."""
    share = model_text.leaky_share(model)
    parts = [
        ("Leaky", "rows that meet a leaky split", words.percent(share, 0), "leak-soft"),
        ("Hard", "rows decided by concepts alone", words.percent(1 - share, 0), "faint"),
    ]
    return _keyed_bar([Box(0, 0, _GAUGE_WIDTH * share, _GAUGE_HEIGHT, "leak-soft")], parts)


def _keyed_bar(filling: Sequence[Box], parts: Sequence[tuple[str, str, str, str]]) -> Scene:
    shapes: list[Shape] = [Box(0, 0, _GAUGE_WIDTH, _GAUGE_HEIGHT, "faint"), *filling]
    y = _GAUGE_HEIGHT - 1
    for name, meaning, value, colour in parts:
        y += 23
        shapes += [
            Box(0, y - 6, 12, 12, colour, radius=2),
            Label(20, y, name, size=14, bold=True),
            Label(92, y, meaning, "muted", size=13),
            Label(_GAUGE_WIDTH, y, value, anchor="end", size=14, bold=True),
        ]
    description = " ".join(f"{name}: {value}." for name, _, value, _ in parts)
    return Scene(_GAUGE_WIDTH, y + 12, description, shapes)


def _estimate_colour(audit: AuditResult | ComparedAudit) -> str:
    return "leak-soft" if audit.verdict == "leak" else "line"


def _amount(
    audit: AuditResult | ComparedAudit, x: float, y: float, per_bit: float, height: float
) -> Iterator[Box]:
    leakage = audit.leakage
    for value, colour in ((leakage.bits, _estimate_colour(audit)), (leakage.lower_bits, "leak")):
        if value:
            yield Box(x, y, max(1.5, per_bit * value), height, colour)


def gauges(comparison: Comparison) -> Scene:
    """Several audits on one scale."""
    audits, span, step = comparison.audits, 420, 30
    left = min(240, max(text_width(audit.name, 13) for audit in audits)) + 14
    amounts = [max(audit.leakage.bits or 0, audit.leakage.ceiling_bits or 0) for audit in audits]
    marks = ticks(0, max(amounts))
    per_bit = span / marks[-1]
    shapes: list[Shape] = []
    x = left
    for name, colour in (("lower bound", "leak"), ("estimate", "leak-soft"), ("ceiling", "faint")):
        shapes += [Box(x, 2, 12, 12, colour, radius=2), Label(x + 18, 8, name, "muted")]
        x += text_width(name) + 38
    for line, audit in enumerate(audits):
        y, verdict = 28 + step * line, audit_text.VERDICTS[audit.verdict]
        shapes.append(Label(left - 12, y + 10, fitted(audit.name, 240, 13), "ink", "end", 13))
        if audit.leakage.bits is not None:
            shapes.append(Box(left, y, per_bit * (audit.leakage.ceiling_bits or 0), 20, "faint"))
            shapes += _amount(audit, left, y, per_bit, 20)
            verdict = f"{words.bits(audit.leakage.bits)}, {verdict.lower()}"
        shapes.append(Label(left + span + 12, y + 10, verdict, size=13))
    floor = 28 + step * len(audits)
    shapes += _scale(
        floor, [(left + per_bit * mark, f"{mark:g}") for mark in marks], "Leakage, bits"
    )
    return Scene(left + span + 170, floor + 42, "Each audit's leakage and ceiling.", shapes)


def _scale(y: float, marks: Sequence[tuple[float, str]], title: str) -> Iterator[Shape]:
    left, right = marks[0][0], marks[-1][0]
    yield Line([(left, y), (right, y)])
    for x, text in marks:
        yield Line([(x, y), (x, y + 4)])
        yield Label(x, y + 14, text, "muted", "middle", 11)
    yield Label((left + right) / 2, y + 32, fitted(title, right - left), anchor="middle")


def distribution(split: ScoreSplit | SplitRows, classes: Sequence[Any], threshold: str) -> Scene:
    """A histogram of the carrier's score for each class, coloured by side of the threshold."""
    histogram, width, top = split.histogram, 480, 24
    edges, by_class = histogram.edges, histogram.counts
    names = [fitted(words.class_name(classes[index]), 150) for index in histogram.classes]
    left, right = max(52, *(text_width(name, 13) for name in names)) + 12, width - 24
    bin_width = (right - left) / (len(edges) - 1)
    strip = max(36, min(80, 240 // len(by_class)))
    cut = left + bin_width * _position(edges, split.threshold)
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
    caption = f"threshold {threshold}"
    reach = text_width(caption) / 2 + 4
    shapes += [
        *(Boxes(places, colour) for colour, places in sides.items()),
        Line([(cut, top - 6), (cut, floor)], "ink", 1.5, dashed=True),
        Label(max(reach, min(cut, width - reach)), 8, caption, anchor="middle"),
        *_scale(floor, marks, split.score_name),
    ]
    return Scene(width, floor + 42, f"{split.score_name} by class, with its {caption}.", shapes)


def _position(edges: Sequence[float], value: float) -> float:
    """How many bins from the left a value lies. Bins are drawn equally wide, whatever they span."""
    at = min(max(bisect_right(edges, value) - 1, 0), len(edges) - 2)
    span = edges[at + 1] - edges[at]
    return at + (min(1.0, max(0.0, (value - edges[at]) / span)) if span else 0.5)


def accuracy_by_path(evaluation: Evaluation) -> Scene:
    """Hard and mixed accuracy overall, and on the paths where they differ by the most rows."""
    changes = [
        (path.n_rows * abs(mixed - hard), (f"Path {path.id}", hard, mixed))
        for path in evaluation.paths
        if (hard := path.hard_accuracy) is not None and (mixed := path.mixed_accuracy) is not None
    ]
    changes.sort(key=lambda change: -change[0])
    lines = [("All rows", evaluation.hard.accuracy, evaluation.mixed.accuracy)]
    lines += [line for n_changed, line in changes[:_MOST_PATHS] if n_changed]
    left, span, step = 80, 380, 18
    shapes: list[Shape] = [
        *(dot(left + 4, 8, "hard", 4, square=True), Label(left + 14, 8, "Hard CBM")),
        *(dot(left + 104, 8, "leak", 4), Label(left + 114, 8, "Mixed tree")),
    ]
    for line, (name, hard, mixed) in enumerate(lines):
        y, start, end = 34 + step * line, left + span * hard, left + span * mixed
        shapes += [
            Label(left - 10, y, name, anchor="end", bold=line == 0),
            Line([(left, y), (left + span, y)], "faint"),
            Line([(start, y), (end, y)], width=2),
            dot(start, y, "hard", 4, square=True),
            dot(end, y, "leak", 4),
            Label(left + span + 50, y, words.points(mixed - hard), "muted", "end"),
        ]
    floor = 30 + step * len(lines)
    marks = [(left + span * step / 4, words.percent(step / 4, 0)) for step in range(5)]
    shapes += _scale(floor, marks, "Accuracy")
    return Scene(left + span + 56, floor + 42, "Hard and mixed accuracy, path by path.", shapes)


def purity(names: Sequence[str], matrix: Sequence[Sequence[float | None]]) -> Scene:
    """How well each score (a row) predicts each true concept (a column), shaded from AUC 0.5."""
    numbered = len(names) <= _MOST_NUMBERED_CELLS
    cell = 34 if numbered else max(8, min(20, 900 // len(names)))
    size = min(12, cell)
    labels = [fitted(name, 16 * size, size) for name in names]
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
