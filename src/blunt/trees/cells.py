"""Cells: the ranges of a column's values that no tree tells apart."""

from typing import NamedTuple

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.trees.forest import Forest


class Cells(NamedTuple):
    """The cells of every axis, and the value that each feature has in each cell.

    An axis is a column that moves and that some tree reads. Its cells are numbered from 0. Each
    level of a text column is a cell. If a number may become missing, that is the last cell.
    """

    columns: Indices  # (axes,)
    start: Indices  # (axes + 1,) each axis's part of `first`, `last` and `allowed`
    first: Floats  # the least value in each cell
    last: Floats  # the greatest value in each cell
    allowed: Flags  # whether a row may move into each cell
    axis: Indices  # (features,) the axis that each feature depends on, or -1 if no move changes it
    is_monotone: Flags  # (features,) whether it is monotone over the cells, and never missing
    value_start: Indices  # (features,) a feature's value in cell k is values[value_start + k]
    values: Floats


def locate(cells: Cells, points: Floats) -> Indices:
    """The cell that each point is in, as (points, axes).

    A missing value gets -1 on an axis that has no cell for missing values.
    """
    found = np.empty((len(points), len(cells.columns)), dtype=np.int64)
    for axis, column in enumerate(cells.columns):
        first = cells.first[cells.start[axis] : cells.start[axis + 1]]
        values = points[:, column]
        found[:, axis] = np.maximum(np.searchsorted(first, values, side="right") - 1, 0)
        has_missing_cell = np.isnan(first[-1])
        if not has_missing_cell:
            found[np.isnan(values), axis] = -1
    return found


def features_in(cells: Cells, features: Floats, where: Indices) -> Floats:
    """Change `features` in place, as if each row had moved to its cells in `where`. Return it."""
    moving = np.flatnonzero(cells.axis >= 0)
    cell = where[:, cells.axis[moving]]
    moved = cells.values[cells.value_start[moving] + cell]
    features[:, moving] = np.where(cell < 0, features[:, moving], moved)
    return features


def classes_of_levels(cells: Cells, forest: Forest, axis: int) -> Indices:
    """Group the levels of a text axis that no node tells apart, and return each level's group.

    The groups are numbered in the rising order of the first feature that reads the axis.
    """
    n_levels = cells.start[axis + 1] - cells.start[axis]
    signatures = []
    for feature in np.flatnonzero(cells.axis == axis):
        values = cells.values[cells.value_start[feature] :][:n_levels]
        cuts = np.unique(forest.cut[(forest.feature == feature) & (forest.left >= 0)])
        by_category = np.isnan(cuts).any()
        places = values if by_category else np.searchsorted(cuts, values, side="right")
        signatures.append(np.where(np.isnan(values), np.inf, places))
    _, groups = np.unique(np.column_stack(signatures), axis=0, return_inverse=True)
    return np.asarray(groups.ravel())
