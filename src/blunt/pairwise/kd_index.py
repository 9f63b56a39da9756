"""A spatial index for few columns: rows in k-d order (Bentley 1975), so tiles have small boxes."""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices
from blunt.pairwise.pair import Rules, pair_gap

# Tuned for speed by benchmarks/cluster.py. No bound depends on them.
MAX_COLUMNS = 32
_LEAF = 96


def spatial_order(points: Floats, rows: Indices, inverse_scale: Floats) -> Indices:
    """Positions in `rows`, with near rows together. With many columns, nothing is near."""
    if points.shape[1] > MAX_COLUMNS or len(rows) <= _LEAF:
        return np.arange(len(rows))
    scaled = np.nan_to_num(
        (points[rows] - np.fmin.reduce(points[rows[:_LEAF]])) * inverse_scale, copy=False
    )
    order, parts = np.arange(len(rows)), [(0, len(rows))]
    for start, stop in parts:  # the list grows as parts are halved
        part, half = order[start:stop], (stop - start) // 2
        sample = scaled[part[:: len(part) // _LEAF + 1]]
        widest = np.abs(sample - sample.mean(axis=0)).sum(axis=0).argmax()
        order[start:stop] = part[np.argpartition(scaled[part, widest], half)]
        if half > _LEAF:
            parts += [(start, start + half), (start + half, stop)]
    return order


@jit
def boxes(points: Floats, rows: Indices, size: int) -> Floats:
    """The least and greatest values of each run of so many rows, as (runs, 2, columns).

    Both are NaN in a column with a missing cell.
    """
    ends = np.empty((-(-len(rows) // size), 2, points.shape[1]))
    ends[:, 0], ends[:, 1] = np.inf, -np.inf
    for p in range(len(rows)):
        row, low, high = points[rows[p]], ends[p // size, 0], ends[p // size, 1]
        for k in range(len(row)):
            low[k], high[k] = np.minimum(low[k], row[k]), np.maximum(high[k], row[k])
    return ends


@jit
def box_gaps(left: Floats, right: Floats, rules: Rules) -> Floats:
    """For each two boxes, a gap that no pair of their rows is below.

    `rules` is for two rows: the most mobile of each side.
    """
    gaps = np.empty((len(left), len(right)))
    nearest, work = np.empty((2, left.shape[2])), np.empty(left.shape[2])
    for a in range(len(left)):
        for b in range(len(right)):
            nearest[:] = 0
            for k in range(left.shape[2]):
                if left[a, 1, k] < right[b, 0, k]:
                    nearest[0, k], nearest[1, k] = left[a, 1, k], right[b, 0, k]
                elif right[b, 1, k] < left[a, 0, k]:
                    nearest[0, k], nearest[1, k] = left[a, 0, k], right[b, 1, k]
            gap = pair_gap(nearest, nearest, 0, 1, rules, work)
            gaps[a, b] = max(gap - 1e-12 * (gap + rules.reach), 0.0)
    return gaps
