"""Embeddings and side channels, which a label head may read beside the scores."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field, FieldColumn, Source
from conceptleak.io.name_roles import EXTRA_PREFIX, is_extra
from conceptleak.io.predictions.scores import read_numbers
from conceptleak.io.tables.cells import to_numbers
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import KeptRows

_INDEX = re.compile(r"\[\d+\]\Z|[_. \-]?\d+\Z")


def find_stated_extras(files: OpenFiles) -> dict[str, list[Field]]:
    """The carriers that `--extra` names, each with its fields."""
    carriers: dict[str, list[Field]] = {}
    for reference in files.options.extra:
        if "*" in reference:
            carriers |= _by_stem(files.matching(reference, [files.main], "--extra"))
            continue
        named = files.named(reference, [files.main], "--extra")
        if isinstance(named, Source) or not named.shape:
            contents = named if isinstance(named, Source) else named.source
            raise InputError(
                f'--extra "{reference}" names no single array: write "{contents.name}:NAME".\n'
                f"{contents.contents()}"
            )
        carriers[named.name.removeprefix(EXTRA_PREFIX)] = [named]
    files.used.update(field for fields in carriers.values() for field in fields)
    return carriers


def find_named_extras(files: OpenFiles) -> dict[str, list[Field]]:
    """The fields that no role has claimed, and whose names say that they are carriers."""
    fields = [
        field for field in files.free(files.main) if is_extra(field.name, matrix=field.is_matrix)
    ]
    files.used.update(fields)
    guessed = _by_stem(field for field in fields if not field.name.startswith(EXTRA_PREFIX))
    if guessed:
        files.log.warn(
            "extra_guessed",
            f"Going by its name, the label head also reads {quoted(guessed)}, so that is audited "
            "with the scores. If it does not, leave it out with --ignore.",
        )
    return _by_stem(fields)


def warn_of_unread_embeddings(files: OpenFiles, scores: Field) -> None:
    """An array with several values for each score is an embedding, whatever it is called."""
    for field in files.free(files.main):
        if len(field.shape) == 3 and field.shape[:2] == scores.shape[:2] and field.shape[2] > 2:
            files.log.warn(
                "extra_not_read",
                f'"{field.name}" has the shape of embeddings, {field.shape}, and was left out. If '
                f"the label head reads it, a leak there goes unseen: give --extra {field.name}.",
            )


def _by_stem(fields: Iterable[Field]) -> dict[str, list[Field]]:
    """Columns such as "emb_0" and "emb_1" make one carrier, "emb"."""
    carriers = defaultdict(list)
    for field in fields:
        name = field.name.removeprefix(EXTRA_PREFIX)
        carriers[(field.is_column and _INDEX.sub("", name)) or name].append(field)
    return carriers


def read_extra(fields: list[Field], rows: KeptRows, files: OpenFiles) -> Array:
    if all(field.is_column for field in fields):
        return read_numbers([FieldColumn(field) for field in fields], rows, files.log)
    blocks = [to_numbers(rows.take(field, field.load())) for field in fields]
    if len(blocks) == 1 and blocks[0].ndim <= 3:
        return blocks[0]
    return np.hstack([block.reshape(len(rows), -1) for block in blocks])
