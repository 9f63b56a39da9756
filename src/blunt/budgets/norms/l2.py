"""A move's Euclidean length is at most the radius."""

import numpy as np

from blunt._runtime.jit import jit, jit_fastmath
from blunt._types import Floats, Indices
from blunt.budgets.norms import ROUNDING, Limits
from blunt.budgets.norms.common import gains_and_limits, scaled_sizes, shrink

IS_BOX = False
POWER = 2

_TINY = 1e-300  # dividing by anything smaller may overflow


@jit
def lengths(sizes: Floats) -> Floats:
    found = np.empty(len(sizes))
    for p in range(len(sizes)):
        found[p] = length_between(sizes[p], 0.0, np.inf)
    return found


def project(budget: Limits, rows: Indices, moved: Floats) -> None:
    _project(budget.points, rows, moved, 1 / budget.units, budget.radius)


def maximise(budget: Limits, rows: Indices, direction: Floats) -> Floats:
    units = np.where(budget.moving, budget.units, 0.0)
    is_bounded = bool(np.isfinite(budget.bounds).any())
    return _maximise(
        budget.points, rows, direction, units, budget.bounds, is_bounded, budget.radius
    )


@jit
def _project(
    points: Floats, rows: Indices, moved: Floats, inverse_scale: Floats, radius: float
) -> None:
    sizes = np.empty(len(inverse_scale))
    for p in range(len(rows)):
        scaled_sizes(points[rows[p]], moved[p], inverse_scale, sizes)
        length = length_between(sizes, 0.0, np.inf)
        if length > radius * ROUNDING:
            shrink(points[rows[p]], moved[p], radius / length)


@jit
def _maximise(
    points: Floats,
    rows: Indices,
    direction: Floats,
    units: Floats,
    bounds: Floats,
    is_bounded: bool,
    radius: float,
) -> Floats:
    """Move each row by the radius along its direction, sharing out what bounds leave unused."""
    moved = np.empty(direction.shape)
    step = np.empty(len(units))
    for p in range(len(rows)):
        origin = points[rows[p]]
        along = direction[p]
        if is_bounded:
            gains, limits = gains_and_limits(origin, along, units, bounds)
            _water_fill(gains, limits, radius, step)
            factor = 1.0
        else:
            for k in range(len(units)):
                step[k] = 0.0 if np.isnan(origin[k]) else abs(along[k]) * units[k]
            length = length_between(step, 0.0, np.inf)
            factor = radius / length if length > _TINY else 0.0
        for k in range(len(units)):
            moved[p, k] = origin[k] + np.copysign(step[k], along[k]) * factor * units[k]
    return moved


@jit
def _water_fill(gains: Floats, limits: Floats, radius: float, step: Floats) -> None:
    """Set step = min(factor·gains, limits), with the factor that makes it as long as the radius.

    Each round gives the length that the cells at their limits leave over to the other cells. The
    rounds end when no further cell reaches its limit.
    """
    largest_gain = _TINY
    for gain in gains:
        largest_gain = max(largest_gain, gain)
    factor = 0.0
    previous_at_limit = -1
    while True:
        at_limit = 0
        spent = 0.0  # the sum of the squared steps of the cells at their limits
        open_squares = 0.0  # the sum of the squared gains of the other cells
        for k in range(len(gains)):
            gain = gains[k] / largest_gain
            step[k] = min(factor * gain, limits[k])
            if step[k] == limits[k]:
                at_limit += 1
                spent += limits[k] ** 2
            else:
                open_squares += gain * gain
        if at_limit <= previous_at_limit or open_squares == 0:
            return
        factor = np.sqrt(max(radius * radius - spent, 0.0) / open_squares)
        previous_at_limit = at_limit


@jit
def length_between(sizes: Floats, low: float, high: float) -> float:
    """The Euclidean length of `clip(sizes, low, high) - low`, safe from underflow."""
    squares, plain_sum = _squares_between(sizes, low, high)
    if squares > 1e-280 or plain_sum == 0:
        return float(np.sqrt(squares))
    # Squares this small underflow, and rows that differ must never seem to meet.
    total = 0.0
    for size in sizes:
        total += (max(min(size, high) - low, 0.0) / plain_sum) ** 2
    return float(plain_sum * np.sqrt(total))


@jit_fastmath
def _squares_between(sizes: Floats, low: float, high: float) -> tuple[float, float]:
    """The sum of the squares of `clip(sizes, low, high) - low`, and the plain sum."""
    squares = 0.0
    total = 0.0
    for k in range(len(sizes)):
        part = max(min(sizes[k], high) - low, 0.0)
        squares += part * part
        total += part
    return squares, total
