"""The box around all that each row can become, and the columns that are worth reading."""

from dataclasses import dataclass, replace

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.consequences import consequences, input_ranges
from blunt.budgets.blocks.layout import layout_of
from blunt.budgets.blocks.regions import Regions
from blunt.budgets.domain import FAR
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.norms import ROUNDING
from blunt.expressions import Ranges

_CELLS_AT_ONCE = 2**20
# A number that no radius holds back goes at least this far, and no step function has a cut beyond.
OPEN_END = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Boxes:
    """A cell that can be both missing and a number spans all numbers, which reaches every leaf."""

    low: Floats  # (rows, columns) text as codes
    high: Floats
    may_vanish: Flags  # (columns,) those that have such a cell


def boxes_of(budget: FittedBudget, numbers: Floats, mobile: Flags) -> Boxes:
    """`numbers` has the clean cells. Text and free columns keep those, as no tree needs more."""
    boxes = Boxes(numbers.copy(), numbers.copy(), np.zeros(numbers.shape[1], dtype=bool))
    moving = np.flatnonzero(budget.moving)
    movers = np.flatnonzero(mobile)
    size = _CELLS_AT_ONCE // numbers.shape[1] + 1
    for start in range(0, len(movers), size):
        rows = movers[start : start + size]
        cells = np.ix_(rows, moving)
        low, high = _opened(budget, *budget.geometry.bounding_box(rows, np.inf))
        # A budget lets a move be longer than its radius by a rounding.
        boxes.low[cells] = low[:, moving] + (low[:, moving] - numbers[cells]) * (ROUNDING - 1)
        boxes.high[cells] = high[:, moving] + (high[:, moving] - numbers[cells]) * (ROUNDING - 1)
        for column, ranges in _tied_ranges(budget, rows).items():
            _widen(boxes, rows, column, ranges)
    return boxes


def regions_of(budget: FittedBudget, movers: Indices) -> Regions:
    """All that each of these rows can reach."""
    regions = Regions.whole(budget, movers)
    low, high = _opened(budget, regions.low, regions.high)
    return replace(regions, low=low, high=high)


def _opened(budget: FittedBudget, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """A budget's open ends depend on the rows at hand, so they may stop short of a model's cuts."""
    falls_freely, rises_freely = budget.unbounded & (budget.free | (budget.max_move > FAR))
    least, greatest = budget.domain.whole_bounds
    has_number = low <= high
    lowest = np.minimum(low, np.maximum(least, -OPEN_END))
    highest = np.maximum(high, np.minimum(greatest, OPEN_END))
    return (
        np.where(has_number & falls_freely, lowest, low),
        np.where(has_number & rises_freely, highest, high),
    )


def _tied_ranges(budget: FittedBudget, rows: Indices) -> dict[int, Ranges]:
    """For the derived columns, and for the numbers that actions change."""
    if not budget.is_tied:
        return {}
    regions = regions_of(budget, rows)
    ranges = {}
    for column in np.flatnonzero(budget.set_by_actions & ~budget.text).tolist():
        found = input_ranges(budget, regions, np.array([column]))
        ranges[column] = Ranges(found.low[:, 0], found.high[:, 0], found.may_be_missing[:, 0])
    for block in layout_of(budget).blocks:
        if block.derived:
            inputs = input_ranges(budget, regions, block.inputs)
            ranges |= consequences(budget, block, rows, inputs).derived
    return ranges


def _widen(boxes: Boxes, rows: Indices, column: int, ranges: Ranges) -> None:
    has_number = ranges.low <= ranges.high
    is_either = has_number & ranges.may_be_missing
    boxes.may_vanish[column] |= is_either.any()
    low = np.where(is_either, -np.inf, np.fmin(ranges.low, boxes.low[rows, column]))
    high = np.where(is_either, np.inf, np.fmax(ranges.high, boxes.high[rows, column]))
    boxes.low[rows[has_number], column] = low[has_number]
    boxes.high[rows[has_number], column] = high[has_number]


def readable(budget: FittedBudget) -> Flags:
    """Reading a cell that can become anything for nothing only gives the attacker a choice."""
    return ~_with_groups(budget, budget.free | budget.ignore)


def readable_by_trees(budget: FittedBudget, boxes: Boxes) -> Flags:
    """A box says nothing of text that can change, or of a number that can go anywhere."""
    is_open = (budget.ties.changing & budget.text) | (budget.max_move > FAR).all(axis=0)
    return readable(budget) & ~_with_groups(budget, is_open) & ~boxes.may_vanish


def _with_groups(budget: FittedBudget, columns: Flags) -> Flags:
    structure = budget.data.structure
    return columns if structure is None else structure.affected(columns, derived=False)
