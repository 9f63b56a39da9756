"""A move's Euclidean length is at most the radius."""

import numpy as np

from blunt._runtime.jit import jit, jit_fastmath
from blunt._types import Floats, Indices
from blunt.budgets.norms import ROUNDING, Limits
from blunt.budgets.norms.common import pulls_and_limits, scaled_sizes, shrink

IS_BOX, POWER = False, 2


@jit
def lengths(sizes: Floats) -> Floats:
    return np.array([length_between(row, 0.0, np.inf) for row in sizes])


def project(budget: Limits, rows: Indices, moved: Floats) -> None:
    _project(budget.points, rows, moved, 1 / budget.units, budget.radius)


def maximise(budget: Limits, rows: Indices, direction: Floats) -> Floats:
    units, is_bounded = budget.units * budget.share, bool(np.isfinite(budget.bounds).any())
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
    moved, step = np.empty(direction.shape), np.empty(len(units))
    for p in range(len(rows)):
        origin, along, factor = points[rows[p]], direction[p], 1.0
        if is_bounded:
            pull, limit = pulls_and_limits(origin, along, units, bounds)
            _water_fill(pull, limit, radius, step)
        else:
            for k in range(len(units)):
                step[k] = abs(along[k]) * units[k] if origin[k] == origin[k] else 0.0
            length = length_between(step, 0.0, np.inf)
            factor = radius / length if length > 1e-300 else 0.0
        for k in range(len(units)):
            moved[p, k] = origin[k] + np.copysign(step[k], along[k]) * factor * units[k]
    return moved


@jit
def _water_fill(pull: Floats, limit: Floats, radius: float, step: Floats) -> None:
    """step = min(factor·pull, limit), with the factor that makes it as long as the radius."""
    factor, strongest, stopped_before = 0.0, max(pull.max(), 1e-300), -1
    while True:
        spent, squares, stopped = 0.0, 0.0, 0
        for k in range(len(pull)):
            share = pull[k] / strongest
            step[k] = min(factor * share, limit[k])
            if step[k] == limit[k]:
                spent, stopped = spent + limit[k] ** 2, stopped + 1
            else:
                squares += share * share
        if stopped <= stopped_before or squares == 0:
            return
        factor, stopped_before = np.sqrt(max(radius * radius - spent, 0.0) / squares), stopped


@jit
def length_between(sizes: Floats, low: float, high: float) -> float:
    """The Euclidean length of what lies between `low` and `high` in each entry."""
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
    squares, total = 0.0, 0.0
    for k in range(len(sizes)):
        part = max(min(sizes[k], high) - low, 0.0)
        squares += part * part
        total += part
    return squares, total
