"""What an experiment found: measurements beside the paper's, its claims, and its figures."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from conceptleak.data.types import Json

_DIGITS = {"%": 1, "bits": 3, "": 3}


@dataclass(frozen=True)
class Cell:
    """One cell of a table: a value for each seed, None where it is undefined."""

    table: str
    row: str
    column: str
    values: tuple[float | None, ...]
    paper: float | None
    unit: str
    digits: int

    @property
    def defined(self) -> list[float]:
        return [value for value in self.values if value is not None]

    @property
    def mean(self) -> float:
        """NaN if no value is defined, so that any comparison with it is false."""
        return float(np.mean(self.defined)) if self.defined else float("nan")

    @property
    def spread(self) -> float | None:
        """The standard deviation over seeds."""
        return float(np.std(self.defined, ddof=1)) if len(self.defined) > 1 else None

    def __str__(self) -> str:
        if not self.defined:
            return "undefined"
        spread = "" if self.spread is None else f" ± {self.spread:.{self.digits}f}"
        return f"{self.mean:z.{self.digits}f}{spread} {self.unit}".rstrip().replace("-", "−")

    def to_dict(self) -> Json:
        place = {"table": self.table, "row": self.row, "column": self.column}
        return {
            "name": " / ".join(place.values()),
            "measured": self.mean if self.defined else None,
            "paper": self.paper,
            "spread": self.spread,
            "values": list(self.values),
            "unit": self.unit,
        } | place


def rises(*cells: Cell) -> bool:
    """Whether each is greater than the one before, for every seed."""
    return all(
        low is not None and high is not None and low < high
        for before, after in pairwise(cells)
        for low, high in zip(before.values, after.values, strict=True)
    )


class Table(dict[tuple[str, str], Cell]):
    """Cells by row and column."""

    def __init__(self, title: str) -> None:
        self.title = title

    def column(self, name: str, rows: Iterable[str] | None = None) -> list[Cell]:
        """Its cells in these rows, or in all that have one."""
        return [self[row, name] for row in rows or (r for r, column in self if column == name)]

    def measure(
        self,
        row: str,
        column: str,
        values: float | Iterable[float | None] | None,
        *,
        paper: float | None = None,
        unit: str = "",
        digits: int | None = None,
    ) -> Cell:
        """Add a cell. `values` holds one number per seed.

        With the unit "%", pass `values` as fractions and `paper` as the paper prints it; both
        are then kept in per cent. Leave `paper` out where the runs are not comparable.
        """
        if (row, column) in self:
            raise ValueError(f"{self.title} / {row} / {column} was measured twice.")
        numbers = np.array(list(values) if isinstance(values, Iterable) else [values], dtype=float)
        if unit == "%":
            numbers *= 100
        kept = tuple(float(number) if np.isfinite(number) else None for number in numbers)
        digits = _DIGITS[unit] if digits is None else digits
        self[row, column] = Cell(self.title, row, column, kept, paper, unit, digits)
        return self[row, column]


@dataclass
class Findings:
    """Filled by an experiment, in the order in which it should be read.

    Attributes:
        notes: how the run was set up, or how it departs from the paper, in Markdown.
        files: the caption of each file in `folder`.
    """

    folder: Path
    tables: dict[str, Table] = field(default_factory=dict)
    claims: list[Json] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)

    def table(self, title: str) -> Table:
        return self.tables.setdefault(title, Table(title))

    def note(self, text: str) -> None:
        self.notes.append(text)

    def claim(self, text: str, confirmed: bool | np.bool_ | None, evidence: str) -> None:
        """Judge a claim by measurements, which `evidence` quotes. None: this run cannot tell."""
        verdict = None if confirmed is None else bool(confirmed)
        self.claims.append({"text": text, "confirmed": verdict, "evidence": evidence})

    def claim_rise(self, text: str, cells: Sequence[Cell]) -> None:
        """Judge the claim that these measurements rise in this order."""
        self.claim(text, rises(*cells), "; ".join(f"{cell.row}: {cell}" for cell in cells))

    def file(self, name: str, caption: str) -> Path:
        """Where to save a picture to show, or any other file to link to."""
        self.files[name] = caption
        return self.folder / name
