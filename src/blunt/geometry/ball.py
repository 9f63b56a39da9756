"""A budget fitted to a data set: it measures moves, makes them and holds them in."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from blunt._jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.geometry.budget import Budget, resized
from blunt.geometry.pair import L1, L2, LINF, Rules, l1_threshold, length_between, listed_gaps
from blunt.geometry.threads import in_parts

# Rows that are exactly two radii apart must be able to meet, whichever way their values round.
ROUNDING = 1 + 2.0**-40


class Rows(Protocol):
    @property
    def points(self) -> Floats: ...
    @property
    def codes(self) -> Indices: ...
    @property
    def extent(self) -> tuple[Floats, Floats]: ...


@dataclass(frozen=True, eq=False)
class Ball:
    """The moves with ``‖move * stretch‖ <= radius``. Rows stay in the user's units throughout."""

    radius: float
    norm: int
    stretch: Floats  # (columns,)
    units: Floats  # 1 / stretch
    budget: Budget  # as it was given

    @property
    def moving(self) -> Flags:
        return np.ones(len(self.stretch), dtype=bool)

    def as_budget(self) -> Budget:
        """The budget with its scale resolved, so that it means the same on other rows."""
        return replace(resized(self.budget, self.radius), scale=self.units)

    def at_rest(self) -> Self:
        """The ball of radius 0, whose gaps are plain distances."""
        return replace(self, radius=0.0, norm=L2)

    def rules(self, unit: float, left: Indices, right: Indices) -> Rules:
        """For gaps in multiples of `unit`, between rows of the classes `left` and `right`."""
        # In a unit of the data's width, a reach past twice the number of columns closes all.
        reach = min(2 * self.radius / unit, 4.0 * len(self.stretch))
        return Rules(self.norm, reach, self.stretch / unit)

    def length(self, move: Floats) -> float:
        """The least radius that allows this move."""
        return _length(np.zeros_like(move), move, self.stretch, self.norm, np.empty_like(move))

    def lengths(self, points: Floats, source: Indices, moved: Floats) -> Floats:
        """How far each row of `moved` is from `points[source]`, in the budget's norm."""
        return _lengths(points, source, moved, np.arange(len(moved)), self.stretch, self.norm)

    def meeting_radii(self, rows: Rows, i: Indices, j: Indices) -> Floats:
        """The least radius at which rows i and j can meet, for each pair."""
        return _lengths(rows.points, i, rows.points, j, self.stretch, self.norm) / 2

    def closing_radius(self, rows: Rows) -> float:
        """A radius that closes all that any radius can."""
        return self.length(rows.extent[1] - rows.extent[0]) * 1.001

    def distances(self, points: Floats, i: Indices, j: Indices) -> Floats:
        """The Euclidean distance of each pair (points[i], points[j])."""
        any_class = np.zeros(len(points), dtype=np.int64)
        return shared_gaps(points, self.at_rest().rules(1.0, any_class, any_class), i, j)

    def hold_still(self, rows: Rows, source: Indices, moved: Floats) -> None:
        """Put back the cells of `moved` that no radius lets move."""

    def confine(self, rows: Rows, source: Indices, moved: Floats) -> None:
        """Replace each row of `moved` by the nearest point within reach of its source row."""
        terms = self.stretch, self.norm, self.radius
        in_parts(lambda part: project(rows.points, source[part], moved[part], *terms), *moved.shape)

    def meeting_points(self, rows: Rows, source: Indices, partner: Indices) -> Floats:
        """Where each source row would meet its partner, if both could get there."""
        middle = np.empty((len(source), rows.points.shape[1]))
        in_parts(
            lambda part: _midpoints(rows.points, source[part], partner[part], middle[part]),
            *middle.shape,
        )
        return middle

    def approach(self, rows: Rows, source: Indices, partner: Indices) -> Floats:
        """Where each source row ends when it and its partner close their gap."""
        # Projecting the meeting point closes this row's part of what the pair can close, and rows
        # that can meet keep that point itself, which is the same for both, bit for bit.
        moved = self.meeting_points(rows, source, partner)
        self.confine(rows, source, moved)
        return moved

    def embed(self, points: Floats) -> Floats:
        """Scaled coordinates for a kernel, starting with one for each column."""
        return np.asarray((points - points[0]) * self.stretch)


def shared_gaps(points: Floats, rules: Rules, i: Indices, j: Indices) -> Floats:
    """The gap of each pair (points[i], points[j]), on all threads."""
    gaps = np.empty(len(i))

    def fill(part: slice) -> None:
        gaps[part] = listed_gaps(points, points, rules, i[part], j[part])

    in_parts(fill, len(i), points.shape[1] + 20)
    return gaps


@jit
def _midpoints(points: Floats, source: Indices, partner: Indices, middle: Floats) -> None:
    for p in range(len(source)):
        a, b = points[source[p]], points[partner[p]]
        for k in range(len(a)):
            middle[p, k] = a[k] if a[k] == b[k] else 0.5 * a[k] + 0.5 * b[k]


@jit
def _length(origin: Floats, row: Floats, stretch: Floats, norm: int, sizes: Floats) -> float:
    for k in range(len(row)):
        sizes[k] = abs(row[k] - origin[k]) * stretch[k]
    if norm == L2:
        return length_between(sizes, 0.0, np.inf)
    total = 0.0
    for size in sizes:
        total = total + size if norm == L1 else max(total, size)
    return total


@jit
def _lengths(a: Floats, i: Indices, b: Floats, j: Indices, stretch: Floats, norm: int) -> Floats:
    lengths, sizes = np.empty(len(i)), np.empty(len(stretch))
    for p in range(len(i)):
        lengths[p] = _length(a[i[p]], b[j[p]], stretch, norm, sizes)
    return lengths


@jit
def project(
    points: Floats, source: Indices, moved: Floats, stretch: Floats, norm: int, radius: float
) -> None:
    sizes = np.empty(len(stretch))
    for p in range(len(source)):
        origin, row = points[source[p]], moved[p]
        length = _length(origin, row, stretch, norm, sizes)
        if length <= radius * ROUNDING:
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
        if length > radius * ROUNDING:
            for k in range(len(row)):
                row[k] = _step(origin[k], row[k], abs(row[k] - origin[k]) * (radius / length))


@jit
def _step(start: float, target: float, distance: float) -> float:
    """Go `distance` from start towards target, rounding back rather than too far."""
    end = min(start + distance, target) if target > start else max(start - distance, target)
    return float(np.nextafter(end, start)) if abs(end - start) > distance * ROUNDING else end
