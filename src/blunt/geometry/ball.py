"""A budget fitted to a data set: it measures moves, makes them and holds them in."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blunt._types import Floats, Indices, kernel
from blunt.geometry.budget import NORMS, Budget, column_units
from blunt.geometry.pair import L1, L2, LINF, l1_threshold, length_between, listed_gaps

# Rows that are exactly two radii apart must be able to meet, whichever way their values round.
_ROUNDING = 1 + 2.0**-40


@dataclass(frozen=True, eq=False)
class Ball:
    """The moves with ``‖move * stretch‖ <= radius``. Rows stay in the user's units throughout."""

    radius: float
    norm: int
    stretch: Floats  # (columns,)

    @classmethod
    def fit(cls, budget: Budget, points: Floats) -> Self:
        return cls(budget.radius, NORMS.index(budget.norm), 1 / column_units(budget, points))

    def as_budget(self) -> Budget:
        """The budget with its scale resolved, so that it means the same on other rows."""
        return Budget(self.radius, norm=NORMS[self.norm], scale=1 / self.stretch)

    def at_rest(self) -> Self:
        """The ball of radius 0, whose gaps are plain distances."""
        return replace(self, radius=0.0, norm=L2)

    def length(self, move: Floats) -> float:
        return _length(np.zeros_like(move), move, self.stretch, self.norm, np.empty_like(move))

    def lengths(self, points: Floats, source: Indices, moved: Floats) -> Floats:
        """How far each row of `moved` is from `points[source]`, in the budget's norm."""
        return _lengths(points, source, moved, np.arange(len(moved)), self.stretch, self.norm)

    def separations(self, points: Floats, i: Indices, j: Indices) -> Floats:
        """How far apart each pair (points[i], points[j]) is, in the budget's norm."""
        return _lengths(points, i, points, j, self.stretch, self.norm)

    def distances(self, points: Floats, i: Indices, j: Indices) -> Floats:
        """The Euclidean distance of each pair (points[i], points[j])."""
        distances = np.empty(len(i))
        listed_gaps(points, points, self.stretch, L2, 0.0, i, j, distances)
        return distances

    def confine(self, points: Floats, source: Indices, moved: Floats) -> None:
        """Replace each row of `moved` by the nearest point within reach of `points[source]`."""
        _confine(points, source, moved, self.stretch, self.norm, self.radius)

    def approach(self, points: Floats, source: Indices, partner: Indices) -> Floats:
        """Where each source row ends when it and its partner close their gap."""
        # Projecting the midpoint closes half of what the pair can close, and rows that can meet
        # keep the midpoint itself, which is the same for both, bit for bit.
        moved = _midpoints(points, source, partner)
        self.confine(points, source, moved)
        return moved


@kernel
def _midpoints(points: Floats, source: Indices, partner: Indices) -> Floats:
    middle = np.empty((len(source), points.shape[1]))
    for p in range(len(source)):
        a, b = points[source[p]], points[partner[p]]
        for k in range(len(a)):
            middle[p, k] = a[k] if a[k] == b[k] else 0.5 * a[k] + 0.5 * b[k]
    return middle


@kernel
def _length(origin: Floats, row: Floats, stretch: Floats, norm: int, sizes: Floats) -> float:
    for k in range(len(row)):
        sizes[k] = abs(row[k] - origin[k]) * stretch[k]
    if norm == L2:
        return length_between(sizes, 0.0, np.inf)
    total = 0.0
    for size in sizes:
        total = total + size if norm == L1 else max(total, size)
    return total


@kernel
def _lengths(a: Floats, i: Indices, b: Floats, j: Indices, stretch: Floats, norm: int) -> Floats:
    lengths, sizes = np.empty(len(i)), np.empty(len(stretch))
    for p in range(len(i)):
        lengths[p] = _length(a[i[p]], b[j[p]], stretch, norm, sizes)
    return lengths


@kernel
def _confine(
    points: Floats, source: Indices, moved: Floats, stretch: Floats, norm: int, radius: float
) -> None:
    sizes = np.empty(len(stretch))
    for p in range(len(source)):
        origin, row = points[source[p]], moved[p]
        length = _length(origin, row, stretch, norm, sizes)
        if length <= radius * _ROUNDING:
            continue
        threshold = l1_threshold(sizes, radius) if norm == L1 else 0.0
        for k in range(len(row)):
            if norm == L2:
                allowed = sizes[k] * (radius / length)
            elif norm == LINF:
                allowed = min(sizes[k], radius)
            else:
                allowed = max(sizes[k] - threshold, 0.0)
            if allowed < sizes[k]:
                row[k] = _step(origin[k], row[k], allowed / stretch[k])
        # A small l1 radius is the difference of large sizes, which rounding can leave too long.
        length = _length(origin, row, stretch, norm, sizes)
        if length > radius * _ROUNDING:
            for k in range(len(row)):
                row[k] = _step(origin[k], row[k], abs(row[k] - origin[k]) * (radius / length))


@kernel
def _step(start: float, target: float, distance: float) -> float:
    """Go `distance` from start towards target, rounding back rather than too far."""
    end = min(start + distance, target) if target > start else max(start - distance, target)
    return float(np.nextafter(end, start)) if abs(end - start) > distance * _ROUNDING else end
