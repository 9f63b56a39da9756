"""Formulas, which give numbers, and rules, which hold or fail."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from blunt._types import Flags, Floats
from blunt.expressions import logic
from blunt.expressions.intervals import Interval, Values
from blunt.expressions.leaves import Levels, Ranges, Reader
from blunt.expressions.tree import NULL, Cell, Kind, Leaf, Operation, String, Unreadable, Walk

_BATCH = 16_384  # points or boxes at a time, so that a step's arrays stay in the cache
_QUOTED_LENGTH = 120


class _Traced(NamedTuple):
    """A node's values, and where a NaN among them is SQL's NULL."""

    value: Values
    is_null: Values  # any other NaN came from outside a function's domain


class _Expression:
    """SQL over the columns of one row.

    Points are float64, as (points, columns), with NaN for NULL and a text cell as its level's code.

    Args:
        text: The SQL.
        names: The columns' names, or None if they have only numbers.
        width: The number of columns.
        levels: For each text column, the value of each code.
        title: What an error calls the expression, such as "the formula of column 'ratio'".
    """

    _TITLE: ClassVar[str]
    _KIND: ClassVar[Kind]

    def __init__(
        self,
        text: str,
        names: Sequence[Any] | None,
        width: int,
        levels: Levels | None = None,
        title: str | None = None,
    ) -> None:
        from blunt.expressions.translate import translate  # sqlglot is slow to import

        title = title or self._TITLE
        shown = text if len(text) <= _QUOTED_LENGTH else text[:_QUOTED_LENGTH] + "..."
        self.text = text
        try:
            root = translate(text, self._KIND, names, width, levels or {}, f"{title}, {shown!r}")
        except Unreadable as problem:
            raise ValueError(f"{title}, {shown!r}, {problem}") from None
        self._walk = Walk(root)
        contents = [node.content for node in self._walk.nodes]
        self._leaves = [each for each in contents if not isinstance(each, Operation)]
        self.columns = sorted({leaf.column for leaf in self._leaves if isinstance(leaf, Cell)})
        if not self.columns:
            raise ValueError(
                f'{title}, {shown!r}, reads no column; quote a name that is a number, as "3"'
            )
        self._use_levels(levels or {})
        self._arguments = (text, names, width, self._levels, title)

    def _use_levels(self, levels: Levels) -> None:
        self._levels = {k: list(levels[k]) for k in self.columns if k in levels}
        self._reader = Reader(self._leaves, self._levels)

    @property
    def strings(self) -> list[str]:
        """The string literals in the SQL."""
        return [leaf.value for leaf in self._leaves if isinstance(leaf, String)]

    def with_levels(self, levels: Levels) -> Self:
        """The same expression, for text columns that have gained levels since it was parsed."""
        if not self._levels:
            return self
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._use_levels({**self._levels, **levels})
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the text, so that a pickle does not depend on the tree's layout."""
        return type(self), self._arguments, self._levels

    def __setstate__(self, levels: Levels) -> None:
        self._use_levels(levels)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.text!r})"

    def _at(self, points: Floats) -> Floats:
        """The value at each point, as (points,)."""
        values = np.empty(len(points))
        for batch in _batches(len(points)):
            values[batch] = self._walk(
                partial(self._reader.at, points[batch]),
                lambda operation, operands: operation.at(*operands),
            )
        return values

    def _over(self, box: Ranges) -> Iterator[tuple[slice, Interval]]:
        """Yield each batch of the boxes, with an interval that holds its values."""
        for batch in _batches(len(box.low)):
            part = Ranges(
                low=box.low[batch], high=box.high[batch], may_be_missing=box.may_be_missing[batch]
            )
            interval = self._walk(
                partial(self._reader.over, part),
                lambda operation, operands: operation.over(*operands),
            )
            yield batch, interval


class Formula(_Expression):
    """The value of a derived column. `columns` has the positions that it reads."""

    _TITLE = "the formula"
    _KIND = Kind.NUMBER

    def __call__(self, points: Floats) -> Floats:
        """The value at each point. It is NaN for NULL, and outside a function's domain."""
        return self._at(points)

    def over(self, box: Ranges) -> Ranges:
        """For each box, a range that holds every value of the formula in that box.

        `box` has the shape (boxes, columns), and the result (boxes,). The range is exact for a box
        that is one point. `may_be_missing` covers every NaN, whether it is NULL or not.
        """
        count = len(box.low)
        result = Ranges(
            low=np.empty(count), high=np.empty(count), may_be_missing=np.empty(count, dtype=bool)
        )
        for batch, interval in self._over(box):
            # An interval with no number has NaN ends, whereas `Ranges` has inf and -inf.
            result.low[batch] = np.fmin(interval.low, np.inf)
            result.high[batch] = np.fmax(interval.high, -np.inf)
            result.may_be_missing[batch] = interval.may_be_null
        return result

    @property
    def makes_null(self) -> bool:
        """Whether the formula has a NULL or a NULLIF, so it may give NULL from complete cells."""
        return any(node is NULL or node.content is logic.NULLIF for node in self._walk.nodes)

    def leaves_domain(self, points: Floats) -> Flags:
        """At which points the value is NaN as `SQRT(-1)` or `0 / 0` is, and not as a NULL."""

        def read(leaf: Leaf) -> _Traced:
            value = self._reader.at(points, leaf)
            return _Traced(value, np.isnan(value))

        def apply(operation: Operation, operands: list[_Traced]) -> _Traced:
            values = [operand.value for operand in operands]
            nulls = [operand.is_null for operand in operands]
            value = operation.at(*values)
            return _Traced(value, np.isnan(value) & operation.is_null(values, nulls))

        result = self._walk(read, apply)
        return np.asarray(np.isnan(result.value) & ~result.is_null)


class Rule(_Expression):
    """A condition that rows must keep. As with SQL's CHECK, NULL passes."""

    _TITLE = "the rule"
    _KIND = Kind.CONDITION

    def holds(self, points: Floats) -> Flags:
        """Whether each point keeps the rule."""
        return np.asarray(self._at(points) != 0)

    def over(self, box: Ranges) -> tuple[Flags, Flags]:
        """For each box, whether the rule may hold somewhere in it, and whether it may fail.

        `box` has the shape (boxes, columns). Exactly one of the two is true for a box that is one
        point.
        """
        may_hold = np.empty(len(box.low), dtype=bool)
        may_fail = np.empty(len(box.low), dtype=bool)
        for batch, interval in self._over(box):
            may_hold[batch] = (interval.high == 1) | interval.may_be_null
            may_fail[batch] = interval.low == 0
        return may_hold, may_fail


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH) for start in range(0, count, _BATCH))
