"""Prices a block of all pairs with this machine's threads."""

from typing import NamedTuple

from blunt._types import Singles
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.scan import scan
from blunt.solvers.costs import Cost
from blunt.solvers.pricing.shortlists import Shortlist, TileContext, may_matter, price_tile


class Job(NamedTuple):
    """A block of pairs to price, and the lists to fill."""

    cost: Cost
    jitter: float
    left: Shortlist
    right: Shortlist
    # The block's first left row and first right row, each at the edge of a tile.
    left_start: int = 0
    right_start: int = 0


def price_here(gaps: Gaps, job: Job) -> None:
    """Fill the job's lists. Partners are numbered from the start of the block."""
    left_range = range(job.left_start, job.left_start + len(job.left.threshold))
    right_range = range(job.right_start, job.right_start + len(job.right.threshold))
    context = TileContext(
        cost=job.cost,
        jitter=job.jitter,
        tile_excess=gaps.tile_excess,
        loose=gaps.loose,
        points=gaps.points,
        left_rows=gaps.left[job.left_start :],
        right_rows=gaps.right[job.right_start :],
        first_partner=gaps.first_partner[left_range.start : left_range.stop] - job.right_start,
        spec=gaps.spec,
    )

    def visit(tile: Singles, left_start: int, right_start: int) -> None:
        price_tile(
            tile,
            left_start - job.left_start,
            right_start - job.right_start,
            job.left,
            job.right,
            context,
        )

    def matters(left_start: int, right_start: int) -> bool:
        gap = gaps.least_in_tile(left_start, right_start)
        return gap == 0 or may_matter(
            gap,
            left_start - job.left_start,
            right_start - job.right_start,
            gaps.tile_shape,
            job.cost,
            job.left,
            job.right,
        )

    scan(gaps, left_range, right_range, visit, matters)
