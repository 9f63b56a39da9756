"""Interval arithmetic (Moore, "Interval Analysis", 1966) on floats that may be NULL.

The bounds hold the floats that evaluation gives, not the real numbers that those stand for. So
an operation that is correctly rounded and monotone needs no outward rounding.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

# An array with an entry for each point or box, or one entry that stands for all of them.
Values = Any

# More than the relative error of NumPy's logarithms, powers and trigonometric functions.
LIBRARY_ERROR = 8 * float(np.finfo(np.float64).eps)


class Interval(NamedTuple):
    """Both ends are NaN where there is no number. Arithmetic passes that on unaided."""

    low: Values
    high: Values
    may_be_null: Values

    @property
    def has_number(self) -> Values:
        return self.low <= self.high

    @property
    def is_point(self) -> Values:
        return self.low == self.high

    @property
    def has_zero(self) -> Values:
        return (self.low <= 0) & (self.high >= 0)

    @property
    def has_infinity(self) -> Values:
        return np.isinf(self.low) | np.isinf(self.high)

    def only_where(self, condition: Values) -> "Interval":
        return Interval(
            np.where(condition, self.low, np.nan),
            np.where(condition, self.high, np.nan),
            self.may_be_null & condition,
        )

    def with_null(self, may_be_null: Values) -> "Interval":
        return self._replace(may_be_null=may_be_null)


def point(value: Values) -> Interval:
    return Interval(value, value, np.isnan(value))


def union(*parts: Interval) -> Interval:
    return Interval(
        reduce(np.fmin, [part.low for part in parts]),
        reduce(np.fmax, [part.high for part in parts]),
        reduce(np.logical_or, [part.may_be_null for part in parts]),
    )


def select(condition: Values, chosen: Interval, other: Interval) -> Interval:
    return Interval(
        np.where(condition, chosen.low, other.low),
        np.where(condition, chosen.high, other.high),
        np.where(condition, chosen.may_be_null, other.may_be_null),
    )


def within(x: Interval, least: float, greatest: float) -> Interval:
    """The part of `x` in a function's domain. The rest of it gives NULL."""
    overlaps = (x.high >= least) & (x.low <= greatest)
    return Interval(
        np.where(overlaps, np.maximum(x.low, least), np.nan),
        np.where(overlaps, np.minimum(x.high, greatest), np.nan),
        x.may_be_null | (x.low < least) | (x.high > greatest),
    )


def corners(function: Callable[[Values, Values], Values], a: Interval, b: Interval) -> Interval:
    """The range of a function that is monotone in each operand while the other is held."""
    a_ends = [a.low] if a.low is a.high else [a.low, a.high]
    b_ends = [b.low] if b.low is b.high else [b.low, b.high]
    values = [function(x, y) for x in a_ends for y in b_ends]
    return Interval(reduce(np.fmin, values), reduce(np.fmax, values), a.may_be_null | b.may_be_null)


def padded(result: Interval, is_exact: Values, error: float = LIBRARY_ERROR) -> Interval:
    """Allow for a function whose rounding may break its monotony by a relative `error`."""
    margin = np.where(is_exact, 0.0, error)
    return Interval(
        result.low * (1 - np.copysign(margin, result.low)),
        result.high * (1 + np.copysign(margin, result.high)),
        result.may_be_null,
    )


def negated(x: Interval) -> Interval:
    return Interval(-x.high, -x.low, x.may_be_null)


def magnitude(x: Interval) -> Interval:
    nearest = np.maximum(np.maximum(x.low, -x.high), 0.0)
    return Interval(nearest, np.maximum(-x.low, x.high), x.may_be_null)
