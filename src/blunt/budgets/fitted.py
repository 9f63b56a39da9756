"""What each row of a data set may do. This is the only owner of a budget's meaning."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Flags, Floats, Indices
from blunt.budgets import rounding
from blunt.budgets.budget import COLUMN_LISTS, Budget, budget_from_terms, resized
from blunt.budgets.knapsack import MoveCosts, best_moves
from blunt.budgets.norms import Norm, NormName, norm_named
from blunt.budgets.norms.common import all_scaled_sizes
from blunt.data.container import Container
from blunt.data.dataset import Dataset

# 5% of a range of 100 is five whole steps, whichever way the product rounds.
_WHOLE = 1 + 2.0**-41
# Below the norms' own allowance, so that a move that is affordable is never cut back.
_AFFORDABLE = 1 + 2.0**-42
# What "any number" means for a free cell: beyond any real split, and within float32.
_FAR, _FAR_WHOLE = 2.0**100, 2.0**52


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedBudget:
    """A `Budget`, with its names and scale resolved on `data`. Rows stay in the user's units.

    For transport and the floor, free columns are zeros, since they tell nothing apart. A budget
    `for_model` shows them, and gives only points that the types of the columns can hold.
    """

    given: Budget
    data: Dataset
    norm_name: NormName
    radius: float
    units: Floats  # (columns,) and so are the next seven
    share: Floats  # of the radius; 0 where the norm moves nothing
    frozen: Flags
    free: Flags
    ignore: Flags
    increase_only: Flags
    decrease_only: Flags
    integer: Flags
    bounds: Floats  # (2, columns)
    movers: Flags  # (classes,)
    is_plain: bool  # every cell of every row moves alike, which has quicker paths
    for_model: bool

    # What follows from those.

    @property
    def norm(self) -> Norm:
        return norm_named(self.norm_name)

    @property
    def points(self) -> Floats:
        return self.data.points

    @cached_property
    def inverse_scale(self) -> Floats:
        return 1 / self.units

    @cached_property
    def moving(self) -> Flags:
        return self.share > 0

    @cached_property
    def mobile(self) -> Flags:
        """Which rows move."""
        return self.movers[self.data.codes]

    @cached_property
    def steps(self) -> Floats:
        """How far each column may fall and rise if it moves alone, as (2, columns)."""
        with np.errstate(over="ignore"):
            step = np.minimum(self.radius * self.share * self.units, 1e300)
        step = np.where(self.integer, np.floor(step * _WHOLE), step)
        return np.array([step * ~self.increase_only, step * ~self.decrease_only])

    @cached_property
    def columns(self) -> Indices:
        """Those that can change."""
        return np.flatnonzero(self.steps.any(axis=0) | self.free)

    @property
    def is_box(self) -> bool:
        """Whether each cell moves without regard to the others."""
        return self.norm.IS_BOX or not self.steps.any()

    @cached_property
    def rounds_moves(self) -> bool:
        """Whether whole steps share a budget, so that rows cannot always meet half way."""
        return not self.norm.IS_BOX and bool((self.integer & self.moving).any())

    @property
    def closes_every_gap(self) -> bool:
        """Whether any two rows meet once the radius is long enough."""
        return self.is_plain

    @cached_property
    def costs(self) -> MoveCosts:
        rate = self.inverse_scale * self.moving / (self.radius or 1) * (not self.is_box)
        return MoveCosts(rate, self.norm.POWER, _AFFORDABLE**self.norm.POWER)

    @cached_property
    def reach(self) -> Floats:
        """The size of a large move in each column."""
        low, high = self._free_ends(1.0)
        return np.asarray(np.where(self.free, (high - low) / 2, self.steps.max(axis=0)))

    @cached_property
    def may_be_missing(self) -> Flags:
        return self.free & self.data.has_missing

    @cached_property
    def free_levels(self) -> dict[int, list[Any]]:
        """The values of each free text column. A cell holds a position among them."""
        return {k: levels for k, levels in self.data.levels.items() if self.free[k]}

    @cached_property
    def as_input(self) -> Container:
        (low, high), (down, up) = self.data.extent, self.steps
        ends = np.where(
            self.free, self._free_ends(np.inf), np.clip([low - down, high + up], *self.bounds)
        )
        return Container(self.data, self.columns, np.where(self.integer, ends, np.inf), self.ignore)

    # Other budgets.

    def with_radius(self, radius: float) -> Self:
        return replace(self, radius=radius, given=resized(self.given, radius))

    def with_frozen(self, columns: Indices) -> Self:
        still = np.isin(np.arange(len(self.share)), columns)
        lists = {name: getattr(self, name) & ~still for name in COLUMN_LISTS}
        lists["frozen"] |= still
        largest = float(self.share[~still].max(initial=0)) or 1.0
        radii: dict[str, Any] = {
            "share": self.share * ~still / largest,
            "radius": self.radius * largest,
        }
        return self.with_limits(**radii, **lists)

    def with_limits(self, **fields: Any) -> Self:
        changed = replace(self, is_plain=False, **fields)
        return replace(changed, given=changed.to_budget(self.data.names, self.data.classes))

    def on(self, data: Dataset) -> Self:
        """The same moves in the same units, for other rows of the same columns and classes."""
        return replace(self, data=data)

    def at_rest(self) -> Self:
        """The budget of radius 0, whose gaps are plain distances."""
        return replace(self, radius=0.0, norm_name="l2")

    def relaxed(self) -> Self:
        """The budget without whole steps, in which small moves can add up."""
        return replace(self, integer=np.zeros_like(self.integer))

    def hiding_free(self) -> Self:
        """The budget for transport and the floor."""
        bounds = np.where(self.free, [[-np.inf], [np.inf]], self.bounds)
        limits: dict[str, Any] = {"integer": self.integer & ~self.free, "bounds": bounds}
        return replace(self, data=self.data.without(self.free), for_model=False, **limits)

    def to_budget(self, names: list[Any] | None = None, classes: list[Any] | None = None) -> Budget:
        """A `Budget` that means the same on other rows, since its scale is resolved.

        With `classes`, it is for rows whose classes, and whose columns' `names`, are these.
        """
        if classes is None:
            return replace(resized(self.given, self.radius), scale=self.units)
        terms = self.radius, self.norm_name, self.units, self.terms()
        return budget_from_terms(*terms, names, [classes[k] for k in self.data.codes])

    def terms(self) -> dict[str, Any] | None:
        """The limits by position, as a proof records them. None if every cell may move alike."""
        if self.is_plain:
            return None
        masks = {name: getattr(self, name) for name in COLUMN_LISTS} | {"text": self.data.text}
        low, high = (
            [None if np.isinf(end) else end for end in ends] for ends in self.bounds.tolist()
        )
        staying = [int(np.argmax(self.data.codes == code)) for code in np.flatnonzero(~self.movers)]
        lists = {name: np.flatnonzero(mask).tolist() for name, mask in masks.items()}
        return lists | {"share": self.share.tolist(), "staying": staying, "low": low, "high": high}

    # Measuring moves.

    def length(self, move: Floats) -> float:
        """The least radius that allows this move."""
        sizes = np.abs(np.nan_to_num(move)) / np.where(self.moving, self.share, np.inf)
        return float(self.norm.lengths(sizes[None] * self.inverse_scale)[0])

    def lengths(self, rows: Indices, moved: Floats) -> Floats:
        """How far each row of `moved` is from `points[rows]`, in the norm."""
        found, scale = np.empty(len(rows)), self.inverse_scale * self.moving

        def measure(part: slice) -> None:
            found[part] = self.norm.lengths(
                all_scaled_sizes(self.points, rows[part], moved[part], scale)
            )

        in_parts(measure, *moved.shape)
        return found

    def meeting_radii(self, i: Indices, j: Indices) -> Floats:
        """The least radius at which rows i and j can meet, for each pair."""
        a, b, first, second = (
            self.points[i],
            self.points[j],
            self.mobile[i, None],
            self.mobile[j, None],
        )
        rises, falls = (1.0 * (self.moving & ~k) for k in (self.decrease_only, self.increase_only))
        apart = np.nan_to_num(b - a)
        helpers = np.where(
            apart > 0, first * rises + second * falls, first * falls + second * rises
        )
        stuck = (np.isnan(a) != np.isnan(b)) | ((apart != 0) & (helpers == 0))
        each = np.abs(apart) / np.maximum(helpers, 1)
        each = np.where(self.integer & self.norm.IS_BOX, np.ceil(each), each)
        sizes = each / np.where(self.moving, self.share, np.inf) * self.inverse_scale
        return np.where(stuck.any(axis=1), np.inf, self.norm.lengths(sizes))

    def closing_radius(self) -> float:
        """A radius that closes all that any radius can."""
        return self.length(self.data.extent[1] - self.data.extent[0]) * 1.001

    # Making moves.

    def project(self, rows: Indices, moved: Floats) -> Floats:
        """`moved`, changed in place so that each row is within the budget of `points[rows]`."""
        free = moved[:, self.free & self.for_model]
        if not self.is_plain:
            self.hold_still(rows, moved)
            # Every later step is towards the origin, which lies within the bounds.
            np.clip(moved, *self._whole_bounds, out=moved)
        in_parts(lambda part: self.norm.project(self, rows[part], moved[part]), *moved.shape)
        if self.rounds_moves:
            origin = self.points[rows]
            np.copyto(moved, origin + np.trunc((moved - origin) * _WHOLE), where=self.integer)
        if free.size:
            free = np.clip(free, *self._free_ends(np.inf)[:, self.free])
            free = np.where((self.data.text | self.integer)[self.free], np.rint(free), free)
            allowed = self.mobile[rows, None] & (self.may_be_missing[self.free] | ~np.isnan(free))
            moved[:, self.free] = np.where(allowed, free, self.points[rows][:, self.free])
        return self._in_type(rows, moved)

    def hold_still(self, rows: Indices, moved: Floats) -> None:
        """Put back the cells of `moved` that no radius lets move."""
        origin, still = self.points[rows], ~(self.moving & self.mobile[rows, None])
        np.copyto(moved, origin, where=still | np.isnan(origin) | np.isnan(moved))

    def within_bounds(self, points: Any) -> Any:
        """For probes, which may leave the budget a little but not the bounds."""
        if np.isfinite(self.bounds).any():
            np.clip(points, *self.bounds.astype(points.dtype), out=points)
        return points

    def bounding_box(self, rows: Indices, ranges: float = 1.0) -> tuple[Floats, Floats]:
        """The least and the greatest value of each cell.

        A free number goes so many of its column's `ranges` beyond that column's values.
        """
        origin, mobile, ends = self.points[rows], self.mobile[rows, None], []
        for side, step, free_end in zip((-1, 1), self.steps, self._free_ends(ranges), strict=True):
            end = origin + side * step * mobile
            over = np.abs(end - origin) > step * _AFFORDABLE
            end[over] = np.nextafter(end[over], origin[over])
            np.clip(end, *self._whole_bounds, out=end)
            end[:, self.free] = np.where(mobile, free_end[self.free], origin[:, self.free])
            ends.append(self._in_type(rows, end))
        return ends[0], ends[1]

    def maximise(self, rows: Indices, direction: Floats) -> Floats:
        """The point in each row's budget that is furthest along its direction, or nearly."""
        ideal = self.maximise_in_reals(rows, direction, 1.0, 1)[0]
        return ideal if self.is_box else self.project(rows, ideal)

    def maximise_in_reals(
        self, rows: Indices, direction: Floats, ranges: float, max_nodes: int
    ) -> tuple[Floats, Floats]:
        """Those points before rounding to their types, and by how much they may be beaten."""
        shortfall = np.zeros(len(rows))
        if self.is_box or self.rounds_moves or self.free.any():
            origin, (low, high) = self.points[rows], self.bounding_box(rows, ranges)
            corner = np.where(direction > 0, high, np.where(direction < 0, low, origin))
            if self.is_box:
                return corner, shortfall
        if self.rounds_moves:
            limits = np.nan_to_num(np.abs(corner - origin)) * ~self.free
            moves, shortfall = best_moves(direction, limits, self.integer, self.costs, max_nodes)
            moved = origin + np.sign(direction) * moves
            # If the sum rounded outwards, projecting would shrink every cell, and undo whole steps.
            moved = np.where(np.abs(moved - origin) > moves, np.nextafter(moved, origin), moved)
        else:
            moved = self.norm.maximise(self, rows, direction)
        if self.free.any():
            moved[:, self.free] = corner[:, self.free]
        return moved, shortfall

    def steepest(self, rows: Indices, points: Floats, gradient: Floats) -> Floats:
        """A move from `points` as long as the radius, in the direction that the norm favours."""
        if self.is_box:
            return np.asarray(np.sign(gradient) * self.reach)
        origin = self.points[rows]
        move = self.maximise_in_reals(rows, gradient, 1.0, 1)[0] - origin
        # A cell that the best move leaves alone gives its part of the budget back.
        return np.nan_to_num(np.where(move == 0, (origin - points) / 2, move), copy=False)

    def sample(self, rows: Indices, rng: np.random.Generator) -> Floats:
        """A random point on the edge of each row's budget: under linf, a corner.

        Moves are drawn alike for every class, and so give no label away.
        """
        moved = self.maximise(rows, rng.standard_normal((len(rows), len(self.units))) / self.units)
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
        """Where each row ends when it and its partner close their gap.

        Projecting their meeting point closes this row's part of what the pair can close. Rows that
        can meet keep that point itself, which is the same for both, bit for bit.
        """
        moved = np.empty((len(rows), len(self.units)))
        in_parts(lambda p: _midpoints(self.points, rows[p], partners[p], moved[p]), *moved.shape)
        if not self.is_plain:
            other, mobile = self.points[partners], self.mobile[partners, None]
            if self.norm.IS_BOX:  # clipping to the partner's box, then to its own, suits both
                moved = np.where(self.integer, np.floor(moved), moved)
                np.clip(
                    moved, other - self.steps[0] * mobile, other + self.steps[1] * mobile, out=moved
                )
            else:
                moved = np.where(mobile, moved, other)
        if self.for_model:
            moved = rounding.floor_in_type(moved, self.data.precision, False)
            donor = np.where(self.mobile[partners], np.minimum(rows, partners), partners)
            moved[:, self.free] = self.points[np.where(self.mobile[rows], donor, rows)][
                :, self.free
            ]
        return self.project(rows, moved)

    def _in_type(self, rows: Indices, moved: Floats) -> Floats:
        if self.for_model and (self.data.precision > rounding.FLOAT64).any():
            rounding.round_towards(self.points, rows, moved, self.data.precision)
        return moved

    @cached_property
    def _whole_bounds(self) -> Floats:
        low, high = self.bounds
        return np.where(self.integer, [np.ceil(low), np.floor(high)], self.bounds)

    def _free_ends(self, ranges: float) -> Floats:
        (low, high), far = np.nan_to_num(self.data.extent), np.where(self.integer, _FAR_WHOLE, _FAR)
        beyond = np.minimum(ranges * np.where(high > low, high - low, 1), far)
        low, high = np.clip([low - beyond, high + beyond], *self.bounds)
        grid = self.data.precision, self.integer
        ends = np.array([rounding.ceil_in_type(low, *grid), rounding.floor_in_type(high, *grid)])
        for k, levels in self.free_levels.items():
            ends[:, k] = 0, len(levels) - 1
        return ends


@jit
def _midpoints(points: Floats, rows: Indices, partners: Indices, middle: Floats) -> None:
    for p in range(len(rows)):
        a, b = points[rows[p]], points[partners[p]]
        for k in range(len(a)):
            middle[p, k] = a[k] if a[k] == b[k] else 0.5 * a[k] + 0.5 * b[k]
