"""The box around all that each row can become."""

from dataclasses import dataclass

import numpy as np

from blunt._types import Flags, Floats
from blunt.budgets.domain import FAR
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.loosening import loosened
from blunt.budgets.norms import ROUNDING


@dataclass(frozen=True)
class Boxes:
    low: Floats  # (rows, columns) text as codes
    high: Floats


def boxes_of(budget: FittedBudget, numbers: Floats, mobile: Flags) -> Boxes:
    """`numbers` has the clean cells. Columns that are not `readable` keep those."""
    loose = loosened(budget)
    moving = np.flatnonzero(
        loose.moving | np.isin(np.arange(len(loose.free)), list(loose.row_ends or ()))
    )
    low, high, step = numbers.copy(), numbers.copy(), 2**20 // numbers.shape[1] + 1
    movers = np.flatnonzero(mobile)
    for rows in (movers[start : start + step] for start in range(0, len(movers), step)):
        cells = np.ix_(rows, moving)
        for ends, end in zip((low, high), loose.geometry.bounding_box(rows, np.inf), strict=True):
            # A budget lets a move be longer than its radius by a rounding.
            ends[cells] = end[:, moving] + (end[:, moving] - numbers[cells]) * (ROUNDING - 1)
        for k in loose.row_ends or ():  # a derived cell that is missing may become any number
            missing = rows[np.isnan(numbers[rows, k])]
            low[missing, k], high[missing, k] = -np.inf, np.inf
    return Boxes(low, high)


def readable(budget: FittedBudget) -> Flags:
    """A split on a cell that can become anything only gives the attacker a choice."""
    hidden, structure = budget.free | budget.ignore, budget.data.structure
    if structure is None:
        return ~hidden
    changing = structure.affected(np.isin(np.arange(len(hidden)), budget.columns))
    may_vanish = changing & structure.implied & structure.may_be_missing
    return ~(structure.affected(hidden, derived=False) | may_vanish)


def readable_by_trees(budget: FittedBudget) -> Flags:
    """A box says nothing of text that can change, or of a number that can go anywhere."""
    is_open = budget.changeable_text | (budget.max_move > FAR).all(axis=0)
    if budget.data.structure is not None:
        is_open = budget.data.structure.affected(is_open, derived=False)
    return readable(budget) & ~is_open


def readable_by_steps(budget: FittedBudget) -> Flags:
    structure = budget.data.structure
    if structure is None:
        return readable(budget)
    is_tied = structure.implied | np.isin(np.arange(len(budget.free)), list(structure.groups))
    return readable(budget) & ~(is_tied & structure.affected(budget.changing))
