"""Fills in the free columns after an attack, so that adversaries can leave them out."""

from dataclasses import replace
from typing import Any

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.adversaries.base import Moves
from blunt.budgets.fitted import FittedBudget
from blunt.data.restore import rows_like


def donors(budget: FittedBudget, moves: Moves) -> Indices:
    """For each moved row, the input row whose free cells it takes."""
    data = budget.data
    if not budget.free.any():
        return moves.source
    moving = budget.mobile & (data.weight > 0)
    if budget.movers.all():
        # Every row takes the cells of one row, since a constant column tells no classes apart.
        return np.where(moving[moves.source], np.argmax(moving), moves.source)
    # Otherwise each mover copies a row that stays: its partner, or a random row if it has none.
    staying = np.flatnonzero(~budget.mobile)
    if moves.partner is None:
        probabilities = data.shares()[staying]
        rng = np.random.default_rng(0)
        taken = rng.choice(staying, len(moves.source), p=probabilities / probabilities.sum())
    else:
        taken = np.where(budget.mobile[moves.partner], staying[0], moves.partner)
    return np.where(moving[moves.source], taken, moves.source)


def restored(budget: FittedBudget, points: Floats, source: Indices, donor: Indices) -> Any:
    """The moved rows in the user's container, with each row's free cells from its `donor`.

    If a donor's cells would break a rule, the row keeps its own in the columns that rules read.
    """
    is_tied = np.zeros_like(budget.free)  # the columns that a rule reads
    for condition in budget.ties.conditions:
        is_tied |= condition.inputs
    # Each entry has some columns, and for every moved row the input row to copy them from.
    copied = [(budget.ignore, source), (budget.free & ~is_tied, donor)]
    if (budget.free & is_tied).any():
        is_allowed = _allows_donors(budget, points, source, donor)
        copied.append((budget.free & is_tied, np.where(is_allowed, donor, source)))
    return rows_like(budget.data, points, source, budget.integer, copied)


def _allows_donors(budget: FittedBudget, points: Floats, source: Indices, donor: Indices) -> Flags:
    """Whether each moved row still keeps its rules when it has its donor's free cells."""
    data = budget.data
    whole_rows = data.unhidden(np.arange(len(data.codes)), data.points)
    ties = replace(budget.ties, data=replace(data, points=whole_rows, hidden={}))
    return ties.keeps_all(source, data.unhidden(donor, points))
