"""The cells of a grid that each row can move to, and what each move costs."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.training.boosting.attackable import AttackableRows
from blunt.training.boosting.grid import Grid
from blunt.training.boosting.knapsack import RowsOnGrid
from blunt.training.boosting.lists import COST_SLACK, BlockLists, joined_lists
from blunt.training.boosting.tied_options import tied_layout, tied_lists

_ROUGH_VALUES = 256  # with `roughly`, a column's rows are grouped by at most so many of its values


def rows_on_grid(
    source: AttackableRows, rows: Indices, grid: Grid, *, roughly: bool = False
) -> RowsOnGrid:
    """Place these rows on the grid, and list their options.

    With `roughly`, rows with nearly equal values share a list. That is good enough for training,
    but the bounds are then no proof.
    """
    is_mobile = source.mobile[rows]
    movers = rows[is_mobile]
    blocks = _block_lists(source, movers, grid, roughly) if len(movers) else []
    return RowsOnGrid(
        cells=grid.cells(source.numbers[rows]),
        codes=source.codes[rows],
        mover=np.where(is_mobile, np.cumsum(is_mobile) - 1, -1),
        options=joined_lists(blocks, len(movers), source.budget.costs.total),
    )


def _block_lists(
    source: AttackableRows, movers: Indices, grid: Grid, roughly: bool
) -> list[BlockLists]:
    """The lists of every block: first the tied blocks, and then each column that moves alone.

    A column that moves alone needs one list for each of its values, not for each row.
    """
    budget = source.budget
    layout = tied_layout(budget)
    blocks = list(tied_lists(source, layout, movers, grid, roughly))
    moves_alone = budget.changing.copy()
    for block in layout.blocks:
        moves_alone[block.inputs] = False
    for feature in np.flatnonzero(moves_alone[grid.columns]).tolist():
        if budget.text[grid.columns[feature]]:
            blocks.append(_text_lists(source, movers, grid, feature))
        else:
            blocks.append(_number_lists(source, movers, grid, feature, roughly))
    return blocks


def _number_lists(
    source: AttackableRows, rows: Indices, grid: Grid, feature: int, roughly: bool
) -> BlockLists:
    """The lists of a numeric column. A cell costs as much as the move to its nearest point."""
    column = grid.columns[feature]
    cuts = grid.edges[feature]
    keys = source.numbers[rows, column]
    if roughly:
        sample = keys[:: len(keys) // _ROUGH_VALUES + 1]
        keys = np.searchsorted(np.union1d(sample, cuts), keys, side="right").astype(np.float64)
    _, firsts, list_of_row = np.unique(keys, return_index=True, return_inverse=True)
    examples = rows[firsts]  # one row for each list

    # The part of each cell that lies in each row's box, as (lists, cells).
    least = np.maximum(np.append(-np.inf, cuts), source.boxes.low[examples, column, None])
    below_cuts = np.nextafter(np.append(cuts, np.inf), -np.inf)
    greatest = np.minimum(below_cuts, source.boxes.high[examples, column, None])
    if source.budget.integer[column]:
        least = np.ceil(least)
        greatest = np.floor(greatest)

    origin = source.numbers[examples, column]
    move = np.clip(origin[:, None], least, greatest) - origin[:, None]
    costs = source.budget.costs
    rate = np.where(move > 0, costs.rise[column], costs.fall[column])
    with np.errstate(over="ignore"):
        cost = costs.fee[column] + np.abs(rate * move) ** costs.power
    # A missing number fails this comparison for every cell, so its only option is to stay.
    cost = np.where(least <= greatest, cost, np.inf)
    own = grid.place(feature, origin)
    return _affordable_lists(cost, own, list_of_row, grid.start[feature], costs.total)


def _text_lists(source: AttackableRows, rows: Indices, grid: Grid, feature: int) -> BlockLists:
    """The lists of a text column. Every cell that holds an allowed value costs the column's fee."""
    budget = source.budget
    column = grid.columns[feature]
    n_cells = len(grid.edges[feature]) + 1
    cost = np.full(n_cells, budget.costs.fee[column])
    if budget.domain.has_listed_levels(column):
        levels = budget.data.levels[column]
        allowed = [levels[code] for code in np.flatnonzero(budget.domain.allowed_levels(column))]
        targets = grid.place(feature, source.encoding.numbers_of(column, allowed))
        cost[~np.isin(np.arange(n_cells), targets)] = np.inf
    cells = grid.place(feature, source.numbers[rows, column])
    own, list_of_row = np.unique(cells, return_inverse=True)
    by_list = np.tile(cost, (len(own), 1))
    return _affordable_lists(by_list, own, list_of_row, grid.start[feature], budget.costs.total)


def _affordable_lists(
    cost: Floats, own: Indices, list_of_row: Indices, first_cell: int, total: float
) -> BlockLists:
    """For one feature, the lists of the cells that cost at most `total`.

    `cost` is (lists, cells), and is overwritten. `own` has the cell that each list starts from,
    counted from the feature's first cell, which is `first_cell` on the grid.
    """
    cost[np.arange(len(own)), own] = -1.0  # so that staying sorts before any free move
    order = np.argsort(cost, axis=1, kind="stable")
    cost = np.take_along_axis(cost, order, axis=1)
    is_kept = cost <= total * COST_SLACK
    return BlockLists(
        movers=np.arange(len(list_of_row)),
        list_of_mover=list_of_row,
        sizes=is_kept.sum(axis=1),
        cost=np.maximum(cost[is_kept], 0),
        cells=first_cell + order[is_kept][:, None],
    )
