"""Steps whose results are kept on disk, so that runs share work and resume."""

from __future__ import annotations

import inspect
import json
import time
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import joblib
import numpy as np

from conceptleak.data.progress import say
from conceptleak.data.types import Array, Json
from conceptleak.data.version import __version__
from conceptleak.io.atomic import replacing

FORMAT_VERSION = 1
_MANIFEST = "manifest"
_ARRAY = "__array__"

Step: TypeAlias = Callable[..., Json]


@dataclass(frozen=True)
class Finished:
    """What a step returned, and the processor time that it took when it was computed."""

    value: Json
    cpu_seconds: float


def locate(folder: Path, step: Step, arguments: Mapping[str, Any]) -> Path:
    """The step's file. It changes with the arguments' content, the step's code and our version."""
    identity = (FORMAT_VERSION, __version__, _source(step), dict(arguments))
    return folder / f"{step.__name__.strip('_')}-{joblib.hash(identity, coerce_mmap=True)}.npz"


@cache
def _source(step: Step) -> str:
    """Read once: a file that is edited during a run no longer matches the code that runs."""
    return inspect.getsource(step)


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
        np.savez(scratch, allow_pickle=False, **arrays)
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
