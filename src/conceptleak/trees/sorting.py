"""Sorting scores inside a kernel, several times faster than numba's own argsort."""

from __future__ import annotations

import numpy as np

from conceptleak.data.compiled import kernel
from conceptleak.data.types import Array, Floats, Ints

_MOST_FOR_INSERTION = 64
_DIGIT_BITS = 8
_N_DIGITS = 64 // _DIGIT_BITS
_DIGIT_VALUES = 1 << _DIGIT_BITS


@kernel
def sort_order(values: Floats, order: Ints) -> None:
    """Fill `order` with the stable argsort of contiguous float64 values, none of them NaN."""
    if len(values) <= _MOST_FOR_INSERTION:
        _by_insertion(values, order)
    else:
        _by_digits(values.view(np.int64), order)


@kernel
def _by_insertion(values: Floats, order: Ints) -> None:
    for row in range(len(values)):
        place = row
        while place > 0 and values[order[place - 1]] > values[row]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = row


@kernel
def _by_digits(bits: Array, order: Ints) -> None:
    """A radix sort, lowest digit first. Scores that were float32 share their lowest digits."""
    n_rows = len(bits)
    sign = np.int64(-(2**63))
    keys = np.empty(n_rows, dtype=np.int64)
    counts = np.zeros((_N_DIGITS, _DIGIT_VALUES), dtype=np.int64)
    for row in range(n_rows):
        # Read without a sign, these keys rise with the value, and both zeros have the same one.
        negative = bits[row] >> 63
        key = keys[row] = (((bits[row] & ~sign) ^ negative) - negative) ^ sign
        order[row] = row
        for digit in range(_N_DIGITS):
            counts[digit, (key >> digit * _DIGIT_BITS) % _DIGIT_VALUES] += 1

    source, target = order, np.empty(n_rows, dtype=np.int64)
    for digit in range(_N_DIGITS):
        shift, places = digit * _DIGIT_BITS, counts[digit]
        if places[(keys[0] >> shift) % _DIGIT_VALUES] == n_rows:
            continue
        total = 0
        for value in range(_DIGIT_VALUES):
            places[value], total = total, total + places[value]
        for row in source:
            value = (keys[row] >> shift) % _DIGIT_VALUES
            target[places[value]] = row
            places[value] += 1
        source, target = target, source
    for index in range(n_rows):
        order[index] = source[index]
