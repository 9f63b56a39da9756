"""Prices a list of all the pairs that meet, for a cost that is infinite for the others."""

import weakref

import numpy as np

from blunt._types import Indices
from blunt.pairwise.bitsets import meeting_pairs
from blunt.pairwise.gaps import Gaps
from blunt.solvers.pricing.on_threads import Job
from blunt.solvers.pricing.shortlists import insert_pairs

_Pairs = tuple[Indices, Indices]
_latest: "weakref.WeakKeyDictionary[Gaps, tuple[float, _Pairs | None]]" = (
    weakref.WeakKeyDictionary()
)


def price_listed(gaps: Gaps, job: Job) -> bool:
    """Returns False, with nothing done, if too many pairs meet to list them."""
    if _latest.get(gaps, (None,))[0] != gaps.radius:
        _latest[gaps] = gaps.radius, meeting_pairs(gaps)
    if (pairs := _latest[gaps][1]) is None:
        return False
    i, j = pairs
    exact = -job.left.potential[i] - job.right.potential[j]
    ranked = exact + job.jitter / 2**32 * np.multiply(job.left.seeds[i], job.right.seeds[j])
    insert_pairs(i, j, exact, ranked, job.left)
    insert_pairs(j, i, exact, ranked, job.right)
    return True
