"""Scenes as SVG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape

from conceptleak.report.drawing.scene import (
    BAND_OPACITY,
    FONTS,
    TEXT_SIZE,
    Band,
    Box,
    Boxes,
    Group,
    Label,
    Line,
    Point,
    Scene,
    Shape,
    print_colours,
)
from conceptleak.report.words import visible

MARGIN = 12
_DASHES = "4 3"
# Longer text is held to its width in Arial, so that it fits in whatever font the reader has.
_LONGEST_FREE_TEXT = 6


def inline(scene: Scene) -> str:
    """An element for our page, whose style sheet gives the colours, light or dark."""
    writer = _Writer(in_page=True)
    frame = {**_frame(scene, margin=0), "role": "img", "aria-label": scene.description}
    return _element("svg", frame, "".join(map(writer.shape, scene.shapes)))


def colour_classes() -> str:
    """The CSS that `inline` relies on. Classes make a large tree far lighter than attributes do."""
    return "".join(
        f".f{index} {{ fill: var(--{name}); }} .s{index} {{ stroke: var(--{name}); }}\n"
        for index, name in enumerate(print_colours())
    )


def standalone(scene: Scene) -> str:
    """A file without CSS, which drawing programs and LaTeX's converters read alike."""
    colours = print_colours()
    writer = _Writer(in_page=False)
    frame = {
        "xmlns": "http://www.w3.org/2000/svg",
        **_frame(scene, MARGIN),
        "font-family": ", ".join([*FONTS, "sans-serif"]),
        "fill": colours["ink"],
    }
    paper = Box(-MARGIN, -MARGIN, scene.width + 2 * MARGIN, scene.height + 2 * MARGIN, "paper")
    parts = [
        _element("desc", {}, _text(scene.description)),
        *map(writer.shape, [paper, *scene.shapes]),
    ]
    return _element("svg", frame, "\n".join(["", *parts, ""])) + "\n"


def _frame(scene: Scene, margin: float) -> dict[str, object]:
    width, height = scene.width + 2 * margin, scene.height + 2 * margin
    view = " ".join(map(_number, (-margin, -margin, width, height)))
    return {"width": width, "height": height, "viewBox": view, "font-size": TEXT_SIZE}


class _Writer:
    def __init__(self, *, in_page: bool) -> None:
        self._in_page = in_page
        self._index = {name: index for index, name in enumerate(print_colours())}

    def _paint(
        self, fill: str | None = None, stroke: str | None = None, part: str | None = None
    ) -> dict[str, object]:
        if self._in_page:
            names = (part, fill and f"f{self._index[fill]}", stroke and f"s{self._index[stroke]}")
            return {"class": " ".join(filter(None, names))}
        colours = print_colours()
        return {"fill": colours[fill] if fill else "none", "stroke": stroke and colours[stroke]}

    def shape(self, shape: Shape) -> str:
        match shape:
            case Box():
                return self._box(shape)
            case Boxes():
                outline = "".join(
                    f"M{_number(x)} {_number(y)}h{_number(w)}v{_number(h)}h{_number(-w)}z"
                    for x, y, w, h in shape.places
                )
                return _element("path", {"d": outline, **self._paint(shape.fill)})
            case Band():
                paint = {**self._paint(shape.fill), "fill-opacity": str(BAND_OPACITY)}
                return _element("path", {"d": f"{_outline(shape.points)}z", **paint})
            case Line():
                return self._line(shape)
            case Label():
                return self._label(shape)
            case Group():
                return self._group(shape)

    def _box(self, box: Box) -> str:
        attributes = {
            **self._paint(box.fill, box.stroke, box.part),
            "x": box.x or None,
            "y": box.y or None,
            "width": box.width,
            "height": box.height,
            "rx": box.radius or None,
            "stroke-dasharray": _DASHES if box.dashed else None,
        }
        return _element("rect", attributes)

    def _line(self, line: Line) -> str:
        attributes = {
            **self._paint(stroke=line.stroke, part=line.part),
            "d": _outline(line.points),
            "stroke-width": None if line.width == 1 else line.width,
            "stroke-dasharray": _DASHES if line.dashed else None,
        }
        return _element("path", attributes)

    def _label(self, label: Label) -> str:
        x, y = label.baseline
        attributes = {
            "x": x,
            "y": y,
            **({} if label.colour == "ink" else self._paint(label.colour)),
            **({"class": label.part} if label.part and self._in_page else {}),
            "text-anchor": None if label.anchor == "start" else label.anchor,
            "font-size": None if label.size == TEXT_SIZE else label.size,
            "font-weight": "bold" if label.bold else None,
            "transform": None if label.upright else f"rotate(-90 {_number(x)} {_number(y)})",
        }
        if len(label.text) > _LONGEST_FREE_TEXT:
            attributes |= {"textLength": label.width, "lengthAdjust": "spacingAndGlyphs"}
        return _element("text", attributes, _text(label.text))

    def _group(self, group: Group) -> str:
        hint = _element("title", {}, _text(group.hint)) if group.hint else ""
        link = group.link if self._in_page else None
        attributes = {
            **(group.attributes if self._in_page else {}),
            "href": link,
            "transform": f"translate(0 {_number(group.y)})" if group.y else None,
        }
        content = hint + "".join(map(self.shape, group.shapes))
        return _element("a" if link else "g", attributes, content)


def _element(name: str, attributes: Mapping[str, object], content: str = "") -> str:
    spelt = "".join(
        f' {key}="{_number(value) if isinstance(value, float | int) else _text(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{name}{spelt}>{content}</{name}>" if content else f"<{name}{spelt}/>"


def _outline(points: Sequence[Point]) -> str:
    return "M" + " ".join(f"{_number(x)},{_number(y)}" for x, y in points)


def _text(text: object) -> str:
    return escape(visible(text))


def _number(value: float) -> str:
    return f"{value:z.1f}".removesuffix(".0")
