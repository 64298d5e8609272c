"""Parquet, read one column at a time so that no second copy is held, and Arrow's own files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from conceptleak.data.errors import InputError, require
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.formats.fields import Source, decoding, with_block
from conceptleak.io.name_roles import NAMELESS
from conceptleak.io.tables.cells import clean

_VALUES_AT_ONCE = 2**20


def read_parquet(file: IO[bytes], size: int, name: str) -> Source:
    parquet = require("pyarrow.parquet", extra="files", purpose="Reading Parquet")
    with decoding(name, "Parquet"):
        table = parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
        about = table.metadata
        limits.check_shape((about.num_rows, about.num_columns), name)
        unpacked = sum(about.row_group(j).total_byte_size for j in range(about.num_row_groups))
        limits.check_unpacked(unpacked, size, name)

        def batches(column: str, n_rows: int) -> Iterator[Any]:
            parts = table.iter_batches(n_rows, columns=[column], use_threads=False)
            return (part.column(column) for part in parts)

        return _source(table.schema_arrow, about.num_rows, batches, name)


def read_feather(file: IO[bytes], size: int, name: str, *, is_stream: bool) -> Source:
    pyarrow = require("pyarrow", extra="files", purpose="Reading Feather or an Arrow stream")
    with decoding(name, "an Arrow stream" if is_stream else "Feather"):
        reader = (pyarrow.ipc.open_stream if is_stream else pyarrow.ipc.open_file)(file)
        # The format does not state its unpacked size, so that is added up batch by batch.
        parts = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        batches, unpacked = [], 0
        for batch in parts:
            batch.validate(full=True)
            batches.append(batch)
            unpacked += batch.get_total_buffer_size()
            limits.check_unpacked(unpacked, size, name)
        table = pyarrow.Table.from_batches(batches, reader.schema)
        limits.check_shape(table.shape, name)
        return _source(table.schema, len(table), lambda column, _: table[column].chunks, name)


def _source(schema: Any, n_rows: int, batches: Callable[[str, int], Any], name: str) -> Source:
    import pyarrow

    limits.check_count(len(schema), limits.MAX_COLUMNS, "columns", name)
    source = Source(name, "column")

    def blocks(path: tuple[str, ...], size: int) -> Iterator[Array]:
        for part in batches(path[0], size):
            for child in path[1:]:
                part = part.flatten()[part.type.get_field_index(child)]
            yield _to_numpy(part, f'{name}, column "{path[0]}"')

    def load(path: tuple[str, ...], shape: tuple[int, ...]) -> Array:
        limits.check_shape(shape, name, item_bytes=4)
        values, end = np.empty(shape, dtype=np.bool_), 0
        with decoding(f'Column "{path[0]}" of {name}', "a table"):
            for block in blocks(path, 1 + _VALUES_AT_ONCE // int(np.prod(shape[1:]))):
                values = with_block(values, end, block.reshape(len(block), *shape[1:]))
                end += len(block)
            if end != n_rows:
                raise EOFError(f"it has {end} of {n_rows} rows")
        return values

    def add(path: tuple[str, ...], kind: Any) -> None:
        if pyarrow.types.is_struct(kind):
            for child in kind:
                add((*path, child.name), child.type)
            return
        is_nested = n_rows and "list" in str(getattr(kind, "storage_type", kind))
        shape = (n_rows, *(next(blocks(path, 1)).shape[1:] if is_nested else ()))
        heading = clean(".".join(path)).replace("__index_level_0__", f"{NAMELESS}0")
        source.add(heading, shape, partial(load, path, shape))

    for field in schema:
        add((field.name,), field.type)
    return source


def _to_numpy(part: Any, where: str) -> Array:
    import pyarrow

    if isinstance(part, pyarrow.FixedShapeTensorArray):
        return np.asarray(part.to_numpy_ndarray())
    shape = [len(part)]
    while "list" in str(part.type).partition("<")[0]:
        lengths = np.unique(part.value_lengths().to_numpy(zero_copy_only=False))
        if len(lengths) != 1 or np.isnan(lengths[0]):
            raise InputError(f"{where}: the lists differ in length. Give every row as many values.")
        shape, part = [*shape, int(lengths[0])], part.flatten()
    if pyarrow.types.is_dictionary(part.type) or pyarrow.types.is_temporal(part.type):
        return np.array(part.to_pylist(), dtype=object).reshape(shape)
    return np.asarray(part.to_numpy(zero_copy_only=False)).reshape(shape)
