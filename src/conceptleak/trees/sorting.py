"""Sorting scores inside a kernel, several times faster than numba's own argsort."""

from __future__ import annotations

import numpy as np

from conceptleak.data.compiled import kernel
from conceptleak.data.types import Array, Floats, Ints

_MOST_FOR_INSERTION = 64
# Wide digits need fewer passes, which pays for their larger table from about this many rows.
_FEWEST_FOR_WIDE_DIGITS = 1500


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
    """A radix sort, lowest digit first. It skips the low bits that float32 scores all share."""
    n_rows = len(bits)
    sign = np.int64(-(2**63))
    keys = np.empty(n_rows, dtype=np.int64)
    varying = 0
    for row in range(n_rows):
        # Read without a sign, these keys rise with the value, and both zeros have the same one.
        negative = bits[row] >> 63
        keys[row] = (((bits[row] & ~sign) ^ negative) - negative) ^ sign
        varying |= keys[row] ^ keys[0]
        order[row] = row
    lowest = 0
    while lowest < 64 and not (varying >> lowest) & 1:
        lowest += 1

    width = 12 if n_rows >= _FEWEST_FOR_WIDE_DIGITS else 7
    mask = (1 << width) - 1
    places = np.empty(mask + 1, dtype=np.uint32)
    source, target = order, np.empty(n_rows, dtype=np.int64)
    for shift in range(lowest, 64, width):
        places[:] = 0
        for row in range(n_rows):
            places[(keys[row] >> shift) & mask] += 1
        total = 0
        for digit in range(mask + 1):
            places[digit], total = total, total + places[digit]
        for index in range(n_rows):
            digit = (keys[source[index]] >> shift) & mask
            target[places[digit]] = source[index]
            places[digit] += 1
        source, target = target, source
    for index in range(n_rows):
        order[index] = source[index]
