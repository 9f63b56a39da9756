"""Turns a file and flags into rows and a budget, with notes on how they were understood."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import blunt
from blunt._messages import flag_for
from blunt.budgets.budget import names_in
from blunt.cli.budgets import BudgetOptions
from blunt.cli.options import FileOptions, text_option

if TYPE_CHECKING:
    from blunt.budgets.fitted import FittedBudget
    from blunt.data.dataset import Dataset
    from blunt.io.source import Source
    from blunt.io.table import Table

_CLASSES_SHOWN = 10


ModelClasses = Annotated[
    str | None,
    text_option("A,B", "Give the labels of the model's classes 0, 1, ..., in that order."),
]
# Chooses the norm and the scale for a data set, as `reporting.study.usual_measure` does.
Measure = Callable[["Dataset"], dict[str, Any]]


@dataclass
class Loaded:
    """A verb's input: the rows of the file, and the budget that the flags describe."""

    table: "Table"
    budget: "blunt.Budget"  # with columns named as the table names them
    reading: FileOptions
    notes: list[str]  # the lines for stderr that have not been printed yet
    rounds_moves: bool  # as in `FittedBudget`
    source: "Source"
    model: Any  # the model, made ready to score these rows, or None
    for_model: Callable[[Any], "Loaded"]  # loads the same file and flags for another model

    def budgets_at(self, radii: list[float]) -> list["blunt.Budget"]:
        """The budget at each of these radii."""
        from blunt.budgets.budget import resized

        return [resized(self.budget, radius) for radius in radii]

    @property
    def ignored(self) -> list[Any]:
        """The columns that are not features, whether the reader or the budget left them out."""
        return [*self.table.ignored, *names_in(self.budget, "ignore")]

    def pos_label(self, given: str | None) -> str | None:
        return pos_label(given, self.reading)

    def print_notes(self) -> None:
        """Print the notes to stderr and forget them, so that none is printed twice."""
        while self.notes:
            typer.echo(self.notes.pop(0), err=True)


def open_model(path: Path, trust: bool, classes: str | None) -> Any:
    """Load a saved model. `classes` is the text of --model-classes."""
    from blunt.io.table import split_list

    names = None if classes is None else split_list(classes)
    return blunt.load_model(path, trust=trust, classes=names)


def load(
    file: Path,
    reading: FileOptions,
    budget_flags: BudgetOptions,
    radius: str | None,
    *,
    sized: bool = True,
    about_floor: bool = False,
    unsized_measure: Measure | None = None,
    model: Any = None,
    in_effect: Callable[["FittedBudget"], "blunt.Budget"] | None = None,
) -> Loaded:
    """Read the file, and build the budget from the flags.

    Args:
        file: The data file.
        reading: The flags that say how to read it.
        budget_flags: The flags of the budget.
        radius: The text of --budget, if that was given.
        sized: Whether to refuse a budget without a radius. Otherwise its radius is 0.
        about_floor: Whether to add the warnings that matter only to a floor.
        unsized_measure: If no radius is given, this chooses the norm and the scale, except where
            the flags set them.
        model: A model that will be scored. The rows are then read as it expects them.
        in_effect: For a verb that adds choices of its own to the budget, this returns the budget
            that the notes should describe.
    """
    from blunt.budgets.fitting import fit_budget
    from blunt.io.files import opened, read_table

    options = budget_flags.merged(radius)
    if sized and "radius" not in options:
        raise ValueError("say how far a row may move, with --budget or in a --budget-file")
    needs_linf = options.keys() & {"increase_only", "decrease_only", "relative"}
    if unsized_measure is not None and needs_linf:
        # `Budget` checks these options against the norm, before `unsized_measure` can choose one.
        options.setdefault("norm", "l2" if "radius" in options else "linf")
    given_budget = blunt.Budget(**{"radius": 0, **options})
    if reading.ignore is None and given_budget.ignore:
        # The file's reader must leave out the columns that the budget file ignores.
        quoted = [_quoted(name) for name in names_in(given_budget, "ignore")]
        reading = replace(reading, ignore=",".join(quoted))
    source = opened(file)
    as_read = read_table(file, replace(reading.build(), for_model=model is not None), source)

    def for_model(model: Any) -> Loaded:
        """Fit the rows and the budget to this model, or to no model if it is None."""
        table = as_read
        if model is not None:
            from blunt.io.for_model import read_for

            model, table = read_for(model, table)
        budget = _with_the_tables_names(given_budget, table, reading)
        if unsized_measure is not None and "radius" not in options:
            data = _fitted(budget, table, for_model=model is not None).data
            budget = _with_usual_measure(budget, unsized_measure(data), options)
        if model is None:
            changes: list[str] = []
            fitted = fit_budget(budget, table.X, table.y, table.weight)
        else:
            table, fitted, changes = _conformed(model, table, budget)
            budget = fitted.given
        if in_effect is not None:
            fitted = fit_budget(in_effect(fitted), table.X, table.y, table.weight)
        notes = [what_was_read(file, table), *changes]
        notes += _notes_on_budget(fitted, table, about_floor=about_floor)
        return Loaded(
            table=table,
            budget=budget,
            reading=reading,
            notes=notes,
            rounds_moves=fitted.rounds_moves,
            source=source,
            model=model,
            for_model=for_model,
        )

    loaded = for_model(model)
    # On a terminal, print the notes at once. Elsewhere they wait until the verb has succeeded, so
    # that a failure prints only its one line.
    if sys.stderr.isatty():
        loaded.print_notes()
    return loaded


