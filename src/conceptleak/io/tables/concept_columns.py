"""True concepts that come without scores, as in a table to train on."""

from __future__ import annotations

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.types import Array, Ints
from conceptleak.io.formats.fields import Field
from conceptleak.io.log import ReadLog
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import (
    UNREADABLE,
    distinct_texts,
    means_unknown,
    spelling_key,
    texts_of,
    truth_values,
)

_MOST_LEVELS = 30


def complete_rows(label: Field, concepts: list[Field], log: ReadLog, *, drop: bool) -> Ints:
    """The rows whose label and concepts are known. Without `drop`, any other row is refused."""
    incomplete = np.zeros(label.shape[0], dtype=bool)
    for field in (label, *concepts):
        texts, codes = distinct_texts(field.load())
        # None and NA may well be classes, and "none" is a usual level beside mild and severe.
        if field is label:
            is_unknown = [text.lower() in ("", "nan") for text in texts]
        else:
            is_unknown = [means_unknown(text) and text.lower() != "none" for text in texts]
        unknown = np.array(is_unknown)[codes]
        if unknown.any() and not drop:
            raise OptionError(
                f"{field.place(int(unknown.argmax()))}: the value is unknown ({unknown.sum():,} "
                "such cells in this column).",
                "Fill them in, or drop such rows with --unknown drop.",
                "unknown",
            )
        incomplete |= unknown
    if incomplete.all():
        raise InputError(f"Every row of {label.source.name} lacks its label or a concept.")
    if incomplete.any():
        message = f"Dropped {incomplete.sum():,} rows whose label or a concept is unknown."
        log.warn("dropped_rows", message)
    return np.flatnonzero(~incomplete)


def read_concept_columns(fields: list[Field], rows: Ints, log: ReadLog) -> tuple[list[str], Array]:
    """Names, and (rows, columns) uint8: one column for yes and no, or one for each level."""
    columns: dict[str, Array] = {}
    for field in fields:
        values = field.load()[rows]
        numbers = truth_values(values)
        if np.isin(numbers, (0, 1)).all() or np.isin(numbers, (-1, 1)).all():
            columns[field.name] = numbers == 1
            continue
        texts = texts_of(values)
        levels = sorted(set(texts))
        if not 2 <= len(levels) <= _MOST_LEVELS or LEVEL_SEPARATOR in field.name:
            raise InputError(
                f"The {field} holds {quoted(levels)}, which is no concept.\nA concept is 0 or 1 "
                f"(or yes or no), or has from 2 to {_MOST_LEVELS} levels. Cut a measurement into "
                "levels first."
            )
        columns |= {f"{field.name}{LEVEL_SEPARATOR}{level}": texts == level for level in levels}
        if _are_doubtful(levels):
            log.warn(
                "doubtful_levels",
                f"The {field} was read as the levels {quoted(levels)}. If it is binary, round "
                "shares of votes, and mend slips and levels that differ only in case. If -1 means "
                'uncertain, empty those cells and set unknown = "drop".',
            )
    return list(columns), np.column_stack(list(columns.values())).astype(np.uint8)


def _are_doubtful(levels: list[str]) -> bool:
    """Whether these values may not be meant as the levels of one concept."""
    values = truth_values(np.array(levels, dtype=object))
    is_near_binary = (np.abs(values) <= 1).all() or {0, 1, UNREADABLE} <= {*values}
    return bool(is_near_binary or len(set(map(spelling_key, levels))) < len(levels))
