"""Compiled steps that the norms share."""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices
from blunt.budgets.norms import ROUNDING


@jit
def scaled_sizes(origin: Floats, row: Floats, inverse_scale: Floats, sizes: Floats) -> None:
    """Write to `sizes` how far each cell has moved, in its unit. A missing cell gets 0."""
    for k in range(len(row)):
        size = abs(row[k] - origin[k]) * inverse_scale[k]
        sizes[k] = 0.0 if np.isnan(size) else size


@jit
def all_scaled_sizes(points: Floats, rows: Indices, moved: Floats, inverse_scale: Floats) -> Floats:
    """`scaled_sizes` for each point of `moved`, as (points, columns)."""
    sizes = np.empty(moved.shape)
    for p in range(len(rows)):
        scaled_sizes(points[rows[p]], moved[p], inverse_scale, sizes[p])
    return sizes


@jit
def step_towards(start: float, target: float, distance: float) -> float:
    """The value at most `distance` from `start` towards `target`, never rounded much past that."""
    if not abs(target - start) > distance:
        return target
    end = min(start + distance, target) if target > start else max(start - distance, target)
    if abs(end - start) > distance * ROUNDING:
        return float(np.nextafter(end, start))
    return end


@jit
def shrink(origin: Floats, row: Floats, factor: float) -> None:
    """Shorten the move from `origin` to `row` by this factor, in place."""
    for k in range(len(row)):
        row[k] = step_towards(origin[k], row[k], abs(row[k] - origin[k]) * factor)


@jit
def gains_and_limits(
    origin: Floats, direction: Floats, units: Floats, bounds: Floats
) -> tuple[Floats, Floats]:
    """For each cell, the gain for each unit moved, and how many units its bounds allow.

    Both are 0 for a cell that is missing, gains nothing or is already at its bound.
    """
    gains = np.zeros(len(units))
    limits = np.zeros(len(units))
    for k in range(len(units)):
        low, high = bounds[0, k], bounds[1, k]
        room = high - origin[k] if direction[k] > 0 else origin[k] - low
        gain = abs(direction[k]) * units[k]
        if room > 0 and gain > 0:
            gains[k] = gain
            limits[k] = room / units[k]
    return gains, limits
