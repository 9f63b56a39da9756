"""From a file and flags to rows and a budget, with a few lines on how they were understood."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import blunt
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
Measure = Callable[["Dataset"], dict[str, Any]]


@dataclass
class Loaded:
    table: "Table"
    budget: "blunt.Budget"
    reading: FileOptions
    notes: list[str]
    rounds_moves: bool
    source: "Source"
    model: Any  # as it is to be scored on these rows, if there is one
    for_model: Callable[[Any], "Loaded"]  # the same file and flags, as another model sees them

    def at(self, radii: list[float]) -> list["blunt.Budget"]:
        from blunt.budgets.budget import resized

        return [resized(self.budget, radius) for radius in radii]

    @property
    def ignored(self) -> list[Any]:
        return [*self.table.ignored, *names_in(self.budget, "ignore")]

    def pos_label(self, given: str | None) -> str | None:
        return pos_label(given, self.reading)

    def tell(self) -> None:
        """Print the notes, once."""
        while self.notes:
            typer.echo(self.notes.pop(0), err=True)


def open_model(path: Path, trust: bool, classes: str | None) -> Any:
    from blunt.io.table import split_list

    names = None if classes is None else split_list(classes)
    return blunt.load_model(path, trust=trust, classes=names)


def load(
    file: Path,
    reading: FileOptions,
    limits: BudgetOptions,
    radius: str | None,
    *,
    sized: bool = True,
    about_floor: bool = False,
    unsized_measure: Measure | None = None,
    model: Any = None,
    in_effect: Callable[["FittedBudget"], "blunt.Budget"] | None = None,
) -> Loaded:
    """`sized` is false for a verb that can choose its own radii. `about_floor` is as for `advise`.

    If no radius is given, `unsized_measure` gives the norm and scale that the flags leave open.
    With a `model`, the rows are read as it sees them. `in_effect` gives the budget that the notes
    should describe, for a verb that adds choices of its own.
    """
    from blunt._messages import with_flags
    from blunt.budgets.advice import cautions, column_roles, exemptions, sentences
    from blunt.budgets.fitting import fit_budget
    from blunt.io.files import opened, read_table

    options = limits.merged(radius)
    if sized and "radius" not in options:
        raise ValueError("say how far a row may move, with --budget or in a --budget-file")
    needs_linf = options.keys() & {"increase_only", "decrease_only", "relative"}
    if unsized_measure is not None and needs_linf:
        options.setdefault("norm", "l2" if "radius" in options else "linf")
    flagged = blunt.Budget(**{"radius": 0, **options})
    if reading.ignore is None and flagged.ignore:
        quoted = ('"' + str(name).replace('"', '""') + '"' for name in names_in(flagged, "ignore"))
        reading = replace(reading, ignore=",".join(quoted))
    source = opened(file)
    as_read = read_table(file, replace(reading.build(), for_model=model is not None), source)

    def for_model(model: Any) -> Loaded:
        table = as_read
        if model is not None:
            from blunt.io.for_model import read_for

            model, table = read_for(model, table)
        budget = _with_the_tables_names(flagged, table, reading)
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
        notes += sentences(column_roles(fitted, table.ignored))
        notes += exemptions(fitted)
        for caution in cautions(fitted, about_floor=about_floor):
            notes.append(f"Warning: {with_flags(caution)}")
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
    # A person watching wants to know at once. A script wants a refusal to be its only line.
    if sys.stderr.isatty():
        loaded.tell()
    return loaded


def _fitted(budget: "blunt.Budget", table: "Table", *, for_model: bool) -> "FittedBudget":
    """A model's rows may be of one class, and may have missing cells in any container."""
    from blunt.budgets.fitting import fit_budget

    min_classes = 1 if for_model else 2
    return fit_budget(
        budget, table.X, table.y, table.weight, for_model=for_model, min_classes=min_classes
    )


def _with_usual_measure(
    budget: "blunt.Budget", usual: dict[str, Any], options: dict[str, Any]
) -> "blunt.Budget":
    if usual["norm"] == "l0" and options.get("norm", "l0") != "l0":
        usual["scale"] = "range"
    return replace(budget, **{name: usual[name] for name in usual.keys() - options.keys()})


def _conformed(
    model: Any, table: "Table", budget: "blunt.Budget"
) -> tuple["Table", "FittedBudget", list[str]]:
    """The table and the budget as the library will bind them, and notes that say how."""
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
    from blunt.budgets.budget import COLUMN_LISTS, COLUMN_MAPS, renamed_actions
    from blunt.io.table import split_list

    groups = budget.one_hot or {}

    def named(column: Any, option: str) -> Any:
        return column if column in groups else table.column(column, "--" + option.replace("_", "-"))

    changes: dict[str, Any] = {"ignore": split_list(reading.ignore) if table.is_array else ()}
    changes["one_hot"] = {
        name: [table.column(column, "--one-hot") for column in columns]
        for name, columns in groups.items()
    }
    for name in sorted({*COLUMN_LISTS, "relative", *COLUMN_MAPS} - {"ignore"}):
        if isinstance(value := getattr(budget, name), dict):
            changes[name] = {named(column, name): each for column, each in value.items()}
        elif name not in COLUMN_MAPS and value is not True:
            changes[name] = [named(column, name) for column in value]
    changes["actions"] = renamed_actions(
        budget, lambda column: column if column in groups else table.column(column, "an action")
    )
    return replace(budget, **changes)


def what_was_read(path: Path, table: "Table") -> str:
    sizes = [f"{size:,} of {label!r}" for label, size in table.class_sizes().items()]
    classes = ", ".join(sizes) if len(sizes) <= _CLASSES_SHOWN else f"{len(sizes):,} classes"
    return f"Read {path}: {len(table.y):,} rows ({classes}); {'; '.join(table.notes)}."


def pos_label(given: str | None, reading: FileOptions) -> str | None:
    """`--positive` names the positive class too."""
    from blunt.io.table import split_list

    if given is not None:
        return given
    return "+".join(split_list(reading.positive)) or None
