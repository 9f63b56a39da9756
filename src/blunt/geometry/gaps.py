"""The gaps between two sets of rows: exact for listed pairs, bounded below by the tile."""

import math
from dataclasses import replace

import numpy as np

from blunt._types import Floats, Indices, Singles
from blunt.geometry import tiles
from blunt.geometry.ball import Ball
from blunt.geometry.pair import L1, L2, listed_gaps
from blunt.geometry.scan import tile_side
from blunt.geometry.threads import run_all

KEPT_BYTES = 192 * 2**20
_VALUES_A_TASK = 2**21


class Gaps:
    """Gaps between `left` and `right` rows, in multiples of `unit`.

    `unit` is a power of two near the data's width, so that no choice of units strains float32.
    """

    loose = False  # whether a tile's bounds may be far below the gaps

    def __init__(
        self,
        left: Floats,
        right: Floats,
        codes: tuple[Indices, Indices],
        ball: Ball,
        first_partner: Indices | None = None,
    ) -> None:
        self.left, self.right, self._codes, self.ball = left, right, codes, ball
        # Left row i is paired only with the right rows from first_partner[i] on, which rises.
        self.first_partner = (
            np.zeros(len(left), dtype=np.int64) if first_partner is None else first_partner
        )
        high = np.fmax(np.fmax.reduce(left), np.fmax.reduce(right))
        low = np.fmin(np.fmin.reduce(left), np.fmin.reduce(right))
        self.unit = 2.0 ** math.frexp(self._width(high - low))[1]
        self.tile_shape = (tile_side(len(left)), tile_side(len(right)))
        self._kept: dict[tuple[int, int], Singles] = {}
        # Far from the centre, a float32 product cancels. A median is not dragged by outliers.
        sample = np.concatenate([rows[:: len(rows) // 32 + 1] for rows in (left, right)])
        median = np.sort(sample, axis=0)[len(sample) // 2]
        self._prepare(np.where(np.isnan(median), low, median))
        self.set_radius(ball.radius)

    def _width(self, spans: Floats) -> float:
        return float((spans * self.ball.stretch).max())

    def _prepare(self, centre: Floats) -> None:
        stretch = self.ball.stretch / self.unit
        self._left_singles, self._left_lengths = to_singles(self.left, centre, stretch)
        self._right_singles, self._right_lengths = to_singles(self.right, centre, stretch)

    def set_radius(self, radius: float) -> None:
        self.rules = replace(self.ball, radius=radius).rules(self.unit, *self._codes)
        # An l2 tile holds distances, which serve every radius. The excess turns them into gaps.
        self.tile_excess = self.rules.reach if self.ball.norm == L2 else 0.0
        if self.ball.norm != L2:
            self._kept.clear()

    def holds_pairs(self, top: int, side: int) -> bool:
        return bool(side + self.tile_shape[1] > self.first_partner[top])

    def exact(self, i: Indices, j: Indices) -> Floats:
        """The gap of each pair (left[i], right[j])."""
        gaps = np.empty(len(i))
        step = _VALUES_A_TASK // self.left.shape[1] + 1

        def fill(start: int) -> None:
            part = slice(start, start + step)
            gaps[part] = listed_gaps(self.left, self.right, self.rules, i[part], j[part])

        run_all(fill, range(0, len(i), step))
        return gaps

    def tile(self, top: int, side: int) -> Singles:
        """The tile that starts at (left[top], right[side]): gap >= entry - `tile_excess`."""
        if (kept := self._kept.get((top, side))) is not None:
            return kept
        height, width = self.tile_shape
        tile = self._compute(slice(top, top + height), slice(side, side + width))
        if (len(self._kept) + 1) * height * width * tile.itemsize <= KEPT_BYTES:
            self._kept[top, side] = tile
        return tile

    def _compute(self, i: slice, j: slice) -> Singles:
        blocks = self._left_singles[i], self._right_singles[j]
        lengths = self._left_lengths[i], self._right_lengths[j]
        if self.rules.norm == L2 or self.rules.reach == 0:
            return tiles.l2_tile(*blocks, *lengths)
        compute = tiles.l1_tile if self.rules.norm == L1 else tiles.linf_tile
        return compute(*blocks, *lengths, self.rules.reach)


def to_singles(rows: Floats, centre: Floats, stretch: Floats) -> tuple[Singles, Singles]:
    singles = np.empty(rows.shape, dtype=np.float32)
    lengths = np.empty(len(rows), dtype=np.float32)
    step = 2**16 // (rows.shape[1] + 1) + 1
    for start in range(0, len(rows), step):
        block = (rows[start : start + step] - centre) * stretch
        singles[start : start + step] = block
        block[np.isnan(block)] = 0
        lengths[start : start + step] = np.sqrt(np.einsum("ij,ij->i", block, block))
    return singles, lengths
