"""Which columns make up which concept."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array, Ints

LEVEL_SEPARATOR = "::"
# Marks the columns of a second, jointly trained encoder beside those of the first.
JOINT_PREFIX = "joint:"
# "NAME unknown", with a constant score, marks where NAME has no truth, for what cannot take NaN.
UNKNOWN_SUFFIX = " unknown"
BINARY_LEVELS = ("absent", "present")

ConceptKind: TypeAlias = Literal["binary", "categorical", "ordinal", "continuous"]


@dataclass(frozen=True)
class Concept:
    """One concept, and the columns of scores and truth that it owns.

    Attributes:
        levels: what its states are called. An ordinal concept's are its grades, rising.
        kind: `categorical` has a one-hot column for each level. `binary`, `ordinal` (a few grades)
            and `continuous` (a measurement, or soft truth) have one column.
    """

    name: str
    columns: tuple[int, ...]
    levels: tuple[str, ...] = BINARY_LEVELS
    kind: ConceptKind = "binary"

    @property
    def is_binary(self) -> bool:
        return self.kind == "binary"


@dataclass(frozen=True)
class ConceptSchema:
    """The names of the columns, and the concepts that they form, in order of first column.

    Attributes:
        cutoffs: for each column, the score above which it reads as present. None is the usual
            0, or 0.5 for probabilities.
    """

    names: tuple[str, ...]
    concepts: tuple[Concept, ...]
    cutoffs: tuple[float, ...] | None = field(default=None, compare=False)

    @classmethod
    def infer(cls, names: Sequence[str], truth: Array | None) -> ConceptSchema:
        """Join `concept::level` columns where `truth` (rows, columns) is one-hot in every row."""
        one_hot = [
            stem
            for stem, columns in level_families(names).items()
            if truth is not None and (truth[:, columns].sum(axis=1) == 1).all()
        ]
        return cls.joining(names, one_hot)

    @classmethod
    def joining(cls, names: Sequence[str], stems: Iterable[str]) -> ConceptSchema:
        """The `stem::level` columns of each stem as a categorical concept, and the rest binary."""
        check_unique(names)
        families, concepts = level_families(names), []
        for stem in stems:
            levels = tuple(names[column].partition(LEVEL_SEPARATOR)[2] for column in families[stem])
            concepts.append(Concept(stem, tuple(families[stem]), levels, "categorical"))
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
        return self.select([concept])[0]

    def select(self, concepts: Sequence[Concept]) -> tuple[ConceptSchema, list[int]]:
        """The schema of some concepts' columns alone, and those columns."""
        columns = sorted(column for concept in concepts for column in concept.columns)
        position = {column: index for index, column in enumerate(columns)}
        schema = ConceptSchema(
            tuple(self.names[column] for column in columns),
            tuple(replace(c, columns=tuple(position[j] for j in c.columns)) for c in concepts),
            self.cutoffs and tuple(self.cutoffs[column] for column in columns),
        )
        return schema, columns

    def columns_of_kind(self, *kinds: ConceptKind) -> list[int]:
        return [j for concept in self.concepts if concept.kind in kinds for j in concept.columns]

    def score_name(self, column: int, *, probability: bool = True) -> str:
        """How a rule spells a column's score: `P(slant = large)`, or `score(edema)` if raw."""
        concept = self.concepts[self.concept_of_column[column]]
        subject = concept.name
        if concept.kind == "categorical":
            subject += f" = {concept.levels[concept.columns.index(column)]}"
        return f"P({subject})" if probability else f"score({subject})"


def level_families(names: Sequence[str]) -> dict[str, list[int]]:
    """The columns that could form each categorical concept: two or more named `stem::level`."""
    families: dict[str, list[int]] = defaultdict(list)
    for column, name in enumerate(names):
        stem, separator, _ = name.partition(LEVEL_SEPARATOR)
        if separator and stem:
            families[stem].append(column)
    taken = set(names)
    return {stem: found for stem, found in families.items() if len(found) > 1 and stem not in taken}


def default_names(n_columns: int) -> list[str]:
    """Names for columns that came without any."""
    return [f"c{column}" for column in range(n_columns)]


def check_unique(names: Sequence[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"More than one column is named {quoted(repeated)}. Give each its own name."
        )
