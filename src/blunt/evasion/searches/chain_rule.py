"""Carries a model's gradient from its derived columns to the columns that they are made of."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.searches.finite_differences import stepped_cells


def through_derived_columns(
    budget: FittedBudget, rows: Indices, points: Floats, gradient: Floats
) -> Floats:
    """The gradient with each derived column's slope passed on to its inputs, by the chain rule.

    A formula's slope is measured over a short step, so that ROUND and CASE have one too.
    """
    if not budget.derives or budget.data.structure is None:
        return gradient
    ties = budget.ties
    derived = list(budget.data.structure.derived)
    total = gradient.copy()
    total[:, derived] = 0
    values = ties.cells(rows, points)[:, derived]
    stepped = stepped_cells(budget, rows, points)
    for column in np.flatnonzero(ties.inputs_of(derived) & budget.changing & ~budget.text):
        probes = points.copy()
        probes[:, column] = stepped[:, column]
        with np.errstate(all="ignore"):
            rises = ties.cells(rows, probes)[:, derived] - values
            slopes = rises / (probes - points)[:, [column]]
        slopes = np.where(np.isfinite(slopes), slopes, 0)
        total[:, column] += (gradient[:, derived] * slopes).sum(axis=1)
    return total
