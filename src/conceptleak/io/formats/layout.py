"""What the first lines of a text table show: its separator, its header and its decimal mark."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from conceptleak.data.errors import InputError
from conceptleak.io.name_roles import ID_NAMES, LABEL_NAMES, NAMES_KEYS, loose
from conceptleak.io.tables.cells import GROUPED, clean, is_number

# In the order that settles a tie: decimal commas divide the rows of a table as evenly as its
# semicolons do. Spaces come last, as names and labels hold them too.
_SEPARATORS = "\t;|, "


@dataclass(frozen=True)
class TableLayout:
    """How to parse a table.

    Attributes:
        names: one for each column, and empty where it has none.
        n_above: how many rows come before the data: titles, empty rows and the header.
        decimal: "." or ",". None where the file shows both, or does not show which.
        has_spaces: whether spaces follow or make the separators. Skipping them takes time.
    """

    separator: str
    names: list[str]
    n_above: int
    decimal: str | None
    has_spaces: bool


def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_layout(lines: list[str], name: str) -> TableLayout:
    separator = max(_SEPARATORS, key=lambda separator: _rows_alike(lines, separator))
    separator = separator if _rows_alike(lines, separator) else ","
    rows = [[clean(cell) for cell in row] for row in split(lines, separator)]
    if not any(map(any, rows)):
        raise InputError(f"{name} is empty. Save it again.")
    names, n_above = _header(rows, name)
    if separator == " " and names[0] == "#":  # as numpy.savetxt marks a header
        names = names[1:]
    cells = [cell for row in rows[n_above:] for cell in row if "." in cell or "," in cell]
    has_spaces = separator == " " or any(f"{separator} " in line for line in lines)
    return TableLayout(
        separator, names, n_above, _decimal_mark(cells[:1000], separator), has_spaces
    )


def _rows_alike(lines: list[str], separator: str) -> int:
    """How many lines the separator divides into one number of cells, if that is most of them."""
    if separator not in lines[len(lines) // 2] + lines[0] + lines[-1]:
        return 0
    filled = [line.strip("\r\n ") for line in lines if line.strip() and line[0] != "#"]
    rows = list(split(filled, separator))
    if separator == " " and not any(is_number(cell) for row in rows[-1:] for cell in row):
        return 0
    count = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    return count if 2 * count >= len(rows) else 0


def _header(rows: list[list[str]], name: str) -> tuple[list[str], int]:
    """The first row that fills the columns is the header, unless it holds numbers as data do.

    A title fills fewer. The first column does not count, since pandas leaves its index nameless.
    """
    filled = [index for index, row in enumerate(rows) if any(row)]
    at = max(filled, key=lambda index: (sum(map(bool, rows[index][1:])), rows[index][0][:1] != "#"))
    row = rows[at]
    last = max(
        (rows[index] for index in filled[:-4:-1]), key=lambda own: sum(map(is_number, own[:400]))
    )
    numbers = [cell for cell in row if is_number(cell)]
    # pandas heads a bare array 0, 1, 2. Above whole numbers, 0 and 1 alone may be data.
    is_numbered = numbers == list(map(str, range(len(numbers)))) and (
        len(numbers) > 2 or [*map(str.isdigit, row)] != [*map(str.isdigit, last)]
    )
    if len(row) == 1 and not numbers:  # A list of words needs no heading.
        known = (*LABEL_NAMES, *ID_NAMES, *NAMES_KEYS, "group", "groups")
        return (row, at + 1) if is_number(last[0]) or loose(row[0]) in known else ([""], at)
    if is_numbered or 2 * len(numbers) <= sum(map(is_number, last)):
        return [row[0].removeprefix("# "), *row[1:]], at + 1
    # The data fill a column that the header does not name: R's row names, or someone's notes.
    for index in reversed(filled[: filled.index(at)]):
        above = rows[index]
        if 2 * sum(map(bool, above)) > len(row) and not any(map(is_number, above)):
            lacks_first = all(len(rows[i]) == len(above) + 1 for i in filled if i > index)
            return [""] * lacks_first + above, index + 1
    if len(numbers) < sum(map(bool, row)):
        raise InputError(f"{name} has no header. Add a first row that names the columns.")
    return [""] * len(row), at


def _decimal_mark(cells: list[str], separator: str) -> str | None:
    """0,5 and 1.25 show the mark. 1,474 and 1.474 show nothing: either may be a thousand."""
    shown = {
        found[1]
        for cell in cells
        if (found := re.fullmatch(r"\W?[\d.,]*([.,])\d+([eE]\W?\d+|%)?", cell))
        and is_number(cell)
        and not GROUPED[found[1]].fullmatch(cell)
    }
    if shown:
        return shown.pop() if len(shown) == 1 else None
    has_commas = any(GROUPED[","].fullmatch(cell) for cell in cells)
    return {",": ".", ";": "," if has_commas else "."}.get(separator)
