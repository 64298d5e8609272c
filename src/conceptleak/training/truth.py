"""The true concepts and labels in a user's own table."""

from __future__ import annotations

import numpy as np

from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.types import Array, Bools, Ints
from conceptleak.io.formats.source import Field
from conceptleak.io.tables import cells
from conceptleak.training.records import texts

# Absent, then present.
_BINARY_WORDS = (
    ("0", "1"),
    ("0.0", "1.0"),
    ("-1", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("absent", "present"),
)
# "none" is a usual level of a concept, as in none, mild and severe.
_UNKNOWN_WORDS = cells.MISSING_WORDS - {"none"} | {"?"}
_MOST_CONCEPT_LEVELS = 30


def complete_rows(label: Field, concepts: list[Field], drop: bool, notices: list[Notice]) -> Ints:
    unknown: Bools = np.zeros(label.shape[0], dtype=bool)
    for field in (label, *concepts):
        # None and NA may well be classes.
        words = {"", "nan"} if field is label else _UNKNOWN_WORDS
        distinct, codes = cells.distinct_texts(field.load())
        own = np.array([text.lower() in words for text in distinct])[codes]
        if own.any() and not drop:
            raise InputError(
                f"{field.place(int(own.argmax()))}: the value is unknown ({own.sum():,} such "
                'cells in this column).\nFill them in, or drop such rows: unknown = "drop"'
            )
        unknown |= own
    if unknown.all():
        raise InputError(f"Every row of {label.source.name} lacks its label or a concept.")
    if unknown.any():
        message = f"Dropped {unknown.sum():,} rows whose label or a concept is unknown."
        notices.append(Notice("dropped_rows", message))
    return np.flatnonzero(~unknown)


def read_concepts(
    fields: list[Field], rows: Ints, notices: list[Notice]
) -> tuple[list[str], Array]:
    columns: dict[str, Array] = {}
    for field in fields:
        values = texts(field)[rows]
        levels = sorted(set(values))
        spelt = {level.lower() for level in levels}
        words = next((pair for pair in _BINARY_WORDS if spelt <= set(pair)), None)
        if words is not None:
            columns[field.name] = np.array([value.lower() == words[1] for value in values])
        elif 2 <= len(levels) <= _MOST_CONCEPT_LEVELS and LEVEL_SEPARATOR not in field.name:
            columns |= {f"{field.name}{LEVEL_SEPARATOR}{own}": values == own for own in levels}
            if doubt := _doubt(levels):
                message = f"The {field} was read as the levels {quoted(levels)}. {doubt}"
                notices.append(Notice("doubtful_levels", message))
        else:
            raise InputError(
                f"The {field} holds {quoted(levels)}, which is no concept.\nA concept is 0 or 1 "
                f"(or yes or no), or has from 2 to {_MOST_CONCEPT_LEVELS} levels. Cut a "
                "measurement into levels first."
            )
    return list(columns), np.column_stack(list(columns.values())).astype(np.uint8)


def _doubt(levels: list[str]) -> str | None:
    """Why these values may not be meant as levels of one concept."""
    spelt = {level.lower() for level in levels}
    numbers = cells.to_numbers(np.array(levels, dtype=object))
    if len(spelt) < len(levels):
        return "Some differ only in case: spell them alike."
    if set(numbers) == {-1, 0, 1}:
        return 'If -1 means uncertain, empty those cells and set unknown = "drop".'
    if ((numbers >= 0) & (numbers <= 1)).all():
        return "If they are shares of votes, round them to 0 or 1."
    if any(set(pair) < spelt for pair in _BINARY_WORDS if pair[0].isalpha()):
        return 'If it is binary, correct the other cells, or empty them and set unknown = "drop".'
    return None


def read_labels(field: Field, rows: Ints) -> tuple[list[str], Ints]:
    distinct, codes = np.unique(texts(field)[rows], return_inverse=True)
    # 1 and 1.0 are one class.
    classes, merged = np.unique(cells.typed(list(distinct), fractions=True), return_inverse=True)
    if not 2 <= len(classes) <= max(2, len(rows) // 2):
        raise InputError(
            f"The {field} holds {len(classes):,} different values in {len(rows):,} rows: "
            f"{quoted(classes)}.\nThe label is a class: give at least two, each with several rows."
        )
    return [str(own) for own in classes], merged[codes]
