"""Rounds values to those that a column's type can hold.

A type is given by its `precision`, which is its machine epsilon, or 0 for an integer type.
"""

import math

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices

FLOAT64 = 2.0**-52
FLOAT32 = 2.0**-23
FLOAT16 = 2.0**-10
_FLOAT16_MAX = 65504.0


@jit
def round_up(value: float, precision: float) -> float:
    """The least value of the type that is not below this one."""
    if precision <= FLOAT64 or np.isnan(value):
        return value
    if precision == FLOAT32:
        near = np.float32(value)
        return float(np.nextafter(near, np.float32(np.inf)) if near < value else near)
    # The type is float16, or bfloat16, which has float32's exponents. Below its least normal
    # number, a type's values are evenly spaced.
    least_exponent = -14 if precision == FLOAT16 else -126
    exponent = max(math.frexp(value)[1] - 1, least_exponent)
    spacing = math.ldexp(precision, exponent)
    largest = _FLOAT16_MAX if precision == FLOAT16 else np.inf
    return float(min(max(np.ceil(value / spacing) * spacing, -largest), largest))


@jit
def round_towards(points: Floats, rows: Indices, moved: Floats, precision: Floats) -> None:
    """Round each cell of `moved` to its type in place, towards its value in `points[rows]`."""
    for p in range(len(rows)):
        origin = points[rows[p]]
        row = moved[p]
        for k in range(len(row)):
            if row[k] < origin[k]:
                row[k] = min(round_up(row[k], precision[k]), origin[k])
            elif row[k] != origin[k]:  # above its origin, or one of the two is missing
                below = -round_up(-row[k], precision[k])
                row[k] = origin[k] if below < origin[k] else below


def ceil_in_type(values: Floats, precision: object, whole: object) -> Floats:
    """Round each value up to one that its type holds, and to a whole number if `whole`."""
    flat = np.where(np.asarray(whole), np.ceil(values), values).ravel()
    precisions = np.broadcast_to(np.asarray(precision, dtype=np.float64), values.shape).flatten()
    return _round_all_up(flat, precisions).reshape(values.shape)


def floor_in_type(values: Floats, precision: object, whole: object) -> Floats:
    """Round each value down to one that its type holds, and to a whole number if `whole`."""
    return 0.0 - ceil_in_type(-values, precision, whole)  # plain negation could give -0.0


@jit
def _round_all_up(values: Floats, precision: Floats) -> Floats:
    for k in range(len(values)):
        values[k] = round_up(values[k], precision[k])
    return values
