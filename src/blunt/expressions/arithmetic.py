"""The operations on numbers, each with its range.

A function whose name ends in `_over` takes the intervals of an operation's operands, and returns an
interval that holds every result.
"""

from collections.abc import Callable

import numpy as np
import scipy

from blunt.expressions.intervals import (
    LIBRARY_ERROR,
    Interval,
    Values,
    corners,
    magnitude,
    negated,
    padded,
    point,
    select,
    union,
    within,
)
from blunt.expressions.tree import Operation

_LARGEST_EXACT_QUOTIENT = 2.0**50  # below this, `np.floor_divide` is trusted to be exact
_ERROR_OF_ERF = 1e-12
_ZERO = point(np.float64(0))
_EVERY_NUMBER = Interval(low=np.float64(-np.inf), high=np.float64(np.inf), may_be_null=np.False_)


def _unsigned_zero(x: Values) -> Values:
    """`x`, with 0.0 in place of -0.0, because an interval cannot tell the two apart."""
    return x + 0.0


def _add_over(a: Interval, b: Interval) -> Interval:
    low = a.low + b.low
    high = a.high + b.high
    # Opposite infinities add up to NaN. If that can happen, the range comes from the other corners.
    cancels = ((a.low == -np.inf) & (b.high == np.inf)) | ((a.high == np.inf) & (b.low == -np.inf))
    may_be_null = a.may_be_null | b.may_be_null | cancels
    if not np.any(cancels):
        return Interval(low=low, high=high, may_be_null=may_be_null)
    return corners(np.add, a, b).with_null(may_be_null)


def _multiply_over(a: Interval, b: Interval) -> Interval:
    result = corners(np.multiply, a, b)
    undefined = (a.has_zero & b.has_infinity) | (b.has_zero & a.has_infinity)
    if not np.any(undefined):
        return result
    # Zero times infinity is NaN, so `corners` left it out. But zero times a finite number is 0.
    hidden = _ZERO.only_where(undefined & ~(a.is_point & b.is_point))
    return union(result, hidden).with_null(result.may_be_null | undefined)


def _divide(a: Values, b: Values) -> Values:
    return a / _unsigned_zero(b)


def _divide_over(a: Interval, b: Interval) -> Interval:
    result = corners(_divide, a, b)
    both_infinite = a.has_infinity & b.has_infinity
    if not np.any(b.has_zero | both_infinite):
        return result
    # A divisor on both sides of zero gives quotients of any size. Infinity over infinity is NaN, so
    # `corners` left it out, but a finite number over infinity is 0.
    crosses_pole = (b.low < 0) & (b.high >= 0) & (magnitude(a).high > 0)
    hides_zero = both_infinite & ~(a.is_point & b.is_point)
    result = union(result, _EVERY_NUMBER.only_where(crosses_pole), _ZERO.only_where(hides_zero))
    return result.with_null(result.may_be_null | (a.has_zero & b.has_zero) | both_infinite)


def _remainder_over(a: Interval, b: Interval) -> Interval:
    dividend = magnitude(a)
    divisor = magnitude(b)
    # The remainder is monotone for as long as the whole quotient stays the same.
    quotient = np.floor_divide(dividend.low, divisor.high)
    has_one_quotient = quotient == np.floor_divide(dividend.high, divisor.low)
    has_one_quotient = has_one_quotient & (quotient < _LARGEST_EXACT_QUOTIENT)
    is_monotone = has_one_quotient | (a.is_point & b.is_point)
    # Otherwise its size is between 0 and the smaller operand's. `np.minimum` keeps a NaN end.
    largest = np.minimum(dividend.high, divisor.high)
    size = Interval(
        low=np.where(is_monotone, np.fmod(dividend.low, divisor.high), np.minimum(largest, 0.0)),
        high=np.where(is_monotone, np.fmod(dividend.high, divisor.low), largest),
        may_be_null=np.False_,
    )
    # The remainder has the sign of the dividend.
    result = union(size.only_where(a.high >= 0), negated(size).only_where(a.low < 0))
    return result.with_null(a.may_be_null | b.may_be_null | b.has_zero | a.has_infinity)


