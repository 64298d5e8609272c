"""From rows of text cells, as a CSV file or a sheet holds them, to columns."""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.progress import track
from conceptleak.data.text import counted
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.formats.delimited import Stretch
from conceptleak.io.formats.fields import Source
from conceptleak.io.formats.header import SAMPLE_ROWS, Header, Row, find_header
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import NAMELESS, loose
from conceptleak.io.tables.cells import clean, number_of, text_of

_CELLS_AT_ONCE = 200_000
_FOOTER_ROWS = 8
_TOTALS = re.compile(r"(grand_)?(totals?|sum|summe|gesamt|mean|average|avg|median|std|count)")
# Markdown draws a rule under a table's header.
_BLANK_OR_RULE = re.compile(r"(:?-{2,}:?)?")
_LIST = re.compile(r"(?:tensor\(|array\()?\[([^\[\]]+)\]\)?")


def read_grid(
    rows: Iterator[Row | Stretch], name: str, keeps_text: Callable[[str], bool], log: ReadLog
) -> Source:
    """Find the header and read what is below it. `keeps_text` picks columns to leave unparsed."""
    rows = (row for row in rows if isinstance(row, Stretch) or _is_content(row[1]))
    sample = list(islice((row for row in rows if not isinstance(row, Stretch)), SAMPLE_ROWS))
    if not sample:
        raise InputError(f"{name} is empty. Save the predictions again.")
    limits.check_count(max(len(row[1]) for row in sample), limits.MAX_COLUMNS, "columns", name)
    header = find_header(sample, name)
    width = len(header.names)
    if header.skipped:
        numbers = ", ".join(map(str, header.skipped[:8]))
        log.tell(f"Skipped row {numbers} of {name}: a title or notes, not data.")
    if header.units:
        log.warn(
            "units_skipped",
            f"Row {header.units} of {name} holds no numbers, so it was taken for units or notes "
            "and left out.",
        )

    as_text = [keeps_text(heading) for heading in header.names]
    parts: list[list[Array]] = [[] for _ in range(width)]
    row_numbers = array("q")
    body = chain(sample[header.first_data :], rows)
    blocks = _blocks(body, header, as_text, name, log)
    for numbers_in_file, columns in track(blocks, f"Reading {name}, blocks of rows"):
        row_numbers.extend(numbers_in_file)
        limits.check_shape((len(row_numbers), width), name, item_bytes=8)
        for column_parts, values in zip(parts, columns, strict=True):
            column_parts.append(values)
    if not row_numbers:
        raise InputError(f"{name} has a header but no rows. Save the predictions again.")

    source = Source(name, "column", lambda row: f"{name}, row {row_numbers[row]}")
    source.lacks_header = not any(header.names)
    _add_columns(source, header, parts)
    return source


def _is_content(cells: Sequence[str]) -> bool:
    first = cells[0].strip(" \t\x00\x1a\xa0") if cells else ""
    if first:
        return not first.startswith("```")
    return not all(_BLANK_OR_RULE.fullmatch(clean(cell)) for cell in cells[1:])


