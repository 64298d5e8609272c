"""What a pickle gets in place of the classes and functions that it names. None runs its code."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from conceptleak.data.types import Array
from conceptleak.io import limits

BFLOAT16 = "bfloat16"
STORAGE_TYPES = {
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
    "UntypedStorage": "u1",
}
# Newer types are saved as untyped bytes, with the type's own name beside them.
_TENSOR_TYPES = {"torch.uint16": "<u2", "torch.uint32": "<u4", "torch.uint64": "<u8"}
_MAX_DEPTH = 16


class Storage:
    """The bytes behind tensors. They come after the pickle that describes the tensors."""

    def __init__(self, dtype: str) -> None:
        self.is_bfloat16 = dtype == BFLOAT16
        self.values: Array = np.empty(0, dtype="<u2" if self.is_bfloat16 else dtype)
        self.item_bytes = self.values.itemsize

    def fill(self, content: bytes) -> None:
        values = np.frombuffer(content, dtype=self.values.dtype)
        # A bfloat16 is the upper half of a float32.
        self.values = (values.astype(np.uint32) << 16).view("f4") if self.is_bfloat16 else values


class Tensor:
    def __init__(self, storage: Storage, offset: int, shape: Any, strides: Any, *more: Any) -> None:
        self.layout = storage, offset, tuple(shape), tuple(strides)
        self.type_name = next((item.qualified for item in more if is_inert_class(item)), None)
        # A lazily negated view keeps the unnegated values, and a flag.
        self.is_negated = any(isinstance(item, dict) and item.get("neg") for item in more)

    def build(self) -> Array | None:
        storage, offset, shape, strides = self.layout
        values = storage.values
        if self.type_name is not None:
            if self.type_name not in _TENSOR_TYPES:
                return None
            values = values.view(_TENSOR_TYPES[self.type_name])
        last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        if min(offset, *shape, *strides, 0) < 0 or (math.prod(shape) and last >= len(values)):
            raise ValueError("a tensor reaches outside its storage")
        steps = [step * values.itemsize for step in strides]
        tensor = np.ndarray(shape, values.dtype, values, offset * values.itemsize, steps)
        if self.is_negated:
            limits.check_shape(shape, "A tensor", values.itemsize)
            return np.asarray(-tensor)
        return tensor


class Inert:
    """Stands in for an object of any other class: it keeps its attributes, and does nothing."""

    qualified: ClassVar[str] = ""

    def __new__(cls, *_: Any, **__: Any) -> Self:
        self = super().__new__(cls)
        self.state, self.items = None, {}
        return self

    state: Any
    items: dict[Any, Any]

    def __setstate__(self, state: Any) -> None:
        self.state = state[0] if isinstance(state, tuple) and state else state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def append(self, item: Any) -> None:
        self.items[len(self.items)] = item

    def attributes(self) -> dict[Any, Any]:
        """As a dictionary. A PyTorch module's is its state dictionary, nested."""
        state = self.state if isinstance(self.state, dict) else {}
        if "_modules" not in state:
            return state | self.items
        parts = (state.get(key) for key in ("_parameters", "_buffers", "_modules"))
        return {key: value for part in parts if part for key, value in part.items()}


def inert_class(qualified: str) -> type[Inert]:
    return type("Inert", (Inert,), {"qualified": qualified})


def is_inert_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Inert)


class Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[biufSUO]\d{1,6}|[Mm]8", code):
            raise ValueError(f"an array has the type {code}, which is not plain data")
        self.code, self.order = (
            "O" if code[0] == "O" else code.replace("M", "i").replace("m", "i"),
            "=",
        )

    def __setstate__(self, state: Any) -> None:
        self.order = ">" if state[1] == ">" else "<"


class Ndarray:
    def __init__(self, *_: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state[-4:]

    def build(self, resolve_cell: Callable[[Any], Any]) -> Any:
        shape, dtype, is_fortran, content = self.state
        if dtype.code != "O":
            return from_buffer(content, dtype, shape, "F" if is_fortran else "C")
        cells = list(map(resolve_cell, content))
        return np.fromiter(cells, dtype=object, count=len(cells)).reshape(shape)


def from_buffer(content: Any, dtype: Dtype, shape: Any, order: Any, axes: Any = None) -> Array:
    # frombuffer refuses object types, so bytes can never be taken for pointers.
    raw = content.encode("latin-1") if isinstance(content, str) else content
    values = np.frombuffer(raw, dtype=np.dtype(dtype.order + dtype.code))
    shaped: Array = values.reshape(shape, order="F" if order == "F" else "C")
    return shaped if axes is None else shaped.transpose(axes)


class Dictionary(dict[Any, Any]):
    """Stands in for OrderedDict, whose attributes a state dictionary sets."""

    def __setstate__(self, state: Any) -> None:
        """Attributes are not data."""


def _sequence(items: Any = ()) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else []


def _nothing(*_: Any) -> None:
    return None


# Calls that make values which are saved beside predictions, and are never read.
_UNUSED_VALUES = (
    *(f"datetime.{name}" for name in ("date", "datetime", "time", "timedelta", "timezone")),
    *(f"builtins.{name}" for name in ("complex", "frozenset", "range", "slice")),
    "collections.Counter",
    "collections.deque",
    "decimal.Decimal",
    "torch.device",
    "torch.nn.backends.thnn._get_thnn_function_backend",
)
STAND_INS: dict[str, Any] = {
    "collections.OrderedDict": lambda items=(): Dictionary(_sequence(items)),
    "collections.defaultdict": lambda *_: {},
    "types.SimpleNamespace": lambda *_: Inert(),
    "builtins.list": _sequence,
    "builtins.set": _sequence,
    "builtins.dict": lambda *_: {},
    "builtins.bytes": lambda: b"",
    "_codecs.encode": lambda text, _encoding: str.encode(text, "latin-1"),
    "pathlib.PosixPath": lambda *parts: "/".join(parts).replace("//", "/"),
    "pathlib.WindowsPath": lambda *parts: "/".join(parts),
    "numpy.dtype": Dtype,
    "numpy.ndarray": Ndarray,
    "numpy.core.multiarray._reconstruct": Ndarray,
    "numpy.core.multiarray.scalar": lambda dtype, raw: (
        from_buffer(raw, dtype, (), "C")[()] if raw else ""
    ),
    "numpy.core.numeric._frombuffer": from_buffer,
    "copyreg._reconstructor": lambda kind, *_: kind() if is_inert_class(kind) else None,
    "torch.Size": _sequence,
    "torch._utils._rebuild_tensor": Tensor,
    "torch._utils._rebuild_tensor_v2": Tensor,
    "torch._utils._rebuild_tensor_v3": Tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
}
STAND_INS |= dict.fromkeys(_UNUSED_VALUES, _nothing)


def resolve(value: Any, done: dict[int, Any], depth: int = 0) -> Any:
    """Replace each stand-in with its array. `done` keeps shared parts from being built twice."""
    if not isinstance(value, Tensor | Ndarray | Inert | dict | list | tuple):
        return value
    if depth > _MAX_DEPTH:
        return None
    if id(value) not in done:
        built: Any
        if isinstance(value, Tensor):
            built = value.build()
        elif isinstance(value, Ndarray):
            built = value.build(lambda cell: resolve(cell, done, depth + 1))
        elif isinstance(value, Inert | dict):
            items = value.attributes() if isinstance(value, Inert) else value
            built = {key: resolve(item, done, depth + 1) for key, item in items.items()}
        else:
            built = type(value)(resolve(item, done, depth + 1) for item in value)
        done[id(value)] = built
    return done[id(value)]
