"""Progress on standard error, shown only once work turns out to be long.

A terminal gets rich's bar. A log gets a line now and then, so that one long step is never silent.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

_Item = TypeVar("_Item")

_QUIET_SECONDS = 2.0
# With a tick and a busy machine's delays on top, a log stays silent for under 5 s.
_LOG_SECONDS = 3.5
_TICK_SECONDS = 0.2
# Progress that cannot be shown must not end the work.
_UNFAILING = suppress(AttributeError, OSError, ValueError)


def _is_quiet() -> bool:
    """Whether the user turned progress off with CONCEPTLEAK_QUIET=1."""
    return os.environ.get("CONCEPTLEAK_QUIET", "") not in ("", "0")


@dataclass(eq=False)
class _Work:
    label: str
    total: int | None = None
    done: int | None = None
    started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        count = "" if self.done is None else f": {self.done:,}"
        count += f" of {self.total:,}" if self.total else ""
        return f"{self.label}{count} ({time.monotonic() - self.started:.0f} s)"


class _Display:
    """The open work, oldest first, and the thread that reports on it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._open: list[_Work] = []
        self._ended = threading.Event()
        self._due = 0.0
        self._bar: Any = None

    @contextmanager
    def showing(self, work: _Work) -> Iterator[None]:
        with self._lock:
            if not self._open and not _is_quiet():
                self._due, self._ended = work.started + _QUIET_SECONDS, threading.Event()
                threading.Thread(target=self._beat, args=[self._ended], daemon=True).start()
            self._open.append(work)
        try:
            yield
        finally:
            with self._lock:
                self._open.remove(work)
                if not self._open:
                    self._ended.set()
                    self._erase()

    def _beat(self, ended: threading.Event) -> None:
        with _UNFAILING:
            while not ended.wait(_TICK_SECONDS):
                with self._lock:
                    # Work that has just begun would flicker past, so the work around it speaks.
                    now = time.monotonic()
                    settled = [one for one in self._open if now - one.started > _QUIET_SECONDS / 4]
                    if settled and now >= self._due:
                        self._show(settled[-1])

    def _show(self, work: _Work) -> None:
        if not _stderr().isatty():
            self._due = time.monotonic() + _LOG_SECONDS
            print(work, file=_stderr(), flush=True)
            return
        self._bar = self._bar or _new_bar()
        self._bar.tasks[0].total = work.total
        self._bar.update(0, description=str(work), completed=work.done or 0, refresh=True)
        self._bar.start()

    def _erase(self) -> None:
        if self._bar:
            with _UNFAILING:
                self._bar.stop()
            self._bar, self._due = None, time.monotonic() + _QUIET_SECONDS

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Keep the bar out of other output, even while a pager holds that up."""
        with self._lock:
            self._erase()
            yield


def _new_bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        console=Console(file=_stderr()),
        auto_refresh=False,
        transient=True,
        # rich would send the command's standard output to the terminal, even if it is piped.
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("")
    return bar


class _SharedStream:
    """Standard output or error, whose writes first clear the bar."""

    def __init__(self, stream: Any) -> None:
        self.unshared = stream

    def write(self, text: str) -> Any:
        with _display().giving_way():
            return self.unshared.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unshared, name)


def _stderr() -> Any:
    return getattr(sys.stderr, "unshared", sys.stderr)


_display = cache(_Display)
if hasattr(os, "register_at_fork"):
    # A forked child has none of its parent's threads, and must not wait for their lock.
    os.register_at_fork(after_in_child=_display.cache_clear)


def say(message: str) -> None:
    """Tell the user what is about to take a while."""
    if not _is_quiet():
        with _display().giving_way(), _UNFAILING:
            _stderr().write(message + "\n")
            _stderr().flush()


@contextmanager
def working(label: str) -> Iterator[None]:
    """Show `label` and the time so far, whenever nothing inside has more to say."""
    with _display().showing(_Work(label)):
        yield


@contextmanager
def whole_command(label: str) -> Iterator[None]:
    """`working`, for code that also prints. It takes over the process's two streams."""
    streams: list[Any] = [stream and _SharedStream(stream) for stream in (sys.stdout, sys.stderr)]
    with redirect_stdout(streams[0]), redirect_stderr(streams[1]), working(label):
        yield


def track(items: Iterable[_Item], label: str, total: int | None = None) -> Iterator[_Item]:
    """Yield `items`, counting them on a terminal's bar, or now and then in a log."""
    work = _Work(label, len(items) if total is None and isinstance(items, Sized) else total, 0)
    with _display().showing(work):
        for done, item in enumerate(items, start=1):
            yield item
            work.done = done
