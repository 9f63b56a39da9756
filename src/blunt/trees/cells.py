"""Cells: the runs of a column's values that no tree tells apart."""

from typing import NamedTuple

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.trees.forest import Forest


class Cells(NamedTuple):
    """An axis is a column that moves and that some tree reads. Its cells are numbered from 0.

    Each level of a text column is a cell. If a number may become missing, that is the last cell.
    """

    columns: Indices  # (axes,)
    start: Indices  # (axes + 1,) each axis's part of `first`, `last` and `allowed`
    first: Floats  # the least value in each cell
    last: Floats  # the greatest
    allowed: Flags  # whether a row may move into it
    axis: Indices  # (features,) -1 for a feature that no move changes
    is_monotone: Flags  # (features,) over the cells, with no value missing
    value_start: Indices  # (features,) its value in cell k is values[value_start + k]
    values: Floats


def locate(cells: Cells, points: Floats) -> Indices:
    """The cell on each axis. -1 for a missing value that cannot change."""
    found = np.empty((len(points), len(cells.columns)), dtype=np.int64)
    for axis, column in enumerate(cells.columns):
        first = cells.first[cells.start[axis] : cells.start[axis + 1]]
        values = points[:, column]
        found[:, axis] = np.maximum(np.searchsorted(first, values, side="right") - 1, 0)
        if not np.isnan(first[-1]):
            found[np.isnan(values), axis] = -1
    return found


def features_in(cells: Cells, features: Floats, where: Indices) -> Floats:
    """Rows of features, changed in place as if the rows had moved into these cells."""
    moving = np.flatnonzero(cells.axis >= 0)
    cell = where[:, cells.axis[moving]]
    moved = cells.values[cells.value_start[moving] + cell]
    features[:, moving] = np.where(cell < 0, features[:, moving], moved)
    return features


def classes_of_levels(cells: Cells, forest: Forest, axis: int) -> Indices:
    """For each level of a text axis, a number that it shares with those that no node tells from it.

    The numbers rise with the first feature that reads the axis.
    """
    levels = cells.start[axis + 1] - cells.start[axis]
    signatures = []
    for feature in np.flatnonzero(cells.axis == axis):
        values = cells.values[cells.value_start[feature] :][:levels]
        cuts = np.unique(forest.cut[(forest.feature == feature) & (forest.left >= 0)])
        by_category = np.isnan(cuts).any()
        places = values if by_category else np.searchsorted(cuts, values, side="right")
        signatures.append(np.where(np.isnan(values), np.inf, places))
    _, classes = np.unique(np.column_stack(signatures), axis=0, return_inverse=True)
    return np.asarray(classes.ravel())
