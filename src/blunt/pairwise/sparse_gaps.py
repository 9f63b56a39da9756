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
from blunt.pairwise.pair import L0, GapSpec, gap_spec, scaled, shortened
from blunt.pairwise.scan import tile_side
from blunt.pairwise.tiles import BELOW


class Rows(NamedTuple):
    starts: Indices
    columns: Indices
    values: Floats
    mobile: Floats  # (rows,) 1 or 0


class SparseGaps:
    """The part of `Gaps` that the floor's programme needs. Every column moves alike."""

    def __init__(
        self, budget: FittedBudget, left: Indices, right: Indices, first_partner: Indices
    ) -> None:
        self.budget, self.left, self.right, self.first_partner = budget, left, right, first_partner
        X: Any = budget.points
        self.rows = Rows(
            X.indptr.astype(np.int64),
            X.indices.astype(np.int64),
            X.data,
            budget.mobile.astype(np.float64),
        )
        width = (np.ptp(budget.data.extent, axis=0) * budget.inverse_scale).max()
        self.unit, self.tile_shape = (
            2.0 ** np.frexp(width)[1],
            (tile_side(len(left)), tile_side(len(right))),
        )
        self.set_radius(budget.radius)
        if self.spec.norm == L0:
            # Two rows' product counts a shared column once, and once more if its value is the same.
            cells = np.unique(np.column_stack([X.indices, X.data]), axis=0, return_inverse=True)[1]
            ones = np.ones(X.nnz)
            factor = hstack(
                [
                    csr_array((ones, at, X.indptr), (X.shape[0], at.max(initial=0) + 1))
                    for at in (X.indices, cells.ravel())
                ],
                "csr",
            )
            self._sizes = np.diff(X.indptr) * 1.0
        else:
            factor = csr_array(
                (X.data * self.spec.inverse_scale[X.indices], X.indices, X.indptr), X.shape
            )
            self._sizes = factor.power(2).sum(axis=1)
        self._factor, self._kept = factor, dict[tuple[int, int], Singles]()
        self._longest = int(np.diff(X.indptr).max())

    def set_radius(self, radius: float) -> None:
        self.radius, self.spec = radius, gap_spec(replace(self.budget, radius=radius), self.unit)

    def work(self) -> Floats:
        return np.empty(2 * self._longest)

    def exact(self, i: Indices, j: Indices) -> Floats:
        return _listed(self.rows, self.left[i], self.right[j], self.spec, self.work())

    def holds_pairs(self, top: int, side: int) -> bool:
        return bool(side + self.tile_shape[1] > self.first_partner[top])

    def tile(self, top: int, side: int) -> Singles:
        """No distance is below its entry. Under l0 it is the number of cells that differ."""
        if (kept := self._kept.get((top, side))) is not None:
            return kept
        i, j = self.left[top:][: self.tile_shape[0]], self.right[side:][: self.tile_shape[1]]
        products, sizes = (
            (self._factor[i] @ self._factor[j].T).toarray(),
            self._sizes[i, None] + self._sizes[j],
        )
        if self.spec.norm == L0:
            tile: Singles = (sizes - products).astype(np.float32)
        else:
            squares = sizes * (1 - 1e-15 * (self._longest + 8)) - 2 * products - 1e-60
            tile = np.sqrt(np.maximum(squares, 0)).astype(np.float32) * BELOW
        allowed = execution.current().memory
        if (len(self._kept) + 1) * tile.nbytes <= (KEPT_BYTES if allowed is None else allowed):
            self._kept[top, side] = tile
        return tile


@jit
def sparse_gap(rows: Rows, a: int, b: int, spec: GapSpec, work: Floats) -> float:
    starts, columns, values, mobile = rows
    p, q, count = starts[a], starts[b], 0
    while p < starts[a + 1] or q < starts[b + 1]:
        in_a = p < starts[a + 1] and (q == starts[b + 1] or columns[p] <= columns[q])
        in_b = q < starts[b + 1] and (p == starts[a + 1] or columns[q] <= columns[p])
        apart = (values[q] if in_b else 0.0) - (values[p] if in_a else 0.0)
        work[count] = scaled(abs(apart), spec.inverse_scale[columns[p] if in_a else columns[q]])
        p, q, count = p + in_a, q + in_b, count + 1
    return shortened(work[:count], spec.norm, spec.reach / 2 * (mobile[a] + mobile[b]))


@jit
def _listed(rows: Rows, a: Indices, b: Indices, spec: GapSpec, work: Floats) -> Floats:
    gaps = np.empty(len(a))
    for p in range(len(a)):
        gaps[p] = sparse_gap(rows, a[p], b[p], spec, work)
    return gaps
