"""Rows that a distributed sampler repeated, to give every device as many as the others."""

from __future__ import annotations

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.text import counted
from conceptleak.io.formats.fields import Field
from conceptleak.io.log import ReadLog
from conceptleak.io.tables.cells import distinct_texts, to_numbers
from conceptleak.io.tables.ids import per_row
from conceptleak.io.tables.rows import KeptRows

# A sampler adds fewer rows than there are devices. More repeats are for the user to explain.
_MOST_REPEATS = 64
_ROWS_PER_REPEAT = 10
# One row in two batches may round differently, in half precision most of all.
_ROUNDING = 2e-3
# So many different rows in a row show that an exact repeat is no chance.
_ROWS_TO_DIFFER = 100


def drop_repeated_ids(rows: KeptRows, scores: list[Field], ids: Field, log: ReadLog) -> None:
    """Leave out a few rows that repeat an earlier row's id and scores."""
    codes = distinct_texts(rows.take(ids, per_row(ids)))[1]
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    earlier = first[inverse]
    is_repeat = earlier != np.arange(len(codes))
    if not 0 < is_repeat.sum() <= min(_MOST_REPEATS, len(rows) / _ROWS_PER_REPEAT):
        return
    positions = rows.positions[np.stack([np.flatnonzero(is_repeat), earlier[is_repeat]])]
    for field in scores:
        again, before = to_numbers(field.load()[positions])
        if not np.allclose(again, before, rtol=_ROUNDING, atol=_ROUNDING):
            return
    _tell(int(is_repeat.sum()), log)
    rows.keep(~is_repeat)


def without_repeated_start(data: ConceptData, log: ReadLog) -> ConceptData:
    """For rows without ids: leave out the last few, if they are exactly the first few again."""
    start = data.scores[:_ROWS_TO_DIFFER]
    for count in range(1, min(_MOST_REPEATS, len(data) // _ROWS_PER_REPEAT) + 1):
        parts = (values for values in (data.scores, data.labels) if values is not None)
        is_repeat = all(np.array_equal(values[:count], values[-count:]) for values in parts)
        if is_repeat and len({row.tobytes() for row in start}) == _ROWS_TO_DIFFER:
            _tell(count, log)
            return data.take(slice(-count))
    return data


def _tell(count: int, log: ReadLog) -> None:
    log.tell(
        f"Dropped {counted(count, 'repeated row')}, such as a distributed sampler adds to its last "
        "batch."
    )