def _quoted(name: Any) -> str:
    """A name in CSV quotes, so that `split_list` keeps any comma in it."""
    escaped = str(name).replace('"', '""')
    return f'"{escaped}"'


def _notes_on_budget(fitted: "FittedBudget", table: "Table", *, about_floor: bool) -> list[str]:
    """Lines that say which columns and classes move, followed by any warnings."""
    from blunt._messages import with_flags
    from blunt.budgets.advice import cautions, column_roles, exemptions, sentences

    notes = sentences(column_roles(fitted, table.ignored)) + exemptions(fitted)
    for caution in cautions(fitted, about_floor=about_floor):
        notes.append(f"Warning: {with_flags(caution)}")
    return notes


def _fitted(budget: "blunt.Budget", table: "Table", *, for_model: bool) -> "FittedBudget":
    """Fit the budget to the table.

    Rows that a model will score may all be of one class, and may have missing cells even if they
    are an array.
    """
    from blunt.budgets.fitting import fit_budget

    min_classes = 1 if for_model else 2
    return fit_budget(
        budget, table.X, table.y, table.weight, for_model=for_model, min_classes=min_classes
    )


def _with_usual_measure(
    budget: "blunt.Budget", usual: dict[str, Any], options: dict[str, Any]
) -> "blunt.Budget":
    """The budget with the `usual` norm and scale, except those that the user's `options` set."""
    if usual["norm"] == "l0" and options.get("norm", "l0") != "l0":
        usual["scale"] = "range"  # l0 needs no scale, but the norm that the user chose does
    return replace(budget, **{name: usual[name] for name in usual.keys() - options.keys()})


def _conformed(
    model: Any, table: "Table", budget: "blunt.Budget"
) -> tuple["Table", "FittedBudget", list[str]]:
    """Match the table and the budget to the model's columns, as scoring will.

    Returns the matched table, the fitted budget, and notes that say what was changed.
    """
    from blunt._names import listing
    from blunt.evasion.conform import conform

    conformed = conform(model, table.X, budget)
    table = replace(table, X=conformed.X)
    with conformed.expecting_text():
        fitted = _fitted(conformed.budget, table, for_model=True)
    names = [] if table.is_array else table.X.columns
    unread = [name for k, name in enumerate(names) if k not in conformed.match.places]
    notes = [f"The model does not read {listing(unread)}."] if unread else []
    notes += conformed.notes
    notes += [f"Warning: {caution}" for caution in conformed.cautions]
    return table, fitted, notes


def _with_the_tables_names(
    budget: "blunt.Budget", table: "Table", reading: FileOptions
) -> "blunt.Budget":
    """The budget with its columns named as the table names them.

    The user may have given a column by its number, or in another letter case.
    """
    from blunt.budgets.budget import COLUMN_LISTS, COLUMN_MAPS, renamed_actions
    from blunt.io.table import split_list

    groups = budget.one_hot or {}

    def named(column: Any, asked_by: str) -> Any:
        return column if column in groups else table.column(column, asked_by)

    changes: dict[str, Any] = {"ignore": split_list(reading.ignore) if table.is_array else ()}
    changes["one_hot"] = {
        name: [table.column(column, "--one-hot") for column in columns]
        for name, columns in groups.items()
    }
    for name in sorted({*COLUMN_LISTS, "relative", *COLUMN_MAPS} - {"ignore"}):
        value = getattr(budget, name)
        flag = flag_for(name)
        if isinstance(value, dict):
            changes[name] = {named(column, flag): each for column, each in value.items()}
        elif name not in COLUMN_MAPS and value is not True:  # integer=True names no column
            changes[name] = [named(column, flag) for column in value]
    changes["actions"] = renamed_actions(budget, lambda column: named(column, "an action"))
    return replace(budget, **changes)


def what_was_read(path: Path, table: "Table") -> str:
    """A line that gives the number of rows, the classes, and the reader's notes."""
    sizes = [f"{size:,} of {label!r}" for label, size in table.class_sizes().items()]
    classes = ", ".join(sizes) if len(sizes) <= _CLASSES_SHOWN else f"{len(sizes):,} classes"
    return f"Read {path}: {len(table.y):,} rows ({classes}); {'; '.join(table.notes)}."


def pos_label(given: str | None, reading: FileOptions) -> str | None:
    """The positive class: that of --pos-label, or else the one that --positive forms, or None."""
    from blunt.io.table import split_list

    if given is not None:
        return given
    return "+".join(split_list(reading.positive)) or None
