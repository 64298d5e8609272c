"""Excel and OpenDocument workbooks. A sheet is read as the CSV file that it would be saved as."""

from __future__ import annotations

import csv
import re
import zipfile
from functools import reduce
from pathlib import Path

from conceptleak.data.errors import quoted, require
from conceptleak.io import limits
from conceptleak.io.formats.fields import decoding
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import loose
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import text_of

# A sheet with so many times fewer rows than the longest holds notes or a summary.
_TIMES_SHORTER = 5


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


def export_sheet(path: Path, name: str, sheet: str | None, target: Path, log: ReadLog) -> None:
    """Write the named sheet, or else the only one that holds a table, to `target`."""
    calamine = require("python_calamine", extra="files", purpose="Reading a workbook")
    with path.open("rb") as file, decoding(name, "a workbook"):
        book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = {
            title: book.get_sheet_by_name(title).to_python(skip_empty_area=False)
            for title in book.sheet_names
            if sheet is None or loose(title) == loose(sheet)
        }
    longest = max(map(len, sheets.values()), default=0)
    titles = [title for title, rows in sheets.items() if _TIMES_SHORTER * len(rows) >= longest]
    if len(titles) != 1:
        choices = titles or book.sheet_names
        raise OptionError(
            f"{name} has tables on the sheets {quoted(choices)}.",
            f'Choose one with --sheet, or name it after the file: "{name}:SHEET".',
            sheet=next((title for title in choices if "test" in title.lower()), choices[0]),
        )
    if len(book.sheet_names) > 1:
        log.tell(f'Sheet "{titles[0]}" of {name} was read; --sheet picks another.')
    with target.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows(map(text_of, row) for row in sheets[titles[0]])
