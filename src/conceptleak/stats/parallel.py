"""Runs tasks through joblib so that the results do not depend on where they ran."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from conceptleak.data.progress import track

_Result = TypeVar("_Result")


@cache
def _controller() -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small task does."""
    return ThreadpoolController()


class _SerialBlas:
    """Some libraries have one limit for the process, which the last thread to leave lifts.

    Others have one for each thread, so every thread sets its own as well.
    """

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
            with _controller().limit(limits=1, user_api="blas"):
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
    if n_jobs == -1 and get_active_backend()[0].nesting_level:
        n_jobs = 1  # This is already a worker, and its peers have the other cores.
    workers = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
    # threadpoolctl may ignore a process-wide limit that a worker thread asks for.
    with serial_blas():
        return list(track(workers(delayed(_run)(task) for task in tasks), label, len(tasks)))


def _run(task: Callable[[], _Result]) -> _Result:
    with serial_blas():
        return task()
