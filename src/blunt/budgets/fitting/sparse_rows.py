"""Fits a budget to sparse rows without making them dense."""

from dataclasses import replace
from typing import Any

import numpy as np

from blunt._types import Indices
from blunt.budgets.budget import Budget
from blunt.budgets.fitted import FittedBudget
from blunt.data.dataset import Dataset
from blunt.data.slots import Slots

# The fields of a `FittedBudget` whose last axis is the columns. Only a `PricedBudget` has the
# last two.
_BY_COLUMN = (
    "units",
    "frozen",
    "free",
    "ignore",
    "increase_only",
    "decrease_only",
    "integer",
    "relative",
    "radius_shares",
    "bounds",
    "price",
    "fee",
)


def suits_sparse_rows(budget: Budget) -> bool:
    """Whether each column moves on its own, and in a unit that needs no pass over its zeros."""
    is_tied = budget.one_hot or budget.derived or budget.rules or budget.actions
    # The few rows that are held densely do not show which columns a relative radius moves.
    return not is_tied and budget.scale != "std" and not budget.relative


def move_alike(budget: FittedBudget) -> bool:
    """Whether all the columns that can change have the same limits, whatever their units."""
    fields = _by_column(budget)
    del fields["units"]
    limits = [values[..., budget.columns] for values in fields.values()]
    return all((values == values[..., :1]).all() for values in limits)


def in_slots(wide: FittedBudget, rows: Dataset, columns: Indices) -> FittedBudget:
    """The attacker on a few columns of each row.

    Args:
        wide: The attacker on all the columns of some of the rows, held densely.
        rows: All the rows, held sparsely.
        columns: As in `Slots`. If they differ among rows, the columns must `move_alike`.
    """
    slots, cells = Slots.split(rows.points, columns, type(rows.container))
    # The first row's columns stand for those of every row, since they have the same limits.
    typical = slots.columns_of(np.arange(1))[0]
    data = Dataset(
        container=cells.astype(rows.container.dtype, copy=False),
        points=cells,
        codes=rows.codes,
        weight=rows.weight,
        classes=rows.classes,
        row_shape=(len(typical),),
        precision=wide.data.precision[typical],
        names=None,
        levels={},
        has_missing=wide.data.has_missing[typical],
        skipped=wide.data.skipped[typical],
    )
    limits = {name: values[..., typical] for name, values in _by_column(wide).items()}
    return replace(wide, data=data, slots=slots, wide=wide, **limits)


def _by_column(budget: FittedBudget) -> dict[str, Any]:
    """The budget's arrays over the columns, by the names of their fields."""
    return {name: getattr(budget, name) for name in _BY_COLUMN if hasattr(budget, name)}
