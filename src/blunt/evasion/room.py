"""Where each row may go, for attacks that move one row at a time."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from blunt._jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.geometry import grid
from blunt.geometry.budget import Budget, require_budget
from blunt.geometry.fitting import fit_ball
from blunt.geometry.knapsack import MoveCosts, best_moves
from blunt.geometry.pair import L2, LINF, length_between
from blunt.geometry.table_ball import TableBall
from blunt.tables.arrays import labelled
from blunt.tables.container import Container

# What "any number" means for a free cell: beyond any real split, and within float32.
_FAR, _FAR_WHOLE, _FLOAT16_MAX = 2.0**100, 2.0**52, 65504.0
# Below the allowance of `Ball.confine`, so that what is affordable here is never cut back there.
_AFFORDABLE = 1 + 2.0**-42


class Room:
    """A budget on some rows. Unlike a `Ball`, it shows the free cells, since a model sees them.

    Every point that it gives can be held by the types of the columns.
    """

    def __init__(self, X: Any, y: Any, sample_weight: Any, budget: Budget, *, least_classes: int):
        self.data = data = labelled(X, y, sample_weight, require_budget(budget), least_classes)
        self.ball = ball = fit_ball(budget, data)
        none = np.zeros(len(ball.units), dtype=bool)
        # How far a cell may move down and up if it moves alone.
        self._steps = (np.minimum(ball.radius * ball.units, 1e300),) * 2
        self.free, self.whole, ignored = none, none, none
        self.mobile: Flags = np.ones(len(data.codes), dtype=bool)
        self.bounds = np.full(len(none), -np.inf), np.full(len(none), np.inf)
        if isinstance(ball, TableBall):
            self.free, self.whole, ignored = (ball.lists[k] for k in ("free", "integer", "ignore"))
            self.mobile, self.bounds = ball.movers[data.codes], ball.bounds
            self._steps = ball.steps()[::-1]
        seen = labelled(X, y, None, budget, 1, for_model=True) if self.free.any() else data
        self.points, self.text, self.holed = seen.points, seen.text, seen.holed
        self.precision, self._extent = seen.precision, np.nan_to_num(seen.extent)
        self.labels = np.array(data.classes)[data.codes]
        # Training rows keep a float32 input's type, which halves a network's time.
        self.dtype = np.dtype(np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64)
        self.is_box = ball.norm == LINF or not ball.moving.any() or ball.radius == 0
        self.rounds_moves = bool((self.whole & ball.moving).any() and ball.norm != LINF)
        self.columns = np.flatnonzero((np.maximum(*self._steps) > 0) | self.free)
        self.may_be_missing = self.free & self.holed
        self.as_input = Container(X, seen, self.columns, self.whole, ignored)
        power = 2 if ball.norm == L2 else 1
        self.costs = MoveCosts(
            ball.stretch * ball.moving / (ball.radius or 1) * (not self.is_box),
            power,
            _AFFORDABLE**power,
        )

    @property
    def reach(self) -> Floats:
        """The size of a large move in each column."""
        low, high = self._free_ends(1.0)
        return np.where(self.free, (high - low) / 2, np.maximum(*self._steps))

    def with_levels(self, levels: dict[int, list[Any]]) -> Self:
        """The room in which these free text columns may take these values too."""
        twin = copy.copy(self)
        twin.as_input = self.as_input.with_levels(levels)
        return twin

    def with_precision(self, precision: float) -> Self:
        """The room for a model that casts the rows to a narrower type."""
        twin = copy.copy(self)
        twin.precision = np.maximum(self.precision, precision)
        return twin

    def with_integers(self, ranges: dict[int, tuple[float, float]]) -> Self:
        """The room in which these columns stay whole, and within these ranges too."""
        (low, high), whole = (end.copy() for end in self.bounds), self.whole.copy()
        for k, (least, greatest) in ranges.items():
            low[k], high[k], whole[k] = max(low[k], least), min(high[k], greatest), True
        names = self.data.names or range(len(whole))
        budget = replace(
            self.ball.budget, bounds=(low, high), integer=[names[k] for k in np.flatnonzero(whole)]
        )
        return type(self)(self.as_input.X, self.labels, self.data.weight, budget, least_classes=1)

    def relaxed(self) -> Self:
        """The room without whole steps, in which small moves can add up."""
        twin = copy.copy(self)
        twin.whole, twin.rounds_moves = np.zeros_like(self.whole), False
        if isinstance(self.ball, TableBall):
            twin.ball = replace(self.ball, lists=self.ball.lists | {"integer": twin.whole})
        return twin

    def project(self, rows: Indices, moved: Floats) -> Floats:
        """`moved`, changed in place so that each row is within the budget of `points[rows]`."""
        free = moved[:, self.free]
        self.ball.confine(self.data, rows, moved)
        if free.size:
            free = np.clip(free, *(end[self.free] for end in self._free_ends(np.inf)))
            free = np.where((self.text | self.whole)[self.free], np.rint(free), free)
            allowed = self.mobile[rows, None] & (self.may_be_missing[self.free] | ~np.isnan(free))
            moved[:, self.free] = np.where(allowed, free, self.points[rows][:, self.free])
        return self._in_type(rows, moved)

    def within_bounds(self, points: Any) -> Any:
        """For probes, which may leave the budget a little but not the bounds."""
        if self.ball.budget.bounds is not None:
            np.clip(points, *(end.astype(points.dtype) for end in self.bounds), out=points)
        return points

    def bounding_box(self, rows: Indices, ranges: float = 1.0) -> tuple[Floats, Floats]:
        """The least and the greatest value of each cell.

        A free number goes so many of its column's `ranges` beyond that column's values.
        """
        origin, mobile, ends = self.points[rows], self.mobile[rows, None], []
        for side, step, free_end in zip((-1, 1), self._steps, self._free_ends(ranges), strict=True):
            if self.ball.norm == LINF:
                end = origin + 2 * side * step
                self.ball.confine(self.data, rows, end)
            else:
                end = origin + side * step * mobile
                over = np.abs(end - origin) > step * _AFFORDABLE
                end = np.clip(np.where(over, np.nextafter(end, origin), end), *self._limits())
            end[:, self.free] = np.where(mobile, free_end[self.free], origin[:, self.free])
            ends.append(self._in_type(rows, end))
        return ends[0], ends[1]

    def maximise(self, rows: Indices, direction: Floats) -> Floats:
        """The point in each row's budget that is furthest along its direction, or nearly."""
        return self.maximise_with_bound(rows, direction, 1.0, 1)[0]

    def maximise_with_bound(
        self, rows: Indices, direction: Floats, ranges: float, max_nodes: int
    ) -> tuple[Floats, Floats]:
        """Those points, and by how much a point of each budget may still beat them."""
        ball, shortfall = self.ball, np.zeros(len(rows))
        if ball.norm == L2 and not isinstance(ball, TableBall):
            moved = _along(self.points, rows, direction, ball.units, ball.radius)
            return self.project(rows, moved), shortfall
        origin = self.points[rows]
        if self.is_box or self.rounds_moves or self.free.any():
            low, high = self.bounding_box(rows, ranges)
            corner = np.where(direction > 0, high, np.where(direction < 0, low, origin))
            if self.is_box:
                return corner, shortfall
        if self.rounds_moves:
            limits = np.nan_to_num(np.abs(corner - origin)) * ~self.free
            moves, shortfall = best_moves(direction, limits, self.whole, self.costs, max_nodes)
            moved = origin + np.sign(direction) * moves
        else:
            units = ball.units * ball.moving
            moved = _furthest(
                self.points, rows, direction, units, *self.bounds, ball.norm, ball.radius
            )
        if self.free.any():
            moved[:, self.free] = corner[:, self.free]
        return self.project(rows, moved), shortfall

    def sample(self, rows: Indices, rng: np.random.Generator) -> Floats:
        """A random point on the edge of each row's budget: under linf, a corner.

        Moves are drawn alike for every class, and so give no label away.
        """
        scale = 1.0 if self.is_box else self.ball.stretch
        moved = self.maximise(rows, rng.standard_normal((len(rows), len(self.free))) * scale)
        return self.with_free_cells_drawn(rows, moved, self.free, rng)

    def with_free_cells_drawn(
        self, rows: Indices, moved: Floats, columns: Flags, rng: np.random.Generator
    ) -> Floats:
        """`moved`, with each cell of these free columns taken from a random row."""
        if not columns.any():
            return moved
        donors = rng.integers(len(self.points), size=(len(rows), int(columns.sum())))
        moved[:, columns] = self.points[donors, np.flatnonzero(columns)]
        return self.project(rows, moved)

    def close_gap(self, rows: Indices, partners: Indices) -> Floats:
        """Where each row ends when it and its partner close their gap."""
        moved = self.ball.meeting_points(self.data, rows, partners)
        moved = grid.floor_in_type(moved, self.precision, self.whole)  # alike for both rows
        donor = np.where(self.mobile[partners], np.minimum(rows, partners), partners)
        moved[:, self.free] = self.points[np.where(self.mobile[rows], donor, rows)][:, self.free]
        return self.project(rows, moved)

    def _in_type(self, rows: Indices, moved: Floats) -> Floats:
        if (halves := self.precision == grid.FLOAT16).any():
            moved[:, halves] = np.clip(moved[:, halves], -_FLOAT16_MAX, _FLOAT16_MAX)
        if (self.precision > grid.FLOAT64).any():
            grid.round_towards(self.points, rows, moved, self.precision)
        return moved

    def _limits(self) -> tuple[Floats, Floats]:
        low, high = self.bounds
        return np.where(self.whole, np.ceil(low), low), np.where(self.whole, np.floor(high), high)

    def _free_ends(self, ranges: float) -> tuple[Floats, Floats]:
        (low, high), far = self._extent, np.where(self.whole, _FAR_WHOLE, _FAR)
        beyond = np.minimum(ranges * np.where(high > low, high - low, 1), far)
        low, high = (np.clip(end, *self._limits()) for end in (low - beyond, high + beyond))
        low = grid.ceil_in_type(low, self.precision, self.whole)
        high = grid.floor_in_type(high, self.precision, self.whole)
        for k, levels in self.as_input.levels.items():
            low[k], high[k] = 0, len(levels) - 1
        return low, high


