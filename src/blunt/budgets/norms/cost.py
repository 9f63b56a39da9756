"""A row pays a fee for each cell that it changes, and a price for each unit that a cell moves.

This is the cost-bounded adversary of Kireev, Kulynych and Troncoso (2023).
"""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.budgets.knapsack import MoveCosts, move_cost
from blunt.budgets.norms import ROUNDING, Limits
from blunt.budgets.norms.common import step_towards

IS_BOX = False
POWER = 1


def project(budget: Limits, rows: Indices, moved: Floats) -> None:
    """Shorten the moves that cost too much, in place.

    A row keeps first the cells that cover most squared distance for their cost. Under l0, that
    gives the nearest point.
    """
    _project(
        budget.points,
        rows,
        moved,
        inverse_scale=1 / budget.units,
        is_whole=budget.integer,
        is_text=budget.text,
        costs=budget.costs,
    )


@jit
def spending(moves: Floats, costs: MoveCosts) -> Floats:
    """What each row of `moves` costs. A missing cell has not moved."""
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
    is_whole: Flags,
    is_text: Flags,
    costs: MoveCosts,
) -> None:
    cell_costs = np.empty(moved.shape[1])
    priority = np.empty(moved.shape[1])
    for p in range(len(rows)):
        origin = points[rows[p]]
        row = moved[p]
        for k in range(len(row)):
            cell_costs[k] = move_cost(costs, k, row[k] - origin[k])
            size = 1.0 if is_text[k] else abs(row[k] - origin[k]) * inverse_scale[k]
            # This ranks the cells by the squared distance that a unit of cost closes.
            priority[k] = size / np.sqrt(cell_costs[k]) if cell_costs[k] > 0 else 0.0
        if cell_costs.sum() <= costs.total * ROUNDING:
            continue
        unspent = costs.total
        for k in np.argsort(-priority, kind="mergesort"):
            if cell_costs[k] > max(unspent, 0.0):
                price = costs.rise[k] if row[k] > origin[k] else costs.fall[k]
                longest = max(unspent - costs.fee[k], 0.0) / price if price > 0 else 0.0
                if is_whole[k]:
                    longest = np.floor(longest)
                row[k] = step_towards(origin[k], row[k], longest)
            unspent -= move_cost(costs, k, row[k] - origin[k])
