"""Excel and OpenDocument workbooks."""

from __future__ import annotations

import datetime
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from conceptleak.data.errors import quoted, require
from conceptleak.io import limits
from conceptleak.io.formats.fields import Source, decoding
from conceptleak.io.formats.grid import read_grid
from conceptleak.io.formats.header import SAMPLE_ROWS, Row
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import interpretations, loose
from conceptleak.io.options import OptionError
from conceptleak.io.tables.cells import text_of


def check_extent(archive: zipfile.ZipFile, name: str) -> None:
    """A sheet is loaded as one rectangle, so a stray cell in a far corner would fill the memory."""
    for member in archive.namelist():
        if member.startswith("xl/worksheets/") and member.endswith(".xml"):
            with decoding(name, "a workbook"), archive.open(member) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner:
                width = reduce(lambda total, letter: 26 * total + letter - 64, corner[1], 0)
                where = f"A sheet of {name}, which reaches to {(corner[1] + corner[2]).decode()},"
                limits.check_count(width * int(corner[2]), limits.MAX_SHEET_CELLS, "cells", where)


def read_workbook(
    path: Path, name: str, sheet: str | None, keeps_text: Callable[[str], bool], log: ReadLog
) -> Source:
    calamine = require("python_calamine", extra="files", purpose="Reading a workbook")
    with path.open("rb") as file, decoding(name, "a workbook"):
        book = calamine.CalamineWorkbook.from_filelike(file)
        titles = list(book.sheet_names)
        if sheet is not None:
            titles = [title for title in titles if loose(title) == loose(sheet)]
        if not titles:
            raise OptionError(
                f'{name} has no sheet "{sheet}", only {quoted(book.sheet_names)}.',
                "Give --sheet one of those.",
                "sheet",
            )
        sheets = {
            title: book.get_sheet_by_name(title).to_python(skip_empty_area=False)
            for title in titles
        }
    title = _choose(sheets, name)
    if len(book.sheet_names) > 1:
        log.tell(f'Sheet "{title}" of {name} was read; --sheet picks another.')
    return read_grid(_rows(sheets[title]), name, keeps_text, log)


def _choose(sheets: dict[str, list[list[Any]]], name: str) -> str:
    """The one sheet that holds a table of predictions, among notes and summaries."""

    def has_table(rows: list[list[Any]]) -> bool:
        return sum(sum(cell != "" for cell in row) > 1 for row in rows[:SAMPLE_ROWS]) > 2

    def has_scores(rows: list[list[Any]]) -> bool:
        texts = (cell for row in rows[:10] for cell in row if isinstance(cell, str))
        return any(
            reading[1].role == "score" for text in texts for reading in interpretations(text)
        )

    titles = [title for title, rows in sheets.items() if rows] or list(sheets)
    longest = max(len(rows) for rows in sheets.values())
    for test in (has_table, has_scores, lambda rows: 5 * len(rows) > longest):
        titles = [title for title in titles if test(sheets[title])] or titles
    if len(titles) > 1:
        raise OptionError(
            f"{name} has tables on the sheets {quoted(titles)}.",
            f'Choose one with --sheet, or name it after the file: "{name}:{titles[0]}".',
            "sheet",
        )
    return titles[0]


def _rows(cells: list[list[Any]]) -> Iterator[Row]:
    for number, row in enumerate(cells, start=1):
        yield number, [_text(cell) for cell in row]


def _text(cell: Any) -> str:
    return cell.isoformat() if isinstance(cell, datetime.date) else text_of(cell)
