"""Cuts regions in two: by an action, by whether a cell is missing, or within a column's range."""

from typing import NamedTuple

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.actions import columns_of
from blunt.budgets.blocks.regions import Regions, cut_after, middles
from blunt.budgets.fitted import FittedBudget


class Halves(NamedTuple):
    regions: Regions
    parent: Indices  # (halves,) and so is the next
    column: Indices


def split(budget: FittedBudget, regions: Regions, priority: Floats, split_at: Floats) -> Halves:
    """Cut each region by its column of highest priority, if one above 0 has several values.

    Both arrays are (regions, columns). A range is cut at `split_at`, or in half where that is NaN.
    """
    changes = columns_of(budget.ties.actions, len(budget.free))
    is_undecided = ~(regions.taken | regions.barred)
    has_numbers = regions.low <= regions.high
    has_several = (regions.low < regions.high) | (has_numbers & regions.may_be_missing)
    can_be_cut = (has_several & ~(regions.taken @ changes)) | (is_undecided @ changes)
    priority = np.where(can_be_cut, priority, 0.0)
    parent = np.flatnonzero((priority > 0).any(axis=1))
    column = priority[parent].argmax(axis=1)
    first, second = regions[parent], regions[parent]

    actions = is_undecided[parent] & changes[:, column].T
    by_action = actions.any(axis=1)
    for place in np.flatnonzero(by_action):
        action = actions[place].argmax()
        first.barred[place, action] = True
        second.barred[place] |= changes @ changes[action]
        second.barred[place, action] = False
        second.taken[place, action] = True

    by_missing = ~by_action & regions.may_be_missing[parent, column]
    cells = (np.flatnonzero(by_missing), column[by_missing])
    first.may_be_missing[cells] = False
    second.low[cells], second.high[cells] = np.inf, -np.inf

    by_range = ~(by_action | by_missing)
    cells = (np.flatnonzero(by_range), column[by_range])
    low, high = first.low[cells], first.high[cells]
    wanted = split_at[parent][cells]
    wanted = np.where(np.isnan(wanted), _natural_cuts(low, high), wanted)
    first.high[cells], second.low[cells] = cut_after(budget, column[by_range], wanted, low, high)
    return Halves(Regions.joined([first, second]), np.tile(parent, 2), np.tile(column, 2))


def _natural_cuts(low: Floats, high: Floats) -> Floats:
    """The middle, or 0 if that is inside, since many formulas are singular there."""
    return np.where((low < 0) & (high > 0), 0.0, middles(low, high))
