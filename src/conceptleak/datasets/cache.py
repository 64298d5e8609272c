"""Derived tables and the experiments' steps, kept until their inputs change."""

from __future__ import annotations

import hashlib
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from conceptleak.data.errors import ConceptLeakWarning, InputError
from conceptleak.data.types import Json

_HASHED_BYTES = 2**25


def cache_folder() -> Path:
    """$CONCEPTLEAK_CACHE, or else our folder in the user's cache. It may not exist yet."""
    if chosen := os.environ.get("CONCEPTLEAK_CACHE"):
        return Path(chosen).expanduser()
    variable, usual = {
        "win32": ("LOCALAPPDATA", "AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", ".cache"))
    return Path(os.environ.get(variable) or Path.home() / usual) / "conceptleak"


def fingerprint(files: Iterable[Path], *settings: object) -> str:
    """A key for files and settings. A large file counts by its start, size and time."""
    digest = hashlib.sha256(repr(settings).encode())
    for file in files:
        try:
            status = file.stat()
            with file.open("rb") as stream:
                digest.update(stream.read(_HASHED_BYTES))
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from error
        changed = status.st_mtime_ns if status.st_size > _HASHED_BYTES else None
        digest.update(repr((file.name, status.st_size, changed)).encode())
    return digest.hexdigest()


def _table(name: str, key: str, arrays: Json | None) -> Json | None:
    return arrays


def _memorised() -> Any:
    from joblib import Memory

    return Memory(cache_folder() / "derived", verbose=0).cache(_table, ignore=["arrays"])


def recall(name: str, key: str) -> Json | None:
    """The stored arrays. What is absent or damaged has to be made again."""
    with suppress(OSError):
        table = _memorised()
        return table(name, key, None) if table.check_call_in_cache(name, key, None) else None
    return None


def store(name: str, key: str, arrays: Json) -> None:
    """Keep arrays for next time. A cache that cannot be written costs time, not the result."""
    try:
        _memorised().call(name, key, arrays)
    except OSError:
        warnings.warn(
            f"Cannot write to {cache_folder()}, so {name} will be computed again next time. "
            "Set CONCEPTLEAK_CACHE to a writable folder.",
            ConceptLeakWarning,
            stacklevel=2,
        )


def cached(name: str, key: str, build: Callable[[], Json]) -> Json:
    arrays = recall(name, key)
    if arrays is None:
        arrays = build()
        store(name, key, arrays)
    return arrays
