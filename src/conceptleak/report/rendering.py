"""One result, shown as text, a page, Markdown, JSON or a figure."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted, require
from conceptleak.findings.audit import AuditRecord
from conceptleak.findings.comparison import ComparisonRecord
from conceptleak.findings.evaluation import SweepRecord
from conceptleak.findings.model import ModelRecord
from conceptleak.findings.result import Result
from conceptleak.io import atomic
from conceptleak.report import markdown, paper, terminal
from conceptleak.report.dot import to_dot
from conceptleak.report.drawing import curves, svg, trees
from conceptleak.report.drawing.charts import Chart
from conceptleak.report.drawing.scene import Scene, stacked
from conceptleak.report.kinds import KINDS
from conceptleak.report.thumbnails import Gallery, check_folder, read_gallery
from conceptleak.report.tree import TreeView

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DOCUMENTS = ("html", "md", "json")
_DRAWINGS = ("svg", "pdf", "png", "dot")
_TABLES = ("tex", "csv")
_SPELLINGS = {"htm": "html", "markdown": "md", "gv": "dot"}


class Rendering:
    """A result, ready to be shown or saved. As the last line of a notebook cell it shows itself."""

    def __init__(self, result: Result, images: Path | None = None) -> None:
        self._images = images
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

        gallery = Gallery()
        if self._images:
            gallery = read_gallery(self._images, self._kind.example_rows(self._result))
        return page.to_html(self._result, gallery)

    def method(self) -> str:
        """One sentence that says how an audit or a comparison was made, for a paper."""
        if self._kind.method is None:
            raise InputError("Only an audit or a comparison has a sentence of method.")
        return self._kind.method(self._result)

    def plot(self, ax: Axes | None = None, what: str | None = None) -> Axes:
        """Draw a chart on a matplotlib axis, by default a new one, and return that axis.

        Args:
            what: the chart's name, if not the main one. A wrong name lists those that there are.
        """
        require("matplotlib", extra="plots", purpose="Plotting")
        from conceptleak.report.drawing import axes

        charts = self._charts()
        if what is not None and what not in charts:
            raise InputError(f'There is no chart "{what}" here. Use {quoted(charts, most=12)}.')
        return axes.draw(charts[what or next(iter(charts))], ax)

    def save(self, file: atomic.PathLike, *, path: int | None = None) -> None:
        """Write the format that the suffix names: .html, .md, .json, .svg, .pdf, .png or .dot.

        The last four draw the tree of an audit or a model, or with `path` that path alone.
        For other results, the first three of them draw its charts. A comparison is also a table,
        as .tex or .csv.
        """
        result = self._result
        file_format = check_format(file, tables=isinstance(result, ComparisonRecord))
        if path is not None and file_format not in _DRAWINGS:
            raise InputError(
                f"{file} would hold every path. To draw one, use {_any_of(_DRAWINGS)}."
            )
        if self._images and file_format != "html":
            message = f"{file} holds no images: only an .html page does."
            warnings.warn(message, ConceptLeakWarning, stacklevel=2)
        match file_format:
            case "json":
                atomic.write_json(
                    file, result.to_dict(), indent=None if result.kind == "audit" else 1
                )
            case "html":
                atomic.write_text(file, self.html())
            case "md":
                atomic.write_text(file, self.markdown())
            case "tex" if isinstance(result, ComparisonRecord):
                atomic.write_text(file, paper.to_latex(result))
            case "csv" if isinstance(result, ComparisonRecord):
                from conceptleak.io.write import write_table

                write_table(file, paper.to_columns(result))
            case "dot":
                atomic.write_text(file, to_dot(self._tree(), path))
            case "svg":
                atomic.write_text(file, svg.standalone(self._scene(path)))
            case _:
                from conceptleak.report.drawing import figure

                atomic.write_bytes(file, figure.to_bytes(self._scene(path), file_format))

    def _charts(self) -> Mapping[str, Chart]:
        if not (charts := self._kind.charts(self._result)):
            raise InputError(f"This {self._result.kind} has no figures to draw. Save it as .html.")
        return charts

    def _scene(self, path: int | None) -> Scene:
        if path is None and not isinstance(self._result, AuditRecord | ModelRecord):
            return stacked(*map(curves.draw, self._charts().values()), gap=20)
        return trees.figure(self._tree(), path)

    def _tree(self) -> TreeView:
        result = self._result
        if isinstance(result, AuditRecord) and result.targets:
            raise InputError("Each target has its own tree. Draw one of the audit's targets.")
        if not isinstance(result, AuditRecord | ModelRecord):
            raise InputError(
                f"Only an audit or a model has a tree to draw, and this is of kind "
                f'"{result.kind}". Save it whole as .svg, .pdf, .png or .html.'
            )
        if isinstance(result, AuditRecord) and not result.paths:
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
    images: atomic.PathLike | None = None,
) -> Rendering:
    """Show any result, a fitted model, or the table of a sweep.

    Each may also be given as its plain dict. With a model, `evaluation`, `frontier` and
    `interventions` add those results of the same model to its report, and `data`, labelled rows,
    adds each leaky path's score histogram and example ids, and the quality of each concept.
    With `images`, a folder, the page holds thumbnails of its example rows.
    """
    result = _result(thing, KINDS, "The thing to render")
    given = {"evaluation": evaluation, "frontier": frontier, "interventions": interventions}
    studies = {
        kind: _result(part, [kind], f"{kind}=") for kind, part in given.items() if part is not None
    }
    folder = None if images is None else check_folder(images)
    if not studies and data is None:
        return Rendering(result, folder)
    if not isinstance(result, ModelRecord):
        raise InputError(f"{next(iter(studies), 'data')}= goes with a fitted model. Leave it out.")
    if data is not None:
        from conceptleak.report.model_rows import with_rows  # imports scikit-learn

        result = with_rows(result, thing, data)
    return Rendering(_with_studies(result, studies), folder)


def check_format(file: atomic.PathLike, *, tables: bool = False) -> str:
    """The format that a file's suffix names. Call it before long work, to fail early.

    Args:
        tables: whether the result is a comparison, which .tex and .csv can hold.
    """
    suffix = Path(file).suffix.lower().removeprefix(".")
    file_format = _SPELLINGS.get(suffix, suffix)
    if file_format not in (formats := (*_DOCUMENTS, *_DRAWINGS, *_TABLES * tables)):
        raise InputError(f"Cannot tell what to write to {file}. End it in {_any_of(formats)}.")
    if file_format in ("pdf", "png"):
        require("matplotlib", extra="plots", purpose=f"Writing {file_format.upper()}")
    return file_format


def _any_of(formats: Sequence[str]) -> str:
    return f".{', .'.join(formats[:-1])} or .{formats[-1]}"


def _with_studies(model: ModelRecord, studies: Mapping[str, Any]) -> ModelRecord:
    model = replace(model, **studies)
    rules = [path.rule for path in model.paths]
    if model.evaluation and [path.rule for path in model.evaluation.paths] != rules:
        raise InputError("evaluation= has other paths than this model. Evaluate this model itself.")
    gains = {
        "evaluation": model.evaluation and model.evaluation.tree_gain_bits,
        "frontier": model.frontier and model.frontier.points[-1].tree_gain_bits,
    }
    for name, study in studies.items():
        digests, gain = {model.digest, study.model_digest} - {None}, gains.get(name)
        # A study from an earlier release has no digest, but its tree gain tells most models apart.
        if len(digests) > 1 or (
            isinstance(gain, float) and not math.isclose(gain, model.tree_gain_bits)
        ):
            if name == "evaluation":
                raise InputError("evaluation= is of another model. Evaluate this model itself.")
            # A pruned model is often shown beside the frontier that it was chosen from.
            message = f"{name}= is of another model, or of this one before a revision."
            warnings.warn(message, ConceptLeakWarning, stacklevel=3)
    return model


def _result(thing: Any, kinds: Collection[str], role: str) -> Result:
    """A result, from itself, its plain dict, a fitted model or a sweep's table."""
    found = SweepRecord.from_frame(thing) or thing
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
