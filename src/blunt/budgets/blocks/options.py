"""Lists what an attacker can do to each row, as far as a model can tell the results apart.

Suppose that a model splits `amount` at 50 and at 80, and a row has an amount of 100. The splits
divide the column into three *cells*. The row has an *option* for each cell that it can afford:
stay at 100, go down to 80, or go down to 50. Each option has its cost.

A *block* is one column, or several that a formula or a rule ties together. A *region* is a part of
what one row can reach, and at first all of it.
"""

from collections.abc import Iterator

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.blocks.consequences import consequences, input_ranges
from blunt.budgets.blocks.layout import Block, Layout
from blunt.budgets.blocks.listing import listed_options
from blunt.budgets.blocks.pieces import (
    Partition,
    cut_into_cells,
    nearest_values,
    piece_costs,
    pieces_of,
)
from blunt.budgets.blocks.regions import Regions
from blunt.budgets.blocks.table import CellRanges, Options, action_flags
from blunt.budgets.fitted import FittedBudget


def options_of(
    budget: FittedBudget,
    layout: Layout,
    regions: Regions,
    partitions: dict[int, Partition],
    tolerance: Floats,
) -> Iterator[Options]:
    """Yield tables of options, which together cover every block in every region.

    Take any allowed point of a region. Each table that serves the region has an option with that
    point's cells, and together those options cost no more than the point does.

    A block that is too large to list is loosened: its inputs and its derived columns each get a
    table of their own, and its rules are dropped.

    Args:
        budget: The attacker.
        layout: Which columns form each block.
        regions: What each row can reach.
        partitions: The cells of each column that the model reads.
        tolerance: For each region, by how much the cost of a listed option may be understated.
    """
    everywhere = np.arange(len(regions))
    for block in layout.blocks:
        if not block.is_tied:
            column = int(block.inputs[0])
            levels = _one_level_for_each_cell(budget, column, partitions.get(column))
            yield _of_column(budget, regions, everywhere, column, partitions, levels)
            continue
        listed = listed_options(budget, block, regions, partitions, tolerance)
        if len(listed.regions):
            yield listed
        unlisted = np.setdiff1d(everywhere, listed.regions)
        if len(unlisted):
            yield from _loosened(budget, block, regions[unlisted], unlisted, partitions)


def _one_level_for_each_cell(
    budget: FittedBudget, column: int, partition: Partition | None
) -> Indices | None:
    """The levels worth trying in a text column, or None for a column of numbers.

    Levels in one cell cost the same and score the same, so one of them stands for all.
    """
    if not budget.text[column]:
        return None
    allowed = np.flatnonzero(budget.domain.allowed_levels(column))
    if partition is None:
        return allowed[:0]
    _, first = np.unique(partition.cells_of(allowed.astype(np.float64)), return_index=True)
    return np.asarray(allowed[first])


def _of_column(
    budget: FittedBudget,
    regions: Regions,
    served: Indices,
    column: int,
    partitions: dict[int, Partition],
    levels: Indices | None = None,
) -> Options:
    """The options of a single column, without regard to formulas and rules.

    Each option is the cheapest value in one cell of the column, for one region. `regions` may be a
    subset, and `served` has their positions in the whole set. Text changes only to `levels`, if
    they are given.
    """
    partition = partitions.get(column)
    # A piece is an interval of values that a region reaches in one way, such as by one action.
    pieces = cut_into_cells(budget, column, pieces_of(budget, regions, column, levels), partition)
    rows = regions.rows[pieces.region]
    values = nearest_values(budget, column, rows, pieces.low, pieces.high)
    cost = piece_costs(budget, column, rows, values, pieces.action)
    if partition is None:  # the model does not read this column
        axes = np.zeros(0, dtype=np.int64)
        cells = np.zeros((len(rows), 0), dtype=np.int64)
    else:
        axes = np.array([column])
        cells = partition.cells_of(values)[:, None]
    options = Options(
        regions=served,
        inputs=np.array([column]),
        axes=axes,
        region=served[pieces.region],
        cost=cost,
        cells=cells,
        values=values[:, None],
        takes=action_flags(pieces.action[:, None], len(budget.ties.actions)),
        spent=cost,  # `values` lie in the cells, so the lower bound `cost` is met
    )
    options = options.only(cost <= regions.total[pieces.region])
    # Several levels of a text can share a cell, and only the cheapest of them is needed.
    return options.merged() if budget.text[column] else options


def _loosened(
    budget: FittedBudget,
    block: Block,
    regions: Regions,
    served: Indices,
    partitions: dict[int, Partition],
) -> Iterator[Options]:
    """One table for each input of the block, and one for each derived column that the model reads.

    A derived column may take any cell in its range, at no cost. A region in which no point can be
    allowed gets no options for its inputs.
    """
    found = consequences(budget, block, regions.rows, input_ranges(budget, regions, block.inputs))
    possible = served[found.is_possible]
    for column in block.inputs.tolist():
        options = _of_column(budget, regions, served, column, partitions)
        yield options.only(np.isin(options.region, possible))
    for column in partitions.keys() & found.derived.keys():
        source, cells = CellRanges.of([found.derived[column]], [partitions[column]]).spelt_out()
        yield Options(
            regions=served,
            inputs=np.zeros(0, dtype=np.int64),
            axes=np.array([column]),
            region=served[source],
            cost=np.zeros(len(source)),
            cells=cells,
            values=np.zeros((len(source), 0)),
            takes=np.zeros((len(source), len(budget.ties.actions)), dtype=bool),
            spent=np.full(len(source), np.inf),  # no point is known to have these cells
        )
