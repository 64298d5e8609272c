"""Pickles and PyTorch files, read as data only.

A pickle is a program that may call whatever it names. Here each function that it may call leads to
a stand-in of ours that builds plain data or an array from bytes, and any other call is refused. An
object of another class becomes a dictionary of its attributes. Nothing is imported: NumPy's own
constructors are out of reach too, as they trust their arguments.
"""

from __future__ import annotations

import io
import math
import pickle
import struct
import zipfile
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.io.formats.fields import Source, decoding
from conceptleak.io.formats.objects import from_object
from conceptleak.io.formats.stand_ins import (
    STAND_INS,
    STORAGE_TYPES,
    Dictionary,
    Dtype,
    Inert,
    Ndarray,
    Storage,
    from_buffer,
    inert_class,
    is_inert_class,
    resolve,
)

_JOBLIB_ARRAY = "joblib.numpy_pickle.NumpyArrayWrapper"
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C


def read_pickle(path: Path, name: str) -> Source:
    with path.open("rb") as file, decoding(name, "a pickle"):
        content = _load_stream(file, name)
        plain = resolve(content, {})
        if file.read(1) == pickle.PROTO:
            raise InputError(
                f"{name} holds several pickles, one after another.\n"
                "Join the batches, and save them with one call."
            )
    return _as_source(content, plain, name)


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
        plain = resolve(content, {})
    return _as_source(content, plain, name)


def _as_source(content: Any, plain: Any, name: str) -> Source:
    source = from_object(plain, name)
    state = content.state if isinstance(content, Inert) else None
    if isinstance(state, dict) and state.keys() & {"_modules", "n_features_in_"}:
        source.model_class = content.qualified
    return source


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


# The Python unpickler, as the compiled one allocates whatever size a damaged file claims.
class _DataUnpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.file = _Bounded(file)
        super().__init__(self.file, encoding="latin-1")
        self.name = name
        self.storages: dict[str, Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        qualified = f"{module.removesuffix('._local')}.{name}"
        qualified = qualified.replace("copy_reg.", "copyreg.")
        if module in ("torch", "torch.storage") and name in STORAGE_TYPES:
            return STORAGE_TYPES[name]
        if qualified == "torch.storage._load_from_bytes":
            return lambda content: _load_stream(io.BytesIO(content), self.name)
        if module.startswith(("pandas", "polars")):
            raise self._refusal(qualified, "Save the frame with to_csv or to_parquet.")
        return STAND_INS.get(qualified) or inert_class(qualified)

    def _refusal(self, qualified: str, remedy: str) -> InputError:
        return InputError(
            f"{self.name} asks for {qualified[:100]}, which could run code, so it was not "
            f"loaded. Only plain data, arrays and tensors are read.\n{remedy}"
        )

    def _check_call(self, function: Any) -> None:
        if is_inert_class(function):
            remedy = "Save a dictionary of arrays or tensors, such as a head's state_dict()."
            raise self._refusal(function.qualified, remedy)

    def _call(self: Any) -> None:
        arguments = self.stack.pop()
        self._check_call(self.stack[-1])
        self.stack[-1] = self.stack[-1](*arguments)

    def _instantiate(self: Any, kind: Any, arguments: Any) -> None:
        """The oldest protocols' way to call."""
        self._check_call(kind)
        self.append(kind(*arguments))

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "module":  # PyTorch's older format keeps a class's source beside it
            return pid[1]
        _, dtype, key, *_ = pid
        if dtype not in STORAGE_TYPES.values():
            raise ValueError("a tensor has a type that is not supported")
        return self.storages.setdefault(key, Storage(dtype))

    def _refuse_extension(self) -> None:
        raise ValueError("it uses the extension registry")

    def _set_state(self: Any) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if not isinstance(target, Dtype | Ndarray | Dictionary | Inert):
            raise ValueError("it sets the state of something that has none")
        target.__setstate__(state)
        if isinstance(target, Inert) and target.qualified == _JOBLIB_ARRAY:
            self.stack[-1] = self._read_joblib_array(state)

    def _read_joblib_array(self, about: dict[str, Any]) -> Any:
        """joblib writes an array's bytes into the stream, after an object that describes them."""
        dtype, shape = about["dtype"], about["shape"]
        if dtype.code == "O":
            return _DataUnpickler(self.file.file, self.name).load()
        if about.get("numpy_array_alignment_bytes") is not None:
            self.file.read(self.file.read(1)[0])
        content = self.file.read(math.prod(shape) * np.dtype(dtype.code).itemsize)
        return from_buffer(content, dtype, shape, about["order"])

    dispatch[pickle.REDUCE[0]] = _call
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
        if not 0 <= count <= self.size:
            raise EOFError("it ends too early")
        return self.file.read(count)
