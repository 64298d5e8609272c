"""A table of a person's corrections, matched to the rows that they are about."""

from __future__ import annotations

from collections import Counter
from contextlib import ExitStack

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Ints
from conceptleak.io.account import Account
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.opening import Opener
from conceptleak.io.formats.source import Field
from conceptleak.io.tables.cells import text_of


def read_corrections_table(
    path: PathLike, data: ConceptData, schema: ConceptSchema, id_column: str | None
) -> dict[str, Array]:
    """By concept or column, a text for each row of `data`; empty where nothing is corrected."""
    known = dict.fromkeys([*(concept.name for concept in schema.concepts), *schema.names])
    with ExitStack() as resources:
        source = Opener(resources, Account(), keeps_text=lambda _: True).open(str(path))
        found = {name: field for name in known if (field := source.find(name)) is not None}
        others = [field for field in source.fields.values() if field not in found.values()]
        ids = source.find(id_column or "id") or (others[0] if len(others) == 1 else None)
        # Skipping a misspelt concept would lose a person's correction without a word.
        if strangers := [field.name for field in others if field is not ids]:
            raise InputError(
                f"{path} has the column {quoted(strangers)}, "
                f"but the concepts are {quoted(known)}.\n"
                "Keep one id column, and a column for each corrected concept."
            )
        if not found or not all(field.is_column for field in found.values()):
            raise InputError(f"{path} has no column for any of the concepts {quoted(known)}.")
        values = {name: _texts(field) for name, field in found.items()}
        rows = _rows(path, ids, len(next(iter(values.values()))), data)
    corrections = {name: np.full(len(data), "", dtype=object) for name in values}
    for name, texts in values.items():
        corrections[name][rows] = texts
    return corrections


def _texts(field: Field) -> list[str]:
    return [text_of(value) for value in field.load().tolist()]


def _rows(path: PathLike, ids: Field | None, n_rows: int, data: ConceptData) -> Ints:
    if ids is None:
        if n_rows != len(data):
            raise InputError(
                f"{path} has {n_rows:,} rows and no id column, but the scores have {len(data):,}.\n"
                "Add an id column, or give one row for each case."
            )
        return np.arange(n_rows)
    known = range(len(data)) if data.ids is None else data.ids.tolist()
    position = {text_of(own): row for row, own in enumerate(known)}
    given = _texts(ids)
    if repeated := [own for own, count in Counter(given).items() if count > 1]:
        raise InputError(f"{ids} repeats {quoted(repeated)}. Put a case's corrections in one row.")
    if strangers := [own for own in given if own not in position]:
        raise InputError(
            f"{ids} has {quoted(strangers)}, which the scores lack: their ids are "
            f"{quoted(position, most=3)}."
        )
    return np.array([position[own] for own in given])
