"""A cheap attack that keeps up with a smooth model while it learns.

A full gradient by finite differences costs a prediction for each column of each row. The gradients
of different rows lie mostly in a few directions, so those are learnt from a few rows, and measured
on all, as in guided evolutionary strategies (Maheswaranathan et al. 2019).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.searches.actions import ActionSwitch
from blunt.evasion.target import Target

# Tuned by benchmarks/robust_networks.py.
_STEP = 0.05  # as a share of each column's large move
_DIRECTIONS = 8  # for two classes; each further class adds two
_MAX_DIRECTIONS = 32
_ROWS_IN_FULL = 2  # the whole gradient of this many rows is measured in each step
_MAX_COLUMNS_IN_FULL = 1024
_FADING = 0.8  # the factor by which earlier gradients lose weight in each step
_FEW_COLUMNS = 64
_FRESH_STARTS = 2  # the random starts that each step adds, if the columns are few
_LARGEST_RISE = 1e6

Array = NDArray[Any]  # of the rows' own float type


class SubspaceGradientAttack:
    """An attack that takes one step at a time, and remembers its progress between steps.

    It holds each row's last move, and the directions of recent gradients. Both are measured in
    units of each column's `large_move`.
    """

    def __init__(self, budget: FittedBudget, start: Floats, rng: np.random.Generator) -> None:
        width = budget.points.shape[1]
        self._budget = budget
        self._rng = rng
        self._dtype = budget.data.float_type
        self._columns = np.flatnonzero(budget.changing & ~budget.text)
        self._unit = np.zeros(width, dtype=self._dtype)
        self._unit[self._columns] = budget.large_move[self._columns]
        self._inverse_unit = 1 / np.where(self._unit > 0, self._unit, np.inf)
        moves = np.nan_to_num((start - budget.points) * self._inverse_unit)
        self._moves = moves.astype(self._dtype)
        self._known_directions = np.zeros((0, width), dtype=self._dtype)

    def step(self, target: Target, rows: Indices) -> Floats:
        """New attacking points for these rows."""
        budget = self._budget
        origin = budget.points[rows]
        # Estimate the gradient at a random point between the row and its last perturbation, which
        # approximates the mean gradient along that segment.
        share = self._rng.random((len(rows), 1)).astype(self._dtype)
        start = origin.astype(self._dtype) + self._moves[rows] * share * self._unit
        if budget.is_tied:
            start = budget.geometry.project(rows, start.astype(np.float64)).astype(self._dtype)
        moved, margins = self._descend(target, rows, start)
        # With few columns a model soon learns to mislead one step, and more steps cost little.
        if len(self._columns) <= _FEW_COLUMNS:
            for _ in range(_FRESH_STARTS):
                start = budget.sampler.sample(rows, self._rng).astype(self._dtype)
                other, other_margins = self._descend(target, rows, start)
                moved = np.where((other_margins < margins)[:, None], other, moved)
                margins = np.minimum(other_margins, margins)
        if budget.set_by_actions.any():
            self._try_each_action(target, rows, moved, margins)
        self._moves[rows] = np.nan_to_num((moved - origin) * self._inverse_unit, copy=False)
        free_text = budget.free & budget.data.text
        return budget.sampler.with_free_cells_drawn(rows, moved, free_text, self._rng)

    def _try_each_action(
        self, target: Target, rows: Indices, moved: Floats, margins: Floats
    ) -> None:
        """Take or give up each action, in place, wherever that lowers the margin."""
        budget = self._budget
        switch = ActionSwitch(budget)
        for action in self._rng.permutation(len(budget.actions)):
            own_moves, taken = switch.split(rows, moved)
            taken = switch.switched(rows, taken, np.full(len(rows), action), self._rng)
            other = budget.geometry.project(rows, switch.join(rows, own_moves, taken))
            other_margins = target.margins(rows, other)
            is_better = other_margins < margins
            moved[is_better] = other[is_better]
            margins[is_better] = other_margins[is_better]

    def _probe(self, target: Target, rows: Indices, probes: Array) -> Floats:
        """The margins at points that may be a little outside the budget."""
        budget = self._budget
        probes = budget.geometry.within_bounds(probes)
        if budget.derives:
            # A probe may break a rule, but the model cannot be given an undefined cell.
            formulas = [each for each in budget.ties.conditions if each.rule is None]
            undefined = budget.ties.failures(rows, probes, formulas).any(axis=1)
            outside = probes[undefined].astype(np.float64)
            probes[undefined] = budget.geometry.project(rows[undefined], outside)
        return target.probe(target.margins, rows, probes)

    def _descend(self, target: Target, rows: Indices, points: Array) -> tuple[Floats, Floats]:
        """Follow the gradient at `points` to the edge of the budget. Returns points and margins.

        Where the margin at the edge is higher than at the start, the start is returned instead.
        """
        geometry = self._budget.geometry
        margins = target.margins(rows, points)
        gradient = self._gradient(target, rows, points, margins)
        moved = geometry.maximise(rows, (-gradient * self._inverse_unit).astype(np.float64))
        edge_margins = target.margins(rows, moved.astype(self._dtype))
        # A model that sees only the budget's edge learns to be right there, and wrong inside.
        inside = np.flatnonzero(edge_margins > margins)
        moved[inside] = geometry.project(rows[inside], points[inside].astype(np.float64))
        return moved, np.minimum(edge_margins, margins)

    def _gradient(self, target: Target, rows: Indices, points: Array, margins: Floats) -> Array:
        """The gradient of each margin, within the known directions and the row's last move."""

        def rise(direction: Array) -> Array:
            change = self._probe(target, rows, points + direction * (_STEP * self._unit)) - margins
            return np.clip(change, -_LARGEST_RISE, _LARGEST_RISE).astype(self._dtype)

        last_moves = self._moves[rows]
        basis = self._basis(target, rows, points, margins)
        rises = np.array([rise(direction) for direction in basis]).reshape(-1, len(rows))
        gradient: Array = rises.T @ basis
        if len(basis) < len(self._columns):
            outside_basis = last_moves - (last_moves @ basis.T) @ basis
            outside_basis /= np.maximum(np.linalg.norm(outside_basis, axis=1, keepdims=True), 1e-6)
            gradient += rise(outside_basis)[:, None] * outside_basis
        is_flat = ~gradient.any(axis=1)  # a probability that rounds to 0 or 1 shows no slope
        gradient[is_flat] = -last_moves[is_flat]
        return gradient

    def _basis(self, target: Target, rows: Indices, points: Array, margins: Floats) -> Array:
        """Orthonormal rows that span most of the gradients seen lately."""
        count = min(_DIRECTIONS + 2 * (target.n_classes - 2), _MAX_DIRECTIONS)
        if len(self._columns) <= 2 * count:  # we can afford every column
            is_own_column = self._columns[:, None] == np.arange(points.shape[1])
            return np.array(is_own_column, dtype=self._dtype)
        gradients = [self._known_directions * self._dtype(_FADING)]
        # Rows of low margin are the likeliest to be measured in full.
        priority = expit(-margins) + 1e-4
        for p in self._rng.choice(len(rows), _ROWS_IN_FULL, p=priority / priority.sum()):
            gradients.append(self._unit_gradient(target, rows[p], points[p], margins[p]))
        stacked = np.vstack(gradients).astype(np.float64)
        # This gives the leading singular vectors, several times more quickly than an SVD does.
        eigenvalues, eigenvectors = np.linalg.eigh(stacked @ stacked.T)
        strongest = np.flatnonzero(eigenvalues > 1e-6)[::-1][: 3 * count]
        self._known_directions = (eigenvectors[:, strongest].T @ stacked).astype(self._dtype)
        basis = self._known_directions[:count]
        return np.asarray(basis / np.linalg.norm(basis, axis=1, keepdims=True))

    def _unit_gradient(self, target: Target, row: int, point: Array, margin: float) -> Array:
        """The direction of one row's gradient, with a prediction for each column."""
        budget = self._budget
        columns = self._rng.permutation(self._columns)[:_MAX_COLUMNS_IN_FULL]
        would_leave_bounds = point + _STEP * self._unit > budget.bounds[1]
        steps = np.where(would_leave_bounds, -_STEP, _STEP)[columns]
        probes = np.tile(point, (len(columns), 1))
        probes[np.arange(len(columns)), columns] += steps * self._unit[columns]
        changes = self._probe(target, np.full(len(columns), row), probes) - margin
        gradient = np.zeros_like(point)
        gradient[columns] = np.clip(changes, -_LARGEST_RISE, _LARGEST_RISE) / steps
        return np.asarray(gradient / max(np.linalg.norm(gradient), 1e-20))
