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
from rich.console import Console, RenderableType
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from conceptleak.report import blocks as parts
from conceptleak.report.blocks import Block, Bullets, Facts, Heading, ShortAnswer, Table
from conceptleak.report.words import visible

_STYLES = {
    "plain": "",
    "leak": "bold dark_orange3",
    "clear": "bold deep_sky_blue3",
    "unsure": "bold",
    "quiet": "dim",
}
_ASCII = str.maketrans({"–": "-", "…": "...", "•": "*", "→": "->", "│": "|", "─": "-", "²": "2"})
# A word of a command, with the flag before it.
_ARGUMENT = re.compile(r"""(?:--[a-z-]+ (?!--))?(?:'[^']*'|"[^"]*"|\S)+""")
_SCREEN = 25  # lines
_LOG_WIDTH = 100
_WIDEST = 120
_LABEL_WIDTH = 10


def show(
    blocks: Iterable[Block], file: TextIO | None = None, beside: Sequence[str] | None = None
) -> None:
    """Print, in colour where `file` (by default, standard output) is a terminal."""
    console = Console(file=file, force_jupyter=False)
    width = min(console.width, _WIDEST) if console.is_terminal else _LOG_WIDTH
    styled = console.is_terminal and console.color_system is not None
    text = to_text(on_one_screen(blocks, width, beside), width, like=console if styled else None)
    console.file.write(text.translate(_ASCII) if console.options.ascii_only else text)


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
            case Facts() if len(block.steps) > 1:
                rest = [replace(block, steps=block.steps[:-1])]
            case _:
                continue
        return [*blocks[:at], *rest, *blocks[at + 1 :]]
    return list(blocks[:-1]) if getattr(blocks[-1], "tone", "") == "quiet" else None


def to_text(blocks: Iterable[Block], width: int, like: Console | None = None) -> str:
    """Plain text, or with the colours of the terminal that it is `like`."""
    colours: Any = like and like.color_system
    console = Console(
        file=(text := io.StringIO()), width=width, color_system=colours, force_jupyter=False
    )
    previous = None
    for block in parts.flattened(blocks):
        if shown := list(_shown(block, width)):
            if previous is not None and not isinstance(previous, Heading):
                console.print()
            for part in shown:
                console.print(part, soft_wrap=isinstance(part, Text) and bool(part.no_wrap))
            previous = block
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())


def _shown(block: Block, width: int) -> Iterator[RenderableType]:
    match block:
        case Heading():
            yield _text(block.text, "bold")
        case parts.Paragraph():
            yield _text(block.text, _STYLES[block.tone])
        case Bullets():
            yield from (_marked("•", item) for item in block.items)
        case parts.Lines():
            for line in block.items:  # A long line of a tree goes on below its own text.
                stem = line.removesuffix(own := line.lstrip("│ "))
                yield _marked(stem.rstrip(), own) if stem else _text(own)
        case Facts():
            if isinstance(block, ShortAnswer):
                yield _text(f"{block.verdict}. {block.headline}", _STYLES[block.tone])
            yield from (_marked(label.ljust(_LABEL_WIDTH), text) for label, text in block.lines)
            indent = " " * (_LABEL_WIDTH + 3)
            for at, step in enumerate(block.steps):
                yield _marked(("" if at else "Next").ljust(_LABEL_WIDTH), step.text)
                # Code is left whole, with no marks of direction, so that it can be copied.
                code = _continued(step.command, width - len(indent)) or step.python.splitlines()
                margin = indent[: max(0, width - max(map(len, code), default=0))]
                yield from (Text(margin + line, "bold", no_wrap=True) for line in code)
        case Table():
            yield _table(block, width)
            if block.n_left_out:
                yield _text(f"… and {block.n_left_out:,} more", "dim")


def _continued(command: str, width: int) -> list[str]:
    """A command on lines that a shell joins again. Only a long argument passes the width."""
    lines: list[str] = []
    for argument in _ARGUMENT.findall(command):
        if lines and len(f"{lines[-1]} {argument} \\") <= width:
            lines[-1] += f" {argument}"
        else:
            lines.append(argument)
    return [*(f"{line} \\" for line in lines[:-1]), *lines[-1:]]


def _marked(mark: str, text: str) -> Grid:
    grid = Grid.grid(
        Column(no_wrap=True, min_width=len(mark)), Column(overflow="fold"), padding=(0, 1)
    )
    grid.add_row(_text(mark, "bold"), _text(text))
    return grid


def _table(table: Table, width: int) -> Grid:
    """For want of room, titles wrap and then the widest texts do. Figures stay whole."""
    columns = [column for column in table.columns if not column.minor]
    cells = [[_text(column.text(record)) for record in table.records] for column in columns]
    needed = [max((cell.cell_len for cell in own), default=0) for own in cells]
    whole = sum(max(n, cell_len(c.title)) + 2 for n, c in zip(needed, columns, strict=True))
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, least in zip(columns, needed, strict=True):
        titles = column.title.split() if whole - 2 > width else [column.title]
        least = max([least, *map(cell_len, titles)])
        if column.spell:
            grid.add_column(_text(column.title), justify="right", overflow="fold", width=least)
        else:
            word = max(map(cell_len, titles), default=0)
            grid.add_column(_text(column.title), overflow="fold", min_width=word, max_width=least)
    for row in zip(*cells, strict=True):
        grid.add_row(*row)
    return grid


def _text(text: str, style: str = "") -> Text:
    return Text(visible(text), style)
