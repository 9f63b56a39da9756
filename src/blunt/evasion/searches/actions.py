"""Lets a search take and give up actions, which no change of a single cell can do."""

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.action_geometry import ActionGeometry
from blunt.budgets.actions import columns_of
from blunt.budgets.fitted import FittedBudget


class ActionSwitch:
    """Separates a point's actions from its other moves, changes them, and joins the two again.

    In every method, `taken` says which actions each point takes, as (points, actions).
    """

    def __init__(self, budget: FittedBudget) -> None:
        self._budget = budget
        self._geometry = ActionGeometry(budget)
        self._changes = columns_of(budget.actions, budget.points.shape[1])
        self._fees = np.array([action.fee for action in budget.actions])

    def split(self, rows: Indices, points: Floats) -> tuple[Floats, Flags]:
        """The points with their actions undone, and which actions those were."""
        taken = self._geometry.actions_taken(rows, points)
        return np.where(taken @ self._changes, self._budget.points[rows], points), taken

    def join(self, rows: Indices, own_moves: Floats, taken: Flags) -> Floats:
        """The reverse of `split`. The points may cost too much, and have to be projected."""
        return self._geometry.with_actions(rows, own_moves, taken)

    def fees(self, taken: Flags) -> Floats:
        """What each point pays for its actions."""
        return np.asarray(taken @ self._fees)

    def switched(
        self, rows: Indices, taken: Flags, actions: Indices, rng: np.random.Generator
    ) -> Flags:
        """A new `taken`, in which point p gives up `actions[p]` if it had it, or else takes it.

        The new action is taken first. The point's other actions are then kept, in a random order,
        if they still fit.
        """
        is_switched = actions[:, None] == np.arange(len(self._fees))
        result = np.zeros_like(taken)
        for wanted in (is_switched & ~taken, taken & ~is_switched):
            for action in rng.permutation(np.flatnonzero(wanted.any(axis=0))):
                which = np.flatnonzero(wanted[:, action])
                result[which, action] = self._geometry.can_also_take(
                    rows[which], result[which], action
                )
        return result
