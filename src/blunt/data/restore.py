"""Gives rows back in the container that came in."""

from typing import Any

import numpy as np
import scipy.sparse

from blunt._types import Flags, Floats, Indices
from blunt.data import frames
from blunt.data.dataset import Dataset, same_cells
from blunt.data.levels import TextCells


def rows_like(
    data: Dataset,
    points: Floats,
    source: Indices,
    whole: Flags,
    copied: list[tuple[Flags, Indices]],
) -> Any:
    """`points`, which came from the rows at `source`, in the user's container.

    `points` may be overwritten. Moved values are float64, but an integer column of a frame that
    stays `whole` keeps its type if that can hold them. Each entry of `copied` has some columns, and
    the rows whose clean cells those columns get.
    """
    if structure := data.structure:
        data = structure.as_they_came(data)
        points = structure.spread_groups(points)
        copied = [(structure.affected(columns, derived=False), rows) for columns, rows in copied]
        for columns, rows in copied:
            points[:, columns] = data.points[:, columns][rows]
        points = structure.derive(source, points)
        whole = whole | structure.implied
        whole[list(structure.groups)] = True
    if frames.is_frame(data.container):
        return _frame_like(data, points, source, whole, copied)
    return _array_like(data, points, copied)


def _frame_like(
    data: Dataset,
    points: Floats,
    source: Indices,
    whole: Flags,
    copied: list[tuple[Flags, Indices]],
) -> Any:
    X = data.container
    is_same = same_cells(points, data.points[source]).all(axis=0)
    is_copied = np.any([columns for columns, _ in copied], axis=0)
    is_moved = ~is_same & ~is_copied
    numbers = {k: points[:, k] for k in np.flatnonzero(is_moved & ~data.text).tolist()}
    replaced = {
        k: frames.cells(X, k, rows)
        for columns, rows in copied
        for k in np.flatnonzero(columns).tolist()
    }
    for k in np.flatnonzero(is_moved & data.text).tolist():
        replaced[k] = TextCells(data, k)(source, points[:, k])
    keeps_type = whole & (data.precision == 0)
    return frames.decode(X, source, numbers, keeps_type, replaced)


def _array_like(data: Dataset, points: Floats, copied: list[tuple[Flags, Indices]]) -> Any:
    X = data.container
    is_sparse = scipy.sparse.issparse(X)
    for columns, rows in copied:
        if columns.any():
            dense = X.toarray() if is_sparse else np.asarray(X)
            points[:, columns] = dense.reshape(data.points.shape)[:, columns][rows]
    return type(X)(points) if is_sparse else points.reshape(len(points), *data.row_shape)


def take_rows(values: Any, rows: Indices) -> Any:
    """These rows of a frame, a column, a sparse matrix or anything that NumPy can read."""
    if frames.is_column_or_frame(values):
        return frames.take(values, rows)
    return values.tocsr()[rows] if scipy.sparse.issparse(values) else np.asarray(values)[rows]


def copy_of(X: Any) -> Any:
    """A copy to give to a model, which may change its input in place."""
    if hasattr(X, "copy"):
        return X.copy()
    if hasattr(X, "clone"):
        return X.clone()
    return X  # an Arrow table cannot be changed
