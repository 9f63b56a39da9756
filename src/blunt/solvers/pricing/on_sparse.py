"""Prices all pairs of sparse rows."""

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices, Singles
from blunt.pairwise.pair import L0, GapSpec
from blunt.pairwise.scan import scan
from blunt.pairwise.sparse_gaps import SparseGaps, SparseRows, sparse_gap
from blunt.solvers.costs import Cost, power_cost
from blunt.solvers.pricing.on_threads import Job
from blunt.solvers.pricing.shortlists import Shortlist, insert, jitter_of


def price_sparse(gaps: SparseGaps, job: Job) -> None:
    """Fill the job's lists by a scan on this machine's threads."""

    def visit(tile: Singles, left_start: int, right_start: int) -> None:
        _price_tile(
            tile=tile,
            left_start=left_start,
            right_start=right_start,
            rows=gaps.rows,
            left_rows=gaps.left,
            right_rows=gaps.right,
            first_partner=gaps.first_partner,
            spec=gaps.spec,
            work=gaps.work(),
            cost=job.cost,
            jitter=job.jitter,
            left=job.left,
            right=job.right,
        )

    scan(gaps, range(len(gaps.left)), range(len(gaps.right)), visit)


@jit
def _price_tile(
    tile: Singles,
    left_start: int,
    right_start: int,
    rows: SparseRows,
    left_rows: Indices,
    right_rows: Indices,
    first_partner: Indices,
    spec: GapSpec,
    work: Floats,
    cost: Cost,
    jitter: float,
    left: Shortlist,
    right: Shortlist,
) -> None:
    """Update both sides' lists with a tile's pairs, as `price_tile` does for dense rows."""
    u = left.potential
    left_min = left.min_reduced_cost
    left_threshold = left.threshold
    left_seeds = left.seeds
    left_values = left.values
    left_partners = left.partners
    v = right.potential
    right_min = right.min_reduced_cost
    right_threshold = right.threshold
    right_seeds = right.seeds
    right_values = right.values
    right_partners = right.partners
    for i in range(left_start, left_start + tile.shape[0]):
        for j in range(max(right_start, first_partner[i]), right_start + tile.shape[1]):
            a = left_rows[i]
            b = right_rows[j]
            gap = tile[i - left_start, j - right_start] - spec.reach / 2 * (
                rows.mobile[a] + rows.mobile[b]
            )
            if spec.norm == L0:
                # The tile counts cells that differ, which shows only whether the gap is above 0.
                gap = min(gap, 1e-300)
            value = power_cost(gap, cost) - u[i] - v[j]
            noise = jitter_of(left_seeds[i], right_seeds[j], jitter)
            threshold = max(left_threshold[i], right_threshold[j])
            if value >= max(left_min[i], right_min[j]) and value + noise >= threshold:
                continue
            value = power_cost(sparse_gap(rows, a, b, spec, work), cost) - u[i] - v[j]
            if value < left_min[i]:
                left_min[i] = value
                left_partners[i, -1] = j
            if value < right_min[j]:
                right_min[j] = value
                right_partners[j, -1] = i
            if value + noise < left_threshold[i]:
                left_threshold[i] = insert(left_values, left_partners, i, value + noise, j)
            if value + noise < right_threshold[j]:
                right_threshold[j] = insert(right_values, right_partners, j, value + noise, i)
