"""Lists the options of columns that formulas, rules, actions or one-hot groups tie together."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.blocks.layout import Layout, layout_of
from blunt.budgets.blocks.options import options_of
from blunt.budgets.blocks.pieces import Partition
from blunt.budgets.blocks.table import Options
from blunt.budgets.fitted import FittedBudget
from blunt.training.boosting.attackable import AttackableRows
from blunt.training.boosting.boxes import regions_of
from blunt.training.boosting.grid import Grid
from blunt.training.boosting.knapsack import Places
from blunt.training.boosting.lists import BlockLists

_ROWS_AT_ONCE = 500
# Rules over more columns than this have too many options to list. Dropping them is sound.
_MOST_RULED_COLUMNS = 4
# By how much an option's cost may be understated, as a share of the total.
_TOLERANCE = 1e-3
_ROUGH_TOLERANCE = 1e-2


class _Axis(NamedTuple):
    """One of a budget's columns, as a grid sees it. A one-hot group is several features."""

    partition: Partition
    features: Indices
    grid_cells: Indices  # (the partition's cells, features)


def tied_layout(budget: FittedBudget) -> Layout:
    """The budget's layout, with only the blocks whose options have to be listed row by row."""
    layout = layout_of(budget)
    groups = budget.data.structure.groups if budget.data.structure else {}
    blocks = [
        block
        for block in layout.blocks
        if block.derived
        or (block.rules and len(block.inputs) <= _MOST_RULED_COLUMNS)
        or budget.set_by_actions[block.inputs].any()
        or groups.keys() & block.inputs.tolist()
    ]
    return replace(layout, blocks=blocks)


def tied_lists(
    source: AttackableRows, layout: Layout, movers: Indices, grid: Grid, roughly: bool
) -> Iterator[BlockLists]:
    """Yield the lists of the layout's blocks, for a few of the `movers` at a time."""
    if not layout.blocks:
        return
    budget = source.budget
    columns = [k for block in layout.blocks for k in (*block.inputs.tolist(), *block.derived)]
    axes = {column: _axis(source, grid, column) for column in columns if _is_read(grid, column)}
    partitions = {column: axis.partition for column, axis in axes.items()}
    for first in range(0, len(movers), _ROWS_AT_ONCE):
        rows = movers[first : first + _ROWS_AT_ONCE]
        regions = regions_of(budget, rows)
        tolerance = regions.total * (_ROUGH_TOLERANCE if roughly else _TOLERANCE)
        own_cells = grid.cells(source.numbers[rows])
        for options in options_of(budget, layout, regions, partitions, tolerance):
            if len(options.axes):
                yield _as_lists(budget, options, axes, own_cells, first)


def _as_lists(
    budget: FittedBudget,
    options: Options,
    axes: dict[int, _Axis],
    own_cells: Places,
    first_mover: int,
) -> BlockLists:
    """One block's options as a list of grid cells for each row, with staying put added.

    Region r is the mover at `first_mover + r`, whose clean grid cells are `own_cells[r]`.
    """
    block_axes = [axes[column] for column in options.axes.tolist()]
    features = np.concatenate([axis.features for axis in block_axes])
    staying = own_cells[np.ix_(options.regions, features)]
    moving = np.hstack([axis.grid_cells[options.cells[:, k]] for k, axis in enumerate(block_axes)])

    region = np.concatenate([options.regions, options.region])
    cost = np.concatenate([np.zeros(len(staying)), _with_fees_shared(budget, options)])
    order = np.lexsort((cost, region))  # the sort is stable, so staying comes first
    return BlockLists(
        movers=first_mover + options.regions,
        list_of_mover=np.arange(len(staying)),
        sizes=np.bincount(region, minlength=len(own_cells))[options.regions],
        cost=cost[order],
        cells=np.vstack([staying, moving])[order],
    )


def _with_fees_shared(budget: FittedBudget, options: Options) -> Floats:
    """The options' costs, with each action's fee divided among the blocks that it changes.

    `options.cost` charges the whole fee in the block of the action's first column. Here each block
    offers its own part of the action, for its share of the fee. Taking every part costs the whole
    fee, so this only adds to what the attacker can do.
    """
    corrections = np.zeros(len(budget.ties.actions))
    for place, action in enumerate(budget.ties.actions):
        is_here = np.isin(action.columns, options.inputs)
        paid = action.fee if is_here[0] else 0.0
        corrections[place] = action.fee * is_here.mean() - paid
    return np.asarray(np.maximum(options.cost + options.takes @ corrections, 0))


def _is_read(grid: Grid, column: int) -> bool:
    return bool((grid.columns == column).any())


def _axis(source: AttackableRows, grid: Grid, column: int) -> _Axis:
    """The partition of a column that matches the grid, and the grid cell of each of its cells."""
    data = source.budget.data
    if data.structure and column in data.structure.groups:
        return _group_axis(source, grid, column)
    feature = int(np.searchsorted(grid.columns, column))
    edges = grid.edges[feature]
    cells = np.arange(len(edges) + 1)
    if data.text[column]:
        codes = source.encoding.numbers_of(column, data.levels[column])
        partition = Partition(np.zeros(0), level_cells=grid.place(feature, codes))
    else:
        partition = Partition(edges)
        cells = np.append(cells, cells[-1])  # a partition has one more, for missing numbers
    grid_cells = grid.start[feature] + cells[:, None]
    return _Axis(partition=partition, features=np.array([feature]), grid_cells=grid_cells)


def _group_axis(source: AttackableRows, grid: Grid, column: int) -> _Axis:
    """The axis of a one-hot group. Each level is a cell, which fixes all the group's features."""
    data = source.budget.data
    assert data.structure is not None
    group = data.structure.groups[column]
    levels = np.arange(len(data.levels[column]))
    features = np.searchsorted(grid.columns, group.members)
    grid_cells = np.empty((len(levels), len(features)), dtype=np.int64)
    for place, member in enumerate(group.members.tolist()):
        unset_and_set = group.codes[:, place]
        if spellings := data.structure.spread.levels.get(member):
            values = [spellings[int(code)] for code in unset_and_set]
            unset_and_set = source.encoding.numbers_of(member, values)
        feature = features[place]
        cell_if_unset, cell_if_set = grid.start[feature] + grid.place(feature, unset_and_set)
        grid_cells[:, place] = np.where(levels == place, cell_if_set, cell_if_unset)
    partition = Partition(np.zeros(0), level_cells=levels)
    return _Axis(partition=partition, features=features, grid_cells=grid_cells)
