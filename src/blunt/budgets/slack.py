"""Widens a budget just enough that rows two radii apart meet, however their values were rounded."""

from dataclasses import dataclass, replace

import numpy as np

from blunt.budgets.fitted import FittedBudget

_NEGLIGIBLE = 1e-9  # of the radius: float64's own rounding, which needs no column's name


@dataclass(frozen=True)
class Slack:
    size: float  # to add to the radius
    # In a box each column may use only its own. This has half of it, if the columns differ.
    by_column: FittedBudget | None


def slack_of(budget: FittedBudget, radius: float, limit: float) -> Slack:
    """`limit` is the largest share of the radius that it may be."""
    low, high = np.nan_to_num(budget.data.extent)
    stored = 2 * budget.data.precision * np.maximum(-low, high) * ((high > low) & ~budget.integer)
    summed = 2 * (len(stored) + 8) * float(np.finfo(np.float64).eps) * radius
    if budget.is_priced:  # a count of cells has no rounding
        rounded = float(np.maximum(budget.costs.rate, budget.costs.fall) @ stored) + summed
        return Slack(min(rounded, limit * radius) * (budget.norm_name == "cost"), None)
    stored = np.where(budget.relative, 4 * budget.data.precision * (1 + radius), stored)
    narrowest = np.where(budget.sides > 0, budget.sides, 1).min(axis=0)
    with np.errstate(over="ignore"):
        stored = np.minimum(stored, limit * radius * budget.share * narrowest * budget.move_units)
    size = min(budget.geometry.length(stored) + summed, limit * radius)
    if not budget.norm.IS_BOX or size <= _NEGLIGIBLE * radius:
        return Slack(size, None)
    radii = (radius + summed / 2) * budget.share + stored / 2 / (narrowest * budget.move_units)
    widest = float(radii.max())
    return Slack(size, replace(budget, radius=widest, share=radii / widest, is_plain=False))
