"""Mends points that break a rule or leave a derived column undefined, keeping most of each move.

Every change takes cells back towards their row, so the point stays within its radius. That can
break another rule, so each result is checked. A row itself is always allowed.
"""

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.actions import columns_of
from blunt.budgets.limits import MoveLimits
from blunt.budgets.ties import Condition
from blunt.data.dataset import same_cells

_SWEEPS = 3  # over the conditions, before whole columns are undone
_BISECTIONS = 10


class Repair:
    """Works in place on `points`. `taken` has the actions that each takes, as (points, actions)."""

    def __init__(self, limits: MoveLimits, rows: Indices, points: Floats, taken: Flags) -> None:
        self._limits = limits
        self._ties = limits.ties
        self._rows = rows
        self._points = points
        self._taken = taken
        self._origin = limits.points[rows]
        self._action_columns = columns_of(self._ties.actions, points.shape[1])

    def run(self) -> None:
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
        """Take one cell of each point part of the way back, or all of the condition's cells."""
        which = which[self._fails(which, self._points[which], condition)]
        if len(which):
            columns = self._columns_to_give_up(which, condition)
            self._points[which] = self._furthest_allowed(which, columns, condition)

    def _columns_to_give_up(self, which: Indices, condition: Condition) -> Flags:
        """The shortest single move whose undoing mends a point, or else all that it depends on."""
        origin = self._origin[which]
        changed = condition.inputs & ~same_cells(self._points[which], origin)
        places, columns = np.nonzero(changed)
        single = columns[:, None] == np.arange(changed.shape[1])
        still_fails = self._fails(which[places], self._undone(which[places], single), condition)
        mends = changed.copy()
        mends[places, columns] = ~still_fails
        sizes = np.nan_to_num(np.abs(self._points[which] - origin) / self._large_moves(), nan=1.0)
        shortest = np.where(mends, sizes, np.inf).argmin(axis=1)
        is_shortest = shortest[:, None] == np.arange(changed.shape[1])
        return np.where(mends.any(axis=1, keepdims=True), is_shortest, changed)

    def _large_moves(self) -> Floats:
        limits = self._limits
        return np.where(limits.large_move > 0, limits.large_move, limits.units)

    def _furthest_allowed(self, which: Indices, columns: Flags, condition: Condition) -> Floats:
        """Bisect between each point and that point with these cells undone, which is allowed."""
        limits = self._limits
        allowed = self._undone(which, columns)
        start = allowed.copy()
        # Text, a blank and an action cannot be had in part.
        is_divisible = ~limits.text & ~(self._taken[which] @ self._action_columns)
        move = np.where(is_divisible, np.nan_to_num(self._points[which] - start), 0.0)
        kept = np.zeros((len(which), 1))
        for halving in range(1, _BISECTIONS + 1):
            step = 0.5**halving
            # Whole moves need only as many halvings as they have binary digits.
            if not np.where(limits.integer, np.abs(move) * step >= 0.25, move != 0).any():
                break
            part = move * (kept + step)
            tried = start + np.where(limits.integer, np.trunc(part), part)
            limits.domain.round_towards_rows(self._rows[which], tried)
            holds = ~self._fails(which, tried, condition)
            allowed[holds] = tried[holds]
            kept[holds] += step
        return allowed

    def _undone(self, which: Indices, columns: Flags) -> Floats:
        """The points with these cells put back, and with them any action that changed one."""
        dropped = self._taken[which] & (columns @ self._action_columns.T)
        columns = columns | (dropped @ self._action_columns)
        return np.where(columns, self._origin[which], self._points[which])

    def _fails(self, which: Indices, points: Floats, condition: Condition) -> Flags:
        return self._ties.failures(self._rows[which], points, [condition])[:, 0]
