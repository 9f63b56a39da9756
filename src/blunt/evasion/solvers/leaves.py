"""The leaves that one row can reach, each as conditions on the cells of a few axes."""

from typing import Any, NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.budgets.knapsack import MoveCosts, move_cost
from blunt.trees.cells import Cells
from blunt.trees.forest import Forest
from blunt.trees.walks import goes_left

# A condition holds in the cells from LOW to HIGH of an axis. If HOLES is not -1, it holds only in
# those cells k for which allowed[HOLES + k] is set.
AXIS, LOW, HIGH, HOLES = range(4)
_DYADIC = 2.0**10  # sums of multiples of its inverse are exact, even in float32


class Row(NamedTuple):
    features: Floats  # (features,) before any move
    origin: Floats  # (axes,) its values
    cell: Indices  # (axes,) where it is
    low: Indices  # (axes,) the first cell within its bounding box
    high: Indices  # (axes,) the last


class Leaves(NamedTuple):
    """Of the trees in which the row has a choice. Within a tree, gains fall."""

    tree_start: Indices  # (trees + 1,)
    gain: Floats  # (leaves,)
    span: Indices  # (leaves, 2) each leaf's part of `conditions`
    conditions: Indices  # (conditions, 4)
    allowed: Flags
    constant: float  # the gain of the other trees
    is_exact: bool  # whether these gains add up with no rounding


@jit
def cost_to_reach(
    cells: Cells, costs: MoveCosts, row: Row, axis: int, low: int, high: int
) -> float:
    """What the row pays to get into the nearest of these cells."""
    start = cells.start[axis]
    if row.cell[axis] < low:
        value = cells.first[start + low]
    elif row.cell[axis] > high:
        value = cells.last[start + high]
    else:
        return 0.0
    if not cells.allowed[start + low] and not cells.allowed[start + low : start + high + 1].any():
        return np.inf
    return move_cost(costs, cells.columns[axis], value - row.origin[axis])


@jit
def leaf_sums(
    forest: Forest, cells: Cells, features: Floats, rows: Indices, where: Indices
) -> Floats:
    """The raw scores, less their constant, of `features[rows]` once moved into these cells."""
    sums = np.zeros((len(rows), forest.value.shape[1]))
    moved = np.empty(features.shape[1])
    for p in range(len(rows)):
        for f in range(len(moved)):
            axis = cells.axis[f]
            is_fixed = axis < 0 or where[p, axis] < 0
            moved[f] = (
                features[rows[p], f]
                if is_fixed
                else cells.values[cells.value_start[f] + where[p, axis]]
            )
        for node in forest.roots:
            while forest.left[node] >= 0:
                x, cut = moved[forest.feature[node]], forest.cut[node]
                is_left = x < cut or (not x >= cut and goes_left(forest, node, x))
                node = forest.left[node] if is_left else forest.right[node]
            for c in range(sums.shape[1]):
                sums[p, c] += forest.value[node, c]
    return sums


