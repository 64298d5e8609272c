"""From the plain data of JSON, pickles and .pt files to named arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.formats.fields import Source
from conceptleak.io.name_roles import IMAGE_SUFFIXES, has_role, key_role, names_extra
from conceptleak.io.tables.cells import clean, text_of

_MAX_DEPTH = 6
# So few keys are rather splits, such as train and test, than the ids of cases.
_MOST_SPLITS = 4
_SCALARS = (str, bytes, int, float, type(None), np.generic)


def from_object(content: Any, name: str) -> Source:
    """Read an array, a dictionary or tuple of arrays, or a list of records."""
    if isinstance(content, dict):
        content = _from_keyed_layouts(content, name)
    if isinstance(content, list | tuple) and content:
        if all(isinstance(record, dict) for record in content):
            return from_records(content, name)
        if all(isinstance(item, tuple) and _are_separate_arrays(item) for item in content):
            return from_records([dict(enumerate(batch)) for batch in content], name)
        if len(content) < 8 and _are_separate_arrays(content):
            content = dict(enumerate(content))
    if not isinstance(content, dict):
        content = {Path(name).stem: content}
    source = Source(name)
    _add_all(source, dict(_flatten(content, name)))
    if not any(field.shape for field in source.fields.values()):
        single = from_records([content], name)
        return single if single.fields else source
    return source


def from_records(
    records: Sequence[Mapping[Any, Any]], name: str, locate: Callable[[int], str] | None = None
) -> Source:
    """Read one dictionary per row. A key that a record lacks is a missing value."""
    limits.check_count(len(records), limits.MAX_ROWS, "rows", name)
    columns: dict[str, list[Any]] = {}
    for row, record in enumerate(records):
        for key, value in _flatten(record, name):
            if key not in columns:
                limits.check_shape((len(records), len(columns) + 1), name, item_bytes=8)
                columns[key] = [None] * len(records)
            columns[key][row] = value
    source = Source(name, "key", locate or (lambda row: f"{name}, record {row + 1}"))
    _add_all(source, columns)
    return source


def _from_keyed_layouts(content: dict[Any, Any], name: str) -> Any:
    """Undo the `orient`s of pandas' `to_json` and `to_dict`, and dictionaries keyed by id."""
    rows, columns = content.get("data"), content.get("columns")
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        return rows
    if isinstance(rows, list) and isinstance(columns, list):
        names = [_key(column) for column in columns]
        if all(isinstance(row, list) and len(row) == len(names) for row in rows):
            return [dict(zip(names, row, strict=True)) for row in rows]
    inner = list(content.values())
    are_records = bool(inner) and all(isinstance(record, dict) for record in inner)
    are_alike = are_records and all(record.keys() == inner[0].keys() for record in inner)
    if are_alike and all(_key(key).isdigit() for key in inner[0]):
        return {key: [cells[row] for row in inner[0]] for key, cells in content.items()}
    if len(content) <= _MOST_SPLITS or any(has_role(_key(key)) for key in content):
        return content
    if are_records and not any(_shape(value)[1:] for value in inner[0].values()):
        return [{"id": key, **record} for key, record in content.items()]
    # With a list under each key, there are more cases than concepts, or the keys are files.
    shapes = set(map(_shape, inner))
    are_files = _key(next(iter(content))).lower().endswith(IMAGE_SUFFIXES)
    is_by_id = len(shapes) == 1 and (are_files or len(content) > max(shapes.pop(), default=0))
    if is_by_id and not (are_records or any(isinstance(value, float) for value in inner)):
        return {"id": list(content), Path(name).stem: inner}
    return content


def _are_separate_arrays(items: Sequence[Any]) -> bool:
    """Whether this is `(scores, concepts, labels)`, and not the rows or batches of one array."""
    shapes = [_shape(item) for item in items]
    if not all(shapes):
        return False
    return len(set(map(len, shapes))) > 1 or (isinstance(items, tuple) and len(shapes[0]) > 1)


def _key(key: Any) -> str:
    return clean(key) if type(key) is str else text_of(key) if isinstance(key, _SCALARS) else "?"


