"""The best cut of fixed columns, found again and again as a permutation test moves the labels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from conceptleak.data.compiled import kernel
from conceptleak.data.types import Floats, Ints


class RepeatedScan(NamedTuple):
    """All of the entropy gain that permuting the labels leaves unchanged.

    Attributes:
        order: (columns, rows), the rows by rising value.
        offsets: (columns, rows), the gain's part that the sizes of the two sides set, for a cut
            after each row; minus infinity where no cut may go.
        steps: for each class in turn, what moving its next row to the left adds to the gain.
        first_step: where each class's steps start.
    """

    order: Ints
    offsets: Floats
    steps: Floats
    first_step: Ints


def prepare_scan(values: Floats, codes: Ints, leaf_size: int) -> RepeatedScan:
    """For (columns, rows) values, and cuts that leave `leaf_size` rows on each side."""
    n_rows = len(codes)
    sizes = np.arange(n_rows + 1)
    terms = xlogy(sizes, sizes) / np.log(2)
    order = np.ascontiguousarray(values.argsort(axis=1))
    ranked = np.take_along_axis(values, order, axis=1)
    can_cut = np.zeros(order.shape, dtype=np.bool_)
    can_cut[:, :-1] = ranked[:, :-1] != ranked[:, 1:]
    can_cut &= np.minimum(sizes, sizes[::-1])[1:] >= leaf_size
    offsets = np.where(can_cut, (terms[-1] - terms - terms[::-1])[1:], -np.inf)

    counts = np.bincount(codes)
    first_step = np.cumsum(counts) - counts
    moved = sizes[:-1] - np.repeat(first_step, counts)
    staying = np.repeat(counts, counts) - moved
    steps = terms[moved + 1] - terms[moved] + terms[staying - 1] - terms[staying]
    return RepeatedScan(order, offsets, steps, first_step)


def every_gain(scan: RepeatedScan, codes: Ints) -> Floats:
    """(columns, rows): the gain in bits, times the rows, of a cut after each row."""
    ranked = codes.astype(np.min_scalar_type(len(scan.first_step)))[scan.order]
    moves = np.empty(scan.order.shape)
    np.put_along_axis(moves, ranked.argsort(axis=1, kind="stable"), scan.steps, axis=1)
    return np.asarray(moves.cumsum(axis=1) + scan.offsets)


@kernel
def largest_gain(scan: RepeatedScan, codes: Ints, enough: float) -> float:
    """The best cut's gain in bits, times the rows. It stops at a column that reaches `enough`."""
    order, offsets, steps, first_step = scan
    next_step = np.empty_like(first_step)
    largest = 0.0
    for column in range(len(order)):
        for each in range(len(first_step)):
            next_step[each] = first_step[each]
        total = 0.0
        for index in range(order.shape[1]):
            # Unsigned indices spare the check for a negative one.
            code = np.uint64(codes[np.uint64(order[column, index])])
            total += steps[np.uint64(next_step[code])]
            next_step[code] += 1
            gain = total + offsets[column, index]
            if gain > largest:
                largest = gain
        if largest >= enough:
            break
    return largest
