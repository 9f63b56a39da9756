"""The values that one column can take in each region, as ranges that no cut divides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets import rounding
from blunt.budgets.blocks.parallel_arrays import ParallelArrays
from blunt.budgets.blocks.regions import Regions, move_costs
from blunt.budgets.fitted import FittedBudget

OWN_MOVE = -1  # stands for the action of a value that no action gives


@dataclass(frozen=True)
class Partition:
    """Divides a column into the cells that a model tells apart. A missing number is cell `size`."""

    cuts: Floats  # in rising order, the least number of each cell after the first
    level_cells: Indices | None = None  # for text, in place of cuts: the cell of each level

    @property
    def size(self) -> int:
        """The number of cells, not counting the cell of a missing number."""
        return len(self.cuts) + 1 if self.level_cells is None else int(self.level_cells.max()) + 1

    def cells_of(self, values: Floats) -> Indices:
        """The cell in which each value lies."""
        if self.level_cells is not None:
            return np.asarray(self.level_cells[values.astype(np.int64)])
        cells = np.searchsorted(self.cuts, values, side="right")
        return np.where(np.isnan(values), self.size, cells)


@dataclass(frozen=True)
class Pieces(ParallelArrays):
    """Ranges of one column's values, each in one region. Both ends are NaN for a missing value."""

    region: Indices
    low: Floats
    high: Floats
    action: Indices  # the action that gives the piece's value, or OWN_MOVE

    @classmethod
    def at(cls, region: Indices, values: Floats, action: int = OWN_MOVE) -> Self:
        """Pieces that each hold a single value."""
        return cls(region=region, low=values, high=values, action=np.full(len(region), action))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The pieces of all the parts, in the order of their regions."""
        whole = super().joined(parts)
        return whole[np.argsort(whole.region, kind="stable")]


def pieces_of(
    budget: FittedBudget, regions: Regions, column: int, levels: Indices | None = None
) -> Pieces:
    """Every value that a column can take in each region, before any cuts divide them.

    Numbers have one piece for their range and one for a missing value. Text has one piece for each
    level, and changes only to `levels`, if they are given. Each action's value is one more piece.
    """
    can_move_itself = np.ones(len(regions), dtype=bool)  # false where an action sets the column
    by_actions = []
    for place, action in enumerate(budget.ties.actions):
        if column not in action.columns:
            continue
        open_to = np.flatnonzero(~regions.barred[:, place])
        results, _ = action.result(budget.points[regions.rows[open_to]])
        values = results[:, list(action.columns).index(column)]
        by_actions.append(Pieces.at(open_to, values, action=place))
        can_move_itself &= ~regions.taken[:, place]

    if budget.text[column]:
        by_own_moves = _text_pieces(budget, regions, column, can_move_itself, levels)
    else:
        by_own_moves = _number_pieces(regions, column, can_move_itself)
    return Pieces.joined(by_own_moves + by_actions)


def _text_pieces(
    budget: FittedBudget, regions: Regions, column: int, among: Flags, levels: Indices | None
) -> list[Pieces]:
    """In the regions marked `among`: the row's own level, and each level that it may change to."""
    origin = budget.points[regions.rows, column]
    low, high = regions.low[:, column], regions.high[:, column]
    if levels is None:
        levels = np.flatnonzero(budget.domain.allowed_levels(column))
    stays = np.flatnonzero(among & (low <= origin) & (origin <= high))
    is_within = (low[:, None] <= levels) & (levels <= high[:, None])
    region, level = np.nonzero(among[:, None] & is_within & (levels != origin[:, None]))
    return [Pieces.at(stays, origin[stays]), Pieces.at(region, levels[level].astype(np.float64))]


def _number_pieces(regions: Regions, column: int, among: Flags) -> list[Pieces]:
    """In the regions marked `among`: the range of numbers and a missing value, where they exist."""
    low, high = regions.low[:, column], regions.high[:, column]
    with_numbers = np.flatnonzero(among & (low <= high))
    with_blank = np.flatnonzero(among & regions.may_be_missing[:, column])
    numbers = Pieces(
        region=with_numbers,
        low=low[with_numbers],
        high=high[with_numbers],
        action=np.full(len(with_numbers), OWN_MOVE),
    )
    return [numbers, Pieces.at(with_blank, np.full(len(with_blank), np.nan))]


def cut_into_cells(
    budget: FittedBudget, column: int, pieces: Pieces, partition: Partition | None
) -> Pieces:
    """The pieces, divided at the partition's cuts so that each lies within one cell.

    The new ends are values of the column's type. A part that holds no such value is dropped.
    """
    if partition is None or partition.level_cells is not None:
        return pieces
    precision = budget.data.precision[column]
    is_whole = budget.integer[column]
    from_cuts = rounding.ceil_in_type(partition.cuts, precision, is_whole)
    below_cuts = rounding.floor_in_type(np.nextafter(partition.cuts, -np.inf), precision, is_whole)
    least_in_cell = np.append(-np.inf, from_cuts)
    greatest_in_cell = np.append(below_cuts, np.inf)

    # Copy each piece once for every cell that it touches.
    first_cell = partition.cells_of(pieces.low)
    source, step = expanded(partition.cells_of(pieces.high) - first_cell + 1)
    pieces = pieces[source]
    # The cell of a missing value has no ends, so it is capped. Its piece is kept as it is anyway.
    cell = np.minimum(first_cell[source] + step, len(partition.cuts))
    is_range = pieces.low < pieces.high
    low = np.where(is_range, np.maximum(pieces.low, least_in_cell[cell]), pieces.low)
    high = np.where(is_range, np.minimum(pieces.high, greatest_in_cell[cell]), pieces.high)
    is_empty = low > high
    return replace(pieces, low=low, high=high)[~is_empty]


def nearest_values(
    budget: FittedBudget, column: int, rows: Indices, low: Floats, high: Floats
) -> Floats:
    """The value in each range that is nearest to its row's, and so the cheapest."""
    origin = budget.points[rows, column]
    # A missing value is near to nothing, so it starts from the column's greatest value.
    _, greatest = budget.data.extent
    start = np.where(np.isnan(origin), float(np.nan_to_num(greatest[column])), origin)
    return np.clip(start, low, high)


def piece_costs(
    budget: FittedBudget, column: int, rows: Indices, values: Floats, action: Indices
) -> Floats:
    """What each row pays to give the column this value, by its own move or by `action`.

    An action's whole fee is charged to its first column, so that it is counted once.
    """
    costs = move_costs(budget, column, values - budget.points[rows, column])
    for place, each in enumerate(budget.ties.actions):
        costs[action == place] = each.fee if each.columns[0] == column else 0.0
    return costs


def expanded(counts: Indices) -> tuple[Indices, Indices]:
    """Number the copies that are made if entry k is copied `counts[k]` times.

    Returns each copy's entry, and its number among that entry's copies. For example, the counts [2,
    0, 1] give [0, 0, 2] and [0, 1, 0].
    """
    source = np.repeat(np.arange(len(counts)), counts)
    return source, np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
