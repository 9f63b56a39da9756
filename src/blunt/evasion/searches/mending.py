"""Mends a point that breaks a rule by moving other cells further.

`project` only takes moves back. Under `a <= b` that stops `a` at `b`, whereas raising `b` as well
may be the better attack. A rule says only whether it holds, so each mend is found by bisection.
The mended points may exceed the radius, and have to be projected.
"""

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.ties import Condition
from blunt.data.dataset import same_cells

_SWEEPS = 2  # passes over the rules, since mending one can break another
_ROUGH_BISECTIONS = 6  # the local search refines its points by itself
_FINE_BISECTIONS = 14


class RuleMender:
    """Changes `points` in place to keep the rules. `rows[p]` is the row that point p came from."""

    def __init__(self, budget: FittedBudget) -> None:
        self._budget = budget
        self._ties = budget.ties
        self.conditions = [each for each in budget.ties.conditions if each.rule is not None]

    def by_one_cell(
        self, rows: Indices, points: Floats, before: Floats, rng: np.random.Generator
    ) -> None:
        """For each rule that a change from `before` broke, move a random unchanged cell."""
        for _ in range(_SWEEPS):
            failures = self._ties.failures(rows, points, self.conditions)
            if not failures.any():
                return
            for place in np.flatnonzero(failures.any(axis=0)):
                which = np.flatnonzero(failures[:, place])
                points[which] = self._with_one_cell_moved(
                    self.conditions[place], rows[which], points[which], before[which], rng
                )

    def by_all_cells(self, rows: Indices, points: Floats, unit_losses: Floats) -> None:
        """Mend each broken rule by moving all its numbers, and most those that lose least.

        `unit_losses` has what a move of 1 loses in each cell. If the rule is linear, the result is
        the nearest point that keeps it, with distance weighted by those losses.
        """
        for condition in self.conditions:
            which = np.flatnonzero(~self._holds(condition, rows, points))
            columns = np.flatnonzero(condition.inputs & self._budget.changing & ~self._budget.text)
            if not len(which) or not len(columns):
                continue
            moves = self._mends_by_column(condition, rows[which], points[which], columns)
            losses = np.abs(moves) * unit_losses[np.ix_(which, columns)]
            weights = np.where(moves != 0, 1 / np.square(losses + 1e-100), 0.0)
            weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
            points[np.ix_(which, columns)] += weights * moves

    def _with_one_cell_moved(
        self,
        condition: Condition,
        rows: Indices,
        points: Floats,
        before: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        """The points, each with one random unchanged input of the rule moved so that it holds.

        A point for which no such value is found stays as it is.
        """
        budget = self._budget
        can_move = condition.inputs & budget.changing & same_cells(points, before)
        columns = np.where(can_move, rng.random(points.shape), -1).argmax(axis=1)
        cells = np.arange(len(rows)), columns
        values = points[cells]
        low, high = (end[cells] for end in budget.geometry.bounding_box(rows))
        # A sum or a difference of cells stays the same if this one follows the change.
        change = np.nan_to_num(points - before) @ condition.inputs
        anywhere = low + rng.random(len(rows)) * (high - low)
        candidates = np.clip([values + change, values - change, anywhere, low, high], low, high)
        candidates = np.where(can_move[cells], candidates, values)
        points[cells] = self._nearest_mend(
            condition, rows, points, columns, candidates, _ROUGH_BISECTIONS
        )
        return points

    def _mends_by_column(
        self, condition: Condition, rows: Indices, points: Floats, columns: Indices
    ) -> Floats:
        """The move with which each of these columns alone would mend each point, or else 0."""
        values = points[:, columns]
        low, high = (end[:, columns] for end in self._budget.geometry.bounding_box(rows))
        # One cell may have to go beyond its range to do what all of them will do together.
        far = len(columns) * (high - low)
        down = np.where(values > low, values - far, values)
        up = np.where(values < high, values + far, values)
        mended = self._nearest_mend(
            condition,
            np.repeat(rows, len(columns)),
            np.repeat(points, len(columns), axis=0),
            np.tile(columns, len(rows)),
            np.array([down.ravel(), up.ravel()]),
            _FINE_BISECTIONS,
        )
        return np.asarray(np.nan_to_num(mended.reshape(values.shape) - values))

    def _nearest_mend(
        self,
        condition: Condition,
        rows: Indices,
        points: Floats,
        columns: Indices,
        candidates: Floats,
        bisections: int,
    ) -> Floats:
        """For the cell in `columns[p]` of each point p, a nearby value at which the rule holds.

        The value lies on the way to the nearest of the `candidates` at which the rule holds. Those
        have the shape (candidates, points). If the rule holds at none, the cell's own value is
        returned.
        """
        cells = np.arange(len(rows)), columns
        is_whole = (self._budget.integer | self._budget.text)[columns]
        probes = points.copy()

        def holds_at(values: Floats) -> Flags:
            probes[cells] = values
            return self._holds(condition, rows, probes)

        failing = points[cells]
        holding = failing.copy()
        distance = np.full(len(rows), np.inf)
        for values in np.where(is_whole, np.rint(candidates), candidates):
            is_nearer = holds_at(values) & (np.abs(values - failing) < distance)
            holding[is_nearer] = values[is_nearer]
            distance[is_nearer] = np.abs(values - failing)[is_nearer]
        for _ in range(bisections):
            middle = (failing + holding) / 2
            middle = np.where(is_whole, np.rint(middle), middle)
            if (same_cells(middle, failing) | same_cells(middle, holding)).all():
                break
            holds = holds_at(middle)
            holding = np.where(holds, middle, holding)
            failing = np.where(holds, failing, middle)
        return holding

    def _holds(self, condition: Condition, rows: Indices, points: Floats) -> Flags:
        return ~self._ties.failures(rows, points, [condition])[:, 0]
