"""The leaves that one row can reach, each as conditions on the cells of a few axes."""

from typing import Any, NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.budgets.knapsack import MoveCosts, move_cost
from blunt.evasion.solvers.goal import FINEST_GRAIN, LARGEST_EXACT_LEAF
from blunt.trees.cells import Cells
from blunt.trees.forest import Forest
from blunt.trees.walks import goes_left

# A condition holds in the cells from LOW to HIGH of an axis. If HOLES is not -1, it holds only in
# those cells k for which allowed[HOLES + k] is set.
AXIS, LOW, HIGH, HOLES = range(4)
_Condition = tuple[int, int, int, int]
_NO_CONDITION = (-1, 0, 0, -1)


class Row(NamedTuple):
    features: Floats  # (features,) before any move
    origin: Floats  # (axes,) the row's own values
    cell: Indices  # (axes,) the cell that the row is in
    low: Indices  # (axes,) the first cell within its bounding box
    high: Indices  # (axes,) the last cell within that box


class Leaves(NamedTuple):
    """The reachable leaves of the trees in which the row has a choice, each tree's best first."""

    tree_start: Indices  # (trees + 1,) each tree's first leaf
    gain: Floats  # (leaves,)
    span: Indices  # (leaves, 2) each leaf's part of `conditions`
    conditions: Indices  # (conditions, 4)
    allowed: Flags  # for the conditions that have HOLES
    constant: float  # the gain of the other trees
    is_exact: bool  # whether these gains add up with no rounding


@jit
def cost_to_reach(
    cells: Cells, costs: MoveCosts, row: Row, axis: int, low: int, high: int
) -> float:
    """What the row pays to get into the nearest cell from `low` to `high` of an axis."""
    start = cells.start[axis]
    if row.cell[axis] < low:
        value = cells.first[start + low]
    elif row.cell[axis] > high:
        value = cells.last[start + high]
    else:
        return 0.0
    for cell in range(start + low, start + high + 1):
        if cells.allowed[cell]:
            return move_cost(costs, cells.columns[axis], value - row.origin[axis])
    return np.inf


@jit
def reachable_leaves(
    forest: Forest,
    scores_class: Flags,
    cells: Cells,
    costs: MoveCosts,
    row: Row,
    own: int,
    rival: int,
) -> Leaves:
    """The leaves that the row can afford, with the conditions for reaching each.

    The walk goes both ways at each node that divides the cells still within the budget.
    """
    # Numba learns the type of a list from its first entry.
    conditions = [_NO_CONDITION]
    path = [_NO_CONDITION]
    allowed = [False]
    tree_start = [0]
    found = [(0.0, 0, 0)]  # a leaf's gain, and its part of `conditions`
    found.clear()
    constant = 0.0
    is_exact = True
    # A node to visit, the length of the path to its parent, its own condition, and the cost so far.
    waiting = [(0, 0, _NO_CONDITION, 0.0)]
    waiting.clear()
    for tree, root in enumerate(forest.roots):
        if not (scores_class[tree, own] or scores_class[tree, rival]):
            continue
        waiting.append((root, 0, _NO_CONDITION, 0.0))
        while waiting:
            node, depth, condition, spent = waiting.pop()
            _truncate(path, depth)
            if condition[AXIS] >= 0:
                path.append(condition)
            while forest.left[node] >= 0:
                axis = cells.axis[forest.feature[node]]
                if axis < 0 or row.low[axis] == row.high[axis]:
                    x = row.features[forest.feature[node]]
                    cut = forest.cut[node]
                    is_left = x < cut or (not x >= cut and goes_left(forest, node, x))
                    node = forest.left[node] if is_left else forest.right[node]
                    continue
                # The cells of this axis that the path so far leaves.
                current = (axis, row.low[axis], row.high[axis], -1)
                for earlier in path:
                    if earlier[AXIS] == axis:
                        current = earlier
                left, right = _divided(forest, cells, node, current, allowed)
                if left[LOW] > left[HIGH] or right[LOW] > right[HIGH]:
                    node = forest.right[node] if left[LOW] > left[HIGH] else forest.left[node]
                    continue
                paid = cost_to_reach(cells, costs, row, axis, current[LOW], current[HIGH])
                spent_elsewhere = spent - paid
                for child, side in ((forest.left[node], left), (forest.right[node], right)):
                    cost = cost_to_reach(cells, costs, row, axis, side[LOW], side[HIGH])
                    total = spent_elsewhere + cost
                    if total <= costs.total:
                        waiting.append((child, len(path), side, total))
                break
            if forest.left[node] < 0:
                first = len(conditions)
                _add_last_on_each_axis(path, conditions)
                gain = forest.value[node, rival] - forest.value[node, own]
                is_exact &= gain / FINEST_GRAIN == np.rint(gain / FINEST_GRAIN)
                is_exact &= abs(gain) < LARGEST_EXACT_LEAF
                found.append((gain, first, len(conditions)))

        # A tree whose reachable leaves all gain the same is folded into the constant.
        last_gain = found[-1][0]
        is_constant = True
        for leaf in range(tree_start[-1], len(found)):
            is_constant &= found[leaf][0] == last_gain
        if is_constant:
            constant += last_gain
            _truncate(found, tree_start[-1])
        else:
            tree_start.append(len(found))

    gains, spans = _best_first(found, tree_start)
    table = np.empty((len(conditions), 4), dtype=np.int64)
    for place, condition in enumerate(conditions):
        for entry in range(4):
            table[place, entry] = condition[entry]
    return Leaves(
        tree_start=np.array(tree_start),
        gain=gains,
        span=spans,
        conditions=table,
        allowed=np.array(allowed),
        constant=constant,
        is_exact=is_exact,
    )


