"""Runs kernels on as many cores as are allowed."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from blunt._runtime import execution

_Task = TypeVar("_Task")
# Enough work to pay for handing it to a thread. No result depends on it.
_VALUES_PER_TASK = 2**20


def run_all(work: Callable[[_Task], None], tasks: Sequence[_Task]) -> None:
    """Call `work` on every task, on this thread and as many more as the current limits allow."""
    # Plain threads, because Numba's own pool is unsafe after a fork or from several threads.
    threads = execution.current().thread_count
    waiting = iter(tasks)
    helpers = [
        _pool(os.getpid(), threads - 1).submit(_drain, work, waiting)
        for _ in range(min(threads, len(tasks)) - 1)
    ]
    try:
        _drain(work, waiting)
    finally:
        list(waiting)  # after an error or Ctrl-C, the helpers find nothing left
        for helper in helpers:
            if not helper.cancel():  # it has started, so wait for it and raise what it raised
                helper.result()


def in_parts(work: Callable[[slice], None], rows: int, width: int) -> None:
    """Call `work`, on threads, for slices that cover `rows` rows of `width` values each."""
    step = _VALUES_PER_TASK // (width + 1) + 1
    run_all(work, [slice(start, start + step) for start in range(0, rows, step)])


def _drain(work: Callable[[_Task], None], waiting: Iterator[_Task]) -> None:
    for task in waiting:
        work(task)


@cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """A pool of threads. The process id is in the cache's key, as a forked child has no threads."""
    return ThreadPoolExecutor(size, thread_name_prefix="blunt")
