"""What a cell of true concepts says, in any of its spellings."""

from __future__ import annotations

import math
import unicodedata

import numpy as np

from conceptleak.data.types import Array
from conceptleak.io.formats.fields import FieldColumn
from conceptleak.io.tables.cells import MISSING_WORDS, distinct_texts, number_of

# What a cell says. From MINUS on, it is not yet a zero or a one. NUMBER is any other number.
ABSENT, PRESENT, MINUS, NUMBER, BLANK, UNSURE, UNREADABLE = range(7)
_WORDS = {
    **dict.fromkeys(("false", "f", "no", "n", "absent", "negative", "neg"), ABSENT),
    **dict.fromkeys(("true", "t", "yes", "y", "present", "positive", "pos"), PRESENT),
    # How spreadsheets in other languages save a boolean.
    **dict.fromkeys(("falsch", "faux", "falso", "onwaar", "nein", "non"), ABSENT),
    **dict.fromkeys(
        ("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "ja", "oui"), PRESENT
    ),
    **dict.fromkeys((*MISSING_WORDS, "missing", "not mentioned"), BLANK),
    **dict.fromkeys(("?", "u", "unknown", "uncertain", "unsure", "maybe", "equivocal"), UNSURE),
    **dict.fromkeys(("not sure", "unclear", "not visible", "cannot tell", "can't tell"), UNSURE),
}


def truth_codes(values: Array) -> Array:
    """What each cell says, the same in any spelling: 0, 1, or a higher code for the rest."""
    if values.dtype.kind not in "biuf":
        texts, indices = distinct_texts(values)
        spelt: Array = np.array([code_of_text(text) for text in texts], dtype=np.uint8)[indices]
        return spelt
    if values.dtype.kind != "f" and values.min() >= 0 and values.max() <= 1:
        return values.view(np.uint8) if values.itemsize == 1 else values.astype(np.uint8)
    codes = np.full(values.shape, NUMBER, dtype=np.uint8)
    for value, code in ((0, ABSENT), (1, PRESENT), (-1, MINUS)):
        codes[values == value] = code
    if values.dtype.kind == "f":
        codes[np.isnan(values)] = BLANK
        codes[np.isinf(values)] = UNREADABLE
    return codes


def code_of_text(text: str) -> int:
    word = unicodedata.normalize("NFKC", text).casefold()
    if (code := _WORDS.get(word, _WORDS.get(word.removesuffix(".")))) is not None:
        return code
    number = number_of(text)
    if number is None or math.isinf(number):
        return UNREADABLE
    return {0.0: ABSENT, 1.0: PRESENT, -1.0: MINUS}.get(number, NUMBER)


def means_unknown(text: str) -> bool:
    """Whether a cell is blank, or a word such as "NA" or "unsure"."""
    return _WORDS.get(text.casefold()) in (BLANK, UNSURE)


def could_be_truth(column: FieldColumn) -> bool:
    """Whether a column holds yes and no in some spelling, perhaps with blanks."""
    codes = truth_codes(column.load())
    return bool(not np.isin(codes, (NUMBER, UNREADABLE)).any() and (codes <= MINUS).any())


def could_be_graded(column: FieldColumn) -> bool:
    """Whether most of a column's filled cells are yes, no or a number."""
    codes = truth_codes(column.load())
    return bool(np.count_nonzero(codes <= NUMBER) > np.count_nonzero(codes == UNREADABLE))
