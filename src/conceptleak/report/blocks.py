"""The parts of a document, before any format. Their text is plain: each format escapes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypeVar

from conceptleak.findings.tree import HardCondition, rule_text
from conceptleak.report.words import rule_parts

Tone: TypeAlias = Literal["plain", "leak", "clear", "unsure", "quiet"]
Record = TypeVar("Record", contravariant=True)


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
class TableColumn(Generic[Record]):
    """One column of a table.

    Attributes:
        value: picks a record's value, which is also what the column sorts by.
        spell: how a figure is written. A column without it holds text.
        meaning: a sentence for readers who do not know the title.
        bar: whether a page also draws the figure as a bar.
        minor: whether a terminal leaves the column out for want of room.
        long: whether a terminal may put the text under a record's figures, not between them.
        flagged: whether a record's figure is a flagged leak. If not, its bar is faint.
        starred: whether a flagged figure has a star.
    """

    title: str
    value: Callable[[Record], Any]
    spell: Callable[[Any], str] | None = None
    meaning: str = ""
    bar: bool = False
    minor: bool = False
    long: bool = False
    flagged: Callable[[Record], bool] = lambda _record: True
    starred: bool = False

    def text(self, record: Record) -> str:
        star = "* " if self.starred and self.flagged(record) else ""
        return star + (self.spell or str)(self.value(record))


class _Ruled(Protocol):
    @property
    def conditions(self) -> Sequence[HardCondition]: ...


def rule_column(meaning: str = "", *, brief: bool = False) -> TableColumn[_Ruled]:
    """For paths: each one's rule, cut short if `brief`."""

    def rule(path: _Ruled) -> str:
        return rule_text(rule_parts(path.conditions, brief=brief))

    return TableColumn("Rule", rule, meaning=meaning, long=True)


@dataclass(frozen=True)
class Table:
    """Build one with `Table.of`, which checks that the columns suit the records."""

    columns: Sequence[TableColumn[Any]]
    records: Sequence[Any]
    n_left_out: int = 0

    @classmethod
    def of(cls, records: Sequence[Record], *columns: TableColumn[Record]) -> Table:
        """A column that is empty in every record is left out."""
        filled = [c for c in columns if any(c.value(row) not in (None, "") for row in records)]
        return cls(filled if records else columns, records)

    def head(self, most: int | None) -> Table:
        """The first records alone, or all of them if `most` is None."""
        kept = self.records[:most]
        return replace(self, records=kept, n_left_out=len(self.records) - len(kept))

    @property
    def longest_bar(self) -> float:
        """The value that fills a bar. A table's bars share one scale."""
        barred = [column for column in self.columns if column.bar]
        return max((c.value(record) or 0.0 for c in barred for record in self.records), default=0.0)


Block: TypeAlias = Heading | Paragraph | Bullets | Branches | Table
