"""The range of each column, in one pass on all threads."""

import numpy as np

from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Floats, Indices


def extent(points: Floats, rows: Indices) -> tuple[Floats, Floats]:
    """The lowest and the highest value of each column, or NaN if all are missing."""
    parts: list[Floats] = []
    in_parts(lambda part: parts.append(_extent(points, rows[part])), len(rows), points.shape[1])
    low, high = np.min(parts, axis=0)[0], np.max(parts, axis=0)[1]
    return np.where(low <= high, low, np.nan), np.where(low <= high, high, np.nan)


@jit
def _extent(points: Floats, rows: Indices) -> Floats:
    low, high = np.full(points.shape[1], np.inf), np.full(points.shape[1], -np.inf)
    for p in rows:
        row = points[p]
        for k in range(len(row)):
            low[k] = row[k] if row[k] < low[k] else low[k]
            high[k] = row[k] if row[k] > high[k] else high[k]
    return np.stack((low, high))
