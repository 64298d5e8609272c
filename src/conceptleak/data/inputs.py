"""The scores, further carriers (`extra`) and further conditions (`given`), checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.errors import InputError
from conceptleak.data.labels import are_classes
from conceptleak.data.schema import LEVEL_SEPARATOR, default_names
from conceptleak.data.types import Array, Floats, Json

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData

ROW_VECTORS = ("groups", "ids", "row_numbers", "image_paths")


def read_scores(
    scores: Any, names: Sequence[str] | None, concepts: Any
) -> tuple[Floats, list[str]]:
    """The checked matrix, and the name of each column."""
    score_names, truth_names = arrays.column_names(scores), arrays.column_names(concepts)
    shape = tuple(getattr(scores, "shape", ()))
    if len(shape) == 3 and shape[2] > 1 and tuple(getattr(concepts, "shape", ()))[1:] == shape[1:2]:
        scores = arrays.to_numpy(scores).reshape(shape[0], -1)
        if names is None or len(names) == shape[1]:
            stems = _choose_names(names, truth_names, shape[1])
            names = [f"{stem}{LEVEL_SEPARATOR}{k}" for stem in stems for k in range(shape[2])]
    matrix = arrays.as_matrix(scores, "scores")
    names = _choose_names(score_names if names is None else names, truth_names, matrix.shape[1])
    if score_names is not None and set(names) <= set(score_names):
        matrix = arrays.select_columns(matrix, score_names, names, "scores")
    elif len(names) != matrix.shape[1]:
        raise InputError(
            f"There are {len(names)} names for the {matrix.shape[1]} columns of the scores. "
            "Give one name per column."
        )
    return arrays.check_scores(matrix, names), names


def _choose_names(given: Sequence[str] | None, of_truth: list[str] | None, width: int) -> list[str]:
    if given is not None:
        return [str(name) for name in given]
    return of_truth if of_truth and len(of_truth) == width else default_names(width)


def with_side_inputs(data: ConceptData, inputs: Json) -> ConceptData:
    """With those of the inputs that are given, and that need nothing but the scores to be read."""
    readers: Json = {role: partial(arrays.as_vector, role=role) for role in ROW_VECTORS}
    readers |= {"given": _read_given, "metadata": read_metadata}
    readers["extra"] = partial(_read_extra, names=data.names)
    given = [role for role in readers if inputs[role] is not None]
    return replace(data, **{role: readers[role](inputs[role], n_rows=len(data)) for role in given})


def _read_given(given: Any, n_rows: int) -> dict[str, Array]:
    """One value per row under each name, from a mapping, a frame, a series or an array."""
    if (names := arrays.column_names(given)) is not None:
        given = {name: given[name] for name in names}
    elif not isinstance(given, Mapping):
        name = getattr(given, "name", None)
        given = {name if isinstance(name, str) and name else "given": given}
    checked = {}
    for name, values in given.items():
        table = arrays.to_numpy(values)
        parts = {str(name): values}
        if table.ndim == 2 and table.shape[1] > 1:
            parts = {f"{name} {index}": column for index, column in enumerate(table.T)}
        for part_name, part in parts.items():
            role = "given" if part_name == "given" else f'given "{part_name}"'
            vector = arrays.as_vector(part, role, n_rows, may_miss=True)
            if vector.dtype.kind in "mM":
                # One origin for every table, so that training rows line up with audited ones.
                spans = vector - np.datetime64(0, "D") if vector.dtype.kind == "M" else vector
                vector = spans / np.timedelta64(1, "D")
            if arrays.numbers_in(vector) is None:
                distinct = arrays.encode(vector[~arrays.find_missing(vector)])[0]
                if not are_classes(distinct, n_rows):
                    raise InputError(
                        f"{role} has {len(distinct):,} different texts in {n_rows:,} rows, so no "
                        "two rows could be compared.\nPass a measurement, or a few kinds such as "
                        "sites. Patients belong in groups."
                    )
            checked[part_name] = vector
    return checked


def read_metadata(metadata: Any, n_rows: int, role: str = "metadata") -> dict[str, Array]:
    """One value per row under each name, from a frame or a mapping. Gaps stay as they are."""
    names = list(metadata) if isinstance(metadata, Mapping) else arrays.column_names(metadata)
    if names is None:
        raise InputError("metadata needs names: pass a frame, or a mapping from names to columns.")
    return {str(name): _column(metadata[name], f'{role} "{name}"', n_rows) for name in names}


def _column(cells: Any, role: str, n_rows: int) -> Array:
    if type(getattr(cells, "dtype", None)).__name__ == "StringDtype" and len(cells) == n_rows:
        # Equal cells share one object. One for each would take eight times the memory.
        codes, texts = cells.factorize()
        return np.append(texts.to_numpy(object), np.array([None])).take(np.asarray(codes))
    return arrays.as_vector(cells, role, n_rows, may_miss=True)


def _read_extra(extra: Any, names: Sequence[str], n_rows: int) -> dict[str, Floats]:
    """Finite (rows, width) arrays by name. Embeddings become one for each column of scores."""
    checked = {}
    for name, given in (extra if isinstance(extra, Mapping) else {"extra": extra}).items():
        values = arrays.to_numpy(given)
        if values.ndim not in (1, 2, 3) or len(values) != n_rows:
            raise InputError(
                f'extra "{name}" has shape {values.shape}, but the scores have {n_rows:,} rows.\n'
                "Pass (rows,), (rows, width) or (rows, concepts, width)."
            )
        parts = {str(name): values.reshape(n_rows, -1)}
        if values.ndim == 3 and values.shape[1] == len(names):
            kind = name if isinstance(extra, Mapping) else "embedding"
            parts = {f"{stem} {kind}": values[:, column] for column, stem in enumerate(names)}
        for part_name, part in parts.items():
            role = f'extra "{part_name}"'
            checked[part_name] = arrays.check_scores(arrays.as_matrix(part, role), None, role)
            if not np.isfinite(checked[part_name]).all():
                raise InputError(f"{role} holds infinite values. Clip them, or drop those rows.")
    return checked