@jit
def _along(
    points: Floats, rows: Indices, direction: Floats, units: Floats, radius: float
) -> Floats:
    """`_furthest` for an l2 ball with no limits, where training spends its time."""
    moved, sizes = np.empty(direction.shape), np.empty(len(units))
    for p in range(len(rows)):
        origin, along, row = points[rows[p]], direction[p], moved[p]
        for k in range(len(units)):
            sizes[k] = abs(along[k]) * units[k]
        length = length_between(sizes, 0.0, np.inf)
        factor = radius / length if length > 1e-300 else 0.0
        for k in range(len(units)):
            row[k] = origin[k] + along[k] * units[k] * factor * units[k]
    return moved


@jit
def _furthest(
    points: Floats,
    rows: Indices,
    direction: Floats,
    units: Floats,
    low: Floats,
    high: Floats,
    norm: int,
    radius: float,
) -> Floats:
    moved = np.empty(direction.shape)
    pull, limit, step = np.empty(len(units)), np.empty(len(units)), np.empty(len(units))
    for p in range(len(rows)):
        origin, along = points[rows[p]], direction[p]
        for k in range(len(units)):
            space = high[k] - origin[k] if along[k] > 0 else origin[k] - low[k]
            pull[k] = abs(along[k]) * units[k] if space > 0 and units[k] > 0 else 0.0
            limit[k] = space / units[k] if pull[k] > 0 else 0.0
        if norm == L2:
            _spread(pull, limit, radius, step)
        else:
            step[:], left = 0.0, radius
            while left > 0 and pull.max() > 0:
                k = int(np.argmax(pull))
                step[k], pull[k] = min(limit[k], left), 0.0
                left -= step[k]
        for k in range(len(units)):
            moved[p, k] = origin[k] + (step[k] if along[k] > 0 else -step[k]) * units[k]
    return moved


@jit
def _spread(pull: Floats, limit: Floats, radius: float, step: Floats) -> None:
    """step = min(factor·pull, limit), with the factor that makes it as long as the radius."""
    factor, strongest, stopped_before = 0.0, max(pull.max(), 1e-300), -1
    while True:
        spent, squares, stopped = 0.0, 0.0, 0
        for k in range(len(pull)):
            share = pull[k] / strongest
            step[k] = min(factor * share, limit[k])
            if step[k] == limit[k]:
                spent, stopped = spent + limit[k] ** 2, stopped + 1
            else:
                squares += share * share
        if stopped <= stopped_before or squares == 0:
            return
        factor, stopped_before = np.sqrt(max(radius * radius - spent, 0.0) / squares), stopped
