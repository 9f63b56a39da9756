"""Tiles for real tables: the part of a gap that a norm closes, and the part that is a sum."""

from dataclasses import replace
from typing import Any

import numpy as np

from blunt._types import Flags, Floats, Indices, Singles
from blunt.budgets.fitted import FittedBudget
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.meetings import Meetings
from blunt.pairwise.pair import L0, L1, LINF


def gaps_between(
    budget: FittedBudget,
    left: Indices,
    right: Indices,
    first_partner: Indices | None = None,
    *,
    only_meeting: bool = False,
    obeys: Flags | None = None,
) -> Gaps:
    """With `only_meeting`, tiles need tell no more than which gaps are not 0."""
    kind = Gaps if budget.is_plain else Meetings if only_meeting and budget.is_priced else TableGaps
    return kind(budget, left, right, first_partner, obeys)


class TableGaps(Gaps):
    def _width(self, spans: Floats) -> float:
        numbers = super()._width(np.where(self.budget.data.text, 0, np.nan_to_num(spans)))
        return max(numbers, float((self.budget.data.text | self.budget.data.has_missing).any()))

    def _prepare(self, centre: Floats) -> None:
        budget, inverse_scale, centre = (
            self.budget,
            self.budget.inverse_scale / self.unit,
            np.nan_to_num(centre),
        )
        self._normed = budget.moving & (not budget.norm.IS_BOX)
        self._summed = ~self._normed & ~budget.data.text
        self._own_boxes = np.flatnonzero(budget.relative & budget.moving & budget.norm.IS_BOX)
        self._summed[self._own_boxes] = False
        self._centre = centre[self._own_boxes]
        counted = (
            budget.with_radius(1.0).changeable_text if budget.is_priced else budget.changeable_text
        )
        self._normed_parts, self._summed_parts = (
            self._both_sides(np.flatnonzero(part), centre, inverse_scale)
            for part in (self._normed, self._summed)
        )
        # Codes are whole numbers times a power of two, so float32 holds them exactly.
        missing = np.isnan(self.points[:, budget.data.has_missing])
        marks = np.hstack([self.points[:, budget.data.text & ~counted], missing])
        self._marks, self._counted_marks = (
            [(codes[rows] / self.unit).astype(np.float32) for rows in (self.left, self.right)]
            for codes in (marks, self.points[:, counted])
        )
        self._mobile = [budget.mobile[rows] for rows in (self.left, self.right)]

    def most_mobile(self) -> tuple[float, float]:
        """A tile gives every row on a side the reach of that side's most mobile class."""
        return float(self._mobile[0].any()), float(self._mobile[1].any())

    def set_radius(self, radius: float) -> None:
        super().set_radius(radius)
        spec, self.tile_excess, self._kept = self.spec, 0.0, {}
        left, right = self.most_mobile()
        self._reach = spec.reach / 2 * (left + right)
        numbers = self._summed.sum()
        limits = np.zeros((3, numbers + self._marks[0].shape[1]))
        limits[2, :numbers], limits[2, numbers:] = np.inf, min(spec.one, 1)
        if spec.norm == LINF:
            for row, (mine, theirs) in enumerate(((spec.up, spec.down), (spec.down, spec.up))):
                with np.errstate(over="ignore"):
                    reach = (left * mine + right * theirs) * spec.inverse_scale
                limits[row, :numbers] = np.minimum(reach, 4)[self._summed] * (1 + 2.0**-22)
        # Two rows' own boxes are apart by one's lower end less the other's upper, either way.
        one_way = np.repeat([[0, np.inf], [np.inf, 0], [np.inf, np.inf]], len(self._own_boxes), 1)
        self._limits = np.hstack([limits, one_way]).astype(np.float32)
        self._ends = [self._box_ends(self.left, -1), self._box_ends(self.right, 1)]
        self._has_missing = bool(self.budget.data.has_missing[self._normed].any())
        uneven = any(mobile.any() != mobile.all() for mobile in self._mobile)
        self._has_loose_tiles = bool(uneven or (self._has_missing and spec.norm == L1))

    def _box_ends(self, rows: Indices, order: int) -> Singles:
        """For the relative columns. Nothing beyond the data's extent brings two rows nearer."""
        columns, budget = self._own_boxes, replace(self.budget, radius=self.radius)
        if not len(columns):
            return np.zeros((len(rows), 0), dtype=np.float32)
        steps = budget.max_move_of(rows)[..., columns] * budget.mobile[rows, None] * (1 + 2.0**-22)
        cells, (low, high) = self.points[np.ix_(rows, columns)], budget.data.extent
        ends = np.clip([cells - steps[0], cells + steps[1]], low[columns], high[columns])
        scaled = (ends - self._centre) * self.spec.inverse_scale[columns]
        return np.hstack(scaled[::order]).astype(np.float32)

    def bounds(self, i: slice, j: slice, kernels: Any) -> Any:
        (a, a_lengths), (b, b_lengths) = self._summed_parts[0][i], self._summed_parts[1][j]
        mine, theirs = self._ends[0][i], self._ends[1][j]
        a, b = np.hstack([a, self._marks[0][i], mine]), np.hstack([b, self._marks[1][j], theirs])
        if len(self._own_boxes):
            a_lengths = a_lengths + np.linalg.norm(np.nan_to_num(mine), axis=1)
            b_lengths = b_lengths + np.linalg.norm(np.nan_to_num(theirs), axis=1)
        tile = kernels.box_tile(a, b, a_lengths, b_lengths, self._limits)
        if self.spec.norm == L0:
            (a, a_lengths), (b, b_lengths) = self._normed_parts[0][i], self._normed_parts[1][j]
            numbers, texts = a.shape[1], self._counted_marks
            a, b = np.hstack([a, texts[0][i]]), np.hstack([b, texts[1][j]])
            most = np.where(np.arange(a.shape[1]) < numbers, np.inf, min(self.spec.one, 1))
            terms = most.astype(np.float32), min(int(self._reach), a.shape[1])
            kernels.combine(
                tile, kernels.l0_tile(a, b, a_lengths, b_lengths, *terms), np.float32(0)
            )
        elif self._normed.any():
            (a, a_lengths), (b, b_lengths) = self._normed_parts[0][i], self._normed_parts[1][j]
            excess = self._reach
            if self._has_missing:  # an l1 budget closes no more than an l2 budget does
                open_box = np.tile(np.array([[0], [0], [np.inf]], np.float32), a.shape[1])
                normed = kernels.box_tile(a, b, a_lengths, b_lengths, open_box)
            elif self.spec.norm == L1:
                normed, excess = kernels.l1_tile(a, b, a_lengths, b_lengths, self._reach), 0.0
            else:
                normed = kernels.l2_tile(a, b, a_lengths, b_lengths)
            kernels.combine(tile, normed, np.float32(excess * (1 + 2.0**-22)))
        return tile
