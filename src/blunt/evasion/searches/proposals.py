"""The random changes that the local search tries."""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.knapsack import MoveCosts, move_cost
from blunt.budgets.rounding import FLOAT64
from blunt.data.dataset import same_cells
from blunt.evasion.searches.actions import ActionSwitch
from blunt.evasion.searches.mending import RuleMender

# Tuned by benchmarks/robust_trees.py. Each is the chance of what its comment says.
_INSIDE = 0.4  # a new value is not at an end of its range
_EMPTIED = 0.15  # a cell goes missing, if it may
_ONE_MORE_CELL = 0.25  # one more cell changes
_UNDONE = 0.25  # a cell that costs something goes back, and so frees its part of the budget
_UNDONE_OR_RAISED = 0.625  # such a cell goes back or rises; otherwise it falls
# These two chances were chosen by hand.
_SWITCHED = 0.3  # an action is taken or given up; half of the time, nothing else changes
_MENDED = 0.7  # a broken rule is mended by moving another cell, and not by moving less

_STEP_RANGE = 30.0  # the ratio of the longest step to the shortest, tuned by the same benchmark

_NO_CELL = -1


class _Columns(NamedTuple):
    """What the kernel needs to know of the budget."""

    changing: Indices
    is_whole: Flags
    is_text: Flags
    may_be_missing: Flags
    costs: MoveCosts


class Proposer:
    """Proposes random allowed points for some rows, each near the row's current point."""

    def __init__(self, budget: FittedBudget, rows: Indices, rng: np.random.Generator) -> None:
        self._budget = budget
        self._rows = rows
        self._rng = rng
        self._low, self._high = budget.geometry.bounding_box(rows)
        self._columns = _Columns(
            changing=np.flatnonzero(budget.changing),
            is_whole=budget.integer,
            is_text=budget.data.text,
            may_be_missing=budget.domain.may_be_missing,
            costs=budget.costs,
        )
        self._mender = RuleMender(budget)
        self._switch = ActionSwitch(budget) if budget.set_by_actions.any() else None
        is_exact_box = budget.is_box and budget.data.precision.max() <= FLOAT64
        # If every point of the bounding box is allowed, a proposal needs no projecting.
        self._box_is_budget = is_exact_box and not (budget.free.any() or budget.is_tied)

    def keep(self, wanted: Flags) -> None:
        """Go on with only these of the rows."""
        self._rows = self._rows[wanted]
        self._low = self._low[wanted]
        self._high = self._high[wanted]

    def propose(self, points: Floats, most_cells: float) -> Floats:
        """The points with up to about `most_cells` cells changed, or an action switched."""
        if self._switch is None:
            proposed = self._with_cells_changed(points, most_cells, fees=np.zeros(len(points)))
        else:
            proposed = self._with_actions_changed(self._switch, points, most_cells)
        if self._box_is_budget:
            return proposed
        if self._mender.conditions:
            self._mend(proposed, points)
        return self._budget.geometry.project(self._rows, proposed)

    def _with_cells_changed(self, points: Floats, most_cells: float, fees: Floats) -> Floats:
        if not len(self._columns.changing):
            return points.copy()
        origin = self._budget.points[self._rows]
        return _change_cells(
            points, origin, self._low, self._high, fees, self._columns, most_cells, self._rng
        )

    def _with_actions_changed(
        self, switch: ActionSwitch, points: Floats, most_cells: float
    ) -> Floats:
        rows = self._rows
        own_moves, taken = switch.split(rows, points)
        draws = self._rng.random(len(rows))
        which = np.flatnonzero(draws < _SWITCHED)
        actions = self._rng.integers(taken.shape[1], size=len(which))
        taken[which] = switch.switched(rows[which], taken[which], actions, self._rng)
        changed = self._with_cells_changed(own_moves, most_cells, switch.fees(taken))
        only_switched = draws < _SWITCHED / 2
        return switch.join(rows, np.where(only_switched[:, None], own_moves, changed), taken)

    def _mend(self, proposed: Floats, points: Floats) -> None:
        """Mend the broken rules of a random share of the `proposed` points, in place.

        The other proposals are left to `project`.
        """
        which = np.flatnonzero(self._rng.random(len(points)) < _MENDED)
        rows = self._rows[which]
        mended = proposed[which]
        self._mender.by_one_cell(rows, mended, points[which], self._rng)
        if self._budget.is_discrete:
            # Older moves make way, or else projecting might undo the mend.
            own_moves, fees = self._own_moves_and_fees(rows, mended)
            is_kept = ~same_cells(mended, points[which]) | ~same_cells(mended, own_moves)
            origin = self._budget.points[rows]
            _make_room_in_each(own_moves, origin, is_kept, fees, self._columns, self._rng)
            mended = np.where(is_kept, mended, own_moves)
        proposed[which] = mended

    def _own_moves_and_fees(self, rows: Indices, points: Floats) -> tuple[Floats, Floats]:
        if self._switch is None:
            return points.copy(), np.zeros(len(rows))
        own_moves, taken = self._switch.split(rows, points)
        return own_moves, self._switch.fees(taken)


