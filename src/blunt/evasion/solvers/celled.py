"""A tree ensemble as its solvers see it: the cells of each column decide every feature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.trees.cells import Cells, features_in, locate
from blunt.trees.forest import Forest
from blunt.trees.walks import leaf_sums


@dataclass(frozen=True, kw_only=True)
class CelledForest:
    """A forest and its cells. Its scores leave out the constant that the learner adds."""

    forest: Forest
    cells: Cells
    rounding: float  # how far the learner's own rounding may move a gain
    clean_features: Callable[[Indices], Floats]  # gives the features of rows before any move
    with_derived: Callable[[Indices, Floats], Floats]  # fills in the derived cells of points

    @cached_property
    def scores_class(self) -> Flags:
        """Which classes each tree adds to, as (trees, classes)."""
        return np.asarray(largest_leaves(self.forest) > 0)

    def cells_of(self, rows: Indices, points: Floats) -> Indices:
        """The cell of each point on each axis, once its derived columns are filled in."""
        return locate(self.cells, self.with_derived(rows, points))

    def sums_in(self, rows: Indices, where: Indices) -> Floats:
        """The raw scores of these rows, once they are moved into these cells."""
        return leaf_sums(self.forest, features_in(self.cells, self.clean_features(rows), where))


def largest_leaves(forest: Forest) -> Floats:
    """The largest absolute value among each tree's leaves, as (trees, classes)."""
    sizes = np.where(forest.left[:, None] < 0, np.abs(forest.value), 0)
    return np.asarray(np.maximum.reduceat(sizes, forest.roots))
