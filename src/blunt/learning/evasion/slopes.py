"""How the margin changes around a row, from differences between predictions."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.learning.evasion.target import CELLS_A_CALL, Target

_STEP = 0.05  # of a cell's reach
_ROWS_TRIED = 32


def is_smooth(target: Target, rows: Indices, rng: np.random.Generator) -> bool:
    """Whether a slight move changes most margins, which it does not for trees."""
    room = target.room
    rows = rng.permutation(rows)[:_ROWS_TRIED]
    origin = room.points[rows]
    near = origin + 1e-3 * (room.furthest(rows, rng.standard_normal(origin.shape)) - origin)
    far = origin + 2 * (near - origin)  # the row itself may sit on a split
    changed = target.margins(rows, room.confine(rows, near)) != target.margins(
        rows, room.confine(rows, far)
    )
    return bool(changed.mean() > 0.5)


def slopes_by_column(target: Target, rows: Indices, points: Floats, columns: Indices) -> Floats:
    """The slope of the margin along each of these columns, and 0 along the others."""
    room, slopes = target.room, np.zeros(points.shape)
    size = CELLS_A_CALL // (points.shape[1] * len(columns)) + 1
    for first in range(0, len(rows), size):
        some, at = rows[first : first + size], points[first : first + size]
        low, high, now = (values[:, columns] for values in (*room.box(some), at))
        step = np.maximum(_STEP * room.reach, room.whole | room.text)[columns]
        there = np.clip(now + np.where(high - now >= now - low, step, -step), low, high)
        there = np.where(room.text[columns], np.rint(there), there)
        probes = np.repeat(at[:, None], len(columns) + 1, axis=1)
        probes[:, np.arange(1, len(columns) + 1), columns] = there
        margins = target.margins(
            np.repeat(some, len(columns) + 1), probes.reshape(-1, points.shape[1])
        ).reshape(len(some), -1)
        run = np.nan_to_num(there - now)
        slopes[first : first + size, columns] = (margins[:, 1:] - margins[:, :1]) / np.where(
            run == 0, np.inf, run
        )
    return slopes
