"""The set of points that each row can reach: measuring moves, projecting and maximising."""

from typing import Any

import numpy as np

from blunt._runtime.threads import in_parts
from blunt._types import Flags, Floats, Indices
from blunt.budgets.domain import FAR
from blunt.budgets.knapsack import best_moves
from blunt.budgets.limits import AFFORDABLE, WHOLE, MoveLimits
from blunt.budgets.norms.common import all_scaled_sizes
from blunt.budgets.norms.cost import spending
from blunt.budgets.purchases import best_purchases
from blunt.budgets.repair import Repair
from blunt.data.dataset import same_cells


class Geometry:
    """Measures, checks and projects moves under `l1`, `l2` and `linf`.

    In every method, `rows[p]` is the row that point p came from. A point is "allowed" if its row
    can reach it, it keeps the rules, and its derived columns are defined.
    """

    def __init__(self, limits: MoveLimits) -> None:
        self.limits = limits

    # Measuring moves.

    def length(self, move: Floats) -> float:
        """The least radius that allows one move, of shape (columns,), in every open direction.

        In a relative column, the move is given as a share of the cell's size.
        """
        limits = self.limits
        smaller_share = np.where(limits.open_shares > 0, limits.open_shares, np.inf).min(axis=0)
        sizes = np.abs(np.nan_to_num(move)) / smaller_share
        return float(limits.norm.lengths(sizes[None] * (1 / limits.move_units))[0])

    def usual_length(self, move: Floats) -> float:
        """`length` for a move in the data's own units, from relative cells of their mean size."""
        relative = self.limits.relative
        usual_sizes = np.nan_to_num(np.abs(self.limits.points[:, relative])).mean(axis=0)
        move = move.copy()
        move[relative] /= np.where(usual_sizes > 0, usual_sizes, np.inf)
        return self.length(move)

    def lengths(self, rows: Indices, moved: Floats) -> Floats:
        """How far each point is from its row, in the norm."""
        limits = self.limits
        lengths = np.empty(len(rows))
        inverse_scale = np.where(limits.moving, 1 / limits.move_units, 0.0)

        def measure(part: slice) -> None:
            sizes = all_scaled_sizes(limits.points, rows[part], moved[part], inverse_scale)
            if limits.relative.any():
                own_units = limits.units_of(rows[part])[:, limits.relative]
                sizes[:, limits.relative] /= np.where(own_units > 0, own_units, 1)
            lengths[part] = limits.norm.lengths(sizes)

        in_parts(measure, len(rows), moved.shape[1])
        return lengths

    def least_radii(self, rows: Indices, moved: Floats) -> Floats:
        """For each point, the least radius of this budget that would allow it.

        Unlike `lengths`, this counts a move by the share of the radius that its column has.
        """
        limits = self.limits
        move = np.nan_to_num(moved - limits.points[rows])
        down, up = limits.open_shares
        per_radius = np.where(move > 0, up, down) * limits.units_of(rows)
        sizes = np.abs(move) / np.where(per_radius > 0, per_radius, np.inf)
        return limits.norm.lengths(sizes)

    # Keeping points within the budget.

    def project(self, rows: Indices, moved: Floats) -> Floats:
        """Change `moved` in place so that every point is allowed, and return it.

        A point that is already allowed does not change.
        """
        self._fit_to_radius(rows, moved)
        if self.limits.ties.conditions:
            failing = np.flatnonzero(~self.limits.ties.keeps_all(rows, moved))
            moved[failing] = self._repaired(rows[failing], moved[failing])
        return moved

    def allows(self, rows: Indices, points: Floats) -> Flags:
        """Whether each point is one that its row can reach, and keeps every rule."""
        fitted = self._fit_to_radius(rows, points.astype(np.float64))
        is_within_radius = same_cells(fitted, points).all(axis=1)
        return np.asarray(is_within_radius & self.limits.ties.keeps_all(rows, fitted))

    def approach(self, rows: Indices, targets: Floats) -> Floats:
        """An allowed point near each target. `targets` may be overwritten."""
        return self.project(rows, targets)

    def actions_taken(self, rows: Indices, moved: Floats) -> Flags:
        """Which actions each point takes, as (points, actions)."""
        return np.zeros((len(rows), len(self.limits.actions)), dtype=bool)

    def _repaired(self, rows: Indices, points: Floats) -> Floats:
        """The points, with cells moved back in place until they keep every condition."""
        if len(rows):
            Repair(self.limits, rows, points, self.actions_taken(rows, points)).run()
        return points

    def _fit_to_radius(self, rows: Indices, moved: Floats) -> Floats:
        """Bring `moved` within the radius and the domain, in place. Rules may still be broken."""
        limits = self.limits
        free_cells = None
        if limits.free.any():
            free_cells = limits.domain.free_cells(rows, moved, limits.mobile[rows])
        if not limits.is_plain:
            self._keep_to_domain(rows, moved)

        def shorten(part: slice) -> None:
            limits.norm.project(limits, rows[part], moved[part])

        in_parts(shorten, len(rows), moved.shape[1])
        if limits.rounds_moves:
            origin = limits.points[rows]
            whole_steps = np.trunc((moved - origin) * WHOLE)
            np.copyto(moved, origin + whole_steps, where=limits.integer)
        if free_cells is not None:
            moved[:, limits.free] = free_cells
        return limits.domain.round_towards_rows(rows, moved)

    def _keep_to_domain(self, rows: Indices, moved: Floats) -> None:
        """Take each cell to a value that it could have if the radius were no limit."""
        self.hold_still(rows, moved)
        # Every later step is towards the row, which lies within the bounds.
        low, high = self.limits.domain.whole_bounds
        np.clip(moved, low, high, out=moved)

    def hold_still(self, rows: Indices, moved: Floats) -> None:
        """Put back the cells of `moved` that no radius lets move."""
        limits = self.limits
        origin = limits.points[rows]
        can_move = (limits.moving | limits.changeable_text) & limits.mobile[rows, None]
        np.copyto(moved, origin, where=~can_move | np.isnan(origin) | np.isnan(moved))

    def within_bounds(self, points: Any) -> Any:
        """Clip the points to the bounds in place, and return them.

        Searches use this for probes of the model, which may leave the radius but not the bounds.
        """
        if np.isfinite(self.limits.bounds).any():
            low, high = self.limits.bounds.astype(points.dtype)
            np.clip(points, low, high, out=points)
        return points

    def bounding_box(
        self, rows: Indices, ranges: float = 1.0, radii: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The least and the greatest value that each cell can reach without an action.

        Args:
            rows: The rows that move.
            ranges: How far a number that no radius limits may go beyond its column's values, as a
                multiple of that column's range.
            radii: A radius for each row, in place of the budget's.

        Returns:
            The low and the high corner, each as (rows, columns).
        """
        limits = self.limits
        origin = limits.points[rows]
        mobile = limits.mobile[rows, None]
        text = limits.changeable_text if radii is None else limits.changeable_text_at(radii)
        # A missing cell stays missing, unless its column is free.
        can_leave = mobile & (limits.free | ~np.isnan(origin))
        least, greatest = limits.domain.whole_bounds

        def end_of_box(sign: int, max_move: Floats, open_end: Floats) -> Floats:
            end = origin + np.where(mobile, sign * max_move, 0.0)
            # If the sum rounded outwards, step back by one float.
            too_far = np.abs(end - origin) > max_move * AFFORDABLE
            end[too_far] = np.nextafter(end[too_far], origin[too_far])
            np.clip(end, least, greatest, out=end)
            is_open = limits.free | text | (limits.unbounded & (max_move > FAR))
            np.copyto(end, open_end, where=is_open & can_leave)
            return limits.domain.round_towards_rows(rows, end)

        max_fall, max_rise = limits.max_move_of(rows, radii)
        open_low, open_high = limits.domain.open_ends(ranges)
        return end_of_box(-1, max_fall, open_low), end_of_box(1, max_rise, open_high)

    # Going as far as possible.

    def maximise(self, rows: Indices, direction: Floats) -> Floats:
        """An allowed point for each row that is about as far along its direction as any."""
        ideal, _ = self.maximise_in_reals(rows, direction, ranges=1.0, max_nodes=1)
        is_allowed = self.limits.is_box and not self.limits.is_tied
        return ideal if is_allowed else self.project(rows, ideal)

    def maximise_in_reals(
        self,
        rows: Indices,
        direction: Floats,
        ranges: float,
        max_nodes: int,
        level_gains: dict[int, Floats] | None = None,
    ) -> tuple[Floats, Floats]:
        """Maximise `direction · point` over each row's own moves, ignoring its rules.

        Args:
            rows: The rows that move.
            direction: The gain for each unit that a cell rises, as (rows, columns).
            ranges: As in `bounding_box`.
            max_nodes: The most nodes of branch and bound for each row, if steps are whole or have
                fees.
            level_gains: For each text column that can change at a cost, the gain of each level, as
                (rows, levels). Without it, a level's code counts as a number.

        Returns:
            The best points found, which may not fit their columns' types yet, and for each row an
            upper bound on how much more any such point can gain.
        """
        limits = self.limits
        shortfall = np.zeros(len(rows))
        if not (limits.is_box or limits.rounds_moves or limits.free.any()):
            return limits.norm.maximise(limits, rows, direction), shortfall
        corner = self._corner(rows, direction, ranges)
        if limits.is_box:
            return corner, shortfall
        if limits.rounds_moves:
            origin = limits.points[rows]
            room = self._room(origin, corner)
            sizes, shortfall = best_moves(direction, room, limits.integer, limits.costs, max_nodes)
            moved = _moved_by(origin, direction, sizes)
        else:
            moved = limits.norm.maximise(limits, rows, direction)
        moved[:, limits.free] = corner[:, limits.free]
        return moved, shortfall

    def steepest(self, rows: Indices, points: Floats, gradient: Floats) -> Floats:
        """The step of steepest ascent in the norm, for a search that is now at `points`.

        The step is about as long as the radius.
        """
        limits = self.limits
        if limits.is_box:
            sizes = np.where(
                limits.relative, limits.max_move_of(rows).max(axis=0), limits.large_move
            )
            return np.asarray(np.sign(gradient) * sizes)
        origin = limits.points[rows]
        furthest, _ = self.maximise_in_reals(rows, gradient, ranges=1.0, max_nodes=1)
        move = furthest - origin
        # A cell that the best move leaves alone goes half way back, which frees some budget.
        return np.nan_to_num(np.where(move == 0, (origin - points) / 2, move), copy=False)

    def _corner(self, rows: Indices, direction: Floats, ranges: float) -> Floats:
        """The corner of each row's bounding box that is furthest along its direction.

        A cell whose direction is 0 stays where it is.
        """
        low, high = self.bounding_box(rows, ranges)
        low_or_unmoved = np.where(direction < 0, low, self.limits.points[rows])
        return np.where(direction > 0, high, low_or_unmoved)

    def _room(self, origin: Floats, corner: Floats) -> Floats:
        """How far each cell can move towards the corner. Free cells get 0: they need no budget."""
        return np.where(self.limits.free, 0.0, np.nan_to_num(np.abs(corner - origin)))


class PricedGeometry(Geometry):
    """Under `cost` and `l0`, where the length of a move is what it costs."""

    def length(self, move: Floats) -> float:
        return float(spending(np.array([move, -move]), self.limits.costs).max())

    def lengths(self, rows: Indices, moved: Floats) -> Floats:
        return spending(moved - self.limits.points[rows], self.limits.costs)

    def least_radii(self, rows: Indices, moved: Floats) -> Floats:
        return self.lengths(rows, moved)

    def _keep_to_domain(self, rows: Indices, moved: Floats) -> None:
        """Also round to whole values, and undo forbidden directions and levels of text."""
        super()._keep_to_domain(rows, moved)
        limits = self.limits
        origin = limits.points[rows]
        np.copyto(moved, np.rint(moved), where=limits.integer | limits.text)
        max_fall, max_rise = limits.max_move
        is_forbidden = np.where(moved > origin, max_rise, max_fall) == 0
        for column in np.flatnonzero(limits.changeable_text).tolist():
            codes = np.flatnonzero(limits.domain.allowed_levels(column))
            is_forbidden[:, column] = ~np.isin(moved[:, column], codes)
        if limits.unbounded.any():
            low, high = limits.domain.open_ends(np.inf)
            np.copyto(moved, np.clip(moved, low, high), where=limits.unbounded)
        np.copyto(moved, origin, where=is_forbidden)

    def maximise_in_reals(
        self,
        rows: Indices,
        direction: Floats,
        ranges: float,
        max_nodes: int,
        level_gains: dict[int, Floats] | None = None,
    ) -> tuple[Floats, Floats]:
        limits = self.limits
        origin = limits.points[rows]
        corner = self._corner(rows, direction, ranges)
        room = self._room(origin, corner)
        gain_per_unit = np.abs(direction)
        each_row = np.arange(len(rows))
        # A change of text is one whole step, to the level that gains most.
        for column in np.flatnonzero(limits.changeable_text).tolist():
            allowed = limits.domain.allowed_levels(column)
            if level_gains:
                gains = level_gains[column]
            else:
                gains = direction[:, [column]] * np.arange(len(allowed))
            best = np.where(allowed, gains, -np.inf).argmax(axis=1)
            current = origin[:, column].astype(np.int64)
            gain_per_unit[:, column] = gains[each_row, best] - gains[each_row, current]
            corner[:, column] = best
            room[:, column] = np.where(limits.mobile[rows] & allowed[best], 1.0, 0.0)
        costs = limits.costs
        price = np.where(direction > 0, costs.rise, costs.fall)
        is_whole = limits.integer | limits.text
        sizes, shortfall = best_purchases(
            gain_per_unit, room, price, costs.fee, is_whole, costs.total, max_nodes
        )
        reaches_corner = limits.free | ((sizes == room) & (sizes > 0))
        return np.where(reaches_corner, corner, _moved_by(origin, direction, sizes)), shortfall


def _moved_by(origin: Floats, direction: Floats, sizes: Floats) -> Floats:
    """The points reached when each cell moves by its size, with the sign of its direction."""
    moved = origin + np.sign(direction) * sizes
    # If the sum rounded outwards, projecting would shrink every cell, and undo whole steps.
    return np.where(np.abs(moved - origin) > sizes, np.nextafter(moved, origin), moved)
