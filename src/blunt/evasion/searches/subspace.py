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
from blunt.evasion.target import Target

# Tuned by benchmarks/robust_networks.py.
_STEP = 0.05  # of the reach
_DIRECTIONS, _MAX_DIRECTIONS = 8, 32
_ROWS_IN_FULL = 2
_MAX_COLUMNS_IN_FULL = 1024
_FADING = 0.8
_FEW_COLUMNS, _FRESH_STARTS = 64, 2

Array = NDArray[Any]  # of the budget's type


class SubspaceGradientAttack:
    """Holds each row's last move, in multiples of the reach."""

    def __init__(self, budget: FittedBudget, start: Floats, rng: np.random.Generator) -> None:
        self._budget, self._rng = budget, rng
        self._columns = budget.columns[~budget.data.text[budget.columns]]
        self._reach = np.zeros(len(budget.free), dtype=budget.data.float_type)
        self._reach[self._columns] = budget.reach[self._columns]
        self._per_unit = 1 / np.where(self._reach > 0, self._reach, np.inf)
        self._moves = np.nan_to_num((start - budget.points) * self._per_unit).astype(
            budget.data.float_type
        )
        self._known = np.zeros((0, len(budget.reach)), dtype=budget.data.float_type)

    def step(self, target: Target, rows: Indices) -> Floats:
        """New attacking points for these rows."""
        budget, origin = self._budget, self._budget.points[rows]
        # Estimate the gradient at a random point between the row and its last perturbation, which
        # approximates the mean gradient along that segment.
        part = self._rng.random((len(rows), 1)).astype(budget.data.float_type)
        moved, margins = self._descend(
            target,
            rows,
            origin.astype(budget.data.float_type) + self._moves[rows] * part * self._reach,
        )
        # With few columns a model soon learns to mislead one step, and more steps cost little.
        for _ in range(_FRESH_STARTS if len(self._columns) <= _FEW_COLUMNS else 0):
            other, found = self._descend(
                target, rows, budget.sampler.sample(rows, self._rng).astype(budget.data.float_type)
            )
            moved, margins = (
                np.where((found < margins)[:, None], other, moved),
                np.minimum(found, margins),
            )
        self._moves[rows] = np.nan_to_num((moved - origin) * self._per_unit, copy=False)
        return budget.sampler.with_free_cells_drawn(
            rows, moved, budget.free & budget.data.text, self._rng
        )

    def _descend(self, target: Target, rows: Indices, points: Array) -> tuple[Floats, Floats]:
        """The edge of the budget that the slope at `points` leads to, and the margin there."""
        budget, last, margins = self._budget, self._moves[rows], target.margins(rows, points)

        def rise(direction: Array) -> Array:
            probes = budget.geometry.within_bounds(points + direction * (_STEP * self._reach))
            return np.clip(target.probe(target.margins, rows, probes) - margins, -1e6, 1e6).astype(
                budget.data.float_type
            )

        basis = self._directions(target, rows, points, margins)
        gradient = np.array([rise(line) for line in basis]).reshape(-1, len(rows)).T @ basis
        if len(basis) < len(self._columns):  # also try the part of the last move outside the basis
            own = last - (last @ basis.T) @ basis
            own /= np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-6)
            gradient += rise(own)[:, None] * own
        flat = ~gradient.any(axis=1)  # a probability that rounds to 0 or 1 shows no slope
        gradient[flat] = -last[flat]
        moved = budget.geometry.maximise(rows, (gradient * -self._per_unit).astype(np.float64))
        found = target.margins(rows, moved.astype(budget.data.float_type))
        # A model that sees only the budget's edge learns to be right there, and wrong inside.
        inside = np.flatnonzero(found > margins)
        moved[inside] = budget.geometry.project(rows[inside], points[inside].astype(np.float64))
        return moved, np.minimum(found, margins)

    def _directions(self, target: Target, rows: Indices, points: Array, margins: Floats) -> Array:
        """Orthonormal rows that span most of the gradient seen lately."""
        budget, columns = self._budget, self._columns
        count = min(_DIRECTIONS + 2 * (target.classes - 2), _MAX_DIRECTIONS)
        if len(columns) <= 2 * count:
            return np.array(
                columns[:, None] == np.arange(points.shape[1]), dtype=budget.data.float_type
            )
        danger, seen = expit(-margins) + 1e-4, [self._known * budget.data.float_type(_FADING)]
        for p in self._rng.choice(len(rows), _ROWS_IN_FULL, p=danger / danger.sum()):
            some = self._rng.permutation(columns)[:_MAX_COLUMNS_IN_FULL]
            probes = np.tile(points[p], (len(some), 1))
            step = np.where(points[p] + _STEP * self._reach > budget.bounds[1], -_STEP, _STEP)[some]
            probes[np.arange(len(some)), some] += step * self._reach[some]
            slope = np.zeros_like(points[:1])
            same = np.full(len(some), rows[p])
            found = target.probe(target.margins, same, budget.geometry.within_bounds(probes))
            slope[0, some] = np.clip(found - margins[p], -1e6, 1e6) / step
            seen.append(slope / max(np.linalg.norm(slope), 1e-20))
        stacked = np.vstack(seen).astype(np.float64)
        squares, mixtures = np.linalg.eigh(stacked @ stacked.T)  # several times quicker than an SVD
        strongest = np.flatnonzero(squares > 1e-6)[::-1][: 3 * count]
        self._known = (mixtures[:, strongest].T @ stacked).astype(budget.data.float_type)
        lines = self._known[:count]
        return np.asarray(lines / np.linalg.norm(lines, axis=1, keepdims=True))
