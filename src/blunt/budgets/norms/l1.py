"""The sizes of a move's cells add up to at most the radius.

The projection is soft thresholding, with the threshold found as in Michelot (1986).
"""

import numpy as np

from blunt._runtime.jit import jit, jit_fastmath
from blunt._types import Floats, Indices
from blunt.budgets.norms import ROUNDING, Limits
from blunt.budgets.norms.common import gains_and_limits, scaled_sizes, shrink, step_towards

IS_BOX = False
POWER = 1


def lengths(sizes: Floats) -> Floats:
    return np.asarray(sizes.sum(axis=1))


def project(budget: Limits, rows: Indices, moved: Floats) -> None:
    _project(budget.points, rows, moved, 1 / budget.units, budget.radius)


def maximise(budget: Limits, rows: Indices, direction: Floats) -> Floats:
    units = np.where(budget.moving, budget.units, 0.0)
    return _maximise(budget.points, rows, direction, units, budget.bounds, budget.radius)


@jit
def _project(
    points: Floats, rows: Indices, moved: Floats, inverse_scale: Floats, radius: float
) -> None:
    sizes = np.empty(len(inverse_scale))
    for p in range(len(rows)):
        origin = points[rows[p]]
        row = moved[p]
        scaled_sizes(origin, row, inverse_scale, sizes)
        if sizes.sum() <= radius * ROUNDING:
            continue
        threshold = l1_threshold(sizes, radius)
        for k in range(len(row)):
            allowed = max(sizes[k] - threshold, 0.0) / inverse_scale[k]
            row[k] = step_towards(origin[k], row[k], allowed)
        # If the sizes were far larger than the radius, rounding may have left the move too long.
        scaled_sizes(origin, row, inverse_scale, sizes)
        if sizes.sum() > radius * ROUNDING:
            shrink(origin, row, radius / sizes.sum())


@jit
def _maximise(
    points: Floats, rows: Indices, direction: Floats, units: Floats, bounds: Floats, radius: float
) -> Floats:
    """Spend the radius on the cell that gains most, up to its bound, then on the next."""
    moved = points[rows]
    for p in range(len(rows)):
        gains, limits = gains_and_limits(moved[p], direction[p], units, bounds)
        unspent = radius
        while unspent > 0 and gains.max() > 0:
            k = int(np.argmax(gains))
            moved[p, k] += np.copysign(min(limits[k], unspent), direction[p, k]) * units[k]
            unspent -= limits[k]
            gains[k] = 0.0
    return moved


@jit
def l1_threshold(sizes: Floats, reach: float) -> float:
    """The least t >= 0 with sum(max(0, sizes - t)) <= reach."""
    # Newton's method on a convex, piecewise linear function: it rises to the root and stops there.
    threshold = 0.0
    previous_count = -1.0
    while True:
        excess, count = _above(sizes, threshold)
        if excess <= reach or count == previous_count:
            return threshold
        threshold += (excess - reach) / count
        previous_count = count


@jit_fastmath
def _above(sizes: Floats, threshold: float) -> tuple[float, float]:
    """The sum of max(0, sizes - threshold), and the number of sizes above the threshold."""
    excess = 0.0
    count = 0.0
    for k in range(len(sizes)):
        excess += max(sizes[k] - threshold, 0.0)
        count += 1.0 if sizes[k] > threshold else 0.0
    return excess, count
