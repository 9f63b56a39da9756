"""Pairs of columns of which one is at most the other on every row, and not by chance."""

from typing import NamedTuple

import numpy as np

from blunt._types import Flags, Floats
from blunt.data.dataset import Dataset

# An ordering counts if so many rows of the sample break it once they are paired at random.
# That leaves out columns that merely differ in size, such as an age and a salary.
_BREAKS_WHEN_SHUFFLED = 15
_ROWS_TRIED_FIRST = 64


class Ordering(NamedTuple):
    lesser: int
    greater: int
    least_gap: float  # between the two, over all rows


def likely_orderings(data: Dataset, sample: Floats, columns: Flags) -> list[Ordering]:
    """The pairs of `columns` that keep an order, with the least likely to be chance first.

    Orderings that follow from others are left out.
    """
    shuffled = np.roll(sample, 1, axis=0)
    strengths = {}
    for lesser in np.flatnonzero(columns).tolist():
        candidates = np.flatnonzero(columns)
        for rows in (sample[:_ROWS_TRIED_FIRST], sample):
            is_broken = (rows[:, [lesser]] > rows[:, candidates]).any(axis=0)
            candidates = candidates[~is_broken]
        # A row says nothing of an ordering if either of its cells is missing.
        is_known = ~np.isnan(sample[:, candidates])
        breaks = ((sample[:, [lesser]] > shuffled[:, candidates]) & is_known).sum(axis=0)
        for greater, count in zip(candidates.tolist(), breaks.tolist(), strict=True):
            if greater == lesser or count < _BREAKS_WHEN_SHUFFLED:
                continue
            gap = float(np.nanmin(data.points[:, greater] - data.points[:, lesser]))
            if gap >= 0:
                strengths[Ordering(lesser=lesser, greater=greater, least_gap=gap)] = count
    needed = _without_implied(list(strengths), ~data.has_missing)
    return sorted(needed, key=lambda ordering: -strengths[ordering])


def _without_implied(orderings: list[Ordering], is_complete: Flags) -> list[Ordering]:
    """Drop each `a <= c` that follows from `a <= b` and `b <= c`, where b is never missing."""
    n_columns = len(is_complete)
    is_below = np.zeros((n_columns, n_columns), dtype=bool)
    for ordering in orderings:
        is_below[ordering.lesser, ordering.greater] = True
    return [
        ordering
        for ordering in orderings
        if not (is_below[ordering.lesser] & is_below[:, ordering.greater] & is_complete).any()
    ]
