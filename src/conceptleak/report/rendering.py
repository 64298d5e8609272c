"""One result, shown as text, a page, Markdown, JSON or a figure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from conceptleak.data.errors import InputError, quoted, require
from conceptleak.data.types import Json
from conceptleak.io import atomic
from conceptleak.report import markdown, terminal
from conceptleak.report.comparison import side_by_side
from conceptleak.report.dot import to_dot
from conceptleak.report.drawing import svg, trees
from conceptleak.report.drawing.scene import Scene
from conceptleak.report.kinds import KINDS
from conceptleak.report.tree import Tree

_FORMAT_VERSION = 1
_DOCUMENTS = ("html", "md", "json")
_DRAWINGS = ("svg", "pdf", "png", "dot")
_SWEEP_COLUMNS = {"min_samples_leaf", "n_paths", "n_nodes", "n_leaky_splits", "hard_accuracy"}
_SPELLINGS = {"htm": "html", "markdown": "md", "gv": "dot"}


class Rendering:
    """A result, ready to be shown or saved. As the last line of a notebook cell it shows itself."""

    def __init__(self, content: Json) -> None:
        self._content = content
        self._kind = KINDS[content["kind"]]

    def text(self, *, full: bool = False, width: int = 100) -> str:
        """A plain summary. `full` lists every path and concept, and a model's whole tree."""
        return terminal.to_text(self._kind.outline(self._content, full=full), width)

    def print(self, *, full: bool = False, file: TextIO | None = None) -> None:
        """Print `text`, in colour on a terminal."""
        terminal.show(self._kind.outline(self._content, full=full), file)

    def markdown(self) -> str:
        return markdown.to_markdown(self._kind.title, self._kind.outline(self._content, full=True))

    def html(self) -> str:
        """A whole page, which needs no other file and no network."""
        from conceptleak.report import page  # Jinja2 is slow to import, and a terminal needs none

        return page.to_html(self._content, self._kind.title)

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
                indent = None if self._content["kind"] == "audit" else 1
                atomic.write_json(file, self._content, indent=indent)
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
            return self._kind.chart(self._content)
        return trees.figure(self._tree(), path)

    def _tree(self) -> Tree:
        if self._kind.chart:
            raise InputError(
                f"Only an audit or a model has a tree to draw, and this is of kind "
                f'"{self._content["kind"]}". Save it whole as .svg, .pdf, .png or .html.'
            )
        if not self._content["paths"]:
            reason = self._content["inconclusive_reason"]
            raise InputError(f"This audit has no tree to draw. {reason} Save it as .html or .md.")
        return Tree.of(self._content)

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
    """Show an audit, a fitted model, an evaluation, a frontier, intervention curves or a sweep.

    Each may also be given as its plain dict. With a model, `evaluation`, `frontier` and
    `interventions` add those results of the same model to its report, and `data`, labelled rows,
    adds each leaky path's score histogram and example ids, and the quality of each concept.
    """
    content = _plain(thing, KINDS, "The thing to render")
    given = {"evaluation": evaluation, "frontier": frontier, "interventions": interventions}
    parts = {
        kind: _plain(part, [kind], f"{kind}=") for kind, part in given.items() if part is not None
    }
    if content["kind"] != "model" and (parts or data is not None):
        raise InputError(f"{next(iter(parts), 'data')}= goes with a fitted model. Leave it out.")
    if data is not None:
        from conceptleak.report.model_rows import with_rows  # imports scikit-learn

        content = with_rows(content, thing, data)
    if "evaluation" in parts and _rules(parts["evaluation"]) != _rules(content):
        raise InputError("evaluation= has other paths than this model. Evaluate this model itself.")
    return Rendering({"format_version": _FORMAT_VERSION, **content, **parts})


def compare(
    results: Iterable[Any] | Mapping[str, Any], names: Sequence[str] | None = None
) -> Rendering:
    """Set two or more audits side by side, path by path. A mapping's keys serve as `names`."""
    if not isinstance(results, Iterable) or isinstance(results, str):
        raise InputError("Pass the audits to compare as a list, or as a dict by name.")
    given = list(results.values() if isinstance(results, Mapping) else results)
    if names is None:
        numbered = [f"audit {number}" for number in range(1, len(given) + 1)]
        names = list(results) if isinstance(results, Mapping) else numbered
    names = [str(name) for name in names]
    if len(given) < 2:
        raise InputError(f"A comparison needs at least two audits; it got {len(given)}.")
    if len(names) != len(given) or len(set(names)) != len(names):
        raise InputError(
            f"There are {len(given)} audits, named {quoted(names)}. Give each a name of its own."
        )
    audits = [_plain(own, ["audit"], f'"{name}"') for name, own in zip(names, given, strict=True)]
    return Rendering(side_by_side(audits, names))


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


def _rules(content: Json) -> dict[int, str]:
    return {path["id"]: path["rule"] for path in content["paths"]}


def _sweep(table: Any) -> Json:
    """The pandas table of `sweep_leaf_size`, whose undefined values are NaN."""
    points = table.astype(object).where(table.notna(), None).to_dict("records")
    return {"kind": "sweep", "points": points}


def _plain(thing: Any, kinds: Iterable[str], role: str) -> Json:
    describe = getattr(thing, "to_dict", None) or getattr(thing, "describe", None)
    if set(getattr(thing, "columns", ())) >= _SWEEP_COLUMNS and len(thing):
        content = _sweep(thing)
    else:
        content = describe() if describe else thing
    kind = content.get("kind") if isinstance(content, Mapping) else None
    if not isinstance(kind, str) or kind not in kinds:
        found = f'of kind "{kind}"' if isinstance(kind, str) else f"of type {type(thing).__name__}"
        remedy = (
            " Open a saved file with conceptleak.load." if isinstance(thing, str | Path) else ""
        )
        raise InputError(f"{role} is {found}. Pass a result of kind {quoted(kinds)}.{remedy}")
    if content.get("format_version", _FORMAT_VERSION) > _FORMAT_VERSION:
        raise InputError(f"{role} comes from a newer conceptleak. Upgrade to render it.")
    return dict(content)
