"""Pickles hold versioned plain data and name one function of ours, so that classes can move."""

from __future__ import annotations

from importlib import import_module
from typing import Any, NoReturn

from conceptleak.data.errors import InputError
from conceptleak.data.types import Json

FORMAT_VERSION = 1


def reduced(kind: str, **parts: Any) -> tuple[Any, ...]:
    """What a `__reduce__` returns. `loading/restoring.py` has a reader of `parts` for each kind."""
    return restore, (FORMAT_VERSION, kind, parts)


def restore(format_version: int, kind: str, parts: Json) -> Any:
    """Users' pickles call this by its module and name. Neither may ever change."""
    # Like any unpickling, this reaches classes of every layer.
    return import_module("conceptleak.loading.restoring").restored(format_version, kind, parts)


def refuse_state(_self: object, _state: object) -> NoReturn:
    """A `__setstate__`. Only unversioned pickles have a state, and it would be misread."""
    raise InputError(
        "This pickle is from an earlier conceptleak. Open it with conceptleak.load(path), and add "
        "trusted=True if it also holds other libraries' objects."
    )
