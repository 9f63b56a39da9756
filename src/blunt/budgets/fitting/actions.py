"""Resolves the columns and values of a budget's actions."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from blunt._names import is_missing
from blunt._types import Indices
from blunt.budgets.actions import Action
from blunt.budgets.budget import Budget
from blunt.budgets.fitting.columns import place_of
from blunt.budgets.fitting.options import ColumnLists
from blunt.budgets.fitting.prices import with_values
from blunt.data.dataset import Dataset
from blunt.data.levels import can_be_missing


class FittedActions(NamedTuple):
    data: Dataset  # with each value that an action sets among its levels
    actions: tuple[Action, ...]
    action_levels: dict[int, Indices]  # for some text columns, codes that only an action gives


def fit_actions(budget: Budget, data: Dataset, lists: ColumnLists) -> FittedActions:
    """Resolve each action of the budget, adding to the rows' levels the values that it sets."""
    levels_before = data.levels
    actions = []
    for name, given in (budget.actions or {}).items():
        data, action = _fit_action(name, given, data, lists)
        actions.append(action)
    # A fee lets text become any other level. But if no row has a blank and an action added that
    # level, only an action can give it.
    action_levels = {}
    for column, levels in data.levels.items():
        added_levels = levels[len(levels_before[column]) :]
        if None in added_levels:
            action_levels[column] = np.array([levels.index(None)])
    return FittedActions(data=data, actions=tuple(actions), action_levels=action_levels)


def _fit_action(
    name: str, given: Mapping[str, Any], data: Dataset, lists: ColumnLists
) -> tuple[Dataset, Action]:
    """The rows with any levels and blanks that this action adds, and the action by position."""
    title = f"the action {name!r}"
    sets = [(place_of(k, title, data), value) for k, value in given.get("set", {}).items()]
    adds = [(place_of(k, title, data), amount) for k, amount in given.get("add", {}).items()]
    blanks = [place_of(k, title, data) for k in given.get("blank", ())]
    columns = [column for column, _ in sets + adds] + blanks
    _require_changeable(title, columns, data, lists)

    amounts = {}
    for column, value in sets:
        if data.text[column]:
            data, codes = with_values(data, column, [value], f"from {title} the value")
            amounts[column] = codes[0]
        elif isinstance(value, Real) and math.isfinite(value):
            amounts[column] = value
        else:
            raise ValueError(
                f"{title} sets column {data.title(column)} to {value!r}; give a finite number"
            )
    for column, amount in adds:
        if data.text[column]:
            raise ValueError(f"{title} adds to column {data.title(column)}, which is text; use set")
        amounts[column] = amount
    for column in blanks:
        data, blank = _with_blank(title, column, data)
        amounts[column] = blank
        if data.structure is not None:
            data = replace(data, structure=data.structure.with_blank(column))

    action = Action(
        name=name,
        fee=given["fee"],
        columns=np.array(columns),
        amounts=np.array([amounts[column] for column in columns], dtype=np.float64),
        is_added=np.isin(columns, [column for column, _ in adds]),
        # `MoveLimits.ties` fills in the real bounds and precision.
        bounds=np.tile([[-np.inf], [np.inf]], len(columns)),
        precision=np.zeros(len(columns)),
        changes={"set": sets, "add": adds, "blank": blanks},
    )
    return data, action


def _require_changeable(title: str, columns: list[int], data: Dataset, lists: ColumnLists) -> None:
    for column in columns:
        if columns.count(column) > 1:
            raise ValueError(f"{title} changes column {data.title(column)} twice; keep one")
        for role in ("frozen", "free", "ignore"):
            if getattr(lists, role)[column]:
                raise ValueError(
                    f"{title} changes column {data.title(column)}, which is in {role}; keep one"
                )


def _with_blank(title: str, column: int, data: Dataset) -> tuple[Dataset, float]:
    """The rows, and the value that stands for a blank in this column.

    That is NaN for a number. For text it is the code of the missing level, which is added to the
    rows if they lack it.
    """
    if not data.text[column]:
        return data, np.nan
    levels = data.levels[column]
    for code, level in enumerate(levels):
        if is_missing(level):
            return data, code
    is_group = data.structure is not None and column in data.structure.groups
    if not (is_group or can_be_missing(data.container, column)):
        raise ValueError(
            f"{title} blanks column {data.title(column)}, whose type has no missing value; "
            "convert it to a type that has one"
        )
    return replace(data, levels=data.levels | {column: [*levels, None]}), len(levels)
