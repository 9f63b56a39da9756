"""Whether two rows can reach the same point, at what radius, and where."""

import numpy as np

from blunt._messages import message, option
from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Flags, Floats, Indices
from blunt.budgets.geometry import Geometry
from blunt.budgets.limits import MoveLimits, PricedLimits
from blunt.budgets.norms.cost import spending

_CLOSING_MARGIN = 1.001  # lengthens the closing radius, so that rounding leaves no gap open


class UndefinedMeeting(ValueError):
    """Two rows of a floor's proof would meet at a point where a derived column has no value."""


class Meetings:
    """Where pairs of rows meet under `l1`, `l2` and `linf`: each covers part of the way."""

    def __init__(self, limits: MoveLimits, geometry: Geometry) -> None:
        self._limits = limits
        self._geometry = geometry

    def obstacle_to_floor(self, lipschitz: float | None = None) -> str | None:
        """A message that says why this budget has no floor and what to change, or None."""
        # With one moving class, two rows meet only at the row that stays. We can tell whether that
        # point is allowed, but not whether some point between two rows is.
        several_move = self._limits.movers.sum() > 1
        if self._limits.rules and several_move:
            return message(
                "a floor under rules needs a single class that moves, since the point where two "
                "moving rows would meet may break a rule; name one class in ",
                option("movers"),
                ", or leave out the rules",
            )
        if self._limits.rules and lipschitz is not None:
            return message(
                "a rule may stop a row further from its partner than a gap counts, so the floor is "
                "for every model; leave out ",
                option("lipschitz"),
            )
        if self._limits.rounds_moves and several_move:
            return message(
                "under l1 and l2, two rows that both move in whole steps may have no point to meet "
                "at; name one class in ",
                option("movers"),
                ", use linf, or freeze the integer columns",
            )
        if self._limits.rounds_moves and lipschitz is not None:
            return message(
                "under l1 and l2, whole steps may leave rows further apart than a gap counts, so "
                "the floor is for every model; leave out ",
                option("lipschitz"),
                ", or use linf",
            )
        if lipschitz is not None and self._limits.data.structure:
            return message(
                "rows are further apart in one-hot and derived columns than a gap counts, so the "
                "floor is for every model; leave out ",
                option("lipschitz"),
            )
        return None

    def require_defined_meetings(self, pairs: Indices) -> None:
        """Raise `UndefinedMeeting` unless each pair of rows meets where all formulas are defined.

        Gaps ignore formulas. If both rows move, they meet between them, where a formula may have no
        value. Such a pair still passes if it can meet at the furthest point of either row.
        """
        limits = self._limits
        ties = limits.ties
        if not (ties.conditions and limits.movers.sum() > 1):
            return
        i, j = pairs.T.copy()
        middle = self._meeting_points(i, j)
        is_doubtful = ~(ties.keeps_all(i, middle) | ties.keeps_all(j, middle))
        i, j = i[is_doubtful], j[is_doubtful]
        meet_elsewhere = self._meet_at_one_end(i, j) | self._meet_at_one_end(j, i)
        if not meet_elsewhere.all():
            pair = np.flatnonzero(~meet_elsewhere)[0]
            said = (
                f"rows {i[pair]} and {j[pair]} would meet where a derived column has no value, so "
                "they prove no floor; give its formula a value there, or name one class in "
            )
            raise UndefinedMeeting(message(said, option("movers")))

    def _meet_at_one_end(self, rows: Indices, partners: Indices) -> Flags:
        """Whether each pair can meet if the row goes as far towards its partner as it may."""
        if not len(rows):
            return np.zeros(0, dtype=bool)
        furthest = self._geometry.project(rows, self._limits.points[partners])
        return self._geometry.allows(partners, furthest)

    @property
    def closes_every_gap(self) -> bool:
        """Whether any two rows meet once the radius is long enough."""
        return self._limits.is_plain

    def closing_radius(self) -> float:
        """A radius that closes every gap that any radius can."""
        limits = self._limits
        low, high = limits.data.extent
        spans = high - low
        if limits.relative.any():
            # The smallest cell that is not 0 needs the largest share to cross its column.
            sizes = np.abs(limits.points[:, limits.relative])
            spans[limits.relative] /= np.where(sizes > 0, sizes, np.inf).min(axis=0)
        return self._geometry.length(spans) * _CLOSING_MARGIN

    def rules_obeyed(self) -> Flags:
        """Whether each row keeps each rule before it moves, as (rows, rules that some row breaks).

        The other rules are left out, because a rule that every row keeps separates no two rows.
        """
        binds = self._limits.ties.binds
        return np.ascontiguousarray(binds[:, ~binds.all(axis=0)])

    def meeting_radii(self, i: Indices, j: Indices) -> Floats:
        """The least radius at which rows i and j can meet without actions, for each pair."""
        is_kept_apart = self._cannot_become(i, j) | self._cannot_become(j, i)
        return np.where(is_kept_apart, np.inf, self._radii_without_rules(i, j))

    def _cannot_become(self, rows: Indices, others: Indices) -> Flags:
        """Whether each row moves, and is bound by a rule that the other breaks."""
        binds = self._limits.ties.binds
        return np.asarray(self._limits.mobile[rows] & (binds[rows] & ~binds[others]).any(axis=1))

    def _radii_without_rules(self, i: Indices, j: Indices) -> Floats:
        """`meeting_radii` as if there were no rules. It is infinite where rows never meet."""
        limits = self._limits
        first, second = limits.points[i], limits.points[j]
        difference = np.nan_to_num(second - first)
        first_speed = self._speeds(i, difference)
        second_speed = self._speeds(j, -difference)
        speed = first_speed + second_speed
        distance = np.abs(difference)
        is_stuck = (np.isnan(first) != np.isnan(second)) | ((distance != 0) & (speed == 0))
        sizes = distance / np.where(speed > 0, speed, 1)
        if limits.norm.IS_BOX and limits.integer.any():
            # In whole steps, the first row covers its part of the way rounded down or rounded up,
            # and the second covers the rest. The choice that needs the smaller radius counts.
            first_part = sizes * first_speed
            parts = np.array([np.floor(first_part), np.ceil(first_part)])
            with np.errstate(divide="ignore", invalid="ignore"):
                radii = np.fmax(parts / first_speed, (distance - parts) / second_speed)
            whole_sizes = np.fmax(radii, 0).min(axis=0)
            sizes = np.where(limits.integer & ~is_stuck, whole_sizes, sizes)
        return np.where(is_stuck.any(axis=1), np.inf, limits.norm.lengths(sizes))

    def _speeds(self, rows: Indices, direction: Floats) -> Floats:
        """How fast each cell moves along `direction` as the radius grows."""
        limits = self._limits
        down, up = limits.open_shares
        speeds = np.where(direction > 0, up, down) * limits.units_of(rows)
        return np.where(limits.mobile[rows, None], speeds, 0.0)

    def close_gap(self, rows: Indices, partners: Indices) -> Floats:
        """The point to which each row moves, to come as near to its partner as the pair can.

        Each row goes towards the pair's meeting point, as far as its budget allows. Two rows that
        can meet both end at that point, bit for bit.
        """
        limits = self._limits
        moved = limits.domain.round_down(self._meeting_points(rows, partners))
        if limits.free.any():
            # Both rows take the free cells of the row that cannot move, or else of the earlier row.
            donors = np.where(limits.mobile[partners], np.minimum(rows, partners), partners)
            donors = np.where(limits.mobile[rows], donors, rows)
            moved[:, limits.free] = limits.points[donors][:, limits.free]
        return self._geometry.approach(rows, moved)

    def _meeting_points(self, rows: Indices, partners: Indices) -> Floats:
        """The point at which each row aims to meet its partner. It may be out of reach."""
        limits = self._limits
        middle = np.empty((len(rows), len(limits.units)))

        def find_middle(part: slice) -> None:
            _midpoints(limits.points, rows[part], partners[part], middle[part])

        in_parts(find_middle, len(rows), middle.shape[1])
        if limits.is_plain:
            return middle
        other = limits.points[partners]
        other_moves = limits.mobile[partners, None]
        if not limits.norm.IS_BOX:
            return np.where(other_moves, middle, other)
        # The middle is clipped to the partner's box here, and to the row's own when it is
        # projected. If the boxes overlap, both rows get the same point.
        down, up = np.where(other_moves, limits.max_move_of(partners), 0.0)
        middle = np.where(limits.integer, np.floor(middle), middle)
        return np.clip(middle, other - down, other + up)


