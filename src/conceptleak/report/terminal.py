"""Blocks on a terminal. Text reaches rich as `Text` only, so a name is never read as markup."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from conceptleak.report.blocks import (
    Answers,
    Block,
    Branches,
    Bullets,
    Cases,
    Heading,
    Paragraph,
    ShortAnswer,
    Step,
    Steps,
    Table,
    TableColumn,
)
from conceptleak.report.words import visible

_STYLES = {
    "plain": "",
    "leak": "bold dark_orange3",
    "clear": "bold deep_sky_blue3",
    "unsure": "bold",
    "quiet": "dim",
}
_ASCII = str.maketrans(
    {"–": "-", "…": "...", "•": "*", "→": "->", "│": "|", "├": "|", "└": "`", "─": "-", "²": "2"}
)
# A word of a command, with the flag before it.
_ARGUMENT = re.compile(r"""(?:--[a-z-]+ (?!--))?(?:'[^']*'|"[^"]*"|\S)+""")
_SCREEN = 25  # lines
_LOG_WIDTH = 100
_WIDEST = 120
_GAP = 2
_LABEL_WIDTH = 10
_NARROWEST_TEXT = 8


def show(
    blocks: Iterable[Block], file: TextIO | None = None, beside: Sequence[str] | None = None
) -> None:
    """Print, in colour where `file` (by default, standard output) is a terminal."""
    console = Console(file=file, force_jupyter=False)
    console.width = min(console.width, _WIDEST) if console.is_terminal else _LOG_WIDTH
    blocks = on_one_screen(blocks, console.width, beside)
    if console.is_terminal:
        _write(console, blocks)
    else:
        console.file.write(to_text(blocks, _LOG_WIDTH, ascii_only=console.options.ascii_only))


def on_one_screen(blocks: Iterable[Block], width: int, beside: Sequence[str] | None) -> list[Block]:
    """With lists cut until they fit `beside` what else a command prints. None cuts nothing."""
    kept = list(blocks)
    if beside is not None:
        room = _SCREEN - sum(math.ceil(cell_len(line) / width) for line in beside)
        while to_text(kept, width).count("\n") > room and (fewer := _fewer(kept)):
            kept = fewer
    return kept


def _fewer(blocks: Sequence[Block]) -> list[Block] | None:
    """Without the last item of the last list; with no list left, without a quiet last line."""
    for at, block in reversed(list(enumerate(blocks))):
        rest: list[Block]
        match block:
            case Bullets():
                rest = [Bullets(block.items[:-1])] * (len(block.items) > 1)
            case Table():
                rest = [block.head(len(block.records) - 1)] * (len(block.records) > 1)
            case ShortAnswer() if len(block.steps) > 1:
                rest = [replace(block, steps=block.steps[:-1])]
            case _:
                continue
        return [*blocks[:at], *rest, *blocks[at + 1 :]]
    return list(blocks[:-1]) if getattr(blocks[-1], "tone", "") == "quiet" else None


def to_text(blocks: Iterable[Block], width: int, *, ascii_only: bool = False) -> str:
    buffer = io.StringIO()
    console = Console(
        file=buffer, width=width, color_system=None, force_terminal=False, force_jupyter=False
    )
    _write(console, blocks, ascii_only=ascii_only)
    return "".join(line.rstrip() + "\n" for line in buffer.getvalue().splitlines())


def _write(console: Console, blocks: Iterable[Block], *, ascii_only: bool = False) -> None:
    writer = _Writer(console.width, ascii_only or console.options.ascii_only)
    previous = None
    for block in blocks:
        if not (parts := list(writer.parts(block))):
            continue
        if previous is not None and not isinstance(previous, Heading):
            console.print()
        for part in parts:
            console.print(part, soft_wrap=isinstance(part, Text) and bool(part.no_wrap))
        previous = block


def _continued(command: str, width: int) -> list[str]:
    """A command on lines that a shell joins again. Only a long argument passes the width."""
    lines: list[str] = []
    for argument in _ARGUMENT.findall(command):
        if lines and len(f"{lines[-1]} {argument} \\") <= width:
            lines[-1] += f" {argument}"
        else:
            lines.append(argument)
    return [*(f"{line} \\" for line in lines[:-1]), *lines[-1:]]


def _unbroken(text: Text) -> Text:
    """A line that is left whole, so that it can be copied."""
    text.no_wrap = True
    return text


