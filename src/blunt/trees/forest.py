"""Tree ensembles as flat arrays, whichever library grew them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices


@dataclass(frozen=True)
class Tree:
    """A row goes left if its feature is below the cut, or is among the node's `categories`."""

    left: Any  # below 0 for a leaf
    right: Any
    feature: Any
    cut: Any
    missing_left: Any
    value: Floats  # (nodes, classes)
    categories: dict[int, Any] = field(default_factory=dict)


class Forest(NamedTuple):
    """All the trees' nodes. A class's raw score is the sum of its leaves, and a constant."""

    roots: Indices
    left: Indices
    right: Indices
    feature: Indices
    cut: Floats  # NaN at a node that splits by category
    missing_left: Flags
    value: Floats
    category_start: Indices  # (nodes + 1,) each node's part of `categories`, which is sorted
    categories: Floats


@dataclass(frozen=True)
class Ensemble:
    """What a library's reader finds out."""

    trees: list[Tree]
    encode: Callable[[Any], Floats]  # from the learner's input to the numbers that the trees test
    own_raw: Callable[[Any], Any]  # the learner's own sums, up to a constant
    precision: float  # of those sums
    # For a feature, the values from one up to but not including another, which count as missing.
    read_as_missing: dict[int, tuple[float, float]] = field(default_factory=dict)


def joined(trees: list[Tree]) -> Forest:
    roots = np.cumsum([0] + [len(tree.left) for tree in trees[:-1]])
    left, right, feature, cut, missing_left, value = (
        np.concatenate([np.asarray(getattr(tree, name), dtype) for tree in trees])
        for name, dtype in (
            *(("left", np.int64), ("right", np.int64), ("feature", np.int64)),
            *(("cut", np.float64), ("missing_left", np.bool_), ("value", np.float64)),
        )
    )
    shift = np.repeat(roots, [len(tree.left) for tree in trees])
    members = {
        root + node: np.sort(values)
        for root, tree in zip(roots, trees, strict=True)
        for node, values in tree.categories.items()
    }
    sizes = np.zeros(len(left) + 1, dtype=np.int64)
    for node, values in members.items():
        sizes[node + 1], cut[node] = len(values), np.nan
    categories = np.concatenate([np.zeros(0), *(members[node] for node in sorted(members))])
    nodes = np.where(left < 0, -1, left + shift), right + shift, np.where(left < 0, 0, feature)
    return Forest(roots, *nodes, cut, missing_left, value, np.cumsum(sizes), categories)


@jit
def goes_left(forest: Forest, node: int, x: float) -> bool:
    if np.isnan(x):
        return bool(forest.missing_left[node])
    if not np.isnan(forest.cut[node]):
        return bool(x < forest.cut[node])
    low, high = forest.category_start[node], forest.category_start[node + 1]
    end = high
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if forest.categories[middle] < x else (low, middle)
    return bool(low < end and forest.categories[low] == x)


def for_class(values: Any, k: int, columns: int) -> Floats:
    """Boosting grows a tree for each of its `columns` of scores in turn. One is for class 1."""
    table = np.zeros((np.size(values), max(columns, 2)))
    table[:, 1 if columns == 1 else k] = np.ravel(values)
    return table


def cut_after_cast(threshold: Any) -> Floats:
    """The least float64 that is above the threshold once it is cast to float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        near = np.asarray(threshold).astype(np.float32)
        below = np.where(near > threshold, np.nextafter(near, np.float32(-np.inf)), near)
        middle = below / np.float64(2) + np.nextafter(below, np.float32(np.inf)) / np.float64(2)
        return np.where(middle.astype(np.float32) > below, middle, np.nextafter(middle, np.inf))
