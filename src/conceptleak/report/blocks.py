"""The parts of a document, before any format. Their text is plain: each format escapes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from conceptleak.findings.examples import Example
from conceptleak.report import words
from conceptleak.report.drawing.scene import Scene

Tone: TypeAlias = Literal["plain", "leak", "clear", "unsure", "quiet"]
Record = TypeVar("Record", contravariant=True)
_LEAST_SHOWN = 0.0005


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
class Answer:
    """A question, its answer in a few words, and how sure that is or why there is none."""

    question: str
    short: str
    detail: str
    tone: Tone = "quiet"


@dataclass(frozen=True)
class Answers:
    items: Sequence[Answer]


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
class Steps:
    items: Sequence[Step]


@dataclass(frozen=True)
class ShortAnswer:
    """What every format opens with. `lines` are (label, sentence)."""

    verdict: str
    headline: str
    tone: Tone
    lines: Sequence[tuple[str, str]]
    steps: Sequence[Step]


@dataclass(frozen=True)
class Pictures:
    """Scenes by their captions. Only a page shows them."""

    scenes: Sequence[tuple[str, Scene]]
    note: str = ""


@dataclass(frozen=True)
class Cases:
    """Rows to look at, as (`words.row_name`, caption). A page adds their images, if it has any."""

    title: str
    rows: Sequence[tuple[str, str]]

    @classmethod
    def of(cls, title: str, examples: Sequence[Example], classes: Sequence[Any]) -> Cases:
        names = ["" if e.label is None else words.class_name(classes[e.label]) for e in examples]
        return cls(title, list(zip(map(words.row_name, examples), names, strict=True)))

    @property
    def text(self) -> str:
        rows = (f"{name} ({caption})" if caption else name for name, caption in self.rows)
        return f"{self.title}: {', '.join(rows)}." * bool(self.rows)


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
        is_kept: whether it stays even if it says nothing.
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
    is_kept: bool = False
    starred: bool = False

    def says_something(self, records: Sequence[Record]) -> bool:
        """A column of blanks does not, and nor do bars that are all of no length."""
        values = (self.value(record) for record in records)
        if self.bar:
            return any(value is not None and abs(value) >= _LEAST_SHOWN for value in values)
        return any(value not in (None, "") for value in values)

    def text(self, record: Record) -> str:
        star = "* " if self.starred and self.flagged(record) else ""
        return star + (self.spell or str)(self.value(record))


@dataclass(frozen=True)
class Table:
    """Build one with `Table.of`, which checks that the columns suit the records."""

    columns: Sequence[TableColumn[Any]]
    records: Sequence[Any]
    n_left_out: int = 0

    @classmethod
    def of(cls, records: Sequence[Record], *columns: TableColumn[Record]) -> Table:
        """A column that says nothing is left out."""
        filled = [column for column in columns if column.is_kept or column.says_something(records)]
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


Block: TypeAlias = (
    ShortAnswer
    | Heading
    | Paragraph
    | Bullets
    | Answers
    | Steps
    | Pictures
    | Cases
    | Branches
    | Table
)
