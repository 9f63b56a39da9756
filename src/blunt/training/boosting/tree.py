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

_MAX_COPIES = 16  # of the rows in a level, which keeps memory linear in the rows
_MIN_GAIN = 1e-9
# Chosen by hand. No bound depends on them.
_REFITS = 8
_CELLS_FOR_THREADS = 2**17


class BinTree(NamedTuple):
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
    """`slopes` has the negative gradient and the curvature of each of these rows."""
    ranges = np.column_stack([np.zeros_like(features), data.bins[features] - 1])[None]
    level, places = Level(rows, np.array([0, len(rows)]), slopes, ranges), np.arange(len(features))
    threads = (
        execution.current().thread_count if len(rows) * len(features) > _CELLS_FOR_THREADS else 1
    )
    parts = [places[first::threads].copy() for first in range(threads)]
    levels, chosen, sides = [], [], []
    for done in range(depth + 1):
        gains = np.zeros((len(level.start) - 1, len(features)))
        if done < depth and len(level.rows) <= _MAX_COPIES * len(rows):
            _fill_gains(data, features, parts, level, penalty, gains)
        feature, goes_left, below = _split(data, features, level, penalty, gains)
        levels.append(level), chosen.append(feature), sides.append(goes_left)  # type: ignore[func-returns-value]
        if len(below.start) == 1:
            break
        level = below
    feature = np.concatenate(chosen)
    members = np.concatenate([each.rows for each in levels])
    start = np.append(0, np.cumsum(np.concatenate([np.diff(each.start) for each in levels])))
    value = _leaf_values(members, start, feature < 0, rows, slopes, penalty.l2)
    return BinTree(feature, 2 * np.cumsum(feature >= 0) - 1, np.concatenate(sides), value)


def _fill_gains(
    data: Binned,
    features: Indices,
    parts: list[Indices],
    level: Level,
    penalty: Penalty,
    gains: Floats,
) -> None:
    run_all(lambda places: best_gains(data, features, places, level, penalty, gains), parts)


@jit
def _split(
    data: Binned, features: Indices, level: Level, penalty: Penalty, gains: Floats
) -> tuple[Indices, Flags, Level]:
    """Each node's feature and the sides of its bins, and the next level."""
    nodes, sums = len(gains), np.empty((2, MISSING + 1, 2))
    chosen, goes_left = np.full(nodes, -1), np.zeros((nodes, MISSING + 1), dtype=np.bool_)
    size = 2 * len(level.rows) + 1 if gains.max() > _MIN_GAIN else 0
    rows, slopes = np.empty(size, dtype=np.int32), np.empty((size, 2), dtype=np.float32)
    start, ranges = (
        np.zeros(2 * nodes + 1, dtype=np.int64),
        np.empty((2 * nodes, len(features), 2), dtype=np.int64),
    )
    children, filled = 0, 0
    for node in range(nodes):
        place = gains[node].argmax()
        if not gains[node, place] > _MIN_GAIN:
            continue
        chosen[node], sides = features[place], goes_left[node]
        best_split(data, chosen[node], node, level.ranges[node, place], level, penalty, sums, sides)
        ends, cut = data.ends[chosen[node]], sides[:MISSING].sum()
        for side in range(2):  # the lower end decides who can go left, and the upper who right
            for p in range(level.start[node], level.start[node + 1]):
                rows[filled] = level.rows[p]
                slopes[filled, 0], slopes[filled, 1] = level.slopes[p, 0], level.slopes[p, 1]
                filled += sides[ends[level.rows[p], side]] != side
            ranges[children] = level.ranges[node]
            ranges[children, place, 1 - side] = cut - 1 + side
            children += 1
            start[children] = filled
    return (
        chosen,
        goes_left,
        Level(rows[:filled], start[: children + 1], slopes[:filled], ranges[:children]),
    )


@jit
def _leaf_values(
    members: NDArray[np.int32],
    start: Indices,
    is_leaf: Flags,
    rows: NDArray[np.int32],
    slopes: Singles,
    l2: float,
) -> Floats:
    """Fictitious play (Brown 1951): each leaf answers all the attacker's choices of leaf so far."""
    nodes, size = len(is_leaf), rows[-1] + 1
    own, reached = np.empty(size, dtype=np.int32), np.zeros(size, dtype=np.int32)
    own[rows], leaves = np.arange(len(rows)), np.flatnonzero(is_leaf)
    for leaf in leaves:
        for row in members[start[leaf] : start[leaf + 1]]:
            reached[row] += 1
    # A row that reaches one leaf always counts there. The others start evenly spread.
    fixed, chosen, contested = np.zeros((nodes, 2)), np.zeros((nodes, 2)), [(0, 0)]
    contested.clear()
    for leaf in leaves:
        for row in members[start[leaf] : start[leaf + 1]]:
            sums = fixed if reached[row] == 1 else chosen
            sums[leaf, 0] += slopes[own[row], 0] / reached[row]
            sums[leaf, 1] += slopes[own[row], 1] / reached[row]
            if reached[row] > 1:
                contested.append((int(np.int64(own[row])), int(leaf)))
    choice, least, astride = (
        np.empty(len(rows), np.int64),
        np.empty(len(rows)),
        np.flatnonzero(reached[rows] > 1),
    )
    for turn in range(_REFITS + 1):
        value = (fixed[:, 0] + chosen[:, 0]) / (fixed[:, 1] + chosen[:, 1] + l2)
        if turn == _REFITS or len(astride) == 0:
            break
        least[:], share = np.inf, 2 / (turn + 3)
        for k, option in contested:
            gain = value[option] * slopes[k, 0]
            choice[k], least[k] = option if gain < least[k] else choice[k], min(gain, least[k])
        chosen *= 1 - share
        for p in astride:
            chosen[choice[p], 0] += share * slopes[p, 0]
            chosen[choice[p], 1] += share * slopes[p, 1]
    return value


@jit
def worst_leaves(data: Binned, tree: BinTree, wants_high: Flags, first: int, found: Floats) -> None:
    """For the rows from `first` on, the value of the worst leaf that each box reaches."""
    feature, left, goes_left, value = tree
    stack, ends = np.empty(len(feature), dtype=np.int64), data.ends
    for p in range(len(found)):
        row, node, waiting, worst = first + p, 0, 0, np.inf
        sign = 1.0 if wants_high[row] else -1.0
        while True:
            while feature[node] >= 0:
                stays_right = not goes_left[node, ends[feature[node], row, 0]]
                stack[waiting] = left[node] + 1
                waiting += not (stays_right | goes_left[node, ends[feature[node], row, 1]])
                node = left[node] + stays_right
            worst = min(worst, sign * value[node])
            if waiting == 0:
                break
            waiting -= 1
            node = stack[waiting]
        found[p] = sign * worst
