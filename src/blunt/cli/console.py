"""Results go to stdout; progress and notes go to stderr."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

import blunt
from blunt._runtime import progress


def figures_of(result: object) -> dict[str, Any]:
    """A result's attributes that are not arrays, for `--json`."""
    shown = (field.name for field in dataclasses.fields(result) if field.repr)  # type: ignore[arg-type]
    figures = {name: _plain(getattr(result, name)) for name in shown}
    if isinstance(result, blunt.Budget):  # its limits appear only if they are set
        return {k: v for k, v in figures.items() if v or k in ("radius", "norm", "scale")}
    return figures


def _plain(value: Any) -> Any:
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
    typer.echo(json.dumps(figures, allow_nan=False, default=str) if as_json else "\n".join(summary))


@contextmanager
def progress_bar(title: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    step = TextColumn("{task.description}", markup=False)
    columns = (TextColumn(title), BarColumn(), TimeElapsedColumn(), step)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        bar.console.show_cursor()  # Ctrl-C leaves no time to bring it back
        task = bar.add_task("starting", total=1)
        with progress.watched_by(
            lambda words, share: bar.update(task, description=words, completed=min(share, 0.99))
        ):
            yield
