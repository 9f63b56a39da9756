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
    """The workers of one call. They forget what was sent to them when this object goes."""

    def __init__(self, client: Any) -> None:
        await_worker(client)
        self._client = client
        self._version = metadata.version("blunt")
        self._threads = max(sum(client.nthreads().values()), 1)
        self._sent: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def shares(self, count: int, least: int, per_thread: int = 1) -> list[slice]:
        """So many items in even parts for the workers' threads, none smaller than `least`."""
        parts = max(min(per_thread * self._threads, count // least), 1)
        ends = [count * part // parts for part in range(parts + 1)]
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def map(
        self, work: Callable[[_Subject, _Task], _Answer], subject: _Subject, tasks: Sequence[_Task]
    ) -> list[_Answer]:
        """`work(subject, task)` for each task. A worker's threads share its copy of the subject."""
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
            del self._sent[subject]  # Dask reruns a lost task, but cannot bring back what was sent
            await_worker(client)
        raise ConvergenceError(
            f"the cluster lost some work {ATTEMPTS} times ({failure!r}); see its workers' logs"
        )

    def _send(self, subject: Any) -> Any:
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
    require_version("newest worker", metadata.version("blunt"), version)
    limits = execution.Execution(threads=1)  # the worker has its own threads
    with limits.limited(None if seconds == math.inf else seconds).applied():
        return work(subject.value, task.value)


def await_worker(client: Any) -> None:
    """An adaptive cluster starts a worker only once it has a task."""
    require_version("scheduler", _answer(client.run_on_scheduler, metadata.version, "blunt"))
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


def _answer(ask: Any, *question: Any) -> Any:
    try:
        return ask(*question)
    except metadata.PackageNotFoundError as error:
        return error


def require_version(who: str, found: Any, wanted: str | None = None) -> None:
    if found != (wanted := wanted or metadata.version("blunt")):
        has = f"blunt {found}" if isinstance(found, str) else "no blunt"
        raise ValueError(f"the cluster's {who} has {has}; install blunt {wanted} there")
