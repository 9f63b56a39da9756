"""Compiled steps that the norms share."""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices
from blunt.budgets.norms import ROUNDING


@jit
def scaled_sizes(origin: Floats, row: Floats, inverse_scale: Floats, sizes: Floats) -> None:
    """How far each cell has moved, in its unit. A missing cell has not."""
    for k in range(len(row)):
        size = abs(row[k] - origin[k]) * inverse_scale[k]
        sizes[k] = size if size == size else 0.0


@jit
def all_scaled_sizes(points: Floats, rows: Indices, moved: Floats, inverse_scale: Floats) -> Floats:
    sizes = np.empty(moved.shape)
    for p in range(len(rows)):
        scaled_sizes(points[rows[p]], moved[p], inverse_scale, sizes[p])
    return sizes


@jit
def step_towards(start: float, target: float, distance: float) -> float:
    """Go at most `distance` from start towards target, rounding back rather than too far."""
    if not abs(target - start) > distance:
        return target
    end = min(start + distance, target) if target > start else max(start - distance, target)
    return float(np.nextafter(end, start)) if abs(end - start) > distance * ROUNDING else end


@jit
def shrink(origin: Floats, row: Floats, factor: float) -> None:
    for k in range(len(row)):
        row[k] = step_towards(origin[k], row[k], abs(row[k] - origin[k]) * factor)


@jit
def pulls_and_limits(origin: Floats, along: Floats, units: Floats, bounds: Floats) -> Floats:
    """For each cell, the gain for each unit moved, and how many units its bounds allow."""
    found = np.zeros((2, len(units)))
    for k in range(len(units)):
        space = bounds[1, k] - origin[k] if along[k] > 0 else origin[k] - bounds[0, k]
        if space > 0 and abs(along[k]) * units[k] > 0:
            found[0, k], found[1, k] = abs(along[k]) * units[k], space / units[k]
    return found
