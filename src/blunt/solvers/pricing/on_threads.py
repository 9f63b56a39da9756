"""Prices a block of all pairs with this machine's threads."""

from typing import NamedTuple

from blunt._types import Singles
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.scan import scan
from blunt.solvers.costs import Cost
from blunt.solvers.pricing.shortlists import Shortlist, Terms, may_matter, price_tile


class Job(NamedTuple):
    cost: Cost
    jitter: float
    left: Shortlist
    right: Shortlist
    top: int = 0  # where the lists start among the rows of the gaps, at the edge of a tile
    side: int = 0


def price_here(gaps: Gaps, job: Job) -> None:
    """Fill the job's lists. Partners are numbered from the start of the block."""
    cost, jitter, left, right, first_top, first_side = job
    rows = gaps.left[first_top:], gaps.right[first_side:]
    first_partner = gaps.first_partner[first_top:][: len(left.threshold)] - first_side
    terms = Terms(
        cost, jitter, gaps.tile_excess, gaps.loose, gaps.points, *rows, first_partner, gaps.spec
    )

    def visit(tile: Singles, top: int, side: int) -> None:
        price_tile(tile, top - first_top, side - first_side, left, right, terms)

    def matters(top: int, side: int) -> bool:
        gap, corner = gaps.least_in_tile(top, side), (top - first_top, side - first_side)
        return gap == 0 or may_matter(gap, *corner, gaps.tile_shape, cost, left, right)

    tops, sides = (
        range(first_top, first_top + len(left.threshold)),
        range(first_side, first_side + len(right.threshold)),
    )
    scan(gaps, tops, sides, visit, matters)
