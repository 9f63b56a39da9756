"""The random changes that the local search tries."""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.knapsack import MoveCosts, move_cost
from blunt.budgets.rounding import FLOAT64

# Chances, tuned by benchmarks/robust_trees.py.
_INSIDE = 0.4  # that a new value is not at an end of its range
_EMPTIED = 0.15  # that a cell goes missing, where it may
_ONE_MORE_CELL = 0.25
_UNDONE = 0.25  # that a cell which costs something goes back, and so frees its part of the budget
_UNDONE_OR_RAISED = 0.625
_STEP_RANGE = 30.0  # the ratio of the longest step to the shortest
_NO_CELL = -1


class _Columns(NamedTuple):
    """What the kernel needs to know of the budget."""

    changing: Indices
    is_whole: Flags
    is_text: Flags
    may_be_missing: Flags
    costs: MoveCosts


class Proposer:
    """Proposes allowed points for some rows, near those that they have reached."""

    def __init__(self, budget: FittedBudget, rows: Indices, rng: np.random.Generator) -> None:
        self._budget = budget
        self._rows = rows
        self._rng = rng
        self._low, self._high = budget.geometry.bounding_box(rows)
        self._columns = _Columns(
            changing=budget.columns,
            is_whole=budget.integer,
            is_text=budget.data.text,
            may_be_missing=budget.domain.may_be_missing,
            costs=budget.costs,
        )
        is_float64 = budget.data.precision.max() <= FLOAT64
        self._box_is_budget = budget.is_box and is_float64 and not budget.free.any()

    def keep(self, wanted: Flags) -> None:
        """Go on with only these of the rows."""
        self._rows = self._rows[wanted]
        self._low, self._high = self._low[wanted], self._high[wanted]

    def propose(self, points: Floats, most_cells: float) -> Floats:
        """Each point, with up to about so many cells changed."""
        origin = self._budget.points[self._rows]
        proposed = _change_cells(
            points, origin, self._low, self._high, self._columns, most_cells, self._rng
        )
        if self._box_is_budget:
            return proposed
        return self._budget.geometry.project(self._rows, proposed)


@jit
def _change_cells(
    points: Floats,
    origin: Floats,
    low: Floats,
    high: Floats,
    columns: _Columns,
    most_cells: float,
    rng: np.random.Generator,
) -> Floats:
    costs = columns.costs
    proposed = points.copy()
    for p in range(len(points)):
        count = int(most_cells ** rng.random())
        if rng.random() < _ONE_MORE_CELL:
            count += 1
        step_share = _STEP_RANGE ** -rng.random() / np.sqrt(count)
        indivisible = _NO_CELL  # the last cell that took a whole step or paid a fee
        for _ in range(count):
            k = columns.changing[int(rng.random() * len(columns.changing))]
            least, greatest = low[p, k], high[p, k]
            value = points[p, k]
            draw = rng.random()
            if columns.may_be_missing[k] and rng.random() < _EMPTIED:
                value = np.nan
            elif costs.rate[k] + costs.fall[k] > 0:
                step = (greatest - least) * step_share
                if columns.is_whole[k]:
                    step = np.ceil(step)
                    indivisible = k
                if costs.fee[k] > 0 and rng.random() > _INSIDE:
                    step = greatest - least  # a short move is seldom worth its fee
                rises = value == least or (value != greatest and draw < _UNDONE_OR_RAISED)
                stepped = min(max(value + step if rises else value - step, least), greatest)
                value = origin[p, k] if draw < _UNDONE else stepped
            elif columns.is_text[k] or (columns.is_whole[k] and draw < _INSIDE):
                value = min(least + np.floor(rng.random() * (greatest - least + 1)), greatest)
            elif draw < _INSIDE:
                value = min(least + rng.random() * (greatest - least), greatest)
            elif value == least or (value != greatest and rng.random() < 0.5):
                value = greatest
            else:
                value = least
            proposed[p, k] = value
            if costs.fee[k] > 0:
                indivisible = k
        if indivisible != _NO_CELL:
            _make_room(proposed[p], origin[p], indivisible, columns.changing, costs, rng)
    return proposed


@jit
def _make_room(
    point: Floats,
    origin: Floats,
    kept: int,
    columns: Indices,
    costs: MoveCosts,
    rng: np.random.Generator,
) -> None:
    """Undo other moves until that of cell `kept` is affordable. Shrinking all would undo it."""
    spent = 0.0
    for k in columns:
        spent += move_cost(costs, k, point[k] - origin[k])
    first = int(rng.random() * len(columns))
    for turn in range(len(columns)):
        k = columns[(first + turn) % len(columns)]
        paid = move_cost(costs, k, point[k] - origin[k])
        if spent > costs.total and k != kept and paid > 0:
            point[k] = origin[k]
            spent -= paid
