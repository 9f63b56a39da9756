"""Rows as the trees see them: each cell a range of numbers, and then a range of bins."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blunt._runtime.jit import jit
from blunt._runtime.threads import run_all
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.loosening import loosened
from blunt.budgets.norms import ROUNDING

# A byte holds a bin. This one is for missing cells, and for text that is rare or new.
MISSING = 255
_ROWS_FOR_CUTS = 20_000


@dataclass(frozen=True)
class Boxes:
    low: Floats  # (rows, columns) text as codes
    high: Floats


def boxes_of(budget: FittedBudget, numbers: Floats, mobile: Flags) -> Boxes:
    """`numbers` has the clean cells. Columns that are not `readable` keep those."""
    loose = loosened(budget)
    moving = np.flatnonzero(
        loose.moving | np.isin(np.arange(len(loose.free)), list(loose.row_ends or ()))
    )
    low, high, step = numbers.copy(), numbers.copy(), 2**20 // numbers.shape[1] + 1
    movers = np.flatnonzero(mobile)
    for rows in (movers[start : start + step] for start in range(0, len(movers), step)):
        cells = np.ix_(rows, moving)
        for ends, end in zip((low, high), loose.geometry.bounding_box(rows, np.inf), strict=True):
            # A budget lets a move be longer than its radius by a rounding.
            ends[cells] = end[:, moving] + (end[:, moving] - numbers[cells]) * (ROUNDING - 1)
        for k in loose.row_ends or ():  # a derived cell that is missing may become any number
            missing = rows[np.isnan(numbers[rows, k])]
            low[missing, k], high[missing, k] = -np.inf, np.inf
    return Boxes(low, high)


def readable(budget: FittedBudget) -> Flags:
    """A split on a cell that can become anything only gives the attacker a choice."""
    hidden, structure = budget.free | budget.ignore, budget.data.structure
    if structure is None:
        return ~hidden
    changing = structure.affected(np.isin(np.arange(len(hidden)), budget.columns))
    may_vanish = changing & structure.implied & structure.may_be_missing
    return ~(structure.affected(hidden, derived=False) | may_vanish)


class Binned(NamedTuple):
    ends: NDArray[np.uint8]  # (features, rows, 2) the bins of each box's lower and upper end
    bins: Indices  # (features,) how many
    is_text: Flags
    moves: Flags  # whether any box spans two bins


def binned(
    boxes: Boxes, rows: Indices, columns: Indices, text: Flags
) -> tuple[Binned, list[Floats]]:
    """Also, for each feature, the greatest value in each bin, or for text each bin's code."""
    ends = np.empty((len(columns), len(rows), 2), dtype=np.uint8)
    edges: list[Any] = [None] * len(columns)

    def fill(f: int) -> None:
        cells = np.column_stack([boxes.low[:, columns[f]][rows], boxes.high[:, columns[f]][rows]])
        edges[f] = (
            _commonest(cells) if text[f] else _cuts(cells[:: len(rows) // _ROWS_FOR_CUTS + 1])
        )
        _place(cells.ravel(), edges[f], text[f], ends[f].ravel())

    run_all(fill, range(len(columns)))
    count = np.array([len(each) for each in edges], dtype=np.int64)
    return Binned(ends, count, text, (ends[..., 0] != ends[..., 1]).any(axis=1)), edges


def _commonest(codes: Floats) -> Floats:
    values, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    return np.sort(values[np.argsort(-counts, kind="stable")[:MISSING]])


def _cuts(ends: Floats) -> Floats:
    """Half way between neighbouring ends, at their quantiles if there are too many."""
    values, counts = np.unique(ends[~np.isnan(ends)], return_counts=True)
    places = np.arange(len(values) - 1)
    if len(places) >= MISSING:
        # Capped, so that one common value does not use up the bins.
        ranks = np.cumsum(np.minimum(counts, counts.sum() / MISSING))
        wanted = np.arange(1, MISSING) * ranks[-1] / MISSING
        places = np.unique(np.minimum(np.searchsorted(ranks, wanted), places[-1]))
    middle = values[places] / 2 + values[places + 1] / 2
    return np.append(np.where(middle < values[places + 1], middle, values[places]), np.inf)


@jit
def _place(values: Floats, edges: Floats, is_text: bool, bins: NDArray[np.uint8]) -> None:
    padded = np.full(MISSING + 1, np.inf)
    padded[: len(edges)] = edges
    for p in range(len(values)):
        place = 0
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            place += step * (padded[place + step - 1] < values[p])
        is_known = padded[place] == values[p] if is_text else values[p] == values[p]
        bins[p] = place if is_known else MISSING
