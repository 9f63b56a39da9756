"""Sends work to a Dask cluster: a large object once, and then many small tasks about it."""

import contextlib
import math
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from importlib import metadata
from itertools import pairwise
from typing import Any, TypeVar

from blunt._runtime import execution, progress
from blunt.errors import ConvergenceError

ATTEMPTS = 5  # chosen by hand, to outlast a few lost workers

_Subject = TypeVar("_Subject")
_Task = TypeVar("_Task")
_Answer = TypeVar("_Answer")


class Cluster:
    """The workers of one call. They drop what was sent to them once this object is collected."""

    def __init__(self, client: Any) -> None:
        await_worker(client)
        self._client = client
        self._version = metadata.version("blunt")
        self._threads = max(sum(client.nthreads().values()), 1)
        self._sent: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def shares(self, count: int, least: int, per_thread: int = 1) -> list[slice]:
        """Divide `count` items into even slices, at most `per_thread` for each worker thread.

        No slice has fewer than `least` items, unless it is the only one.
        """
        parts = max(min(per_thread * self._threads, count // least), 1)
        ends = [count * part // parts for part in range(parts + 1)]
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def map(
        self, work: Callable[[_Subject, _Task], _Answer], subject: _Subject, tasks: Sequence[_Task]
    ) -> list[_Answer]:
        """The results of `work(subject, task)` for each task, in order.

        The subject is sent once, and a worker's threads share its copy. Lost work is tried again.
        """
        from distributed import KilledWorker

        client = self._client
        for _ in range(ATTEMPTS):
            sent = self._send(subject)
            seconds = execution.current().seconds_left()
            futures = [
                client.submit(
                    _on_worker, work, sent, _Sealed(task), seconds, self._version, pure=False
                )
                for task in tasks
            ]
            try:
                return [future.result() for future in futures]
            except (CancelledError, KilledWorker) as error:
                failure = error
            finally:
                client.cancel([future for future in futures if not future.done()])
            # Dask reruns a lost task but cannot restore lost data, so the subject is sent again.
            del self._sent[subject]
            await_worker(client)
        raise ConvergenceError(
            f"the cluster lost some work {ATTEMPTS} times ({failure!r}); see its workers' logs"
        )

    def _send(self, subject: Any) -> Any:
        """The future of the subject on the cluster. The subject is sent if it is not yet there."""
        if subject not in self._sent:
            try:
                self._sent[subject] = self._client.scatter([_Sealed(subject)], hash=False)[0]
            except TypeError:
                raise ValueError(
                    "the model cannot be pickled, so it cannot be sent; score it without a cluster"
                ) from None
        return self._sent[subject]


class _Sealed:
    """Keeps Dask from looking inside a value for tasks or keys of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _on_worker(
    work: Callable[[Any, Any], Any], subject: _Sealed, task: _Sealed, seconds: float, version: str
) -> Any:
    """Run one task on a worker, on one thread and for at most `seconds`."""
    require_version("newest worker", metadata.version("blunt"), version)
    limits = execution.Execution(threads=1)  # the worker has its own threads
    with limits.limited(None if seconds == math.inf else seconds).applied():
        return work(subject.value, task.value)


def await_worker(client: Any) -> None:
    """Wait until the cluster has a worker, and check the version of blunt on all its machines."""
    require_version("scheduler", _scheduler_version(client))
    # An adaptive cluster starts a worker only once it has a task, so we give it a trivial one.
    first = client.submit(int, pure=False)
    try:
        while not first.done():
            execution.check_time()
            progress.detail("waiting for a worker")
            with contextlib.suppress(TimeoutError, CancelledError):
                first.exception(timeout=0.25)
    finally:
        first.cancel()
    for address, found in client.run(metadata.version, "blunt", on_error="return").items():
        if not isinstance(found, OSError):  # that worker has just left
            require_version(f"worker {address}", found)


def _scheduler_version(client: Any) -> Any:
    """The version of blunt on the scheduler, or None if it is not installed there."""
    try:
        return client.run_on_scheduler(metadata.version, "blunt")
    except metadata.PackageNotFoundError:
        return None


def require_version(who: str, found: Any, wanted: str | None = None) -> None:
    """Raise unless `found` is the `wanted` version of blunt, which by default is this one.

    Anything but a string for `found` means that blunt is not installed there.
    """
    wanted = wanted or metadata.version("blunt")
    if found != wanted:
        has = f"blunt {found}" if isinstance(found, str) else "no blunt"
        raise ValueError(f"the cluster's {who} has {has}; install blunt {wanted} there")
