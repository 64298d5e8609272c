"""Shapes on a plane whose y runs downwards, in pixels. Colours are names from palette.css."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Literal, TypeAlias

from conceptleak.report.words import visible

FONTS = ("Arial", "Helvetica", "Liberation Sans")
TEXT_SIZE = 12.0
MARGIN = 12  # around a saved figure
BAND_OPACITY = 0.18
HEATS = tuple(f"heat-{level}" for level in range(1, 6))
# Arial's widths in ems, where they are not those of a digit or of the usual capital.
_WIDTHS = {
    0.222: "ijl'",
    0.278: " !,./:;I[\\]ft|",
    0.333: '()-`r{}"*²',
    0.5: "Jcksvxyz^",
    0.584: "+<=>~",
    0.611: "FTZ",
    0.722: "CDHNRUw",
    0.778: "GOQ",
    0.833: "Mm",
    0.889: "%",
    0.98: "W@",
}
_BOLD = 1.07

Point: TypeAlias = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Box:
    x: float
    y: float
    width: float
    height: float
    fill: str | None = None
    stroke: str | None = None
    radius: float = 0
    dashed: bool = False
    part: str | None = None  # by which the page's styles and script find it


@dataclass(frozen=True, slots=True)
class Line:
    """With a `fill`, it is a translucent polygon."""

    points: Sequence[Point]
    stroke: str | None = "line"
    width: float = 1
    dashed: bool = False
    part: str | None = None
    fill: str | None = None


@dataclass(frozen=True, slots=True)
class Label:
    """Text whose middle lies at the height `y`."""

    x: float
    y: float
    text: str
    colour: str = "ink"
    anchor: Literal["start", "middle", "end"] = "start"
    bold: bool = False
    upright: bool = True  # if not, it reads from bottom to top
    part: str | None = None

    @property
    def width(self) -> float:
        return text_width(self.text) * (_BOLD if self.bold else 1)

    @property
    def baseline(self) -> Point:
        drop = 0.35 * TEXT_SIZE
        return (self.x, self.y + drop) if self.upright else (self.x + drop, self.y)


@dataclass(frozen=True, slots=True)
class Group:
    """Shapes moved down by `y`. The link and attributes matter only on a page."""

    shapes: Sequence[Shape]
    y: float = 0
    link: str | None = None
    attributes: Mapping[str, object] = field(default_factory=dict)


Shape: TypeAlias = Box | Line | Label | Group


@dataclass(frozen=True)
class Scene:
    width: float
    height: float
    description: str
    shapes: Sequence[Shape]


def stacked(*scenes: Scene, gap: float = 12) -> Scene:
    groups, y = [], 0.0
    for scene in scenes:
        groups.append(Group(scene.shapes, y))
        y += scene.height + gap
    description = " ".join(scene.description for scene in scenes if scene.description)
    return Scene(max(scene.width for scene in scenes), y - gap, description, groups)


def heat(value: float, largest: float) -> str | None:
    """The shade for a value between 0 (none) and `largest`."""
    if value <= 0 or largest <= 0:
        return None
    return HEATS[min(len(HEATS), math.ceil(len(HEATS) * value / largest)) - 1]


def text_width(text: str) -> float:
    """The width of `text` in Arial. No font is consulted: in any other, it is drawn as wide."""
    return TEXT_SIZE * sum(map(_character_width, visible(text)))


@cache
def _character_width(character: str) -> float:
    if unicodedata.category(character) in ("Mn", "Cf"):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF" or character == "…":
        return 1.0
    letter = unicodedata.normalize("NFD", character)[0]
    usual = 0.68 if letter.isupper() else 0.556
    return next((width for width, letters in _WIDTHS.items() if letter in letters), usual)


def fitted(text: str, room: float) -> str:
    """`text` in `room` pixels. The middle is cut out, since names tend to differ at their ends."""
    short, half = text, min(len(text), int(room)) // 2
    while half > 1 and text_width(short) > room:
        half -= 1
        short = f"{text[:half]}…{text[-half:]}"
    return short


def fitted_apart(texts: Iterable[str], room: float) -> dict[str, str]:
    """Each text as `fitted`. Those that would be alike are numbered."""
    short = {text: fitted(text, room) for text in texts}
    n_alike = Counter(short.values())
    return {
        text: fitted(f"{text} ({at})", room) if n_alike[own] > 1 else own
        for at, (text, own) in enumerate(short.items(), start=1)
    }


def asset(name: str) -> str:
    return (files("conceptleak.report") / "assets" / name).read_text(encoding="utf-8")


@cache
def print_colours() -> dict[str, str]:
    light = asset("palette.css").partition("@media")[0]
    return dict(re.findall(r"--([\w-]+): (#\w+);", light))
