"""What every data set gives: inputs, named concepts, labels and fixed splits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Ints, Json

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """The rows of one split.

    Attributes:
        inputs: By the data set's `kind`: uint8 pixels (rows, height, width), paths as text
            (rows,), or standardised float32 features (rows, features).
        concepts: Zeros and ones, uint8 (rows, concept columns).
        labels: Each row's index into the data set's `classes`.
        ids: One per row, unique across the splits.
        groups: Which rows belong together, or None if every row stands alone.

    Examples:
        >>> from conceptleak.datasets import toys
        >>> toys.fruit(seed=0).train.take(slice(5)).concepts.shape
        (5, 2)
    """

    inputs: Array
    concepts: Array
    labels: Ints
    ids: Array
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Split({len(self):,} rows)"

    def take(self, rows: Array | slice) -> Split:
        """The rows picked by indices, a mask or a slice."""
        groups = None if self.groups is None else self.groups[rows]
        return Split(
            self.inputs[rows], self.concepts[rows], self.labels[rows], self.ids[rows], groups
        )


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A task with concepts.

    Attributes:
        kind: What `Split.inputs` holds.
        names: The concept columns. A categorical concept's are named `concept::level`.
        classes: The names of the classes.
        features: The names of the input columns, for a table.
        details: Plain data on how the set was made: options, bin edges, feature scaling.
        notices: What a reader of results should know, such as that images were absent.
        exact_truth: Whether the concepts were computed without error, and not judged by people.
            Pass it on to `audit` or `ConceptData.from_arrays`.

    Examples:
        >>> from conceptleak.datasets import toys
        >>> toys.signs(seed=0).with_concepts(["x+"]).names
        ('x+',)
    """

    name: str
    kind: Literal["images", "image_paths", "table"]
    names: tuple[str, ...]
    classes: tuple[str, ...]
    train: Split
    validation: Split
    test: Split
    features: tuple[str, ...] = ()
    details: Json = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    exact_truth: bool = False

    def __repr__(self) -> str:
        rows = ", ".join(f"{len(split):,} {name}" for name, split in self.splits.items())
        return (
            f"Dataset({self.name}: {rows}; {len(self.names)} concept columns, "
            f"{len(self.classes)} classes)"
        )

    @property
    def splits(self) -> dict[str, Split]:
        return {name: getattr(self, name) for name in SPLITS}

    @property
    def schema(self) -> ConceptSchema:
        truth = np.concatenate([split.concepts for split in self.splits.values()])
        return ConceptSchema.infer(self.names, truth)

    def with_concepts(self, names: Sequence[str]) -> Dataset:
        """The same rows with only these concept columns."""
        unknown = [name for name in names if name not in self.names]
        if unknown:
            raise InputError(
                f"{self.name} has no concept column {quoted(unknown)}. It has {quoted(self.names)}."
            )
        columns = [self.names.index(name) for name in names]
        train, validation, test = (
            replace(split, concepts=split.concepts[:, columns]) for split in self.splits.values()
        )
        return replace(self, names=tuple(names), train=train, validation=validation, test=test)


def first_rows(labels: Ints, max_rows: int | None) -> Ints:
    """At most `max_rows` row indices, in order: the first of each class, in proportion.

    Every class gives one row before any gives a second.
    """
    if max_rows is None:
        return np.arange(len(labels))
    if isinstance(max_rows, bool) or not isinstance(max_rows, int | np.integer) or max_rows < 1:
        raise InputError(f"max_rows is {max_rows!r}. Pass a whole number of at least 1.")
    progress = np.empty(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        progress[rows] = np.arange(len(rows)) / len(rows)
    return np.sort(np.argsort(progress, kind="stable")[:max_rows])


def one_hot(levels: Ints, n_levels: int) -> Array:
    """(rows, concepts) level indices as (rows, concepts × n_levels) zeros and ones."""
    columns = np.eye(n_levels, dtype=np.uint8)[levels]
    return columns.reshape(len(levels), levels.shape[1] * n_levels)
