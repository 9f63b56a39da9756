"""The finished model: trees that are bounded over boxes, and step functions that share a budget."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.training.boosting.attackable import AttackableRows
from blunt.training.boosting.bins import HIGHEST_CUT, MISSING
from blunt.training.boosting.grid import Grid
from blunt.training.boosting.scores import wants_high
from blunt.training.boosting.step_functions import StepFunctions
from blunt.training.boosting.tree import BinTree
from blunt.trees.forest import Forest, Tree, joined
from blunt.trees.walks import worst_sums

_ROUNDING = 1e-11  # of sums that are added in another order, as a share of their terms' sizes


@dataclass(frozen=True)
class CertifiedModel:
    """A forest, and what is needed to bound its scores under attack.

    The forest is the whole model. Its first `n_box_trees` are bounded over boxes, and the rest are
    the step functions in `steps`, as trees. Tree t adds to score t modulo `n_scores`. Each score's
    first tree is a single leaf, which holds a constant.
    """

    forest: Forest
    n_scores: int
    n_box_trees: int
    steps: StepFunctions | None

    @classmethod
    def of(cls, box_trees: list[Tree], n_scores: int, steps: StepFunctions | None) -> Self:
        """The model of these trees and step functions, with constants of 0."""
        constant = Tree(
            left=[-1],
            right=[-1],
            feature=[0],
            cut=[0.0],
            missing_left=[False],
            value=np.zeros((1, 1)),
        )
        trees = [constant] * n_scores + box_trees
        step_trees = [tree for each in steps.rounds() for tree in each] if steps else []
        forest = joined(trees + step_trees)
        return cls(forest=forest, n_scores=n_scores, n_box_trees=len(trees), steps=steps)

    @classmethod
    def from_stored(cls, stored: dict[str, Any], n_scores: int) -> Self:
        """The reverse of `stored`. A model of version 1 has no step functions."""
        forest = Forest(**stored["forest"])
        steps = None
        if "table" in stored:
            steps = StepFunctions(grid=Grid(**stored["grid"]), table=stored["table"])
        n_box_trees = stored.get("n_box_trees", len(forest.roots))
        return cls(forest=forest, n_scores=n_scores, n_box_trees=n_box_trees, steps=steps)

    def stored(self) -> dict[str, Any]:
        """The model as plain containers, so that a pickle names none of these classes."""
        stored: dict[str, Any] = {"forest": self.forest._asdict(), "n_box_trees": self.n_box_trees}
        if self.steps:
            grid = self.steps.grid
            stored["grid"] = {field.name: getattr(grid, field.name) for field in fields(grid)}
            stored["table"] = self.steps.table
        return stored

    def scaled(self, slope: float, offsets: Floats) -> Self:
        """The model with every leaf multiplied by `slope`, and with `offsets` as its constants."""
        value = slope * self.forest.value
        value[: self.n_scores, 0] = offsets
        steps = self.steps._replace(table=slope * self.steps.table) if self.steps else None
        forest = self.forest._replace(value=value)
        return replace(self, forest=forest, steps=steps)

    def scores(self, numbers: Floats) -> Floats:
        """The clean scores of encoded rows, as (rows, scores)."""
        # A point is a box that reaches one leaf in each tree, so that leaf is the worst either way.
        either_way = np.ones((len(numbers), self.n_scores), dtype=bool)
        return worst_sums(self.forest, numbers, numbers, either_way)

    def worst_scores(self, source: AttackableRows, rows: Indices) -> Floats:
        """Worst-case scores, as (rows, scores). No allowed move gives a row a lower margin."""
        box_trees = self.forest._replace(roots=self.forest.roots[: self.n_box_trees])
        is_own = wants_high(source.codes[rows], max(self.n_scores, 2))
        worst = worst_sums(box_trees, source.boxes.low[rows], source.boxes.high[rows], is_own)
        if self.steps is None:
            return worst
        # The knapsack adds in another order than a prediction does, so allow for rounding.
        largest_leaves = np.maximum.reduceat(np.abs(self.forest.value[:, 0]), self.forest.roots)
        slack = _ROUNDING * largest_leaves.sum()
        worst += self.steps.worst_scores(source, rows)
        worst += np.where(is_own, -slack, slack)
        return worst


def unbinned(
    trees: list[BinTree], columns: Indices, edges: list[Floats], is_text: Flags
) -> list[Tree]:
    """Turn trees that split between bins into trees that split on the columns' values."""
    edge_table = np.full((len(edges), MISSING), np.inf)
    for feature, values in enumerate(edges):
        edge_table[feature, : len(values)] = values

    def converted(tree: BinTree) -> Tree:
        is_split = tree.feature >= 0
        bins_on_left = tree.goes_left[:, :MISSING]
        highest_on_left = edge_table[tree.feature, bins_on_left.sum(axis=1) - 1]
        cut = np.nextafter(np.minimum(highest_on_left, HIGHEST_CUT), np.inf)
        by_category = np.flatnonzero(is_text[tree.feature] & is_split).tolist()
        return Tree(
            left=np.where(is_split, tree.left, -1),
            right=tree.left + 1,
            feature=columns[tree.feature],
            cut=cut,
            missing_left=tree.goes_left[:, MISSING],
            value=tree.value[:, None],
            categories={k: edge_table[tree.feature[k]][bins_on_left[k]] for k in by_category},
        )

    return [converted(tree) for tree in trees]
