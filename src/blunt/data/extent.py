"""The range of each column, in one pass on all threads."""

import numpy as np

from blunt._runtime.jit import jit
from blunt._runtime.threads import in_parts
from blunt._types import Floats, Indices


def extent(points: Floats, rows: Indices) -> tuple[Floats, Floats]:
    """The lowest and the highest value of each column in these rows, or NaN if all are missing."""
    lows: list[Floats] = []
    highs: list[Floats] = []

    def measure(part: slice) -> None:
        low, high = np.full(points.shape[1], np.inf), np.full(points.shape[1], -np.inf)
        _widen(points, rows[part], low, high)
        lows.append(low)
        highs.append(high)

    in_parts(measure, len(rows), points.shape[1])
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    return np.where(low <= high, low, np.nan), np.where(low <= high, high, np.nan)


@jit
def _widen(points: Floats, rows: Indices, low: Floats, high: Floats) -> None:
    """Widen `low` and `high` to include these rows. NaN fails both comparisons, and is skipped."""
    for p in rows:
        row = points[p]
        for k in range(len(row)):
            low[k] = row[k] if row[k] < low[k] else low[k]
            high[k] = row[k] if row[k] > high[k] else high[k]
