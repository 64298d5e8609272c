"""Scenes as SVG. It needs no CSS, so drawing programs and LaTeX's converters read it alike."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

from conceptleak.report.drawing.scene import (
    BAND_OPACITY,
    FONTS,
    MARGIN,
    TEXT_SIZE,
    Box,
    Group,
    Label,
    Scene,
    Shape,
    print_colours,
)
from conceptleak.report.words import visible

# Longer text is held to its width in Arial, so that it fits in whatever font the reader has.
_LONGEST_FREE_TEXT = 6


def to_svg(scene: Scene, *, is_file: bool = False) -> str:
    """An element for our page, or a file, which has a margin and paper of its own."""
    margin = MARGIN * is_file
    width, height = scene.width + 2 * margin, scene.height + 2 * margin
    frame = {
        "xmlns": "http://www.w3.org/2000/svg" if is_file else None,
        "width": width,
        "height": height,
        "viewBox": " ".join(map(_spelt, (-margin, -margin, width, height))),
        "font-family": ", ".join([*FONTS, "sans-serif"]),
        "font-size": TEXT_SIZE,
        "fill": print_colours()["ink"],
        "role": "img",
        "aria-label": scene.description,
    }
    paper = [Box(-margin, -margin, width, height, "paper")] * is_file
    return _element("svg", frame, "".join(map(_shape, [*paper, *scene.shapes])))


def recolouring() -> str:
    """The CSS by which a page's drawings follow its theme, light or dark."""
    return "".join(
        f'[{paint}="{colour}"] {{ {paint}: var(--{name}); }}\n'
        for name, colour in print_colours().items()
        for paint in ("fill", "stroke")
    )


def _shape(shape: Shape) -> str:
    if isinstance(shape, Group):
        moved = f"translate(0 {_spelt(shape.y)})" if shape.y else None
        own = {**shape.attributes, "href": shape.link, "transform": moved}
        return _element("a" if shape.link else "g", own, "".join(map(_shape, shape.shapes)))
    if isinstance(shape, Label):
        return _label(shape)
    attributes: dict[str, object] = {
        "class": shape.part,
        "fill": print_colours()[shape.fill] if shape.fill else "none",
        "stroke": shape.stroke and print_colours()[shape.stroke],
        "stroke-dasharray": "4 3" if shape.dashed else None,
    }
    if isinstance(shape, Box):
        place = {"x": shape.x or None, "y": shape.y, "width": shape.width, "height": shape.height}
        return _element("rect", {**attributes, **place, "rx": shape.radius or None})
    attributes["d"] = "M" + " ".join(f"{_spelt(x)},{_spelt(y)}" for x, y in shape.points)
    attributes["stroke-width"] = None if shape.width == 1 else shape.width
    return _element("path", attributes | {"fill-opacity": shape.fill and str(BAND_OPACITY)})


def _label(label: Label) -> str:
    x, y = label.baseline
    attributes = {
        "x": x,
        "y": y,
        "class": label.part,
        "fill": None if label.colour == "ink" else print_colours()[label.colour],
        "text-anchor": None if label.anchor == "start" else label.anchor,
        "font-weight": "bold" if label.bold else None,
        "transform": None if label.upright else f"rotate(-90 {_spelt(x)} {_spelt(y)})",
    }
    if len(label.text) > _LONGEST_FREE_TEXT:
        attributes |= {"textLength": label.width, "lengthAdjust": "spacingAndGlyphs"}
    return _element("text", attributes, _spelt(label.text))


def _element(name: str, attributes: Mapping[str, object], content: str = "") -> str:
    spelt = "".join(f' {key}="{_spelt(own)}"' for key, own in attributes.items() if own is not None)
    return f"<{name}{spelt}>{content}</{name}>" if content else f"<{name}{spelt}/>"


def _spelt(value: object) -> str:
    if isinstance(value, float | int):
        return f"{value:z.1f}".removesuffix(".0")
    return escape(visible(value))
