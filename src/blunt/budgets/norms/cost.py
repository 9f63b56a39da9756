"""A row pays a fee for each cell that it changes, and a price for each unit that a cell moves.

This is the cost-bounded adversary of Kireev, Kulynych and Troncoso (2023).
"""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.budgets.knapsack import MoveCosts, move_cost
from blunt.budgets.norms import ROUNDING, Limits
from blunt.budgets.norms.common import step_towards

IS_BOX, POWER = False, 1


def project(budget: Limits, rows: Indices, moved: Floats) -> None:
    """Buys first what closes most distance for its cost. Under l0 that is the nearest point."""
    kinds = budget.integer, budget.text
    _project(budget.points, rows, moved, 1 / budget.units, kinds, budget.costs)


@jit
def spending(moves: Floats, costs: MoveCosts) -> Floats:
    """For each row of moves. A missing cell has not moved."""
    spent = np.zeros(len(moves))
    for p in range(len(moves)):
        for k in range(moves.shape[1]):
            spent[p] += move_cost(costs, k, moves[p, k])
    return spent


@jit
def _project(
    points: Floats,
    rows: Indices,
    moved: Floats,
    inverse_scale: Floats,
    kinds: tuple[Flags, Flags],
    costs: MoveCosts,
) -> None:
    (whole, text), paid, worth = kinds, np.empty(moved.shape[1]), np.empty(moved.shape[1])
    for p in range(len(rows)):
        origin, row = points[rows[p]], moved[p]
        for k in range(len(row)):
            paid[k] = move_cost(costs, k, row[k] - origin[k])
            size = 1.0 if text[k] else abs(row[k] - origin[k]) * inverse_scale[k]
            worth[k] = size / np.sqrt(paid[k]) if paid[k] > 0 else 0.0
        if paid.sum() <= costs.total * ROUNDING:
            continue
        left = costs.total
        for k in np.argsort(-worth, kind="mergesort"):
            if paid[k] > max(left, 0.0):
                rate = costs.rate[k] if row[k] > origin[k] else costs.fall[k]
                longest = max(left - costs.fee[k], 0.0) / rate if rate > 0 else 0.0
                row[k] = step_towards(origin[k], row[k], np.floor(longest) if whole[k] else longest)
            left -= move_cost(costs, k, row[k] - origin[k])
