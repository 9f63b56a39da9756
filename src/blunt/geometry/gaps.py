"""The gaps between two sets of rows: exact for listed pairs, bounded below by the tile."""

import math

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

    def __init__(
        self, left: Floats, right: Floats, ball: Ball, first_partner: Indices | None = None
    ) -> None:
        self.left, self.right = left, right
        # Left row i is paired only with the right rows from first_partner[i] on, which rises.
        self.first_partner = (
            np.zeros(len(left), dtype=np.int64) if first_partner is None else first_partner
        )
        high = np.maximum(left.max(axis=0), right.max(axis=0))
        low = np.minimum(left.min(axis=0), right.min(axis=0))
        self.unit = 2.0 ** math.frexp(float(((high - low) * ball.stretch).max()))[1]
        self.stretch = ball.stretch / self.unit
        self.tile_shape = (tile_side(len(left)), tile_side(len(right)))
        self._budget_norm = ball.norm
        self._kept: dict[tuple[int, int], Singles] = {}
        self.norm = L2
        self.set_radius(ball.radius)

        # Far from the centre, a float32 product cancels. A median is not dragged by outliers.
        sample = np.concatenate([rows[:: len(rows) // 32 + 1] for rows in (left, right)])
        centre = np.sort(sample, axis=0)[len(sample) // 2]
        self._left_singles, self._left_lengths = _to_singles(left, centre, self.stretch)
        self._right_singles, self._right_lengths = _to_singles(right, centre, self.stretch)

    def set_radius(self, radius: float) -> None:
        norm = self._budget_norm if radius > 0 else L2
        if not norm == self.norm == L2:
            self._kept.clear()
        self.norm = norm
        # Any reach past the number of columns closes every gap.
        self.reach = min(2 * radius / self.unit, 2.0 * len(self.stretch))
        # An l2 tile holds distances, which serve every radius. This turns them into gaps.
        self.tile_excess = self.reach if norm == L2 else 0.0

    def holds_pairs(self, top: int, side: int) -> bool:
        return bool(side + self.tile_shape[1] > self.first_partner[top])

    def exact(self, i: Indices, j: Indices) -> Floats:
        """The gap of each pair (left[i], right[j])."""
        gaps = np.empty(len(i))
        step = _VALUES_A_TASK // len(self.stretch) + 1

        def fill(start: int) -> None:
            part = slice(start, start + step)
            pairs = (i[part], j[part], gaps[part])
            listed_gaps(self.left, self.right, self.stretch, self.norm, self.reach, *pairs)

        run_all(fill, range(0, len(i), step))
        return gaps

    def tile(self, top: int, side: int) -> Singles:
        """The tile that starts at (left[top], right[side]): gap >= entry - `tile_excess`."""
        if (kept := self._kept.get((top, side))) is not None:
            return kept
        height, width = self.tile_shape
        i, j = slice(top, top + height), slice(side, side + width)
        blocks = self._left_singles[i], self._right_singles[j]
        lengths = self._left_lengths[i], self._right_lengths[j]
        if self.norm == L2:
            tile = tiles.l2_tile(*blocks, *lengths)
        else:
            compute = tiles.l1_tile if self.norm == L1 else tiles.linf_tile
            tile = compute(*blocks, *lengths, self.reach)
        if (len(self._kept) + 1) * height * width * tile.itemsize <= KEPT_BYTES:
            self._kept[top, side] = tile
        return tile


def _to_singles(rows: Floats, centre: Floats, stretch: Floats) -> tuple[Singles, Singles]:
    singles = np.empty(rows.shape, dtype=np.float32)
    lengths = np.empty(len(rows), dtype=np.float32)
    step = 2**16 // rows.shape[1] + 1
    for start in range(0, len(rows), step):
        block = (rows[start : start + step] - centre) * stretch
        singles[start : start + step] = block
        lengths[start : start + step] = np.sqrt(np.einsum("ij,ij->i", block, block))
    return singles, lengths
