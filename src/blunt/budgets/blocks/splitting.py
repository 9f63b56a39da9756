"""Cuts regions in two: by an action, by whether a cell is missing, or within a column's range."""

from typing import NamedTuple

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.actions import columns_of
from blunt.budgets.blocks.regions import Regions, cut_after, middles
from blunt.budgets.fitted import FittedBudget


class Halves(NamedTuple):
    regions: Regions
    parent: Indices  # (halves,) the region that each half came from
    column: Indices  # (halves,) the column on which that region was cut


def split(budget: FittedBudget, regions: Regions, priority: Floats, split_at: Floats) -> Halves:
    """Cut each region in two on the column of highest priority, among those with several values.

    A region in which no such column has a priority above 0 gives no halves.

    Args:
        budget: The attacker.
        regions: The regions to cut.
        priority: How much each column needs cutting, as (regions, columns).
        split_at: Where to cut each range, as (regions, columns). NaN leaves that to this function.
    """
    changes = columns_of(budget.ties.actions, len(budget.free))
    is_undecided = ~(regions.taken | regions.barred)
    has_numbers = regions.low <= regions.high
    has_several = (regions.low < regions.high) | (has_numbers & regions.may_be_missing)
    is_set_by_action = regions.taken @ changes
    can_be_cut = (has_several & ~is_set_by_action) | (is_undecided @ changes)
    priority = np.where(can_be_cut, priority, 0.0)
    parent = np.flatnonzero((priority > 0).any(axis=1))
    column = priority[parent].argmax(axis=1)
    # Indexing copies the arrays, so the two halves can be changed separately.
    first = regions[parent]
    second = regions[parent]

    # If an undecided action sets the column, the first half bars that action. The second takes it,
    # and bars every other action that shares a column with it.
    actions = is_undecided[parent] & changes[:, column].T
    by_action = actions.any(axis=1)
    for place in np.flatnonzero(by_action):
        action = actions[place].argmax()
        first.barred[place, action] = True
        second.barred[place] |= changes @ changes[action]
        second.barred[place, action] = False
        second.taken[place, action] = True

    # Otherwise, if the value may be missing, the first half has the numbers and the second has not.
    by_missing = ~by_action & regions.may_be_missing[parent, column]
    entries = (np.flatnonzero(by_missing), column[by_missing])
    first.may_be_missing[entries] = False
    second.low[entries] = np.inf
    second.high[entries] = -np.inf

    # Otherwise the first half has the lower part of the range, and the second the upper part.
    by_range = ~(by_action | by_missing)
    entries = (np.flatnonzero(by_range), column[by_range])
    low, high = first.low[entries], first.high[entries]
    wanted = split_at[parent][entries]
    wanted = np.where(np.isnan(wanted), _default_cuts(low, high), wanted)
    below, above = cut_after(budget, column[by_range], wanted, low, high)
    first.high[entries] = below
    second.low[entries] = above
    return Halves(
        regions=Regions.joined([first, second]),
        parent=np.tile(parent, 2),
        column=np.tile(column, 2),
    )


def _default_cuts(low: Floats, high: Floats) -> Floats:
    """The middle of each range, or 0 if that is inside, since many formulas are singular there."""
    return np.where((low < 0) & (high > 0), 0.0, middles(low, high))
