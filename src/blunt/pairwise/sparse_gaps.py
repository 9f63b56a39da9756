"""The gaps between sparse rows under l2 and l0: bounded by sparse products, exact by merging."""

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


class Rows(NamedTuple):
    """A CSR matrix as the kernels read it."""

    starts: Indices
    columns: Indices
    values: Floats
    mobile: Floats  # (rows,) 1 or 0


class SparseGaps:
    """The part of `Gaps` that the floor's programme needs. Every column moves alike."""

    def __init__(
        self, budget: FittedBudget, left: Indices, right: Indices, first_partner: Indices
    ) -> None:
        self.budget = budget
        self.left = left
        self.right = right
        self.first_partner = first_partner
        X: Any = budget.points
        self.rows = Rows(
            starts=X.indptr.astype(np.int64),
            columns=X.indices.astype(np.int64),
            values=X.data,
            mobile=budget.mobile.astype(np.float64),
        )
        width = (np.ptp(budget.data.extent, axis=0) * budget.inverse_scale).max()
        self.unit = power_of_two_above(width)
        self.tile_shape = (tile_side(len(left)), tile_side(len(right)))
        self.set_radius(budget.radius)
        # A tile is made from two rows' sizes and the product of their rows of `_factor`.
        if self.spec.norm == L0:
            self._factor = _columns_and_values_marked(X)
            self._sizes = np.diff(X.indptr).astype(np.float64)
        else:
            values = X.data * self.spec.inverse_scale[X.indices]
            self._factor = csr_array((values, X.indices, X.indptr), X.shape)
            self._sizes = self._factor.power(2).sum(axis=1)
        self._kept: dict[tuple[int, int], Singles] = {}
        self._longest = int(np.diff(X.indptr).max())

    def set_radius(self, radius: float) -> None:
        self.radius = radius
        self.spec = gap_spec(replace(self.budget, radius=radius), self.unit)

    def work(self) -> Floats:
        """Scratch space for `sparse_gap`."""
        return np.empty(2 * self._longest)

    def exact(self, i: Indices, j: Indices) -> Floats:
        return _listed(self.rows, self.left[i], self.right[j], self.spec, self.work())

    def holds_pairs(self, top: int, side: int) -> bool:
        return bool(side + self.tile_shape[1] > self.first_partner[top])

    def tile(self, top: int, side: int) -> Singles:
        """A lower bound on each pair's distance. Under l0, the number of cells that differ."""
        if (kept := self._kept.get((top, side))) is not None:
            return kept
        i, j = self.left[top:][: self.tile_shape[0]], self.right[side:][: self.tile_shape[1]]
        products = (self._factor[i] @ self._factor[j].T).toarray()
        sizes = self._sizes[i, None] + self._sizes[j]
        if self.spec.norm == L0:
            tile: Singles = (sizes - products).astype(np.float32)
        else:
            squares = sizes * (1 - 1e-15 * (self._longest + 8)) - 2 * products - 1e-60
            tile = np.sqrt(np.maximum(squares, 0)).astype(np.float32) * BELOW
        allowed = execution.current().memory
        if (len(self._kept) + 1) * tile.nbytes <= (KEPT_BYTES if allowed is None else allowed):
            self._kept[top, side] = tile
        return tile


def _columns_and_values_marked(X: Any) -> Any:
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
def sparse_gap(rows: Rows, a: int, b: int, spec: GapSpec, work: Floats) -> float:
    """The exact gap of rows a and b, by merging their sorted columns."""
    starts = rows.starts
    columns = rows.columns
    values = rows.values
    mobile = rows.mobile
    p, q = starts[a], starts[b]
    count = 0
    while p < starts[a + 1] or q < starts[b + 1]:
        in_a = p < starts[a + 1] and (q == starts[b + 1] or columns[p] <= columns[q])
        in_b = q < starts[b + 1] and (p == starts[a + 1] or columns[q] <= columns[p])
        apart = (values[q] if in_b else 0.0) - (values[p] if in_a else 0.0)
        work[count] = scaled(abs(apart), spec.inverse_scale[columns[p] if in_a else columns[q]])
        count += 1
        p += 1 if in_a else 0
        q += 1 if in_b else 0
    return shortened(work[:count], spec.norm, spec.reach / 2 * (mobile[a] + mobile[b]))


@jit
def _listed(rows: Rows, a: Indices, b: Indices, spec: GapSpec, work: Floats) -> Floats:
    gaps = np.empty(len(a))
    for p in range(len(a)):
        gaps[p] = sparse_gap(rows, a[p], b[p], spec, work)
    return gaps
