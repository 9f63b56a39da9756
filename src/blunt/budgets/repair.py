"""Mends points that break a rule or leave a derived column undefined, keeping most of each move.

Every change takes cells back towards their row, so the point stays within its radius. That can
break another rule, so each result is checked. The unmoved row is always allowed, so this ends.
"""

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.actions import columns_of
from blunt.budgets.limits import MoveLimits
from blunt.budgets.ties import Condition
from blunt.data.dataset import same_cells

_SWEEPS = 3  # passes that mend one condition at a time, before all failing inputs are undone
_BISECTIONS = 10


class Repair:
    """Mends `points` in place, when `run` is called.

    `taken` says which actions each point takes, as (points, actions). In the methods, `which` has
    positions among the points, and `columns` marks cells of those points.
    """

    def __init__(self, limits: MoveLimits, rows: Indices, points: Floats, taken: Flags) -> None:
        self._limits = limits
        self._ties = limits.ties
        self._rows = rows
        self._points = points
        self._taken = taken
        self._origin = limits.points[rows]
        self._action_columns = columns_of(self._ties.actions, points.shape[1])

    def run(self) -> None:
        """Mend the points until each one keeps every condition."""
        conditions = self._ties.conditions
        inputs = np.array([condition.inputs for condition in conditions])
        failing = np.arange(len(self._rows))
        for sweep in range(_SWEEPS + len(conditions)):
            failures = self._ties.failures(self._rows[failing], self._points[failing], conditions)
            if not failures.any():
                break
            if sweep < _SWEEPS:
                for place in np.flatnonzero(failures.any(axis=0)):
                    self._mend(failing[failures[:, place]], conditions[place])
            else:
                # A condition whose cells are all back at the row holds, and cannot fail again.
                self._points[failing] = self._undone(failing, failures @ inputs)
            failing = failing[failures.any(axis=1)]

    def _mend(self, which: Indices, condition: Condition) -> None:
        """Move these points back towards their rows, just far enough to keep this condition."""
        which = which[self._fails(which, self._points[which], condition)]
        if len(which):
            columns = self._columns_to_give_up(which, condition)
            self._points[which] = self._furthest_allowed(which, columns, condition)

    def _columns_to_give_up(self, which: Indices, condition: Condition) -> Flags:
        """Which cells of each point to take back, as (points, columns).

        If undoing one cell is enough to keep the condition, the result is the one such cell that
        moved least. Otherwise it is every changed cell on which the condition depends.
        """
        origin = self._origin[which]
        changed = condition.inputs & ~same_cells(self._points[which], origin)
        all_columns = np.arange(changed.shape[1])

        # Try undoing each changed cell on its own.
        places, columns = np.nonzero(changed)
        one_cell = columns[:, None] == all_columns
        still_fails = self._fails(which[places], self._undone(which[places], one_cell), condition)
        mends = changed.copy()
        mends[places, columns] = ~still_fails

        # A cell that became missing, or stopped being so, counts as a large move.
        sizes = np.nan_to_num(np.abs(self._points[which] - origin) / self._large_moves(), nan=1.0)
        shortest = np.where(mends, sizes, np.inf).argmin(axis=1)
        is_shortest = shortest[:, None] == all_columns
        return np.where(mends.any(axis=1, keepdims=True), is_shortest, changed)

    def _large_moves(self) -> Floats:
        """A positive size for each column, by which moves in different columns are compared."""
        limits = self._limits
        return np.where(limits.large_move > 0, limits.large_move, limits.units)

    def _furthest_allowed(self, which: Indices, columns: Flags, condition: Condition) -> Floats:
        """The points with as much of these cells' moves kept as the condition allows.

        Undoing the cells keeps the condition, so bisection starts from there.
        """
        limits = self._limits
        allowed = self._undone(which, columns)
        start = allowed.copy()
        # A change of text, a blank and an action cannot be kept in part.
        is_divisible = ~limits.text & ~(self._taken[which] @ self._action_columns)
        move = np.where(is_divisible, np.nan_to_num(self._points[which] - start), 0.0)
        kept = np.zeros((len(which), 1))  # the share of each move that is known to be allowed
        for halving in range(1, _BISECTIONS + 1):
            step = 0.5**halving
            # Whole moves need only as many halvings as they have binary digits.
            can_refine = np.where(limits.integer, np.abs(move) * step >= 0.25, move != 0)
            if not can_refine.any():
                break
            part = move * (kept + step)
            tried = start + np.where(limits.integer, np.trunc(part), part)
            limits.domain.round_towards_rows(self._rows[which], tried)
            holds = ~self._fails(which, tried, condition)
            allowed[holds] = tried[holds]
            kept[holds] += step
        return allowed

    def _undone(self, which: Indices, columns: Flags) -> Floats:
        """A copy of the points with these cells put back, and any action that set one undone."""
        dropped = self._taken[which] & (columns @ self._action_columns.T)
        columns = columns | (dropped @ self._action_columns)
        return np.where(columns, self._origin[which], self._points[which])

    def _fails(self, which: Indices, points: Floats, condition: Condition) -> Flags:
        return self._ties.failures(self._rows[which], points, [condition])[:, 0]
