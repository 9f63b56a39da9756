"""Joins each block's lists of options into the flat arrays that the knapsack takes."""

from typing import NamedTuple

import numpy as np

from blunt._types import Floats, Indices
from blunt.training.boosting.knapsack import Options

# A factor on what a row may spend. It covers the budget's allowance for rounding, and the rounding
# of our own sums of costs.
COST_SLACK = 1 + 1e-10


class BlockLists(NamedTuple):
    """The lists of options for one block. Each is sorted by cost, and starts with staying put."""

    movers: Indices  # the rows that have this block, as positions among those that move
    list_of_mover: Indices  # the list that each of those rows has
    sizes: Indices  # (lists,) the number of options in each
    cost: Floats  # (options,)
    cells: Indices  # (options, the block's features)


def joined_lists(blocks: list[BlockLists], n_movers: int, total: float) -> Options:
    """The options of all the blocks, for rows that may each spend `total`.

    Rows may differ in their number of blocks. A row with fewer is padded with list 0, which is
    empty.
    """
    n_blocks = np.zeros(n_movers, dtype=np.int64)
    places = []
    for block in blocks:
        places.append(n_blocks[block.movers])
        n_blocks[block.movers] += 1

    lists = np.zeros((n_movers, n_blocks.max(initial=0)), dtype=np.uint32)
    n_lists = 1  # the empty one
    for block, place in zip(blocks, places, strict=True):
        lists[block.movers, place] = n_lists + block.list_of_mover
        n_lists += len(block.sizes)

    # The two zeros give the start and the end of the empty list.
    sizes = np.concatenate([[0, 0], *(block.sizes for block in blocks)])
    widths = [np.full(len(block.cells), block.cells.shape[1]) for block in blocks]
    cells = [block.cells.ravel().astype(np.uint32) for block in blocks]
    return Options(
        lists=lists,
        start=np.cumsum(sizes).astype(np.uint32),
        cost=np.concatenate([np.zeros(0), *(block.cost for block in blocks)]),
        cell_start=np.cumsum(np.concatenate([[0], *widths])).astype(np.uint32),
        cells=np.concatenate([np.zeros(0, dtype=np.uint32), *cells]),
        longest=int(sizes.max()),
        total=float(total * COST_SLACK),
    )
