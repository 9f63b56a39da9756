"""Each cell moves by its own radius."""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.budgets.norms import ROUNDING, Limits
from blunt.budgets.norms.common import step_towards

IS_BOX = True
POWER = 1


def lengths(sizes: Floats) -> Floats:
    return np.asarray(sizes.max(axis=1))


def project(budget: Limits, rows: Indices, moved: Floats) -> None:
    _clip(budget.points, rows, moved, budget.max_move_of(rows), budget.integer)


@jit
def _clip(points: Floats, rows: Indices, moved: Floats, max_move: Floats, integer: Flags) -> None:
    """Clip `moved` to each row's box in place, and round its integer columns.

    `max_move` has the longest fall and rise as (2, rows, columns), or as (2, 1, columns) if all
    rows have the same.
    """
    for p in range(len(rows)):
        origin = points[rows[p]]
        row = moved[p]
        limits_row = p if max_move.shape[1] > 1 else 0
        for k in range(len(row)):
            value = np.rint(row[k]) if integer[k] else row[k]
            step = max_move[1, limits_row, k] if value > origin[k] else max_move[0, limits_row, k]
            too_far = abs(value - origin[k]) > step * ROUNDING
            row[k] = step_towards(origin[k], value, step) if too_far else value
