"""One thread pool for the kernels, which obeys the user's limits and survives a fork."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LIMIT_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")


def _blas() -> Any:
    return _find_blas("scipy.linalg" in sys.modules)


@cache
def _find_blas(_with_scipy: bool) -> Any:
    """Searching takes a millisecond, so it is repeated only once SciPy has loaded its own BLAS."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _Shared:
    """What all calls in one process share. A forked child has none of its parent's threads."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="truefit")
        self.lock = threading.Lock()
        self.holders = 0  # calls that now hold BLAS to one thread
        self.limiter: Any = None
        self.blas_threads = 0  # the user's BLAS limit, while it is held


_shared = _Shared()


def _after_fork() -> None:
    global _shared
    if _shared.holders:
        _shared.limiter.restore_original_limits()
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _blas_threads() -> int:
    return min((library.num_threads for library in _blas().lib_controllers), default=os.cpu_count() or 1)


def thread_count() -> int:
    """TRUEFIT_NUM_THREADS, or else the least of the usable cores and the BLAS, OpenMP and numba limits."""
    if (chosen := os.environ.get("TRUEFIT_NUM_THREADS", "")).isdecimal():
        return max(1, int(chosen))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [int(text) for name in _LIMIT_VARIABLES if (text := os.environ.get(name, "")).isdecimal()]
    with _shared.lock:
        blas = _shared.blas_threads if _shared.holders else _blas_threads()
    return max(1, min(cores, blas, *limits))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread while our own threads call it. Overlapping holds restore it once."""
    shared = _shared
    with shared.lock:
        if shared.holders == 0:
            shared.blas_threads = _blas_threads()
            shared.limiter = _blas().limit(limits=1)
        shared.holders += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.holders -= 1
            if shared.holders == 0:
                shared.limiter.restore_original_limits()


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """[function(item) for item in items], on the pool. The caller works too, so calls may nest."""
    if len(items) < 2 or (threads := min(thread_count(), len(items))) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    tickets, failed = count(), threading.Event()

    def work() -> None:
        try:
            while (index := next(tickets)) < len(items) and not failed.is_set():
                results[index] = function(items[index])
        except BaseException:
            failed.set()
            raise

    helpers = [_shared.pool.submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def split(size: int, pieces: int, multiple: int = 1) -> list[tuple[int, int]]:
    """At most `pieces` near-equal (start, stop) runs that cover range(size), each starting at a multiple."""
    step = max(1, -(-size // (pieces * multiple))) * multiple
    return [(start, min(start + step, size)) for start in range(0, max(size, 1), step)]
