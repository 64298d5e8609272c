"""Pickles and PyTorch files, read as data only.

A pickle is a program that may call whatever it names. Here each name that it may use leads to a
stand-in of ours that builds plain data or an array from bytes, and any other name is refused.
Nothing is imported: NumPy's own constructors are out of reach too, as they trust their arguments.
"""

from __future__ import annotations

import io
import math
import pickle
import re
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.types import Array
from conceptleak.io.formats.binary import BFLOAT16, widen_bfloat16
from conceptleak.io.formats.fields import Source, decoding
from conceptleak.io.formats.objects import from_object

_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "BFloat16Storage": BFLOAT16,
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
_MAX_DEPTH = 8


def read_pickle(path: Path, name: str) -> Source:
    with path.open("rb") as file, decoding(name, "a pickle"):
        content = _resolve(_load_stream(file, name), {})
        if file.read(1) == pickle.PROTO:
            raise InputError(
                f"{name} holds several pickles, one after another.\n"
                "Join the batches, and save them with one call."
            )
    return from_object(content, name)


def read_torch_archive(archive: zipfile.ZipFile, member: str, name: str) -> Source:
    folder = member.removesuffix("data.pkl")
    with decoding(name, "a PyTorch file"):
        if (
            f"{folder}byteorder" in archive.namelist()
            and archive.read(f"{folder}byteorder") == b"big"
        ):
            raise InputError(f"{name} is from a big-endian machine. Save it with numpy.savez.")
        unpickler = _DataUnpickler(io.BytesIO(archive.read(member)), name)
        content = unpickler.load()
        for key, storage in unpickler.storages.items():
            storage.fill(archive.read(f"{folder}data/{key}"))
        content = _resolve(content, {})
    return from_object(content, name)


def _load_stream(file: IO[bytes], name: str) -> Any:
    """One pickle, or PyTorch's older format: five pickles, then the bytes of each storage."""
    content = _DataUnpickler(file, name).load()
    if not isinstance(content, int) or content != _TORCH_MAGIC:
        return content
    for _ in ("protocol", "system"):
        _DataUnpickler(file, name).load()
    unpickler = _DataUnpickler(file, name)
    content = unpickler.load()
    for key in _DataUnpickler(file, name).load():
        storage = unpickler.storages[key]
        (length,) = struct.unpack("<q", file.read(8))
        storage.fill(file.read(length * storage.item_bytes))
    return content


class _Storage:
    """The bytes behind tensors. They come after the pickle that describes the tensors."""

    def __init__(self, dtype: str) -> None:
        self.is_bfloat16 = dtype == BFLOAT16
        self.values: Array = np.empty(0, dtype="<u2" if self.is_bfloat16 else dtype)
        self.item_bytes = self.values.itemsize

    def fill(self, content: bytes) -> None:
        values = np.frombuffer(content, dtype=self.values.dtype)
        self.values = widen_bfloat16(values) if self.is_bfloat16 else values


class _Tensor:
    def __init__(self, storage: _Storage, offset: int, shape: Any, strides: Any, *_: Any) -> None:
        self.layout = storage, offset, tuple(shape), tuple(strides)

    def build(self) -> Array:
        storage, offset, shape, strides = self.layout
        values = storage.values
        last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        if min(offset, *shape, *strides, 0) < 0 or (math.prod(shape) and last >= len(values)):
            raise ValueError("a tensor reaches outside its storage")
        steps = [step * values.itemsize for step in strides]
        return np.ndarray(shape, values.dtype, values, offset * values.itemsize, steps)


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[biufSUO]\d{1,6}|[Mm]8", code):
            raise ValueError(f"an array has the type {code}, which is not plain data")
        self.code, self.order = (
            "O" if code[0] == "O" else code.replace("M", "i").replace("m", "i"),
            "=",
        )

    def __setstate__(self, state: Any) -> None:
        self.order = ">" if state[1] == ">" else "<"


