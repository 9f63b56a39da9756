"""Widens a budget just enough that rows two radii apart meet, however their values were rounded."""

from dataclasses import dataclass, replace

import numpy as np

from blunt._types import Floats
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.rounding import FLOAT64

# A slack below this share of the radius is too small to be worth dividing among the columns.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Slack:
    """The allowance for rounding that a floor adds to its radius."""

    size: float  # in the units of the radius
    # Under linf, each column may use only the slack that its own rounding needs. Unless the slack
    # is negligible, this is the budget in which each column is widened by half of its own slack.
    by_column: FittedBudget | None = None


def slack_of(budget: FittedBudget, radius: float, limit: float) -> Slack:
    """The slack at this radius. `limit` is the largest share of the radius that it may be."""
    if budget.norm_name == "l0":  # a count of cells has no rounding
        return Slack(0.0)
    max_slack = limit * radius
    storage_error = _storage_error(budget)
    summing_error = 2 * (len(storage_error) + 8) * FLOAT64 * radius
    if budget.norm_name == "cost":
        highest_price = np.maximum(budget.costs.rise, budget.costs.fall)
        price_of_error = float(highest_price @ storage_error)
        return Slack(min(price_of_error + summing_error, max_slack))

    # A relative move is a share of the cell, and so is its error.
    relative_error = 4 * budget.data.precision * (1 + radius)
    storage_error = np.where(budget.relative, relative_error, storage_error)
    # What a radius of 1 lets each column move in the direction where that is less.
    narrower_move = np.where(budget.radius_shares > 0, budget.radius_shares, 1).min(axis=0)
    narrower_move *= budget.move_units
    with np.errstate(over="ignore"):
        max_by_column = np.where(budget.moving, max_slack * narrower_move, 0.0)
    storage_error = np.minimum(storage_error, max_by_column)
    size = min(budget.geometry.length(storage_error) + summing_error, max_slack)
    if not budget.norm.IS_BOX or size <= _NEGLIGIBLE * radius:
        return Slack(size)

    own_slack = summing_error + storage_error / narrower_move
    radii = budget.radius_shares * (radius + own_slack / 2)
    widest = float(radii.max())
    widened = replace(budget, radius=widest, radius_shares=radii / widest, is_plain=False)
    return Slack(size, by_column=widened)


def _storage_error(budget: FittedBudget) -> Floats:
    """For each column, how far rounding to its type can change the difference of two cells."""
    low, high = np.nan_to_num(budget.data.extent)
    largest = np.maximum(-low, high)
    is_exact = budget.integer | (high <= low)
    return np.where(is_exact, 0.0, 2 * budget.data.precision * largest)
