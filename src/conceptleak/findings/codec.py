"""Findings to plain JSON data, and back through pydantic, which checks it by their type hints.

Nothing is converted: 1 is no `bool`, "1" is no `int`, and a `float` must be finite. A field with a
default may be missing, so a file from before that field still opens.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import Annotated, Any, TypeAlias, TypeVar, dataclass_transform

import numpy as np
from annotated_types import Ge

from conceptleak.data.errors import InputError
from conceptleak.data.types import Json

Count: TypeAlias = Annotated[int, Ge(0)]
# A class or an id, as JSON holds it.
Label: TypeAlias = str | int | float | bool

_Decoded = TypeVar("_Decoded")
_PLAIN = (str, int, float, bool, type(None))
_DEEPEST = 32


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Finding:
    """Each subclass is a frozen dataclass, built by keyword, that the codec can store."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, repr=False)(cls)

    def __repr__(self) -> str:
        parts = (f"{name}={value!r}" for name, value in stored_values(self).items())
        return f"{type(self).__name__}({', '.join(parts)})"

    def to_dict(self) -> Json:
        """A copy as plain data, ready for `json.dumps`."""
        content: Json = encode(self)
        return content


def omitted_if_none() -> Any:
    """A field whose key is left out of the plain data while it holds None."""
    return field(default=None, metadata={"omitted_if_none": True})


def stored_values(instance: Any) -> Json:
    """A dataclass's stored fields by name, with their values as they are."""
    return {
        part.name: value
        for part in fields(instance)
        if (value := getattr(instance, part.name)) is not None
        or "omitted_if_none" not in part.metadata
    }


def encode(value: Any) -> Any:
    """A copy as plain data, ready for `json.dumps`."""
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
        InputError: at the first value that its type does not admit, such as `paths[2].bits`.
    """
    from pydantic_core import ValidationError

    hint: Any = kind
    try:
        decoded: _Decoded = _validator(hint).validate_python([content])[0]
    except ValidationError as invalid:
        raise _misfit(invalid.errors(include_url=False), content, place) from None
    return decoded


@cache
def _validator(kind: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter  # slow to import, and only reading needs it
    from pydantic_core import SchemaValidator

    # A plain dataclass takes its configuration only from a type around it.
    adapter = TypeAdapter(list[kind], config=ConfigDict(allow_inf_nan=False))
    return SchemaValidator(_tightened(adapter.core_schema))


def _tightened(schema: Any) -> Any:
    """Strict about single values only: pydantic's strict mode takes no dict for a dataclass."""
    if isinstance(schema, list):
        return [_tightened(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") in ("bool", "int", "float", "str"):
        return schema | {"strict": True, "allow_inf_nan": False}
    if schema.get("type") == "any":
        return {"type": "function-plain", "function": {"type": "no-info", "function": _free_form}}
    return {key: _tightened(part) for key, part in schema.items()}


def _free_form(value: Any, depth: int = _DEEPEST) -> Any:
    """Any data that is finite, and shallow enough to copy without running out of stack."""
    if not depth or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _free_form(item, depth - 1)
    return value


def _misfit(errors: Sequence[Any], content: Any, start: str) -> InputError:
    """The deepest fault: each option of a union gives one, and that says the most."""
    error = max(errors, key=lambda error: len(_steps(error, content)))
    if isinstance(own := error.get("ctx", {}).get("error"), InputError):
        return own
    steps = (f"[{step}]" if type(step) is int else f".{step}" for step in _steps(error, content))
    place, found = "".join([start, *steps]).lstrip(".") or "its content", error["input"]
    if error["type"] == "missing":
        return InputError(f"{place} is missing")
    if found and isinstance(found, list | dict):
        return InputError(f"{place} cannot be this {'list' if type(found) is list else 'object'}")
    return InputError(f"{place} cannot be {repr(found)[:40]}")


def _steps(error: Any, content: Any) -> list[str | int]:
    """The keys and indices that lead to a fault, without the names of unions' options."""
    steps = []
    for step in error["loc"][1:]:
        if step in (range(len(content)) if isinstance(content, list | tuple) else ()) or (
            isinstance(content, Mapping) and step in content
        ):
            steps.append(step)
            content = content[step]
    return [*steps, error["loc"][-1]] if error["type"] == "missing" else steps
