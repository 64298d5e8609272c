"""True concepts that are given once for each class, and looked up by label."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.truth_table import rows_of_classes
from conceptleak.data.types import Array, Ints
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import NAMELESS, TASK_WORDS, loose, words_of
from conceptleak.io.tables.cells import texts_of
from conceptleak.io.tables.ids import match_ids
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import KeptRows


def look_up_by_label(
    truth: Iterable[Field], label: Field, labels: Array, rows: KeptRows, files: OpenFiles
) -> None:
    """Join to `rows` each field of `truth` that has a row for each class, and not for each case."""
    for field in truth:
        if rows.reaches(field) or labels.ndim > 1:
            continue
        found, key = _by_name(field, label, labels, files)
        if found is None:
            if (in_order := rows_of_classes(None, field.shape[0], labels)) is None:
                continue
            found, is_guess = in_order
            if is_guess:
                files.log.warn(
                    "truth_by_class",
                    f"The {field.shape[0]:,} rows of {field.source.name} were taken for the "
                    f'classes in order, so that "{labels[0]}" has row {found[0] + 1}. To be sure, '
                    'give that file a column "class" that names them.',
                )
        files.used.update([key] if key else [])
        positions = np.full(rows.scores.shape[0], -1)
        positions[rows.positions] = found
        rows.joined[field.source, field.shape[0]] = positions
        files.log.tell(
            f"The truth in {field.source.name} has a row for each of {field.shape[0]:,} classes, "
            "and was looked up by label" + (f' in "{key.name}".' if key else ", in order.")
        )


def _by_name(
    truth: Field, label: Field, labels: Array, files: OpenFiles
) -> tuple[Ints | None, Field | None]:
    """Each label's row, by a column beside `truth` that names every class once; and that column."""
    classes, codes = encode(labels)
    wanted = texts_of(classes).tolist()
    is_text = classes.dtype.kind in "OU"
    for key in truth.source.fields.values():
        words = words_of(key.name)
        is_named = loose(key.name) == loose(label.name) or bool({*words[:1]} & {*TASK_WORDS})
        # Numbers name classes only under a heading that says so: any column of ids holds 0 and 1.
        may_name = (
            is_text or is_named or (key.name.startswith(NAMELESS) and key.shape == (len(classes),))
        )
        if key.shape != truth.shape[:1] or not may_name or files.ignores(key.name):
            continue
        held = texts_of(key.load()).tolist()
        if len(set(held)) < len(held):
            continue
        found = match_ids(wanted, held)
        if found.min() < 0 and len(set(map(loose, held))) == len(held):
            found = match_ids(list(map(loose, wanted)), list(map(loose, held)))
        if found.min() >= 0:
            return found[codes], key
        if found.max() >= 0:
            raise InputError(
                f"The {key} names classes, but not {quoted(classes[found < 0])}.\n"
                "Give every class a row, spelt as in the labels."
            )
    return None, None
