"""Delimited text, parsed by pandas into named columns."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.progress import track
from conceptleak.data.text import counted
from conceptleak.data.types import Array, Bools
from conceptleak.io import limits
from conceptleak.io.formats.fields import Source, with_block
from conceptleak.io.formats.layout import TableLayout, find_layout, split
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import NAMELESS, loose
from conceptleak.io.tables.cells import GROUPED, distinct_texts, is_number, text_of, texts_of

_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 2**18
_CELLS_AT_ONCE = 2_000_000
# pandas' cost for each column of a block is spread over at least this many rows.
_FEWEST_ROWS_AT_ONCE = 2000
_TOTALS = re.compile(r"(grand_)?(totals?|sum|summe|gesamt|mean|average)")
_LIST = re.compile(r"(?:tensor\(|array\()?\[([^\[\]'\"]+)\]\)?")
_ENTRY = re.compile(r"""(['"])(.+?)\1\s*:\s*((?:\([^)]*\)|[^,}])+)""")


def read_grid(file: TextIO, name: str, keeps_text: Callable[[str], bool], log: ReadLog) -> Source:
    """Read a table. `keeps_text` picks the columns in which 007 must not become 7."""
    import pandas as pd

    lines = _first_lines(file, name)
    try:
        layout = find_layout(lines, name)
    except csv.Error as error:
        raise InputError(f"{name} is not a table ({error}). Save it as CSV.") from error
    width = len(layout.names)
    limits.check_count(width, limits.MAX_COLUMNS, "columns", name)
    try:
        columns = _parse(file, layout, keeps_text, name)
    except pd.errors.ParserError as error:
        _check_rows(file, layout, name)
        raise InputError(f"{name} is damaged or cut short ({str(error).strip()}).") from error
    is_data = _is_data(columns, layout, name, log)
    # pandas fills a short row with blanks, and a long one reaches the spare column.
    spare, last = columns.pop(), columns[-1][is_data]
    is_short = pd.isna(last).any() or (last.dtype == object and (last == "").any())
    if is_short or not pd.isna(spare).all() or any(map(_holds_lines, columns)):
        _check_rows(file, layout, name)
    if not is_data.any():
        raise InputError(f"{name} has a header but no rows. Save it again.")
    numbers = layout.n_above + 1 + np.flatnonzero(is_data)
    source = Source(name, "column", lambda row: f"{name}, row {numbers[row]}")
    kept = slice(len(numbers)) if is_data[: len(numbers)].all() else is_data
    _add_columns(source, layout, [values[kept] for values in columns])
    return source


def _first_lines(file: TextIO, name: str) -> list[str]:
    lines: list[str] = []
    for line in islice(iter(partial(file.readline, limits.MAX_LINE_BYTES + 1), ""), _SAMPLE_LINES):
        limits.check_count(len(line), limits.MAX_LINE_BYTES, "characters or more in a line", name)
        lines.append(line.lstrip("\ufeff"))
        if len(lines) > 8 and sum(map(len, lines)) > _SAMPLE_CHARACTERS:
            break
    return lines or [""]


def _parse(
    file: TextIO, layout: TableLayout, keeps_text: Callable[[str], bool], name: str
) -> list[Array]:
    """The columns, and a spare one after them. A blank is NaN, or an empty text."""
    import pandas as pd

    width, n_rows, n_feeds, n_returns = len(layout.names), 0, 0, 0
    with Path(file.name).open("rb") as binary:
        for text in iter(partial(binary.read, 2**20), b""):
            n_feeds += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
            n_returns += text.count(b"\r") if b"\r" in text else 0
    limits.check_shape((max(n_feeds, n_returns) - layout.n_above, width), name, item_bytes=4)
    columns: list[Array] = [np.empty(n_feeds + n_returns + 1, np.bool_) for _ in range(width + 1)]
    is_bare = not any(layout.names) and width > 1
    as_text = [] if is_bare else [j for j, own in enumerate(layout.names) if keeps_text(own)]
    with pd.read_csv(
        file.name,
        encoding=file.encoding,
        compression=None,
        sep=layout.separator,
        decimal="," if layout.decimal == "," != layout.separator else ".",
        skiprows=layout.n_above,
        names=range(width + 1),
        index_col=False,
        converters=dict.fromkeys(as_text, str),
        keep_default_na=False,  # None and NA are classes like any other
        na_values=[""],
        skipinitialspace=layout.has_spaces,
        skip_blank_lines=False,  # so that rows keep the numbers that an editor shows
        low_memory=False,
        chunksize=max(_FEWEST_ROWS_AT_ONCE, _CELLS_AT_ONCE // width),
    ) as blocks:
        for block in track(blocks, f"Reading {name}, blocks of rows"):
            for j, (_, column) in enumerate(block.items()):
                values = column.to_numpy()
                is_small = values.dtype.kind == "i" and values.view(np.uint64).max() < 128
                columns[j] = with_block(
                    columns[j], n_rows, values.astype("i1") if is_small else values
                )
            n_rows += len(block)
    return [values[:n_rows] for values in columns]


def _is_data(columns: list[Array], layout: TableLayout, name: str, log: ReadLog) -> Bools:
    """All but empty rows, the header again (as `cat` leaves it), and a last row of totals."""
    import pandas as pd

    odd = np.arange(len(columns[0]))
    for heading, values in zip(layout.names, columns, strict=False):
        cells = values[odd]
        if cells.dtype != object:
            odd = odd[pd.isna(cells)]
        elif len(odd):
            odd = odd[pd.Series(texts_of(cells)).isin(["", heading, "\x1a"]).to_numpy()]
    is_data = np.ones(len(columns[0]), dtype=np.bool_)
    is_data[odd] = False
    rows = np.flatnonzero(is_data)
    for values in columns if len(rows) > 1 else ():
        if word := text_of(values[rows[-1]]):
            # "average" may be a class, and then stands in other rows too.
            if _TOTALS.fullmatch(loose(word)) and word not in texts_of(values[rows[:-1]]):
                log.tell(f'Left out the last row of {name}, which starts with "{word}".')
                is_data[rows[-1]] = False
            break
    return is_data


def _holds_lines(values: Array) -> bool:
    return values.dtype == object and "\n" in "".join(map(str, set(values.tolist())))


def _check_rows(file: TextIO, layout: TableLayout, name: str) -> None:
    """Name the first row that has too few or too many cells, or a quote that swallows rows."""
    file.seek(0)
    width, number = len(layout.names), 0
    needed = max((j + 1 for j, heading in enumerate(layout.names) if heading), default=width)
    try:
        for number, cells in enumerate(split(file, layout.separator), start=1):
            swallowed = "".join(cell.partition("\n")[2] for cell in cells if "\n" in cell)
            if swallowed.count(layout.separator) >= max(2, width - 1):
                number -= 1
                raise csv.Error
            is_odd = len(cells) < needed or any(map(text_of, cells[width:]))
            if is_odd and number > layout.n_above and any(text_of(c).strip("\x1a") for c in cells):
                raise InputError(
                    f"{name}, row {number}: found {counted(len(cells), 'cell')}, but the table has "
                    f"{counted(width, 'column')}.\nThe file may be cut short, or a value that "
                    "holds the separator may lack its quotes. Mend or remove that row."
                )
    except csv.Error as error:
        raise InputError(
            f"{name}, row {number + 1}: a quote opens here, and does not close where it should.\n"
            "Mend or remove that row."
        ) from error


def _add_columns(source: Source, layout: TableLayout, columns: list[Array]) -> None:
    names, bare = layout.names, []
    numbers = [heading for heading in names if heading.isdigit()]
    is_numbered = bool(numbers) and numbers == list(map(str, range(len(numbers))))
    for position, (heading, values) in enumerate(zip(names, columns, strict=True)):
        first = values[0].strip() if isinstance(values[0], str) else ""
        load: Callable[[], Array] = partial(
            _with_plain_numbers, values, layout.decimal, source, heading
        )
        load = cache(load) if values.dtype == object else load
        if not any(names) or (is_numbered and heading.isdigit()):
            bare.append(load())
        elif first.startswith("{") and _ENTRY.search(first):
            for key, cells in _entries(values):
                source.hold(f"{heading}.{key}", cells)
        elif first and _items(first):
            shape = (len(values), len(_items(first)))
            source.add(heading, shape, cache(partial(_lists, values, source, heading)))
        elif heading or any(map(text_of, values)):
            source.add(heading or f"{NAMELESS}{position}", values.shape, load)
    if bare:
        is_alone = all(name.startswith(NAMELESS) for name in source.fields)
        heading = Path(source.name).stem if is_alone else "numbered columns"
        source.hold(heading, bare[0] if len(bare) == 1 else np.column_stack(bare))


def _with_plain_numbers(values: Array, decimal: str | None, source: Source, name: str) -> Array:
    """A column that pandas left as text, with 1,474 and 1.474 read by the file's decimal mark."""
    if values.dtype != object or decimal is None:
        return values
    texts, codes = distinct_texts(values)
    grouping = "." if decimal == "," else ","
    grouped = [index for index, text in enumerate(texts) if GROUPED[grouping].fullmatch(text)]
    if grouped and any(re.fullmatch(r"-?\d+[.,]\d+", t) and decimal in t for t in texts):
        raise InputError(
            f'{source.place(int(np.argmax(codes == grouped[0])))}, column "{name}": found '
            f"{texts[grouped[0]]} among fractions with the other mark, so it may or may not be "
            "thousands.\nSave the column without separators of thousands."
        )
    plain = [
        text.replace(grouping, "")
        if GROUPED[grouping].fullmatch(text)
        else text.replace(",", ".")
        if GROUPED[","].fullmatch(text)
        else text
        for text in texts
    ]
    cells: Array = np.array(plain, dtype=object)[codes]
    return cells


def _items(cell: object) -> list[str]:
    """The items of a list of numbers that was saved into one cell, as pandas does: "[0.1, 0.9]"."""
    match = _LIST.fullmatch(text_of(cell))
    items = match[1].replace(",", " ").split() if match else []
    return items if items and (is_number(items[0]) or items[0].lower() in ("true", "false")) else []


def _lists(values: Array, source: Source, name: str) -> Array:
    lists = [_items(cell) for cell in values]
    for row, items in enumerate(lists):
        if len(items) != len(lists[0]):
            raise InputError(
                f'{source.place(row)}, column "{name}": found a list of {len(items)} values, but '
                f"the first row has {len(lists[0])}.\nMend or remove that row."
            )
    return np.array(lists, dtype=object)


def _entries(values: Array) -> Iterator[tuple[str, Array]]:
    """A column for each key of the dictionaries in the cells, as JSON or as Python prints them."""
    columns: dict[str, Array] = defaultdict(lambda: np.full(len(values), None))
    for row, cell in enumerate(values):
        for _, key, value in _ENTRY.findall(text_of(cell)):
            columns[key][row] = value.strip(" '\"")
    yield from columns.items()
