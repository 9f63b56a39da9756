"""The options of one block for many regions, as flat arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.pieces import Partition, expanded
from blunt.expressions import Ranges

# The fields of `Options` that have one entry for each option.
_BY_OPTION = ("region", "cost", "cells", "values", "takes", "spent")
_LARGEST_KEY = 2**62


@dataclass(frozen=True)
class Options:
    """A table of one block's options, in the order of their regions.

    If the table serves a region but has no option for it, that region holds no allowed point.
    """

    regions: Indices  # the regions that this table serves, in rising order
    inputs: Indices  # the columns that the attacker sets, one for each column of `values`
    axes: Indices  # the columns that the model reads, one for each column of `cells`
    region: Indices  # (options,) the region that each option belongs to
    cost: Floats  # (options,) a lower bound on the cost of any point with these cells
    cells: Indices  # (options, axes) the cell of each axis in its `Partition`
    values: Floats  # (options, inputs) a point with these cells, or near to them
    takes: Flags  # (options, actions) the actions that each option takes
    spent: Floats  # (options,) what `values` cost; infinite unless they are known to have the cells

    def __len__(self) -> int:
        return len(self.region)

    def only(self, places: Indices | Flags) -> Self:
        """The table with only these options."""
        return replace(self, **{name: getattr(self, name)[places] for name in _BY_OPTION})

    def followed_by(self, *others: Self) -> Self:
        """The table with the options of the other tables appended. It is not sorted again."""
        tables = (self, *others)
        arrays = {name: np.concatenate([getattr(t, name) for t in tables]) for name in _BY_OPTION}
        return replace(self, **arrays)

    def groups(self) -> Indices:
        """A group number for each option, shared by those with the same region, actions and cells.

        The numbers start from 0. They rise with the region, then with the actions, and then with
        the cells.
        """
        # Each action and each axis is one more digit of a key, which is renumbered before it
        # can overflow.
        key = self.region
        for digits in (*self.takes.T, *self.cells.T):
            base = int(digits.max(initial=0)) + 1
            if int(key.max(initial=0)) * base >= _LARGEST_KEY:
                _, key = np.unique(key, return_inverse=True)
            key = key * base + digits
        _, groups = np.unique(key, return_inverse=True)
        return np.asarray(groups)

    def merged(self, groups: Indices | None = None) -> Self:
        """One option for each group, with its least cost and its cheapest known point."""
        groups = self.groups() if groups is None else groups
        order = np.lexsort((self.spent, groups))
        firsts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        least = np.minimum.reduceat(self.cost[order], firsts) if len(order) else self.cost
        return replace(self.only(order[firsts]), cost=least)


def action_flags(action: Indices, actions: int) -> Flags:
    """Which actions each option takes, as (options, actions).

    `action` has the action that sets each input, as (options, inputs). `actions` is their number.
    """
    return np.asarray((action[:, :, None] == np.arange(actions)).any(axis=1))


@dataclass(frozen=True)
class CellRanges:
    """For some boxes, the cells that each of some numeric columns may be in."""

    first: Indices  # (boxes, columns) the lowest cell that a number may be in
    count: Indices  # (boxes, columns) how many consecutive cells a number may be in
    size: Indices  # (boxes, columns) `count`, plus 1 if the value may be missing
    missing_cell: Indices  # (columns,) the cell of a missing value

    @classmethod
    def of(cls, ranges: list[Ranges], partitions: list[Partition], boxes: int = 0) -> Self:
        """The cells that each column's ranges touch in its partition.

        `boxes` is the number of boxes. It is read only if there are no columns to show it.
        """
        if ranges:
            boxes = len(ranges[0].low)
        shape = (boxes, len(ranges))
        first = np.zeros(shape, dtype=np.int64)
        count = np.zeros(shape, dtype=np.int64)
        size = np.zeros(shape, dtype=np.int64)
        for place, (own, partition) in enumerate(zip(ranges, partitions, strict=True)):
            first[:, place] = partition.cells_of(own.low)
            spanned = partition.cells_of(own.high) - first[:, place] + 1
            count[:, place] = np.where(own.low <= own.high, spanned, 0)
            size[:, place] = count[:, place] + np.where(own.may_be_missing, 1, 0)
        missing_cell = np.array([each.size for each in partitions], dtype=np.int64)
        return cls(first=first, count=count, size=size, missing_cell=missing_cell)

    @property
    def combinations(self) -> Floats:
        """How many combinations of cells each box may hold. It is a float, as it can be huge."""
        return np.asarray(self.size.prod(axis=1, dtype=np.float64))

    def spelt_out(self, among: Flags | None = None) -> tuple[Indices, Indices]:
        """List every combination of cells in the boxes marked `among`, or else in all boxes.

        Returns each combination's box, and its cells as (combinations, columns).
        """
        counts = self.combinations if among is None else np.where(among, self.combinations, 0)
        source, number = expanded(counts.astype(np.int64))
        cells = np.empty((len(source), len(self.missing_cell)), dtype=np.int64)
        # A combination's number within its box has one digit for each column.
        for place, missing_cell in enumerate(self.missing_cell):
            number, digit = np.divmod(number, self.size[source, place])
            is_number = digit < self.count[source, place]
            cells[:, place] = np.where(is_number, self.first[source, place] + digit, missing_cell)
        return source, cells
