"""A step function for each column: the bound on their sum, and the same functions as trees."""

from typing import NamedTuple

import numpy as np

from blunt._types import Floats, Indices
from blunt.training.boosting.attackable import AttackableRows
from blunt.training.boosting.grid import Grid
from blunt.training.boosting.knapsack import RowsOnGrid, worst_attacks
from blunt.training.boosting.options import rows_on_grid
from blunt.training.boosting.scores import scored_classes, scores_from_leads
from blunt.trees.forest import Tree

_OPTIONS_AT_ONCE = 2**21


class StepFunctions(NamedTuple):
    grid: Grid
    table: Floats  # (cells, classes) each cell's part of each class's score

    def worst_scores(self, source: AttackableRows, rows: Indices) -> Floats:
        """Worst-case scores, as (rows, scores). No allowed move gives a row a lower margin."""
        n_options = len(rows) * len(self.table)
        parts = np.array_split(rows, n_options // _OPTIONS_AT_ONCE + 1)
        placed_parts = (rows_on_grid(source, part, self.grid) for part in parts)
        return np.vstack([worst_scores_within(self.table, on_grid) for on_grid in placed_parts])

    def rounds(self) -> list[list[Tree]]:
        """The functions as trees: for each column that is not 0 throughout, one for each score."""
        values = self.table[:, scored_classes(self.table.shape[1])]
        return [
            [_as_tree(self.grid, feature, by_cell) for by_cell in part.T]
            for feature, part in enumerate(np.split(values, self.grid.start[1:-1]))
            if part.any()
        ]


def worst_scores_within(table: Floats, on_grid: RowsOnGrid) -> Floats:
    """The worst-case scores of rows whose options are already listed, as (rows, scores)."""
    rows = np.arange(len(on_grid.codes))
    n_swaps = len(rows) * table.shape[1] * on_grid.options.lists.shape[1]
    parts = np.array_split(rows, n_swaps // _OPTIONS_AT_ONCE + 1)
    leads = np.hstack([worst_attacks(table, on_grid, part).lead for part in parts])
    return scores_from_leads(leads)


def _as_tree(grid: Grid, feature: int, values: Floats) -> Tree:
    """A balanced tree for one feature's function, which has these `values` in its cells.

    Categories with equal values share a leaf, and so do neighbouring cells of numbers. The last
    cell, which is for missing values, goes right at every node.
    """
    edges = grid.edges[feature]
    if grid.is_text[feature]:
        ranked = np.where(values == values[-1], np.inf, values)
        _, leaf_of_cell = np.unique(ranked, return_inverse=True)
    else:
        leaf_of_cell = np.cumsum(np.diff(values, prepend=values[0]) != 0)
    leaf_values = np.empty(leaf_of_cell[-1] + 1)
    leaf_values[leaf_of_cell] = values
    leaf_of_edge = leaf_of_cell[:-1]

    n_nodes = 2 * len(leaf_values) - 1
    left = np.full(n_nodes, -1)
    cut = np.zeros(n_nodes)
    value = np.zeros((n_nodes, 1))
    categories = {}
    spans = [(0, len(leaf_values))]  # for each node, the range of leaves below it
    for node, (first, end) in enumerate(spans):  # the list grows as nodes are split
        if end - first == 1:
            value[node] = leaf_values[first]
            continue
        middle = (first + end) // 2
        left[node] = len(spans)
        spans += [(first, middle), (middle, end)]
        on_left = edges[(first <= leaf_of_edge) & (leaf_of_edge < middle)]
        if grid.is_text[feature]:
            categories[node] = on_left
        else:
            cut[node] = on_left[-1]
    return Tree(
        left=left,
        right=left + 1,
        feature=np.full(n_nodes, grid.columns[feature]),
        cut=cut,
        missing_left=np.zeros(n_nodes, dtype=bool),
        value=value,
        categories=categories,
    )
