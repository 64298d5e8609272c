"""Blocks on a terminal. Text reaches rich as `Text` only, so a name is never read as markup."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import TextIO

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from conceptleak.report.blocks import Block, Branches, Bullets, Heading, Paragraph, Table
from conceptleak.report.words import visible

_STYLES = {
    "plain": "",
    "leak": "bold dark_orange3",
    "clear": "bold deep_sky_blue3",
    "unsure": "bold",
    "quiet": "dim",
}
_ASCII = str.maketrans(
    {"≤": "<=", "–": "-", "…": "...", "•": "*", "→": "->", "│": "|", "├": "|", "└": "`", "─": "-"}
)
_LOG_WIDTH = 100
_WIDEST = 120


def show(blocks: Iterable[Block], file: TextIO | None = None) -> None:
    """Print, in colour where `file` (by default, standard output) is a terminal."""
    console = Console(file=file, force_jupyter=False)
    if console.is_terminal:
        console.width = min(console.width, _WIDEST)
        _write(console, blocks)
    else:
        console.file.write(to_text(blocks, _LOG_WIDTH, ascii_only=console.options.ascii_only))


def to_text(blocks: Iterable[Block], width: int, *, ascii_only: bool = False) -> str:
    buffer = io.StringIO()
    console = Console(
        file=buffer, width=width, color_system=None, force_terminal=False, force_jupyter=False
    )
    _write(console, blocks, ascii_only=ascii_only)
    return "".join(line.rstrip() + "\n" for line in buffer.getvalue().splitlines())


def _write(console: Console, blocks: Iterable[Block], *, ascii_only: bool = False) -> None:
    writer = _Writer(ascii_only or console.options.ascii_only)
    previous = None
    for block in blocks:
        if previous is not None and not isinstance(previous, Heading):
            console.print()
        console.print(writer.block(block), soft_wrap=isinstance(block, Branches))
        previous = block


class _Writer:
    def __init__(self, ascii_only: bool) -> None:
        self._ascii_only = ascii_only

    def block(self, block: Block) -> RenderableType:
        match block:
            case Heading():
                return self._text(block.text, "bold")
            case Paragraph():
                return self._text(block.text, _STYLES[block.tone])
            case Bullets():
                grid = Grid.grid(padding=(0, 1))
                grid.add_column(no_wrap=True, min_width=1)
                grid.add_column(overflow="fold")
                for item in block.items:
                    grid.add_row(self._text("•"), self._text(item))
                return grid
            case Branches():
                return Text("\n").join(
                    self._text(line.guides)
                    + self._text(line.text, "dark_orange3" if line.leaky else "")
                    for line in block.lines
                )
            case Table():
                return self._table(block)

    def _table(self, table: Table) -> Grid:
        columns = [column for column in table.columns if not column.minor]
        more = f"… and {table.n_left_out:,} more" if table.n_left_out else None
        grid = Grid(
            box=None if self._ascii_only else box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=not self._ascii_only,
            caption=self._text(more, "dim") if more else None,
            caption_justify="left",
        )
        for column in columns:
            cells = [column.text(record) for record in table.records]
            # Figures stay whole and their titles wrap, which leaves the room to the rules.
            width = max(map(len, [*cells, *column.title.split()])) if column.spell else None
            grid.add_column(
                self._text(column.title),
                justify="right" if column.spell else "left",
                overflow="fold",
                width=width,
            )
        for record in table.records:
            grid.add_row(*(self._text(column.text(record)) for column in columns))
        return grid

    def _text(self, text: str, style: str = "") -> Text:
        safe = visible(text)
        return Text(safe.translate(_ASCII) if self._ascii_only else safe, style)