class _Writer:
    def __init__(self, width: int, ascii_only: bool) -> None:
        self._width, self._ascii_only = width, ascii_only

    def parts(self, block: Block) -> Iterator[RenderableType]:
        match block:
            case ShortAnswer():
                yield self._text(f"{block.verdict}. {block.headline}", _STYLES[block.tone])
                for label, sentence in block.lines:
                    yield self._marked(label.ljust(_LABEL_WIDTH), [sentence], "bold")
                for at, step in enumerate(block.steps):
                    yield from self._step(("" if at else "Next").ljust(_LABEL_WIDTH), step)
            case Heading():
                yield self._text(block.text, "bold")
            case Paragraph():
                yield self._text(block.text, _STYLES[block.tone])
            case Cases() if block.rows:
                yield self._text(block.text)
            case Bullets() if block.items:
                yield self._marked("•", block.items)
            case Answers():
                for answer in block.items:
                    short = self._text(f"{answer.short}.", _STYLES[answer.tone])
                    yield Text.assemble(self._text(f"{answer.question} "), short)
                    yield self._marked(" ", [answer.detail])
            case Steps():
                for number, step in enumerate(block.items, start=1):
                    yield from self._step(f"{number}.", step)
            case Branches():
                for branch in block.lines:
                    text = self._text(branch.text, "dark_orange3" if branch.leaky else "")
                    yield _unbroken(self._text(branch.guides) + text)
            case Table():
                yield self._table(block)

    def _step(self, mark: str, step: Step) -> Iterator[RenderableType]:
        """Code is printed as it is, with no marks of direction, so that it can be copied."""
        yield self._marked(mark, [step.text], "bold")
        indent = " " * (len(mark) + 3)
        for line in _continued(step.command, self._width - len(indent)) or step.python.splitlines():
            yield _unbroken(Text(indent + line, "bold"))

    def _marked(self, mark: str, items: Iterable[str], style: str = "") -> Grid:
        grid = Grid.grid(padding=(0, 1))
        grid.add_column(no_wrap=True, min_width=len(mark))
        grid.add_column(overflow="fold")
        for item in items:
            grid.add_row(self._text(mark, style), self._text(item))
        return grid

    def _table(self, table: Table) -> RenderableType:
        """If a long column does not fit on one line, each record has it under its figures."""
        columns = [column for column in table.columns if not column.minor]
        fits = self._excess(self._needed(columns, table.records)) <= 0
        under = [column for column in columns if column.long and not fits]
        columns = [column for column in columns if column not in under]
        widths = self._fitted(columns, table.records)
        parts: list[RenderableType] = [self._grid(columns, widths, [] if under else table.records)]
        for record in table.records if under else []:
            texts = self._marked("└", [column.text(record) for column in under])
            parts.append(self._grid(columns, widths, [record], titled=False))
            parts.append(Padding(texts, (0, 0, 0, widths[0] - 1), style="dim", expand=False))
        if table.n_left_out:
            parts.append(self._text(f"… and {table.n_left_out:,} more", "dim"))
        return Group(*parts)

    def _needed(
        self, columns: Sequence[TableColumn[Any]], records: Sequence[Any], *, by_word: bool = False
    ) -> list[int]:
        """The widths that keep every cell, or every word, on one line. Titles may wrap."""
        return [
            max(
                self._text(part).cell_len
                for text in ["", *column.title.split(), *map(column.text, records)]
                for part in (text.split(" ") if by_word else [text])
            )
            for column in columns
        ]

    def _excess(self, widths: Sequence[int]) -> int:
        return sum(widths) + _GAP * (len(widths) - 1) - self._width

    def _fitted(self, columns: Sequence[TableColumn[Any]], records: Sequence[Any]) -> list[int]:
        """Titles wrap only for want of room. Figures stay whole, so the widest texts give way."""
        needed = self._needed(columns, records)
        titles = [self._text(column.title).cell_len for column in columns]
        if self._excess(whole := list(map(max, needed, titles))) <= 0:
            return whole
        widths = list(needed)
        texts = [at for at, column in enumerate(columns) if not column.spell]
        # Names give way between their words, and within one only if nothing else is left.
        for floors in (
            self._needed(columns, records, by_word=True),
            [_NARROWEST_TEXT] * len(widths),
        ):
            while self._excess(widths) > 0 and (
                wide := [at for at in texts if widths[at] > floors[at]]
            ):
                widths[max(wide, key=widths.__getitem__)] -= 1
        return widths

    def _grid(
        self,
        columns: Sequence[TableColumn[Any]],
        widths: Sequence[int],
        records: Sequence[Any],
        *,
        titled: bool = True,
    ) -> Grid:
        grid = Grid(
            box=None if self._ascii_only else box.SIMPLE_HEAD,
            show_header=titled,
            show_edge=False,
            pad_edge=False,
            collapse_padding=not self._ascii_only,
        )
        for column, width in zip(columns, widths, strict=True):
            grid.add_column(
                self._text(column.title),
                justify="right" if column.spell else "left",
                overflow="fold",
                width=width,
            )
        for record in records:
            grid.add_row(*(self._text(column.text(record)) for column in columns))
        return grid

    def _text(self, text: str, style: str = "") -> Text:
        safe = visible(text)
        return Text(safe.translate(_ASCII) if self._ascii_only else safe, style)
