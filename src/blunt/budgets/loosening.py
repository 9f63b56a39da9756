"""A budget that holds one with derived columns, and in which every column moves on its own."""

from dataclasses import replace

import numpy as np

from blunt.budgets import rounding
from blunt.budgets.fitted import FittedBudget
from blunt.expressions import Ranges

_LARGEST = 2.0**100  # beyond this an end counts as unknown


def loosened(budget: FittedBudget) -> FittedBudget:
    """Each derived cell may take any value that its formula can over its row's bounding box."""
    data, structure = budget.data, budget.data.structure
    if structure is None or not structure.derived:
        return budget
    everyone, stored = np.arange(len(data.points)), structure.spread
    changing = structure.affected(np.isin(np.arange(len(budget.free)), budget.columns))
    low, high = budget.geometry.bounding_box(everyone, np.inf)
    clean = structure.as_numbers(stored.points)
    for group in structure.groups.values():
        moves = changing[group.members] & budget.mobile[:, None]
        low[:, group.members] = np.where(moves, 0, clean[:, group.members])
        high[:, group.members] = np.where(moves, 1, clean[:, group.members])
    is_free = structure.affected(budget.free, derived=False) & stored.has_missing
    box = Ranges(low, high, np.isnan(clean) | (is_free & budget.mobile[:, None]))
    points, free, row_ends = data.points.copy(), budget.free.copy(), {}
    has_missing = data.has_missing | (stored.has_missing & structure.implied)
    for k, formula in structure.derived.items():
        points[:, k] = low[:, k] = high[:, k] = clean[:, k]
        if not changing[k]:
            continue
        values = formula.over(box)
        box.may_be_missing[:, k] |= values.may_be_missing
        has_missing[k] |= structure.may_be_missing[k] and values.may_be_missing.any()
        ends, grid = np.array([values.low, values.high]), (data.precision[k], False)
        ends = np.where(np.abs(ends) < _LARGEST, ends, [[-np.inf], [np.inf]])
        low[:, k] = rounding.floor_in_type(np.fmin(ends[0], clean[:, k]), *grid)
        high[:, k] = rounding.ceil_in_type(np.fmax(ends[1], clean[:, k]), *grid)
        free[k], row_ends[k] = True, np.array([low[:, k], high[:, k]])
    structure = replace(structure, derived={})
    data = replace(data, points=points, has_missing=has_missing, structure=structure)
    return replace(budget, data=data, free=free, row_ends=row_ends, rules=())
