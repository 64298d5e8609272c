"""Lines up a second encoder's file with the first one's."""

from __future__ import annotations

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Ints
from conceptleak.io.predictions.scores import SCALE_NAMES


def align(second: ConceptData, first: ConceptData) -> tuple[ConceptData, str]:
    """`second` in the rows of `first`, and a line that says how they were matched."""
    name, how = second.source["files"][0], "row by row"
    if first.ids is not None and second.ids is not None:
        ours, theirs = (
            list(map(str, own.ids.tolist())) for own in (first, second) if own.ids is not None
        )
        if ours != theirs:
            second = second.take(_rows_of(ours, theirs, name))
        how = "by id"
    if len(second) != len(first):
        raise InputError(
            f"{name} has {len(second):,} rows, but the first encoder has {len(first):,}.\n"
            "Save both for the same rows, or give both a column of ids and name it with --id."
        )
    if first.labels is not None and second.labels is not None:
        differs = first.labels.astype(str) != second.labels.astype(str)
        if differs.any():
            raise InputError(
                f"The labels in {name} differ from the first encoder's in {differs.sum():,} rows, "
                f"when matched {how}.\nSave both encoders' scores for the same rows."
            )
    return second, f"Second encoder: {SCALE_NAMES[second.scale]} from {name}, matched {how}."


def _rows_of(wanted: list[str], ids: list[str], name: str) -> Ints:
    row_of = {own: row for row, own in enumerate(ids)}
    if len(row_of) < len(ids):
        raise InputError(
            f"Ids are repeated in {name}. Give each row its own, and name it with --id."
        )
    if missing := [own for own in wanted if own not in row_of]:
        raise InputError(
            f"{name} has no row for {quoted(missing)}.\n"
            "Save both encoders' scores for the same rows."
        )
    return np.array([row_of[own] for own in wanted])
