"""Lets long computations tell whoever is watching how far they have come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, float], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_latest: ContextVar[tuple[str, float]] = ContextVar("latest", default=("", 0.0))


def report(step: str, fraction: float) -> None:
    """Say what is being done, and roughly which share of the current solve is over."""
    _latest.set((step, fraction))
    if (watcher := _watcher.get()) is not None:
        watcher(step, fraction)


def detail(words: str) -> None:
    """Add to the last report."""
    if (watcher := _watcher.get()) is not None:
        step, fraction = _latest.get()
        watcher(f"{step}, {words}" if step else words, fraction)


@contextmanager
def part(title: str, done: int, parts: int) -> Iterator[None]:
    """Count what is reported inside as one of so many equal parts of the whole."""
    outer = _watcher.get()

    def scaled(step: str, fraction: float) -> None:
        if outer is not None:
            outer(f"{title}: {step}" if step else title, (done + min(fraction, 1)) / parts)

    scaled("", 0)
    with watched_by(scaled):
        yield


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    _latest.set(("", 0.0))
    try:
        yield
    finally:
        _watcher.reset(token)