@jit
def reachable_leaves(
    forest: Forest, roots: Indices, cells: Cells, costs: MoveCosts, row: Row, own: int, rival: int
) -> Leaves:
    """A walk that goes both ways at each node that divides the cells still within the budget."""
    no_condition = (-1, 0, 0, -1)
    conditions, path = [no_condition], [no_condition]
    found, allowed, tree_start = [(0.0, 0, 0)], [False], [0]
    stack = [(0, 0, no_condition, 0.0)]
    found.clear()
    stack.clear()
    constant, is_exact = 0.0, True
    for root in roots:
        stack.append((root, 0, no_condition, 0.0))
        while stack:
            node, depth, condition, spent = stack.pop()
            _truncate(path, depth)
            if condition[AXIS] >= 0:
                path.append(condition)
            while forest.left[node] >= 0:
                axis = cells.axis[forest.feature[node]]
                if axis < 0 or row.low[axis] == row.high[axis]:
                    x, cut = row.features[forest.feature[node]], forest.cut[node]
                    is_left = x < cut or (not x >= cut and goes_left(forest, node, x))
                    node = forest.left[node] if is_left else forest.right[node]
                    continue
                now = (axis, row.low[axis], row.high[axis], -1)
                for earlier in path:
                    now = earlier if earlier[AXIS] == axis else now
                left, right = _divided(forest, cells, node, now, allowed)
                if left[LOW] > left[HIGH] or right[LOW] > right[HIGH]:
                    node = forest.right[node] if left[LOW] > left[HIGH] else forest.left[node]
                    continue
                rest = spent - cost_to_reach(cells, costs, row, axis, now[LOW], now[HIGH])
                for child, side in ((forest.left[node], left), (forest.right[node], right)):
                    total = rest + cost_to_reach(cells, costs, row, axis, side[LOW], side[HIGH])
                    if total <= costs.total:
                        stack.append((child, len(path), side, total))
                break
            if forest.left[node] < 0:
                first = len(conditions)
                for k in range(len(path)):  # on each axis, the last condition implies the others
                    is_last = True
                    for later in range(k + 1, len(path)):
                        is_last &= path[later][AXIS] != path[k][AXIS]
                    if is_last:
                        conditions.append(path[k])
                gain = forest.value[node, rival] - forest.value[node, own]
                is_exact &= gain * _DYADIC == np.rint(gain * _DYADIC) and abs(gain) < 16
                found.append((gain, first, len(conditions)))
        is_constant = True
        for leaf in range(tree_start[-1], len(found)):
            is_constant &= found[leaf][0] == found[-1][0]
        if is_constant:
            constant += found[-1][0]
            _truncate(found, tree_start[-1])
        else:
            tree_start.append(len(found))
    gains, spans = np.empty(len(found)), np.empty((len(found), 2), dtype=np.int64)
    for tree in range(len(tree_start) - 1):
        start, end = tree_start[tree], tree_start[tree + 1]
        for leaf in range(start, end):
            gains[leaf] = -found[leaf][0]
        for place, leaf in enumerate(np.argsort(gains[start:end])):
            gains[start + place], spans[start + place, 0], spans[start + place, 1] = found[
                start + leaf
            ]
    table = np.empty((len(conditions), 4), dtype=np.int64)
    for k, condition in enumerate(conditions):
        table[k, AXIS], table[k, LOW], table[k, HIGH], table[k, HOLES] = condition
    return Leaves(np.array(tree_start), gains, spans, table, np.array(allowed), constant, is_exact)


_Condition = tuple[int, int, int, int]


@jit
def _divided(
    forest: Forest, cells: Cells, node: int, now: _Condition, allowed: list[bool]
) -> tuple[_Condition, _Condition]:
    """The parts of a condition's cells that go left and right. An empty one has LOW above HIGH."""
    axis, low, high, holes = now
    feature = forest.feature[node]
    values, cut = cells.value_start[feature], forest.cut[node]
    if cells.is_monotone[feature] and holes < 0 and not np.isnan(cut):
        starts_left = cells.values[values + low] < cut
        same, other = low, high + 1
        if (cells.values[values + high] < cut) == starts_left:
            same = high
        while other - same > 1:
            middle = (same + other) // 2
            if (cells.values[values + middle] < cut) == starts_left:
                same = middle
            else:
                other = middle
        lower, upper = (axis, low, same, -1), (axis, other, high, -1)
        return (lower, upper) if starts_left else (upper, lower)
    return _side(forest, cells, node, now, allowed, True), _side(
        forest, cells, node, now, allowed, False
    )


@jit
def _side(
    forest: Forest, cells: Cells, node: int, now: _Condition, allowed: list[bool], is_left: bool
) -> _Condition:
    axis, low, high, holes = now
    values, first, last, count = cells.value_start[forest.feature[node]], high + 1, low - 1, 0
    while len(allowed) < low:  # so that the offset below is never negative
        allowed.append(False)
    start = len(allowed)
    for cell in range(low, high + 1):
        holds = holes < 0 or allowed[holes + cell]
        allowed.append(holds and goes_left(forest, node, cells.values[values + cell]) == is_left)
        if allowed[-1]:
            first, last, count = min(first, cell), cell, count + 1
    if count < last - first + 1:
        return axis, first, last, start - low
    _truncate(allowed, start)
    return axis, first, last, -1


@jit
def _truncate(items: list[Any], length: int) -> None:
    while len(items) > length:
        items.pop()
