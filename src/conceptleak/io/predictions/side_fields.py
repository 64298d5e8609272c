"""What files hold beside scores, truth and labels: `given`, images, and an archive's own notes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import DESCRIBING_KEYS, GIVEN_PREFIX, IMAGE_SUFFIXES
from conceptleak.io.tables.cells import MISSING_WORDS, distinct_texts, text_of, texts_of, to_numbers
from conceptleak.io.tables.ids import per_row
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import KeptRows

_COLUMNS_TO_SEARCH = 100
_CELLS_TO_JUDGE = 50


@dataclass
class ArchiveNotes:
    """The keys with which an archive describes itself, as those that we write do."""

    scalars: dict[str, str]
    lists: dict[str, list[str]]


def read_notes(files: OpenFiles) -> ArchiveNotes:
    notes = ArchiveNotes({}, {})
    for name, field in files.main.fields.items():
        if name in ("scale", "label_kind") and not field.shape:
            if (text := text_of(field.load()[()])).replace("_", "").isalpha():
                notes.scalars[name] = text
                files.used.add(field)
        elif name in DESCRIBING_KEYS and field.is_column and files.main.noun != "column":
            notes.lists[name] = texts_of(field.load()).tolist()
            files.used.add(field)
    return notes


def find_given(files: OpenFiles) -> dict[Field, str]:
    """The fields to condition on, and their names."""
    found = {
        field: field.name
        for field in files.free(files.main)
        if field.name.startswith(GIVEN_PREFIX)
        or (field.name == "given" and field.source.noun == "key")
    }
    files.used.update(found)
    for reference in files.options.given:
        claimed = files.claim(reference, files.truth_first[::-1], "--given")
        found |= {field: field.name for field in claimed}
    return {field: name.removeprefix(GIVEN_PREFIX) for field, name in found.items()}


def read_given(field: Field, rows: KeptRows) -> Array:
    """Numbers, with NaN for a blank; or else text, with None."""
    values = rows.take(field, field.load())
    if values.dtype.kind in "biuf":
        return values
    texts, codes = distinct_texts(values)
    cells = np.array(texts, dtype=object)
    numbers = to_numbers(cells)
    if all(text.lower() in MISSING_WORDS for text in cells[np.isnan(numbers)]):
        cells = numbers
    else:
        cells[cells == ""] = None
    given: Array = cells[codes]
    return given


def find_images(files: OpenFiles, ids: Field | None) -> Field | None:
    """The column of image paths: the one that is named, or else the first that looks so."""
    if files.options.image_column:
        field = files.one_field(
            files.options.image_column, files.truth_first[::-1], "--image-column"
        )
        files.used.add(field)
        return field
    if files.options.is_for_model:
        return None
    ours, *theirs = (
        list(islice(files.free(s), _COLUMNS_TO_SEARCH)) for s in files.truth_first[::-1]
    )
    for field in filter(None, chain(ours, [ids], *theirs)):
        with suppress(InputError):  # an array of objects, or a repeated heading
            if field.is_column and _look_like_images(field.load()[:_CELLS_TO_JUDGE]):
                return field
    return None


def _look_like_images(values: Array) -> bool:
    if values.dtype.kind not in "OUS":
        return False
    texts = [text.lower() for text in texts_of(values) if text]
    return 2 * sum(text.endswith(IMAGE_SUFFIXES) for text in texts) > len(texts)


def read_images(field: Field, rows: KeptRows) -> Array:
    """Each row's path as it is written. It is empty where the field's file lacks the row."""
    paths = texts_of(rows.take(field, per_row(field)))
    paths[rows.unmatched(field)] = ""
    return paths
