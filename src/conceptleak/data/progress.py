"""Progress on standard error, shown only once work turns out to be long.

A thread repeats the newest line while any work is open, so that one long step is never silent.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

_Item = TypeVar("_Item")

_QUIET_SECONDS = 2.0
_TERMINAL_SECONDS = 0.2
# With a tick and a busy machine's delays on top, a log stays silent for under 5 s.
_LOG_SECONDS = 3.5
_TICK_SECONDS = 0.2


def is_quiet() -> bool:
    """Whether the user turned progress off with CONCEPTLEAK_QUIET=1."""
    return os.environ.get("CONCEPTLEAK_QUIET", "") not in ("", "0")


@dataclass(eq=False)
class _Work:
    label: str
    total: int | None = None
    done: int | None = None
    started: float = field(default_factory=time.monotonic)

    def line(self, now: float) -> str:
        count = "" if self.done is None else f": {self.done:,}"
        count += f" of {self.total:,}" if self.total else ""
        return f"{self.label}{count} ({now - self.started:.0f} s)"


class _Display:
    """The open work, oldest first, and the one line that reports on it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._open: list[_Work] = []
        self._due = 0.0
        self._width = 0
        self._is_beating = False

    @contextmanager
    def showing(self, work: _Work) -> Iterator[None]:
        with self.lock:
            if not self._open:
                self._due = work.started + _QUIET_SECONDS
            self._open.append(work)
            if not self._is_beating:
                self._is_beating = True
                threading.Thread(
                    target=self._beat, name="conceptleak-progress", daemon=True
                ).start()
        try:
            yield
        finally:
            with self.lock:
                self._open.remove(work)
                if not self._open:
                    self.erase()

    def _beat(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self.lock:
                if not self._open:
                    self._is_beating = False
                    return
                self.refresh()

    def refresh(self) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        with self.lock:
            # Work that has only just begun would flicker past, so the work around it speaks.
            settled = [work for work in self._open if now - work.started >= _QUIET_SECONDS / 4]
            if now < self._due or not settled:
                return
            line, on_terminal = settled[-1].line(now), _is_terminal()
            self._due = now + (_TERMINAL_SECONDS if on_terminal else _LOG_SECONDS)
            if on_terminal:
                self._width = max(self._width, len(line))
            _write(line.ljust(self._width) + ("\r" if on_terminal else "\n"))

    def erase(self) -> None:
        if self._width:
            _write(" " * self._width + "\r")
            self._width = 0

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Keep the line out of other output, even while a pager holds that up."""
        with self.lock:
            self.erase()
            yield
            if _is_terminal():
                self._due = max(self._due, time.monotonic() + _QUIET_SECONDS)


class _SharedStream:
    """Standard output or error, whose writes first clear the line of progress."""

    def __init__(self, stream: Any) -> None:
        self.unshared = stream

    def write(self, text: str) -> Any:
        with _display.giving_way():
            return self.unshared.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unshared, name)


def _is_terminal() -> bool:
    with suppress(AttributeError, ValueError):
        return sys.stderr.isatty()
    return False


def _write(text: str) -> None:
    """Progress that cannot be shown must not end the work."""
    stream = getattr(sys.stderr, "unshared", sys.stderr)
    with suppress(AttributeError, OSError, ValueError):
        stream.write(text)
        stream.flush()


def _start_afresh() -> None:
    """A forked child has none of its parent's threads, and must not wait for their lock."""
    global _display
    _display = _Display()


_display = _Display()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def say(message: str) -> None:
    """Tell the user what is about to take a while."""
    if not is_quiet():
        with _display.giving_way():
            _write(message + "\n")


@contextmanager
def working(label: str) -> Iterator[None]:
    """Show `label` and the time so far, whenever nothing inside has more to say."""
    if is_quiet():
        yield
        return
    with _display.showing(_Work(label)):
        yield


@contextmanager
def whole_command(label: str) -> Iterator[None]:
    """`working`, for code that also prints. It takes over the process's two streams."""
    streams: list[Any] = [stream and _SharedStream(stream) for stream in (sys.stdout, sys.stderr)]
    with redirect_stdout(streams[0]), redirect_stderr(streams[1]), working(label):
        yield


def track(items: Iterable[_Item], label: str, total: int | None = None) -> Iterator[_Item]:
    """Yield `items`, counting them on one line of a terminal, or now and then in a log."""
    if is_quiet():
        yield from items
        return
    work = _Work(label, len(items) if total is None and isinstance(items, Sized) else total, 0)
    with _display.showing(work):
        for done, item in enumerate(items, start=1):
            yield item
            work.done = done
            _display.refresh()
