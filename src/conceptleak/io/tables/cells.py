"""From cells as people type them to numbers, true values, labels and ids."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.types import Array, Floats, Ints

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_STARTS = tuple("=+-@＝＋－＠")
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "-", "."})

_PADDING = " \t\r\n\x00\xa0\u2007\u200b\u202f\u3000\ufeff"
_WHOLE = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,18}))(?:[.,]0+)?")
_FRACTION = re.compile(r"[+-]?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?(?:[eE][+-][0-9]+)?")
# By the mark between their digits, whole numbers in groups of three: 1,474 and 1.474.
GROUPED = {mark: re.compile(rf"[+−–-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ",."}
_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}([,. '’])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")
_TENSOR = re.compile(r"(?:tensor|np\.\w+)\(([^,()]+)(?:, \w+=.*)?\)")
_BOOLEANS = {"true": 1.0, "false": 0.0}
_LONGEST_FIXED_TEXT = 200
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


def clean(text: str) -> str:
    """Text without padding or a spreadsheet's guards, with each accent in one form."""
    text = text.strip(_PADDING)
    if text.startswith("'") and text[1:].lstrip().startswith(FORMULA_STARTS):
        text = text[1:]
    elif text.startswith('="') and text.endswith('"') and text.count('"') == 2:
        text = text[2:-1]
    return text if text.isascii() else composed(text)


def composed(text: str) -> str:
    """Each accent in one form. An ASCII locale hands over an argument's UTF-8 bytes undecoded."""
    with suppress(UnicodeError):
        text = text.encode("utf-8", "surrogateescape").decode("utf-8")
    return unicodedata.normalize("NFC", text)


def spelling_key(text: str) -> str:
    """The same for "Benign", "benign" and "benign."."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().removesuffix(".").split())


def text_of(value: Any) -> str:
    """A cell as clean text, the same whichever type held it. A missing value is empty."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, bytes):
        return clean(value.decode("utf-8", errors="backslashreplace"))
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            return ""
        return str(int(value)) if value.is_integer() and math.fabs(value) < 2**63 else str(value)
    return "" if value is None else str(value)


def number_of(text: str) -> float | None:
    """The number that a cell spells, if any. 1,474 is none: only its file can say which it is."""
    tensor = _TENSOR.fullmatch(text)
    text = (tensor[1] if tensor else text).replace("−", "-").replace("–", "-")
    if "_" in text or GROUPED[","].fullmatch(text):  # Python would read 1_0 as 10
        return None
    with suppress(ValueError):
        return float(text)
    text = unicodedata.normalize("NFKC", clean(text))
    if (groups := _GROUPS.fullmatch(text)) and (groups[3] or groups[1] not in ",."):
        text = text.replace(groups[1], "")
    with suppress(ValueError):
        return float(text.removesuffix("%").replace(",", ".")) / (100 if text[-1:] == "%" else 1)
    return None


def is_number(text: str) -> bool:
    return number_of(text) is not None or GROUPED[","].fullmatch(text) is not None


def distinct_texts(values: Array) -> tuple[list[str], Ints]:
    """Each distinct cell as text, and each cell's index among them, in the shape of `values`."""
    if values.dtype.kind in "biuf":
        distinct, codes = encode(values.ravel())
        return [text_of(value) for value in distinct], codes.reshape(values.shape)
    cells = values.ravel().tolist()
    position: dict[str, int] = {}
    code_of = {
        cell: position.setdefault(text_of(cell), len(position)) for cell in dict.fromkeys(cells)
    }
    codes = np.fromiter(map(code_of.__getitem__, cells), dtype=np.intp, count=len(cells))
    return list(position), codes.reshape(values.shape)


def _converted(values: Array, convert: Callable[[str], object], dtype: type) -> Array:
    """`convert` of each cell's text. It is called once for each distinct one."""
    texts, codes = distinct_texts(values)
    cells: Array = np.array(list(map(convert, texts)), dtype=dtype)[codes]
    return cells


def texts_of(values: Array) -> Array:
    """Each cell as clean text, in an array of objects."""
    return _converted(values, str, object)


def has_fractions(values: Array) -> bool:
    """Whether the first cells are mostly numbers, and not all whole ones."""
    numbers = to_numbers(values[:1000])
    finite = numbers[np.isfinite(numbers)]
    return numbers.dtype.kind == "f" and 2 * finite.size > numbers.size and bool((finite % 1).any())


def to_numbers(values: Array) -> Floats:
    """Numbers as they are, and other cells as float64. What is not a number becomes NaN."""
    if values.dtype.kind in "biuf":
        return values
    return _converted(values, lambda text: _BOOLEANS.get(text.lower(), number_of(text)), float)


def typed(texts: list[str], *, fractions: bool) -> Array:
    """Integers where every text is one, so that a CSV file and an array agree. 007 stays text.

    With `fractions`, booleans and other numbers are recognised too, which suits labels but not
    ids: the ids 1.10 and 1.1 differ.
    """
    wholes = [int(match[1]) for match in takewhile(bool, map(_WHOLE.fullmatch, texts)) if match]
    is_whole = len(wholes) == len(texts) and all(abs(whole) < 2**63 for whole in wholes)
    if is_whole and (fractions or len(set(wholes)) == len(texts)):
        return np.array(wholes, dtype=np.int64)
    if fractions and all(text.lower() in ("true", "false") for text in texts):
        return np.array([text.lower() == "true" for text in texts])
    if fractions and all(map(_FRACTION.fullmatch, texts)):
        numbers = np.array([number_of(text) for text in texts], dtype=np.float64)
        if len(set(numbers)) == len(texts) and np.abs(numbers).max() < 2**53:
            return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
    # One long cell would widen every row of a fixed-width array.
    return np.array(texts, dtype=object if max(map(len, texts)) > _LONGEST_FIXED_TEXT else str)


def shown(value: Any) -> str:
    """A cell, for a message."""
    text = text_of(value)
    if not text:
        return "no value (a blank, or NaN)"
    return text[:40] if number_of(text) is not None else f'"{text[:60]}"'


def truth_values(cells: Array) -> Array:
    """Numbers: 1 for yes, 0 for no, NaN for unknown, and `UNREADABLE` for any other word."""
    return cells if cells.dtype.kind in "biuf" else _converted(cells, value_of, float)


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
