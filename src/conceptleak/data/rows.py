"""Choosing rows, and telling which belong together."""

from __future__ import annotations

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Ints


def subset(data: ConceptData, rows: Ints) -> ConceptData:
    """`take`, without a copy when the rising `rows` are all of them."""
    return data if len(rows) == len(data) else data.take(rows)


def at_most(count: int, rows: Ints, rng: np.random.Generator) -> Ints:
    return rows if len(rows) <= count else np.sort(rng.choice(rows, count, replace=False))


def group_codes(data: ConceptData) -> Ints:
    """Without groups, each row is its own."""
    return np.arange(len(data)) if data.groups is None else encode(data.groups)[1]
