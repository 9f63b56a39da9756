"""Grows one tree a level at a time, and fits its leaves to the rows whose worst leaf they are."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blunt._runtime import execution
from blunt._runtime.jit import jit
from blunt._runtime.threads import run_all
from blunt._types import Flags, Floats, Indices, Singles
from blunt.training.boosting.bins import MISSING, Binned
from blunt.training.boosting.splits import Level, Penalty, best_gains, best_split

# A tree stops growing once a level holds so many copies of the rows, which keeps memory linear.
_MAX_COPIES = 16
_MIN_GAIN = 1e-9
# Chosen by hand. No bound depends on them.
_REFITS = 8  # turns of fictitious play
_CELLS_FOR_THREADS = 2**17  # a tree on fewer cells is grown on one thread


class BinTree(NamedTuple):
    """A tree that splits between bins. Its nodes are numbered level by level."""

    feature: Indices  # (nodes,) -1 for a leaf
    left: Indices  # the right child follows the left
    goes_left: Flags  # (nodes, bins)
    value: Floats


def grow(
    data: Binned,
    rows: NDArray[np.int32],
    slopes: Singles,
    features: Indices,
    depth: int,
    penalty: Penalty,
) -> BinTree:
    """Grow one tree on these rows and features.

    `slopes` has the negative gradient and the curvature of each row.
    """
    first_bins = np.zeros_like(features)
    last_bins = data.bins[features] - 1
    level = Level(
        rows=rows,
        start=np.array([0, len(rows)]),
        slopes=slopes,
        ranges=np.column_stack([first_bins, last_bins])[None],
    )
    is_large = len(rows) * len(features) > _CELLS_FOR_THREADS
    threads = execution.current().thread_count if is_large else 1
    places = np.arange(len(features))
    parts = [places[first::threads].copy() for first in range(threads)]

    levels = []
    split_features = []
    sides = []
    for level_depth in range(depth + 1):
        gains = np.zeros((len(level.start) - 1, len(features)))
        if level_depth < depth and len(level.rows) <= _MAX_COPIES * len(rows):
            _fill_gains(data, features, parts, level, penalty, gains)
        feature, goes_left, next_level = _split(data, features, level, penalty, gains)
        levels.append(level)
        split_features.append(feature)
        sides.append(goes_left)
        if len(next_level.start) == 1:  # no node was split
            break
        level = next_level

    feature = np.concatenate(split_features)
    members = np.concatenate([each.rows for each in levels])
    node_sizes = np.concatenate([np.diff(each.start) for each in levels])
    start = np.append(0, np.cumsum(node_sizes))
    return BinTree(
        feature=feature,
        left=2 * np.cumsum(feature >= 0) - 1,
        goes_left=np.concatenate(sides),
        value=_leaf_values(members, start, feature < 0, rows, slopes, penalty.l2),
    )


def _fill_gains(
    data: Binned,
    features: Indices,
    parts: list[Indices],
    level: Level,
    penalty: Penalty,
    gains: Floats,
) -> None:
    """Fill `gains`, which is (nodes, features). Each of the `parts` is a task for one thread."""
    run_all(lambda places: best_gains(data, features, places, level, penalty, gains), parts)


@jit
def _split(
    data: Binned, features: Indices, level: Level, penalty: Penalty, gains: Floats
) -> tuple[Indices, Flags, Level]:
    """Split each node that gains by it.

    Returns each node's feature (-1 for a leaf), which of its bins go left, and the next level.
    """
    n_nodes = len(gains)
    histograms = np.empty((2, MISSING + 1, 2))
    chosen = np.full(n_nodes, -1)
    goes_left = np.zeros((n_nodes, MISSING + 1), dtype=np.bool_)

    # A row can go to both children.
    size = 2 * len(level.rows) + 1 if gains.max() > _MIN_GAIN else 0
    rows = np.empty(size, dtype=np.int32)
    slopes = np.empty((size, 2), dtype=np.float32)
    start = np.zeros(2 * n_nodes + 1, dtype=np.int64)
    ranges = np.empty((2 * n_nodes, len(features), 2), dtype=np.int64)
    n_children = 0
    filled = 0
    for node in range(n_nodes):
        place = gains[node].argmax()
        if not gains[node, place] > _MIN_GAIN:
            continue
        chosen[node] = features[place]
        sides = goes_left[node]
        best_split(
            data, chosen[node], node, level.ranges[node, place], level, penalty, histograms, sides
        )
        ends = data.ends[chosen[node]]
        first_right_bin = sides[:MISSING].sum()
        # The lower end of a box decides whether it reaches the left child, and the upper the right.
        for side in range(2):
            for p in range(level.start[node], level.start[node + 1]):
                # Every row is written, and one that stays out is overwritten: that saves a branch.
                rows[filled] = level.rows[p]
                slopes[filled, 0] = level.slopes[p, 0]
                slopes[filled, 1] = level.slopes[p, 1]
                end_goes_left = sides[ends[level.rows[p], side]]
                filled += end_goes_left != side  # side 0 is the left, and side 1 the right
            ranges[n_children] = level.ranges[node]
            if side == 0:
                ranges[n_children, place, 1] = first_right_bin - 1
            else:
                ranges[n_children, place, 0] = first_right_bin
            n_children += 1
            start[n_children] = filled

    next_level = Level(
        rows=rows[:filled],
        start=start[: n_children + 1],
        slopes=slopes[:filled],
        ranges=ranges[:n_children],
    )
    return chosen, goes_left, next_level


@jit
def _leaf_values(
    members: NDArray[np.int32],
    start: Indices,
    is_leaf: Flags,
    rows: NDArray[np.int32],
    slopes: Singles,
    l2: float,
) -> Floats:
    """The Newton value of each leaf, when every row picks its worst leaf among those it reaches.

    The rows that reach node k are `members[start[k] : start[k + 1]]`. `rows` is sorted.

    The picks depend on the values, so both come from fictitious play (Brown 1951): in each turn the
    leaves answer the average of all the picks so far.
    """
    n_nodes = len(is_leaf)
    leaves = np.flatnonzero(is_leaf)
    position = np.empty(rows[-1] + 1, dtype=np.int32)  # of each row in `slopes`
    position[rows] = np.arange(len(rows))
    leaves_reached = np.zeros(rows[-1] + 1, dtype=np.int32)
    for leaf in leaves:
        for row in members[start[leaf] : start[leaf + 1]]:
            leaves_reached[row] += 1

    # The sums of gradients and curvatures in each leaf.
    # A row that reaches one leaf always counts there. The others start evenly spread.
    fixed_sums = np.zeros((n_nodes, 2))
    picked_sums = np.zeros((n_nodes, 2))
    choices = [(0, 0)]  # pairs of a position and a leaf; the first only tells Numba their type
    choices.clear()
    for leaf in leaves:
        for row in members[start[leaf] : start[leaf + 1]]:
            sums = fixed_sums if leaves_reached[row] == 1 else picked_sums
            sums[leaf, 0] += slopes[position[row], 0] / leaves_reached[row]
            sums[leaf, 1] += slopes[position[row], 1] / leaves_reached[row]
            if leaves_reached[row] > 1:
                choices.append((int(np.int64(position[row])), int(leaf)))

    straddling = np.flatnonzero(leaves_reached[rows] > 1)
    worst_leaf = np.empty(len(rows), np.int64)
    least_gain = np.empty(len(rows))
    for turn in range(_REFITS + 1):
        negative_gradient = fixed_sums[:, 0] + picked_sums[:, 0]
        value = negative_gradient / (fixed_sums[:, 1] + picked_sums[:, 1] + l2)
        if turn == _REFITS or len(straddling) == 0:
            break
        least_gain[:] = np.inf
        for p, choice in choices:
            gain = value[choice] * slopes[p, 0]
            worst_leaf[p] = choice if gain < least_gain[p] else worst_leaf[p]
            least_gain[p] = min(gain, least_gain[p])
        share = 2 / (turn + 3)
        picked_sums *= 1 - share
        for place in straddling:
            picked_sums[worst_leaf[place], 0] += share * slopes[place, 0]
            picked_sums[worst_leaf[place], 1] += share * slopes[place, 1]
    return value


@jit
def worst_leaves(data: Binned, tree: BinTree, wants_high: Flags, first: int, found: Floats) -> None:
    """Fill `found` with the worst leaf value that each row's box reaches, from row `first` on."""
    feature = tree.feature
    left = tree.left
    goes_left = tree.goes_left
    value = tree.value
    ends = data.ends
    stack = np.empty(len(feature), dtype=np.int64)
    for p in range(len(found)):
        row = first + p
        sign = 1.0 if wants_high[row] else -1.0
        worst = np.inf
        node = 0
        stack_size = 0
        while True:
            while feature[node] >= 0:
                only_right = not goes_left[node, ends[feature[node], row, 0]]
                only_left = goes_left[node, ends[feature[node], row, 1]]
                # The right child stays on the stack only if the box reaches both children.
                stack[stack_size] = left[node] + 1
                stack_size += not (only_right | only_left)
                node = left[node] + only_right  # adding flags avoids branches
            worst = min(worst, sign * value[node])
            if stack_size == 0:
                break
            stack_size -= 1
            node = stack[stack_size]
        found[p] = sign * worst
