"""A row that a person can look up."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from conceptleak.data.arrays import plain
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Ints
from conceptleak.findings.codec import Count, Finding, Label


class Example(Finding):
    """One row.

    Attributes:
        index: its position among the rows that were given, from 0.
        row_number: its number in its file, which no filter changes.
        file: that file, where several were stacked.
        label: an index into the result's classes. The oldest files have only the `id`.
    """

    index: Count | None = None
    id: Label | None = None
    row_number: Count | None = None
    image_path: str | None = None
    label: Count | None = None
    file: str | None = None

    @property
    def reference(self) -> Label:
        """The best way to find it: its id, its row number, or else its position."""
        if self.id is None and self.file is not None:
            return f"{self.file}, row {self.row_number}"
        return next(way for way in (self.id, self.row_number, self.index) if way is not None)


def examples_at(data: ConceptData, rows: Iterable[int], codes: Ints) -> list[Example]:
    """`rows` are positions in `data`, and `codes` has the class of every row of `data`."""
    return [Example(index=int(row), label=int(codes[row]), **place_of(data, row)) for row in rows]


def place_of(data: ConceptData, row: int) -> dict[str, Any]:
    """A row's `id`, `row_number`, `image_path` and `file`."""
    columns = {"id": data.ids, "row_number": data.row_numbers, "image_path": data.image_paths}
    place = {name: None if cells is None else plain(cells[row]) for name, cells in columns.items()}
    number = place["row_number"]
    for file, length in data.source.get("parts", ()) if number else ():
        if number <= length:
            return place | {"row_number": number, "file": file}
        number -= length
    return place
