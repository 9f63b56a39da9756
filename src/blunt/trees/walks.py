"""Walks down the trees: from a point to its leaf, and from a box to its worst leaf."""

import numpy as np

from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Flags, Floats
from blunt.trees.forest import Forest

_MAX_DEPTH = 64  # deeper than any tree that we train
_WORK_PER_TREE = 8  # for one row, in the values that `in_parts` counts


@jit
def goes_left(forest: Forest, node: int, x: float) -> bool:
    """Whether the value `x` goes to the node's left child.

    Passing the forest takes time. So hot loops compare `x` with the cut themselves, and call this
    only if either is NaN, which means a missing value or a split by category.
    """
    if np.isnan(x):
        return bool(forest.missing_left[node])
    if not np.isnan(forest.cut[node]):
        return bool(x < forest.cut[node])
    # A binary search of the node's categories.
    low = forest.category_start[node]
    end = forest.category_start[node + 1]
    high = end
    while low < high:
        middle = (low + high) // 2
        if forest.categories[middle] < x:
            low = middle + 1
        else:
            high = middle
    return bool(low < end and forest.categories[low] == x)


def leaf_sums(forest: Forest, features: Floats) -> Floats:
    """The sum of the leaves that each row of features reaches, as (rows, classes)."""
    sums = np.zeros((len(features), forest.value.shape[1]))

    def fill(part: slice) -> None:
        _add_leaves(forest, features[part], sums[part])

    in_parts(fill, len(sums), _WORK_PER_TREE * len(forest.roots))
    return sums


@jit
def _add_leaves(forest: Forest, features: Floats, sums: Floats) -> None:
    for root in forest.roots:
        for row in range(len(sums)):
            node = root
            while forest.left[node] >= 0:
                x = features[row, forest.feature[node]]
                cut = forest.cut[node]
                is_left = x < cut or (not x >= cut and goes_left(forest, node, x))
                node = forest.left[node] if is_left else forest.right[node]
            for k in range(sums.shape[1]):
                sums[row, k] += forest.value[node, k]


def worst_sums(forest: Forest, low: Floats, high: Floats, wants_high: Flags) -> Floats:
    """For each box and score, the sum of the worst leaf that the box reaches in each tree.

    The worst leaf is the least where `wants_high` is set, and otherwise the greatest. `low` and
    `high` have the boxes' ends, as (rows, features). `wants_high` and the result are (rows,
    scores).

    Tree t has one value in each leaf, which adds to score t modulo the number of scores. Trees are
    added in the order that a prediction adds them, so rounding cannot break the bound.
    """
    sums = np.zeros(wants_high.shape)

    def fill(part: slice) -> None:
        _add_worst(forest, low[part], high[part], wants_high[part], sums[part])

    in_parts(fill, len(sums), _WORK_PER_TREE * len(forest.roots))
    return sums


@jit
def _add_worst(forest: Forest, low: Floats, high: Floats, wants_high: Flags, sums: Floats) -> None:
    left = forest.left
    right = forest.right
    feature = forest.feature
    cuts = forest.cut
    stack = np.empty(_MAX_DEPTH, dtype=np.int64)
    for tree, root in enumerate(forest.roots):
        score = tree % sums.shape[1]
        for row in range(len(sums)):
            sign = 1.0 if wants_high[row, score] else -1.0
            worst = np.inf
            node = root
            stack_size = 0
            while True:
                while left[node] >= 0:
                    x = low[row, feature[node]]
                    cut = cuts[node]
                    is_left = x < cut or (not x >= cut and goes_left(forest, node, x))
                    # The right child stays on the stack only if the box reaches both children.
                    # Adding the flag avoids a branch that the processor could not predict.
                    stack[stack_size] = right[node]
                    stack_size += is_left and high[row, feature[node]] >= cut
                    node = left[node] if is_left else right[node]
                worst = min(worst, sign * forest.value[node, 0])
                if stack_size == 0:
                    break
                stack_size -= 1
                node = stack[stack_size]
            sums[row, score] += sign * worst
