"""Lets long computations tell whoever is watching how far they have come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, float], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def report(step: str, fraction: float) -> None:
    """Say what is being done, and roughly which share of the current solve is over."""
    if (watcher := _watcher.get()) is not None:
        watcher(step, fraction)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
