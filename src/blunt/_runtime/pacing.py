"""Keeps work to a time limit where a single call could outlast it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from blunt._runtime import execution
from blunt._types import Flags

_SHARE_FOR_A_PART = 0.25  # of the time that is left
_HOPELESS = 3  # times the time that is left; small parts overstate what large ones will take


def paced(count: int, first: int, most: int, *, needs_all: bool = False) -> Iterator[slice]:
    """Parts of so many rows. Under a time limit they start at `first` rows, and grow while quick.

    Raises `OutOfTime` between parts. If the work `needs_all` of them, that is as soon as there is
    no hope of finishing, which leaves the time to other work.
    """
    allowed = execution.current()
    size = most if allowed.deadline is None else min(first, most)
    start = 0
    while start < count:
        before = allowed.seconds_left()
        yield slice(start, start + size)
        start += size
        if allowed.deadline is None or start >= count:
            continue
        left = allowed.seconds_left()
        affordable = size * left / max(before - left, 1e-9)
        is_typical = start > first  # the first part also pays for setting up
        if not left or (needs_all and is_typical and count - start > _HOPELESS * affordable):
            raise execution.OutOfTime
        size = int(min(max(_SHARE_FOR_A_PART * affordable, first), 4 * size, most))


@contextmanager
def alarm() -> Iterator[Flags]:
    """One flag, which another thread sets when time runs out. A kernel cannot read the clock."""
    allowed = execution.current()
    is_late = np.array([not allowed.seconds_left()])
    is_over = threading.Event()

    def watch() -> None:
        # The clock stands still while a kernel compiles, so one wait may not be enough.
        while left := allowed.seconds_left():
            if is_over.wait(min(left, threading.TIMEOUT_MAX)):
                return
        is_late[0] = True

    if allowed.deadline is not None:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield is_late
    finally:
        is_over.set()
