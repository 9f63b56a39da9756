"""Tiles for real tables: the part of a gap that a norm closes, and the part that is a sum."""

import numpy as np

from blunt._types import Floats, Indices, Singles, kernel
from blunt.geometry import tiles
from blunt.geometry.ball import Ball
from blunt.geometry.gaps import Gaps, to_singles
from blunt.geometry.pair import L1, LINF
from blunt.geometry.table_ball import TableBall

_BELOW = np.float32(1 - 2.0**-21)


def gaps_between(
    left: Floats,
    right: Floats,
    codes: tuple[Indices, Indices],
    ball: Ball,
    first_partner: Indices | None = None,
) -> Gaps:
    kind = TableGaps if isinstance(ball, TableBall) else Gaps
    return kind(left, right, codes, ball, first_partner)


class TableGaps(Gaps):
    ball: TableBall

    def _width(self, spans: Floats) -> float:
        numbers = super()._width(np.where(self.ball.text, 0, np.nan_to_num(spans)))
        return max(numbers, float((self.ball.text | self.ball.holed).any()))

    def _prepare(self, centre: Floats) -> None:
        ball, stretch, sides = self.ball, self.ball.stretch / self.unit, (self.left, self.right)
        centre = np.nan_to_num(centre)
        self._normed = ball.moving & (ball.norm != LINF)
        self._summed = ~self._normed & ~ball.text
        self._normed_parts, summed = (
            [to_singles(rows[:, part], centre[part], stretch[part]) for rows in sides]
            for part in (self._normed, self._summed)
        )
        # Codes are whole numbers times a power of two, so float32 holds them exactly.
        marks = (np.hstack([rows[:, ball.text], np.isnan(rows[:, ball.holed])]) for rows in sides)
        self._summed_parts = [
            (np.hstack([numbers, (codes / self.unit).astype(np.float32)]), lengths)
            for (numbers, lengths), codes in zip(summed, marks, strict=True)
        ]

    def set_radius(self, radius: float) -> None:
        self._kept.clear()
        super().set_radius(radius)
        rules, self.tile_excess = self.rules, 0.0
        # A tile gives every row on a side the reach of that side's most mobile class.
        left, right = rules.left_mobile.max(), rules.right_mobile.max()
        self._reach = rules.reach / 2 * (left + right)
        limits = np.zeros((3, self._summed_parts[0][0].shape[1]))
        numbers = self._summed.sum()
        limits[2, :numbers], limits[2, numbers:] = np.inf, min(rules.one, 1)
        if rules.norm == LINF:
            for row, (mine, theirs) in enumerate(((rules.up, rules.down), (rules.down, rules.up))):
                with np.errstate(over="ignore"):
                    reach = (left * mine + right * theirs) * rules.stretch
                limits[row, :numbers] = np.minimum(reach, 4)[self._summed] * (1 + 2.0**-22)
        self._limits = limits.astype(np.float32)
        self._holed = bool(self.ball.holed[self._normed].any())
        uneven = np.ptp(rules.left_mobile) + np.ptp(rules.right_mobile) > 0
        self.loose = bool(uneven or (self._holed and rules.norm == L1))

    def _compute(self, i: slice, j: slice) -> Singles:
        def blocks(parts: list[tuple[Singles, Singles]]) -> tuple[Singles, ...]:
            (a, a_lengths), (b, b_lengths) = parts
            return a[i], b[j], a_lengths[i], b_lengths[j]

        a, b, a_lengths, b_lengths = blocks(self._summed_parts)
        tile = tiles.box_tile(a, b, a_lengths, b_lengths, self._limits)
        if self._normed.any():
            a, b, a_lengths, b_lengths = blocks(self._normed_parts)
            excess = self._reach
            if self._holed:  # an l1 budget closes no more than an l2 budget does
                open_box = np.tile(np.array([[0], [0], [np.inf]], np.float32), a.shape[1])
                normed = tiles.box_tile(a, b, a_lengths, b_lengths, open_box)
            elif self.rules.norm == L1:
                normed, excess = tiles.l1_tile(a, b, a_lengths, b_lengths, self._reach), 0.0
            else:
                normed = tiles.l2_tile(a, b, a_lengths, b_lengths)
            _combine(tile, normed, np.float32(excess * (1 + 2.0**-22)))
        return tile


@kernel
def _combine(tile: Singles, normed: Singles, excess: np.float32) -> None:
    zero, underflow = np.float32(0), np.float32(1e-32)
    for i in range(tile.shape[0]):
        row, other = tile[i], normed[i]
        for j in range(len(row)):
            part = max(other[j] - excess, zero)
            row[j] = np.sqrt(max(row[j] * row[j] + part * part - underflow, zero)) * _BELOW
