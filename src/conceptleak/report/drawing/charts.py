"""What a chart holds, apart from how it is drawn: as a scene, or on a matplotlib axis."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from conceptleak.report.drawing.scene import Point

# Colour and dashes, in turn. Blue and purple have square markers, so the first four differ
# by more than hue.
LOOKS = [("hard", False), ("leak", False), ("muted", True), ("third", True)]
LOOKS += [(colour, not dashed) for colour, dashed in LOOKS]
SQUARE = ("hard", "third")


@dataclass(frozen=True)
class Curve:
    """`band` holds a low and a high value for each point."""

    name: str
    points: Sequence[Point]
    colour: str
    dashed: bool = False
    stepped: bool = False
    marked: bool = True
    band: Sequence[tuple[float, float]] = ()


@dataclass(frozen=True)
class LineChart:
    """Its x axis starts at 0. Without `x_names`, round numbers mark it."""

    curves: Sequence[Curve]
    x_title: str
    y_title: str
    is_percent: bool = True
    x_names: Mapping[float, str] | None = None

    @property
    def x_marks(self) -> Mapping[float, str]:
        xs = [x for curve in self.curves for x, _ in curve.points]
        is_whole = all(isinstance(x, int) for x in xs)
        return self.x_names or {x: f"{x:g}" for x in ticks(0, max(xs), whole=is_whole)}


@dataclass(frozen=True)
class Range:
    """A value, and the `span` about it. A run of ranges with one `group` stands under its name."""

    name: str
    value: float | None
    span: tuple[float, float] | None = None
    colour: str = "hard"
    text: str = ""
    group: str = ""


@dataclass(frozen=True)
class RangeChart:
    """A line for each range, on one scale. `reference` is marked, as 0 is for differences."""

    ranges: Sequence[Range]
    title: str
    reference: float | None = None
    is_percent: bool = False


Chart: TypeAlias = LineChart | RangeChart


def bar(name: str, value: float, text: str, colour: str, start: float = 0.0) -> Range:
    """An amount, under its name."""
    return Range("", value, (start, value), colour, text, group=name)


def ticks(low: float, high: float, *, whole: bool = False, most: int = 5) -> list[float]:
    """Round numbers that enclose a range, in about `most` steps or fewer."""
    if high - low < 1e-9 * max(1, abs(low)):
        margin = 0.01 * max(1, abs(low))
        low, high = max(min(0.0, low), low - margin), high + margin
    rough = (high - low) / most
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.999)
    step = max(1.0, step) if whole else step
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [round(index * step, 12) for index in range(first, last + 1)]


def tick_text(value: float, is_percent: bool = False) -> str:
    return f"{100 * value:zg}%" if is_percent else f"{value:zg}"
