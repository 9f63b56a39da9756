"""Finds, among all pairs, those whose cost falls furthest below their rows' potentials."""

from dataclasses import dataclass

import numpy as np

from blunt._runtime import execution
from blunt._types import Floats, Indices
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.sparse_gaps import SparseGaps
from blunt.solvers.costs import Cost
from blunt.solvers.pricing import on_threads
from blunt.solvers.pricing.by_tree import price_by_tree
from blunt.solvers.pricing.from_list import price_listed
from blunt.solvers.pricing.on_sparse import price_sparse
from blunt.solvers.pricing.shortlists import Shortlist


@dataclass(frozen=True)
class Prices:
    """The shortlists of both sides after a scan."""

    left: Shortlist
    right: Shortlist

    def arcs(self) -> Indices:
        """Every listed pair (i, j) as i * m + j, for m right rows. Pairs may be repeated."""
        m = len(self.right.potential)
        i, i_place = np.nonzero(self.left.partners >= 0)
        j, j_place = np.nonzero(self.right.partners >= 0)
        from_left = i * m + self.left.partners[i, i_place]
        from_right = self.right.partners[j, j_place] * m + j
        return np.concatenate([from_left, from_right])


def price(
    gaps: Gaps | SparseGaps,
    cost: Cost,
    u: Floats,
    v: Floats,
    count: int | tuple[int, int],
    jitter: float,
    rng: np.random.Generator,
    *,
    proving: bool = True,
) -> Prices:
    """List, for each row, about the `count` partners with the least cost - u - v.

    `count` may be a pair, with a length for each side's lists. Only the first len(u) left and
    len(v) right rows take part. Float32 bounds rule pairs out. If `proving`, any pair that might be
    the most negative of its row is computed in float64, and listed if it is.

    Up to `jitter` is added at random before pairs are ranked. A large budget makes many costs
    equal, and without it all rows would list the same few partners.
    """

    def empty_lists(potential: Floats, length: int) -> Shortlist:
        # No pair is below -inf, so without `proving` none is computed exactly to find the least.
        least = np.full(len(potential), 0.0 if proving else -np.inf)
        odd_seeds = rng.integers(2**32, size=len(potential), dtype=np.uint32) | np.uint32(1)
        return Shortlist.empty(potential, least, odd_seeds, length)

    left_count, right_count = count if isinstance(count, tuple) else (count, count)
    left = empty_lists(u, left_count)
    right = empty_lists(v, right_count)
    job = on_threads.Job(cost=cost, jitter=float(jitter), left=left, right=right)
    limits = execution.current()
    if isinstance(gaps, SparseGaps):
        price_sparse(gaps, job)
    elif limits.client is not None:
        from blunt.solvers.pricing.on_dask import price_on_cluster

        price_on_cluster(limits.client, gaps, job)
    elif limits.device is not None:
        from blunt.solvers.pricing.on_torch import price_on_device

        price_on_device(limits.device, gaps, job)
    else:
        short_cut = price_listed if cost.slope == np.inf else price_by_tree
        is_done = short_cut(gaps, job)
        if not is_done:
            on_threads.price_here(gaps, job)
    return Prices(left, right)


def distinct(*lists: Indices) -> Indices:
    """The sorted union of lists of arcs. `np.unique` hashes first, and is several times slower."""
    arcs: Indices = np.sort(np.concatenate(lists))
    return arcs[np.flatnonzero(np.diff(arcs, prepend=-1))]
