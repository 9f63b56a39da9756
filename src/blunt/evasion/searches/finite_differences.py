"""How the margin changes around a row, from differences between predictions."""

import numpy as np

from blunt._runtime import execution
from blunt._types import Floats, Indices
from blunt.evasion.target import CELLS_PER_CALL, Target

_STEP = 0.05  # of a cell's reach; long enough that float32 outputs resolve it
_ROWS_TRIED = 32


def is_smooth(target: Target, rows: Indices, rng: np.random.Generator) -> bool:
    """Whether the least move changes most margins, which it does not for trees."""
    budget = target.budget
    rows = rng.permutation(rows)[:_ROWS_TRIED]
    origin = budget.points[rows]
    move = budget.geometry.maximise(rows, rng.standard_normal(origin.shape)) - origin
    near, far = origin + 1e-3 * move, origin + 2e-3 * move  # the row itself may sit on a split
    if (budget.integer | budget.data.text)[budget.columns].all():
        each, column = np.arange(len(rows)), np.nan_to_num(np.abs(move)).argmax(axis=1)
        near, far = origin, origin.copy()
        far[each, column] += np.sign(move[each, column])
    first, second = (
        target.margins(rows, budget.geometry.project(rows, each)) for each in (near, far)
    )
    return bool((first != second).mean() > 0.5)


def gradient_by_column(target: Target, rows: Indices, points: Floats, columns: Indices) -> Floats:
    """The slope of the margin along each of these columns, as (rows, columns)."""
    budget, slopes = target.budget, np.zeros((len(rows), len(columns)))
    size = CELLS_PER_CALL // (points.shape[1] * len(columns)) + 1
    for first in range(0, len(rows), size):
        execution.check_time()
        some, at = rows[first : first + size], points[first : first + size]
        low, high, now = (
            values[:, columns] for values in (*budget.geometry.bounding_box(some), at)
        )
        step = np.maximum(_STEP * budget.reach, budget.integer | budget.data.text)[columns]
        there = np.clip(now + np.where(high - now >= now - low, step, -step), low, high)
        there = np.where((budget.integer | budget.data.text)[columns], np.rint(there), there)
        probes = np.repeat(at[:, None], len(columns) + 1, axis=1)
        probes[:, np.arange(1, len(columns) + 1), columns] = there
        margins = target.margins(
            np.repeat(some, len(columns) + 1), probes.reshape(-1, points.shape[1])
        ).reshape(len(some), -1)
        run = np.nan_to_num(there - now)
        rise = np.clip(margins[:, 1:] - margins[:, :1], -1e100, 1e100)
        slopes[first : first + size] = rise / np.where(run == 0, np.inf, run)
    return slopes
