"""Scenes as PDF and PNG, through matplotlib."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator

import matplotlib
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, get_font_names
from matplotlib.patches import FancyBboxPatch, Patch, Polygon
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from conceptleak.data.errors import InputError
from conceptleak.report.drawing.scene import (
    BAND_OPACITY,
    FONTS,
    MARGIN,
    TEXT_SIZE,
    Box,
    Group,
    Label,
    Line,
    Scene,
    Shape,
    print_colours,
)
from conceptleak.report.words import visible

_PIXELS_PER_INCH = 96
_POINTS_PER_PIXEL = 72 / _PIXELS_PER_INCH
_PRINT_DPI = 300
_LONGEST_PNG_SIDE = 32_000
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}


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
        fonts = [font for font in (*FONTS, "DejaVu Sans") if font in get_font_names()]
        for artist in _artists(scene.shapes, fonts):
            artist.set(transform=place + figure.transFigure, zorder=1)
            figure.add_artist(artist)
        buffer = io.BytesIO()
        metadata = {"Software": creator} if file_format == "png" else {"CreationDate": None}
        figure.savefig(
            buffer, format=file_format, dpi=max(dpi, 72), metadata=metadata | {"Creator": creator}
        )
    return buffer.getvalue()


def _artists(shapes: Iterable[Shape], fonts: list[str], down: float = 0) -> Iterator[Artist]:
    for shape in shapes:
        if isinstance(shape, Group):
            yield from _artists(shape.shapes, fonts, down + shape.y)
        elif isinstance(shape, Label):
            yield _label(shape, fonts, down)
        else:
            yield _patch(shape, down)


def _patch(shape: Box | Line, down: float) -> Artist:
    patch: Patch
    if isinstance(shape, Box):
        style = f"round,pad=0,rounding_size={shape.radius}"
        patch = FancyBboxPatch((shape.x, shape.y + down), shape.width, shape.height, style)
    else:
        points = [(x, y + down) for x, y in shape.points]
        patch = Polygon(points, closed=False, alpha=BAND_OPACITY if shape.fill else 1)
    patch.set(
        facecolor=print_colours().get(shape.fill or "", "none"),
        edgecolor=print_colours().get(shape.stroke or "", "none"),
        linewidth=_POINTS_PER_PIXEL * (shape.width if isinstance(shape, Line) else 1),
        linestyle="--" if shape.dashed else "-",
    )
    return patch


def _label(label: Label, fonts: list[str], down: float) -> Artist:
    """In a font wider than the layout allows for, text shrinks."""
    (x, y), text = label.baseline, visible(label.text)
    font = FontProperties(family=fonts, weight="bold" if label.bold else "normal", size=TEXT_SIZE)
    width = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
    font.set_size(TEXT_SIZE * _POINTS_PER_PIXEL * min(1, label.width / (width or 1)))
    drawn = Text(x, y + down, text, color=print_colours()[label.colour], fontproperties=font)
    drawn.set(ha=_ALIGNMENTS[label.anchor], rotation=0 if label.upright else 90)
    drawn.set(rotation_mode="anchor", parse_math=False)
    return drawn
