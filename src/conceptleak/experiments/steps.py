"""What a cached step depends on: its arguments, and the code that it runs."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import joblib

_LIBRARY = Path(__file__).parents[1]
_TRAINING = ("data", "datasets", "nn", "training")
# What shows results, or asks for them. No step's value comes from there, but from its own modules.
_SHOWING = ("cli", "experiments", "report")

Step: TypeAlias = Callable[..., Any]
_Step = TypeVar("_Step", bound=Step)
_TRAINING_STEPS: set[Step] = set()


def trains_only(step: _Step) -> _Step:
    """Mark a step that only trains networks. It stays cached when the audit changes."""
    _TRAINING_STEPS.add(step)
    return step


def key(step: Step, arguments: Mapping[str, Any]) -> str:
    return str(joblib.hash((_code(step), dict(arguments)), coerce_mmap=True))


@cache
def _code(step: Step) -> tuple[str, ...]:
    """Read once: a file that is edited during a run no longer matches the code that runs."""
    library = training_code() if step in _TRAINING_STEPS else _digest(_LIBRARY, _SHOWING)
    # The step's own module, and those of the experiments that it takes names from.
    modules = {inspect.getmodule(value) for value in (step, *step.__globals__.values())}
    sources = (
        inspect.getsource(module)
        for module in modules
        if module and module.__name__.startswith((step.__module__, __package__))
    )
    return (step.__qualname__, library, *sorted(sources))


def training_code() -> str:
    """A hash of all the code that a trained network depends on."""
    return "".join(_digest(_LIBRARY / package)[:6] for package in _TRAINING)


@cache
def _digest(folder: Path, skipped: tuple[str, ...] = ()) -> str:
    files = sorted(folder.rglob("*.py"))
    kept = (file for file in files if file.relative_to(folder).parts[0] not in skipped)
    return hashlib.sha256(b"".join(file.read_bytes() for file in kept)).hexdigest()
