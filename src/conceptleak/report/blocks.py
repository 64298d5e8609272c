"""The parts of a document, before any format. Their text is plain: each format escapes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from conceptleak.data.types import Json
from conceptleak.report.words import rule_parts

Tone: TypeAlias = Literal["plain", "leak", "clear", "unsure", "quiet"]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Branch:
    """One line of a tree in text: its connecting lines, and what follows them."""

    guides: str
    text: str
    leaky: bool


@dataclass(frozen=True)
class Branches:
    lines: Sequence[Branch]


@dataclass(frozen=True)
class Column:
    """One column of a table of plain records.

    Attributes:
        value: picks a record's value, which is also what the column sorts by.
        spell: how a figure is written. A column without it holds text.
        meaning: a sentence for readers who do not know the title.
        bar: whether a page also draws the figure as a bar.
        minor: whether a terminal leaves the column out for want of room.
        long: whether a terminal may put the text under a record's figures, not between them.
        starred: whether a record's figure is marked as a flagged leak.
    """

    title: str
    value: Callable[[Json], Any]
    spell: Callable[[Any], str] | None = None
    meaning: str = ""
    bar: bool = False
    minor: bool = False
    long: bool = False
    starred: Callable[[Json], bool] | None = None

    def text(self, record: Json) -> str:
        star = "* " if self.starred and self.starred(record) else ""
        return star + (self.spell or str)(self.value(record))


def rule_column(meaning: str = "", *, brief: bool = False) -> Column:
    """For paths: each one's rule, cut short if `brief`."""

    def rule(path: Json) -> str:
        return " and ".join(rule_parts(path["conditions"], brief=True)) if brief else path["rule"]

    return Column("Rule", rule, meaning=meaning, long=True)


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    records: Sequence[Json]
    n_left_out: int = 0

    def head(self, most: int | None) -> Table:
        """The first records alone, or all of them if `most` is None."""
        kept = self.records[:most]
        return replace(self, records=kept, n_left_out=len(self.records) - len(kept))

    @property
    def longest_bar(self) -> float:
        """The value that fills a bar. A table's bars share one scale."""
        barred = [column for column in self.columns if column.bar]
        return max((c.value(record) or 0.0 for c in barred for record in self.records), default=0.0)

    def without_empty_columns(self) -> Table:
        def is_filled(column: Column) -> bool:
            return any(column.value(record) not in (None, "") for record in self.records)

        return replace(self, columns=[column for column in self.columns if is_filled(column)])


Block: TypeAlias = Heading | Paragraph | Bullets | Branches | Table
