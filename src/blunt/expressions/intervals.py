"""Interval arithmetic (Moore, "Interval Analysis", 1966) on floats that may be NULL.

An interval has to contain the floats that evaluation gives, and not the exact real results. So an
operation that is correctly rounded and monotone needs no outward rounding.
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
    """The numbers from `low` to `high`, and perhaps NULL, for each of many boxes.

    Both ends are NaN where the interval has no number, so that arithmetic on the ends keeps it
    empty. NULL stands for any NaN result, including one from outside a function's domain.
    """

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
        """The interval where the condition holds. Elsewhere it is empty, without even NULL."""
        return Interval(
            low=np.where(condition, self.low, np.nan),
            high=np.where(condition, self.high, np.nan),
            may_be_null=self.may_be_null & condition,
        )

    def with_null(self, may_be_null: Values) -> "Interval":
        """The same numbers, with `may_be_null` replaced."""
        return self._replace(may_be_null=may_be_null)


def point(value: Values) -> Interval:
    """The interval that holds only this value. NaN gives one that holds only NULL."""
    return Interval(low=value, high=value, may_be_null=np.isnan(value))


def union(*parts: Interval) -> Interval:
    """The smallest interval that contains all the parts."""
    return Interval(
        low=reduce(np.fmin, [part.low for part in parts]),
        high=reduce(np.fmax, [part.high for part in parts]),
        may_be_null=reduce(np.logical_or, [part.may_be_null for part in parts]),
    )


def select(condition: Values, chosen: Interval, other: Interval) -> Interval:
    """`np.where` for intervals."""
    return Interval(
        low=np.where(condition, chosen.low, other.low),
        high=np.where(condition, chosen.high, other.high),
        may_be_null=np.where(condition, chosen.may_be_null, other.may_be_null),
    )


def within(x: Interval, least: float, greatest: float) -> Interval:
    """The part of `x` in a function's domain. The rest of it gives NULL."""
    overlaps = (x.high >= least) & (x.low <= greatest)
    return Interval(
        low=np.where(overlaps, np.maximum(x.low, least), np.nan),
        high=np.where(overlaps, np.minimum(x.high, greatest), np.nan),
        may_be_null=x.may_be_null | (x.low < least) | (x.high > greatest),
    )


def corners(function: Callable[[Values, Values], Values], a: Interval, b: Interval) -> Interval:
    """The range of a function that is monotone in each operand while the other is held.

    Such a function has its extremes at the corners of the box. Corners that give NaN are left out.
    """
    a_ends = [a.low] if a.low is a.high else [a.low, a.high]
    b_ends = [b.low] if b.low is b.high else [b.low, b.high]
    values = [function(x, y) for x in a_ends for y in b_ends]
    return Interval(
        low=reduce(np.fmin, values),
        high=reduce(np.fmax, values),
        may_be_null=a.may_be_null | b.may_be_null,
    )


def padded(result: Interval, is_exact: Values, error: float = LIBRARY_ERROR) -> Interval:
    """The interval, widened by a relative `error` except where `is_exact`.

    A library function that is not correctly rounded may be that far from monotone.
    """
    margin = np.where(is_exact, 0.0, error)
    return Interval(
        low=result.low * (1 - np.copysign(margin, result.low)),
        high=result.high * (1 + np.copysign(margin, result.high)),
        may_be_null=result.may_be_null,
    )


def negated(x: Interval) -> Interval:
    return Interval(low=-x.high, high=-x.low, may_be_null=x.may_be_null)


def magnitude(x: Interval) -> Interval:
    """The range of the absolute value."""
    nearest = np.maximum(np.maximum(x.low, -x.high), 0.0)
    return Interval(low=nearest, high=np.maximum(-x.low, x.high), may_be_null=x.may_be_null)
