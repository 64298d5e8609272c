"""The self-contained HTML page, and its frame for a notebook."""

from __future__ import annotations

import base64
import hashlib
import re
from functools import cache, partial
from html import escape
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from conceptleak.data.version import __version__
from conceptleak.findings.result import Result
from conceptleak.io.outputs import mark
from conceptleak.report import (
    audit_outline,
    audit_tables,
    audit_text,
    comparison,
    head_text,
    meaning_text,
    method_text,
    model_text,
    short_answer,
    source_text,
    study_charts,
    study_text,
    words,
)
from conceptleak.report.blocks import Bullets
from conceptleak.report.commands import for_reader
from conceptleak.report.drawing import bars, curves, svg, trees
from conceptleak.report.drawing.scene import asset
from conceptleak.report.kinds import KINDS
from conceptleak.report.path_view import path_views
from conceptleak.report.thumbnails import Gallery
from conceptleak.report.tree import TreeView

_NOTEBOOK_HEIGHT = 820
_FLAG = re.compile(r"\(?--[a-z][a-z-]{0,20}\)?")
_LONG_NAME, _BREAKS = re.compile(r"\S{20,}"), re.compile(r"_|[^_]{32}")


def to_html(result: Result, gallery: Gallery, *, shell: bool) -> str:
    kind = KINDS[result.kind]
    template = _environment().select_template([f"{result.kind}.html", "outline.html"])
    context = {"gallery": gallery, "for_reader": partial(for_reader, shell=shell)}
    return template.render(context, content=result, kind=kind, title=kind.title) + "\n"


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
    environment.filters["svg"] = lambda scene: Markup(svg.inline(scene))
    environment.filters["breakable"] = _breakable
    environment.filters["whole_flags"] = _whole_flags
    environment.filters["as_typed"] = lambda code: Markup(escape(code))  # no marks of direction
    environment.filters["chart"] = lambda chart: Markup(svg.inline(curves.draw(chart)))
    environment.filters["type_name"] = lambda part: type(part).__name__
    modules = [audit_outline, audit_tables, audit_text, bars, comparison, curves]
    modules += [head_text, meaning_text, method_text, model_text, study_charts, study_text]
    modules += [short_answer, source_text, trees, words]
    environment.globals.update(
        style=Markup(asset("palette.css") + svg.colour_classes() + asset("page.css")),
        script=Markup(script),
        script_digest=digest,
        as_bullets=Bullets,
        mark=mark,
        version=__version__,
        **{module.__name__.rpartition(".")[2]: module for module in modules},
        tree_of=TreeView.of,
        path_views=path_views,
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
