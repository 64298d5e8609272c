"""Finds a table's header among titles, notes, group names and units."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import TypeAlias

from conceptleak.data.errors import InputError
from conceptleak.io.name_roles import ID_NAMES, LABEL_NAMES, NAMES_KEYS
from conceptleak.io.tables.cells import MISSING_WORDS, clean, number_of

# A row's number in its file, and its cells.
Row: TypeAlias = tuple[int, list[str]]

SAMPLE_ROWS = 60
_BODY_ROWS = 9


@dataclass(frozen=True)
class Header:
    """The columns' names, and where the data starts.

    Attributes:
        names: one per column; empty where a column has none.
        first_data: the index, in the sample, of the first row of data.
        numbered: the columns that together hold a nameless matrix.
        needed: how many cells a row must have: later columns are nameless.
        skipped: the numbers of the rows above the header.
        units: the number of a row of words between the header and the data.
        cells, cleaned: the header's own row, to know it when it is repeated.
    """

    names: list[str]
    first_data: int
    numbered: frozenset[int]
    needed: int
    skipped: list[int] = field(default_factory=list)
    units: int | None = None
    cells: Sequence[str] = ("",)
    cleaned: list[str] = field(default_factory=list)


def find_header(sample: list[Row], name: str) -> Header:
    """The header is the row that has words where the rows further down have numbers."""
    rows = [[clean(cell) for cell in cells] for _, cells in sample]
    end = _end_of_filled_rows(rows)
    body = rows[max(end // 2, end - _BODY_ROWS) : end]
    width = Counter(map(len, body)).most_common(1)[0][0]
    columns = list(zip_longest(*body, fillvalue=""))
    numeric = [column for column, cells in enumerate(columns) if _is_numeric(cells)]
    in_use = sum(map(any, columns))
    first_wide = next((i for i, row in enumerate(rows) if sum(map(bool, row)) >= in_use - 1), 0)

    def words(index: int) -> int:
        return sum(_is_word(rows[index][j]) for j in numeric if j < len(rows[index]))

    def merit(index: int) -> tuple[int, int, bool]:
        touches_next = index + 1 < len(rows) and sample[index + 1][0] == sample[index][0] + 1
        return len(set(filter(_is_word, rows[index]))), words(index), touches_next

    wordy = [index for index in range(len(rows)) if 2 * words(index) > len(numeric)]
    if wordy:
        # A row of "failed" far down the table is an error to report, and not a header.
        at = max((index for index in wordy if index <= max(wordy[0], first_wide) + 3), key=merit)
    elif (
        _numbered(rows[first_wide], body)
        or words(first_wide)
        or (width > 1 and not _has_number(rows[first_wide]))
    ):
        at = first_wide
    elif width == 1 and not numeric and _heads_a_list(rows):
        at = 0
    else:
        start = next((index for index, row in enumerate(rows) if not row[0].startswith("#")), 0)
        if 0 < len(numeric) < in_use:
            raise InputError(f"{name} has no header. Add a first row that names the columns.")
        return Header([""] * width, start, frozenset(range(width)), width)

    names, used = _names(rows, at, words_below=at + 1 < len(rows) and words(at + 1) > 0)
    first_data = max(used) + 1
    units = None
    if first_data < len(rows) - 1 and _are_units(rows[first_data], words(first_data), columns):
        units, first_data = sample[first_data][0], first_data + 1
    data = rows[first_data:]
    if (
        data
        and all(len(row) == len(names) + 1 and row[-1] for row in data)
        and _has_row_names(data)
    ):
        names = ["", *names]
    return Header(
        names=names,
        first_data=first_data,
        numbered=_numbered(names, body),
        needed=max((column + 1 for column, name in enumerate(names) if name), default=1),
        skipped=[sample[index][0] for index in range(min(used))],
        units=units,
        cells=sample[at][1],
        cleaned=rows[at],
    )


def _end_of_filled_rows(rows: list[list[str]]) -> int:
    """The last rows of a sheet that is filled in part hold only names, and show nothing of it."""
    counts = [sum(map(bool, row)) for row in rows]
    fuller = [index for index, count in enumerate(counts) if count > counts[-1]]
    is_unfilled = len(fuller) > 2 and not _has_number(rows[-1]) and len(rows[-1]) > counts[-1]
    return fuller[-1] + 1 if is_unfilled else len(rows)


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING_WORDS and number_of(cell) is None


def _has_number(cells: Sequence[str]) -> bool:
    return any(number_of(cell) is not None for cell in cells)


def _are_units(
    cells: Sequence[str], words_above_numbers: int, columns: Sequence[Sequence[str]]
) -> bool:
    """A row that shares a word with the rows below is a case whose scores failed."""
    if _has_number(cells) or any(
        _is_word(cell) and cell in below[1:] for cell, below in zip(cells, columns, strict=False)
    ):
        return False
    return words_above_numbers > 0 or set(cells) <= {"", "-", "–"}


def _is_numeric(cells: Sequence[str]) -> bool:
    return sum(number_of(cell) is not None for cell in cells) > sum(map(_is_word, cells))


def _numbered(names: list[str], body: list[list[str]]) -> frozenset[int]:
    """The columns that are called 0, 1, 2 and so on, as pandas saves a bare array."""
    columns = [column for column, name in enumerate(names) if number_of(name) is not None]
    if [names[column] for column in columns] != [str(j) for j in range(len(columns))]:
        return frozenset()
    # In a file without a header, "0,1" could be the first row of two true concepts.
    could_be_data = len(columns) < 3 and all(
        [cell.isdigit() for cell in row] == [name.isdigit() for name in names] for row in body
    )
    return frozenset() if could_be_data else frozenset(columns)


def _heads_a_list(rows: list[list[str]]) -> bool:
    """Whether the first of a single column of words names the others."""
    return rows[0][0].casefold() in LABEL_NAMES + ID_NAMES + NAMES_KEYS + (
        "name",
        "concept",
        "group",
    )


def _has_row_names(data: list[list[str]]) -> bool:
    """R leaves the column of row names out of the header."""
    return len({row[0] for row in data}) == len(data) and not any(
        "." in row[0] and number_of(row[0]) is not None for row in data
    )


def _names(rows: list[list[str]], at: int, *, words_below: bool) -> tuple[list[str], list[int]]:
    """The columns' names and the rows that gave them. Two rows are joined where one repeats."""
    names = [rows[at][0].removeprefix("#").strip() or rows[at][0], *rows[at][1:]]
    for top in ([at] if words_below else []) + ([at - 1] if at else []):
        lower = rows[top + 1]
        if not _repeats(lower) or _has_number(lower):
            continue
        spread: list[str] = []
        for cell in rows[top]:  # a merged cell names the columns to its right too
            spread.append(cell or (spread[-1] if spread else ""))
        pairs = zip_longest(spread, lower, fillvalue="")
        joined = ["_".join(filter(None, pair)) for pair in pairs]
        # A name that is enough alone, such as "label", is left as it is.
        counts = Counter(lower)
        joined = [
            single if counts[single] == 1 and single else both
            for single, both in zip_longest(lower, joined, fillvalue="")
        ]
        is_units = top == at and not _repeats(names) and all(names[1:])
        if not is_units and not _repeats(joined):
            return joined, [top, top + 1]
    return names, [at]


def _repeats(names: list[str]) -> bool:
    filled = list(filter(None, names))
    return len(set(filled)) < len(filled)
