"""The row counts, means and gains of a forest's nodes, which tools for explanations need."""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Floats, Indices
from blunt.trees.forest import Forest
from blunt.trees.walks import goes_left

_WORK_PER_ROW = 8  # of one tree, in the values that `in_parts` counts


class NodeStatistics(NamedTuple):
    n_rows: Indices  # (nodes,) the rows that pass through each node
    mean: Floats  # the mean of the leaves in which those rows end
    gain: Floats  # how much of the squared spread of the tree's values a split explains


def leaf_counts(forest: Forest, numbers: Floats) -> Indices:
    """For each node, how many of these rows end in it."""
    counts = np.zeros(len(forest.left), dtype=np.int64)

    def count(trees: slice) -> None:
        _count_rows(forest, forest.roots[trees], numbers, counts)

    in_parts(count, len(forest.roots), _WORK_PER_ROW * len(numbers))
    return counts


@jit
def _count_rows(forest: Forest, roots: Indices, numbers: Floats, counts: Indices) -> None:
    left = forest.left
    right = forest.right
    feature = forest.feature
    cuts = forest.cut
    for row in range(len(numbers)):
        for root in roots:
            node = root
            while left[node] >= 0:
                x = numbers[row, feature[node]]
                is_left = x < cuts[node] or (not x >= cuts[node] and goes_left(forest, node, x))
                node = left[node] if is_left else right[node]
            counts[node] += 1


def node_statistics(forest: Forest, counts: Indices) -> NodeStatistics:
    """The statistics of every node, from the number of rows in each leaf, which `counts` has."""
    # A leaf that only attacks reach counts as one row, because TreeSHAP divides by the counts.
    count = np.maximum(counts, 1)
    mean = forest.value[:, 0].copy()
    gain = np.zeros(len(count))

    levels = []  # the splitting nodes at each depth, from the roots down
    nodes = forest.roots
    while len(splits := nodes[forest.left[nodes] >= 0]):
        levels.append(splits)
        nodes = np.concatenate([forest.left[splits], forest.right[splits]])

    for splits in reversed(levels):
        left = forest.left[splits]
        right = forest.right[splits]
        count[splits] = count[left] + count[right]
        left_share = count[left] / count[splits]
        mean[splits] = left_share * mean[left] + (1 - left_share) * mean[right]
        gain[splits] = left_share * count[right] * (mean[left] - mean[right]) ** 2
    return NodeStatistics(n_rows=count, mean=mean, gain=gain)
