"""Frames whose indexes hold the same ids in different orders, put in one order."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from conceptleak.data.errors import ConceptLeakWarning, InputError, Notice, quoted


def index_of(values: Any) -> Any:
    """A pandas frame's or series' index. Nothing else has one."""
    is_pandas = nw.dependencies.is_pandas_dataframe(values) or nw.dependencies.is_pandas_series(
        values
    )
    return values.index if is_pandas else None


def counts_rows(index: Any) -> bool:
    """Whether an index is 0, 1, 2…, as pandas numbers rows that were given no ids."""
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def align_frames(inputs: Mapping[str, Any]) -> tuple[dict[str, Any], list[Notice]]:
    """The inputs in the row order of the first that has an index. Mappings are looked into.

    An index that only counts the rows holds no ids, so beside other ids it goes by position.
    Inputs of another length are left for their own checks.

    Raises:
        InputError: if two indexes hold different ids.
    """
    references: list[tuple[str, Any]] = []
    moved: list[str] = []

    def aligned(role: str, values: Any) -> Any:
        if isinstance(values, Mapping):
            return {key: aligned(f'{role} "{key}"', part) for key, part in values.items()}
        index = index_of(values)
        if index is None or len(index) != n_rows:
            return values
        for other_role, other in references:
            if index.equals(other):
                return values
            if index.is_unique and other.is_unique and index.isin(other).all():
                moved.append(f"{role} in the order of {other_role}")
                return values.iloc[index.get_indexer(other)]
            if not (counts_rows(index) or counts_rows(other)):
                raise InputError(_disagreement(role, index, other_role, other))
        references.append((role, index))
        return values

    n_rows = next(iter(getattr(next(iter(inputs.values())), "shape", ())), None)
    if n_rows is None and isinstance(first := next(iter(inputs.values())), list | tuple):
        n_rows = len(first)
    result = {role: aligned(role, values) for role, values in inputs.items()}
    if not moved:
        return result, []
    message = (
        f"The frames' indexes hold the same ids in different orders, so they were aligned by "
        f"index: {'; '.join(moved)}. To match rows by position instead, pass them with .to_numpy()."
    )
    warnings.warn(message, ConceptLeakWarning, stacklevel=3)
    return result, [Notice("aligned_by_index", message)]


def _disagreement(role: str, index: Any, other_role: str, other: Any) -> str:
    strays = index[~index.isin(other)]
    cause = (
        f"holds {quoted(strays[:50], most=3)}, which that of {other_role} lacks"
        if len(strays)
        else f"differs from that of {other_role}, and ids repeat in one of them"
    )
    return (
        f"The index of {role} {cause}, so their rows cannot be matched.\n"
        "Pass the same rows. If they are the same and in order, pass them with .to_numpy()."
    )
