"""What files hold beside scores, truth and labels: embeddings, `given`, images and metadata."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from conceptleak.data.commands import suggestion
from conceptleak.data.errors import InputError
from conceptleak.data.types import Array
from conceptleak.io import name_roles
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import EXTRA_PREFIX, NAMELESS, affixes, key_role, loose
from conceptleak.io.predictions.columns import Task, whole
from conceptleak.io.predictions.scores import read_numbers
from conceptleak.io.tables.cells import text_of, texts_of, to_numbers
from conceptleak.io.tables.features import read_column
from conceptleak.io.tables.ids import part_of
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import Rows

_INDEX = re.compile(r"\[\d+\]\Z|[_. \-]?\d+\Z")
_FEWEST_WIDE_COLUMNS = 4
_COLUMNS_TO_SEARCH = 100
# Fewer stems than this, or more rows than that to each, are sites or shards and not patients.
_FEWEST_STEMS, _MOST_ROWS_PER_STEM = 20, 50


def stated_extras(files: OpenFiles) -> dict[str, list[Field]]:
    carriers = _by_stem(files.prefixed(EXTRA_PREFIX))
    for reference in files.options.extra:
        carriers |= _by_stem(files.claim("extra", reference, [files.main]), "*" in reference)
    return carriers


def named_extras(files: OpenFiles, scores: Field, width: int) -> dict[str, list[Field]]:
    """Arrays and numbered columns that are named as embeddings or a side channel."""
    carriers, shape = {}, (scores.shape[0],)
    free = [own for own in files.free(files.main) if own.shape[:1] == shape]
    # A column "side" is left or right.
    free = [own for own in free if own.is_matrix or re.search(r"channel|\d\]?\Z", own.name)]
    for stem, fields in _by_stem(free).items():
        first, size = fields[0], len(fields) * math.prod(fields[0].shape[1:])
        is_per_concept = name_roles.names_concepts(stem) and not size % width
        is_deep = is_per_concept and key_role(stem) == "score" and size > 2 * width
        is_known = (
            key_role(stem) or name_roles.names_backbone_input(stem) or name_roles.names_mask(stem)
        )
        is_wide = size >= (2 if first.is_matrix else _FEWEST_WIDE_COLUMNS) and len(first.shape) <= 3
        if name_roles.names_extra(stem) or is_deep:
            carriers[stem] = fields
            files.used.update(fields)
        elif is_wide and not (is_known or files.options.is_for_model):
            with suppress(InputError):  # an array of objects
                _warn_of_wide(first, first.name if first.is_matrix else f"{stem}*", files)
    return carriers


def _warn_of_wide(field: Field, name: str, files: OpenFiles) -> None:
    if len(field.shape) == 3 or field.has_fractions:
        files.log.warn(
            "extra_not_read",
            f'"{name}" has several numbers a row, as embeddings have. If the label head reads it, '
            "a leak there goes unseen: give it with --extra. If not, leave it out with --ignore."
            + suggestion(extra=name),
            may_hide=("leakage",),
        )


def _by_stem(fields: Iterable[Field], joins_columns: bool = True) -> dict[str, list[Field]]:
    """Columns such as "emb_0" and "emb_1" make one carrier, "emb"."""
    carriers = defaultdict(list)
    for field in fields:
        name = field.name.removeprefix(EXTRA_PREFIX)
        carriers[(joins_columns and field.is_column and _INDEX.sub("", name)) or name].append(field)
    return dict(carriers)


def read_extra(fields: list[Field], rows: Rows) -> Array:
    if all(field.is_column for field in fields):
        return read_numbers(list(map(whole, fields)), rows)
    blocks = [to_numbers(rows.take(field, field.load())) for field in fields]
    if len(blocks) == 1 and blocks[0].ndim <= 3:
        return blocks[0]
    return np.hstack([block.reshape(len(rows), -1) for block in blocks])


def find_given(files: OpenFiles, metadata: dict[Field, str]) -> dict[Field, str]:
    """A column of `metadata` goes by the name that an audit gives it as a source."""
    found = files.prefixed(name_roles.GIVEN_PREFIX)
    is_key = files.main.noun == "key" and "given" in files.main.fields
    for reference in [*files.options.given, *["given"] * is_key]:
        named = {own: name for own, name in metadata.items() if name == reference}
        found |= named or {own: own.name for own in files.claim("given", reference, files.sources)}
    return found


def read_images(rows: Rows) -> Array | None:
    """The paths in `--image-column`, or else in the first column whose cells end as images do."""
    files = rows.files
    stated = files.options.image_column
    fields = [*files.free(files.main), rows.ids, *files.free(*files.truths)][:_COLUMNS_TO_SEARCH]
    for field in filter(
        None, [files.claim_one("image_column", stated, files.sources)] if stated else fields
    ):
        if stated or (_look_like_images(field) and rows.reaches(field)):
            files.used.add(field)
            return np.where(rows.covers(field), texts_of(field.per_row())[rows.of(field)], "")
    return None


def _look_like_images(field: Field) -> bool:
    with suppress(InputError):  # an array of objects, or a repeated heading
        texts = list(filter(None, texts_of(field.load()[:50]))) if field.is_column else []
        return 2 * sum(text.lower().endswith(name_roles.IMAGE_SUFFIXES) for text in texts) > len(
            texts
        )
    return False


def read_metadata(
    rows: Rows, stated: dict[Field, str], task: Task, names: Iterable[str]
) -> dict[str, Array]:
    """The columns with no other role, but for other forms of the concepts and of the label."""
    files, stems, metadata = rows.files, {*map(loose, names), *task.names, *task.classes}, {}
    files.used.update(rows.conditions)
    for field in files.free(*files.sources):
        own_stems = {loose(field.name), *(loose(one.stem) for one in affixes(field.name))}
        has_role = own_stems & stems or key_role(field.name) or task.is_output(field.name)
        if field.is_column and not (has_role or field.name.startswith(NAMELESS)):
            with suppress(InputError):  # It cannot be read, or has other rows.
                metadata[field.name] = read_column(field, rows.of(field))
                files.used.add(field)
    for field, name in stated.items():
        if field.is_column and rows.covers(field).any() and field not in rows.keys:
            metadata[name] = read_column(field, rows.of(field))
    return metadata


def shared_stem(rows: Rows, labels: Array | None) -> Field | None:
    """The start of the ids, such as "S12" of "S12_a", if rows share it as a patient's would."""
    parts = re.split(r"([_/\\\-: ])", text_of(rows.ids.per_row()[0])) if rows.ids else []
    shape = [part if index % 2 else "*" for index, part in enumerate(parts)]
    fewest = max(_FEWEST_STEMS, len(rows) / _MOST_ROWS_PER_STEM)
    for end in range(1, len(parts), 2):
        assert rows.ids is not None
        with suppress(InputError):  # Other ids have another form.
            stem = part_of(rows.ids, f"{{{''.join(shape[:end])}}}{parts[end]}*")
            n_stems = len(np.unique(rows.take(stem, stem.coded[1])))
            is_class = labels is not None and n_stems == len(np.unique(labels))
            if fewest <= n_stems < 0.9 * len(rows) and not is_class:
                return None if rows.files.ignores(stem.name) else stem
    return None
