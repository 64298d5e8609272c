"""Which columns make up which concept."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array, Ints

LEVEL_SEPARATOR = "::"
# Marks the columns of a second, jointly trained encoder beside those of the first.
JOINT_PREFIX = "joint:"
BINARY_LEVELS = ("absent", "present")

ConceptKind: TypeAlias = Literal["binary", "categorical", "ordinal", "continuous"]


@dataclass(frozen=True)
class Concept:
    """One concept, and the columns of scores and truth that it owns.

    Attributes:
        kind: `binary` has one column; `categorical` has a one-hot column for each level.
    """

    name: str
    columns: tuple[int, ...]
    levels: tuple[str, ...] = BINARY_LEVELS
    kind: ConceptKind = "binary"

    def __post_init__(self) -> None:
        # Files and pickles from before kinds were stated hold only these two kinds.
        if self.kind == "binary" and len(self.columns) > 1:
            object.__setattr__(self, "kind", "categorical")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def is_binary(self) -> bool:
        return self.kind == "binary"


@dataclass(frozen=True)
class ConceptSchema:
    """The names of the columns, and the concepts that they form, in order of first column."""

    names: tuple[str, ...]
    concepts: tuple[Concept, ...]

    @classmethod
    def infer(cls, names: Sequence[str], truth: Array | None) -> ConceptSchema:
        """Join `concept::level` columns where `truth` (rows, columns) is one-hot in every row."""
        check_unique(names)
        families: dict[str, list[int]] = defaultdict(list)
        for column, name in enumerate(names):
            stem, separator, _ = name.partition(LEVEL_SEPARATOR)
            if separator and stem:
                families[stem].append(column)

        concepts = []
        for stem, columns in families.items():
            if truth is None or len(columns) < 2 or stem in names:
                continue
            if (truth[:, columns].sum(axis=1) == 1).all():
                levels = tuple(names[column].partition(LEVEL_SEPARATOR)[2] for column in columns)
                concepts.append(Concept(stem, tuple(columns), levels, "categorical"))
        joined = {column for concept in concepts for column in concept.columns}
        concepts += [Concept(name, (j,)) for j, name in enumerate(names) if j not in joined]
        return cls(tuple(names), tuple(sorted(concepts, key=lambda concept: concept.columns[0])))

    @cached_property
    def concept_of_column(self) -> Ints:
        """For each column, the index of its concept."""
        owners = np.empty(len(self.names), dtype=np.intp)
        for index, concept in enumerate(self.concepts):
            owners[list(concept.columns)] = index
        return owners

    @cached_property
    def level_of_column(self) -> Ints:
        """For each column, the index of the level that a 1 in it stands for."""
        levels = np.ones(len(self.names), dtype=np.intp)
        for concept in self.categorical:
            levels[list(concept.columns)] = np.arange(len(concept.columns))
        return levels

    @cached_property
    def columns_by_name(self) -> Ints:
        """The columns in order of name. Ties follow it, so that column order never matters."""
        return np.array(sorted(range(len(self.names)), key=self.names.__getitem__), dtype=np.intp)

    @property
    def categorical(self) -> tuple[Concept, ...]:
        return tuple(concept for concept in self.concepts if concept.kind == "categorical")

    def index(self, name: str) -> int:
        """The position of a concept in `concepts`."""
        for index, concept in enumerate(self.concepts):
            if concept.name == name:
                return index
        known = quoted((concept.name for concept in self.concepts), most=12)
        raise InputError(f'There is no concept "{name}". Use one of {known}.')

    def only(self, concept: Concept) -> ConceptSchema:
        """The schema of one concept's columns alone."""
        names = tuple(self.names[column] for column in concept.columns)
        return ConceptSchema(names, (replace(concept, columns=tuple(range(len(names)))),))

    def score_name(self, column: int, *, probability: bool = True) -> str:
        """How a rule spells a column's score: `P(slant = large)`, or `score(edema)` if raw."""
        concept = self.concepts[self.concept_of_column[column]]
        subject = concept.name
        if concept.kind == "categorical":
            subject += f" = {concept.levels[concept.columns.index(column)]}"
        return f"P({subject})" if probability else f"score({subject})"


def default_names(n_columns: int) -> list[str]:
    """Names for columns that came without any."""
    return [f"c{column}" for column in range(n_columns)]


def check_unique(names: Sequence[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"More than one column is named {quoted(repeated)}. Give each its own name."
        )
