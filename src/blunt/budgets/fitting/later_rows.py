"""Applies a budget that was fitted before to later rows, without changing the attacker."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from blunt._names import column_mask
from blunt._types import Flags
from blunt.budgets.budget import Budget, names_in, spelt_out
from blunt.data import conversion
from blunt.data.dataset import Dataset, shape_and_names
from blunt.data.schema import TableSchema


def schema_for(budget: Budget, X: Any) -> TableSchema | None:
    """The budget's schema, arranged for the columns of `X`. None if it was never fitted."""
    if budget._schema is None:
        return None
    shape, names = shape_and_names(X)
    return TableSchema.from_stored(budget._schema).for_columns(names, math.prod(shape[1:]))


def ignored_in(budget: Budget, X: Any) -> Flags:
    """A mask of the columns of `X` that the budget ignores."""
    shape, names = shape_and_names(X)
    return column_mask(names_in(budget, "ignore"), "ignore", names, math.prod(shape[1:]))


def converted_rows(budget: Budget, X: Any) -> Any:
    """`X`, with the kinds of column that the budget was fitted on."""
    schema = schema_for(budget, X)
    return X if schema is None else conversion.converted(X, schema, ignored_in(budget, X))


def for_conforming(budget: Budget, X: Any) -> tuple[Any, Budget]:
    """The rows and the budget to match to a model.

    The rows are converted to the kinds of column that the budget was fitted on. The budget's schema
    is then loosened, because the model may respell text values or refuse some.
    """
    if budget._schema is None:
        return X, budget
    schema = TableSchema.from_stored(budget._schema).leaving_it_to_a_model()
    return converted_rows(budget, X), replace(budget, _schema=schema.stored())


def in_order_of(budget: Budget, data: Dataset) -> Budget:
    """The budget, with its lists of radii, units and bounds reordered to suit these rows.

    The columns may come in another order than when the budget was fitted.
    """
    if budget._schema is None:
        return budget
    width = len(data.text)
    schema = TableSchema.from_stored(budget._schema)
    order = list(schema.places_of(data.names, width).values())
    has_same_columns = len(order) == len(schema.is_text) == width
    if order == sorted(order) or not has_same_columns:
        return budget

    def rearranged(values: Any) -> Any:
        is_list = isinstance(values, tuple) and len(values) == width
        return tuple(values[place] for place in order) if is_list else values

    bounds = budget.bounds
    if isinstance(bounds, tuple):
        low, high = bounds
        bounds = (rearranged(low), rearranged(high))
    return replace(
        budget, radius=rearranged(budget.radius), scale=rearranged(budget.scale), bounds=bounds
    )


def changeable_columns(budget: Budget, data: Dataset) -> Flags:
    """The columns whose text the budget might change, at some radius."""
    width = len(data.text)
    free = column_mask(spelt_out(budget, "free"), "free", data.names, width)
    if budget.norm == "l0" or isinstance(budget.fee, float):
        return ~column_mask(spelt_out(budget, "frozen"), "frozen", data.names, width)
    named = list(budget.fee) if isinstance(budget.fee, dict) else []
    for action in (budget.actions or {}).values():
        named += action.get("set", {}).keys()
    named = [column for column in named if column not in (budget.one_hot or {})]
    return free | column_mask(named, "fee or an action", data.names, width)


def with_blanks(budget: Budget, data: Dataset, schema: TableSchema) -> Dataset:
    """The rows, with a free or derived column allowed blanks if the earlier rows had any."""
    named = [*spelt_out(budget, "free"), *(budget.derived or {})]
    can_change = column_mask(named, "free or derived", data.names, len(data.text))
    can_change &= ~(data.skipped | data.text)
    return replace(data, has_missing=data.has_missing | (schema.may_be_missing & can_change))


def with_known_values(budget: Budget, data: Dataset, schema: TableSchema) -> Dataset:
    """The rows, with every value of the earlier rows among the levels of changeable text."""
    levels = dict(data.levels)
    for column in np.flatnonzero(changeable_columns(budget, data) & data.text).tolist():
        levels[column] = levels[column] + schema.absent_values(data, column)
    return replace(data, levels=levels)


def with_empty_groups(data: Dataset, schema: TableSchema) -> Dataset:
    """The rows, with a level for "no column set" in each group where an earlier row had that."""
    levels = dict(data.levels)
    for first, group in (data.structure.groups if data.structure else {}).items():
        if group.name in schema.groups_with_none and None not in levels[first]:
            levels[first] = [*levels[first], None]
    return replace(data, levels=levels)
