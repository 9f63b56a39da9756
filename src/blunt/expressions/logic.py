"""Comparisons, SQL's three-valued logic, and the operations that choose among values.

A condition is 1 where it is true, 0 where it is false and NaN where it is NULL. A function whose
name ends in `_over` takes the operands' intervals, and returns one that holds every result.
"""

from collections.abc import Callable

import numpy as np

from blunt.expressions.intervals import Interval, Values, negated, union
from blunt.expressions.tree import Operation


def _outcomes(*, may_be_true: Values, may_be_false: Values, may_be_null: Values) -> Interval:
    """The interval of a condition. Its ends are NaN where it can be neither true nor false."""
    one_if_true = np.where(may_be_true, 1.0, np.nan)
    zero_if_false = np.where(may_be_false, 0.0, np.nan)
    return Interval(
        low=np.where(may_be_false, 0.0, one_if_true),
        high=np.where(may_be_true, 1.0, zero_if_false),
        may_be_null=may_be_null,
    )


def _unless_null(compare: Callable[[Values, Values], Values]) -> Callable[..., Values]:
    """The comparison as a condition, which is NULL where either operand is."""
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b))


def _less_over(a: Interval, b: Interval) -> Interval:
    return _outcomes(
        may_be_true=a.low < b.high,
        may_be_false=a.high >= b.low,
        may_be_null=a.may_be_null | b.may_be_null,
    )


def _equal_over(a: Interval, b: Interval) -> Interval:
    return _outcomes(
        may_be_true=(a.low <= b.high) & (b.low <= a.high),
        may_be_false=(a.low < b.high) | (b.low < a.high),
        may_be_null=a.may_be_null | b.may_be_null,
    )


def _not_over(x: Interval) -> Interval:
    return Interval(low=1 - x.high, high=1 - x.low, may_be_null=x.may_be_null)


def _and(a: Values, b: Values) -> Values:
    return np.where((a == 0) | (b == 0), 0.0, a * b)  # the product is 1, or NaN if either is NULL


def _and_over(a: Interval, b: Interval) -> Interval:
    a_may_be_true = a.high == 1
    b_may_be_true = b.high == 1
    # The result is NULL if one operand is NULL and the other is not false.
    null_by_a = a.may_be_null & (b_may_be_true | b.may_be_null)
    null_by_b = b.may_be_null & a_may_be_true
    return _outcomes(
        may_be_true=a_may_be_true & b_may_be_true,
        may_be_false=(a.low == 0) | (b.low == 0),
        may_be_null=null_by_a | null_by_b,
    )


def _or(a: Values, b: Values) -> Values:
    return np.where((a == 1) | (b == 1), 1.0, a + b)  # the sum is 0, or NaN if either is NULL


def _or_over(a: Interval, b: Interval) -> Interval:
    return _not_over(_and_over(_not_over(a), _not_over(b)))


def _is_null_over(x: Interval) -> Interval:
    return _outcomes(may_be_true=x.may_be_null, may_be_false=x.has_number, may_be_null=np.False_)


def _choose(condition: Values, chosen: Values, other: Values) -> Values:
    return np.where(condition == 1, chosen, other)


def _choose_over(condition: Interval, chosen: Interval, other: Interval) -> Interval:
    may_fall_through = (condition.low == 0) | condition.may_be_null
    return union(chosen.only_where(condition.high == 1), other.only_where(may_fall_through))


def _coalesce_over(a: Interval, b: Interval) -> Interval:
    return union(a.with_null(np.False_), b.only_where(a.may_be_null))


def _greatest_over(a: Interval, b: Interval) -> Interval:
    # GREATEST skips a NULL operand, so it is NULL only if both are.
    of_both = Interval(
        low=np.maximum(a.low, b.low), high=np.maximum(a.high, b.high), may_be_null=np.False_
    )
    result = union(of_both, a.only_where(b.may_be_null), b.only_where(a.may_be_null))
    return result.with_null(a.may_be_null & b.may_be_null)


def _least_over(a: Interval, b: Interval) -> Interval:
    return negated(_greatest_over(negated(a), negated(b)))


def _nullif_over(a: Interval, b: Interval) -> Interval:
    # If b is certain to be one number, that number can be taken off either end of a.
    removed = np.where(b.is_point & ~b.may_be_null, b.low, np.nan)
    rest = Interval(
        low=np.where(a.low == removed, np.nextafter(a.low, np.inf), a.low),
        high=np.where(a.high == removed, np.nextafter(a.high, -np.inf), a.high),
        may_be_null=np.False_,
    )
    rest = rest.only_where(~(a.is_point & (a.low == removed)))
    may_be_equal = (a.low <= b.high) & (b.low <= a.high)
    return rest.with_null(a.may_be_null | may_be_equal)


LESS = Operation(_unless_null(np.less), _less_over)
EQUAL = Operation(_unless_null(np.equal), _equal_over)
IS_NULL = Operation(lambda x: np.where(np.isnan(x), 1.0, 0.0), _is_null_over)
NOT = Operation(lambda x: 1 - x, _not_over)
AND = Operation(_and, _and_over)
OR = Operation(_or, _or_over)

CHOOSE = Operation(
    _choose, _choose_over, is_null=lambda values, nulls: _choose(values[0], nulls[1], nulls[2])
)
COALESCE = Operation(lambda a, b: np.where(np.isnan(a), b, a), _coalesce_over)
GREATEST = Operation(np.fmax, _greatest_over)
LEAST = Operation(np.fmin, _least_over)
NULLIF = Operation(
    lambda a, b: np.where(a == b, np.nan, a),
    _nullif_over,
    is_null=lambda values, nulls: nulls[0] | (values[0] == values[1]),
)
