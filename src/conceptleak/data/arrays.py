"""From what users pass (arrays, lists, frames, tensors) to checked NumPy arrays."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import check_unique
from conceptleak.data.types import Array, Bools, Floats, Ints


def collected(values: Any) -> Any:
    """A lazy frame as an eager one, and a list of tensors as one of arrays.

    A (rows, 2) array of probabilities for each target, as scikit-learn's `MultiOutputClassifier`
    gives, becomes (rows, targets). Anything else stays as it is.
    """
    if nw.dependencies.is_polars_lazyframe(values):
        return values.collect()
    if not isinstance(values, list | tuple) or not values:
        return values
    if _holds_tensors(values):
        values = [to_numpy(item) for item in values]
    if all(_is_two_classes(item) and len(item) == len(values[0]) for item in values):
        return np.column_stack([item[:, 1] for item in values])
    return values


def _holds_tensors(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return bool(values) and _holds_tensors(values[0])
    return "torch" in sys.modules and isinstance(unwrapped(values), sys.modules["torch"].Tensor)


def unwrapped(values: Any) -> Any:
    """The tensor inside one that pytorch-concepts has annotated. Anything else as it is."""
    return values.tensor if type(values).__name__ == "AnnotatedTensor" else values


def _is_two_classes(item: Any) -> bool:
    if not isinstance(item, np.ndarray) or item.shape[1:] != (2,) or item.dtype.kind != "f":
        return False
    return bool((item >= 0).all() and np.allclose(item.sum(axis=1), 1, atol=0.01))


def to_numpy(values: Any) -> Array:
    """An array for a list, frame, series, sparse matrix or tensor. Masked cells are missing."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        is_numeric = values.dtype.kind in "biuf"
        filled = np.array(values.data, np.result_type(values, np.float32) if is_numeric else object)
        filled[np.ma.getmaskarray(values)] = np.nan
        return filled
    if isinstance(values, np.ndarray):
        # NumPy 2's variable-width text sorts and saves only as Python's own.
        return np.asarray(values, dtype=object if values.dtype.kind == "T" else None)
    # Neither library is imported here: whoever holds one of its objects has done so.
    torch, sparse = sys.modules.get("torch"), sys.modules.get("scipy.sparse")
    if torch is not None and isinstance(unwrapped(values), torch.Tensor):
        tensor = unwrapped(values).detach().cpu().to_dense().resolve_neg()
        return np.asarray((tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy())
    if sparse is not None and sparse.issparse(values):
        return np.asarray(values.toarray())
    if type(values).__module__.startswith("pyarrow") and hasattr(values, "type"):
        is_nested = values.type.num_fields > 0
        return np.asarray(values.to_pylist() if is_nested else values.to_numpy(False))
    values = collected(values)
    return np.asarray(values.to_numpy() if hasattr(values, "to_numpy") else values)


def column_names(values: Any) -> list[str] | None:
    """A frame's column names. Other inputs, and frames with numbered columns, have none."""
    if nw.dependencies.is_polars_lazyframe(values):
        return list(values.collect_schema().names())
    if not nw.dependencies.is_into_dataframe(values):
        return None
    names = list(getattr(values, "column_names", None) or values.columns)
    if not all(isinstance(name, str) for name in names):
        return None
    check_unique(names)
    return [str(name) for name in names]


def as_frame(values: Any) -> Any:
    """Named columns in a mapping, or one named series, as a frame. Anything else as it is."""
    if isinstance(values, Mapping):
        import pandas as pd

        try:
            return pd.DataFrame(
                {k: v if isinstance(v, pd.Series) else to_numpy(v) for k, v in values.items()}
            )
        except ValueError as error:
            raise InputError(f"Each of {quoted(values)} needs one value per row.") from error
    is_named = isinstance(getattr(values, "name", None), str) and hasattr(values, "to_frame")
    return values.to_frame() if is_named else values


def as_matrix(values: Any, role: str) -> Array:
    """A numeric (rows, columns) array with at least one of each."""
    try:
        matrix = to_numpy(values)
    except ValueError as error:
        raise InputError(
            f"The rows of {role} differ in length. Pass a full table; join a list of batches first."
        ) from error
    if matrix.ndim == 0:
        raise InputError(
            f"{role} is of type {type(values).__name__}, which is no table. Pass an array, a frame "
            "or a tensor. For a file, call conceptleak.read; for a model and its loader, "
            "conceptleak.nn.collect_scores."
        )
    if matrix.ndim == 3 and matrix.shape[2] == 1:
        matrix = matrix[:, :, 0]
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(
            f"{role} has shape {matrix.shape}. Pass one row per case and one column per concept; "
            "for a single concept, use reshape(-1, 1), and join a list of batches first."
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
                f"{place(role, row, column, names)}: found {str(value)!r}, "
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
            f"{place(role, missing[0][0], missing[0][1], names)}: found NaN "
            f"({len(missing):,} in all).\nDrop those rows, or compute their scores again."
        )
    return matrix


def check_truth(matrix: Array, names: Sequence[str] | None, role: str = "concepts") -> Array:
    """Truth that must be zeros and ones, as uint8. A column of -1 and +1 is binary too."""
    if matrix.dtype == np.bool_:
        return matrix.view(np.uint8)
    if matrix.dtype == np.uint8 and matrix.max() <= 1:
        return matrix
    present = matrix == 1
    if np.count_nonzero(present) != np.count_nonzero(matrix):
        odd = (matrix != 0) & ~present & ~(present | (matrix == -1)).all(axis=0)
        if odd.any():
            column, row = np.argwhere(odd.T)[0]
            found = "NaN" if np.isnan(matrix[row, column]) else f"{matrix[row, column]:g}"
            raise InputError(
                f"{place(role, row, column, names)}: found {found}, but here a true concept is 0 "
                "or 1.\nDrop the rows where it is unknown, or give each level a one-hot column "
                "named concept::level. If these are predictions, pass them as the scores."
            )
    return np.asarray(present.view(np.uint8))


def as_vector(values: Any, role: str, n_rows: int, *, may_miss: bool = False) -> Array:
    """One hashable value per row: labels, groups or ids."""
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
    if not may_miss and (missing := find_missing(vector)).any():
        raise InputError(
            f"{role}, row index {np.argmax(missing)}: the value is missing (NaN, None or masked).\n"
            "Drop such rows, or fill them in."
        )
    if vector.dtype.kind in "fO" and (infinite := _find_infinite(vector)).any():
        raise InputError(
            f"{role}, row index {np.argmax(infinite)}: the value is infinite.\n"
            "Drop such rows, or give them a finite value."
        )
    return vector


def find_missing(vector: Array) -> Bools:
    if vector.dtype.kind in "fmM":
        return np.asarray(np.isnan(vector))
    if vector.dtype.kind == "O":
        return np.fromiter(map(is_missing, vector), dtype=np.bool_, count=len(vector))
    return np.zeros(len(vector), dtype=np.bool_)


def known_extent(truth: Array) -> tuple[Bools, Bools]:
    """Which rows, and which columns, have a known cell. No temporary is as large as `truth`."""
    if truth.dtype.kind != "f":
        return np.ones(len(truth), dtype=np.bool_), np.ones(truth.shape[1], dtype=np.bool_)
    rows, columns = np.empty(len(truth), dtype=np.bool_), np.zeros(truth.shape[1], dtype=np.bool_)
    step = max(1, 1_000_000 // truth.shape[1])
    for start in range(0, len(truth), step):
        known = ~np.isnan(truth[start : start + step])
        rows[start : start + step] = known.any(axis=1)
        columns |= known.any(axis=0)
    return rows, columns


def _find_infinite(vector: Array) -> Bools:
    if vector.dtype.kind == "O":
        vector = np.array([value if isinstance(value, float) else 0.0 for value in vector])
    return np.asarray(np.isinf(vector))


def numbers_in(vector: Array) -> Floats | None:
    """Float64 values with NaN for the missing, if each is a number. Text never is."""
    if vector.dtype.kind in "biuf":
        return vector.astype(np.float64, copy=False)
    if vector.dtype.kind != "O" or not all(isinstance(v, Real) or is_missing(v) for v in vector):
        return None
    return np.where(find_missing(vector), np.nan, vector).astype(np.float64)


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


def place(role: str, row: int, column: int, names: Sequence[str] | None) -> str:
    where = f'column "{names[column]}"' if names else f"column index {column}"
    return f"{role}, row index {row}, {where}"
