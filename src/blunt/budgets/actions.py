"""Actions: changes to several cells of a row for one fee."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets import rounding


@dataclass(frozen=True, eq=False, kw_only=True)
class Action:
    """A row takes an action once at most, and nothing else changes the action's cells."""

    name: str
    fee: float
    columns: Indices
    amounts: Floats  # (its columns,) the new value or code, NaN for a blank, or what is added
    is_added: Flags  # (its columns,)
    bounds: Floats  # (2, its columns)
    precision: Floats  # (its columns,) of the types that its results are rounded to
    # Its `set`, `add` and `blank` with the user's values, and columns by position.
    changes: dict[str, Any] = field(repr=False)

    def result(self, origin: Floats) -> tuple[Floats, Flags]:
        """The cells of its columns once these rows take it, and which rows can.

        A row cannot if a cell would leave its bounds. Adding to a missing cell leaves it missing.
        """
        values = np.where(self.is_added, origin[:, self.columns] + self.amounts, self.amounts)
        low, high = self.bounds
        available = ~((values < low) | (values > high)).any(axis=1)
        if (self.precision > rounding.FLOAT64).any():
            values = self._in_type(values)
        return values, available

    def _in_type(self, values: Floats) -> Floats:
        """The nearest values that the types hold within the bounds."""
        low, high = self.bounds
        below = rounding.floor_in_type(values, self.precision, False)
        above = rounding.ceil_in_type(values, self.precision, False)
        is_nearer_below = values - below <= above - values
        return np.where((is_nearer_below & (below >= low)) | (above > high), below, above)

    @property
    def blanked(self) -> Indices:
        """The columns of numbers that it makes missing."""
        return self.columns[np.isnan(self.amounts)]


def columns_of(actions: tuple[Action, ...], width: int) -> Flags:
    """Which columns each action changes, as (actions, columns)."""
    changes = np.zeros((len(actions), width), dtype=bool)
    for place, action in enumerate(actions):
        changes[place, action.columns] = True
    return changes


def best_disjoint(savings: Floats, changes: Flags) -> Flags:
    """For each row of (points, actions), the actions that save most and share no column."""
    clashes = (changes @ changes.T) & ~np.eye(len(changes), dtype=bool)
    taken = savings > 0
    contested = taken & (taken @ clashes)
    while contested.any():
        # Branch on one action, for all the points at which it has a rival.
        action = int(contested.any(axis=0).argmax())
        points = np.flatnonzero(contested[:, action])
        own = savings[points]
        with_it = best_disjoint(np.where(clashes[action], 0.0, own), changes)
        without_it = best_disjoint(np.where(np.arange(len(changes)) == action, 0.0, own), changes)
        is_better = own.sum(axis=1, where=with_it) >= own.sum(axis=1, where=without_it)
        taken[points] = np.where(is_better[:, None], with_it, without_it)
        contested[points] = False
    return taken
