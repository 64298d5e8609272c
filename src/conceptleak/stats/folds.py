"""Ways to divide rows that respect groups and strata."""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Ints
from conceptleak.stats.strata import Strata


def pick_units(groups: Ints, rng: np.random.Generator) -> Ints:
    """One random row of each group, in row order. Rows of different groups are independent."""
    shuffled = rng.permutation(len(groups))
    return np.sort(shuffled[np.unique(groups[shuffled], return_index=True)[1]])


def stratified_split(keys: Ints, n_parts: int, rng: np.random.Generator) -> Ints:
    """Give each row a part at random, so that rows with one key are spread evenly."""
    parts = np.empty(len(keys), dtype=np.intp)
    parts[np.lexsort((rng.random(len(keys)), keys))] = np.arange(len(keys)) % n_parts
    return parts


def assign_folds(labels: Ints, groups: Strata, n_folds: int, rng: np.random.Generator) -> Ints:
    """Each row's fold. Groups stay whole, and classes are spread as evenly as that allows."""
    return stratified_split(labels[groups.first_rows], n_folds, rng)[groups.ids]
