"""numba, with a cache that cannot fail and a word on the wait. Importing it is slow."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from conceptleak.data.progress import say


def dispatcher_of(function: Callable[..., Any]) -> Any:
    """Compile on first use, free of the GIL, and cached on disk wherever a folder is writable."""
    compiled = numba.njit(nogil=True)(function)
    with suppress(RuntimeError, OSError):  # numba found no folder to cache in
        compiled._cache = _ForgivingCache(function)
    return compiled


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """What numba's `cache=True` sets up, except that a cache can only ever cost a compilation."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # Damaged pickles raise errors of every kind.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        # The disk may be full or read-only, or the damage beyond undoing.
        with suppress(Exception):
            super().save_overload(*arguments)


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run, once. Loading from the cache raises no event."""

    def __init__(self) -> None:
        self._unsaid = threading.Lock()

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("conceptleak.")
        if ours and self._unsaid.acquire(blocking=False):
            say("Compiling kernels for this machine; later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        """Nothing to say: the result follows."""


event.register("numba:compile", _CompilationNotice())
