"""The self-contained HTML page, and its frame for a notebook."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from conceptleak.data.version import __version__
from conceptleak.io.images import Row
from conceptleak.report import words
from conceptleak.report.blocks import Block, Drawn, Heading, flattened
from conceptleak.report.drawing import layout, svg, trees
from conceptleak.report.drawing.scene import asset
from conceptleak.report.thumbnails import Gallery, read_gallery

_NOTEBOOK_HEIGHT = 820
_FLAG = re.compile(r"\(?--[a-z][a-z-]{0,20}\)?")
_LONG_NAME, _BREAKS = re.compile(r"\S{20,}"), re.compile(r"_|[^_]{32}")


def to_html(title: str, blocks: Sequence[Block], images: Path | None, stamp: str) -> str:
    """A card for each heading, and one for what comes before the first."""
    sections: list[tuple[Heading, list[Block]]] = [(Heading("", "Answer"), [])]
    for block in blocks:
        if isinstance(block, Heading):
            sections.append((block, []))
        else:
            sections[-1][1].append(block)
    gallery = read_gallery(images, _example_rows(blocks)) if images else Gallery()
    page = _environment().get_template("page.html")
    return page.render(title=title, sections=sections, gallery=gallery, stamp=stamp) + "\n"


def _example_rows(blocks: Sequence[Block]) -> Iterator[Row]:
    """In the page's order, which puts the most telling first. Those of opened paths come last."""
    drawn = [block for block in flattened(blocks) if isinstance(block, Drawn)]
    views = [view for block in drawn if block.macro == "paths" for view in block.content[1]]
    drawn += [cases for view in views if view.split for cases in view.split.cases()]
    return (row for block in drawn if block.macro == "cases" for row, _ in block.content[1])


def framed(page: str, title: str) -> str:
    """The page in a sandbox, where neither its styles nor the notebook's can reach the other."""
    style = f"width:100%;height:{_NOTEBOOK_HEIGHT}px;border:0;resize:vertical"
    return (
        f'<iframe title="{escape(title)}" sandbox="allow-scripts" style="{style}" '
        f'srcdoc="{escape(page)}"></iframe>'
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("conceptleak.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_spell_out_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = "\n".join(map(asset, ("search.js", "tree.js", "table.js", "page.js")))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.filters.update(
        breakable=_breakable,
        whole_flags=_whole_flags,
        as_typed=lambda code: Markup(escape(code)),  # no marks of direction
        chart=lambda chart: Markup(svg.to_svg(layout.draw(chart))),
        tree=lambda tree: Markup(svg.to_svg(trees.draw(tree, on_page=True))),
        type_name=lambda part: type(part).__name__,
    )
    environment.globals.update(
        style=Markup(asset("palette.css") + svg.recolouring() + asset("page.css")),
        script=Markup(script),
        script_digest=digest,
        version=__version__,
        words=words,
    )
    return environment


def _breakable(text: str) -> Markup:
    """Let a long name wrap at its underscores, and an endless one anywhere. Words stay whole."""
    marked = _LONG_NAME.sub(lambda name: _BREAKS.sub("\\g<0>\n", name[0]), words.visible(text))
    return Markup("<wbr>").join(marked.split("\n"))


def _whole_flags(text: str) -> Markup:
    """A browser would end a line on the dashes of `--head`."""
    return Markup(_FLAG.sub(r'<span class="flag">\g<0></span>', escape(words.visible(text))))


def _spell_out_controls(value: Any) -> Any:
    return value if isinstance(value, Markup) else words.visible(value)
