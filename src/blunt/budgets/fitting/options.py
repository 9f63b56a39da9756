"""The options that every norm takes, as arrays over the columns and classes."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from blunt._messages import message, on_command_line
from blunt._names import find_classes, listing
from blunt._types import Flags, Floats
from blunt.budgets.actions import Action
from blunt.budgets.budget import Budget, largest_radius, names_in
from blunt.budgets.fitting.columns import down_and_up, mask_of, named_in, per_column, refuse
from blunt.data.dataset import Dataset

_EXCLUSIVE = ("frozen", "free", "ignore", "increase_only", "decrease_only")
_ONLY_FOR_NUMBERS = ("increase_only", "decrease_only", "integer", "bounds", "relative", "price")


class ColumnLists(NamedTuple):
    """The options that list columns, each as a mask."""

    frozen: Flags
    free: Flags
    ignore: Flags
    increase_only: Flags
    decrease_only: Flags
    integer: Flags
    relative: Flags


def column_lists(budget: Budget, data: Dataset) -> ColumnLists:
    """Each option that lists columns as a mask, once it is checked for conflicts and for text."""
    masks = {name: mask_of(names_in(budget, name), name, data) for name in ColumnLists._fields}
    for first, second in combinations(_EXCLUSIVE, 2):
        remedy = "keep it in one (a column that moves neither way is frozen)"
        refuse(data, masks[first] & masks[second], f"is in both {first} and {second}; {remedy}")
    for name in _ONLY_FOR_NUMBERS:
        columns = masks[name] if name in masks else named_in(getattr(budget, name), name, data)
        remedy = "give it a fee" if name == "price" else "leave it out of that"
        refuse(data, columns & data.text, f"is text, so it cannot be in {name}; {remedy}")
    return ColumnLists(**masks)


def radius_shares(budget: Budget, data: Dataset, lists: ColumnLists) -> Floats:
    """The share of the largest radius by which each column may fall and rise, as (2, columns)."""
    if isinstance(budget.radius, float):
        return np.ones((2, len(data.text)))
    radii = down_and_up(budget.radius, "radius", data, 0.0)
    is_text_with_radius = radii.any(axis=0) & data.text & ~lists.frozen & ~lists.free
    refuse(
        data,
        is_text_with_radius,
        "is text, a category or a boolean, which no radius can move; make it free, convert it "
        "to numbers, or give it no radius",
    )
    return radii / (largest_radius(budget) or 1)


def require_whole(data: Dataset, integer: Flags, actions: tuple[Action, ...]) -> None:
    """Raise a ValueError if a row or an action has a fraction in an integer column."""
    if integer.any() and (has_fraction := integer & data.is_fractional).any():
        column = int(has_fraction.argmax())
        cells = data.column(column)
        row = np.argmax(cells % 1 > 0)
        raise ValueError(
            f"column {data.title(column)} is in integer but row {row} holds {cells[row]:g}; "
            "round the column or take it out of integer"
        )
    for action in actions:
        for column, amount in zip(action.columns, action.amounts, strict=True):
            if integer[column] and amount % 1 > 0:
                raise ValueError(
                    f"column {data.title(column)} is in integer but the action {action.name!r} "
                    f"has {amount:g} for it; give a whole number or take it out of integer"
                )


def bounds(budget: Budget, data: Dataset, changing: Flags) -> Floats:
    """The least and greatest value of each column, as (2, columns).

    A column that is not `changing` gets infinite bounds. A row outside the bounds is an error.
    """
    given: Any = budget.bounds or (-np.inf, np.inf)
    if isinstance(given, dict):
        lows = {column: low for column, (low, _) in given.items()}
        highs = {column: high for column, (_, high) in given.items()}
    else:
        lows, highs = given
    low = np.where(changing, per_column(lows, "bounds", data, -np.inf), -np.inf)
    high = np.where(changing, per_column(highs, "bounds", data, np.inf), np.inf)
    least, greatest = data.extent
    is_outside = (least < low) | (greatest > high)
    if is_outside.any():
        column = int(is_outside.argmax())
        cells = data.column(column)
        row = np.argmax((cells < low[column]) | (cells > high[column]))
        raise ValueError(
            f"row {row} has {cells[row]:g} in column {data.title(column)}, outside the "
            f"bounds {low[column]:g} to {high[column]:g}; widen them or clip the data"
        )
    return np.array([low, high])


def movers(budget: Budget, data: Dataset, free: Flags, known_classes: list[Any]) -> Flags:
    """Which classes of the rows move, as (classes,).

    `known_classes` starts with the classes of these rows, and goes on with any that only earlier
    rows had. The budget may name those too.
    """
    moves = np.full(len(data.classes), budget.movers is None)
    for wanted in names_in(budget, "movers"):
        codes = find_classes(wanted, "movers", known_classes)
        moves[[code for code in codes if code < len(moves)]] = True
    staying = [data.classes[code] for code in np.flatnonzero(~moves)]
    if free.any() and len(staying) > 1:
        raise ValueError(
            message(
                "a free column would still tell apart the classes that do not move "
                f"({listing(staying)}); freeze the column, or merge those classes",
                on_command_line(" with --positive"),
            )
        )
    return moves