@jit
def _add_last_on_each_axis(path: list[_Condition], conditions: list[_Condition]) -> None:
    """Append the path's last condition on each axis, which implies the earlier ones."""
    for place in range(len(path)):
        is_last = True
        for later in range(place + 1, len(path)):
            is_last &= path[later][AXIS] != path[place][AXIS]
        if is_last:
            conditions.append(path[place])


@jit
def _best_first(
    found: list[tuple[float, int, int]], tree_start: list[int]
) -> tuple[Floats, Indices]:
    """The gains and the spans of the leaves, sorted within each tree."""
    gains = np.empty(len(found))
    spans = np.empty((len(found), 2), dtype=np.int64)
    for tree in range(len(tree_start) - 1):
        start, end = tree_start[tree], tree_start[tree + 1]
        for leaf in range(start, end):
            gains[leaf] = -found[leaf][0]
        for rank, leaf in enumerate(np.argsort(gains[start:end])):
            place = start + rank
            gain, span_first, span_end = found[start + leaf]
            gains[place] = gain
            spans[place, 0] = span_first
            spans[place, 1] = span_end
    return gains, spans


@jit
def _divided(
    forest: Forest, cells: Cells, node: int, current: _Condition, allowed: list[bool]
) -> tuple[_Condition, _Condition]:
    """The parts of a condition's cells that go left and right. An empty one has LOW above HIGH."""
    axis, low, high, holes = current
    feature = forest.feature[node]
    offset = cells.value_start[feature]
    cut = forest.cut[node]
    if holes >= 0 or np.isnan(cut) or not cells.is_monotone[feature]:
        left = _side(forest, cells, node, current, allowed, np.bool_(True))
        return left, _side(forest, cells, node, current, allowed, np.bool_(False))
    # The feature is monotone, so bisection finds the last cell that goes the same way as the first.
    starts_left = cells.values[offset + low] < cut
    same = high if (cells.values[offset + high] < cut) == starts_left else low
    other = high + 1
    while other - same > 1:
        middle = (same + other) // 2
        if (cells.values[offset + middle] < cut) == starts_left:
            same = middle
        else:
            other = middle
    lower = (axis, low, same, -1)
    upper = (axis, other, high, -1)
    return (lower, upper) if starts_left else (upper, lower)


@jit
def _side(
    forest: Forest,
    cells: Cells,
    node: int,
    current: _Condition,
    allowed: list[bool],
    is_left: np.bool_,
) -> _Condition:
    """The part of a condition's cells that goes one way at the node, found by testing each cell."""
    axis, low, high, holes = current
    offset = cells.value_start[forest.feature[node]]
    while len(allowed) < low:  # so that HOLES is never negative
        allowed.append(False)
    start = len(allowed)
    first = high + 1
    last = low - 1
    count = 0
    for cell in range(low, high + 1):
        holds = holes < 0 or allowed[holes + cell]
        allowed.append(holds and goes_left(forest, node, cells.values[offset + cell]) == is_left)
        if allowed[-1]:
            first = min(first, cell)
            last = cell
            count += 1
    if count < last - first + 1:  # the cells have holes between them
        return axis, first, last, start - low
    _truncate(allowed, start)
    return axis, first, last, -1


@jit
def _truncate(items: list[Any], length: int) -> None:
    while len(items) > length:
        items.pop()
