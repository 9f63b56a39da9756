"""Fills in the free columns afterwards, so that adversaries can leave them out."""

from typing import Any

import numpy as np

from blunt._types import Floats, Indices
from blunt.adversaries.base import Moves
from blunt.budgets.fitted import FittedBudget
from blunt.data.restore import rows_like


def donors(budget: FittedBudget, moves: Moves) -> Indices:
    """For each moved row, the input row whose free cells it takes."""
    data = budget.data
    if not budget.free.any():
        return moves.source
    moving = budget.movers[data.codes] & (data.weight > 0)
    if budget.movers.all():  # a constant tells nothing
        return np.where(moving[moves.source], np.argmax(moving), moves.source)
    staying = np.flatnonzero(~budget.movers[data.codes])
    if moves.partner is None:
        probabilities = data.shares()[staying]
        rng = np.random.default_rng(0)
        taken = rng.choice(staying, len(moves.source), p=probabilities / probabilities.sum())
    else:
        taken = np.where(budget.movers[data.codes[moves.partner]], staying[0], moves.partner)
    return np.where(moving[moves.source], taken, moves.source)


def restored(budget: FittedBudget, points: Floats, source: Indices, donor: Indices) -> Any:
    """Moved rows in the container that came in."""
    copied = [(budget.ignore, source), (budget.free, donor)]
    return rows_like(budget.data, points, source, budget.integer, copied)
