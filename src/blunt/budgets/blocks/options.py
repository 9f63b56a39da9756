"""The options of every block in each region, for a model that tells only some cells apart."""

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
    """Every point of a region has the cells of one option in each of the tables that serve it.

    Those options cost no more than the point does. A block that is too large to list is loosened:
    its inputs and its derived columns each get a table of their own, and its rules are dropped.

    Args:
        budget: The attacker.
        layout: Its blocks.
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
        if len(others := np.setdiff1d(everywhere, listed.regions)):
            yield from _loosened(budget, block, regions[others], others, partitions)


def _one_level_for_each_cell(
    budget: FittedBudget, column: int, partition: Partition | None
) -> Indices | None:
    """Levels of one cell cost the same and do the same, so one stands for them all."""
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
    """`served` has the position of each of the regions among all."""
    partition = partitions.get(column)
    pieces = cut_into_cells(budget, column, pieces_of(budget, regions, column, levels), partition)
    rows = regions.rows[pieces.region]
    values = nearest_values(budget, column, rows, pieces.low, pieces.high)
    cost = piece_costs(budget, column, rows, values, pieces.action)
    cells = np.zeros((len(rows), 0), dtype=np.int64)
    if partition is not None:
        cells = partition.cells_of(values)[:, None]
    options = Options(
        regions=served,
        inputs=np.array([column]),
        axes=np.array([column])[: cells.shape[1]],
        region=served[pieces.region],
        cost=cost,
        cells=cells,
        values=values[:, None],
        takes=action_flags(pieces.action[:, None], len(budget.ties.actions)),
        spent=cost,
    )
    options = options.only(cost <= regions.total[pieces.region])
    return options.merged() if budget.text[column] else options


def _loosened(
    budget: FittedBudget,
    block: Block,
    regions: Regions,
    served: Indices,
    partitions: dict[int, Partition],
) -> Iterator[Options]:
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
            spent=np.full(len(source), np.inf),
        )