def _blocks(
    rows: Iterator[Row | Stretch], header: Header, as_text: list[bool], name: str, log: ReadLog
) -> Iterator[tuple[Sequence[int], list[Array]]]:
    """Row numbers and columns of the data, without comments, repeats of the header, or a footer."""
    width = len(header.names)
    size = max(50, _CELLS_AT_ONCE // width)

    def from_texts(texts: list[str], column: int) -> Array:
        return _as_objects(texts) if as_text[column] else _parse(texts, name, log)

    def from_rows(block: list[Row]) -> tuple[list[int], list[Array]]:
        cells = list(chain.from_iterable(_fitted(row, header, name) for row in block))
        return [row[0] for row in block], [from_texts(cells[j::width], j) for j in range(width)]

    def from_parsed(values: Array, column: int) -> Array:
        if values.dtype.kind not in "iuf":
            return from_texts(list(map(str, values.tolist())), column)
        are_digits = values.dtype.kind == "i" and 0 <= values.min() <= values.max() <= 9
        return values.astype(np.int8 if are_digits else np.float64, copy=False)

    block: list[Row] = []
    for row in rows:
        if isinstance(row, Stretch):
            if (columns := row.parse(header, as_text)) is not None:
                yield from [from_rows(block)] if block else []
                block = []
                numbers = range(row.first_row, row.first_row + row.n_rows)
                yield numbers, list(map(from_parsed, columns, range(width)))
            continue
        cells = row[1]
        if cells[-1] == header.cells[-1] and [clean(cell) for cell in cells] == header.cleaned:
            log.tell(f"Skipped repeats of the header in {name}.")
        elif not (len(cells) < header.needed and cells[0].startswith("# ")):
            block.append(row)
        if len(block) == size + _FOOTER_ROWS:
            yield from_rows(block[:size])
            del block[:size]
    if footer := _footer_length(block):
        log.warn(
            "footer_skipped",
            f"The last {counted(footer, 'row')} of {name}, from row {block[-footer][0]} on, looked "
            "like totals or notes and were left out.",
        )
    if len(block) > footer:
        yield from_rows(block[: len(block) - footer])


def _footer_length(block: list[Row]) -> int:
    """How many of the last rows are totals, or notes that an empty row sets apart."""
    length = 0
    for back in range(1, min(_FOOTER_ROWS, len(block) - 1) + 1):
        number, cells = block[-back]
        filled = [(column, cell) for column, cell in enumerate(cells) if cell.strip()]
        column, first = filled[0]
        if _TOTALS.fullmatch(loose(first)):
            above = {loose(row[column]) for _, row in block[:-back] if column < len(row)}
            if loose(first) in above or length < back - 1:  # a class called "average"
                break
            length = back
        elif len(filled) > 1 or len(block[0][1]) < 3 or " " not in first.strip():
            break
        elif number > block[-back - 1][0] + 1:
            length = back
    return length


def _fitted(row: Row, header: Header, name: str) -> list[str]:
    number, cells = row
    width = len(header.names)
    if len(cells) == width:
        return cells
    if len(cells) >= header.needed and not any(map(clean, cells[width:])):
        return cells[:width] + [""] * (width - len(cells))
    cause = (
        "A value that holds the separator, such as a decimal comma, needs quotes around it."
        if len(cells) > width
        else "The file may be cut short, or a value may be missing."
    )
    raise InputError(
        f"{name}, row {number}: found {counted(len(cells), 'cell')}, but the table has "
        f"{counted(width, 'column')}.\n{cause} Mend or remove that row."
    )


def _parse(texts: list[str], name: str, log: ReadLog) -> Array:
    """Numbers, where all are plain ones. Other cells wait as text until their role is known."""
    joined = "\n".join(texts)
    if len(joined) == 2 * len(texts) - 1 and joined.isascii() and joined[::2].isdigit():
        return np.frombuffer(joined[::2].encode(), dtype=np.int8) - ord("0")
    has_commas = "," in joined and "." not in joined
    try:
        if "_" not in joined:
            spelt = [text.replace(",", ".") for text in texts] if has_commas else texts
            numbers = np.fromiter(map(float, spelt), dtype=np.float64, count=len(texts))
            if has_commas:
                log.tell(f"Commas in the numbers of {name} were read as decimal marks.")
            return numbers
    except ValueError:
        pass
    return _as_objects(texts)


def _as_objects(texts: list[str]) -> Array:
    shared: dict[str, str] = {}
    return np.fromiter(map(shared.setdefault, texts, texts), dtype=object, count=len(texts))


def _add_columns(source: Source, header: Header, parts: list[list[Array]]) -> None:
    numbered = []
    for position, (name, column_parts) in enumerate(zip(header.names, parts, strict=True)):
        values = np.concatenate(column_parts)
        column_parts.clear()
        if position in header.numbered:
            numbered.append(values)
        elif (
            header.numbered
            and not name
            and list(map(text_of, values)) == list(map(str, range(len(values))))
        ):
            continue  # the index that pandas saves with a bare array
        elif width := _list_width(values[0]):
            source.add(name, (len(values), width), partial(_split_lists, values, source, name))
        elif name or values.dtype != object or any(str(cell).strip() for cell in values):
            source.hold(name or f"{NAMELESS}{position}", values)
    if numbered:
        matrix = np.column_stack(numbered)
        name = "numbered columns" if source.fields else Path(source.name).stem
        source.hold(name, matrix[:, 0] if len(numbered) == 1 else matrix)


def _list_items(cell: object) -> list[str]:
    """The items of a list that was saved into one cell, as pandas does: "[0.1, 0.9]"."""
    match = _LIST.fullmatch(cell.strip()) if isinstance(cell, str) else None
    return match[1].replace(",", " ").split() if match else []


def _list_width(cell: object) -> int:
    items = _list_items(cell)
    known = all(item in ("True", "False") or number_of(item) is not None for item in items)
    return len(items) if known else 0


def _split_lists(values: Array, source: Source, name: str) -> Array:
    lists = [_list_items(cell) for cell in values]
    for row, items in enumerate(lists):
        if len(items) != len(lists[0]):
            raise InputError(
                f'{source.place(row)}, column "{name}": found a list of {len(items)} values, but '
                f"the first row has {len(lists[0])}.\nMend or remove that row."
            )
    return np.array(lists, dtype=object)
