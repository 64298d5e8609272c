"""Files of bare arrays: .npy, .npz and .safetensors."""

from __future__ import annotations

import json
import math
import struct
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from conceptleak.data.errors import InputError
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.formats.fields import Source, decoding

BFLOAT16 = "bfloat16"

_BYTES_AT_ONCE = 2**22
_SAFETENSORS_TYPES = {
    "BOOL": "?",
    "BF16": "<u2",
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}


def read_npy(path: Path, name: str) -> Source:
    source = Source(name, "array")
    _add_npy(source, Path(name).stem, lambda: path.open("rb"), path.stat().st_size, name)
    return source


def read_npz(archive: zipfile.ZipFile, name: str) -> Source:
    source = Source(name)
    for member in archive.infolist():
        if member.filename.endswith(".npy") and not member.filename.startswith("__MACOSX"):
            key = member.filename.removesuffix(".npy")
            opener = partial(archive.open, member)
            _add_npy(source, key, opener, member.file_size, f'Key "{key}" of {name}')
    return source


def _add_npy(
    source: Source, key: str, opener: Callable[[], IO[bytes]], size: int, where: str
) -> None:
    with decoding(where, "a NumPy array"), opener() as file:
        shape, is_fortran, dtype = _read_header(file)
        limits.check_shape(shape, where)
        if not dtype.hasobject:
            _check_whole(shape, dtype, size - file.tell())

    def load() -> Array:
        if dtype.hasobject:
            raise InputError(
                f"{where} is an array of Python objects, which could run code, so it was not "
                "loaded.\nSave numbers or text, with array.astype(float) or array.astype(str); "
                "save a dictionary with numpy.savez(path, **arrays)."
            )
        with decoding(where, "a NumPy array"), opener() as file:
            _read_header(file)
            values = _read_values(file, shape, dtype, where)
        return values.reshape(shape, order="F" if is_fortran else "C")

    if dtype.hasobject and source.noun == "array":  # in an archive, only a key that is needed
        load()
    if dtype.names and len(shape) == 1 and not dtype.hasobject:
        records = load()
        for column in dtype.names:
            source.hold(column, records[column])
    else:
        source.add(key, shape, load)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    read = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, is_fortran, dtype = read(file)
    if min(shape, default=0) < 0:
        raise ValueError("a length is negative")
    return shape, is_fortran, dtype


def _check_whole(shape: tuple[int, ...], dtype: np.dtype[Any], n_bytes: int) -> None:
    if math.prod(shape) * dtype.itemsize > n_bytes:
        raise EOFError(f"its header promises the shape {shape}")


def _read_values(
    file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], where: str
) -> Array:
    """Read block by block into the type that will be kept, so that no second copy is made.

    True concepts are often saved as int64 or floats. A matrix stays int8 while its values allow.
    """
    count = math.prod(shape)
    limits.check_shape(shape, where, dtype.itemsize)
    full = np.dtype(np.float32) if dtype.str[1:] == "f2" else dtype.newbyteorder("=")
    is_narrow = len(shape) > 1 and dtype.kind in "iuf" and dtype.itemsize > 1
    values = np.empty(count, dtype=np.int8 if is_narrow else full)
    step = max(1, _BYTES_AT_ONCE // max(1, dtype.itemsize))
    for start in range(0, count, step):
        length = min(step, count - start)
        block = np.frombuffer(file.read(length * dtype.itemsize), dtype=dtype, count=length)
        if is_narrow and not ((block == 0) | (np.abs(block) == 1)).all():
            narrow, values, is_narrow = values[:start], np.empty(count, dtype=full), False
            values[:start] = narrow
            del narrow
        values[start : start + length] = block
    return values


def widen_bfloat16(bits: Array) -> Array:
    """NumPy has no bfloat16, but each is the upper half of a float32."""
    wide = bits.astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


def read_safetensors(path: Path, name: str) -> Source:
    """The format is a JSON header and raw bytes. Its own NumPy reader lacks bfloat16."""
    source, size = Source(name), path.stat().st_size
    with path.open("rb") as file, decoding(name, "a safetensors file"):
        (length,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(min(length, size)))
        names = (header.pop("__metadata__", None) or {}).get("names")
        if names:
            listed = json.loads(names) if names.startswith("[") else names.split(",")
            source.hold("names", np.array(listed, dtype=str))
        for key, entry in header.items():
            shape = tuple(map(int, entry["shape"]))
            start, end = (8 + length + int(offset) for offset in entry["data_offsets"])
            if end > size or min(shape, default=0) < 0:
                raise EOFError(f'"{key}" ends after the file does')
            where = f'Key "{key}" of {name}'
            limits.check_shape(shape, where)
            load = partial(_read_tensor, path, start, end, shape, entry["dtype"], where)
            source.add(key, shape, load)
    return source


def _read_tensor(
    path: Path, start: int, end: int, shape: tuple[int, ...], code: str, where: str
) -> Array:
    if str(code) not in _SAFETENSORS_TYPES:
        raise InputError(f"{where} has the type {code}. Save it as float32.")
    with path.open("rb") as file, decoding(where, "a tensor"):
        dtype = np.dtype(_SAFETENSORS_TYPES[code])
        _check_whole(shape, dtype, end - start)
        file.seek(start)
        values = _read_values(file, shape, dtype, where)
    return (widen_bfloat16(values) if code == "BF16" else values).reshape(shape)
