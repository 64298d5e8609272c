"""Several annotators' readings of the same rows, and their majority."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.schema import Concept, ConceptSchema
from conceptleak.data.types import Array, Floats


def tables_by_annotator(concepts: Any, n_rows: int) -> dict[str, Any]:
    """Each annotator's table, under what errors call it. A lone table is `concepts`."""
    if concepts is None:
        return {}
    shape: tuple[int, ...] = getattr(concepts, "shape", ())
    tables: dict[object, Any] = {}
    if isinstance(concepts, Mapping):
        tables = {f'"{name}"': table for name, table in concepts.items()}
    elif isinstance(concepts, list | tuple) or (len(shape) == 3 and shape[1] == n_rows):
        tables = dict(enumerate(concepts if len(concepts) != n_rows else (), start=1))
    if not tables or not all(map(_is_table, tables.values())):
        return {"concepts": arrays.as_frame(concepts)}
    return {f"concepts of annotator {key}": arrays.as_frame(one) for key, one in tables.items()}


def _is_table(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return bool(values) and np.ndim(values[0]) == 1
    return isinstance(values, Mapping) or len(getattr(values, "shape", ())) == 2


def states_of(truth: Array, concept: Concept) -> Floats:
    """A concept's value, or its level's index, from (..., columns) truth. NaN is unknown."""
    cells = truth[..., list(concept.columns)].astype(np.result_type(truth, np.float32), copy=False)
    if concept.kind != "categorical":
        return cells[..., 0]
    return np.asarray(cells @ np.arange(len(concept.columns), dtype=cells.dtype))


def majority(readings: Floats, schema: ConceptSchema) -> Floats:
    """(rows, columns) from (annotators, rows, columns), among those who read each cell.

    It is the commonest level, the median grade or the mean measurement. A tie goes to the state
    that is read more often over all rows, so that the annotators' order never matters.
    """
    agreed = np.full(readings.shape[1:], np.nan, dtype=readings.dtype)
    for concept in schema.concepts:
        states = states_of(readings, concept)
        rows = np.flatnonzero(~np.isnan(states).all(axis=0))
        if len(rows):
            chosen = _consensus(states[:, rows], concept)[:, None]
            if concept.kind == "categorical":
                chosen = chosen == np.arange(len(concept.columns))
            agreed[np.ix_(rows, np.array(concept.columns))] = chosen
    return agreed


def _consensus(states: Floats, concept: Concept) -> Array:
    if concept.kind == "continuous":
        return np.asarray(np.nanmean(states, axis=0))
    values, counts = np.unique(states[~np.isnan(states)], return_counts=True)
    values = values[np.argsort(-counts, kind="stable")]
    if concept.kind == "ordinal":
        # A median is a grade from which the readings lie the fewest steps.
        steps = np.where(np.isnan(states), np.nan, np.searchsorted(np.sort(values), states))
        costs = [np.nansum(np.abs(steps - (values < value).sum()), axis=0) for value in values]
    else:
        costs = [-(states == value).sum(axis=0) for value in values]
    return np.asarray(values[np.argmin(costs, axis=0)])
