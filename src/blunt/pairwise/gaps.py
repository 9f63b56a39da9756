"""The gaps between two sets of rows: exact for listed pairs, and lower bounds for whole tiles."""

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
from blunt.pairwise.float32_rows import Float32Rows
from blunt.pairwise.pair import L1, L2, LINF, gap_spec, power_of_two_above, shared_gaps
from blunt.pairwise.scan import tile_side

# The size of the cache of tiles if the caller sets no `max_memory`. Tuned by benchmarks/attack.py.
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
        """Prepare the rows for tiles, at the budget's radius.

        Left row i is paired only with the right rows from `first_partner[i]` on, and
        `first_partner` must not decrease. `obeys` is as in `GapSpec`: if it is given, a pair that a
        rule keeps apart has a gap above 0.
        """
        self._obeys = obeys
        # The caller's container is dropped, so that it is never sent to a cluster.
        self.budget = budget.on(replace(budget.data, container=None))
        points = budget.points
        self.points = points
        self.left = left
        self.right = right
        if first_partner is None:
            first_partner = np.zeros(len(left), dtype=np.int64)
        self.first_partner = first_partner
        low, high = extent(points, np.append(left, right))
        self.unit = power_of_two_above(self._width(high - low))
        self.tile_shape = (tile_side(len(left)), tile_side(len(right)))
        self._cached_tiles: dict[tuple[int, int], Singles] = {}
        max_memory = execution.current().memory
        self._cache_bytes = KEPT_BYTES if max_memory is None else max_memory
        self._boxes = self._bounding_boxes()
        median = self._sample_median()
        self._prepare(centre=np.where(np.isnan(median), low, median))
        self.set_radius(budget.radius)

    def _bounding_boxes(self) -> tuple[Floats, Floats] | None:
        """The boxes of each tile's left rows and right rows, or None if they would not help."""
        height, width = self.tile_shape
        is_one_tile = len(self.left) <= height and len(self.right) <= width
        if is_one_tile or self.points.shape[1] > kd_index.MAX_COLUMNS:
            return None
        left_boxes = kd_index.boxes(self.points, self.left, height)
        right_boxes = kd_index.boxes(self.points, self.right, width)
        return left_boxes, right_boxes

    def _sample_median(self) -> Floats:
        """Each column's median in a sample of both sides. Missing cells can make it NaN.

        Float32 products lose digits far from the origin, so the rows are centred on this. Unlike a
        mean, it is not dragged by outliers.
        """
        sampled_rows = [rows[:: len(rows) // 32 + 1] for rows in (self.left, self.right)]
        sample = self.points[np.concatenate(sampled_rows)]
        median: Floats = np.sort(sample, axis=0)[len(sample) // 2]
        return median

    @property
    def loose(self) -> bool:
        """Whether a tile's bounds may be far below the gaps, as they are with rules."""
        return self._has_loose_tiles or self.spec.obeys.size > 0

    def _width(self, spans: Floats) -> float:
        """The largest difference that one column can have, in the budget's units."""
        return float((spans * self.budget.inverse_scale).max())

    def _prepare(self, centre: Floats) -> None:
        """Make the float32 form of the rows that `bounds` reads."""
        self._float32_rows = self._to_float32(
            np.arange(len(centre)), centre, self.budget.inverse_scale / self.unit
        )

    def _to_float32(
        self, columns: Indices, centre: Floats, inverse_scale: Floats
    ) -> list[Float32Rows]:
        """These columns of the left rows and of the right rows, in float32."""
        return [
            Float32Rows(self.points, rows, columns, centre[columns], inverse_scale[columns])
            for rows in (self.left, self.right)
        ]

    def set_radius(self, radius: float) -> None:
        """Measure gaps at this radius from now on."""
        self.radius = radius
        self.spec = gap_spec(replace(self.budget, radius=radius), self.unit)
        if self._obeys is not None:
            self.spec = self.spec._replace(obeys=self._obeys)
        # An l2 tile holds distances, so it can be reused at any radius. Subtracting `tile_excess`
        # turns those distances into gaps. Under the other norms, tiles depend on the radius.
        self.tile_excess = self.spec.reach if self.spec.norm == L2 else 0.0
        if self.spec.norm != L2:
            self._cached_tiles = {}
        self._box_gaps = None
        if self._boxes is not None:
            two_rows = self.spec.for_boxes(np.array(self.most_mobile()))
            left_boxes, right_boxes = self._boxes
            self._box_gaps = kd_index.box_gaps(left_boxes, right_boxes, two_rows)

    def most_mobile(self) -> tuple[float, float]:
        """For the left side and the right, 1 if any of its rows may move, and otherwise 0."""
        return 1.0, 1.0

    def keeping_no_tiles(self) -> Self:
        """A copy that shares the rows but caches no tiles. Its radius can be set separately."""
        twin = copy.copy(self)
        twin._cached_tiles = {}
        twin._cache_bytes = 0
        return twin

    def holds_pairs(self, left_start: int, right_start: int) -> bool:
        """Whether any pair in the tile is allowed by `first_partner`."""
        return bool(right_start + self.tile_shape[1] > self.first_partner[left_start])

    def least_in_tile(self, left_start: int, right_start: int) -> float:
        """A lower bound on all gaps in the tile, from its rows' bounding boxes, or 0 if none."""
        if self._box_gaps is None:
            return 0.0
        return float(
            self._box_gaps[left_start // self.tile_shape[0], right_start // self.tile_shape[1]]
        )

    def exact(self, i: Indices, j: Indices) -> Floats:
        """The gap of each pair (left[i], right[j])."""
        return shared_gaps(self.points, self.spec, self.left[i], self.right[j])

    def tile(self, left_start: int, right_start: int) -> Singles:
        """The tile that starts at these positions in `left` and `right`.

        Each entry, less `tile_excess`, is a lower bound on its pair's gap. The array may be
        overwritten by the same thread's next tile.
        """
        if (kept := self._cached_tiles.get((left_start, right_start))) is not None:
            return kept
        height, width = self.tile_shape
        tile_bytes = height * width * 4
        keep = (len(self._cached_tiles) + 1) * tile_bytes <= self._cache_bytes
        i = slice(left_start, left_start + height)
        j = slice(right_start, right_start + width)
        tile: Singles = self.bounds(i, j, tiles if keep else _REUSING)
        if keep:
            self._cached_tiles[left_start, right_start] = tile
        return tile

    def bounds(self, i: slice, j: slice, kernels: Any) -> Any:
        """Compute the tile of left[i] and right[j], with the module `tiles` or a `TorchTiles`."""
        a, a_lengths = self._float32_rows[0][i]
        b, b_lengths = self._float32_rows[1][j]
        if self.spec.norm == L2 or self.spec.reach == 0:
            return kernels.l2_tile(a, b, a_lengths, b_lengths)
        compute = {L1: kernels.l1_tile, LINF: kernels.linf_tile}[self.spec.norm]
        return compute(a, b, a_lengths, b_lengths, self.spec.reach)
