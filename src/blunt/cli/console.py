"""Results go to stdout; progress and notes go to stderr."""

import atexit
import dataclasses
import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any

import typer

import blunt
from blunt._runtime import progress
from blunt.cli.heartbeat import logged_progress

# File descriptors.
_STDOUT = 1
_STDERR = 2
# The JSON that `show` has made, which `stdout_kept_for_json` prints at the end.
_held_json: ContextVar[list[str]] = ContextVar("held_json")


def figures_of(result: object) -> dict[str, Any]:
    """The fields that a dataclass shows in its repr, as plain values for --json."""
    shown = (field.name for field in dataclasses.fields(result) if field.repr)  # type: ignore[arg-type]
    figures = {name: _plain(getattr(result, name)) for name in shown}
    if isinstance(result, blunt.Budget):  # the options that are not set are left out
        always_shown = ("radius", "norm", "scale")
        return {name: value for name, value in figures.items() if value or name in always_shown}
    return figures


def _plain(value: Any) -> Any:
    """The value in the types that JSON can hold."""
    if dataclasses.is_dataclass(value):
        return figures_of(value)
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None  # JSON has no infinity
    return value.tolist() if hasattr(value, "tolist") else value


def show(as_json: bool, figures: dict[str, Any], summary: list[str]) -> None:
    """Print a verb's result: `figures` under --json, and otherwise the lines of `summary`."""
    if as_json:
        _held_json.get().append(json.dumps(figures, allow_nan=False, default=str))
    else:
        typer.echo("\n".join(summary))


@contextmanager
def stdout_kept_for_json() -> Iterator[None]:
    """Send whatever a model or a C library prints to stderr, and print our JSON at the end."""
    held: list[str] = []
    token = _held_json.set(held)
    real_stdout = os.dup(_STDOUT)
    _divert_stdout()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(real_stdout, _STDOUT)
        os.close(real_stdout)
        _held_json.reset(token)
        # Divert stdout again at exit, when C libraries flush their buffers and a model's own exit
        # handler may print. Registering our handler last makes it run first.
        atexit.unregister(_divert_stdout)
        atexit.register(_divert_stdout)
        for text in held:
            typer.echo(text)


def _divert_stdout() -> None:
    sys.stdout.flush()
    os.dup2(_STDERR, _STDOUT)


@contextmanager
def progress_bar(title: str) -> Iterator[None]:
    """Show a progress bar on stderr, or log a line now and then if stderr is not a terminal."""
    if not sys.stderr.isatty():
        with logged_progress(title):
            yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    step = TextColumn("{task.description}", markup=False)
    columns = (TextColumn(title), BarColumn(), TimeElapsedColumn(), step)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        bar.console.show_cursor()  # Ctrl-C leaves no time to bring it back
        task = bar.add_task("starting", total=1)

        def update(words: str, share: float) -> None:
            bar.update(task, description=words, completed=min(share, 0.99))

        with progress.watched_by(update):
            yield
