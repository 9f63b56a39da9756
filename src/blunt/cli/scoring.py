"""What `blunt score` and `blunt cost` share: their flags, their inputs and their record."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import blunt
from blunt._messages import with_flags
from blunt.cli import console
from blunt.cli.loading import Loaded, ModelClasses
from blunt.cli.options import MaxFpr, OptionGroup, PosLabel, text_option
from blunt.cli.resources import Threads, TimeLimit, client_at

if TYPE_CHECKING:
    from blunt._types import Floats, Indices
    from blunt.evasion.evaluation import Evaluation
    from blunt.evasion.options import Options

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A saved model.")]
Trust = Annotated[bool, Option("--trust", help="Open the model file even if it can run code.")]
RowsFile = Annotated[
    Path | None,
    Option("--rows", metavar="OUT", help="Write every row with its status, spend and changes."),
]
By = Annotated[str | None, text_option("COLUMN", "Add the figures for each value of this column.")]

# The most that a summary shows.
EXAMPLES = 3  # example attacks
LINES_SHOWN = 12  # columns or segments in a list
_CHANGES_SHOWN = 4  # changed cells in one example


@dataclass(frozen=True)
class ScoreOptions(OptionGroup):
    """The flags that stand for the options of `robust_score` and `evasion_cost`."""

    scoring: Annotated[
        str | None,
        text_option(
            "NAME", "Use this scikit-learn score. [default: accuracy, or recall with --max-fpr]"
        ),
    ] = None
    threshold: Annotated[
        float | None, text_option("T", "Flag a row if its probability is at least this.")
    ] = None
    max_fpr: MaxFpr = None
    pos_label: PosLabel = None
    model_classes: ModelClasses = None
    model_output: Annotated[
        str | None,
        text_option(
            "KIND",
            "Say what the model returns: logits, probabilities, log-probabilities or scores.",
        ),
    ] = None
    method: Annotated[
        str,
        text_option("auto|search", "With search, the attack uses only the model's predictions."),
    ] = "auto"
    queries: Annotated[
        int,
        Option(
            help="Let the search spend about this many predictions on a row. "
            "An exact solver's limit grows with it."
        ),
    ] = 4000
    time_limit: TimeLimit = None
    n_jobs: Threads = None
    scheduler: Annotated[
        str | None, text_option("ADDRESS", "Attack the rows on this Dask cluster.")
    ] = None
    random_state: Annotated[int, Option(min=0, help="Seed the search.")] = 0

    def build(self, loaded: Loaded, *, ceiling: bool) -> "Options":
        from blunt.evasion.options import Options

        usual_scoring = "accuracy" if self.max_fpr is None else "recall"
        return Options(
            scoring=usual_scoring if self.scoring is None else self.scoring,
            sample_weight=loaded.table.weight,
            threshold=self.threshold,
            max_fpr=self.max_fpr,
            pos_label=loaded.pos_label(self.pos_label),
            output=self.model_output,  # type: ignore[arg-type]
            method=self.method,  # type: ignore[arg-type]
            queries=self.queries,
            ceiling=ceiling,
            time_limit=self.time_limit,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        )

    @contextmanager
    def connected(self, options: "Options") -> Iterator["Options"]:
        """Connect to any Dask cluster, and yield the options with its client."""
        with client_at(self.scheduler) as client:
            yield replace(options, client=client)


def check_outputs(inputs: list[Path | None], output: Path | None, rows: Path | None) -> None:
    """Refuse, before any work is done, the paths of -o and --rows that cannot be written."""
    from blunt._runtime.atomic import check_target
    from blunt.io import outcomes, writers

    given = [path for path in inputs if path is not None]
    if output is not None:
        check_target(output, writers.WRITABLE, *given)
    if rows is not None:
        check_target(rows, outcomes.WRITABLE, *given)
    if output is not None and rows is not None and output.resolve() == rows.resolve():
        raise ValueError(f"--output and --rows both name {rows}; give two files")


def record_of_inputs(
    files: dict[str, Path | None], loaded: Loaded, options: "Options"
) -> dict[str, Any]:
    """The keys of --json that tell an auditor which files and options were used.

    Call this before the attack. `files` has the path for each role, such as "model".
    """
    from blunt.io.record import fingerprint

    reading = loaded.reading
    files = files | {"labels": Path(reading.labels) if reading.labels else None}
    settings = {
        name: value
        for name, value in vars(options).items()
        if name not in ("sample_weight", "client")
    }
    settings["model_classes"] = getattr(loaded.model.model, "blunt_class_names", None)
    return {
        "files": {
            role: fingerprint(path, loaded.source if role == "data" else None)
            for role, path in files.items()
            if path is not None
        },
        "rows": len(loaded.table.y),
        "features": None if loaded.table.is_array else loaded.table.X.columns,
        "weighted_by": loaded.table.weight_column,
        "options": settings | reading.given(),
    }


def record_after_attack(budget: "blunt.Budget") -> dict[str, Any]:
    """The keys of --json for the budget that the attack used, and for the libraries' versions."""
    from blunt.io.record import versions

    return {"budget": console.figures_of(budget), "versions": versions()}


def print_notes(loaded: Loaded, found: "Evaluation") -> None:
    """Print the notes on the input that are still waiting, and then those of the attack."""
    loaded.notes += [with_flags(note) for note in found.own_notes]
    loaded.print_notes()


def threshold_in_words(threshold: float | None) -> str:
    return "its own threshold" if threshold is None else f"threshold {threshold:.6g}"


def weighting_in_words(loaded: Loaded) -> list[str]:
    """A line that says how the rows are weighted, or no line if they are not."""
    name = loaded.table.weight_column
    if name is None:
        return []
    return [f"Rows are weighted by {name!r}, so scores and shares are of its total, not of rows."]


def examples(loaded: Loaded, found: "Evaluation", rows: "Indices", points: "Floats") -> list[str]:
    """For each of the `rows`, a line that says how its attack in `points` changes it."""
    from blunt.evasion.changes import changes_in_words

    table = loaded.table
    changes = changes_in_words(found.target.budget, rows, points, most=_CHANGES_SHOWN)
    return [
        f"  row {table.source[row]} ({table.y[row]}): {changed}"
        for row, changed in zip(rows, changes, strict=True)
    ]


def aligned(rows: list[list[str]]) -> list[str]:
    """Lay out a table as lines, with the first column aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *cells in rows:
        figures = [cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)]
        lines.append("  " + "  ".join([name.ljust(widths[0]), *figures]))
    return lines


def printable(name: str, longest: int = 30) -> str:
    """Text from the user's file, made to fit on one line and cut to `longest` characters."""
    text = "".join(char if char.isprintable() else " " for char in name)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def figure(value: float | None, form: str = ".4f") -> str:
    """Format a number, or give a dash if it is None or NaN."""
    return "-" if value is None or math.isnan(value) else format(value, form)
