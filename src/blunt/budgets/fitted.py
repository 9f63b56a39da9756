"""What each row of a data set may do. This is the only owner of a budget's meaning."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from blunt._messages import message, option
from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Flags, Floats, Indices
from blunt.budgets import rounding
from blunt.budgets.budget import COLUMN_LISTS, Budget, resized
from blunt.budgets.knapsack import MoveCosts, best_moves
from blunt.budgets.norms import Norm, NormName, norm_named
from blunt.budgets.norms.common import all_scaled_sizes
from blunt.budgets.terms import budget_from_terms
from blunt.data.container import Container
from blunt.data.dataset import Dataset

# 5% of a range of 100 is five whole steps, whichever way the product rounds.
WHOLE = 1 + 2.0**-41
# Below the norms' own allowance, so that a move that is affordable is never cut back.
AFFORDABLE = 1 + 2.0**-42
# What "any number" means for a free cell: beyond any real split, and within float32.
FAR, _FAR_WHOLE = 2.0**100, 2.0**52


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
    units: Floats  # (columns,) and so are the next eight
    share: Floats  # of the radius; 0 where the norm moves nothing
    frozen: Flags
    free: Flags
    ignore: Flags
    increase_only: Flags
    decrease_only: Flags
    integer: Flags
    relative: Flags
    sides: Floats  # (2, columns) the part of its share by which a column may fall and rise
    bounds: Floats  # (2, columns)
    movers: Flags  # (classes,)
    is_plain: bool  # every cell of every row moves alike, which has quicker paths
    for_model: bool
    # For some free columns, (2, rows) ends that are each row's own.
    row_ends: dict[int, Floats] | None = None

    @property
    def geometry(self) -> Self:
        return self

    @property
    def sampler(self) -> Self:
        return self

    @property
    def meetings(self) -> Self:
        return self

    @property
    def domain(self) -> Self:
        return self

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

    @property
    def text(self) -> Flags:
        return self.data.text

    @cached_property
    def changeable_text(self) -> Flags:
        """The text columns that can change at a cost."""
        return np.zeros_like(self.free)

    @cached_property
    def move_units(self) -> Floats:
        """What a radius of 1 is in each column: its unit, or one times the cell's own size."""
        return np.where(self.relative, 1.0, self.units)

    @cached_property
    def ways(self) -> Floats:
        """The share of the radius by which each column may fall and rise, as (2, columns)."""
        is_open = np.array([~self.increase_only, ~self.decrease_only])
        return np.asarray(self.share * self.sides * is_open)

    @cached_property
    def max_move(self) -> Floats:
        """The most that each column may fall and rise if it moves alone, as (2, columns)."""
        largest = np.nan_to_num(np.abs(self.data.extent)).max(axis=0) if self.relative.any() else 0
        return self._steps(np.where(self.relative, largest, self.units)[None])[:, 0]

    def max_move_of(self, rows: Indices) -> Floats:
        """The same for these rows, as (2, rows, columns), or (2, 1, columns) if they are alike."""
        return self._steps(self._units_of(rows)) if self.relative.any() else self.max_move[:, None]

    def _units_of(self, rows: Indices) -> Floats:
        return np.where(self.relative, np.nan_to_num(np.abs(self.points[rows])), self.units)

    def _steps(self, units: Floats) -> Floats:
        with np.errstate(over="ignore"):
            steps = np.minimum(self.radius * self.ways[:, None] * units, 1e300)
        return np.where(self.integer, np.floor(steps * WHOLE), steps)

    @cached_property
    def columns(self) -> Indices:
        """Those that can change."""
        return np.flatnonzero(self.max_move.any(axis=0) | self.free | self.changeable_text)

    @property
    def is_box(self) -> bool:
        """Whether each cell moves without regard to the others."""
        return self.norm.IS_BOX or not (self.max_move.any() or self.changeable_text.any())

    @property
    def is_priced(self) -> bool:
        return False

    @property
    def is_discrete(self) -> bool:
        """Whether small moves do not add up, since steps are whole or have fees."""
        return self.rounds_moves

    @property
    def unbounded(self) -> Flags:
        """The numbers that no radius holds back."""
        return self.free & ~self.text

    @property
    def derives(self) -> bool:
        """Whether a derived column changes when rows move."""
        structure, changing = self.data.structure, np.isin(np.arange(len(self.free)), self.columns)
        return bool(structure and structure.affected(changing)[list(structure.derived)].any())

    def obstacle_to_floor(self, lipschitz: float | None = None) -> str | None:
        """Why pairs of rows cannot prove a floor, and the nearest thing that works."""
        if self.rounds_moves:
            return message(
                "a floor with integer columns needs ",
                option("norm", "linf"),
                ": under l1 and l2, moves that are not whole would overstate it; use linf, or "
                "freeze those columns",
            )
        if lipschitz is not None and self.data.structure:
            return message(
                "rows are further apart in one-hot and derived columns than a gap counts, so the "
                "floor is for every model; leave out ",
                option("lipschitz"),
            )
        return None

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
        return MoveCosts(rate, rate, 0 * rate, self.norm.POWER, AFFORDABLE**self.norm.POWER)

    @cached_property
    def reach(self) -> Floats:
        """The size of a large move in each column."""
        low, high = self._free_ends(1.0)
        return np.asarray(np.where(self._open_ended, (high - low) / 2, self.max_move.max(axis=0)))

    @cached_property
    def may_be_missing(self) -> Flags:
        return self.free & self.data.has_missing

    @cached_property
    def changing_levels(self) -> dict[int, list[Any]]:
        """The values of each text column that can change. A cell holds a position among them."""
        return {
            k: v for k, v in self.data.levels.items() if self.free[k] or self.changeable_text[k]
        }

    def allowed_levels(self, column: int) -> Flags:
        """Those to which a cell may be changed."""
        return np.ones(len(self.data.levels[column]), dtype=bool)

    def has_listed_levels(self, column: int) -> bool:
        """Whether the budget itself says what a text column may become."""
        return bool(self.data.structure and column in self.data.structure.groups)

    @cached_property
    def as_input(self) -> Callable[[Indices, Floats], Any]:
        """From rows, and the points to which they moved, to a model's input."""
        (low, high), (down, up) = self.data.extent, self.max_move
        ends = np.clip([low - down, high + up], *self.bounds)
        ends = np.where(self._open_ended, self._free_ends(np.inf), ends)
        ends = np.where(self.integer, ends, np.inf)
        if (structure := self.data.structure) is None:
            return Container(self.data, self.columns, ends, self.ignore)
        changing = structure.affected(np.isin(np.arange(len(low)), self.columns))
        changing[list(self.row_ends or ())] = True
        for group in structure.groups.values():
            ends[:, group.members] = [[0], [1]]
        spread = structure.as_they_came(self.data)
        container = Container(spread, np.flatnonzero(changing), ends, self.ignore)
        return lambda rows, points: container(rows, structure.expand(rows, points))

    @property
    def _open_ended(self) -> Flags:
        return self.free | self.unbounded | self.changeable_text

    # Other budgets.

    def with_radius(self, radius: float) -> Self:
        return replace(self, radius=radius, given=resized(self.given, radius))

    def with_frozen(self, columns: Indices) -> Self:
        still = np.isin(np.arange(len(self.share)), columns)
        lists = {name: getattr(self, name) & ~still for name in (*COLUMN_LISTS, "relative")}
        lists["frozen"] |= still
        largest = float(self.share[~still].max(initial=0)) or 1.0
        radii: dict[str, Any] = {
            "share": self.share * ~still / largest,
            "radius": self.radius * largest,
        }
        return self.with_limits(**radii, **lists)

    def with_limits(self, **limits: Any) -> Self:
        changed = replace(self, is_plain=False, **limits)
        return replace(changed, given=changed.restated())

    def on(self, data: Dataset) -> Self:
        """The same moves in the same units, for other rows of the same columns and classes."""
        return replace(self, data=data)

    def at_rest(self) -> "FittedBudget":
        """The budget of radius 0, whose gaps are plain distances."""
        kept = {field.name: getattr(self, field.name) for field in fields(FittedBudget)}
        return replace(FittedBudget(**kept), radius=0.0, norm_name="l2")

    def relaxed(self) -> Self:
        """The budget without whole steps, in which small moves can add up."""
        return replace(self, integer=np.zeros_like(self.integer))

    def hiding_free(self) -> Self:
        """The budget for transport and the floor."""
        bounds = np.where(self.free, [[-np.inf], [np.inf]], self.bounds)
        limits: dict[str, Any] = {"integer": self.integer & ~self.free, "bounds": bounds}
        return replace(self, data=self.data.without(self.free), for_model=False, **limits)

    def to_budget(self) -> Budget:
        """A `Budget` that means the same on other rows, since its scale is resolved."""
        return replace(resized(self.given, self.radius), scale=self.units)

    def restated(self) -> Budget:
        """The same, from the fitted limits, in the names of `data`."""
        return budget_from_terms(self.radius, self.norm_name, self.units, self.terms(), self.data)

    def terms(self) -> dict[str, Any] | None:
        """The limits by position, as a proof records them. None if every cell may move alike."""
        if self.is_plain:
            return None
        masks = {name: getattr(self, name) for name in COLUMN_LISTS} | {"text": self.data.text}
        low, high = (
            [None if np.isinf(end) else end for end in ends] for ends in self.bounds.tolist()
        )
        staying = [int(np.argmax(self.data.codes == code)) for code in np.flatnonzero(~self.movers)]
        lists: dict[str, Any] = {
            name: np.flatnonzero(mask).tolist() for name, mask in masks.items()
        }
        structure = self.data.structure
        groups, derived = (structure.groups, structure.derived) if structure else ({}, {})
        optional = {
            "relative": np.flatnonzero(self.relative).tolist(),
            "sides": self.sides.tolist() if (self.sides != 1).any() else [],
            "one_hot": [[group.name, group.members.tolist()] for group in groups.values()],
            "derived": [[k, formula.text] for k, formula in derived.items()],
        }
        lists |= {"share": self.share.tolist(), "staying": staying, "low": low, "high": high}
        return lists | {name: value for name, value in optional.items() if value}

    # Measuring moves.

    def length(self, move: Floats) -> float:
        """The least radius that allows this move both ways. A relative one is a share."""
        narrowest = np.where(self.ways > 0, self.ways, np.inf).min(axis=0)
        sizes = np.abs(np.nan_to_num(move)) / narrowest
        return float(self.norm.lengths(sizes[None] * (1 / self.move_units))[0])

    def usual_length(self, move: Floats) -> float:
        """The same for a move in the data's units, from a cell of the usual size."""
        sizes = np.nan_to_num(np.abs(self.points[:, self.relative])).mean(axis=0)
        move = move.copy()
        move[self.relative] /= np.where(sizes > 0, sizes, np.inf)
        return self.length(move)

    def lengths(self, rows: Indices, moved: Floats) -> Floats:
        """How far each row of `moved` is from `points[rows]`, in the norm."""
        found, scale = np.empty(len(rows)), self.moving / self.move_units

        def measure(part: slice) -> None:
            sizes = all_scaled_sizes(self.points, rows[part], moved[part], scale)
            if self.relative.any():
                own = self._units_of(rows[part])[:, self.relative]
                sizes[:, self.relative] /= np.where(own > 0, own, 1)
            found[part] = self.norm.lengths(sizes)

        in_parts(measure, *moved.shape)
        return found

    def meeting_radii(self, i: Indices, j: Indices) -> Floats:
        """The least radius at which rows i and j can meet, for each pair."""
        a, b = self.points[i], self.points[j]
        apart = np.nan_to_num(b - a)
        # How fast each row closes each column as the radius grows.
        first, second = (
            np.where(rises, self.ways[1], self.ways[0]) * self._units_of(r) * self.mobile[r, None]
            for r, rises in ((i, apart > 0), (j, apart < 0))
        )
        apart, together = np.abs(apart), first + second
        stuck = (np.isnan(a) != np.isnan(b)) | ((apart != 0) & (together == 0))
        sizes = apart / np.where(together > 0, together, 1)
        if self.norm.IS_BOX and self.integer.any():
            # In whole steps they meet when one of them has finished its part.
            with np.errstate(divide="ignore", invalid="ignore"):
                parts = np.floor(sizes * first), np.ceil(sizes * first)
                radii = [np.fmax(np.fmax(n / first, (apart - n) / second), 0) for n in parts]
            sizes = np.where(self.integer & ~stuck, np.minimum(*radii), sizes)
        return np.where(stuck.any(axis=1), np.inf, self.norm.lengths(sizes))

    def closing_radius(self) -> float:
        """A radius that closes all that any radius can."""
        spans = self.data.extent[1] - self.data.extent[0]
        if self.relative.any():
            sizes = np.abs(self.points[:, self.relative])
            spans[self.relative] /= np.where(sizes > 0, sizes, np.inf).min(axis=0)
        return self.length(spans) * 1.001

    def nearest_radius(self, radius: float) -> float:
        """The nearest that the norm takes."""
        return radius

    # Making moves.

    def project(self, rows: Indices, moved: Floats) -> Floats:
        """`moved`, changed in place so that each row is within the budget of `points[rows]`."""
        free = moved[:, self.free & self.for_model]
        if not self.is_plain:
            self.hold_still(rows, moved)
            # Every later step is towards the origin, which lies within the bounds.
            np.clip(moved, *self._whole_bounds, out=moved)
            self._keep_to_values(rows, moved)
        in_parts(lambda part: self.norm.project(self, rows[part], moved[part]), *moved.shape)
        if self.rounds_moves:
            origin = self.points[rows]
            np.copyto(moved, origin + np.trunc((moved - origin) * WHOLE), where=self.integer)
        if free.size:
            free = np.clip(free, *self._ends_of(rows, np.inf)[..., self.free])
            free = np.where((self.data.text | self.integer)[self.free], np.rint(free), free)
            allowed = self.mobile[rows, None] & (self.may_be_missing[self.free] | ~np.isnan(free))
            moved[:, self.free] = np.where(allowed, free, self.points[rows][:, self.free])
        return self._in_type(rows, moved)

    def _keep_to_values(self, rows: Indices, moved: Floats) -> None:
        """Take each cell to a value that it could have on its own, if the norm needs that done."""

    def hold_still(self, rows: Indices, moved: Floats) -> None:
        """Put back the cells of `moved` that no radius lets move."""
        origin, still = (
            self.points[rows],
            ~((self.moving | self.changeable_text) & self.mobile[rows, None]),
        )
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
        limits = self.max_move_of(rows), self._ends_of(rows, ranges)
        for side, step, free_end in zip((-1, 1), *limits, strict=True):
            end = origin + side * step * mobile
            over = np.abs(end - origin) > step * AFFORDABLE
            end[over] = np.nextafter(end[over], origin[over])
            np.clip(end, *self._whole_bounds, out=end)
            is_open = self.free | self.changeable_text | (self.unbounded & (step > FAR))
            np.copyto(end, free_end, where=is_open & mobile & (self.free | ~np.isnan(origin)))
            ends.append(self._in_type(rows, end))
        return ends[0], ends[1]

    def maximise(self, rows: Indices, direction: Floats) -> Floats:
        """The point in each row's budget that is furthest along its direction, or nearly."""
        ideal = self.maximise_in_reals(rows, direction, 1.0, 1)[0]
        return ideal if self.is_box else self.project(rows, ideal)

    def maximise_in_reals(
        self,
        rows: Indices,
        direction: Floats,
        ranges: float,
        max_nodes: int,
        level_gains: dict[int, Floats] | None = None,
    ) -> tuple[Floats, Floats]:
        """Those points before rounding to their types, and by how much they may be beaten.

        `level_gains` has (rows, levels) for the text columns that can change at a cost.
        """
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
            own = np.where(self.relative, self.max_move_of(rows).max(axis=0), self.reach)
            return np.asarray(np.sign(gradient) * own)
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
        moved = self._meeting_points(rows, partners)
        if self.for_model:
            moved = rounding.floor_in_type(moved, self.data.precision, False)
            donor = np.where(self.mobile[partners], np.minimum(rows, partners), partners)
            moved[:, self.free] = self.points[np.where(self.mobile[rows], donor, rows)][
                :, self.free
            ]
        return self.project(rows, moved)

    def _meeting_points(self, rows: Indices, partners: Indices) -> Floats:
        moved = np.empty((len(rows), len(self.units)))
        in_parts(lambda p: _midpoints(self.points, rows[p], partners[p], moved[p]), *moved.shape)
        if self.is_plain:
            return moved
        other, mobile = self.points[partners], self.mobile[partners, None]
        if not self.norm.IS_BOX:
            return np.where(mobile, moved, other)
        # Clipping to the partner's box, and then to its own, suits both.
        down, up = self.max_move_of(partners) * mobile
        return np.clip(np.where(self.integer, np.floor(moved), moved), other - down, other + up)

    def _ends_of(self, rows: Indices, ranges: float) -> Floats:
        """Of the free columns, as (2, rows, columns), or (2, 1, columns) if rows are alike."""
        ends = self._free_ends(ranges)[:, None]
        if self.row_ends:
            ends = np.repeat(ends, len(rows), axis=1)
            for k, own in self.row_ends.items():
                ends[:, :, k] = np.where(np.isfinite(own[:, rows]), own[:, rows], ends[:, :, k])
        return ends

    def _in_type(self, rows: Indices, moved: Floats) -> Floats:
        if self.for_model and (self.data.precision > rounding.FLOAT64).any():
            rounding.round_towards(self.points, rows, moved, self.data.precision)
        return moved

    @cached_property
    def _whole_bounds(self) -> Floats:
        low, high = self.bounds
        return np.where(self.integer, [np.ceil(low), np.floor(high)], self.bounds)

    def _free_ends(self, ranges: float) -> Floats:
        (low, high), far = np.nan_to_num(self.data.extent), np.where(self.integer, _FAR_WHOLE, FAR)
        beyond = np.minimum(ranges * np.where(high > low, high - low, 1), far)
        low, high = np.clip([low - beyond, high + beyond], *self.bounds)
        grid = self.data.precision, self.integer
        ends = np.array([rounding.ceil_in_type(low, *grid), rounding.floor_in_type(high, *grid)])
        for k, levels in self.changing_levels.items():
            ends[:, k] = 0, len(levels) - 1
        return ends


@jit
def _midpoints(points: Floats, rows: Indices, partners: Indices, middle: Floats) -> None:
    for p in range(len(rows)):
        a, b = points[rows[p]], points[partners[p]]
        for k in range(len(a)):
            middle[p, k] = a[k] if a[k] == b[k] else 0.5 * a[k] + 0.5 * b[k]
