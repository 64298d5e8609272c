"""A person's corrections of some concepts, from each form they may come in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import Concept, ConceptSchema
from conceptleak.data.types import Array, Ints
from conceptleak.trees.tree import NONE

_BINARY_SPELLINGS = {
    **dict.fromkeys(["0", "0.0", "false", "no", "absent"], 0),
    **dict.fromkeys(["1", "1.0", "true", "yes", "present"], 1),
}


def read_corrections(corrections: Any, schema: ConceptSchema, n_rows: int) -> Ints | None:
    """(rows, concepts): each corrected concept's level, and NONE elsewhere.

    Takes an array like the true concepts with NaN where nothing is corrected, or a frame or
    dictionary by concept or column, whose values are one for all rows or one for each.
    """
    if corrections is None:
        return None
    levels = np.full((n_rows, len(schema.concepts)), NONE, dtype=np.int32)
    given = _by_name(corrections, schema, n_rows)
    for index, concept in enumerate(schema.concepts):
        if concept.name in given:
            levels[:, index] = _levels(given.pop(concept.name), concept)
        elif any(schema.names[column] in given for column in concept.columns):
            levels[:, index] = _levels_from_columns(given, concept, schema, n_rows)
    if given:
        known = quoted(concept.name for concept in schema.concepts)
        raise InputError(f"corrections names {quoted(given)}, but the concepts are {known}.")
    return levels


def _by_name(corrections: Any, schema: ConceptSchema, n_rows: int) -> dict[str, Array]:
    if (names := arrays.column_names(corrections)) is not None:
        corrections = {name: corrections[name] for name in names}
    if not isinstance(corrections, Mapping):
        matrix = arrays.as_matrix(corrections, "corrections")
        if matrix.shape != (n_rows, len(schema.names)):
            raise InputError(
                f"corrections has shape {matrix.shape}, not {(n_rows, len(schema.names))}.\n"
                "Pass the true concepts with NaN where none is corrected, or a dictionary."
            )
        return dict(zip(schema.names, matrix.T, strict=True))

    columns = {}
    for name, given in corrections.items():
        values = (
            np.array(given, dtype=object) if isinstance(given, list) else arrays.to_numpy(given)
        )
        if values.shape not in ((), (n_rows,)):
            raise InputError(
                f'corrections of "{name}" have shape {values.shape}. '
                f"Give one value, or one for each of the {n_rows:,} rows."
            )
        columns[str(name)] = np.broadcast_to(values, n_rows)
    return columns


def _levels(values: Array, concept: Concept) -> Ints:
    if concept.is_binary and values.dtype.kind in "biuf":
        blank = np.isnan(values)
        if ((values == 0) | (values == 1) | blank).all():
            return np.where(blank, NONE, values == 1)
    spellings = {level.lower(): index for index, level in enumerate(concept.levels)}
    spellings |= _BINARY_SPELLINGS if concept.is_binary else {}
    spellings |= {level: index for index, level in enumerate(concept.levels)}

    def level(row: int, value: Any) -> int:
        if arrays.is_missing(value) or not str(value).strip():
            return NONE
        text = str(value).strip()
        for spelling in (text, text.lower(), text.removesuffix(".0")):
            if spelling in spellings:
                return spellings[spelling]
        choices = "0 or 1" if concept.is_binary else f"one of {quoted(concept.levels)}"
        raise InputError(
            f'corrections, row index {row}, "{concept.name}": found {text!r}.\n'
            f"Give {choices}, or leave it empty (NaN) to keep the encoder's score."
        )

    return np.array([level(row, value) for row, value in enumerate(values)])


def _levels_from_columns(
    given: dict[str, Array], concept: Concept, schema: ConceptSchema, n_rows: int
) -> Ints:
    """Read a categorical concept from its one-hot columns, and take them out of `given`."""
    flags = np.full((n_rows, len(concept.columns)), NONE)
    for level, column in enumerate(concept.columns):
        if (name := schema.names[column]) in given:
            flags[:, level] = _levels(given.pop(name), Concept(name, (column,)))
    n_ones, n_blank = (flags == 1).sum(axis=1), (flags == NONE).sum(axis=1)
    untouched = n_blank == flags.shape[1]
    settled = (n_ones == 1) | ((n_ones == 0) & (n_blank == 1))
    if not (settled | untouched).all():
        raise InputError(
            f'corrections, row index {np.argmin(settled | untouched)}, "{concept.name}": '
            f"they do not single out one level.\nPut a 1 in one of {quoted(concept.levels)}."
        )
    levels = np.where(n_ones == 1, flags.argmax(axis=1), flags.argmin(axis=1))
    return np.where(untouched, NONE, levels)
