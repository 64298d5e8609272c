"""Checks for the named features that the control and refinement read beside the concepts."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.alignment import counts_rows, index_of
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.inputs import read_metadata
from conceptleak.data.schema import check_unique
from conceptleak.data.types import Array, Floats


def read_features(
    features: Any, data: ConceptData, names: Sequence[str] | None = None
) -> tuple[Array, list[str]]:
    """A (rows, features) matrix with NaN for blanks, and the names: given, its own, or numbered."""
    matrix = arrays.as_matrix(_in_order_of_ids(features, data.ids), "features")
    if len(matrix) != len(data):
        raise InputError(
            f"features has {len(matrix):,} rows, but the scores have {len(data):,}. "
            "Pass the features of the same rows, in the same order."
        )
    if names is None:
        names = arrays.column_names(features) or [f"x{j}" for j in range(matrix.shape[1])]
    if len(names) != matrix.shape[1]:
        raise InputError(
            f"There are {len(names)} names for {matrix.shape[1]} features. Give one name each."
        )
    check_unique(names)
    if len(faults := np.argwhere(np.isinf(matrix))):
        row, column = faults[0]
        raise InputError(
            f'features, row index {row}, column "{names[column]}": found {matrix[row, column]} '
            f"({len(faults):,} such values in all).\nReplace them, or leave the feature out."
        )
    return matrix, [str(name) for name in names]


def read_columns(
    features: Any, data: ConceptData, names: Sequence[str] | None = None
) -> dict[str, Array]:
    """Each feature by name. Those of a frame or a mapping may also be text or dates."""
    if isinstance(features, Mapping) or (arrays.column_names(features) and names is None):
        return read_metadata(_in_order_of_ids(features, data.ids), len(data), "features")
    matrix, names = read_features(features, data, names)
    return dict(zip(names, matrix.T, strict=True))


def days_of(dates: Any) -> Floats:
    """Days since 1970, for dates that pandas has read in UTC."""
    import pandas as pd

    return np.asarray((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1))


def one_feature(features: Any, name: str, data: ConceptData, levels: Sequence[str] = ()) -> Floats:
    """A named column of a frame or a mapping, whose other columns may hold anything.

    Text reads as 1 at `levels` and else as 0, and dates as days since 1970.
    """
    import pandas as pd

    names = list(features) if isinstance(features, Mapping) else arrays.column_names(features) or []
    if name not in names:
        raise InputError(f'features lacks the column "{name}". It has {quoted(names)}.')
    cells = arrays.to_numpy(_in_order_of_ids(features[name], data.ids)).ravel()
    is_blank = arrays.find_missing(cells)
    if levels:
        if cells.dtype.kind in "biuf" and not is_blank.all():
            raise InputError(
                f'features, column "{name}": found numbers, but the rule asks for '
                f"{quoted(levels)}.\nPass the column as refine had it."
            )
        cells = np.where(is_blank, np.nan, np.isin(cells.astype(str), levels))
    elif cells.dtype.kind == "m":
        cells = cells / np.timedelta64(1, "D")
    elif cells.dtype.kind == "M" or arrays.numbers_in(cells) is None:
        with suppress(ValueError, TypeError):  # Other text is refused below.
            cells = days_of(pd.to_datetime(cells, utc=True, format="ISO8601"))
    return read_features(cells[:, None], data, [name])[0][:, 0].astype(np.float64)


def _in_order_of_ids(features: Any, ids: Array | None) -> Any:
    """A frame whose index holds the rows' ids in another order, put in theirs."""
    index = index_of(features)
    if ids is None or index is None or len(index) != len(ids):
        return features
    if counts_rows(index) or not index.is_unique:
        return features
    rows = index.get_indexer(ids)
    if counts_rows(rows) or not counts_rows(np.sort(rows)):
        return features
    warnings.warn(
        "The features' index holds the rows' ids in another order, so they were aligned by id. "
        "To match rows by position instead, reset the index.",
        ConceptLeakWarning,
        stacklevel=4,
    )
    return features.iloc[rows]
