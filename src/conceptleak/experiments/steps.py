"""Steps whose results are kept on disk, so that runs share work and resume."""

from __future__ import annotations

import hashlib
import inspect
import json
import time
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import joblib
import numpy as np

from conceptleak.data.progress import say
from conceptleak.data.types import Array, Json
from conceptleak.io.atomic import replacing

FORMAT_VERSION = 1
_MANIFEST = "manifest"
_ARRAY = "__array__"

_LIBRARY = Path(__file__).parents[1]
_TRAINING = ("data", "datasets", "nn", "training")
# What shows results, or asks for them. No step's value comes from there, but from its own modules.
_SHOWING = ("cli", "experiments", "report")

Step: TypeAlias = Callable[..., Json]
_Step = TypeVar("_Step", bound=Step)
_TRAINING_STEPS: set[Step] = set()


@dataclass(frozen=True)
class Finished:
    """What a step returned, and the processor time that it took when it was computed."""

    value: Json
    cpu_seconds: float


def trains_only(step: _Step) -> _Step:
    """Mark a step that only trains networks. It stays cached when the audit changes."""
    _TRAINING_STEPS.add(step)
    return step


def locate(folder: Path, step: Step, arguments: Mapping[str, Any]) -> Path:
    """The step's file. It changes with the arguments' content, and with the code that it runs."""
    identity = (FORMAT_VERSION, _code(step), dict(arguments))
    return folder / f"{step.__name__.strip('_')}-{joblib.hash(identity, coerce_mmap=True)}.npz"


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


def compute(step: Step, arguments: Mapping[str, Any]) -> Finished:
    started = time.process_time()
    value = step(**arguments)
    return Finished(value, time.process_time() - started)


def store(path: Path, finished: Finished) -> Finished:
    """Write a result, and return it as a later run will read it (tuples become lists)."""
    arrays: dict[str, Any] = {}

    def set_aside(value: object) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A step returns plain data and arrays, not {type(value).__name__}.")
        if value.dtype.hasobject:
            raise TypeError("A step returns no array of objects, which would be pickled.")
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {_ARRAY: name}

    manifest = json.dumps(
        {
            "format_version": FORMAT_VERSION,
            "cpu_seconds": finished.cpu_seconds,
            "value": finished.value,
        },
        default=set_aside,
    )
    arrays[_MANIFEST] = np.frombuffer(manifest.encode("ascii"), dtype=np.uint8)
    with replacing(path) as scratch:
        np.savez(scratch, **arrays)
    return _assemble(arrays)


def recall(path: Path) -> Finished | None:
    """A stored result, or None where there is none that can be read."""
    if not path.exists():
        return None
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return _assemble(archive)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        say(f"{path} is damaged, so its step runs again.")
        return None


def _assemble(arrays: Mapping[str, Array]) -> Finished:
    manifest = json.loads(
        arrays[_MANIFEST].tobytes(),
        object_hook=lambda found: arrays[found[_ARRAY]] if _ARRAY in found else found,
    )
    return Finished(manifest["value"], manifest["cpu_seconds"])
