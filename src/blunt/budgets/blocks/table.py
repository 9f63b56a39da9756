"""The options of one block for many regions, as flat arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.pieces import Partition, expanded
from blunt.expressions import Ranges

_BY_OPTION = ("region", "cost", "cells", "values", "takes", "spent")
_LARGEST_KEY = 2**62


@dataclass(frozen=True)
class Options:
    """They are in the order of their regions. A region that has none holds no allowed point."""

    regions: Indices  # those that this table serves, rising
    inputs: Indices  # the columns of `values`
    axes: Indices  # the columns of `cells`
    region: Indices  # (options,)
    cost: Floats  # (options,) no point with these cells costs less
    cells: Indices  # (options, axes)
    values: Floats  # (options, inputs) a point with these cells, or near to them
    takes: Flags  # (options, actions)
    spent: Floats  # (options,) what `values` cost; infinite unless they are known to have the cells

    def __len__(self) -> int:
        return len(self.region)

    def only(self, places: Indices | Flags) -> Self:
        return replace(self, **{name: getattr(self, name)[places] for name in _BY_OPTION})

    def followed_by(self, *others: Self) -> Self:
        tables = (self, *others)
        arrays = {name: np.concatenate([getattr(t, name) for t in tables]) for name in _BY_OPTION}
        return replace(self, **arrays)

    def groups(self) -> Indices:
        """Numbers from 0, equal for the options of one region with the same actions and cells.

        They rise with the region, then with the actions, and then with the cells.
        """
        key = self.region
        for digits in (*self.takes.T, *self.cells.T):
            base = int(digits.max(initial=0)) + 1
            if int(key.max(initial=0)) * base >= _LARGEST_KEY:
                _, key = np.unique(key, return_inverse=True)
            key = key * base + digits
        return np.asarray(np.unique(key, return_inverse=True)[1])

    def merged(self, groups: Indices | None = None) -> Self:
        """One option for each group, with its least cost and its cheapest known point."""
        groups = self.groups() if groups is None else groups
        order = np.lexsort((self.spent, groups))
        firsts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        least = np.minimum.reduceat(self.cost[order], firsts) if len(order) else self.cost
        return replace(self.only(order[firsts]), cost=least)


def action_flags(action: Indices, actions: int) -> Flags:
    """From the action behind each of some cells, as (options, cells), to (options, actions)."""
    return np.asarray((action[:, :, None] == np.arange(actions)).any(axis=1))


@dataclass(frozen=True)
class CellRanges:
    """For some boxes, the cells that each of some numeric columns may be in."""

    first: Indices  # (boxes, columns)
    count: Indices  # (boxes, columns) of the cells of numbers
    size: Indices  # (boxes, columns) the same, with the cell of a missing number if it may be that
    missing_cell: Indices  # (columns,)

    @classmethod
    def of(cls, ranges: list[Ranges], partitions: list[Partition], boxes: int = 0) -> Self:
        """`boxes` is needed only if there may be no column."""
        shape = (len(ranges[0].low) if ranges else boxes, len(ranges))
        first, count, size = (np.zeros(shape, dtype=np.int64) for _ in range(3))
        for place, (own, partition) in enumerate(zip(ranges, partitions, strict=True)):
            first[:, place] = partition.cells_of(own.low)
            spanned = partition.cells_of(own.high) - first[:, place] + 1
            count[:, place] = np.where(own.low <= own.high, spanned, 0)
            size[:, place] = count[:, place] + own.may_be_missing
        missing_cell = np.array([each.size for each in partitions], dtype=np.int64)
        return cls(first=first, count=count, size=size, missing_cell=missing_cell)

    @property
    def combinations(self) -> Floats:
        return np.asarray(self.size.prod(axis=1, dtype=np.float64))

    def spelt_out(self, among: Flags | None = None) -> tuple[Indices, Indices]:
        """Every combination of cells: its box, and its cells as (combinations, columns)."""
        counts = self.combinations if among is None else np.where(among, self.combinations, 0)
        source, number = expanded(counts.astype(np.int64))
        cells = np.empty((len(source), len(self.missing_cell)), dtype=np.int64)
        for place, missing_cell in enumerate(self.missing_cell):
            number, digit = np.divmod(number, self.size[source, place])
            is_number = digit < self.count[source, place]
            cells[:, place] = np.where(is_number, self.first[source, place] + digit, missing_cell)
        return source, cells
