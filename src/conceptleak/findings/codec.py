"""Dataclasses to plain JSON data and back, driven by their type hints.

The hints may use dataclasses, `list`, `tuple`, `dict` with text keys, unions, `Literal`, `Count`,
the plain JSON types, `Any`, and the arrays `Ints` and `Floats`. A `float` must be finite. A field
with a default may be missing, so a file from before that field still opens.

msgspec cannot serve here: it builds a dataclass without calling `__new__`, which a finding needs
because it is also a dict.
"""

from __future__ import annotations

import math
import types
from collections.abc import Mapping
from dataclasses import MISSING, Field, field, fields, is_dataclass
from functools import cache
from typing import (
    Annotated,
    Any,
    Literal,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.types import Floats, Ints, Json

Count: TypeAlias = Annotated[int, "0 or more"]
# A class or an id, as JSON holds it.
Label: TypeAlias = str | int | float | bool

_Decoded = TypeVar("_Decoded")
_PLAIN = (str, int, float, bool, type(None))
_DEEPEST = 32


class MisfitError(InputError):
    """A value that its type does not admit. `found` is `dataclasses.MISSING` for an absent one."""

    def __init__(self, place: str, found: Any, expected: Any) -> None:
        self.place, self.found, self.expected = place, found, expected
        fault = "is missing" if found is MISSING else f"cannot be {_shortened(found)}"
        super().__init__(f"{place or 'its content'} {fault}")


def _shortened(value: Any) -> str:
    if isinstance(value, list | dict) and value:
        return "this list" if isinstance(value, list) else "this object"
    return repr(value)[:40]


def omitted_if_none() -> Any:
    """A field whose key is left out of the plain data while it holds None."""
    return field(default=None, metadata={"omitted_if_none": True})


def unstored(default: Any = None) -> Any:
    """A field that lives in memory only, such as the rows that a result came from."""
    return field(default=default, compare=False, repr=False, metadata={"unstored": True})


@cache
def _stored_fields(kind: type) -> tuple[Field[Any], ...]:
    return tuple(part for part in fields(kind) if "unstored" not in part.metadata)


def stored_values(instance: Any) -> Json:
    """A dataclass's stored fields by name, with their values as they are."""
    kind: type = type(instance)
    return {
        part.name: value
        for part in _stored_fields(kind)
        if (value := getattr(instance, part.name)) is not None
        or "omitted_if_none" not in part.metadata
    }


def encode(value: Any) -> Any:
    """A copy as plain data, ready for `json.dumps`."""
    if type(value) in _PLAIN:
        return value
    if is_dataclass(value):
        value = stored_values(value)
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) in _PLAIN else encode(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def decode(content: Any, kind: type[_Decoded], place: str = "") -> _Decoded:
    """The inverse of `encode`. Keys that `kind` lacks are ignored: a later release added them.

    Raises:
        MisfitError: at the first value that its type does not admit.
    """
    decoded: _Decoded = _decode(content, kind, place)
    return decoded


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def _decode(value: Any, hint: Any, place: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return _checked_json(value, place, _DEEPEST)
    if hint in (Ints, Floats):
        return _decode_array(value, hint, place)
    if origin in (Union, types.UnionType):
        return _decode_union(value, hint, place)
    if isinstance(value, Mapping) and is_dataclass(hint) and isinstance(hint, type):
        return _decode_fields(value, hint, place)
    if isinstance(value, Mapping) and origin in (dict, Mapping):
        return {key: _decode(item, arguments[1], f"{place}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple) and origin in (list, tuple):
        is_fixed = origin is tuple and ... not in arguments
        hints = arguments if is_fixed else arguments[:1] * len(value)
        if len(hints) == len(value):
            items = enumerate(zip(value, hints, strict=True))
            return origin(_decode(*pair, f"{place}[{index}]") for index, pair in items)
    elif _fits(value, hint):
        return value
    raise MisfitError(place, value, hint)


def _decode_fields(content: Mapping[str, Any], kind: type, place: str) -> Any:
    values = {}
    for part in _stored_fields(kind):
        hint, inner = _hints(kind)[part.name], f"{place}.{part.name}".lstrip(".")
        if part.name in content:
            values[part.name] = _decode(content[part.name], hint, inner)
        elif part.default is MISSING and part.default_factory is MISSING:
            raise MisfitError(inner, MISSING, hint)
    return kind(**values)


def _decode_union(value: Any, hint: Any, place: str) -> Any:
    deepest = MisfitError(place, value, hint)
    for option in get_args(hint):
        try:
            return _decode(value, option, place)
        except MisfitError as misfit:
            deepest = max(deepest, misfit, key=lambda error: len(error.place))
    raise deepest


def _decode_array(value: Any, hint: Any, place: str) -> Any:
    try:
        array = np.asarray(value)
    except ValueError:
        raise MisfitError(place, value, hint) from None
    is_numeric = array.size == 0 or array.dtype.kind in ("i" if hint == Ints else "if")
    if not (array.ndim and is_numeric and np.isfinite(array).all()):
        raise MisfitError(place, value, hint)
    return array.astype(np.intp if hint == Ints else np.float64)


def _fits(value: Any, hint: Any) -> bool:
    if hint is float:
        return type(value) in (int, float) and abs(value) <= np.finfo(np.float64).max.item()
    if hint == Count:
        return type(value) is int and value >= 0
    if get_origin(hint) is Literal:
        return any(type(value) is type(option) and value == option for option in get_args(hint))
    return type(value) is hint


def _checked_json(value: Any, place: str, depth: int) -> Any:
    """Free-form data, shallow enough to copy and print without running out of stack."""
    if isinstance(value, Mapping | list | tuple):
        if not depth:
            raise MisfitError(place, value, Any)
        for item in value.values() if isinstance(value, Mapping) else value:
            _checked_json(item, place, depth - 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise MisfitError(place, value, Any)
    return value
