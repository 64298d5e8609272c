"""Parquet, read one column at a time so that no second copy is held, and Arrow's own files."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np

from conceptleak.data.errors import InputError, require
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.formats.fields import Field, Source, decoding
from conceptleak.io.name_roles import NAMELESS
from conceptleak.io.tables.cells import clean

_VALUES_AT_ONCE = 2**20


def read_parquet(file: IO[bytes], size: int, name: str) -> Source:
    parquet = require("pyarrow.parquet", extra="files", purpose="Reading Parquet")
    with decoding(name, "Parquet"):
        table = parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
        about = table.metadata
        limits.check_count(about.num_columns, limits.MAX_COLUMNS, "columns", name)
        limits.check_shape((about.num_rows, about.num_columns), name)
        unpacked = sum(about.row_group(j).total_byte_size for j in range(about.num_row_groups))
        limits.check_unpacked(unpacked, size, name)

        def batches(column: str, n_rows: int) -> Any:
            parts = table.iter_batches(n_rows, columns=[column], use_threads=False)
            return (part.column(column) for part in parts)

        return _source(table.schema_arrow, about.num_rows, batches, name)


def read_feather(file: IO[bytes], size: int, name: str, *, is_stream: bool) -> Source:
    pyarrow = require("pyarrow", extra="files", purpose="Reading Feather or an Arrow stream")
    with decoding(name, "an Arrow stream" if is_stream else "Feather"):
        reader = (pyarrow.ipc.open_stream if is_stream else pyarrow.ipc.open_file)(file)
        limits.check_count(len(reader.schema), limits.MAX_COLUMNS, "columns", name)
        # The format does not state its unpacked size, so that is added up batch by batch.
        batches, unpacked = [], 0
        for batch in (
            reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        ):
            batch.validate(full=True)
            batches.append(batch)
            unpacked += batch.get_total_buffer_size()
            limits.check_unpacked(unpacked, size, name)
        table = pyarrow.Table.from_batches(batches, reader.schema)
        limits.check_shape(table.shape, name)
        return _source(table.schema, len(table), lambda column, _: table[column].chunks, name)


def _source(schema: Any, n_rows: int, batches: Callable[[str, int], Any], name: str) -> Source:
    import pyarrow

    source = Source(name, "column")

    def add(column: str, path: tuple[str, ...], kind: Any) -> None:
        if pyarrow.types.is_struct(kind):
            for child in kind:
                add(column, (*path, child.name), child.type)
            return

        def parts(size: int) -> Any:
            for part in batches(column, size):
                for child in path:
                    part = part.flatten()[part.type.get_field_index(child)]
                yield part.storage if isinstance(part, pyarrow.ExtensionArray) else part

        is_nested = n_rows and _is_list(getattr(kind, "storage_type", kind))
        shape = (n_rows, *_widths(next(parts(1)))) if is_nested else (n_rows,)
        field_name = clean(".".join((column, *path))).replace("__index_level_0__", f"{NAMELESS}0")
        load = partial(_load, parts, shape, source, field_name)
        if isinstance(kind, pyarrow.FixedShapeTensorType):
            # The values lie in the order of `shape`, and `permutation` gives the axes as meant.
            axes = [0, *(1 + axis for axis in kind.permutation or range(len(kind.shape)))]
            stored = (n_rows, *kind.shape)
            meant = tuple(stored[axis] for axis in axes)
            source.add(field_name, meant, lambda: load().reshape(stored).transpose(axes))
        else:
            source.add(field_name, shape, load)

    for field in schema:
        add(field.name, (), field.type)
    return source


def _is_list(kind: Any) -> bool:
    return "list" in str(kind).partition("<")[0]


def _widths(part: Any) -> tuple[int, ...]:
    widths = []
    while _is_list(part.type):
        part = part[:1].flatten()
        widths.append(len(part))
    return tuple(widths)


def _load(parts: Callable[[int], Any], shape: tuple[int, ...], source: Source, name: str) -> Array:
    limits.check_shape(shape, source.name, item_bytes=4)
    values, start = np.empty(shape, dtype=np.bool_), 0
    with decoding(source.name, "a table"):
        for part in parts(max(1, _VALUES_AT_ONCE // max(1, int(np.prod(shape[1:]))))):
            block = _to_numpy(part, shape[1:], source.fields[name], start)
            kind = np.result_type(values, block) if start else block.dtype
            if kind != values.dtype:
                filled, values = values[:start], np.empty(shape, dtype=kind)
                values[:start] = filled
            values[start : start + len(block)] = block
            start += len(block)
        if start != shape[0]:
            raise EOFError(f'column "{name}" has {start} of {shape[0]} rows')
    return values


def _to_numpy(part: Any, widths: tuple[int, ...], field: Field, start: int) -> Array:
    import pyarrow

    n_rows = len(part)
    for width in widths:
        lengths = part.value_lengths().to_numpy(zero_copy_only=False)
        if (lengths != width).any():
            row = int(np.argmax(lengths != width)) * n_rows // len(lengths)
            raise InputError(
                f"{field.place(start + row)}: the list lacks the first row's length, {width}.\n"
                "Give every row the same number of values."
            )
        part = part.flatten()
    if pyarrow.types.is_dictionary(part.type):
        # Arrow cannot look up the string views that polars writes.
        is_view = pyarrow.types.is_string_view(part.type.value_type)
        levels = part.dictionary.cast(pyarrow.large_string()) if is_view else part.dictionary
        part = levels.take(part.indices)
    if pyarrow.types.is_decimal(part.type):
        part = part.cast(pyarrow.float64())
    elif pyarrow.types.is_temporal(part.type):
        part = part.cast(pyarrow.string())
    values: Array = part.to_numpy(zero_copy_only=False)
    return values.reshape(n_rows, *widths)
