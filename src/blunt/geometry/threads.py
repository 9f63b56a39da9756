"""Runs kernels on all cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

_Task = TypeVar("_Task")


def run_all(work: Callable[[_Task], None], tasks: Sequence[_Task]) -> None:
    # Plain threads, because Numba's own pool is unsafe after a fork or from several threads.
    results = map(work, tasks) if len(tasks) < 2 else _pool(os.getpid()).map(work, tasks)
    for _ in results:
        pass


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child inherits no threads."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="blunt")
