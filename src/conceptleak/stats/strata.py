"""Strata: sets of rows with the same true concepts, within which labels may be shuffled."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conceptleak.data.types import Array, Floats, Ints

# Shuffling within strata is exact however few rows can move, so these two decide its power. Below
# them a model of the concepts takes its place, whose validity rests on that model.
AMPLE_DEGREES_SHARE = 0.2
_ENOUGH_DEGREES = 300


@dataclass(frozen=True, eq=False)
class Strata:
    """A partition of rows. `ids` gives each row's part, from 0 and without gaps."""

    ids: Ints

    @classmethod
    def of(cls, concepts: Array) -> Strata:
        """Join the equal rows of a (rows, columns) array of zeros and ones."""
        packed = np.ascontiguousarray(np.packbits(concepts, axis=1))
        return cls.from_keys(packed.view(f"V{packed.shape[1]}")[:, 0])

    @classmethod
    def from_keys(cls, keys: Array) -> Strata:
        """Join rows with equal keys. Parts are numbered as they first appear, whatever the keys."""
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return cls(np.argsort(np.argsort(first))[inverse])

    def take(self, rows: Array) -> Strata:
        return Strata.from_keys(self.ids[rows])

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.ids)

    @property
    def within_degrees(self) -> int:
        """Within-stratum degrees of freedom: rows less strata."""
        return len(self.ids) - len(self)

    @property
    def is_sparse(self) -> bool:
        """Whether too few rows share a stratum for shuffling within strata to show anything."""
        return self.within_degrees < min(_ENOUGH_DEGREES, AMPLE_DEGREES_SHARE * len(self.ids))

    @cached_property
    def order(self) -> Ints:
        """The rows, stratum by stratum."""
        return np.argsort(self.ids, kind="stable")

    @cached_property
    def starts(self) -> Ints:
        """Where each stratum begins in `order`, and then where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @property
    def first_rows(self) -> Ints:
        return self.order[self.starts[:-1]]

    def members(self) -> list[Ints]:
        """The rows of each stratum."""
        return np.split(self.order, self.starts[1:-1])

    def sums(self, values: Floats) -> Floats:
        """Add up (columns, rows) values into float32 (columns, strata)."""
        sums = np.empty((len(values), len(self)), dtype=np.float32)
        for totals, column in zip(sums, values, strict=True):
            totals[:] = np.bincount(self.ids, column)
        return sums

    def means(self, values: Floats) -> Floats:
        return np.asarray(self.sums(values) / self.sizes.astype(np.float32))

    def class_counts(self, labels: Ints, n_classes: int) -> Floats:
        """Rows in each class and stratum, as float32 (classes, strata)."""
        counts = np.bincount(labels * len(self) + self.ids, minlength=n_classes * len(self))
        return counts.reshape(n_classes, len(self)).astype(np.float32)

    def shuffle(self, labels: Ints, count: int, rng: np.random.Generator) -> Ints:
        """`count` copies of `labels`, each shuffled within strata: int32 (count, rows)."""
        keys = self.ids[self.order] + rng.random((count, len(labels))) / 2
        shuffled = np.empty(keys.shape, dtype=np.int32)
        shuffled[:, self.order] = labels[self.order][np.argsort(keys, axis=1)]
        return shuffled
