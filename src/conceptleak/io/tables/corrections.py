"""A table of a person's corrections, matched to the rows that they are about."""

from __future__ import annotations

from collections import Counter

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Ints
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.fields import Field
from conceptleak.io.formats.opener import open_table
from conceptleak.io.log import ReadLog
from conceptleak.io.tables.cells import texts_of
from conceptleak.io.tables.ids import match_ids


def read_corrections_table(
    path: PathLike, data: ConceptData, schema: ConceptSchema, id_column: str | None
) -> dict[str, Array]:
    """By concept or column, a text for each row of `data`; empty where nothing is corrected."""
    known = dict.fromkeys([*(concept.name for concept in schema.concepts), *schema.names])
    with open_table([path], ReadLog(), keeps_text=lambda _: True) as source:
        found = {name: field for name in known if (field := source.find(name)) is not None}
        others = [field for field in source.fields.values() if field not in found.values()]
        ids = source.find(id_column or "id") or (others[0] if len(others) == 1 else None)
        # Skipping a misspelt concept would lose a person's correction without a word.
        if unmatched := [field.name for field in others if field is not ids]:
            raise InputError(
                f"{path} has the column {quoted(unmatched)}, "
                f"but the concepts are {quoted(known)}.\n"
                "Keep one id column, and a column for each corrected concept."
            )
        if not found or not all(field.is_column for field in found.values()):
            raise InputError(f"{path} has no column for any of the concepts {quoted(known)}.")
        values = {name: texts_of(field.load()) for name, field in found.items()}
        rows = _rows(path, ids, len(next(iter(values.values()))), data)
    corrections = {name: np.full(len(data), "", dtype=object) for name in values}
    for name, texts in values.items():
        corrections[name][rows] = texts
    return corrections


def _rows(path: PathLike, ids: Field | None, n_rows: int, data: ConceptData) -> Ints:
    if ids is None:
        if n_rows != len(data):
            raise InputError(
                f"{path} has {n_rows:,} rows and no id column, but the scores have {len(data):,}.\n"
                "Add an id column, or give one row for each case."
            )
        return np.arange(n_rows)
    given = texts_of(ids.load()).tolist()
    if repeated := [row_id for row_id, count in Counter(given).items() if count > 1]:
        raise InputError(f"{ids} repeats {quoted(repeated)}. Put a case's corrections in one row.")
    known = texts_of(np.arange(len(data)) if data.ids is None else data.ids).tolist()
    rows = match_ids(given, known)
    if rows.min() < 0:
        raise InputError(
            f"{ids} has {quoted(np.array(given)[rows < 0])}, which the scores lack: their ids are "
            f"{quoted(known, most=3)}."
        )
    return rows
