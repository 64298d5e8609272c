"""Errors and warnings that are meant for users."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Input that cannot be used. The message names the place, the cause and the remedy."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message gives the install line."""


class ConceptLeakWarning(UserWarning):
    """Something that could change how a result should be read."""


@dataclass(frozen=True)
class Notice:
    """A warning that travels with data or a result. `code` is stable; `message` is for people."""

    code: str
    message: str


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported ({error}).\n"
            f'Install it with: pip install "conceptleak[{extra}]" '
            f'(from a checkout: pip install ".[{extra}]")'
        ) from error


def quoted(names: Iterable[object], most: int = 6) -> str:
    """List names for a message, and cut a long list short."""
    texts = [f'"{name}"' for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