def _power(base: Values, exponent: Values) -> Values:
    # The last digits of `np.power` depend on the arrays' shapes, so `np.float_power` is used.
    result = np.float_power(_unsigned_zero(base), exponent)
    has_no_root = (base < 0) & (exponent % 1 != 0)
    return np.where(np.isnan(base) | np.isnan(exponent) | has_no_root, np.nan, result)


def _power_over(base: Interval, exponent: Interval) -> Interval:
    result = corners(_power, within(base, 0, np.inf), exponent)
    may_be_null = base.may_be_null | exponent.may_be_null
    is_negative = base.low < 0
    if np.any(is_negative):
        # A negative base needs a whole exponent. An even one gives |base|**exponent, and an odd
        # one gives minus that.
        size = corners(_power, within(negated(base), 0, np.inf), exponent)
        has_whole = is_negative & (np.ceil(exponent.low) <= exponent.high)
        may_be_even = has_whole & (~exponent.is_point | (exponent.low % 2 == 0))
        may_be_odd = has_whole & (~exponent.is_point | (exponent.low % 2 == 1))
        result = union(result, size.only_where(may_be_even), negated(size).only_where(may_be_odd))
        is_whole = exponent.is_point & (exponent.low % 1 == 0)
        may_be_null = may_be_null | (is_negative & ~is_whole)
    return padded(result, base.is_point & exponent.is_point).with_null(may_be_null)


def _angle(y: Values, x: Values) -> Values:
    return np.arctan2(_unsigned_zero(y), _unsigned_zero(x))


def _angle_over(y: Interval, x: Interval) -> Interval:
    result = corners(_angle, y, x)
    # The angle jumps from -pi to pi across the negative x axis.
    crosses_cut = (y.low < 0) & (y.high >= 0) & (x.low < 0)
    full_turn = Interval(low=-np.pi, high=np.pi, may_be_null=result.may_be_null)
    return padded(select(crosses_cut, full_turn, result), y.is_point & x.is_point)


def _monotone(
    function: Callable[[Values], Values],
    *,
    domain: tuple[float, float] | None = None,
    error: float = 0.0,
) -> Operation:
    """The operation of a monotone function, whose range lies between its values at the two ends.

    `domain` has the least and greatest argument for which it is defined. `error` is how far
    rounding may take the function from being monotone, relative to its value.
    """

    def over(x: Interval) -> Interval:
        if domain is not None:
            x = within(x, *domain)
        first = function(x.low)
        last = function(x.high)
        result = Interval(
            low=np.minimum(first, last), high=np.maximum(first, last), may_be_null=x.may_be_null
        )
        return padded(result, x.is_point, error) if error else result

    return Operation(function, over)


def _may_reach(x: Interval, phase: float, period: float) -> Values:
    """Whether `x` is more than a point, and may hold `phase` plus a multiple of `period`."""
    slack = LIBRARY_ERROR * (1 + magnitude(x).high)
    first = np.ceil((x.low - phase) / period - slack)
    return ~x.is_point & ((first <= (x.high - phase) / period + slack) | x.has_infinity)


def _wave(function: Callable[[Values], Values], peak: float) -> Operation:
    """The operation of sine or cosine, which is 1 at `peak` and -1 half a period later."""
    ends = _monotone(function, error=LIBRARY_ERROR)

    def over(x: Interval) -> Interval:
        result = ends.over(x)
        has_trough = _may_reach(x, peak + np.pi, 2 * np.pi)
        has_peak = _may_reach(x, peak, 2 * np.pi)
        return Interval(
            low=np.where(has_trough, -1.0, np.maximum(result.low, -1.0)),
            high=np.where(has_peak, 1.0, np.minimum(result.high, 1.0)),
            may_be_null=x.may_be_null | x.has_infinity,
        )

    return Operation(function, over)


