"""Columns with no other role, as candidates for what leaks: numbers, text or dates, with gaps."""

from __future__ import annotations

import re

import numpy as np

from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field
from conceptleak.io.tables.cells import MISSING_WORDS, distinct_texts, to_numbers
from conceptleak.io.tables.rows import KeptRows

_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")


def read_metadata(field: Field, rows: KeptRows) -> Array:
    values, lacking = rows.take(field, field.load()), rows.unmatched(field)
    if values.dtype.kind in "biufM" and not lacking.any():
        return values
    texts, codes = distinct_texts(values)
    cells = np.array([*texts, ""], dtype=object)
    is_gap = np.array([text.lower() in MISSING_WORDS for text in cells])
    numbers = to_numbers(cells)
    if not np.isnan(numbers[~is_gap]).any():
        cells = numbers
    elif all(map(_DATE.fullmatch, cells[~is_gap])):
        cells = np.where(is_gap, "NaT", cells).astype("datetime64[s]")
    else:
        cells[cells == ""] = None
    column: Array = cells[np.where(lacking, -1, codes)]
    return column
