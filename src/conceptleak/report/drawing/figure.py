"""Scenes as PDF and PNG, through matplotlib."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from typing import Literal

import matplotlib
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from conceptleak.data.errors import InputError
from conceptleak.report.drawing.scene import (
    BAND_OPACITY,
    FONTS,
    Band,
    Box,
    Boxes,
    Group,
    Label,
    Line,
    Scene,
    Shape,
    print_colours,
)
from conceptleak.report.drawing.svg import MARGIN
from conceptleak.report.words import visible

_PIXELS_PER_INCH = 96
_POINTS_PER_PIXEL = 72 / _PIXELS_PER_INCH
_PRINT_DPI = 300
_LONGEST_PNG_SIDE = 32_000
_DASHES = (0, (4, 3))
_ALIGNMENTS: dict[str, Literal["left", "center", "right"]] = {
    "start": "left",
    "middle": "center",
    "end": "right",
}
# matplotlib's own font is wider than the layout allows for, by about this much.
_FALLBACK_FONT, _FALLBACK_SHRINK = "DejaVu Sans", 0.86


def to_bytes(scene: Scene, file_format: str, creator: str) -> bytes:
    """The same bytes for the same scene, whatever the user's matplotlib settings."""
    width, height = scene.width + 2 * MARGIN, scene.height + 2 * MARGIN
    dpi = min(_PRINT_DPI, int(_PIXELS_PER_INCH * _LONGEST_PNG_SIDE / max(width, height)))
    if file_format == "png" and dpi < _PIXELS_PER_INCH:
        raise InputError(
            f"This drawing is {height:,.0f} pixels tall, which is too much for a PNG.\n"
            "Save it as .html, .svg or .pdf, prune the model, or draw one path alone."
        )
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams["pdf.fonttype"] = 42  # publishers refuse Type 3 fonts
        figure = Figure(figsize=(width / _PIXELS_PER_INCH, height / _PIXELS_PER_INCH))
        place = Affine2D().translate(MARGIN, MARGIN).scale(1 / width, -1 / height).translate(0, 1)
        transform, painter = place + figure.transFigure, _Painter()
        for order, artist in enumerate(painter.artists(scene.shapes, 0)):
            artist.set_transform(transform)
            artist.set_zorder(order)
            figure.add_artist(artist)
        buffer = io.BytesIO()
        metadata = {"Software": creator} if file_format == "png" else {"CreationDate": None}
        figure.savefig(
            buffer, format=file_format, dpi=max(dpi, 72), metadata=metadata | {"Creator": creator}
        )
    return buffer.getvalue()


class _Painter:
    def __init__(self) -> None:
        installed = set(font_manager.get_font_names())
        usual = [font for font in FONTS if font in installed][:1]
        self._fonts = [*usual, _FALLBACK_FONT]
        self._text_scale = 1 if usual else _FALLBACK_SHRINK
        self._colours = print_colours()

    def artists(self, shapes: Iterable[Shape], down: float) -> Iterator[Artist]:
        for shape in shapes:
            match shape:
                case Group():
                    yield from self.artists(shape.shapes, down + shape.y)
                case Box() if shape.fill or shape.stroke:
                    yield self._box(shape, down)
                case Boxes():
                    corners = [
                        [(x, top := y + down), (x + w, top), (x + w, top + h), (x, top + h)]
                        for x, y, w, h in shape.places
                    ]
                    yield PolyCollection(corners, color=self._colours[shape.fill], linewidths=0)
                case Band():
                    outline = [(x, y + down) for x, y in shape.points]
                    colour = self._colours[shape.fill]
                    yield PolyCollection([outline], color=colour, alpha=BAND_OPACITY, linewidths=0)
                case Line():
                    yield self._line(shape, down)
                case Label():
                    yield self._label(shape, down)

    def _box(self, box: Box, down: float) -> Artist:
        radius = min(box.radius, box.width / 2, box.height / 2)
        return FancyBboxPatch(
            (box.x, box.y + down),
            box.width,
            box.height,
            boxstyle=f"round,pad=0,rounding_size={radius}",
            facecolor=self._colours[box.fill] if box.fill else "none",
            edgecolor=self._colours[box.stroke] if box.stroke else "none",
            linewidth=_POINTS_PER_PIXEL,
            linestyle=_DASHES if box.dashed else "solid",
        )

    def _line(self, line: Line, down: float) -> Artist:
        return Line2D(
            [x for x, _ in line.points],
            [y + down for _, y in line.points],
            color=self._colours[line.stroke],
            linewidth=line.width * _POINTS_PER_PIXEL,
            linestyle=_DASHES if line.dashed else "solid",
            solid_capstyle="butt",
        )

    def _label(self, label: Label, down: float) -> Artist:
        x, y = label.baseline
        text, weight = visible(label.text), "bold" if label.bold else "normal"
        font = font_manager.FontProperties(family=self._fonts, weight=weight, size=label.size)
        width = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        font.set_size(
            label.size * _POINTS_PER_PIXEL * min(self._text_scale, label.width / (width or 1))
        )
        return Text(
            x,
            y + down,
            text,
            color=self._colours[label.colour],
            horizontalalignment=_ALIGNMENTS[label.anchor],
            rotation=0 if label.upright else 90,
            rotation_mode="anchor",
            parse_math=False,
            fontproperties=font,
        )
