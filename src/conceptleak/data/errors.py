"""Errors and warnings that are meant for users."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Literal, TypeAlias

Question: TypeAlias = Literal["reliance", "leakage", "meaning"]
EVERY_QUESTION: tuple[Question, ...] = ("reliance", "leakage", "meaning")


class InputError(ValueError):
    """Input that cannot be used. The message names the place, the cause and the remedy.

    >>> import conceptleak as cl
    >>> try:
    ...     cl.ConceptData.from_arrays([[float("nan")]], names=["edema"])
    ... except cl.InputError as error:
    ...     print(error)
    scores, row index 0, column "edema": found NaN (1 in all).
    Drop those rows, or compute their scores again.
    """


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message gives the install line."""


class ConceptLeakWarning(UserWarning):
    """Something that could change how a result should be read.

    >>> import warnings
    >>> import conceptleak as cl
    >>> with warnings.catch_warnings(action="error", category=cl.ConceptLeakWarning):
    ...     data = cl.ConceptData.from_arrays([[2.0]])  # Any such warning would now stop this.
    """


@dataclass(frozen=True)
class Gap:
    """Why a question cannot be answered, and what would help."""

    reason: str
    remedy: str | None = None


@dataclass(frozen=True)
class Notice:
    """A doubt that travels with data or a result. `code` is stable; `message` is for people.

    Attributes:
        refuses: only the user can settle it, so an audit stops with the message, which says how.
        leaves_open: the questions whose figures it touches. An audit leaves them unanswered.
        may_hide: the questions in which it can hide a finding, but never make one. A finding
            stands, and nothing is cleared. With none of the three, it is a note: it cannot change
            a verdict, a gate or a leading figure.
    """

    code: str
    message: str
    refuses: bool = False
    leaves_open: tuple[Question, ...] = ()
    may_hide: tuple[Question, ...] = ()


def without(notices: Iterable[Notice], *codes: str) -> tuple[Notice, ...]:
    """Drop the doubts about an input that is being read anew."""
    return tuple(notice for notice in notices if notice.code not in codes)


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
