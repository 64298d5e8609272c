"""Files of bare arrays: .npy, .npz and .safetensors. Headers are checked before values are read."""

from __future__ import annotations

import json
import math
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from conceptleak.data.errors import InputError
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.formats.fields import Source, decoding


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
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        limits.check_shape(shape, where)
        if not dtype.hasobject and not 0 <= math.prod(shape) * dtype.itemsize <= size:
            raise EOFError(f"its header promises the shape {shape}")

    def load() -> Array:
        if dtype.hasobject:
            raise InputError(
                f"{where} is an array of Python objects, which could run code, so it was not "
                "loaded.\nSave numbers or text, with array.astype(float) or array.astype(str); "
                "save a dictionary with numpy.savez(path, **arrays)."
            )
        limits.check_shape(shape, where, dtype.itemsize)
        with decoding(where, "a NumPy array"), opener() as file:
            values: Array = npy.read_array(file, allow_pickle=False)
        return values.astype(dtype.newbyteorder("="), copy=False)

    if dtype.names:
        records = load()
        for column in dtype.names:
            source.hold(column, records[column])
    else:
        source.add(key, shape, load)


def read_safetensors(path: Path, name: str) -> Source:
    import ml_dtypes  # noqa: F401  (it gives NumPy the type bfloat16)
    from safetensors import safe_open

    def load(key: str) -> Array:
        with decoding(f'Key "{key}" of {name}', "a tensor"), safe_open(path, "numpy") as file:
            values: Array = file.get_tensor(key)
        return values if values.dtype.isbuiltin == 1 else values.astype(np.float32)

    source = Source(name)
    with decoding(name, "a safetensors file"), safe_open(path, "numpy") as file:
        if names := (file.metadata() or {}).get("names"):
            listed = json.loads(names) if names.startswith("[") else names.split(",")
            source.hold("names", np.array(listed, dtype=str))
        for key in file.offset_keys():
            shape = tuple(file.get_slice(key).get_shape())
            limits.check_shape(shape, f'Key "{key}" of {name}', item_bytes=4)
            source.add(key, shape, partial(load, key))
    return source
