"""Reads the leaves of a tree: constants, strings and the cells of points or of boxes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from blunt._names import is_missing, spelt_number
from blunt._types import Flags, Floats, Indices
from blunt.expressions.intervals import Interval, Values, point, select
from blunt.expressions.tree import Cell, Constant, Leaf, String

# For each text column, the value of each code. A missing cell's value is None or NaN.
Levels = Mapping[int, Sequence[Any]]

_LARGEST = float(np.finfo(np.float64).max)


class Ranges(NamedTuple):
    """The values that cells may take, as arrays of one shape.

    Where `low > high` there is no number, only NULL. An infinite end means that there is no limit.
    """

    low: Floats
    high: Floats
    may_be_missing: Flags

    def column(self, place: int) -> "Ranges":
        """The ranges of one column, if the arrays are (boxes, columns)."""
        return Ranges(
            low=self.low[:, place],
            high=self.high[:, place],
            may_be_missing=self.may_be_missing[:, place],
        )


class _LevelTable:
    """Looks up the number for each code of a text column. NaN stands for NULL.

    The last entry serves all later codes too, which are levels that the table does not know.
    """

    def __init__(self, values: Sequence[float | None]) -> None:
        self._values = np.array(values, dtype=np.float64)
        # Entry k of these has the least value from code k on, the greatest value up to code k, and
        # the number of NULLs before code k.
        self._least_from = np.fmin.accumulate(self._values[::-1])[::-1]
        self._greatest_up_to = np.fmax.accumulate(self._values)
        self._nulls_before = np.concatenate([[0], np.cumsum(np.isnan(self._values))])

    def _places(self, codes: Floats) -> Indices:
        """The entry for each code. A NaN code gets entry 0, which callers must mask."""
        return np.fmin(np.fmax(np.rint(codes), 0), len(self._values) - 1).astype(np.int64)

    def at(self, codes: Floats) -> Floats:
        return np.where(np.isnan(codes), np.nan, self._values[self._places(codes)])

    def over(self, codes: Interval) -> Interval:
        """An interval that holds the value of every code in each range of codes."""
        first = self._places(codes.low)
        last = self._places(codes.high)
        nulls = self._nulls_before[last + 1] - self._nulls_before[first]
        several = Interval(self._least_from[first], self._greatest_up_to[last], nulls > 0)
        result = select(first == last, point(self._values[first]), several)
        has_value = nulls <= last - first  # not all of the last - first + 1 codes are NULL
        result = result.only_where(codes.has_number & has_value)
        return result.with_null(codes.may_be_null | (codes.has_number & (nulls > 0)))


class Reader:
    """Gives the values of a tree's leaves at points, and their intervals over boxes.

    Text is read as numbers. Equal strings get the same number, whether they are levels of a column
    or literals in the SQL.
    """

    def __init__(self, leaves: Iterable[Leaf], levels: Levels) -> None:
        self._numbers: dict[object, float] = {}
        self._tables: dict[Cell, _LevelTable] = {}
        leaves = list(dict.fromkeys(leaves))
        # Columns go first, so that their numbers rise with their codes and ranges stay tight.
        for leaf in leaves:
            if isinstance(leaf, Cell) and leaf.column in levels:
                self._tables[leaf] = self._table(leaf, levels[leaf.column])
        for leaf in leaves:
            if isinstance(leaf, String):
                self._number_of(leaf.value)

    def _number_of(self, key: object) -> float:
        """The number of this string or other key. A new key gets the next number."""
        return self._numbers.setdefault(key, float(len(self._numbers)))

    def _table(self, cell: Cell, levels: Sequence[Any]) -> _LevelTable:
        """The table of a column: the numbers that its levels spell, or those of their strings."""
        if not cell.as_text:
            return _LevelTable([*map(spelt_number, levels), None])
        known = [None if is_missing(level) else self._number_of(str(level)) for level in levels]
        unknown = self._number_of(cell)  # a level that is added later equals no known string
        return _LevelTable([*known, unknown])

    def _constant(self, leaf: Constant | String) -> Values:
        return np.float64(self._numbers[leaf.value] if isinstance(leaf, String) else leaf.value)

    def at(self, points: Floats, leaf: Leaf) -> Values:
        if not isinstance(leaf, Cell):
            return self._constant(leaf)
        # The column is copied, since NumPy may round a function differently on a strided array.
        cells = np.array(points[:, leaf.column], dtype=np.float64)
        return self._tables[leaf].at(cells) if leaf in self._tables else cells

    def over(self, box: Ranges, leaf: Leaf) -> Interval:
        if not isinstance(leaf, Cell):
            return point(self._constant(leaf))
        low = np.array(box.low[:, leaf.column], dtype=np.float64)
        high = np.array(box.high[:, leaf.column], dtype=np.float64)
        is_empty = ~(low <= high)
        # No cell is infinite, so the ends can be finite too. That avoids cases like 0 * inf.
        for end in (low, high):
            end.clip(-_LARGEST, _LARGEST, out=end)
            end[is_empty] = np.nan
        cells = Interval(low, high, box.may_be_missing[:, leaf.column] | is_empty)
        return self._tables[leaf].over(cells) if leaf in self._tables else cells
