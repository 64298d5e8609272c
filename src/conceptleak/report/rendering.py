"""One result, shown as text, a page, Markdown, JSON or a figure."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from conceptleak.data import pickling
from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted, require
from conceptleak.findings.audit import AuditRecord
from conceptleak.findings.comparison import ComparisonRecord
from conceptleak.findings.model import ModelRecord
from conceptleak.findings.result import Result
from conceptleak.io import atomic
from conceptleak.io.images import check_folder
from conceptleak.io.outputs import mark
from conceptleak.report import audit_text, markdown, method_text, paper, terminal
from conceptleak.report.blocks import Block
from conceptleak.report.commands import for_reader
from conceptleak.report.dot import to_dot
from conceptleak.report.drawing import layout, svg, trees
from conceptleak.report.drawing.charts import Chart
from conceptleak.report.drawing.scene import Scene, stacked
from conceptleak.report.kinds import KINDS
from conceptleak.report.tree import TreeView

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DOCUMENTS = ("html", "md", "json")
_DRAWINGS = ("svg", "pdf", "png", "dot")
_TABLES = ("tex", "csv")
_ON_ONE_SCREEN = ("audit", "comparison")
_SPELLINGS = {"htm": "html", "markdown": "md", "gv": "dot"}


class Rendering:
    """A result, ready to be shown or saved. As the last line of a notebook cell it shows itself."""

    def __init__(
        self, result: Result, images: atomic.PathLike | None = None, *, shell: bool = False
    ) -> None:
        """With `shell`, the steps that it advises are commands. Without, they are Python."""
        self._images = None if images is None else check_folder(images)
        self._result, self._shell = result, shell
        self._kind = KINDS[result.kind]

    def __reduce__(self) -> tuple[Any, ...]:
        images = self._images and str(self._images)
        return pickling.reduced("rendering", shown=self._result, images=images, shell=self._shell)

    def _blocks(self, *, full: bool) -> Iterator[Block]:
        outline = self._kind.outline(self._result, full=full)
        return (for_reader(block, shell=self._shell) for block in outline)

    def text(self, *, full: bool = False, width: int = 100) -> str:
        """The short answer. `full` gives all that a page says, and a model's whole tree."""
        beside = None if full or self._result.kind not in _ON_ONE_SCREEN else ()
        blocks = terminal.on_one_screen(self._blocks(full=full), width, beside)
        return terminal.to_text(blocks, width)

    def print(
        self, *, full: bool = False, file: TextIO | None = None, beside: Sequence[str] = ()
    ) -> None:
        """Print `text`, in colour on a terminal. An audit fits a screen with the lines `beside`."""
        is_short = not full and self._result.kind in _ON_ONE_SCREEN
        terminal.show(self._blocks(full=full), file, beside if is_short else None)

    def markdown(self) -> str:
        return markdown.to_markdown(self._kind.title, self._blocks(full=True))

    def html(self) -> str:
        """A whole page, which needs no other file and no network."""
        from conceptleak.report import page  # Jinja2 is slow to import, and a terminal needs none

        blocks = list(self._blocks(full=True))
        return page.to_html(self._kind.title, blocks, self._images, mark(self._result.kind))

    def method(self) -> str:
        """One sentence that says how an audit or a comparison was made, for a paper."""
        if isinstance(self._result, AuditRecord):
            return method_text.of_audit(self._result)
        if isinstance(self._result, ComparisonRecord):
            return method_text.of_comparison(self._result)
        raise InputError("Only an audit or a comparison has a sentence of method.")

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
        # By this mark, a command knows an earlier output that it may replace.
        stamp = mark(result.kind)
        match file_format:
            case "json":
                atomic.write_json(
                    file, result.to_dict(), indent=None if result.kind == "audit" else 1
                )
            case "html":
                atomic.write_text(file, self.html())
            case "md":
                atomic.write_text(file, f"{self.markdown()}\n<!-- {stamp} -->\n")
            case "tex" if isinstance(result, ComparisonRecord):
                atomic.write_text(file, f"{paper.to_latex(result)}% {stamp}\n")
            case "csv" if isinstance(result, ComparisonRecord):
                from conceptleak.io.write import write_table

                write_table(file, paper.to_columns(result))
            case "dot":
                atomic.write_text(file, f"{to_dot(self._tree(), path)}// {stamp}\n")
            case "svg":
                drawing = svg.to_svg(self._scene(path), is_file=True)
                atomic.write_text(file, f"{drawing}\n<!-- {stamp} -->\n")
            case _:
                from conceptleak.report.drawing import figure

                atomic.write_bytes(file, figure.to_bytes(self._scene(path), file_format, stamp))

    def _charts(self) -> Mapping[str, Chart]:
        if not (charts := self._kind.charts(self._result)):
            raise InputError(f"This {self._result.kind} has no figures to draw. Save it as .html.")
        return charts

    def _scene(self, path: int | None) -> Scene:
        if path is None and not isinstance(self._result, AuditRecord | ModelRecord):
            return stacked(*map(layout.draw, self._charts().values()), gap=20)
        return trees.draw(self._tree(), path)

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
        return TreeView.of(audit_text.named(result) if isinstance(result, AuditRecord) else result)

    def _repr_html_(self) -> str:
        from conceptleak.report import page

        return page.framed(self.html(), self._kind.title)

    def __repr__(self) -> str:
        return self.text().rstrip()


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
