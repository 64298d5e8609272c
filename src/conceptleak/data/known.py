"""The part of the truth that is known, and the kind of concept that its values show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.errors import InputError, Notice
from conceptleak.data.schema import Concept
from conceptleak.data.types import Array, Bools, Floats, Ints

# Enough for a score from 0 to 10, or the Glasgow Coma Scale. Grades are strata, which is exact, and
# measurements are regressed on, so this decides the basis and the power.
_MOST_GRADES = 16
_FEWEST_ROWS_TO_SHOW_ONE_HOT = 5
_CELLS_AT_ONCE = 1_000_000
_LARGE_TABLE_CELLS = 4_000_000
# Half precision holds whole numbers, and so the sums of a column, exactly up to here.
_EXACT_IN_HALF = 2048


def known_extent(truth: Array) -> tuple[Bools, Bools]:
    """Which rows, and which columns, have a known cell. No temporary is as large as `truth`."""
    if truth.dtype.kind != "f":
        return np.ones(len(truth), dtype=np.bool_), np.ones(truth.shape[1], dtype=np.bool_)
    rows, columns = np.empty(len(truth), dtype=np.bool_), np.zeros(truth.shape[1], dtype=np.bool_)
    step = max(1, _CELLS_AT_ONCE // truth.shape[1])
    for start in range(0, len(truth), step):
        known = ~np.isnan(truth[start : start + step])
        rows[start : start + step] = known.any(axis=1)
        columns |= known.any(axis=0)
    return rows, columns


@dataclass(eq=False)
class KnownBlock:
    """The rows and columns that have truth. `position` maps a score column to one of these."""

    values: Array
    rows: Ints
    position: dict[int, int]

    def __post_init__(self) -> None:
        self._given = self.values

    def write(self, columns: list[int], values: Array) -> None:
        """The user's own array is never written to."""
        if self.values is self._given:
            self.values = self.values.astype(np.result_type(self.values, np.float32))
        self.values[:, columns] = values

    def find_grades(
        self, names: Sequence[str], stated: Mapping[str, str], notices: list[Notice]
    ) -> dict[str, Concept]:
        """The ordinal and continuous concepts by name. Columns of -1 and +1 become binary."""
        values, graded = self.values, {}
        is_odd = np.zeros(values.shape[1], dtype=np.bool_)
        if values.size and not (values.dtype.kind in "bu" and values.max() <= 1):
            odd = (values != 0) & (values != 1)
            is_odd = (odd & ~np.isnan(values) if values.dtype.kind == "f" else odd).any(axis=0)
        for column, index in self.position.items():
            name, cells = names[column], values[:, index]
            kind = stated.get(name)
            if not is_odd[index] and kind in (None, "binary"):
                continue
            known = cells[~np.isnan(cells)]
            distinct = np.unique(known).astype(np.float64)
            if kind in (None, "binary") and set(distinct) <= {-1, 1}:
                self.write([index], np.maximum(cells, 0)[:, None])
                continue
            if fault := _fault(distinct, kind):
                row = int(np.flatnonzero(cells == fault[0])[0])
                where = arrays.place("concepts", self.rows[row], column, names)
                raise InputError(f"{where}: found {fault[0]:g}, {fault[1]}")
            is_whole = not (distinct % 1).any()
            most = _MOST_GRADES if is_whole else min(_MOST_GRADES, len(known) / 3)
            if kind == "continuous" or (kind is None and len(distinct) > most):
                graded[name] = Concept(name, (column,), (), "continuous")
                continue
            graded[name] = Concept(name, (column,), tuple(f"{v:g}" for v in distinct), "ordinal")
            if kind is None and is_whole and (code := _missing_code(distinct)) is not None:
                message = (
                    f'The true values of "{name}" were read as grades, {code:g} among them. If '
                    "that stands for unknown, set those cells to NaN "
                    f"(--levels {code:g}=unknown): as a grade, it can pass for a leak.\nIf it is a "
                    'grade, pass concept_kinds="ordinal" (--concept-kinds ordinal).'
                )
                notices.append(Notice("odd_grade", message, refuses=True))
        return graded

    def complete_one_hot(self, columns: list[int], is_stated: bool) -> bool:
        """Whether the columns are one-hot. If so, each row becomes wholly known or unknown."""
        if not all(column in self.position for column in columns):
            return False
        indices = [self.position[column] for column in columns]
        cells = self.values[:, indices]
        unknown, n_ones = np.isnan(cells), (cells == 1).sum(axis=1)
        is_full = ~unknown.any(axis=1)
        if (n_ones[is_full] != 1).any() or ((cells != 0) & ~unknown).sum() > (n_ones > 0).sum():
            return False
        if (is_full | unknown.all(axis=1)).all():
            return True
        if is_full.sum() < _FEWEST_ROWS_TO_SHOW_ONE_HOT and not is_stated:
            return False
        self.write(indices, np.where(n_ones[:, None] == 1, cells == 1, np.nan))
        return True

    def spread(self, shape: tuple[int, ...]) -> Floats:
        """The whole table, with NaN for unknown. A large, nearly empty one is in float16."""
        dtype = np.result_type(self.values, np.float32)
        if shape[0] * shape[1] > _LARGE_TABLE_CELLS and len(self.rows) <= _EXACT_IN_HALF < shape[0]:
            with np.errstate(over="ignore"):
                if np.array_equal(self.values.astype(np.float16), self.values, equal_nan=True):
                    dtype = np.dtype(np.float16)
        whole = np.full(shape, np.nan, dtype=dtype)
        whole[np.ix_(self.rows, np.array(list(self.position)))] = self.values
        return whole


def _fault(distinct: Floats, kind: str | None) -> tuple[float, str] | None:
    """A value that cannot be read, and why."""
    if np.isinf(distinct).any():
        return distinct[np.isinf(distinct)][0], "which no true value is.\nUse NaN for unknown."
    if kind == "binary":
        return np.setdiff1d(distinct, [0, 1])[0], "but a binary concept is 0, 1 or NaN."
    if kind is None and set(distinct) <= {-1, 0, 1}:
        return -1, (
            "beside 0, so it probably means uncertain.\nSet such cells to NaN. If it is a grade, "
            'pass concept_kinds="ordinal", or a mapping from names to kinds.'
        )
    return None


def _missing_code(grades: Floats) -> float | None:
    """A grade such as -1, 9 or 99 that stands apart from the others."""
    if len(grades) > 2 and grades[-1] - grades[-2] > max(2, 2 * np.diff(grades[:-1]).max()):
        return float(grades[-1])
    is_lone_negative = len(grades) > 2 and grades[0] < 0 <= grades[1]
    return float(grades[0]) if is_lone_negative else None