class _Ndarray:
    def __init__(self, *_: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state[-4:]

    def build(self, resolve: Callable[[Any], Any]) -> Any:
        shape, dtype, is_fortran, content = self.state
        if dtype.code != "O":
            return _from_buffer(content, dtype, shape, "F" if is_fortran else "C")
        cells = list(map(resolve, content))
        return np.fromiter(cells, dtype=object, count=len(cells)).reshape(shape)


def _from_buffer(content: Any, dtype: _Dtype, shape: Any, order: Any, axes: Any = None) -> Array:
    # frombuffer refuses object types, so bytes can never be taken for pointers.
    raw = content.encode("latin-1") if isinstance(content, str) else content
    values = np.frombuffer(raw, dtype=np.dtype(dtype.order + dtype.code))
    shaped: Array = values.reshape(shape, order="F" if order == "F" else "C")
    return shaped if axes is None else shaped.transpose(axes)


class _Dictionary(dict[Any, Any]):
    """Stands in for OrderedDict, whose attributes a state dictionary sets."""

    def __setstate__(self, state: Any) -> None:
        """Attributes are not data."""


def _sequence(items: Any = ()) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else []


_STAND_INS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": lambda items=(): _Dictionary(_sequence(items)),
    "collections.defaultdict": lambda *_: {},
    "builtins.list": _sequence,
    "builtins.set": _sequence,
    "builtins.dict": lambda *_: {},
    "builtins.bytes": lambda: b"",
    "_codecs.encode": lambda text, _encoding: str.encode(text, "latin-1"),
    "pathlib.PosixPath": lambda *parts: "/".join(parts).replace("//", "/"),
    "pathlib.WindowsPath": lambda *parts: "/".join(parts),
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Ndarray,
    "numpy.core.multiarray._reconstruct": _Ndarray,
    "numpy.core.multiarray.scalar": lambda dtype, raw: (
        _from_buffer(raw, dtype, (), "C")[()] if raw else ""
    ),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "torch.Size": _sequence,
    "torch.device": lambda *_: None,
    "torch._utils._rebuild_tensor": _Tensor,
    "torch._utils._rebuild_tensor_v2": _Tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
}


# The Python unpickler, as the compiled one allocates whatever size a damaged file claims.
class _DataUnpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)

    def __init__(self, file: IO[bytes], name: str) -> None:
        super().__init__(_Bounded(file), encoding="latin-1")
        self.name = name
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        qualified = f"{module.removesuffix('._local')}.{name}"
        if module == "torch" and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        if qualified == "torch.storage._load_from_bytes":
            return lambda content: _load_stream(io.BytesIO(content), self.name)
        if qualified not in _STAND_INS:
            remedy = (
                "Save the frame with to_csv or to_parquet."
                if module.startswith(("pandas", "polars"))
                else "Save only the predictions, as a dictionary of arrays or tensors."
            )
            raise InputError(
                f"{self.name} asks for {qualified[:100]}, which could run code, so it was not "
                f"loaded. Only plain data, arrays and tensors are read.\n{remedy}"
            )
        return _STAND_INS[qualified]

    def persistent_load(self, pid: Any) -> _Storage:
        _, dtype, key, *_ = pid
        if dtype not in _STORAGE_TYPES.values():
            raise ValueError("a tensor has a type that is not supported")
        return self.storages.setdefault(key, _Storage(dtype))

    def _refuse_extension(self) -> None:
        raise ValueError("it uses the extension registry")

    def _set_state(self: Any) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if not isinstance(target, _Dtype | _Ndarray | _Dictionary):
            raise ValueError("it sets the state of something that has none")
        target.__setstate__(state)

    dispatch[pickle.BUILD[0]] = _set_state
    dispatch[pickle.BYTEARRAY8[0]] = dispatch[pickle.BINBYTES8[0]]
    dispatch[pickle.EXT1[0]] = dispatch[pickle.EXT2[0]] = _refuse_extension
    dispatch[pickle.EXT4[0]] = _refuse_extension


class _Bounded:
    """A file that refuses to be asked for more bytes than it has."""

    def __init__(self, file: IO[bytes]) -> None:
        start = file.tell()
        self.size = file.seek(0, io.SEEK_END)
        file.seek(start)
        self.file, self.readline = file, file.readline

    def read(self, count: int) -> bytes:
        if count > self.size:
            raise EOFError("it ends too early")
        return self.file.read(count)


def _resolve(value: Any, done: dict[int, Any], depth: int = 0) -> Any:
    """Replace each stand-in with its array. `done` keeps shared parts from being built twice."""
    if not isinstance(value, _Tensor | _Ndarray | dict | list | tuple):
        return value
    if depth > _MAX_DEPTH:
        return None
    if id(value) not in done:
        built: Any
        if isinstance(value, _Tensor):
            built = value.build()
        elif isinstance(value, _Ndarray):
            built = value.build(lambda cell: _resolve(cell, done, depth + 1))
        elif isinstance(value, dict):
            built = {key: _resolve(item, done, depth + 1) for key, item in value.items()}
        else:
            built = type(value)(_resolve(item, done, depth + 1) for item in value)
        done[id(value)] = built
    return done[id(value)]
