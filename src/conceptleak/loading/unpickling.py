"""Reading a pickle of any release, without building any class of ours that it names.

Each object of ours is read as a `Pickled`: a name and a state. Copying the content then puts
today's objects in their places, however deep they lie.
"""

from __future__ import annotations

import bz2
import copy
import gzip
import io
import lzma
import math
import pickle
import zlib
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.io.formats import stand_ins
from conceptleak.io.formats.pickles import _DataUnpickler
from conceptleak.loading.unversioned import is_migrated, pickled, stand_in, untrusted

# How a pickle starts, and each of joblib's compressions.
_OPENERS: dict[bytes, Callable[[bytes], bytes]] = {
    pickle.PROTO: bytes,
    b"cco": bytes,  # protocols 0 and 1
    b"\x78": zlib.decompress,
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x5d\x00": lzma.decompress,
}
_JOBLIB_ARRAY = "NumpyArrayWrapper"


def is_pickle(content: bytes) -> bool:
    return any(content.startswith(start) for start in _OPENERS)


def unpickled(content: bytes, name: str, *, trusted: bool) -> Any:
    try:
        opener = next(opener for start, opener in _OPENERS.items() if content.startswith(start))
        stream = io.BytesIO(plain := opener(content))
        if b"conceptleak" not in plain:
            raise InputError(
                "it holds no model or result.\n"
                "Open predictions with conceptleak.read, and other data with pickle itself."
            )
        if trusted:
            return copy.deepcopy(_TrustingUnpickler(stream).load())
        return copy.deepcopy(_with_arrays(_WaryUnpickler(stream, "it").load(), {}))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except ImportError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(
            f"Damaged file {name}, or not a saved model or audit: {error}.\nRestore it from a copy."
        ) from error


class _WaryUnpickler(_DataUnpickler):
    """Builds plain data and arrays alone."""

    def find_class(self, module: str, name: str) -> Any:
        if module in ("datetime", "decimal"):  # the reader of predictions drops these
            raise untrusted(f"{module}.{name}")
        if (module, name) == ("numpy", "dtype"):
            return _Dtype
        if module.partition(".")[0] == "conceptleak":
            return stand_in(f"{module}.{name}")
        return super().find_class(module, name)

    def _refusal(self, qualified: str, remedy: str) -> InputError:
        return untrusted(qualified)


class _Dtype(stand_ins.Dtype):
    """Keeps dates, which the reader of predictions takes for numbers."""

    def __init__(self, code: str, *_: Any) -> None:
        super().__init__(code)
        self.is_time = code in ("M8", "m8") and code

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        if self.is_time:
            unit, steps, *_ = state[8][1]
            self.code = f"{self.is_time}[{steps}{unit.decode()}]"


def _with_arrays(value: Any, done: dict[int, Any]) -> Any:
    """The same content, with real arrays for their stand-ins. `done` keeps shared parts shared."""
    if id(value) in done:
        return done[id(value)]
    built: Any = value
    if stand_ins.is_inert_class(value):
        built = pickled(value.qualified, None)
    elif isinstance(value, stand_ins.Inert):
        built = done[id(value)] = pickled(value.qualified, None)
        built.state = _with_arrays(value.state, done)
    elif isinstance(value, stand_ins.Tensor):
        built = value.build()
    elif isinstance(value, stand_ins.Ndarray):
        built = value.build(lambda cell: _with_arrays(cell, done))
    elif isinstance(value, dict):
        built = {key: _with_arrays(item, done) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        built = type(value)(_with_arrays(item, done) for item in value)
    done[id(value)] = built
    return built


class _TrustingUnpickler(pickle._Unpickler):
    """Builds all that `joblib.load` would, but for our own classes."""

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.file = file

    def find_class(self, module: str, name: str) -> Any:
        qualified = f"{module}.{name}"
        return stand_in(qualified) if is_migrated(qualified) else super().find_class(module, name)

    def _set_state(self: Any) -> None:
        """joblib writes an array's bytes into the stream, after an object that describes them."""
        pickle._Unpickler.dispatch[pickle.BUILD[0]](self)
        if type(about := self.stack[-1]).__name__ != _JOBLIB_ARRAY:
            return
        if about.dtype.hasobject:
            self.stack[-1] = _TrustingUnpickler(self.file).load()
            return
        if about.safe_get_numpy_array_alignment_bytes() is not None:
            self.file.read(self.file.read(1)[0])
        content = self.file.read(math.prod(about.shape) * about.dtype.itemsize)
        self.stack[-1] = np.frombuffer(content, about.dtype).reshape(about.shape, order=about.order)

    dispatch[pickle.BUILD[0]] = _set_state
