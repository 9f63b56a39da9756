"""Prices a list of all the pairs that meet, for a cost that is infinite for the others."""

import weakref
from typing import NamedTuple

import numpy as np

from blunt._types import Indices
from blunt.pairwise.bitsets import meeting_pairs
from blunt.pairwise.gaps import Gaps
from blunt.solvers.pricing.on_threads import Job
from blunt.solvers.pricing.shortlists import insert_pairs


class _Listed(NamedTuple):
    radius: float
    pairs: tuple[Indices, Indices] | None  # None if there are too many


# The last list of each set of gaps. It is reused for as long as the radius stays the same.
_latest: "weakref.WeakKeyDictionary[Gaps, _Listed]" = weakref.WeakKeyDictionary()


def price_listed(gaps: Gaps, job: Job) -> bool:
    """Fill the job's lists from all pairs that meet.

    Returns False, with nothing done, if a scan would be quicker than listing those pairs.
    """
    if gaps not in _latest or _latest[gaps].radius != gaps.radius:
        _latest[gaps] = _Listed(gaps.radius, meeting_pairs(gaps))
    pairs = _latest[gaps].pairs
    if pairs is None:
        return False
    i, j = pairs
    # A pair that meets costs 0.
    exact = -job.left.potential[i] - job.right.potential[j]
    ranked = exact + job.jitter / 2**32 * np.multiply(job.left.seeds[i], job.right.seeds[j])
    insert_pairs(i, j, exact, ranked, job.left)
    insert_pairs(j, i, exact, ranked, job.right)
    return True
