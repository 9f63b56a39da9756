"""The gaps between two sets of rows: exact for listed pairs, bounded below by the tile."""

import copy
import threading
from dataclasses import replace
from typing import Any, Self

import numpy as np

from blunt._runtime import execution
from blunt._types import Flags, Floats, Indices, Singles
from blunt.budgets.fitted import FittedBudget
from blunt.data.extent import extent
from blunt.pairwise import kd_index, tiles
from blunt.pairwise.float32_rows import SingleRows
from blunt.pairwise.pair import L1, L2, LINF, gap_spec, power_of_two_above, shared_gaps
from blunt.pairwise.scan import tile_side

# Tiles that are kept between scans, without a memory cap; tuned by benchmarks/attack.py.
KEPT_BYTES = 192 * 2**20


class _ReusingTiles(threading.local):
    """Stands in for the module `tiles`, but writes every l2 tile of a thread to one buffer.

    On Dask's workers a fresh buffer for each tile costs many page faults.
    """

    def __init__(self) -> None:
        self._buffer = np.empty(0, dtype=np.float32)

    def __getattr__(self, name: str) -> Any:
        return getattr(tiles, name)

    def l2_tile(self, a: Singles, b: Singles, a_lengths: Singles, b_lengths: Singles) -> Singles:
        if len(self._buffer) < len(a) * len(b):
            self._buffer = np.empty(len(a) * len(b), dtype=np.float32)
        out = self._buffer[: len(a) * len(b)].reshape(len(a), len(b))
        return tiles.l2_tile(a, b, a_lengths, b_lengths, out)


_REUSING = _ReusingTiles()


class Gaps:
    """Gaps between `points[left]` and `points[right]`, in multiples of `unit`.

    `unit` is a power of two near the data's width, so that no choice of units strains float32.
    """

    _has_loose_tiles = False

    def __init__(
        self,
        budget: FittedBudget,
        left: Indices,
        right: Indices,
        first_partner: Indices | None = None,
        obeys: Flags | None = None,
    ) -> None:
        """With `obeys`, as in `GapSpec`, a pair that a rule keeps apart has a gap above 0."""
        self._obeys = obeys
        # Without the caller's container, which a cluster has no use for.
        self.budget = budget.on(replace(budget.data, container=None))
        points = budget.points
        self.points = points
        self.left = left
        self.right = right
        # Left row i is paired only with the right rows from first_partner[i] on, which rises.
        self.first_partner = (
            np.zeros(len(left), dtype=np.int64) if first_partner is None else first_partner
        )
        low, high = extent(points, np.append(left, right))
        self.unit = power_of_two_above(self._width(high - low))
        self.tile_shape = (tile_side(len(left)), tile_side(len(right)))
        self._kept: dict[tuple[int, int], Singles] = {}
        allowed = execution.current().memory
        self._kept_bytes = KEPT_BYTES if allowed is None else allowed
        self._boxes = None
        is_one_tile = len(left) <= self.tile_shape[0] and len(right) <= self.tile_shape[1]
        if points.shape[1] <= kd_index.MAX_COLUMNS and not is_one_tile:
            sides = zip((left, right), self.tile_shape, strict=True)
            self._boxes = [kd_index.boxes(points, rows, size) for rows, size in sides]
        # Far from the centre, a float32 product cancels. A median is not dragged by outliers.
        sample = points[np.concatenate([rows[:: len(rows) // 32 + 1] for rows in (left, right)])]
        median = np.sort(sample, axis=0)[len(sample) // 2]
        self._prepare(np.where(np.isnan(median), low, median))
        self.set_radius(budget.radius)

    @property
    def loose(self) -> bool:
        """Whether a tile's bounds may be far below the gaps. Tiles know nothing of rules."""
        return self._has_loose_tiles or self.spec.obeys.size > 0

    def _width(self, spans: Floats) -> float:
        """The largest difference that one column can have, in the budget's units."""
        return float((spans * self.budget.inverse_scale).max())

    def _prepare(self, centre: Floats) -> None:
        """Make the float32 form of the rows that `bounds` reads."""
        self._singles = self._both_sides(
            np.arange(len(centre)), centre, self.budget.inverse_scale / self.unit
        )

    def _both_sides(
        self, columns: Indices, centre: Floats, inverse_scale: Floats
    ) -> list[SingleRows]:
        return [
            SingleRows(self.points, rows, columns, centre[columns], inverse_scale[columns])
            for rows in (self.left, self.right)
        ]

    def set_radius(self, radius: float) -> None:
        self.radius = radius
        self.spec = gap_spec(replace(self.budget, radius=radius), self.unit)
        if self._obeys is not None:
            self.spec = self.spec._replace(obeys=self._obeys)
        # An l2 tile holds distances, which serve every radius. The excess turns them into gaps.
        self.tile_excess = self.spec.reach if self.spec.norm == L2 else 0.0
        if self.spec.norm != L2:
            self._kept = {}
        self._box_gaps = None
        if self._boxes is not None:
            two_rows = self.spec.for_boxes(np.array(self.most_mobile()))
            self._box_gaps = kd_index.box_gaps(self._boxes[0], self._boxes[1], two_rows)

    def most_mobile(self) -> tuple[float, float]:
        """For the left side and the right, 1 if any of its rows may move, and otherwise 0."""
        return 1.0, 1.0

    def keeping_no_tiles(self) -> Self:
        """A twin that shares the rows, and whose radius is its own."""
        twin = copy.copy(self)
        twin._kept = {}
        twin._kept_bytes = 0
        return twin

    def holds_pairs(self, top: int, side: int) -> bool:
        """Whether any pair in the tile is allowed by `first_partner`."""
        return bool(side + self.tile_shape[1] > self.first_partner[top])

    def least_in_tile(self, top: int, side: int) -> float:
        """No gap in the tile is smaller. It takes no work, and is 0 if there are no boxes."""
        if self._box_gaps is None:
            return 0.0
        return float(self._box_gaps[top // self.tile_shape[0], side // self.tile_shape[1]])

    def exact(self, i: Indices, j: Indices) -> Floats:
        """The gap of each pair (left[i], right[j])."""
        return shared_gaps(self.points, self.spec, self.left[i], self.right[j])

    def tile(self, top: int, side: int) -> Singles:
        """The tile that starts at (left[top], right[side]): gap >= entry - `tile_excess`.

        It may be overwritten by the same thread's next tile.
        """
        if (kept := self._kept.get((top, side))) is not None:
            return kept
        height, width = self.tile_shape
        keep = (len(self._kept) + 1) * height * width * 4 <= self._kept_bytes
        i, j = slice(top, top + height), slice(side, side + width)
        tile: Singles = self.bounds(i, j, tiles if keep else _REUSING)
        if keep:
            self._kept[top, side] = tile
        return tile

    def bounds(self, i: slice, j: slice, kernels: Any) -> Any:
        """A tile for any rows. `kernels` is the module `tiles`, or its twin on a device."""
        (a, a_lengths) = self._singles[0][i]
        (b, b_lengths) = self._singles[1][j]
        if self.spec.norm == L2 or self.spec.reach == 0:
            return kernels.l2_tile(a, b, a_lengths, b_lengths)
        compute = {L1: kernels.l1_tile, LINF: kernels.linf_tile}[self.spec.norm]
        return compute(a, b, a_lengths, b_lengths, self.spec.reach)
