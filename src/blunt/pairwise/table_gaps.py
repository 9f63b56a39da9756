"""Gaps between the rows of real tables, which have text, missing cells or limits by column."""

from dataclasses import replace
from typing import Any

import numpy as np

from blunt._types import Flags, Floats, Indices, Singles
from blunt.budgets.fitted import FittedBudget
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.meetings import Meetings
from blunt.pairwise.pair import L0, L1, LINF

_ABOVE = 1 + 2.0**-22  # keeps a reach from shrinking when it is rounded to float32


def gaps_between(
    budget: FittedBudget,
    left: Indices,
    right: Indices,
    first_partner: Indices | None = None,
    *,
    only_meeting: bool = False,
    obeys: Flags | None = None,
) -> Gaps:
    """The kind of `Gaps` that suits the budget.

    Pass `only_meeting` if the caller needs to know only which gaps are 0, and not the others' size.
    """
    if budget.is_plain:
        return Gaps(budget, left, right, first_partner, obeys)
    if only_meeting and budget.is_priced:
        return Meetings(budget, left, right, first_partner, obeys)
    return TableGaps(budget, left, right, first_partner, obeys)


class TableGaps(Gaps):
    """Gaps between rows with text, missing cells or limits by column.

    A squared gap is the sum of two parts. The *normed* columns share one budget under l0, l1 or l2,
    and give the first part. Each other column adds a term of its own, which `box_tile` computes:

    - *Summed* columns are numbers that cannot move, or that move under linf.
    - *Codes* stand for text that cannot change, and for whether a cell is missing.
    - *Relative* columns move by a share of their own size, so each row has its own interval.

    An attribute that is a list of two holds the left side and then the right.
    """

    def _width(self, spans: Floats) -> float:
        data = self.budget.data
        width = super()._width(np.where(data.text, 0, np.nan_to_num(spans)))
        has_codes = (data.text | data.has_missing).any()
        return max(width, 1.0) if has_codes else width

    def _prepare(self, centre: Floats) -> None:
        budget = self.budget
        inverse_scale = budget.inverse_scale / self.unit
        centre = np.nan_to_num(centre)
        self._normed = budget.moving & (not budget.norm.IS_BOX)
        self._relative = np.flatnonzero(budget.relative & budget.moving & budget.norm.IS_BOX)
        self._summed = ~self._normed & ~budget.data.text
        self._summed[self._relative] = False
        self._relative_centre = centre[self._relative]
        self._normed_parts = self._to_float32(np.flatnonzero(self._normed), centre, inverse_scale)
        self._summed_parts = self._to_float32(np.flatnonzero(self._summed), centre, inverse_scale)

        # Under l0, text that may change counts among the normed columns. The radius may be 0 now
        # and larger later, so the text is looked up at a radius of 1.
        with_some_radius = budget.with_radius(1.0) if budget.is_priced else budget
        changeable_text = with_some_radius.changeable_text
        missing = np.isnan(self.points[:, budget.data.has_missing])
        fixed_text = self.points[:, budget.data.text & ~changeable_text]
        self._fixed_codes = self._codes_of_both_sides(np.hstack([fixed_text, missing]))
        self._changeable_codes = self._codes_of_both_sides(self.points[:, changeable_text])
        self._mobile = [budget.mobile[rows] for rows in (self.left, self.right)]

    def _codes_of_both_sides(self, codes: Floats) -> list[Singles]:
        # These are whole numbers times a power of two, so float32 holds them exactly.
        return [(codes[rows] / self.unit).astype(np.float32) for rows in (self.left, self.right)]

    def most_mobile(self) -> tuple[float, float]:
        """For each side, 1 if any of its rows may move. Tiles then let all of its rows move."""
        return float(self._mobile[0].any()), float(self._mobile[1].any())

    def set_radius(self, radius: float) -> None:
        super().set_radius(radius)
        self.tile_excess = 0.0
        self._cached_tiles = {}
        self._reach = self.spec.reach / 2 * sum(self.most_mobile())
        self._limits = self._box_limits()
        # The left row's upper ends face the right row's lower ends, and the other way round.
        left_low, left_high = self._relative_boxes(self.left)
        right_low, right_high = self._relative_boxes(self.right)
        self._ends = [np.hstack([left_high, left_low]), np.hstack([right_low, right_high])]
        self._has_missing = bool(self.budget.data.has_missing[self._normed].any())
        only_some_move = any(mobile.any() != mobile.all() for mobile in self._mobile)
        self._has_loose_tiles = only_some_move or (self._has_missing and self.spec.norm == L1)

    def _box_limits(self) -> Singles:
        """The `limits` of `box_tile`, for the summed numbers, the codes and the relative ends."""
        spec = self.spec
        numbers_limits = np.zeros((3, self._summed.sum()))
        numbers_limits[2] = np.inf
        if spec.norm == LINF:
            left_moves, right_moves = self.most_mobile()
            with np.errstate(over="ignore"):
                rise = (left_moves * spec.up + right_moves * spec.down) * spec.inverse_scale
                fall = (left_moves * spec.down + right_moves * spec.up) * spec.inverse_scale
            numbers_limits[:2] = np.minimum([rise, fall], 4)[:, self._summed] * _ABOVE
        codes_limits = np.zeros((3, self._fixed_codes[0].shape[1]))
        codes_limits[2] = min(spec.mismatch, 1)  # any two codes are equally far apart
        # Two boxes are apart only where the lower end of one is above the upper end of the other.
        n_relative = len(self._relative)
        only_if_right_is_higher = np.tile([[0], [np.inf], [np.inf]], n_relative)
        only_if_left_is_higher = np.tile([[np.inf], [0], [np.inf]], n_relative)
        limits = [numbers_limits, codes_limits, only_if_right_is_higher, only_if_left_is_higher]
        return np.hstack(limits).astype(np.float32)

    def _relative_boxes(self, rows: Indices) -> Singles:
        """The lowest and highest values that the rows can reach, as (2, rows, relative columns)."""
        columns = self._relative
        if not len(columns):
            return np.zeros((2, len(rows), 0), dtype=np.float32)
        budget = replace(self.budget, radius=self.radius)
        down, up = budget.max_move_of(rows)[..., columns] * budget.mobile[rows, None] * _ABOVE
        cells = self.points[np.ix_(rows, columns)]
        # Going beyond the data's extent brings no two rows nearer.
        low, high = budget.data.extent
        ends = np.clip([cells - down, cells + up], low[columns], high[columns])
        scaled = (ends - self._relative_centre) * self.spec.inverse_scale[columns]
        return np.asarray(scaled, dtype=np.float32)

    def bounds(self, i: slice, j: slice, kernels: Any) -> Any:
        a, a_lengths = self._summed_rows(0, i)
        b, b_lengths = self._summed_rows(1, j)
        tile = kernels.box_tile(a, b, a_lengths, b_lengths, self._limits)
        if self.spec.norm == L0:
            kernels.combine(tile, self._l0_tile(i, j, kernels), np.float32(0))
        elif self._normed.any():
            normed, excess = self._normed_tile(i, j, kernels)
            kernels.combine(tile, normed, np.float32(excess * _ABOVE))
        return tile

    def _summed_rows(self, side: int, part: slice) -> tuple[Singles, Singles]:
        """The columns that `_box_limits` describes, and the lengths that bound their rounding."""
        numbers, lengths = self._summed_parts[side][part]
        ends = self._ends[side][part]
        if len(self._relative):
            lengths = lengths + np.linalg.norm(np.nan_to_num(ends), axis=1)
        return np.hstack([numbers, self._fixed_codes[side][part], ends]), lengths

    def _l0_tile(self, i: slice, j: slice, kernels: Any) -> Any:
        """A tile for the numbers and the text that may change under l0."""
        a, a_lengths = self._normed_parts[0][i]
        b, b_lengths = self._normed_parts[1][j]
        n_numbers = a.shape[1]
        a = np.hstack([a, self._changeable_codes[0][i]])
        b = np.hstack([b, self._changeable_codes[1][j]])
        caps = np.full(a.shape[1], np.inf, dtype=np.float32)
        caps[n_numbers:] = min(self.spec.mismatch, 1)
        n_dropped = min(int(self._reach), a.shape[1])
        return kernels.l0_tile(a, b, a_lengths, b_lengths, caps, n_dropped)

    def _normed_tile(self, i: slice, j: slice, kernels: Any) -> tuple[Any, float]:
        """A tile for the normed columns under l1 or l2, and the reach still to be taken off it."""
        a, a_lengths = self._normed_parts[0][i]
        b, b_lengths = self._normed_parts[1][j]
        if self._has_missing:
            # Only `box_tile` skips NaN. It gives the l2 distance, and l1 closes no more than l2.
            closing_nothing = np.tile(np.array([[0], [0], [np.inf]], np.float32), a.shape[1])
            return kernels.box_tile(a, b, a_lengths, b_lengths, closing_nothing), self._reach
        if self.spec.norm == L1:
            return kernels.l1_tile(a, b, a_lengths, b_lengths, self._reach), 0.0
        return kernels.l2_tile(a, b, a_lengths, b_lengths), self._reach
