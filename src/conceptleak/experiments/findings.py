"""What an experiment found: measurements beside the paper's, its claims, and its figures."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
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
        return {
            "name": " / ".join(part for part in (self.table, self.row, self.column) if part),
            "measured": self.mean if self.defined else None,
            "paper": self.paper,
            "spread": self.spread,
            "values": list(self.values),
            "unit": self.unit,
            "table": self.table,
            "row": self.row,
            "column": self.column,
        }


@dataclass(frozen=True)
class Claim:
    """A statement, and whether the measurements bear it out (None: this run cannot tell)."""

    text: str
    confirmed: bool | None
    evidence: str


@dataclass
class Findings:
    """Filled by an experiment, in the order in which it should be read."""

    measurements: list[Cell] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: dict[Path, str] = field(default_factory=dict)

    def measure(
        self,
        table: str,
        row: str,
        column: str,
        values: float | Iterable[float | None] | None,
        *,
        paper: float | None = None,
        unit: str = "",
        digits: int | None = None,
    ) -> Cell:
        """Add a cell to a table. `values` holds one number per seed.

        With the unit "%", pass `values` as fractions and `paper` as the paper prints it; both
        are then kept in per cent. Leave `paper` out where the runs are not comparable.
        """
        if any((m.table, m.row, m.column) == (table, row, column) for m in self.measurements):
            raise ValueError(f"{table} / {row} / {column} was measured twice.")
        numbers = np.array(list(values) if isinstance(values, Iterable) else [values], dtype=float)
        if unit == "%":
            numbers *= 100
        measurement = Cell(
            table,
            row,
            column,
            tuple(float(number) if np.isfinite(number) else None for number in numbers),
            paper,
            unit,
            _DIGITS.get(unit, 1) if digits is None else digits,
        )
        self.measurements.append(measurement)
        return measurement

    def claim(self, text: str, confirmed: bool | np.bool_ | None, evidence: str) -> None:
        """Judge a claim. `confirmed` is computed from measurements, which `evidence` quotes."""
        self.claims.append(Claim(text, None if confirmed is None else bool(confirmed), evidence))

    def note(self, text: str) -> None:
        """Say how the run was set up, or how it departs from the paper, in Markdown."""
        self.notes.append(text)

    def attach(self, path: Path, caption: str) -> None:
        """Show a picture from the output folder, or link to any other file in it."""
        self.files[path] = caption
