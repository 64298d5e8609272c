"""One result, shown as text, a page, Markdown, JSON or a figure."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from conceptleak.data.errors import InputError, quoted, require
from conceptleak.findings.audit import AuditResult
from conceptleak.findings.evaluation import Sweep
from conceptleak.findings.model import ModelDescription
from conceptleak.findings.result import Result
from conceptleak.io import atomic
from conceptleak.report import markdown, terminal
from conceptleak.report.dot import to_dot
from conceptleak.report.drawing import svg, trees
from conceptleak.report.drawing.scene import Scene
from conceptleak.report.kinds import KINDS
from conceptleak.report.tree import TreeView

_DOCUMENTS = ("html", "md", "json")
_DRAWINGS = ("svg", "pdf", "png", "dot")
_SPELLINGS = {"htm": "html", "markdown": "md", "gv": "dot"}


class Rendering:
    """A result, ready to be shown or saved. As the last line of a notebook cell it shows itself."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._kind = KINDS[result.kind]

    def text(self, *, full: bool = False, width: int = 100) -> str:
        """A plain summary. `full` lists every path and concept, and a model's whole tree."""
        return terminal.to_text(self._kind.outline(self._result, full=full), width)

    def print(self, *, full: bool = False, file: TextIO | None = None) -> None:
        """Print `text`, in colour on a terminal."""
        terminal.show(self._kind.outline(self._result, full=full), file)

    def markdown(self) -> str:
        return markdown.to_markdown(self._kind.title, self._kind.outline(self._result, full=True))

    def html(self) -> str:
        """A whole page, which needs no other file and no network."""
        from conceptleak.report import page  # Jinja2 is slow to import, and a terminal needs none

        return page.to_html(self._result)

    def save(self, file: atomic.PathLike, *, path: int | None = None) -> None:
        """Write the format that the suffix names: .html, .md, .json, .svg, .pdf, .png or .dot.

        The last four draw the tree of an audit or a model, or with `path` that path alone.
        For other results, the first three of them draw a chart.
        """
        file_format = check_format(file)
        if path is not None and file_format not in _DRAWINGS:
            raise InputError(
                f"{file} would hold every path. To draw one, use {_any_of(_DRAWINGS)}."
            )
        match file_format:
            case "json":
                indent = None if self._result.kind == "audit" else 1
                atomic.write_json(file, self._result.to_dict(), indent=indent)
            case "html":
                atomic.write_text(file, self.html())
            case "md":
                atomic.write_text(file, self.markdown())
            case "dot":
                atomic.write_text(file, to_dot(self._tree(), path))
            case "svg":
                atomic.write_text(file, svg.standalone(self._scene(path)))
            case _:
                from conceptleak.report.drawing import figure

                atomic.write_bytes(file, figure.to_bytes(self._scene(path), file_format))

    def _scene(self, path: int | None) -> Scene:
        if self._kind.chart and path is None:
            return self._kind.chart(self._result)
        return trees.figure(self._tree(), path)

    def _tree(self) -> TreeView:
        result = self._result
        if not isinstance(result, AuditResult | ModelDescription):
            formats = ".svg, .pdf, .png or .html" if self._kind.chart else ".html or .md"
            raise InputError(
                f"Only an audit or a model has a tree to draw, and this is of kind "
                f'"{result.kind}". Save it whole as {formats}.'
            )
        if isinstance(result, AuditResult) and not result.paths:
            reason = result.inconclusive_reason
            raise InputError(f"This audit has no tree to draw. {reason} Save it as .html or .md.")
        return TreeView.of(result)

    def _repr_html_(self) -> str:
        from conceptleak.report import page

        return page.framed(self.html(), self._kind.title)

    def __repr__(self) -> str:
        return self.text().rstrip()


def render(
    thing: Any,
    *,
    data: Any = None,
    evaluation: Any = None,
    frontier: Any = None,
    interventions: Any = None,
) -> Rendering:
    """Show any result, a fitted model, or the table of a sweep.

    Each may also be given as its plain dict. With a model, `evaluation`, `frontier` and
    `interventions` add those results of the same model to its report, and `data`, labelled rows,
    adds each leaky path's score histogram and example ids, and the quality of each concept.
    """
    result = _result(thing, KINDS, "The thing to render")
    given = {"evaluation": evaluation, "frontier": frontier, "interventions": interventions}
    studies = {
        kind: _result(part, [kind], f"{kind}=") for kind, part in given.items() if part is not None
    }
    if not studies and data is None:
        return Rendering(result)
    if not isinstance(result, ModelDescription):
        raise InputError(f"{next(iter(studies), 'data')}= goes with a fitted model. Leave it out.")
    if data is not None:
        from conceptleak.report.model_rows import with_rows  # imports scikit-learn

        result = with_rows(result, thing, data)
    return Rendering(_with_studies(result, studies))


def check_format(file: atomic.PathLike) -> str:
    """The format that a file's suffix names. Call it before long work, to fail early."""
    suffix = Path(file).suffix.lower().removeprefix(".")
    file_format = _SPELLINGS.get(suffix, suffix)
    if file_format not in (formats := (*_DOCUMENTS, *_DRAWINGS)):
        raise InputError(f"Cannot tell what to write to {file}. End it in {_any_of(formats)}.")
    if file_format in ("pdf", "png"):
        require("matplotlib", extra="plots", purpose=f"Writing {file_format.upper()}")
    return file_format


def _any_of(formats: Sequence[str]) -> str:
    return f".{', .'.join(formats[:-1])} or .{formats[-1]}"


def _with_studies(model: ModelDescription, studies: Mapping[str, Any]) -> ModelDescription:
    model = replace(model, **studies)
    rules = [path.rule for path in model.paths]
    if model.evaluation and [path.rule for path in model.evaluation.paths] != rules:
        raise InputError("evaluation= has other paths than this model. Evaluate this model itself.")
    return model


def _result(thing: Any, kinds: Collection[str], role: str) -> Result:
    """A result, from itself, its plain dict, a fitted model or a sweep's table."""
    found = Sweep.from_frame(thing) or thing
    if hasattr(thing, "prune"):
        from conceptleak.mixed.classifier import description_of  # imports scikit-learn

        found = description_of(thing)
    kind = found.kind if isinstance(found, Result) else None
    if isinstance(found, Mapping):
        kind = found.get("kind")
    if not isinstance(kind, str) or kind not in kinds:
        named = f'of kind "{kind}"' if isinstance(kind, str) else f"of type {type(thing).__name__}"
        remedy = (
            " Open a saved file with conceptleak.load." if isinstance(thing, str | Path) else ""
        )
        raise InputError(f"{role} is {named}. Pass a result of kind {quoted(kinds)}.{remedy}")
    if isinstance(found, Result):
        return found
    result: Result = KINDS[kind].result_type.from_dict({"format_version": 1, **found})
    return result
