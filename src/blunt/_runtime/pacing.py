"""Keeps work to a time limit where a single call could outlast it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from blunt._runtime import execution
from blunt._types import Flags

_SHARE_FOR_A_PART = 0.25  # each part is sized to take this share of the time that is left
# Work is hopeless if it looks to need this many times the time that is left. The factor is above 1
# because small parts overstate what large ones will take.
_HOPELESS = 3


def paced(count: int, first: int, most: int, *, needs_all: bool = False) -> Iterator[slice]:
    """Slices that cover `count` rows, each of at most `most` rows.

    Under a time limit the first slice has `first` rows, and later ones grow while time allows.
    `OutOfTime` is raised between slices once time is up. If the work `needs_all` the slices, it is
    raised as soon as there is no hope of finishing, which leaves the time to other work.
    """
    limits = execution.current()
    size = most if limits.deadline is None else min(first, most)
    start = 0
    while start < count:
        before = limits.seconds_left()
        yield slice(start, start + size)
        start += size
        if limits.deadline is None or start >= count:
            continue
        left = limits.seconds_left()
        affordable = size * left / max(before - left, 1e-9)  # rows, at the last part's speed
        is_typical = start > first  # the first part also pays for setting up
        is_hopeless = is_typical and count - start > _HOPELESS * affordable
        if not left or (needs_all and is_hopeless):
            raise execution.OutOfTime
        wanted = max(_SHARE_FOR_A_PART * affordable, first)
        size = int(min(wanted, 4 * size, most))


@contextmanager
def alarm() -> Iterator[Flags]:
    """An array of one flag, which another thread sets when time runs out.

    Kernels check this flag, because they cannot read the clock.
    """
    limits = execution.current()
    is_late = np.array([not limits.seconds_left()])
    is_over = threading.Event()

    def watch() -> None:
        # The clock stands still while a kernel compiles, so one wait may not be enough.
        while left := limits.seconds_left():
            if is_over.wait(min(left, threading.TIMEOUT_MAX)):
                return
        is_late[0] = True

    if limits.deadline is not None:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield is_late
    finally:
        is_over.set()
