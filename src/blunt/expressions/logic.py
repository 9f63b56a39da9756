"""Comparisons, SQL's three-valued logic, and the operations that choose among values.

A condition is 1 where it is true, 0 where it is false and NaN where it is NULL.
"""

from collections.abc import Callable

import numpy as np

from blunt.expressions.intervals import Interval, Values, negated, union
from blunt.expressions.tree import Operation


def _outcomes(*, may_be_true: Values, may_be_false: Values, may_be_null: Values) -> Interval:
    return Interval(
        np.where(may_be_false, 0.0, np.where(may_be_true, 1.0, np.nan)),
        np.where(may_be_true, 1.0, np.where(may_be_false, 0.0, np.nan)),
        may_be_null,
    )


def _unless_null(compare: Callable[[Values, Values], Values]) -> Callable[..., Values]:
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
    return Interval(1 - x.high, 1 - x.low, x.may_be_null)


def _and(a: Values, b: Values) -> Values:
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def _and_over(a: Interval, b: Interval) -> Interval:
    a_may_be_true = a.high == 1
    b_may_be_true = b.high == 1
    null_by_a = a.may_be_null & (b_may_be_true | b.may_be_null)
    return _outcomes(
        may_be_true=a_may_be_true & b_may_be_true,
        may_be_false=(a.low == 0) | (b.low == 0),
        may_be_null=null_by_a | (b.may_be_null & a_may_be_true),
    )


def _or(a: Values, b: Values) -> Values:
    return np.where((a == 1) | (b == 1), 1.0, a + b)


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
    of_both = Interval(np.maximum(a.low, b.low), np.maximum(a.high, b.high), np.False_)
    result = union(of_both, a.only_where(b.may_be_null), b.only_where(a.may_be_null))
    return result.with_null(a.may_be_null & b.may_be_null)


def _least_over(a: Interval, b: Interval) -> Interval:
    return negated(_greatest_over(negated(a), negated(b)))


def _nullif_over(a: Interval, b: Interval) -> Interval:
    removed = np.where(b.is_point & ~b.may_be_null, b.low, np.nan)
    rest = Interval(
        np.where(a.low == removed, np.nextafter(a.low, np.inf), a.low),
        np.where(a.high == removed, np.nextafter(a.high, -np.inf), a.high),
        np.False_,
    )
    rest = rest.only_where(~(a.is_point & (a.low == removed)))
    return rest.with_null(a.may_be_null | ((a.low <= b.high) & (b.low <= a.high)))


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
