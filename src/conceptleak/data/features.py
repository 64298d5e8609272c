"""Checks for the named features that the control and refinement read beside the concepts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.errors import InputError
from conceptleak.data.schema import check_unique
from conceptleak.data.types import Array


def read_features(
    features: Any, n_rows: int, names: Sequence[str] | None = None
) -> tuple[Array, list[str]]:
    """A (rows, features) matrix, and the names: those given, a frame's own, or numbered ones."""
    matrix = arrays.as_matrix(features, "features")
    if len(matrix) != n_rows:
        raise InputError(
            f"features has {len(matrix):,} rows, but the scores have {n_rows:,}. "
            "Pass the features of the same rows, in the same order."
        )
    if names is None:
        names = arrays.column_names(features) or [f"x{j}" for j in range(matrix.shape[1])]
    if len(names) != matrix.shape[1]:
        raise InputError(
            f"There are {len(names)} names for {matrix.shape[1]} features. Give one name each."
        )
    check_unique(names)
    return matrix, [str(name) for name in names]


def check_finite(matrix: Array, names: Sequence[str]) -> None:
    faults = np.argwhere(~np.isfinite(matrix))
    if len(faults):
        row, column = faults[0]
        raise InputError(
            f'features, row index {row}, column "{names[column]}": found {matrix[row, column]} '
            f"({len(faults):,} such values in all).\nFill them in, or leave the feature out."
        )
