"""True concepts of any kind, checked: yes or no, levels, grades, measurements, and unknown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.annotators import majority
from conceptleak.data.class_order import checked_truth_order
from conceptleak.data.errors import InputError, quoted, without
from conceptleak.data.kinds import DOUBTS_ABOUT_KINDS, Kinds, find_kinds
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.truth_table import Layout, Placed
from conceptleak.data.types import Array, Floats, Json

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData

# Rows that repeat another's class. With fewer, one vector for each class may be chance.
_FEWEST_REPEATS = 30
_LARGE_TABLE_CELLS = 4_000_000
# Half precision holds whole numbers, and so the sums of a column, exactly up to here.
_EXACT_IN_HALF = 2048


def with_truth(data: ConceptData, tables: Json, layout: Layout, kinds: Kinds) -> ConceptData:
    """With each annotator's table placed beside the scores, and the schema that their values show.

    Without tables, the truth that `data` holds is judged again.
    """
    data = replace(data, notices=without(data.notices, *DOUBTS_ABOUT_KINDS))
    if not tables:
        own = {} if data.concepts is None else {"concepts": data.concepts}
        return _read(data, own, layout, kinds)
    notices = without(data.notices, "truth_by_class")
    data = replace(data, concepts=None, readings=None, rechecked=None, notices=notices)
    return checked_truth_order(_read(data, tables, layout, kinds))


def _read(data: ConceptData, tables: Json, layout: Layout, kinds: Kinds) -> ConceptData:
    names, shape, notices = layout.names, data.scores.shape, list(data.notices)
    placed = {role: layout.place(table, role, notices) for role, table in tables.items()}
    table, rows, columns = _stacked(placed, names)
    annotators = np.repeat(np.arange(len(placed)), [len(part[1]) for part in placed.values()])
    is_plain = not table.size or (table.dtype == np.uint8 and table.max() <= 1)
    if not is_plain and np.count_nonzero(present := table == 1) == np.count_nonzero(table):
        table = present.view(np.uint8)
    elif not is_plain:
        # The known part alone, in a copy: the user's own array is never written to.
        has_row, has_column = arrays.known_extent(table)
        table = np.asarray(table[np.ix_(has_row, has_column)], np.result_type(table, np.float32))
        rows, columns, annotators = rows[has_row], columns[has_column], annotators[has_row]
    by_name = {names[column]: cells for column, cells in zip(columns, table.T, strict=True)}
    schema = replace(find_kinds(by_name, rows, data, kinds, notices), cutoffs=data.schema.cutoffs)
    data = replace(data, schema=schema, notices=tuple(notices))
    if not table.size:
        return replace(data, concepts=None)
    is_whole = table.shape == shape and len(placed) == 1 and (np.diff(rows) > 0).all()
    is_graded = schema.columns_of_kind("ordinal", "continuous")
    if is_whole and (table.dtype.kind == "f" or not is_graded):
        return replace(data, concepts=compact(table, schema))
    readings = np.full((len(placed), *shape), np.nan, _smallest_type(table, shape))
    readings[annotators[:, None], rows[:, None], columns] = table
    if len(placed) == 1:
        return replace(data, concepts=compact(readings[0], schema))
    return replace(data, concepts=compact(majority(readings, schema), schema), readings=readings)


def _smallest_type(table: Array, shape: tuple[int, ...]) -> np.dtype[Any]:
    """A large table that is nearly empty is kept in half precision, if that loses nothing."""
    if shape[0] * shape[1] > _LARGE_TABLE_CELLS and len(table) <= _EXACT_IN_HALF < shape[0]:
        with np.errstate(over="ignore"):
            if np.array_equal(table.astype(np.float16), table, equal_nan=True):
                return np.dtype(np.float16)
    return np.result_type(table, np.float32)


def _stacked(placed: Mapping[str, Placed], names: Sequence[str]) -> Placed:
    """The annotators' tables, one below the other."""
    if len(placed) < 2:
        return next(iter(placed.values()), (np.empty((0, 0)), np.arange(0), np.arange(0)))
    tables, rows, columns = zip(*placed.values(), strict=True)
    every = np.unique(np.concatenate(columns))
    for role, own in zip(placed, columns, strict=True):
        if len(lacking := np.setdiff1d(every, own)):
            raise InputError(
                f"{role} lacks {quoted(names[j] for j in lacking)}, which another annotator has.\n"
                "Give every annotator the same concepts, with blanks for what one did not read."
            )
    return np.vstack(tables), np.concatenate(rows), every


def compact(truth: Array, schema: ConceptSchema) -> Array:
    """Known zeros and ones as uint8, and any other truth as it is."""
    if schema.columns_of_kind("ordinal", "continuous") or np.isnan(truth.min()):
        return truth
    return arrays.check_truth(truth, schema.names)


def read_second_look(table: Any, layout: Layout, schema: ConceptSchema, first: Array) -> Floats:
    """(rows, columns), with NaN for blanks. It may hold only the states that `first` does."""
    values, rows, columns = replace(layout, labels=None).place(table, "rechecked", [])
    second = np.full(first.shape, np.nan, np.result_type(first, np.float32))
    second[np.ix_(rows, columns)] = values
    for concept in schema.concepts:
        cells = second[:, list(concept.columns)]
        if concept.kind == "categorical":
            is_chosen = (cells == 1).sum(axis=1, keepdims=True) == 1
            second[:, list(concept.columns)] = np.where(is_chosen, cells == 1, np.nan)
        grades = np.unique(first[:, concept.columns[0]]) if concept.kind == "ordinal" else (0, 1)
        odd = np.isinf(cells) if concept.kind == "continuous" else ~np.isin(cells, grades)
        if len(faults := np.argwhere(odd & ~np.isnan(cells))):
            row, level = faults[0]
            where = arrays.place("rechecked", row, concept.columns[level], schema.names)
            allowed = quoted(concept.levels, most=16) if concept.kind == "ordinal" else "0 or 1"
            raise InputError(
                f"{where}: found {cells[row, level]:g}, which is no level of that concept.\n"
                f"Write {allowed}, or leave the cell blank."
            )
    if np.isnan(second).all():
        raise InputError("The second look (--rechecked) is blank. Fill it in, or leave it out.")
    return second


def is_by_class(truth: Array | None, labels: Array | None) -> bool:
    """Whether all the rows of a class have one vector: a definition, and nobody's reading."""
    if truth is None or labels is None or np.isnan(truth[0]).any():
        return False
    codes = arrays.encode(labels)[1]
    firsts = np.unique(codes, return_index=True)[1]
    if len(firsts) < 2 or len(codes) - len(firsts) < _FEWEST_REPEATS:
        return False
    parts = (slice(start, start + 10_000) for start in range(0, len(codes), 10_000))
    return all(np.array_equal(truth[part], truth[firsts[codes[part]]]) for part in parts)
