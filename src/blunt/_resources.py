"""What a call may use: time, threads, memory, a cluster or a device."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from blunt._checks import is_number, non_negative

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


class OutOfTime(Exception):
    """For a solver to catch, and answer with what it has proved so far."""


@dataclass
class Resources:
    deadline: float | None = None
    threads: int | None = None
    memory: float | None = None
    client: Any = None
    device: Any = None
    ran_out: bool = False
    tile_bytes: float | None = None  # what the memory leaves for keeping tiles
    mapped: bool = False  # the rows are in a file, and are not to be copied


_current: ContextVar[Resources | None] = ContextVar("resources", default=None)


def current() -> Resources:
    return _current.get() or Resources()


def check_time() -> None:
    allowed = current()
    if allowed.deadline is not None and time.monotonic() >= allowed.deadline:
        allowed.ran_out = True
        raise OutOfTime


@contextmanager
def using(
    time_limit: float | None = None,
    n_jobs: int | None = None,
    max_memory: float | str | None = None,
    client: Any = None,
    device: Any = None,
) -> Iterator[Resources]:
    """Check a user's options, and apply them to all that is run inside."""
    if client is not None and not all(hasattr(client, name) for name in ("scatter", "submit")):
        raise ValueError(f"client must be a dask.distributed.Client; got {client!r}")
    if client is not None and device is not None:
        raise ValueError("the scan runs on a cluster or on a device, not on both; leave one out")
    allowed = Resources(
        None if time_limit is None else time.monotonic() + non_negative("time_limit", time_limit),
        None if n_jobs is None else _threads(n_jobs),
        None if max_memory is None else _bytes(max_memory),
        client,
        None if device is None else _torch_device(device),
    )
    token = _current.set(allowed)
    try:
        yield allowed
    finally:
        _current.reset(token)


def _threads(n_jobs: int) -> int:
    if not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of threads, or -1 for all; got {n_jobs!r}")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(n_jobs) if n_jobs > 0 else max(1, (cores or 1) + 1 + int(n_jobs))


def _bytes(size: Any) -> float:
    if is_number(size):
        return non_negative("max_memory", size)
    found = re.fullmatch(r"(\d+\.?\d*) *([kmgt]i?|)b?", str(size).strip().lower())
    if found is None:
        raise ValueError(f"max_memory must be a number of bytes, or such as '2GB'; got {size!r}")
    return float(found[1]) * _UNITS[found[2]]


def _torch_device(name: Any) -> Any:
    try:
        import torch
    except ImportError:
        raise ValueError("a device needs a package: pip install torch") from None
    try:
        torch.zeros(1, dtype=torch.float64, device=name).cpu()
    except (AssertionError, NotImplementedError, RuntimeError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"torch cannot use the device {name!r} ({reason}); leave it out") from None
    return torch.device(name)
