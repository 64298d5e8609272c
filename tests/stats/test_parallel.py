import threading
from functools import partial

from joblib import Parallel, delayed
from threadpoolctl import threadpool_info, threadpool_limits

from conceptleak.stats.parallel import run_tasks


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_tasks_run_side_by_side_and_come_back_in_order():
    both_started = threading.Barrier(2, timeout=60)

    def task(value):
        both_started.wait()
        return value

    assert run_tasks([partial(task, value) for value in range(4)], "", 2) == [0, 1, 2, 3]


def test_blas_has_one_thread_in_a_task_and_its_own_number_after():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        assert all(1 in found for found in run_tasks([blas_threads] * 4, "", 2))
        assert blas_threads() == before


def test_a_worker_does_not_start_workers_of_its_own():
    def stays_on_its_thread():
        return set(run_tasks([threading.get_ident] * 4, "", -1)) == {threading.get_ident()}

    assert all(Parallel(2, prefer="threads")(delayed(stays_on_its_thread)() for _ in range(2)))
