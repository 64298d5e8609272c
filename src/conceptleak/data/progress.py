"""Progress on standard error, shown only once work turns out to be long."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

_Item = TypeVar("_Item")

_QUIET_SECONDS = 2.0
_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 10.0


def is_quiet() -> bool:
    """Whether the user turned progress off with CONCEPTLEAK_QUIET=1."""
    return os.environ.get("CONCEPTLEAK_QUIET", "") not in ("", "0")


def say(message: str) -> None:
    """Tell the user what is about to take a while."""
    if not is_quiet():
        print(message, file=sys.stderr, flush=True)


def track(items: Iterable[_Item], label: str, total: int | None = None) -> Iterator[_Item]:
    """Yield `items`, counting them on one line of a terminal, or now and then in a log."""
    if is_quiet():
        yield from items
        return
    if total is None and isinstance(items, Sized):
        total = len(items)
    on_terminal = sys.stderr.isatty()
    started = time.monotonic()
    due = started + _QUIET_SECONDS
    width = 0
    try:
        for done, item in enumerate(items, start=1):
            yield item
            now = time.monotonic()
            if now < due:
                continue
            due = now + (_TERMINAL_SECONDS if on_terminal else _LOG_SECONDS)
            line = f"{label}: {done:,}" + (f" of {total:,}" if total else "")
            line += f" ({now - started:.0f} s)"
            width = max(width, len(line))
            print(line.ljust(width), end="\r" if on_terminal else "\n", file=sys.stderr, flush=True)
    finally:
        if on_terminal and width:
            print(" " * width, end="\r", file=sys.stderr, flush=True)
