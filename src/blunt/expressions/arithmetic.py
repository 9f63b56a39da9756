"""The operations on numbers, each with its range."""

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

_LARGEST_EXACT_QUOTIENT = 2.0**50
_ERROR_OF_ERF = 1e-12
_ZERO = point(np.float64(0))
_EVERY_NUMBER = Interval(np.float64(-np.inf), np.float64(np.inf), np.False_)


def _unsigned_zero(x: Values) -> Values:
    """An interval cannot tell -0.0 from 0.0, so no result may depend on the difference."""
    return x + 0.0


def _add_over(a: Interval, b: Interval) -> Interval:
    low = a.low + b.low
    high = a.high + b.high
    # Only the sum of opposite infinities is NaN. Then the other end is the only value.
    cancels = ((a.low == -np.inf) & (b.high == np.inf)) | ((a.high == np.inf) & (b.low == -np.inf))
    may_be_null = a.may_be_null | b.may_be_null | cancels
    if not np.any(cancels):
        return Interval(low, high, may_be_null)
    return corners(np.add, a, b).with_null(may_be_null)


def _multiply_over(a: Interval, b: Interval) -> Interval:
    result = corners(np.multiply, a, b)
    undefined = (a.has_zero & b.has_infinity) | (b.has_zero & a.has_infinity)
    if not np.any(undefined):
        return result
    # A corner of zero times infinity hides the products of zero and a finite number.
    hidden = _ZERO.only_where(undefined & ~(a.is_point & b.is_point))
    return union(result, hidden).with_null(result.may_be_null | undefined)


def _divide(a: Values, b: Values) -> Values:
    return a / _unsigned_zero(b)


def _divide_over(a: Interval, b: Interval) -> Interval:
    result = corners(_divide, a, b)
    both_infinite = a.has_infinity & b.has_infinity
    if not np.any(b.has_zero | both_infinite):
        return result
    crosses_pole = (b.low < 0) & (b.high >= 0) & (magnitude(a).high > 0)
    hides_zero = both_infinite & ~(a.is_point & b.is_point)
    result = union(result, _EVERY_NUMBER.only_where(crosses_pole), _ZERO.only_where(hides_zero))
    return result.with_null(result.may_be_null | (a.has_zero & b.has_zero) | both_infinite)


def _remainder_over(a: Interval, b: Interval) -> Interval:
    dividend = magnitude(a)
    divisor = magnitude(b)
    # The remainder is monotone for as long as the whole quotient stays the same.
    quotient = np.floor_divide(dividend.low, divisor.high)
    is_monotone = quotient == np.floor_divide(dividend.high, divisor.low)
    is_monotone = (is_monotone & (quotient < _LARGEST_EXACT_QUOTIENT)) | (a.is_point & b.is_point)
    largest = np.minimum(dividend.high, divisor.high)
    size = Interval(
        np.where(is_monotone, np.fmod(dividend.low, divisor.high), np.minimum(largest, 0.0)),
        np.where(is_monotone, np.fmod(dividend.high, divisor.low), largest),
        np.False_,
    )
    result = union(size.only_where(a.high >= 0), negated(size).only_where(a.low < 0))
    return result.with_null(a.may_be_null | b.may_be_null | b.has_zero | a.has_infinity)


def _power(base: Values, exponent: Values) -> Values:
    # `np.power` takes short cuts that depend on the arrays' shapes, and so do its last digits.
    result = np.float_power(_unsigned_zero(base), exponent)
    has_no_root = (base < 0) & (exponent % 1 != 0)
    return np.where(np.isnan(base) | np.isnan(exponent) | has_no_root, np.nan, result)


def _power_over(base: Interval, exponent: Interval) -> Interval:
    result = corners(_power, within(base, 0, np.inf), exponent)
    may_be_null = base.may_be_null | exponent.may_be_null
    is_negative = base.low < 0
    if np.any(is_negative):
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
    crosses_cut = (y.low < 0) & (y.high >= 0) & (x.low < 0)
    full_turn = Interval(-np.pi, np.pi, result.may_be_null)
    return padded(select(crosses_cut, full_turn, result), y.is_point & x.is_point)


def _monotone(
    function: Callable[[Values], Values],
    *,
    domain: tuple[float, float] | None = None,
    error: float = 0.0,
) -> Operation:
    """`error` is how far rounding may take the function from being monotone."""

    def over(x: Interval) -> Interval:
        if domain is not None:
            x = within(x, *domain)
        first = function(x.low)
        last = function(x.high)
        result = Interval(np.minimum(first, last), np.maximum(first, last), x.may_be_null)
        return padded(result, x.is_point, error) if error else result

    return Operation(function, over)


def _may_reach(x: Interval, phase: float, period: float) -> Values:
    """Whether `x` may hold the phase plus a multiple of the period."""
    slack = LIBRARY_ERROR * (1 + magnitude(x).high)
    first = np.ceil((x.low - phase) / period - slack)
    return ~x.is_point & ((first <= (x.high - phase) / period + slack) | x.has_infinity)


def _wave(function: Callable[[Values], Values], peak: float) -> Operation:
    ends = _monotone(function, error=LIBRARY_ERROR)

    def over(x: Interval) -> Interval:
        result = ends.over(x)
        return Interval(
            np.where(_may_reach(x, peak + np.pi, 2 * np.pi), -1.0, np.maximum(result.low, -1.0)),
            np.where(_may_reach(x, peak, 2 * np.pi), 1.0, np.minimum(result.high, 1.0)),
            x.may_be_null | x.has_infinity,
        )

    return Operation(function, over)


def _tangent_over(x: Interval) -> Interval:
    between_poles = _monotone(np.tan, error=LIBRARY_ERROR).over(x)
    result = select(_may_reach(x, np.pi / 2, np.pi), _EVERY_NUMBER, between_poles)
    return result.with_null(x.may_be_null | x.has_infinity)


def _bitwise(function: Callable[[Values, Values], Values]) -> Operation:
    """An operation on two 64-bit integers, whose result has no more digits than they have."""

    def at(a: Values, b: Values) -> Values:
        fits = (np.abs(a) < 2.0**63) & (np.abs(b) < 2.0**63)
        result = function(np.asarray(a).astype(np.int64), np.asarray(b).astype(np.int64))
        return np.where(fits, np.asarray(result, dtype=np.float64), np.nan)

    def over(a: Interval, b: Interval) -> Interval:
        largest = np.maximum(magnitude(a).high, magnitude(b).high)
        high = 2 * largest + 2
        low = np.where((a.low >= 0) & (b.low >= 0), 0.0, -high)
        rough = Interval(low, high, largest >= 2.0**63)
        result = select(a.is_point & b.is_point, point(at(a.low, b.low)), rough)
        return result.with_null(result.may_be_null | a.may_be_null | b.may_be_null)

    return Operation(at, over)


def _count_bits(x: Values, width: Values) -> Values:
    """The ones in a two's complement of this many digits."""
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