class PricedMeetings(Meetings):
    """Where pairs of rows meet under `cost` and `l0`: a cell takes the other row's value."""

    _limits: PricedLimits

    def obstacle_to_floor(self, lipschitz: float | None = None) -> str | None:
        is_cost = self._limits.norm_name == "cost"
        if is_cost and self._limits.movers.sum() > 1:
            return message(
                "under a cost, whether two rows that both pay can meet is a partition problem; "
                "name one class in ",
                option("movers"),
                ", or count cells with ",
                option("norm", "l0"),
            )
        if is_cost and lipschitz is not None:
            return message(
                "under a cost, only whether two rows meet is known, not how near they can come; "
                "leave out ",
                option("lipschitz"),
            )
        return super().obstacle_to_floor(lipschitz)

    def closing_radius(self) -> float:
        limits = self._limits
        low, high = limits.data.extent
        spans = np.nan_to_num(high - low)
        dearer_prices = np.maximum(limits.costs.rise, limits.costs.fall)
        dearest = float(limits.costs.fee[spans > 0].sum() + dearer_prices @ spans)
        if limits.norm_name == "l0":
            return limits.nearest_radius(dearest)
        return dearest * _CLOSING_MARGIN

    def _radii_without_rules(self, i: Indices, j: Indices) -> Floats:
        limits = self._limits
        first_pays = self._price_of_becoming(i, j)
        one_pays = np.minimum(first_pays, self._price_of_becoming(j, i))
        if limits.norm_name == "cost":
            return one_pays
        # Under l0, two rows that both move change half of the cells each.
        return np.where(limits.mobile[i] & limits.mobile[j], np.ceil(first_pays / 2), one_pays)

    def _price_of_becoming(self, rows: Indices, others: Indices) -> Floats:
        """What each row pays to take all the other row's values. It is infinite if it cannot."""
        limits = self._limits
        own, other = limits.points[rows], limits.points[others]
        move = np.nan_to_num(other - own)
        down, up = limits.prices
        is_forbidden = np.isinf(np.where(move > 0, up, down) + limits.fees)
        is_forbidden |= ~limits.mobile[rows, None]
        for column, codes in limits.choices.items():
            is_forbidden[:, column] |= ~np.isin(other[:, column], codes)
        is_stuck = (np.isnan(own) != np.isnan(other)) | ((move != 0) & is_forbidden)
        return np.where(is_stuck.any(axis=1), np.inf, spending(move, limits.costs))

    def _meeting_points(self, rows: Indices, partners: Indices) -> Floats:
        """The earlier row aims at the later row, and the later row at wherever the earlier gets.

        A midpoint would make both rows pay each fee.
        """
        points = self._limits.points
        earlier = np.minimum(rows, partners)
        later = np.maximum(rows, partners)
        reached = self._geometry.project(earlier, points[later])
        return np.where((rows == earlier)[:, None], points[later], reached)


@jit
def _midpoints(points: Floats, rows: Indices, partners: Indices, middle: Floats) -> None:
    """Write each pair's midpoint to `middle`. Cells that are equal are copied exactly."""
    for p in range(len(rows)):
        a, b = points[rows[p]], points[partners[p]]
        for k in range(len(a)):
            middle[p, k] = a[k] if a[k] == b[k] else 0.5 * a[k] + 0.5 * b[k]
