"""A row that a person can look up."""

from __future__ import annotations

from collections.abc import Iterable

from conceptleak.data.arrays import plain
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Ints
from conceptleak.findings.codec import Count, Label
from conceptleak.findings.frozen import Finding


class Example(Finding):
    """One row.

    Attributes:
        index: its position among the rows that were given, from 0.
        row_number: its number in its file, which no filter changes.
        label: an index into the result's classes. The oldest files have only the `id`.
    """

    index: Count | None = None
    id: Label | None = None
    row_number: Count | None = None
    image_path: str | None = None
    label: Count | None = None

    @property
    def reference(self) -> Label:
        """The best way to find it: its id, its row number, or else its position."""
        return next(way for way in (self.id, self.row_number, self.index) if way is not None)


def examples_at(data: ConceptData, rows: Iterable[int], codes: Ints) -> list[Example]:
    """`rows` are positions in `data`, and `codes` has the class of every row of `data`."""
    columns = {"id": data.ids, "row_number": data.row_numbers, "image_path": data.image_paths}
    return [
        Example(
            index=int(row),
            label=int(codes[row]),
            **{name: plain(cells[row]) for name, cells in columns.items() if cells is not None},
        )
        for row in rows
    ]
