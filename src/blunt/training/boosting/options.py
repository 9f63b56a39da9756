"""The cells of a grid that each row can move to, and what each move costs."""

from typing import NamedTuple

import numpy as np

from blunt._names import positions_among
from blunt._types import Floats, Indices
from blunt.training.boosting.attackable import AttackableRows
from blunt.training.boosting.grid import Grid
from blunt.training.boosting.knapsack import Options, Reach

# More than any budget allows for rounding, and than the rounding of our own sums of costs.
_SLACK = 1 + 1e-10
_ROUGH_VALUES = 256


class _Lists(NamedTuple):
    """The lists of options of one block."""

    of_row: Indices
    sizes: Indices  # (lists,)
    cost: Floats  # (options,)
    cells: Indices  # (options, the block's columns)


def reach_of(source: AttackableRows, rows: Indices, grid: Grid, *, roughly: bool = False) -> Reach:
    """`roughly` lets rows with nearly equal values share a list, which proves nothing."""
    budget = source.budget
    is_mobile = source.mobile[rows]
    movers = rows[is_mobile]
    blocks = []
    for feature in (
        np.flatnonzero(np.isin(grid.columns, budget.columns)).tolist() if len(movers) else ()
    ):
        if budget.text[grid.columns[feature]]:
            blocks.append(_text_lists(source, movers, grid, feature))
        else:
            blocks.append(_number_lists(source, movers, grid, feature, roughly))
    return Reach(
        cells=grid.cells(source.numbers[rows]),
        codes=source.codes[rows],
        mover=np.where(is_mobile, np.cumsum(is_mobile) - 1, -1),
        options=_joined(blocks, len(movers), budget.costs.total * _SLACK),
    )


def _number_lists(
    source: AttackableRows, rows: Indices, grid: Grid, feature: int, roughly: bool
) -> _Lists:
    """Each cell is reached at its end that is nearest to the row."""
    column = grid.columns[feature]
    cuts = grid.edges[feature]
    keys = source.numbers[rows, column]
    if roughly:
        sample = keys[:: len(keys) // _ROUGH_VALUES + 1]
        keys = np.searchsorted(np.union1d(sample, cuts), keys, side="right").astype(np.float64)
    _, firsts, of_row = np.unique(keys, return_index=True, return_inverse=True)
    examples = rows[firsts]

    least = np.maximum(np.append(-np.inf, cuts), source.boxes.low[examples, column, None])
    below_cuts = np.nextafter(np.append(cuts, np.inf), -np.inf)
    greatest = np.minimum(below_cuts, source.boxes.high[examples, column, None])
    if source.budget.integer[column]:
        least, greatest = np.ceil(least), np.floor(greatest)

    origin = source.numbers[examples, column]
    move = np.clip(origin[:, None], least, greatest) - origin[:, None]
    costs = source.budget.costs
    rate = np.where(move > 0, costs.rate[column], costs.fall[column])
    with np.errstate(over="ignore"):
        cost = costs.fee[column] + np.abs(rate * move) ** costs.power
    # A missing number fails this comparison, and so only stays.
    cost = np.where(least <= greatest, cost, np.inf)
    return _affordable(cost, grid.place(feature, origin), of_row, grid.start[feature], costs.total)


def _text_lists(source: AttackableRows, rows: Indices, grid: Grid, feature: int) -> _Lists:
    budget = source.budget
    column = grid.columns[feature]
    n_cells = len(grid.edges[feature]) + 1
    cost = np.full(n_cells, budget.costs.fee[column])
    if budget.domain.has_listed_levels(column):
        levels = budget.data.levels[column]
        allowed = [levels[code] for code in np.flatnonzero(budget.domain.allowed_levels(column))]
        if column in source.encoding.categories:
            allowed = positions_among(allowed, source.encoding.categories[column])
        targets = grid.place(feature, np.array(allowed, dtype=np.float64))
        cost[~np.isin(np.arange(n_cells), targets)] = np.inf
    cells = grid.place(feature, source.numbers[rows, column])
    own, of_row = np.unique(cells, return_inverse=True)
    by_list = np.tile(cost, (len(own), 1))
    return _affordable(by_list, own, of_row, grid.start[feature], budget.costs.total)


def _affordable(cost: Floats, own: Indices, of_row: Indices, first: int, total: float) -> _Lists:
    """From each list's cost of each cell of one feature, whose `first` cell is given."""
    cost[np.arange(len(own)), own] = -1.0  # so that staying sorts before any free move
    order = np.argsort(cost, axis=1, kind="stable")
    cost = np.take_along_axis(cost, order, axis=1)
    is_kept = cost <= total * _SLACK
    return _Lists(
        of_row=of_row,
        sizes=is_kept.sum(axis=1),
        cost=np.maximum(cost[is_kept], 0),
        cells=first + order[is_kept][:, None],
    )


def _joined(blocks: list[_Lists], n_rows: int, total: float) -> Options:
    lists = np.empty((n_rows, len(blocks)), dtype=np.uint32)
    n_lists = 0
    for place, block in enumerate(blocks):
        lists[:, place] = n_lists + block.of_row
        n_lists += len(block.sizes)
    sizes = np.concatenate([[0], *(block.sizes for block in blocks)])
    widths = [np.full(len(block.cells), block.cells.shape[1]) for block in blocks]
    cells = [block.cells.ravel() for block in blocks]
    return Options(
        lists=lists,
        start=np.cumsum(sizes).astype(np.uint32),
        cost=np.concatenate([np.zeros(0), *(block.cost for block in blocks)]),
        cell_start=np.cumsum(np.concatenate([[0], *widths])).astype(np.uint32),
        cells=np.concatenate([np.zeros(0, dtype=np.int64), *cells]).astype(np.uint32),
        longest=int(sizes.max()),
        total=float(total),
    )