def _flatten(content: Mapping[Any, Any], name: str) -> Iterator[tuple[str, Any]]:
    level, count = [("", content)], 0
    for _ in range(_MAX_DEPTH):
        deeper: list[tuple[str, Mapping[Any, Any]]] = []
        for prefix, mapping in level:
            count += len(mapping)
            limits.check_count(count, limits.MAX_COLUMNS, "keys", name)
            for key, value in mapping.items():
                if isinstance(value, dict):
                    deeper.append((f"{prefix}{_key(key)}.", value))
                else:
                    yield prefix + _key(key), value
        if not deeper:
            return
        level = deeper


def _shape(value: Any) -> tuple[int, ...]:
    """The shape that the first items promise. The rest are checked when they are loaded."""
    shape: tuple[int, ...] = ()
    while isinstance(value, list | tuple) and len(shape) <= _MAX_DEPTH:
        shape, value = (*shape, len(value)), value[0] if value else None
    return shape + value.shape if isinstance(value, np.ndarray) else shape


def _keys_of_batches(content: dict[str, Any]) -> list[str]:
    """The keys whose lists were appended to batch by batch, and not row by row."""
    sizes = {
        key: tuple(map(len, value))
        for key, value in content.items()
        if isinstance(value, list) and value and all(_shape(batch) for batch in value)
    }
    shapes = {key: _shape(content[key][0]) for key in sizes}
    roles = {key: key_role(key) for key in content}
    matrices = [key for key in sizes if len(shapes[key]) > 1 and not names_extra(key)]
    if not matrices:  # vectors are rows, unless only the last is shorter
        return [
            key
            for key, lengths in sizes.items()
            if isinstance(content[key][0], np.ndarray)
            and len(set(lengths[:-1])) == 1
            and lengths[-1] < lengths[0]
        ]
    lengths = sizes[matrices[0]]
    keys = [key for key in sizes if sizes[key] == lengths]
    if len(set(lengths)) > 1 or any(roles[key] == "label" for key in keys):
        return keys
    # Equal batches look like rows of (concepts, 2) scores, or of embeddings.
    has_rows = any(roles[key] == "label" for key in content) or any(
        roles[key] in ("score", "truth") and len(shapes[key]) == 1 for key in keys
    )
    return [] if has_rows or shapes[matrices[0]][1] <= 2 else keys


def _add_all(source: Source, content: dict[str, Any]) -> None:
    batched = _keys_of_batches(content)
    for key, value in content.items():
        if key in batched:
            shape = (sum(map(len, value)), *_shape(value[0])[1:])
            source.add(key, shape, cache(partial(_join_batches, value, shape, source, key)))
        else:
            shape = _shape(value)
            source.add(key, shape, cache(partial(_to_array, value, shape, source, key)))
    if batched:
        source.locate = None


def _join_batches(batches: list[Any], shape: tuple[int, ...], source: Source, key: str) -> Array:
    limits.check_shape(shape, f'"{key}" in {source.name}', item_bytes=8)
    if all(_is_block(batch, (len(batch), *shape[1:])) for batch in batches):
        return np.concatenate(batches)
    return _to_array([row for batch in batches for row in batch], shape, source, key)


def _to_array(value: Any, shape: tuple[int, ...], source: Source, key: str) -> Array:
    limits.check_shape(shape, f'"{key}" in {source.name}', item_bytes=8)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value
    cells = [value]
    for depth, length in enumerate(shape):
        for index, cell in enumerate(cells):
            if _shape(cell)[:1] != (length,):
                row = index * shape[0] // len(cells) if depth else 0
                raise InputError(
                    f'{source.place(row)}, key "{key}": found shape {_shape(cell)}, but the first '
                    f"row has {shape[depth:]}.\nGive every row the same number of values."
                )
        if all(_is_block(cell, shape[depth:]) for cell in cells):
            return np.stack(cells).reshape(shape)
        cells = [item for cell in cells for item in cell]
    return _from_cells(cells).reshape(shape)


def _is_block(cell: Any, shape: tuple[int, ...]) -> bool:
    return isinstance(cell, np.ndarray) and cell.shape == shape and cell.dtype.kind in "biuf"


def _from_cells(cells: list[Any]) -> Array:
    cells = [cell[()] if isinstance(cell, np.ndarray) and not cell.ndim else cell for cell in cells]
    kinds = set(map(type, cells))
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        numbers = np.array(cells)
        if numbers.dtype.kind in "biuf":
            return numbers
    plain = (cell if isinstance(cell, _SCALARS) else f"a {type(cell).__name__}" for cell in cells)
    return np.fromiter(plain, dtype=object, count=len(cells))
