"""Prices a block of all pairs with this machine's threads."""

from typing import NamedTuple

from blunt._types import Singles
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.scan import scan
from blunt.solvers.costs import Cost
from blunt.solvers.pricing.shortlists import Shortlist, Terms, may_matter, price_tile


class Job(NamedTuple):
    """A block of pairs to price, and the lists to fill."""

    cost: Cost
    jitter: float
    left: Shortlist
    right: Shortlist
    # The block's first left row and first right row, each at the edge of a tile.
    top: int = 0
    side: int = 0


def price_here(gaps: Gaps, job: Job) -> None:
    """Fill the job's lists. Partners are numbered from the start of the block."""
    left_range = range(job.top, job.top + len(job.left.threshold))
    right_range = range(job.side, job.side + len(job.right.threshold))
    terms = Terms(
        cost=job.cost,
        jitter=job.jitter,
        excess=gaps.tile_excess,
        loose=gaps.loose,
        points=gaps.points,
        left_rows=gaps.left[job.top :],
        right_rows=gaps.right[job.side :],
        first_partner=gaps.first_partner[left_range.start : left_range.stop] - job.side,
        spec=gaps.spec,
    )

    def visit(tile: Singles, top: int, side: int) -> None:
        price_tile(tile, top - job.top, side - job.side, job.left, job.right, terms)

    def matters(top: int, side: int) -> bool:
        gap = gaps.least_in_tile(top, side)
        return gap == 0 or may_matter(
            gap, top - job.top, side - job.side, gaps.tile_shape, job.cost, job.left, job.right
        )

    scan(gaps, left_range, right_range, visit, matters)
