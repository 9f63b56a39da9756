"""Gives rows back in the container that came in."""

from typing import Any

import numpy as np
import scipy.sparse

from blunt._types import Floats, Indices
from blunt.geometry.ball import Ball
from blunt.geometry.table_ball import TableBall
from blunt.tables import frames
from blunt.tables.arrays import Labelled


def rows_like(
    X: Any, data: Labelled, ball: Ball, points: Floats, source: Indices, donor: Indices
) -> Any:
    """`points`, which came from `X[source]` and may be reused. Free cells come from `X[donor]`."""
    none = np.zeros(points.shape[1], dtype=bool)
    free, ignored, whole = (
        ball.lists[name] if isinstance(ball, TableBall) else none
        for name in ("free", "ignore", "integer")
    )
    if frames.is_frame(X):
        changed = {
            int(k): points[:, k]
            for k in np.flatnonzero(ball.moving)
            if not np.array_equal(points[:, k], data.points[source, k], equal_nan=True)
        }
        taken = {k: frames.cells(X, k, donor) for k in np.flatnonzero(free).tolist()}
        return frames.decode(X, source, changed, whole & (data.precision == 0), taken)
    sparse = scipy.sparse.issparse(X)
    for columns, rows in ((ignored, source), (free, donor)):
        if columns.any():
            given = (X.toarray() if sparse else np.asarray(X)).reshape(data.points.shape)
            points[:, columns] = given[:, columns][rows]
    return type(X)(points) if sparse else points.reshape(len(points), *data.row_shape)


def take_rows(values: Any, rows: Indices) -> Any:
    if frames.is_column_or_frame(values):
        return frames.take(values, rows)
    return values.tocsr()[rows] if scipy.sparse.issparse(values) else np.asarray(values)[rows]


def copy_of(X: Any) -> Any:
    """For a model, which may work on its input in place. Polars and Arrow never do."""
    return X.copy() if hasattr(X, "copy") else X.clone() if hasattr(X, "clone") else X
