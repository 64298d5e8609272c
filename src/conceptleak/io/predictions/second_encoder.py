"""Reads a second encoder's file, in the rows and columns of the first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Ints
from conceptleak.io.atomic import PathLike
from conceptleak.io.options import ReadOptions
from conceptleak.io.predictions.reader import read_files
from conceptleak.io.predictions.scores import SCALE_NAMES
from conceptleak.io.tables.cells import texts_of
from conceptleak.io.tables.ids import match_ids


def read_second_encoder(
    paths: Sequence[PathLike], options: ReadOptions, first: ConceptData
) -> tuple[ConceptData, str]:
    """The second encoder's scores in the rows of `first`, and a line on how they were matched."""
    options = replace(options, columns=first.names)
    # The second file may hold nothing but ids and scores.
    bare = replace(
        options,
        truth=(),
        label=None,
        group=None,
        concepts=None,
        where=(),
        metadata=(),
        extra=(),
        predictions=None,
        given=(),
        mask=None,
        image_column=None,
    )
    second = read_files(paths, options, fallback=bare)
    name, how = str(paths[0]), "row by row"
    if first.ids is not None and second.ids is not None:
        ours, theirs = texts_of(first.ids).tolist(), texts_of(second.ids).tolist()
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
    if len(set(ids)) < len(ids):
        raise InputError(
            f"Ids are repeated in {name}. Give each row its own, and name it with --id."
        )
    rows = match_ids(wanted, ids)
    if rows.min() < 0:
        raise InputError(
            f"{name} has no row for {quoted(np.array(wanted)[rows < 0])}.\n"
            "Save both encoders' scores for the same rows."
        )
    return rows
