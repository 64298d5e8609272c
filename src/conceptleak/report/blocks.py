"""The parts of a document, before any format. Their text is plain: each format escapes it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from conceptleak.findings.examples import Example
from conceptleak.io.images import Row
from conceptleak.report import words
from conceptleak.report.drawing.charts import Chart

Tone: TypeAlias = Literal["plain", "leak", "clear", "unsure", "quiet"]
Record = TypeVar("Record", contravariant=True)
_LEAST_SHOWN = 0.0005


@dataclass(frozen=True)
class Heading:
    """It starts a section of a page. A `link` leads there from the top of the page."""

    text: str
    link: str = ""


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Lines:
    """Text whose lines and indentation are kept."""

    items: Sequence[str]


@dataclass(frozen=True)
class Step:
    """What to do: as a `command` from `data.commands`, and in `python`. A reader gets one."""

    text: str
    command: str = ""
    python: str = ""

    @property
    def code(self) -> str:
        return self.command or self.python


@dataclass(frozen=True)
class Facts:
    """`lines` are (label, sentence). The `steps` follow them, under the label Next."""

    lines: Sequence[tuple[str, str]] = ()
    steps: Sequence[Step] = ()


@dataclass(frozen=True, kw_only=True)
class ShortAnswer(Facts):
    """What every format opens with."""

    verdict: str
    headline: str
    tone: Tone


@dataclass(frozen=True)
class Drawn:
    """What a page shows by a `macro` of parts.html. Other formats give the blocks `instead`."""

    macro: str
    content: Any
    instead: Sequence[Block] = ()


def pictures(charts: Iterable[tuple[str, Chart]], note: str = "") -> Drawn:
    """Charts under their captions."""
    return Drawn("charts", (list(charts), note))


def unnamed(charts: Mapping[str, Chart]) -> Drawn:
    """Charts whose axes say what they are."""
    return pictures(("", chart) for chart in charts.values())


def cases(title: str, rows: Sequence[tuple[Row, str]]) -> Drawn:
    """Rows to look at, each with a caption. A page adds their images, if it has any."""
    names = (words.row_name(row) + f" ({caption})" * bool(caption) for row, caption in rows)
    return Drawn("cases", (title, rows), [Paragraph(f"{title}: {', '.join(names)}.")] * bool(rows))


def examples(title: str, rows: Sequence[Example], classes: Sequence[Any]) -> Drawn:
    """Cases with their classes."""
    names = ["" if row.label is None else words.class_name(classes[row.label]) for row in rows]
    return cases(title, list(zip(rows, names, strict=True)))


def flattened(blocks: Iterable[Block]) -> Iterator[Block]:
    """Each block, and after one that is drawn those that stand for it."""
    for block in blocks:
        yield block
        if isinstance(block, Drawn):
            yield from flattened(block.instead)


@dataclass(frozen=True)
class TableColumn(Generic[Record]):
    """One column of a table.

    Attributes:
        value: picks a record's value, which is also what the column sorts by.
        spell: how a figure is written. A column without it holds text.
        meaning: a sentence for readers who do not know the title.
        bar: whether a page also draws the figure as a bar.
        minor: whether a terminal leaves the column out for want of room.
        flagged: whether a record's figure is a flagged leak. If not, its bar is faint.
    """

    title: str
    value: Callable[[Record], Any]
    spell: Callable[[Any], str] | None = None
    meaning: str = ""
    bar: bool = False
    minor: bool = False
    flagged: Callable[[Record], bool] = lambda _record: True

    def says_something(self, records: Sequence[Record]) -> bool:
        """A column of blanks does not, and nor do bars that are all of no length."""
        values = (self.value(record) for record in records)
        if self.bar:
            return any(value is not None and abs(value) >= _LEAST_SHOWN for value in values)
        return any(value not in (None, "") for value in values)

    def text(self, record: Record) -> str:
        return (self.spell or str)(self.value(record))


@dataclass(frozen=True)
class Table:
    """Build one with `Table.of`, which checks that the columns suit the records."""

    columns: Sequence[TableColumn[Any]]
    records: Sequence[Any]
    n_left_out: int = 0

    @classmethod
    def of(cls, records: Sequence[Record], *columns: TableColumn[Record]) -> Table:
        """A column that says nothing is left out."""
        filled = [column for column in columns if column.says_something(records)]
        return cls(filled if records else columns, records)

    def head(self, most: int | None) -> Table:
        """The first records alone, or all of them if `most` is None."""
        kept = self.records[:most]
        return replace(
            self, records=kept, n_left_out=self.n_left_out + len(self.records) - len(kept)
        )

    @property
    def longest_bar(self) -> float:
        """The value that fills a bar. A table's bars share one scale."""
        barred = [column for column in self.columns if column.bar]
        return max((c.value(record) or 0.0 for c in barred for record in self.records), default=0.0)


Block: TypeAlias = Heading | Paragraph | Bullets | Lines | Facts | Table | Drawn
