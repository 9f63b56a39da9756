"""Tree ensembles as flat arrays, whichever library grew them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from blunt._types import Flags, Floats, Indices


@dataclass(frozen=True)
class Tree:
    """One tree, as arrays with an entry for each node. Node 0 is the root.

    A row goes left if its feature is below the cut, or is among the node's `categories`.
    """

    left: Any  # below 0 for a leaf
    right: Any
    feature: Any
    cut: Any
    missing_left: Any
    value: Floats  # (nodes, classes)
    categories: dict[int, Any] = field(default_factory=dict)


class Forest(NamedTuple):
    """The nodes of all the trees, one tree after another.

    A class's raw score is the sum of the leaves that a row reaches, plus a constant.
    """

    roots: Indices  # (trees,)
    left: Indices  # (nodes,) -1 for a leaf
    right: Indices
    feature: Indices
    cut: Floats  # NaN at a node that splits by category
    missing_left: Flags
    value: Floats  # (nodes, classes)
    category_start: Indices  # (nodes + 1,) each node's part of `categories`, which is sorted
    categories: Floats


@dataclass(frozen=True)
class Ensemble:
    """The trees that were read from a library's model, and the means to check them against it."""

    trees: list[Tree] | Forest
    encode: Callable[[Any], Floats]  # from the learner's input to the numbers that the trees test
    own_raw: Callable[[Any], Any]  # the learner's raw scores: the leaves' sums, plus a constant
    precision: float  # the relative precision of the learner's raw scores
    # For some features, the range [low, high) of values that the trees treat as missing.
    read_as_missing: dict[int, tuple[float, float]] = field(default_factory=dict)

    def forest(self) -> Forest:
        return self.trees if isinstance(self.trees, Forest) else joined(self.trees)


def joined(trees: list[Tree]) -> Forest:
    """One forest of these trees, in order."""

    def all_of(name: str, dtype: type) -> Any:
        return np.concatenate([np.asarray(getattr(tree, name), dtype) for tree in trees])

    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    shift = np.repeat(roots, sizes)
    left = all_of("left", np.int64)
    is_leaf = left < 0

    members = {
        root + node: np.sort(values)
        for root, tree in zip(roots, trees, strict=True)
        for node, values in tree.categories.items()
    }
    cut = all_of("cut", np.float64)
    member_counts = np.zeros(len(left) + 1, dtype=np.int64)
    for node, values in members.items():
        member_counts[node + 1] = len(values)
        cut[node] = np.nan
    return Forest(
        roots=roots,
        left=np.where(is_leaf, -1, left + shift),
        right=all_of("right", np.int64) + shift,
        feature=np.where(is_leaf, 0, all_of("feature", np.int64)),
        cut=cut,
        missing_left=all_of("missing_left", np.bool_),
        value=all_of("value", np.float64),
        category_start=np.cumsum(member_counts),
        categories=np.concatenate([np.zeros(0), *(members[node] for node in sorted(members))]),
    )


def extended(forest: Forest, more: Forest) -> Forest:
    """The trees of `forest`, and then those of `more`, which has the same features and classes."""
    n_nodes = len(forest.left)
    later_categories = more.category_start[1:] + len(forest.categories)
    return Forest(
        roots=np.append(forest.roots, more.roots + n_nodes),
        left=np.append(forest.left, np.where(more.left < 0, -1, more.left + n_nodes)),
        right=np.append(forest.right, more.right + n_nodes),
        feature=np.append(forest.feature, more.feature),
        cut=np.append(forest.cut, more.cut),
        missing_left=np.append(forest.missing_left, more.missing_left),
        value=np.vstack([forest.value, more.value]),
        category_start=np.append(forest.category_start, later_categories),
        categories=np.append(forest.categories, more.categories),
    )


def for_class(values: Any, k: int, columns: int) -> Floats:
    """The node values of the tree for score `k`, as a table of (nodes, classes).

    Boosting grows a tree for each of its `columns` scores in turn. If there is only one score, it
    is that of class 1.
    """
    table = np.zeros((np.size(values), max(columns, 2)))
    table[:, 1 if columns == 1 else k] = np.ravel(values)
    return table


def cut_after_cast(threshold: Any) -> Floats:
    """The least float64 that is above the threshold once it is cast to float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        near = np.asarray(threshold).astype(np.float32)
        below = np.where(near > threshold, np.nextafter(near, np.float32(-np.inf)), near)
        above = np.nextafter(below, np.float32(np.inf))
        middle = below / np.float64(2) + above / np.float64(2)
        return np.where(middle.astype(np.float32) > below, middle, np.nextafter(middle, np.inf))