def _tangent_over(x: Interval) -> Interval:
    between_poles = _monotone(np.tan, error=LIBRARY_ERROR).over(x)
    result = select(_may_reach(x, np.pi / 2, np.pi), _EVERY_NUMBER, between_poles)
    return result.with_null(x.may_be_null | x.has_infinity)


def _bitwise(function: Callable[[Values, Values], Values]) -> Operation:
    """An operation on two 64-bit integers. Operands that do not fit give NULL.

    Its range is exact at a point. Elsewhere it only uses that the result has no more binary digits
    than the operands.
    """

    def at(a: Values, b: Values) -> Values:
        fits = (np.abs(a) < 2.0**63) & (np.abs(b) < 2.0**63)
        result = function(np.asarray(a).astype(np.int64), np.asarray(b).astype(np.int64))
        return np.where(fits, np.asarray(result, dtype=np.float64), np.nan)

    def over(a: Interval, b: Interval) -> Interval:
        largest = np.maximum(magnitude(a).high, magnitude(b).high)
        high = 2 * largest + 2
        low = np.where((a.low >= 0) & (b.low >= 0), 0.0, -high)
        rough = Interval(low=low, high=high, may_be_null=largest >= 2.0**63)
        result = select(a.is_point & b.is_point, point(at(a.low, b.low)), rough)
        return result.with_null(result.may_be_null | a.may_be_null | b.may_be_null)

    return Operation(at, over)


def _count_bits(x: Values, width: Values) -> Values:
    """The number of ones in `x`, written in two's complement with `width` digits."""
    return np.where(x >= 0, np.bitwise_count(x), width - np.bitwise_count(~x))


def _to_float32(x: Values) -> Values:
    return x.astype(np.float32).astype(np.float64)


ADD = Operation(np.add, _add_over)
SUBTRACT = Operation(np.subtract, lambda a, b: _add_over(a, negated(b)))
MULTIPLY = Operation(np.multiply, _multiply_over)
DIVIDE = Operation(_divide, _divide_over)
REMAINDER = Operation(np.fmod, _remainder_over)
POWER = Operation(_power, _power_over)
NEGATE = Operation(np.negative, negated)
ABS = Operation(np.abs, magnitude)

SIGN = _monotone(np.sign)
FLOOR = _monotone(np.floor)
CEIL = _monotone(np.ceil)
TRUNC = _monotone(np.trunc)
ROUND = _monotone(np.rint)
FLOAT32 = _monotone(_to_float32)

SQRT = _monotone(np.sqrt, domain=(0, np.inf))
CBRT = _monotone(np.cbrt, error=LIBRARY_ERROR)
EXP = _monotone(np.exp, error=LIBRARY_ERROR)
LN = _monotone(np.log, domain=(0, np.inf), error=LIBRARY_ERROR)
LOG2 = _monotone(np.log2, domain=(0, np.inf), error=LIBRARY_ERROR)
LOG10 = _monotone(np.log10, domain=(0, np.inf), error=LIBRARY_ERROR)
LOG1P = _monotone(np.log1p, domain=(-1, np.inf), error=LIBRARY_ERROR)
# SciPy loads `special` when it is first used.
ERF = _monotone(lambda x: scipy.special.erf(x), error=_ERROR_OF_ERF)
ERFC = _monotone(lambda x: scipy.special.erfc(x), error=_ERROR_OF_ERF)

SIN = _wave(np.sin, peak=np.pi / 2)
COS = _wave(np.cos, peak=0.0)
TAN = Operation(np.tan, _tangent_over)
ASIN = _monotone(np.arcsin, domain=(-1, 1), error=LIBRARY_ERROR)
ACOS = _monotone(np.arccos, domain=(-1, 1), error=LIBRARY_ERROR)
ATAN = _monotone(np.arctan, error=LIBRARY_ERROR)
ATAN2 = Operation(_angle, _angle_over)

BIT_AND = _bitwise(np.bitwise_and)
BIT_OR = _bitwise(np.bitwise_or)
BIT_XOR = _bitwise(np.bitwise_xor)
BIT_COUNT = _bitwise(_count_bits)