@jit
def _change_cells(
    points: Floats,
    origin: Floats,
    low: Floats,
    high: Floats,
    fees: Floats,
    columns: _Columns,
    most_cells: float,
    rng: np.random.Generator,
) -> Floats:
    """A copy of the points, in each of which a random number of cells take new values.

    A cell that is paid for by the unit takes a step, or goes back to its `origin`. Any other cell
    jumps to an end of its range from `low` to `high`, or to a random value in it. `fees` has what
    each point already pays for actions.
    """
    costs = columns.costs
    proposed = points.copy()
    is_kept = np.zeros(points.shape[1], dtype=np.bool_)
    for p in range(len(points)):
        count = int(most_cells ** rng.random())
        if rng.random() < _ONE_MORE_CELL:
            count += 1
        step_share = _STEP_RANGE ** -rng.random() / np.sqrt(count)
        indivisible = _NO_CELL  # the last cell that took a whole step or paid a fee
        for _ in range(count):
            k = columns.changing[int(rng.random() * len(columns.changing))]
            least = low[p, k]
            greatest = high[p, k]
            value = points[p, k]
            draw = rng.random()
            if columns.may_be_missing[k] and rng.random() < _EMPTIED:
                value = np.nan
            elif costs.rise[k] + costs.fall[k] > 0:
                step = (greatest - least) * step_share
                if columns.is_whole[k]:
                    step = np.ceil(step)
                    indivisible = k
                if costs.fee[k] > 0 and rng.random() > _INSIDE:
                    step = greatest - least  # a short move is seldom worth its fee
                rises = value == least or (value != greatest and draw < _UNDONE_OR_RAISED)
                stepped = value + step if rises else value - step
                stepped = min(max(stepped, least), greatest)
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
            is_kept[indivisible] = True
            _make_room(proposed[p], origin[p], is_kept, fees[p], columns, rng)
            is_kept[indivisible] = False
    return proposed


@jit
def _make_room_in_each(
    points: Floats,
    origin: Floats,
    is_kept: Flags,
    fees: Floats,
    columns: _Columns,
    rng: np.random.Generator,
) -> None:
    for p in range(len(points)):
        _make_room(points[p], origin[p], is_kept[p], fees[p], columns, rng)


@jit
def _make_room(
    point: Floats,
    origin: Floats,
    is_kept: Flags,
    fees: float,
    columns: _Columns,
    rng: np.random.Generator,
) -> None:
    """Undo other moves until the kept ones, and the `fees` of the actions, are affordable.

    Shrinking all moves alike would undo a whole step.
    """
    costs = columns.costs
    changing = columns.changing
    spent = fees
    for k in changing:
        spent += move_cost(costs, k, point[k] - origin[k])
    first = int(rng.random() * len(changing))
    for turn in range(len(changing)):
        k = changing[(first + turn) % len(changing)]
        paid = move_cost(costs, k, point[k] - origin[k])
        if spent > costs.total and not is_kept[k] and paid > 0:
            point[k] = origin[k]
            spent -= paid
