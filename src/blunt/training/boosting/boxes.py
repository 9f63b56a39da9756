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
# A box reaches at least this far where no radius limits a number. No step function cuts beyond it.
OPEN_END = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Boxes:
    """The lowest and the highest value that each cell of each row can take.

    A cell that can be either missing or a number spans all numbers, so it reaches every leaf.
    """

    low: Floats  # (rows, columns) text as codes
    high: Floats
    may_become_missing: Flags  # (columns,) whether some cell can be either missing or a number


def boxes_of(budget: FittedBudget, numbers: Floats, mobile: Flags) -> Boxes:
    """The box of each row, whose clean values are in `numbers`. Only `mobile` rows move.

    Text and free columns keep their clean values, because trees do not read them if they can
    change.
    """
    boxes = Boxes(
        low=numbers.copy(),
        high=numbers.copy(),
        may_become_missing=np.zeros(numbers.shape[1], dtype=bool),
    )
    moving_columns = np.flatnonzero(budget.moving)
    movers = np.flatnonzero(mobile)
    rows_at_once = _CELLS_AT_ONCE // numbers.shape[1] + 1
    for start in range(0, len(movers), rows_at_once):
        rows = movers[start : start + rows_at_once]
        cells = np.ix_(rows, moving_columns)
        low, high = budget.geometry.bounding_box(rows, ranges=np.inf)
        low, high = _with_open_ends(budget, low, high)
        # A budget lets a move be longer than its radius by a rounding error, so the box does too.
        low, high = low[:, moving_columns], high[:, moving_columns]
        boxes.low[cells] = low + (low - numbers[cells]) * (ROUNDING - 1)
        boxes.high[cells] = high + (high - numbers[cells]) * (ROUNDING - 1)
        for column, ranges in _tied_ranges(budget, rows).items():
            _widen(boxes, rows, column, ranges)
    return boxes


def regions_of(budget: FittedBudget, movers: Indices) -> Regions:
    """For each of these rows, the region that holds all the points that it can reach."""
    regions = Regions.whole(budget, movers)
    low, high = _with_open_ends(budget, regions.low, regions.high)
    return replace(regions, low=low, high=high)


def _with_open_ends(budget: FittedBudget, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The ranges, widened to `OPEN_END` or the column's bound where no radius limits a move.

    The ends that a budget gives such a number depend on the rows at hand, so they may stop short of
    a model's cuts.
    """
    is_unlimited = budget.free | (budget.max_move > FAR)  # (2, columns): down and up
    falls_freely, rises_freely = budget.unbounded & is_unlimited
    least, greatest = budget.domain.whole_bounds
    has_number = low <= high
    lowest = np.minimum(low, np.maximum(least, -OPEN_END))
    highest = np.maximum(high, np.minimum(greatest, OPEN_END))
    return (
        np.where(has_number & falls_freely, lowest, low),
        np.where(has_number & rises_freely, highest, high),
    )


def _tied_ranges(budget: FittedBudget, rows: Indices) -> dict[int, Ranges]:
    """The range in these rows of each derived column, and of each number that an action changes."""
    if not budget.is_tied:
        return {}
    regions = regions_of(budget, rows)
    ranges = {}
    for column in np.flatnonzero(budget.set_by_actions & ~budget.text).tolist():
        ranges[column] = input_ranges(budget, regions, np.array([column])).column(0)
    for block in layout_of(budget).blocks:
        if block.derived:
            inputs = input_ranges(budget, regions, block.inputs)
            ranges |= consequences(budget, block, rows, inputs).derived
    return ranges


def _widen(boxes: Boxes, rows: Indices, column: int, ranges: Ranges) -> None:
    """Widen one column of these rows' boxes, in place, to include the ranges."""
    has_number = ranges.low <= ranges.high
    is_number_or_missing = has_number & ranges.may_be_missing
    boxes.may_become_missing[column] |= is_number_or_missing.any()
    low = np.where(is_number_or_missing, -np.inf, np.fmin(ranges.low, boxes.low[rows, column]))
    high = np.where(is_number_or_missing, np.inf, np.fmax(ranges.high, boxes.high[rows, column]))
    boxes.low[rows[has_number], column] = low[has_number]
    boxes.high[rows[has_number], column] = high[has_number]


def readable_columns(budget: FittedBudget) -> Flags:
    """The columns that a model may read, which are all but the ignored and the free ones.

    A free cell can become anything at no cost, so reading it would only give the attacker a choice.
    """
    return ~_with_groups(budget, budget.free | budget.ignore)


def columns_for_trees(budget: FittedBudget, boxes: Boxes) -> Flags:
    """The readable columns for which a box gives a useful bound.

    That leaves out text that can change, and numbers that can go anywhere or become missing.
    """
    is_changing_text = budget.ties.changing & budget.text
    goes_anywhere = (budget.max_move > FAR).all(axis=0)
    is_open = _with_groups(budget, is_changing_text | goes_anywhere)
    return readable_columns(budget) & ~is_open & ~boxes.may_become_missing


def _with_groups(budget: FittedBudget, columns: Flags) -> Flags:
    """The flags, with each one-hot group's flag copied to all of the group's columns."""
    structure = budget.data.structure
    return columns if structure is None else structure.affected(columns, derived=False)
