"""The self-contained HTML page, and its frame for a notebook."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from html import escape
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from conceptleak.data.version import __version__
from conceptleak.findings.result import Result
from conceptleak.report import audit_text, blocks, comparison, model_text, study_text, words
from conceptleak.report.drawing import bars, curves, svg, trees
from conceptleak.report.drawing.scene import asset
from conceptleak.report.kinds import KINDS
from conceptleak.report.path_view import path_views
from conceptleak.report.tree import TreeView

_NOTEBOOK_HEIGHT = 820


def to_html(result: Result) -> str:
    kind = KINDS[result.kind]
    template = _environment().select_template([f"{result.kind}.html", "outline.html"])
    return template.render(content=result, kind=kind, title=kind.title) + "\n"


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
    environment.tests.update(
        heading=lambda part: isinstance(part, blocks.Heading),
        paragraph=lambda part: isinstance(part, blocks.Paragraph),
        bullets=lambda part: isinstance(part, blocks.Bullets),
    )
    environment.globals.update(
        style=Markup(asset("palette.css") + svg.colour_classes() + asset("page.css")),
        script=Markup(script),
        script_digest=digest,
        version=__version__,
        words=words,
        audit_text=audit_text,
        model_text=model_text,
        study_text=study_text,
        comparison=comparison,
        bars=bars,
        curves=curves,
        trees=trees,
        tree_of=TreeView.of,
        path_views=path_views,
    )
    return environment


def _breakable(text: str) -> Markup:
    """Let a long name wrap at its underscores."""
    return Markup("_<wbr>").join(words.visible(text).split("_"))


def _spell_out_controls(value: Any) -> Any:
    return value if isinstance(value, Markup) else words.visible(value)
