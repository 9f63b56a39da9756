"""The gaps between sparse rows, under l2 and l0. Tiles come from sparse matrix products."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from blunt._runtime import execution
from blunt._runtime.jit import jit
from blunt._types import Floats, Indices, Singles
from blunt.budgets.fitted import FittedBudget
from blunt.pairwise.gaps import KEPT_BYTES
from blunt.pairwise.pair import L0, GapSpec, gap_spec, power_of_two_above, scaled, shortened
from blunt.pairwise.scan import tile_side
from blunt.pairwise.tiles import BELOW


class SparseRows(NamedTuple):
    """A CSR matrix as the kernels read it."""

    starts: Indices
    columns: Indices
    values: Floats
    mobile: Floats  # (rows,) 1 if the row may move, and 0 if not


class SparseGaps:
    """The methods of `Gaps` that the floor needs, for sparse rows with no limits by column."""

    def __init__(
        self, budget: FittedBudget, left: Indices, right: Indices, first_partner: Indices
    ) -> None:
        self.budget = budget
        self.left = left
        self.right = right
        self.first_partner = first_partner
        X: Any = budget.points
        self.rows = SparseRows(
            starts=X.indptr.astype(np.int64),
            columns=X.indices.astype(np.int64),
            values=X.data,
            mobile=budget.mobile.astype(np.float64),
        )
        width = (np.ptp(budget.data.extent, axis=0) * budget.inverse_scale).max()
        self.unit = power_of_two_above(width)
        self.tile_shape = (tile_side(len(left)), tile_side(len(right)))
        self.set_radius(budget.radius)
        # A tile's entry comes from the two rows' `_sizes` and the product of their rows of
        # `_factor`. A size is the number of stored cells under l0, and the squared length under l2.
        if self.spec.norm == L0:
            self._factor = _column_and_value_indicators(X)
            self._sizes = np.diff(X.indptr).astype(np.float64)
        else:
            values = X.data * self.spec.inverse_scale[X.indices]
            self._factor = csr_array((values, X.indices, X.indptr), X.shape)
            self._sizes = self._factor.power(2).sum(axis=1)
        self._cached_tiles: dict[tuple[int, int], Singles] = {}
        self._max_stored = int(np.diff(X.indptr).max())  # the most cells that one row stores

    def set_radius(self, radius: float) -> None:
        self.radius = radius
        self.spec = gap_spec(replace(self.budget, radius=radius), self.unit)

    def work(self) -> Floats:
        """Scratch space for `sparse_gap`."""
        return np.empty(2 * self._max_stored)

    def exact(self, i: Indices, j: Indices) -> Floats:
        """The gap of each pair (left[i], right[j])."""
        return _listed_gaps(self.rows, self.left[i], self.right[j], self.spec, self.work())

    def holds_pairs(self, left_start: int, right_start: int) -> bool:
        return bool(right_start + self.tile_shape[1] > self.first_partner[left_start])

    def tile(self, left_start: int, right_start: int) -> Singles:
        """A lower bound on each pair's distance. Under l0, the number of cells that differ."""
        if (kept := self._cached_tiles.get((left_start, right_start))) is not None:
            return kept
        height, width = self.tile_shape
        i = self.left[left_start : left_start + height]
        j = self.right[right_start : right_start + width]
        products = (self._factor[i] @ self._factor[j].T).toarray()
        sizes = self._sizes[i, None] + self._sizes[j]
        if self.spec.norm == L0:
            tile: Singles = (sizes - products).astype(np.float32)
        else:
            squares = sizes * (1 - 1e-15 * (self._max_stored + 8)) - 2 * products - 1e-60
            tile = np.sqrt(np.maximum(squares, 0)).astype(np.float32) * BELOW
        max_memory = execution.current().memory
        cache_bytes = KEPT_BYTES if max_memory is None else max_memory
        if (len(self._cached_tiles) + 1) * tile.nbytes <= cache_bytes:
            self._cached_tiles[left_start, right_start] = tile
        return tile


def _column_and_value_indicators(X: Any) -> Any:
    """A matrix with a 1 for each column that a row uses, and a 1 for the value that it has there.

    Two rows' product counts a shared column once, and once more if they agree in it.
    """
    _, value_codes = np.unique(np.column_stack([X.indices, X.data]), axis=0, return_inverse=True)
    ones = np.ones(X.nnz)
    parts = [
        csr_array((ones, codes, X.indptr), (X.shape[0], codes.max(initial=0) + 1))
        for codes in (X.indices, value_codes.ravel())
    ]
    return hstack(parts, "csr")


@jit
def sparse_gap(rows: SparseRows, a: int, b: int, spec: GapSpec, work: Floats) -> float:
    """The exact gap of rows a and b, by merging their sorted columns."""
    starts = rows.starts
    columns = rows.columns
    values = rows.values
    mobile = rows.mobile
    p = starts[a]
    q = starts[b]
    count = 0
    while p < starts[a + 1] or q < starts[b + 1]:
        in_a = p < starts[a + 1] and (q == starts[b + 1] or columns[p] <= columns[q])
        in_b = q < starts[b + 1] and (p == starts[a + 1] or columns[q] <= columns[p])
        apart = (values[q] if in_b else 0.0) - (values[p] if in_a else 0.0)
        column = columns[p] if in_a else columns[q]
        work[count] = scaled(abs(apart), spec.inverse_scale[column])
        count += 1
        p += 1 if in_a else 0
        q += 1 if in_b else 0
    return shortened(work[:count], spec.norm, spec.reach / 2 * (mobile[a] + mobile[b]))


@jit
def _listed_gaps(rows: SparseRows, a: Indices, b: Indices, spec: GapSpec, work: Floats) -> Floats:
    """The exact gap of each pair of rows (a[p], b[p])."""
    gaps = np.empty(len(a))
    for p in range(len(a)):
        gaps[p] = sparse_gap(rows, a[p], b[p], spec, work)
    return gaps
