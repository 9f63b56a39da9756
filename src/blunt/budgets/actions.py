"""Actions: changes to several cells of a row for one fee."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets import rounding


@dataclass(frozen=True, eq=False, kw_only=True)
class Action:
    """One action of a budget, fitted to the columns of a data set.

    A row takes an action at most once. If it does, nothing else changes that action's cells.
    """

    name: str
    fee: float
    columns: Indices  # the columns that it changes; the next four fields follow their order
    amounts: Floats  # the new value or code, NaN for a blank number, or the amount that is added
    is_added: Flags  # whether the amount is added to the cell, or replaces it
    bounds: Floats  # (2, len(columns)) the least and the greatest value
    precision: Floats  # the machine epsilon of each column's type
    # The action's `set`, `add` and `blank` as the user gave them, but with columns by position.
    changes: dict[str, Any] = field(repr=False)

    def result(self, origin: Floats) -> tuple[Floats, Flags]:
        """The values that the action gives its columns in these rows, and which rows can take it.

        A row cannot take it if a cell would leave its bounds. Adding to a missing cell leaves it
        missing.
        """
        values = np.where(self.is_added, origin[:, self.columns] + self.amounts, self.amounts)
        low, high = self.bounds
        available = ~((values < low) | (values > high)).any(axis=1)
        if (self.precision > rounding.FLOAT64).any():
            values = self._in_type(values)
        return values, available

    def _in_type(self, values: Floats) -> Floats:
        """Round each value to the nearest one that its column's type holds within the bounds."""
        low, high = self.bounds
        below = rounding.floor_in_type(values, self.precision, whole=False)
        above = rounding.ceil_in_type(values, self.precision, whole=False)
        is_nearer_below = values - below <= above - values
        rounds_down = (is_nearer_below & (below >= low)) | (above > high)
        return np.where(rounds_down, below, above)

    @property
    def blanked(self) -> Indices:
        """The numeric columns that the action makes missing."""
        return self.columns[np.isnan(self.amounts)]


def columns_of(actions: tuple[Action, ...], width: int) -> Flags:
    """Which columns each action changes, as (actions, columns)."""
    changes = np.zeros((len(actions), width), dtype=bool)
    for place, action in enumerate(actions):
        changes[place, action.columns] = True
    return changes


def best_disjoint(savings: Floats, changes: Flags) -> Flags:
    """For each point, the set of actions that saves most, among those that share no column.

    Args:
        savings: What each action would save each point, as (points, actions).
        changes: Which columns each action changes, as (actions, columns).

    Returns:
        Which actions each point takes, as (points, actions).
    """
    clashes = (changes @ changes.T) & ~np.eye(len(changes), dtype=bool)
    taken = savings > 0
    contested = taken & (taken @ clashes)
    while contested.any():
        # Branch on one action, for all the points at which it has a rival.
        action = int(contested.any(axis=0).argmax())
        points = np.flatnonzero(contested[:, action])
        own = savings[points]
        is_this_action = np.arange(len(changes)) == action
        without_rivals = best_disjoint(np.where(clashes[action], 0.0, own), changes)
        without_action = best_disjoint(np.where(is_this_action, 0.0, own), changes)
        saved_without_rivals = own.sum(axis=1, where=without_rivals)
        saved_without_action = own.sum(axis=1, where=without_action)
        beats_rivals = saved_without_rivals >= saved_without_action
        taken[points] = np.where(beats_rivals[:, None], without_rivals, without_action)
        contested[points] = False
    return taken
