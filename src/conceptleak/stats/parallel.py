"""Runs tasks through joblib so that the results do not depend on where they ran."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from conceptleak.data.progress import track

_Result = TypeVar("_Result")


@cache
def _controller() -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small task does."""
    return ThreadpoolController()


class _SerialBlas:
    """The limit is process-wide, so the last thread to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.close()


# Threaded BLAS would compete with our own workers, and sums in an order that varies with its size.
serial_blas = _SerialBlas()


def run_tasks(
    tasks: Sequence[Callable[[], _Result]], label: str, n_jobs: int | None
) -> list[_Result]:
    """The tasks' results in order: from threads, or the backend of `joblib.parallel_config`."""
    workers = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
    return list(track(workers(delayed(_run)(task) for task in tasks), label, len(tasks)))


def _run(task: Callable[[], _Result]) -> _Result:
    with serial_blas():
        return task()
