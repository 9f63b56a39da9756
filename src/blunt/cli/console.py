"""Results go to stdout; progress and notes go to stderr."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from blunt import _progress

if TYPE_CHECKING:
    from blunt.tables.table import Table

_CLASSES_SHOWN = 10


def figures_of(result: object) -> dict[str, Any]:
    """A result's attributes that are not arrays, for `--json`."""
    shown = (field.name for field in dataclasses.fields(result) if field.repr)  # type: ignore[arg-type]
    return {name: _plain(getattr(result, name)) for name in shown}


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return figures_of(value)
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None  # JSON has no infinity
    return value.tolist() if hasattr(value, "tolist") else value


def show(as_json: bool, figures: dict[str, Any], summary: list[str]) -> None:
    typer.echo(json.dumps(figures, allow_nan=False, default=str) if as_json else "\n".join(summary))


def note_reading(path: Path, table: "Table") -> None:
    """Say how the file was understood. It follows the work, so a refusal stays one line."""
    sizes = [f"{size:,} of {label!r}" for label, size in table.class_sizes().items()]
    classes = ", ".join(sizes) if len(sizes) <= _CLASSES_SHOWN else f"{len(sizes):,} classes"
    shape = f"{len(table.y):,} rows ({classes}) of {table.X[:1].size:,} numbers"
    typer.echo(f"Read {path}: {shape}; {table.origin}.", err=True)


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
        task = bar.add_task("starting", total=1)
        with _progress.watched_by(
            lambda words, share: bar.update(task, description=words, completed=min(share, 0.99))
        ):
            yield
