"""The decorator for compiled kernels."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from conceptleak.data.progress import say

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use, free of the GIL, and cached on disk wherever a folder is writable."""
    try:
        compiled = numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # numba found no folder to cache in
        compiled = numba.njit(nogil=True)(function)
    return cast(_Function, compiled)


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
