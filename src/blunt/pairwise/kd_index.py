"""A spatial index for few columns: rows in k-d order (Bentley 1975), so tiles have small boxes."""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices
from blunt.pairwise.pair import GapSpec, pair_gap

# Tuned for speed by benchmarks/cluster.py. No bound depends on them.
MAX_COLUMNS = 32
_ORDER_LEAF = 96  # `spatial_order` leaves about this many rows unordered among themselves
_TREE_LEAF = 8  # the fewest rows in a leaf of `kd_tree`
FEW_COLUMNS = 3  # the kernels that search a `KdTree` are written for this many


class KdTree(NamedTuple):
    """A balanced k-d tree. The root is node 1, and node k has the children 2k and 2k + 1."""

    order: Indices  # the rows' positions in the input, sorted so that each node's are consecutive
    cells: Floats  # (rows, columns) the rows in that order
    spans: Indices  # (nodes, 2) where a node's rows start and stop in that order
    boxes: Floats  # (nodes, 2, columns) the least and the greatest values


def kd_tree(cells: Floats, scale: Floats) -> KdTree:
    """Build the tree a level at a time, halving each node across its widest scaled column."""
    n_rows, n_columns = cells.shape
    depth = max(n_rows // _TREE_LEAF, 1).bit_length() - 1
    order = np.arange(n_rows)
    spans = np.zeros((2 ** (depth + 1), 2), dtype=np.int64)
    boxes = np.zeros((2 ** (depth + 1), 2, n_columns))
    ranks = np.argsort(np.argsort(cells, axis=0), axis=0)
    for level in range(depth + 1):
        n_nodes = 2**level
        here = slice(n_nodes, 2 * n_nodes)
        ends = np.arange(n_nodes + 1) * n_rows // n_nodes
        spans[here] = np.column_stack([ends[:-1], ends[1:]])
        ordered = cells[order]
        boxes[here, 0] = np.minimum.reduceat(ordered, ends[:-1])
        boxes[here, 1] = np.maximum.reduceat(ordered, ends[:-1])
        node_of_row = np.repeat(np.arange(n_nodes), np.diff(ends))
        widest = ((boxes[here, 1] - boxes[here, 0]) * scale).argmax(axis=1)
        # One sort orders the rows of every node by that node's widest column.
        rank_in_widest = ranks[order, widest[node_of_row]]
        order = order[np.argsort(node_of_row * n_rows + rank_in_widest)]
    return KdTree(order=order, cells=cells[order], spans=spans, boxes=boxes)


def spatial_order(points: Floats, rows: Indices, inverse_scale: Floats) -> Indices:
    """Positions in `rows`, with near rows together. With many columns the order is unchanged."""
    if points.shape[1] > MAX_COLUMNS or len(rows) <= _ORDER_LEAF:
        return np.arange(len(rows))
    origin = np.fmin.reduce(points[rows[:_ORDER_LEAF]])
    scaled = np.nan_to_num((points[rows] - origin) * inverse_scale, copy=False)
    if points.shape[1] <= FEW_COLUMNS:
        return kd_tree(scaled, np.ones(points.shape[1])).order
    order = np.arange(len(rows))
    parts = [(0, len(rows))]
    for start, stop in parts:  # the list grows as parts are halved
        part = order[start:stop]
        half = (stop - start) // 2
        sample = scaled[part[:: len(part) // _ORDER_LEAF + 1]]
        widest = np.abs(sample - sample.mean(axis=0)).sum(axis=0).argmax()
        order[start:stop] = part[np.argpartition(scaled[part, widest], half)]
        if half > _ORDER_LEAF:
            parts += [(start, start + half), (start + half, stop)]
    return order


@jit
def boxes(points: Floats, rows: Indices, size: int) -> Floats:
    """The least and greatest values of each run of `size` rows, as (runs, 2, columns).

    Both are NaN in a column with a missing cell.
    """
    n_runs = (len(rows) + size - 1) // size
    ends = np.empty((n_runs, 2, points.shape[1]))
    ends[:, 0] = np.inf
    ends[:, 1] = -np.inf
    for p in range(len(rows)):
        row = points[rows[p]]
        low = ends[p // size, 0]
        high = ends[p // size, 1]
        for k in range(len(row)):
            low[k] = np.minimum(low[k], row[k])
            high[k] = np.maximum(high[k], row[k])
    return ends


@jit
def box_gaps(left: Floats, right: Floats, spec: GapSpec) -> Floats:
    """For each left box and each right box, a lower bound on the gaps between their rows.

    The boxes come from `boxes`, and `spec` from `GapSpec.for_boxes`.
    """
    gaps = np.empty((len(left), len(right)))
    nearest = np.empty((2, left.shape[2]))
    work = np.empty(left.shape[2])
    for a in range(len(left)):
        for b in range(len(right)):
            # Find the boxes' nearest points. In a column where they overlap, both stay at 0.
            nearest[:] = 0
            for k in range(left.shape[2]):
                if left[a, 1, k] < right[b, 0, k]:
                    nearest[0, k] = left[a, 1, k]
                    nearest[1, k] = right[b, 0, k]
                elif right[b, 1, k] < left[a, 0, k]:
                    nearest[0, k] = left[a, 0, k]
                    nearest[1, k] = right[b, 1, k]
            gap = pair_gap(nearest, nearest, 0, 1, spec, work)
            gaps[a, b] = max(gap - 1e-12 * (gap + spec.reach), 0.0)
    return gaps
