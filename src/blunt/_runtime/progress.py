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
    """Report the last step again, with these words added."""
    if (watcher := _watcher.get()) is not None:
        step, fraction = _latest.get()
        watcher(f"{step}, {words}" if step else words, fraction)


@contextmanager
def part(title: str, done: int, parts: int) -> Iterator[None]:
    """Count the reports inside the block as one of `parts` equal parts, after `done` others."""
    outer = _watcher.get()

    def scaled(step: str, fraction: float) -> None:
        if outer is not None:
            outer(f"{title}: {step}" if step else title, (done + min(fraction, 1)) / parts)

    scaled("", 0)
    with watched_by(scaled):
        yield


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Send the reports that are made inside the block to this watcher."""
    token = _watcher.set(watcher)
    _latest.set(("", 0.0))
    try:
        yield
    finally:
        _watcher.reset(token)
