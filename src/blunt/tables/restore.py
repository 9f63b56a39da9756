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
    X: Any, data: Labelled, ball: Ball, points: Floats, source: Indices, donor: Indices | None
) -> Any:
    """`points`, which came from `X[source]` and may be reused. Free cells come from `X[donor]`.

    Only an array can do without donors, and keep the free cells of `points`.
    """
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
        donors = {} if donor is None else dict.fromkeys(np.flatnonzero(free).tolist(), donor)
        return frames.decode(X, source, changed, whole, donors)
    sparse = scipy.sparse.issparse(X)
    for columns, rows in ((ignored, source), (free, donor)):
        if columns.any() and rows is not None:
            given = (X.toarray() if sparse else np.asarray(X)).reshape(data.points.shape)
            points[:, columns] = given[:, columns][rows]
    return type(X)(points) if sparse else points.reshape(len(points), *data.row_shape)


def take_rows(values: Any, rows: Indices) -> Any:
    if frames.is_column_or_frame(values):
        return frames.take(values, rows)
    return values.tocsr()[rows] if scipy.sparse.issparse(values) else np.asarray(values)[rows]
