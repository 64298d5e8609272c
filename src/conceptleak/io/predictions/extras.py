"""Embeddings and side channels, which a label head may read beside the scores."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field, FieldColumn
from conceptleak.io.name_roles import (
    EXTRA_PREFIX,
    is_backbone_input,
    is_extra,
    key_role,
    names_concepts,
)
from conceptleak.io.predictions.columns.pairing import has_fractions
from conceptleak.io.predictions.scores import read_numbers
from conceptleak.io.tables.cells import to_numbers
from conceptleak.io.tables.masks import is_mask_name
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import KeptRows

_FEWEST_WIDE_COLUMNS = 4
_INDEX = re.compile(r"\[\d+\]\Z|[_. \-]?\d+\Z")


def find_stated_extras(files: OpenFiles) -> dict[str, list[Field]]:
    """The carriers that `--extra` names, each with its fields."""
    carriers: dict[str, list[Field]] = {}
    for reference in files.options.extra:
        carriers |= _by_stem(files.claim(reference, [files.main], "--extra"), "*" in reference)
    return carriers


def find_named_extras(files: OpenFiles, scores: Field) -> dict[str, list[Field]]:
    """The fields that no role has claimed, and whose names say that they are carriers."""
    fields = [
        field
        for field in files.free(files.main)
        if is_extra(field.name, matrix=field.is_matrix) or _is_embedding(field, scores)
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


def _is_embedding(field: Field, scores: Field) -> bool:
    """Whether an array such as "c_pred" has several values for each concept, as in `cem`."""
    depth, rest = divmod(math.prod(field.shape[1:]), scores.width)
    is_named = names_concepts(field.name) and key_role(field.name) == "score"
    return is_named and scores.is_matrix and depth > 2 and not rest and has_fractions(field)


def warn_of_unread_arrays(files: OpenFiles, scores: Field) -> None:
    """A wide array of fractions beside the scores may be a carrier, whatever it is called."""
    free = [field for field in files.free(files.main) if field.shape[0] == scores.shape[0]]
    for stem, fields in _by_stem(free).items():
        first = fields[0]
        shape = first.shape if first.is_matrix else (*first.shape, len(fields))
        if not _may_be_carrier(stem, shape, scores) or 1 < len(fields) < _FEWEST_WIDE_COLUMNS:
            continue
        with suppress(InputError):  # an array of objects
            if len(shape) == 3 or has_fractions(first):
                name = first.name if first.is_matrix else f'"{stem}*"'
                files.log.warn(
                    "extra_not_read",
                    f'"{stem}" has the shape {shape}, as embeddings or a side channel have, and '
                    "was left out. If the label head reads it, a leak there goes unseen: give "
                    f"--extra {name}. If not, give --ignore {name}.",
                )


def _may_be_carrier(name: str, shape: tuple[int, ...], scores: Field) -> bool:
    role = key_role(name)
    # Such as the scores on another scale, or soft truth.
    is_per_concept = shape[1] == scores.width and math.prod(shape[2:]) <= 2
    if role in ("task", "label") or (is_per_concept and (role or names_concepts(name))):
        return False
    is_wide = len(shape) <= 3 and math.prod(shape[1:]) > 1
    return is_wide and not (is_backbone_input(name) or is_mask_name(name))


def _by_stem(fields: Iterable[Field], joins_columns: bool = True) -> dict[str, list[Field]]:
    """Columns such as "emb_0" and "emb_1" make one carrier, "emb"."""
    carriers = defaultdict(list)
    for field in fields:
        name = field.name.removeprefix(EXTRA_PREFIX)
        carriers[(joins_columns and field.is_column and _INDEX.sub("", name)) or name].append(field)
    return carriers


def read_extra(fields: list[Field], rows: KeptRows, files: OpenFiles) -> Array:
    if all(field.is_column for field in fields):
        return read_numbers([FieldColumn(field) for field in fields], rows, files.log)
    blocks = [to_numbers(rows.take(field, field.load())) for field in fields]
    if len(blocks) == 1 and blocks[0].ndim <= 3:
        return blocks[0]
    return np.hstack([block.reshape(len(rows), -1) for block in blocks])
