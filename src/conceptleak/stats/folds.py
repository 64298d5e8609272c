"""Ways to divide rows that respect groups and strata."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.stats.parallel import run_tasks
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


def sides(folds: Ints, fold: int) -> tuple[Ints, Ints]:
    """The training rows, and the held-out ones."""
    return np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def in_row_order(by_fold: Sequence[Floats], folds: Ints) -> Floats:
    """Join each fold's (..., its rows) values."""
    positions = np.argsort(np.argsort(folds, kind="stable"))
    return np.concatenate(by_fold, axis=-1).take(positions, axis=-1)


def cross_fitted(
    predict: Callable[[Ints, Ints, np.random.Generator], Floats],
    folds: Ints,
    rng: np.random.Generator,
    label: str,
    n_jobs: int | None,
) -> Floats:
    """What `predict(training, held, rng)` gives for each fold's rows, as (..., all rows)."""
    seeds = enumerate(rng.spawn(folds.max() + 1))
    tasks = [partial(predict, *sides(folds, fold), seed) for fold, seed in seeds]
    return in_row_order(run_tasks(tasks, label, n_jobs), folds)
