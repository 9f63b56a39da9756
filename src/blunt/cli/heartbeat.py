"""Logs progress during long work, because some CI services end a job that stays silent."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import typer

from blunt._runtime import progress

_SECONDS_BETWEEN_LINES = 30.0


@contextmanager
def logged_progress(title: str) -> Iterator[None]:
    """Print the current step to stderr at regular times while the block runs.

    A separate thread prints the lines, so they appear even during a step that reports nothing.
    """
    started = time.monotonic()
    is_over = threading.Event()
    state = "working"

    def remember(step: str, fraction: float) -> None:
        nonlocal state
        state = f"{step or 'working'} ({min(fraction, 0.99):.0%})"

    def log() -> None:
        while not is_over.wait(_SECONDS_BETWEEN_LINES):
            elapsed = timedelta(seconds=round(time.monotonic() - started))
            with suppress(OSError):  # no one reads the log any more
                typer.echo(f"[{elapsed}] {title}: {state}", err=True)

    logger = threading.Thread(target=log, daemon=True)
    logger.start()
    try:
        with progress.watched_by(remember):
            yield
    finally:
        is_over.set()
        logger.join()
