"""From what users pass (arrays, lists, frames, tensors) to checked NumPy arrays."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import check_unique
from conceptleak.data.types import Array, Floats, Ints


def to_numpy(values: Any) -> Array:
    """An array for a list, frame, series or tensor. torch is not imported."""
    if isinstance(values, np.ndarray):
        return np.asarray(values)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values, torch.Tensor):
        tensor = values.detach().cpu()
        return np.asarray((tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy())
    if hasattr(values, "to_numpy"):
        return np.asarray(values.to_numpy())
    return np.asarray(values)


def column_names(values: Any) -> list[str] | None:
    """A frame's column names. Other inputs, and frames with numbered columns, have none."""
    if not nw.dependencies.is_into_dataframe(values):
        return None
    names = list(getattr(values, "column_names", None) or values.columns)
    if not all(isinstance(name, str) for name in names):
        return None
    check_unique(names)
    return [str(name) for name in names]


def as_matrix(values: Any, role: str) -> Array:
    """A numeric (rows, columns) array with at least one of each."""
    try:
        matrix = to_numpy(values)
    except ValueError as error:
        raise InputError(f"The rows of {role} differ in length. Pass a full table.") from error
    if matrix.ndim == 3 and matrix.shape[2] == 1:
        matrix = matrix[:, :, 0]
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(
            f"{role} has shape {matrix.shape}. Pass one row per case and one column per concept; "
            "for a single concept, use reshape(-1, 1)."
        )
    if matrix.dtype.kind in "biuf":
        return matrix
    if matrix.dtype.kind not in "OUS":
        raise InputError(f"{role} holds values of type {matrix.dtype}. Pass real numbers.")
    return _as_numbers(matrix, role, column_names(values))


def _as_numbers(matrix: Array, role: str, names: Sequence[str] | None) -> Floats:
    try:
        return matrix.astype(np.float64)
    except (TypeError, ValueError):
        pass
    numbers = np.empty(matrix.shape)
    for (row, column), value in np.ndenumerate(matrix):
        try:
            numbers[row, column] = np.nan if is_missing(value) else value
        except (TypeError, ValueError):
            raise InputError(
                f"{_place(role, row, column, names)}: found {str(value)!r}, "
                "which is not a number.\nPass numbers only, or read the file with conceptleak.read."
            ) from None
    return numbers


def check_scores(matrix: Array, names: Sequence[str] | None, role: str = "scores") -> Floats:
    """Scores as float32 or float64 without NaN. They are copied only to change their type."""
    if matrix.dtype not in (np.float32, np.float64):
        matrix = matrix.astype(np.float32 if matrix.dtype.itemsize <= 2 else np.float64)
    if np.isnan(matrix.min()):
        missing = np.argwhere(np.isnan(matrix))
        raise InputError(
            f"{_place(role, missing[0][0], missing[0][1], names)}: found NaN "
            f"({len(missing):,} in all).\nDrop those rows, or compute their scores again."
        )
    return matrix


def check_truth(matrix: Array, names: Sequence[str] | None, role: str = "concepts") -> Array:
    """True concepts as uint8 zeros and ones. A column of -1 and +1 is binary too."""
    if matrix.dtype == np.bool_:
        return matrix.view(np.uint8)
    if matrix.dtype == np.uint8 and matrix.max() <= 1:
        return matrix
    present = matrix == 1
    if np.count_nonzero(present) != np.count_nonzero(matrix):
        for column in np.flatnonzero(((matrix != 0) & ~present).any(axis=0)):
            _check_signs(matrix[:, column], role, int(column), names)
    truth: Array = present.view(np.uint8)
    return truth


def _check_signs(values: Array, role: str, column: int, names: Sequence[str] | None) -> None:
    if (np.abs(values) == 1).all():
        return
    row = int(np.flatnonzero((values != 0) & (values != 1))[0])
    found = "NaN" if np.isnan(values[row]) else f"{values[row]:g}"
    raise InputError(
        f"{_place(role, row, column, names)}: found {found}, but a true concept is 0 or 1.\n"
        "Drop the rows where it is unknown, or give each level a one-hot column named "
        "concept::level. If these are predictions, pass them as the scores."
    )


def as_vector(values: Any, role: str, n_rows: int) -> Array:
    """One hashable value per row, none of them missing: labels, groups or ids."""
    if isinstance(values, list | tuple) and _needs_objects(values):
        vector = np.fromiter(values, dtype=object, count=len(values))
    else:
        vector = to_numpy(values)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.shape != (n_rows,):
        raise InputError(
            f"{role} has shape {vector.shape}, but the scores have {n_rows:,} rows.\n"
            "Pass one value per row, in the order of the scores."
        )
    if vector.dtype.kind in "fO":
        missing = np.isnan(vector) if vector.dtype.kind == "f" else [is_missing(v) for v in vector]
        if np.any(missing):
            raise InputError(
                f"{role}, row index {np.argmax(missing)}: the value is missing (NaN or None).\n"
                "Drop such rows, or fill them in."
            )
    return vector


def _needs_objects(values: Sequence[Any]) -> bool:
    """NumPy would read tuples as rows, and turn numbers beside text into text."""
    kinds = set(map(type, values))
    return tuple in kinds or (str in kinds and len(kinds) > 1)


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def encode(values: Array) -> tuple[Array, Ints]:
    """The distinct values in sorted order, and each row's index among them."""
    if values.dtype.kind in "iu" and len(values) and 0 <= values.min() <= values.max() < 2**16:
        seen = np.bincount(values.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(seen).astype(values.dtype), (np.cumsum(seen) - 1)[values]
    if values.dtype.kind != "O":
        distinct, codes = np.unique(values, return_inverse=True)
        return distinct, codes
    try:
        ordered = sorted(set(values))
    except TypeError:
        ordered = sorted(set(values), key=lambda value: (type(value).__name__, repr(value)))
    position = {value: index for index, value in enumerate(ordered)}
    return (
        np.fromiter(ordered, dtype=object, count=len(ordered)),
        np.fromiter((position[value] for value in values), dtype=np.intp, count=len(values)),
    )


def plain(value: Any) -> Any:
    """A label, group or id as a JSON value. What JSON has no type for becomes its text."""
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, str | int | float | bool) else str(value)


def select_columns(matrix: Array, names: Sequence[str], wanted: Sequence[str], role: str) -> Array:
    """The `wanted` columns of `matrix`, in that order."""
    if list(names) == list(wanted):
        return matrix
    position = {name: column for column, name in enumerate(names)}
    missing = [name for name in wanted if name not in position]
    if missing:
        raise InputError(
            f"{role} lacks the column {quoted(missing)}; it has {quoted(names)}.\n"
            "Columns are matched by name: add or rename them, or pass a plain array in order."
        )
    return matrix[:, [position[name] for name in wanted]]


def _place(role: str, row: int, column: int, names: Sequence[str] | None) -> str:
    where = f'column "{names[column]}"' if names else f"column index {column}"
    return f"{role}, row index {row}, {where}"
