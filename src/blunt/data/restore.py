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
    """`points`, which came from the rows at `source` and may be reused. Moved values are float64.

    For each entry of `copied`, those columns take the cells of those rows.
    """
    if structure := data.structure:
        data = structure.as_they_came(data)
        points = structure.spread_groups(points)
        copied = [(structure.affected(mask, derived=False), rows) for mask, rows in copied]
        for mask, rows in copied:
            points[:, mask] = data.points[:, mask][rows]
        points = structure.derive(source, points)
        whole = whole | structure.implied
        whole[list(structure.groups)] = True
    X = data.container
    if frames.is_frame(X):
        same = same_cells(points, data.points[source])
        moved = ~same.all(axis=0) & ~np.any([mask for mask, _ in copied], axis=0)
        changed = {k: points[:, k] for k in np.flatnonzero(moved & ~data.text).tolist()}
        taken = {
            k: frames.cells(X, k, rows)
            for mask, rows in copied
            for k in np.flatnonzero(mask).tolist()
        }
        for k in np.flatnonzero(moved & data.text).tolist():
            taken[k] = TextCells(data, k)(source, points[:, k])
        return frames.decode(X, source, changed, whole & (data.precision == 0), taken)
    sparse = scipy.sparse.issparse(X)
    for columns, rows in copied:
        if columns.any():
            given = (X.toarray() if sparse else np.asarray(X)).reshape(data.points.shape)
            points[:, columns] = given[:, columns][rows]
    return type(X)(points) if sparse else points.reshape(len(points), *data.row_shape)


def take_rows(values: Any, rows: Indices) -> Any:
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
