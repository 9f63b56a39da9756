"""What a call may use: time, threads, memory, a cluster or a device."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

from blunt._checks import is_number, non_negative
from blunt._runtime.clock import clock
from blunt.errors import ConvergenceError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


class OutOfTime(ConvergenceError):
    """The deadline has passed. A solver catches this, and answers with what it has proved."""

    def __init__(self, words: str = "time ran out before there was an answer; allow more") -> None:
        super().__init__(words)


@dataclass(frozen=True)
class Execution:
    """One call's limits. `applied` puts them in force, and `current` finds them."""

    deadline: float | None = None  # on `clock`
    threads: int | None = None
    memory: float | None = None  # bytes that are free for keeping tiles
    client: Any = None  # a Dask client, for scans of pairs
    cluster: Any = None  # a `Cluster`, for attacks on a model
    device: Any = None  # a torch device, for scans of pairs
    # The deadlines that passed before their work was over. Every `Execution` that is made from this
    # one shares the list.
    _missed: list[float] = field(default_factory=list, compare=False)

    @classmethod
    def of(
        cls,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        max_memory: float | str | None = None,
        client: Any = None,
        device: Any = None,
    ) -> Self:
        """The limits for a user's options.

        The time limit counts from now. The deadline of an enclosing call still holds.
        """
        if client is not None and not all(hasattr(client, name) for name in ("scatter", "submit")):
            raise ValueError(f"client must be a dask.distributed.Client; got {client!r}")
        if client is not None and device is not None:
            raise ValueError(
                "the scan runs on a cluster or on a device, not on both; leave one out"
            )
        outer = current()
        execution = cls(
            deadline=outer.deadline,
            threads=None if n_jobs is None else _threads(n_jobs),
            memory=None if max_memory is None else _bytes(max_memory),
            client=client,
            device=None if device is None else _torch_device(device),
            _missed=outer._missed,
        )
        return execution.limited(time_limit)

    def limited(self, time_limit: float | None) -> Self:
        """These limits, with the deadline at most `time_limit` seconds from now."""
        if time_limit is None:
            return self
        deadline = clock.now() + non_negative("time_limit", time_limit)
        if self.deadline is not None and self.deadline < deadline:
            return self
        return replace(self, deadline=deadline)

    @property
    def finished(self) -> bool:
        """Whether all work under these limits, and under any made from them, ended in time."""
        return not self._missed

    @property
    def thread_count(self) -> int:
        import numba

        return self.threads or int(numba.config.NUMBA_NUM_THREADS)

    def hurried(self, share: float) -> Self:
        """These limits, with only this share of the time that is left."""
        if self.deadline is None:
            return self
        return replace(self, deadline=self.deadline - (1 - share) * self.seconds_left())

    def reserving(self, seconds: float) -> Self:
        """These limits, with the deadline `seconds` earlier, to leave time for later work."""
        return self if self.deadline is None else replace(self, deadline=self.deadline - seconds)

    def seconds_left(self) -> float:
        return math.inf if self.deadline is None else max(self.deadline - clock.now(), 0.0)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Make these the `current` limits inside the block, and record a missed deadline."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            if self.deadline is not None and not self.seconds_left():
                self._missed.append(self.deadline)


_current: ContextVar[Execution | None] = ContextVar("execution", default=None)


def current() -> Execution:
    """The limits that are in force. Outside any `applied` block, there are no limits."""
    return _current.get() or Execution()


def check_time() -> None:
    """Raise `OutOfTime` if the current deadline has passed."""
    deadline = current().deadline
    if deadline is not None and clock.now() >= deadline:
        raise OutOfTime


def _threads(n_jobs: int) -> int:
    """The number of threads for `n_jobs`. As in joblib, -1 is all cores and -2 all but one."""
    if not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of threads, or -1 for all; got {n_jobs!r}")
    if n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) + 1 + int(n_jobs))


def _bytes(size: Any) -> float:
    """The bytes in a size, which is a number or a string such as "2GB" or "512 MiB"."""
    if is_number(size):
        return non_negative("max_memory", size)
    found = re.fullmatch(r"(\d+\.?\d*) *([kmgt]i?|)b?", str(size).strip().lower())
    if found is None:
        raise ValueError(f"max_memory must be a number of bytes, or such as '2GB'; got {size!r}")
    return float(found[1]) * _UNITS[found[2]]


def _torch_device(name: Any) -> Any:
    """The torch device of this name, once it has been seen to hold a float64."""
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
