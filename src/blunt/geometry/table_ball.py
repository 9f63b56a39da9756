"""A budget on a real table: some columns, cells and classes move less, or not at all."""

from dataclasses import dataclass

import numpy as np

from blunt._limits import require_size
from blunt._types import Flags, Floats, Indices
from blunt.geometry.ball import ROUNDING, Ball, Rows, project
from blunt.geometry.pair import LINF, Rules

# 5% of a range of 100 is five whole steps, whichever way the product rounds.
_WHOLE = 1 + 2.0**-41


@dataclass(frozen=True, eq=False, kw_only=True)
class TableBall(Ball):
    """Text is held as codes, a missing cell as NaN, and a free or ignored column as zeros."""

    share: Floats  # (columns,) of the radius; 0 where the column does not move
    lists: dict[str, Flags]  # the budget's lists of columns
    text: Flags
    holed: Flags  # columns with a missing cell
    movers: Flags  # (classes,)
    bounds: tuple[Floats, Floats]

    @property
    def moving(self) -> Flags:
        return self.share > 0

    def steps(self) -> tuple[Floats, Floats]:
        """Under linf, how far each column may rise and fall, in its own units."""
        with np.errstate(over="ignore"):
            step = np.minimum(self.radius * self.share * self.units, 1e300)
        step = np.where(self.lists["integer"], np.floor(step * _WHOLE), step)
        return step * ~self.lists["decrease_only"], step * ~self.lists["increase_only"]

    def rules(self, unit: float, left: Indices, right: Indices) -> Rules:
        up, down = self.steps() if self.norm == LINF else (self.share, self.share)
        mobile = (self.movers[codes].astype(np.float64) for codes in (left, right))
        plain = super().rules(unit, left, right)
        return Rules(*plain[:3], False, 1 / unit, self.text, up, down, *mobile)

    def length(self, move: Floats) -> float:
        return super().length(np.nan_to_num(move) / np.where(self.moving, self.share, np.inf))

    def lengths(self, points: Floats, source: Indices, moved: Floats) -> Floats:
        moves = np.nan_to_num(moved - points[source]) * self.moving
        return super().lengths(np.zeros_like(moves[:1]), np.zeros_like(source), moves)

    def meeting_radii(self, rows: Rows, i: Indices, j: Indices) -> Floats:
        a, b = rows.points[i], rows.points[j]
        apart = np.nan_to_num(b - a)
        first, second = (self.movers[rows.codes[ends], None] * 1.0 for ends in (i, j))
        rises, falls = (self.moving & ~self.lists[k] for k in ("decrease_only", "increase_only"))
        helpers = np.where(
            apart > 0, first * rises + second * falls, first * falls + second * rises
        )
        stuck = (np.isnan(a) != np.isnan(b)) | ((apart != 0) & (helpers == 0))
        each = np.abs(apart) / np.maximum(helpers, 1)
        if self.norm == LINF:
            each = np.where(self.lists["integer"], np.ceil(each), each)
            each /= np.where(self.moving, self.share, 1)
        return np.where(stuck.any(axis=1), np.inf, self.lengths(0 * each, np.arange(len(i)), each))

    def hold_still(self, rows: Rows, source: Indices, moved: Floats) -> None:
        origin = rows.points[source]
        still = ~self.moving | ~self.movers[rows.codes[source], None]
        np.copyto(moved, origin, where=still | np.isnan(origin) | np.isnan(moved))

    def confine(self, rows: Rows, source: Indices, moved: Floats) -> None:
        self.hold_still(rows, source, moved)
        origin, whole = rows.points[source], self.lists["integer"]
        low, high = (
            np.where(self.moving, end, s * np.inf)
            for s, end in zip((-1, 1), self.bounds, strict=True)
        )
        # Every later step is towards the origin, which lies within the bounds.
        np.clip(
            moved, np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high), moved
        )
        if self.norm == LINF:
            moved[:, whole] = np.rint(moved[:, whole])
            up, down = self.steps()
            for sign, step in ((1, up), (-1, down)):
                end = origin + sign * step
                end = np.where(
                    sign * (end - origin) > step * ROUNDING, np.nextafter(end, origin), end
                )
                np.copyto(moved, end, where=sign * (moved - origin) > step * ROUNDING)
        else:
            filled = np.nan_to_num(moved)
            order = np.arange(len(source))
            project(np.nan_to_num(origin), order, filled, self.stretch, self.norm, self.radius)
            filled = np.where(whole, origin + np.trunc((filled - origin) * _WHOLE), filled)
            np.copyto(moved, filled, where=~np.isnan(origin))

    def meeting_points(self, rows: Rows, source: Indices, partner: Indices) -> Floats:
        other, middle = rows.points[partner], super().meeting_points(rows, source, partner)
        mobile = self.movers[rows.codes[partner], None]
        if self.norm != LINF:
            return np.where(mobile, middle, other)
        # Clipping to the partner's box and then to its own gives both rows the same point.
        up, down = (step * mobile for step in self.steps())
        middle = np.where(self.lists["integer"], np.floor(middle), middle)
        return np.asarray(np.clip(middle, other - down, other + up))

    def embed(self, points: Floats) -> Floats:
        """Text gets a column for each value. A missing cell is put at 0, and marked."""
        values = [(k, np.unique(points[:, k])) for k in np.flatnonzero(self.text)]
        require_size(len(points), sum(len(codes) for _, codes in values))
        marks = [(points[:, k, None] == codes) * 0.5**0.5 for k, codes in values]
        numbers = np.nan_to_num((points - np.fmin.reduce(points)) * self.stretch) * ~self.text
        return np.hstack([numbers, *marks, np.isnan(points[:, self.holed])])
