"""A table of more measurements for the scored rows, among which to look for a missing concept."""

from __future__ import annotations

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.text import counted
from conceptleak.data.types import Floats, Ints
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import open_table
from conceptleak.io.formats.stacking import column_names
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import ID_NAMES, NAMELESS, ROW_NUMBER, loose
from conceptleak.io.tables.cells import count_distinct, texts_of, to_numbers
from conceptleak.io.tables.ids import check_ids, match_ids, per_row
from conceptleak.io.tables.truth_cells import BLANK, PRESENT, UNREADABLE, truth_codes


def read_features_table(
    path: PathLike, data: ConceptData, id_column: str | None = None
) -> tuple[list[str], Floats, str]:
    """Names, (rows of `data`, features) floats with NaN for blanks, and what was understood.

    Rows are matched by id, or by a column "row" that counts from 1, or else by their order.
    """
    wanted = [id_column.rpartition("=")[2]] if id_column else []
    id_names = [*wanted, *ID_NAMES] if data.ids is not None else []
    with open_table([path], ReadLog(), lambda name: loose(name) in map(loose, id_names)) as source:
        key = next(filter(None, map(source.find, [*id_names, ROW_NUMBER])), None)
        key = key or _column_of_ids(source, data)
        headings = column_names(source)
        fields = [
            field
            for field in source.fields.values()
            if field.shape and field not in (key, headings) and not field.name.startswith(NAMELESS)
        ]
        length = max((field.shape[0] for field in fields), default=0)
        rows, how = _rows(source, key, length, data, id_names)
        names, blocks, left_out = [], [], []
        for field in fields:
            cells = field.load()
            codes = truth_codes(cells)
            if len(cells) != length or codes.max() == UNREADABLE or codes.min() >= BLANK:
                left_out.append(field.name)
                continue
            block = np.where(codes <= PRESENT, codes, to_numbers(cells))[rows].reshape(
                len(rows), -1
            )
            blocks.append(block.astype(np.float64))
            if headings and field.is_matrix and headings.shape == block.shape[1:]:
                names += texts_of(headings.load()).tolist()
            else:
                numbered = [f"{field.name} {column}" for column in range(block.shape[1])]
                names += numbered if field.is_matrix else [field.name]
        if not blocks:
            raise InputError(f"{path} has no column of numbers. {source.contents()}")
    line = f"Features: {counted(len(names), 'column')} of {path}, matched {how}."
    return (
        names,
        np.hstack(blocks),
        line + (f" Not numbers: {quoted(left_out)}." if left_out else ""),
    )


def _column_of_ids(source: Source, data: ConceptData) -> Field | None:
    """The first column, whatever it is called, that holds every id of `data` once."""
    if data.ids is None:
        return None
    wanted = texts_of(data.ids).tolist()
    for field in source.fields.values():
        if field.is_column and count_distinct(values := field.load()) == len(values) >= len(wanted):
            if values.dtype.kind == "f" and (values % 1).any():
                continue
            if match_ids(wanted, texts_of(values).tolist()).min() >= 0:
                return field
    return None


def _rows(
    source: Source, key: Field | None, length: int, data: ConceptData, id_names: list[str]
) -> tuple[Ints, str]:
    numbers = np.arange(1, len(data) + 1) if data.row_numbers is None else data.row_numbers
    if key is None:
        # After --where, the table may have the rows that were kept, or all of the file's.
        if length == len(data) or len(data) < numbers.max() <= length:
            return (np.arange(length) if length == len(data) else numbers - 1), "row by row"
        raise InputError(
            f"{source.name} has {length:,} rows and no id column, but the scores have "
            f"{len(data):,}.\nAdd an id column, or give one row for each case."
        )
    check_ids(key, None)
    is_numbered = loose(key.name) == ROW_NUMBER and key.name not in id_names
    ours = texts_of(numbers if is_numbered or data.ids is None else data.ids)
    rows = match_ids(ours.tolist(), texts_of(per_row(key)).tolist())
    if rows.min() < 0:
        raise InputError(
            f"The {key} lacks {quoted(ours[rows < 0], most=3)}.\n"
            "Give a row for each scored case, or leave cases out with --where."
        )
    return rows, f'by "{key.name}"'
