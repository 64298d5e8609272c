"""What a cell of true concepts says, in any of its spellings."""

from __future__ import annotations

import math

import numpy as np

from conceptleak.data.types import Array
from conceptleak.io.tables.cells import MISSING_WORDS, distinct_texts, number_of, spelling_key

# No true value is infinite, so that stands for a cell that says nothing known.
UNREADABLE = math.inf
_WORDS = {
    **dict.fromkeys(("false", "f", "no", "n", "absent", "negative", "neg"), 0.0),
    **dict.fromkeys(("true", "t", "yes", "y", "present", "positive", "pos"), 1.0),
    # How spreadsheets in other languages save a boolean.
    **dict.fromkeys(("falsch", "faux", "falso", "onwaar", "nein", "non"), 0.0),
    **dict.fromkeys(("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "ja", "oui"), 1.0),
    **dict.fromkeys((*MISSING_WORDS, "missing", "not mentioned", "not visible"), math.nan),
    **dict.fromkeys(("?", "u", "unknown", "uncertain", "unsure", "maybe", "equivocal"), math.nan),
    **dict.fromkeys(("not sure", "unclear", "cannot tell", "can't tell"), math.nan),
}


def truth_values(cells: Array) -> Array:
    """Numbers: 1 for yes, 0 for no, NaN for unknown, and `UNREADABLE` for any other word."""
    if cells.dtype.kind in "biuf":
        return cells
    texts, codes = distinct_texts(cells)
    values: Array = np.array(list(map(value_of, texts)))[codes]
    return values


def value_of(text: str) -> float:
    number = _WORDS.get(spelling_key(text), number_of(text))
    return UNREADABLE if number is None else number


def means_unknown(text: str) -> bool:
    """Whether a cell is blank, or a word such as "NA" or "unsure"."""
    return math.isnan(value_of(text))


def is_yes_or_no(cells: Array) -> bool:
    """Whether cells hold yes and no in some spelling, perhaps with blanks or -1."""
    values = truth_values(cells)
    known = values[values == values]
    return bool(known.size and np.isin(known, (-1, 0, 1)).all())
