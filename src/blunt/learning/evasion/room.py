"""Where each row may go, for attacks that move one row at a time."""

from dataclasses import replace
from typing import Any

import numpy as np

from blunt._types import Flags, Floats, Indices, kernel
from blunt.geometry.budget import Budget, require_budget
from blunt.geometry.fitting import fit_ball
from blunt.geometry.pair import L2, LINF, length_between
from blunt.geometry.table_ball import TableBall
from blunt.tables import frames
from blunt.tables.arrays import labelled
from blunt.tables.restore import rows_like


class Room:
    """A budget on some rows. Unlike a `Ball`, it shows the free cells, since a model sees them.

    A free cell takes any value that its column has, or for numbers any within a range's width of
    those. The exact attacks go further.
    """

    def __init__(self, X: Any, y: Any, sample_weight: Any, budget: Budget, *, least_classes: int):
        self.X = X
        self.data = data = labelled(X, y, sample_weight, require_budget(budget), least_classes)
        self.ball = ball = fit_ball(budget, data)
        none = np.zeros(len(ball.units), dtype=bool)
        if isinstance(ball, TableBall):
            self.free, self.whole = ball.lists["free"], ball.lists["integer"]
            self.mobile: Flags = ball.movers[data.codes]
            self.bounds = ball.bounds
        else:
            self.free, self.whole, self.mobile = none, none, np.ones(len(data.codes), dtype=bool)
            self.bounds = np.full(len(none), -np.inf), np.full(len(none), np.inf)
        shown = replace(budget, free=())
        self._seen = labelled(X, y, None, shown, least_classes) if self.free.any() else data
        self.points, self.text, self.holed = self._seen.points, self._seen.text, self._seen.holed
        self.labels = np.array(data.classes)[data.codes]
        # Training rows keep a float32 input's type, which halves a network's time.
        self.dtype = np.dtype(np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64)
        self.rounds_moves = bool(self.whole.any() and ball.norm != LINF)
        self.columns = np.flatnonzero(ball.moving & (ball.radius > 0) | self.free)
        low, high = (np.nan_to_num(end[self.free]) for end in self._seen.extent)
        beyond = np.where(self.text[self.free], 0.49, np.where(high > low, high - low, 1))
        self._free_ends = low - beyond, high + beyond
        self._first_with_code = {
            int(k): np.unique(self.points[:, k], return_index=True)[1]
            for k in np.flatnonzero(self.free & self.text)
        }
        # How far a cell may move if it moves alone.
        self.reach: Floats = np.minimum(ball.radius * ball.units, 1e300) * ball.moving
        if isinstance(ball, TableBall):
            self.reach *= ball.share
        self.reach[self.free] = (high - low) / 2 + beyond

    def confine(self, rows: Indices, moved: Floats) -> Floats:
        """`moved`, changed in place so that each row is within the budget of `points[rows]`."""
        free = np.clip(moved[:, self.free], *self._free_ends)
        self.ball.confine(self.data, rows, moved)
        if free.size:
            free = np.where(self.text[self.free], np.rint(free), free)
            moved[:, self.free] = np.where(
                self.mobile[rows, None], free, self.points[rows][:, self.free]
            )
        return moved

    def within_bounds(self, points: Any) -> Any:
        """For probes, which may leave the budget a little but not the bounds."""
        if self.ball.budget.bounds is not None:
            np.clip(points, *(end.astype(points.dtype) for end in self.bounds), out=points)
        return points

    def box(self, rows: Indices) -> tuple[Floats, Floats]:
        """The least and the greatest value of each cell."""
        origin = self.points[rows]
        if self.ball.norm == LINF:
            low, high = (self.confine(rows, origin + side * self.reach) for side in (-2, 2))
        else:
            reach = self.reach * self.mobile[rows, None]
            low, high = (np.clip(origin + side * reach, *self.bounds) for side in (-1, 1))
        for end, free_end in zip((low, high), self._free_ends, strict=True):
            end[:, self.free] = np.where(self.mobile[rows, None], free_end, origin[:, self.free])
        return low, high

    def furthest(self, rows: Indices, direction: Floats) -> Floats:
        """The point in each row's budget that is furthest along its direction."""
        ball = self.ball
        if ball.norm == LINF or self.free.any():
            low, high = self.box(rows)
            corner = np.where(direction > 0, high, np.where(direction < 0, low, self.points[rows]))
            if ball.norm == LINF:
                return self.confine(rows, corner)
        if ball.norm == L2 and not isinstance(ball, TableBall):
            return self.confine(rows, _along(self.points, rows, direction, ball.units, ball.radius))
        units = ball.units * ball.moving
        moved = _furthest(self.points, rows, direction, units, *self.bounds, ball.norm, ball.radius)
        if self.free.any():
            moved[:, self.free] = corner[:, self.free]
        return self.confine(rows, moved)

    def towards(self, rows: Indices, partners: Indices) -> Floats:
        """Where each row ends when it and its partner close their gap."""
        moved = self.ball.approach(self.data, rows, partners)
        donor = np.where(self.mobile[partners], np.minimum(rows, partners), partners)
        moved[:, self.free] = self.points[np.where(self.mobile[rows], donor, rows)][:, self.free]
        return moved

    def as_input(self, rows: Indices, points: Floats, *, indexed: bool = False) -> Any:
        """The points in the container that came in, with a pandas index only if `indexed`."""
        if not frames.is_frame(self.X):
            if isinstance(self.ball, TableBall) and self.ball.lists["ignore"].any():
                points = points.copy()
            return rows_like(self.X, self.data, self.ball, points, rows, None)
        quick = not indexed and all(isinstance(name, str) for name in self.data.names or ())
        plain = self.columns[~(self.text | self.holed | self.whole)[self.columns] & quick]
        numbers = {
            int(k): points[:, k] for k in np.setdiff1d(self.columns, plain) if not self.text[k]
        }
        donors = {
            k: first[points[:, k].astype(np.int64)] for k, first in self._first_with_code.items()
        }
        whole = self.whole.copy()
        whole[whole] = ~(points[:, whole] % 1 > 0).any(axis=0)  # a probe may lie between
        frame = frames.decode(self.X, rows, numbers, whole, donors)
        return frames.with_block(frame, plain, points[:, plain]) if len(plain) else frame


@kernel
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


@kernel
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


@kernel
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
