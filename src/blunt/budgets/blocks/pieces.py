"""The values that one column can take in each region, as ranges that no cut divides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets import rounding
from blunt.budgets.blocks.parallel_arrays import ParallelArrays
from blunt.budgets.blocks.regions import Regions, move_costs
from blunt.budgets.fitted import FittedBudget

OWN_MOVE = -1  # in place of an action


@dataclass(frozen=True)
class Partition:
    """Divides a column into the cells that a model tells apart. A missing number is cell `size`."""

    cuts: Floats  # rising: the least number of each cell but the first
    level_cells: Indices | None = None  # for text, in place of cuts: the cell of each level

    @property
    def size(self) -> int:
        return len(self.cuts) + 1 if self.level_cells is None else int(self.level_cells.max()) + 1

    def cells_of(self, values: Floats) -> Indices:
        if self.level_cells is not None:
            return np.asarray(self.level_cells[values.astype(np.int64)])
        cells = np.searchsorted(self.cuts, values, side="right")
        return np.where(np.isnan(values), self.size, cells)


@dataclass(frozen=True)
class Pieces(ParallelArrays):
    """Both ends are NaN for a missing cell."""

    region: Indices
    low: Floats
    high: Floats
    action: Indices  # the one that gives this value, or OWN_MOVE

    @classmethod
    def at(cls, region: Indices, values: Floats, action: int = OWN_MOVE) -> Self:
        return cls(region=region, low=values, high=values, action=np.full(len(region), action))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The pieces of all the parts, in the order of their regions."""
        whole = super().joined(parts)
        return whole[np.argsort(whole.region, kind="stable")]


def pieces_of(
    budget: FittedBudget, regions: Regions, column: int, levels: Indices | None = None
) -> Pieces:
    """A range of numbers or each level of text, a missing cell, and the value of each action.

    Text changes only to `levels`, if they are given.
    """
    origin = budget.points[regions.rows, column]
    is_own = np.ones(len(regions), dtype=bool)
    by_actions = []
    for place, action in enumerate(budget.ties.actions):
        if column not in action.columns:
            continue
        open_to = np.flatnonzero(~regions.barred[:, place])
        values, _ = action.result(budget.points[regions.rows[open_to]])
        by_actions.append(Pieces.at(open_to, values[:, list(action.columns).index(column)], place))
        is_own &= ~regions.taken[:, place]

    low, high = regions.low[:, column], regions.high[:, column]
    if budget.text[column]:
        if levels is None:
            levels = np.flatnonzero(budget.domain.allowed_levels(column))
        stays = np.flatnonzero(is_own & (low <= origin) & (origin <= high))
        is_within = (low[:, None] <= levels) & (levels <= high[:, None])
        region, level = np.nonzero(is_own[:, None] & is_within & (levels != origin[:, None]))
        own = [Pieces.at(stays, origin[stays]), Pieces.at(region, levels[level].astype(np.float64))]
    else:
        some = np.flatnonzero(is_own & (low <= high))
        blank = np.flatnonzero(is_own & regions.may_be_missing[:, column])
        numbers = replace(Pieces.at(some, low[some]), high=high[some])
        own = [numbers, Pieces.at(blank, np.full(len(blank), np.nan))]
    return Pieces.joined(own + by_actions)


def cut_into_cells(
    budget: FittedBudget, column: int, pieces: Pieces, partition: Partition | None
) -> Pieces:
    if partition is None or partition.level_cells is not None:
        return pieces
    precision = budget.data.precision[column]
    is_whole = budget.integer[column]
    firsts = rounding.ceil_in_type(partition.cuts, precision, is_whole)
    lasts = rounding.floor_in_type(np.nextafter(partition.cuts, -np.inf), precision, is_whole)
    first_cell = partition.cells_of(pieces.low)
    source, step = expanded(partition.cells_of(pieces.high) - first_cell + 1)
    pieces = pieces[source]
    cell = np.minimum(first_cell[source] + step, len(firsts))
    is_range = pieces.low < pieces.high
    low = np.where(is_range, np.maximum(pieces.low, np.append(-np.inf, firsts)[cell]), pieces.low)
    high = np.where(is_range, np.minimum(pieces.high, np.append(lasts, np.inf)[cell]), pieces.high)
    return replace(pieces, low=low, high=high)[~(low > high)]


def nearest_values(
    budget: FittedBudget, column: int, rows: Indices, low: Floats, high: Floats
) -> Floats:
    """The value in each range that is nearest to its row's, and so the cheapest."""
    origin = budget.points[rows, column]
    return np.clip(np.where(np.isnan(origin), usual_value(budget, column), origin), low, high)


def usual_value(budget: FittedBudget, column: int) -> float:
    """One for a missing cell to start from."""
    return float(np.nan_to_num(budget.data.extent[1][column]))


def piece_costs(
    budget: FittedBudget, column: int, rows: Indices, values: Floats, action: Indices
) -> Floats:
    """The fee of an action is paid with its first column."""
    costs = move_costs(budget, column, values - budget.points[rows, column])
    for place, each in enumerate(budget.ties.actions):
        costs[action == place] = each.fee if each.columns[0] == column else 0.0
    return costs


def expanded(counts: Indices) -> tuple[Indices, Indices]:
    """For so many copies of each entry: which entry a copy is of, and its number among them."""
    source = np.repeat(np.arange(len(counts)), counts)
    return source, np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
