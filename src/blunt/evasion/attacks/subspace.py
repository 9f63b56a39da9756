"""A cheap attack that keeps up with a smooth model while it learns.

Measuring a slope along every column of every row would cost too much. The slopes of different rows
lie mostly in a few directions, so those are learnt from a few rows, and measured on all.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from blunt._types import Floats, Indices
from blunt.evasion.room import Room
from blunt.evasion.target import Target

_STEP = 0.05  # of the reach
_DIRECTIONS, _MOST_DIRECTIONS = 8, 32
_ROWS_IN_FULL = 2
_MOST_COLUMNS_IN_FULL = 1024
_FADING = 0.8
_FEW_COLUMNS, _FRESH_STARTS = 64, 2

Array = NDArray[Any]  # of the room's type


class Pursuit:
    """Holds each row's last move, in multiples of the reach."""

    def __init__(self, room: Room, start: Floats, rng: np.random.Generator) -> None:
        self._room, self._rng = room, rng
        self._columns = room.columns[~room.text[room.columns]]
        self._reach = np.zeros(len(room.free), dtype=room.dtype)
        self._reach[self._columns] = room.reach[self._columns]
        self._per_unit = 1 / np.where(self._reach > 0, self._reach, np.inf)
        self._moves = np.nan_to_num((start - room.points) * self._per_unit).astype(room.dtype)
        self._known = np.zeros((0, len(room.reach)), dtype=room.dtype)

    def renew(self, target: Target, rows: Indices) -> Floats:
        """New attacking points for these rows."""
        room, origin = self._room, self._room.points[rows]
        # Part of the way along the last move, the slope speaks best for the whole way.
        part = self._rng.random((len(rows), 1)).astype(room.dtype)
        moved, margins = self._step(
            target, rows, origin.astype(room.dtype) + self._moves[rows] * part * self._reach
        )
        # With few columns a model soon learns to mislead one step, and more steps cost little.
        for _ in range(_FRESH_STARTS if len(self._columns) <= _FEW_COLUMNS else 0):
            other, found = self._step(target, rows, room.sample(rows, self._rng).astype(room.dtype))
            moved, margins = (
                np.where((found < margins)[:, None], other, moved),
                np.minimum(found, margins),
            )
        self._moves[rows] = np.nan_to_num((moved - origin) * self._per_unit, copy=False)
        return room.with_free_cells_drawn(rows, moved, room.free & room.text, self._rng)

    def _step(self, target: Target, rows: Indices, points: Array) -> tuple[Floats, Floats]:
        """The edge of the budget that the slope at `points` leads to, and the margin there."""
        room, last, margins = self._room, self._moves[rows], target.margins(rows, points)

        def rise(direction: Array) -> Array:
            probes = room.within_bounds(points + direction * (_STEP * self._reach))
            return np.clip(target.margins(rows, probes) - margins, -1e6, 1e6).astype(room.dtype)

        basis = self._directions(target, rows, points, margins)
        slopes = np.array([rise(line) for line in basis]).reshape(-1, len(rows)).T @ basis
        if len(basis) < len(self._columns):  # what is particular to a row lives on in its last move
            own = last - (last @ basis.T) @ basis
            own /= np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-6)
            slopes += rise(own)[:, None] * own
        flat = ~slopes.any(axis=1)  # a probability that rounds to 0 or 1 shows no slope
        slopes[flat] = -last[flat]
        moved = room.maximise(rows, (slopes * -self._per_unit).astype(np.float64))
        found = target.margins(rows, moved.astype(room.dtype))
        # A model that sees only the budget's edge learns to be right there, and wrong inside.
        inside = np.flatnonzero(found > margins)
        moved[inside] = room.project(rows[inside], points[inside].astype(np.float64))
        return moved, np.minimum(found, margins)

    def _directions(self, target: Target, rows: Indices, points: Array, margins: Floats) -> Array:
        """Orthonormal rows that span most of the slopes seen lately."""
        room, columns = self._room, self._columns
        count = min(_DIRECTIONS + 2 * (target.classes - 2), _MOST_DIRECTIONS)
        if len(columns) <= 2 * count:
            return np.array(columns[:, None] == np.arange(points.shape[1]), dtype=room.dtype)
        danger, seen = expit(-margins) + 1e-4, [self._known * room.dtype.type(_FADING)]
        for p in self._rng.choice(len(rows), _ROWS_IN_FULL, p=danger / danger.sum()):
            some = self._rng.permutation(columns)[:_MOST_COLUMNS_IN_FULL]
            probes = np.tile(points[p], (len(some), 1))
            step = np.where(points[p] + _STEP * self._reach > room.bounds[1], -_STEP, _STEP)[some]
            probes[np.arange(len(some)), some] += step * self._reach[some]
            slope = np.zeros_like(points[:1])
            found = target.margins(np.full(len(some), rows[p]), room.within_bounds(probes))
            slope[0, some] = np.clip(found - margins[p], -1e6, 1e6) / step
            seen.append(slope / max(np.linalg.norm(slope), 1e-20))
        stacked = np.vstack(seen).astype(np.float64)
        squares, mixtures = np.linalg.eigh(stacked @ stacked.T)  # several times quicker than an SVD
        strongest = np.flatnonzero(squares > 1e-6)[::-1][: 3 * count]
        self._known = (mixtures[:, strongest].T @ stacked).astype(room.dtype)
        lines = self._known[:count]
        return np.asarray(lines / np.linalg.norm(lines, axis=1, keepdims=True))
