"""What follows from ranges of a block's inputs: its derived cells, and whether its rules hold."""

from typing import NamedTuple

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.layout import Block
from blunt.budgets.blocks.regions import Regions
from blunt.budgets.fitted import FittedBudget
from blunt.data.structure import Structure, nearest_in_type
from blunt.expressions import Ranges


class Consequences(NamedTuple):
    """What `consequences` finds, with one entry for each box of inputs."""

    derived: dict[int, Ranges]  # the range of each derived column, rounded as a model reads it
    is_possible: Flags  # false where every point breaks a rule or leaves a formula's domain


def input_ranges(budget: FittedBudget, regions: Regions, columns: Indices) -> Ranges:
    """Ranges of (regions, columns) that hold every value from own moves and from actions."""
    low = regions.low[:, columns]
    high = regions.high[:, columns]
    may_be_missing = regions.may_be_missing[:, columns]
    actions = list(enumerate(budget.ties.actions))
    # Where a region takes an action for certain, own moves cannot change that action's columns.
    for place, action in actions:
        replaced = regions.taken[:, [place]] & np.isin(columns, action.columns)
        low[replaced] = np.inf
        high[replaced] = -np.inf
        may_be_missing[replaced] = False
    # Each action that is not barred adds its values.
    for place, action in actions:
        _, in_columns, in_action = np.intersect1d(columns, action.columns, return_indices=True)
        results, _ = action.result(budget.points[regions.rows])
        is_open = ~regions.barred[:, [place]]
        values = np.where(is_open, results[:, in_action], np.nan)
        low[:, in_columns] = np.fmin(low[:, in_columns], values)
        high[:, in_columns] = np.fmax(high[:, in_columns], values)
        may_be_missing[:, in_columns] |= is_open & np.isnan(values)
    return Ranges(low=low, high=high, may_be_missing=may_be_missing)


def ranges_between(low: Floats, high: Floats) -> Ranges:
    """The ranges with these ends. Where the ends are NaN, the range holds only a missing value."""
    is_missing = np.isnan(low)
    return Ranges(
        low=np.where(is_missing, np.inf, low),
        high=np.where(is_missing, -np.inf, high),
        may_be_missing=is_missing,
    )


def consequences(budget: FittedBudget, block: Block, rows: Indices, inputs: Ranges) -> Consequences:
    """Bound a block's derived columns over boxes of its inputs, and find boxes that are ruled out.

    `inputs` has one box for each of `rows`, as (boxes, the block's inputs). The result is exact for
    a box that is a single point.
    """
    structure = budget.data.structure
    box = _box_of(budget, block, rows, inputs)
    is_possible = np.ones(len(rows), dtype=bool)
    derived = {}
    for column in block.derived:
        assert structure is not None
        found = _derived_range(structure, column, rows, box)
        _put(box, column, found)
        is_possible &= (found.low <= found.high) | found.may_be_missing
        derived[column] = found._replace(
            low=in_own_type(budget, column, found.low),
            high=in_own_type(budget, column, found.high),
        )
    for place in block.rules:
        may_hold, _ = budget.ties.rules[place].over(box)
        is_possible &= may_hold | ~budget.ties.binds[rows, place]
    return Consequences(derived, is_possible)


def in_own_type(budget: FittedBudget, column: int, values: Floats) -> Floats:
    """Derived values as a model reads them, which may be more coarsely than they are stored."""
    return nearest_in_type(values, budget.data.precision[column])


def _box_of(budget: FittedBudget, block: Block, rows: Indices, inputs: Ranges) -> Ranges:
    """Ranges over all of the user's columns, as formulas and rules read them.

    Only the block's inputs, and the unchanging columns that it reads, are filled in.
    """
    structure = budget.data.structure
    read = {column for place in block.rules for column in budget.ties.rules[place].columns}
    for column in block.derived:
        assert structure is not None
        read.update(structure.derived[column].columns)
    # The arrays are stored by column, so that the memory of unused columns is never touched.
    shape = (len(rows), len(budget.free))
    box = Ranges(
        low=np.empty(shape, order="F"),
        high=np.empty(shape, order="F"),
        may_be_missing=np.empty(shape, dtype=bool, order="F"),
    )
    for column in read.difference(block.inputs.tolist(), block.derived):
        if structure is None:
            stored = budget.points[rows, column]
        else:
            stored = _stored(structure, column, rows)
        _put(box, column, ranges_between(stored, stored))
    for place, column in enumerate(block.inputs.tolist()):
        own = inputs.column(place)
        if structure is None or column not in structure.groups:
            _put(box, column, own)
            continue
        # A one-hot member must be 1 if the range has only its code, and may be 1 if it has it.
        for code, member in enumerate(structure.groups[column].members):
            low = np.where((own.low == code) & (own.high == code), 1.0, 0.0)
            high = np.where((own.low <= code) & (code <= own.high), 1.0, 0.0)
            _put(box, member, Ranges(low=low, high=high, may_be_missing=own.may_be_missing))
    return box


def _put(box: Ranges, column: int, values: Ranges) -> None:
    box.low[:, column] = values.low
    box.high[:, column] = values.high
    box.may_be_missing[:, column] = values.may_be_missing


def _stored(structure: Structure, column: int, rows: Indices) -> Floats:
    """A column's values in these rows before any move, with a one-hot member as 0 or 1."""
    cells: Floats = structure.spread.points[rows, column]
    for group in structure.groups.values():
        for place in np.flatnonzero(group.members == column):
            return np.asarray(cells == group.codes[1, place], dtype=np.float64)
    return cells


def _derived_range(structure: Structure, column: int, rows: Indices, box: Ranges) -> Ranges:
    """A range that holds each defined value that `Structure.try_derive` gives in each box."""
    formula = structure.derived[column]
    found = formula.over(box)
    may_stay = np.ones(len(rows), dtype=bool)  # whether the box holds the row's unmoved inputs
    is_point = np.ones(len(rows), dtype=bool)  # whether every input has a single value
    for each in formula.columns:
        stored = _stored(structure, each, rows)
        own = box.column(each)
        holds_stored = (own.low <= stored) & (stored <= own.high)
        may_stay &= np.where(np.isnan(stored), own.may_be_missing, holds_stored)
        is_point &= np.where(own.may_be_missing, own.low > own.high, own.low == own.high)

    # In a column without missing cells, leaving a function's domain makes the point undefined,
    # and does not give a missing value. At a single point, the two can be told apart.
    may_be_missing = found.may_be_missing & structure.may_be_missing[column]
    doubtful = np.flatnonzero(may_be_missing & is_point)
    if len(doubtful) and not structure.spread.has_missing[column]:
        points = np.where(box.may_be_missing[doubtful], np.nan, box.low[doubtful])
        may_be_missing[doubtful] = ~formula.leaves_domain(points)

    precision = structure.spread.precision[column]
    largest = structure.largest_size[column]
    low = np.maximum(nearest_in_type(found.low, precision), -largest)
    high = np.minimum(nearest_in_type(found.high, precision), largest)

    # If its inputs do not move, the column keeps its stored value. That value may differ from the
    # formula's by a rounding.
    must_stay = may_stay & is_point
    has_number = (low <= high) & ~must_stay
    stored = _stored(structure, column, rows)
    kept = np.where(may_stay, stored, np.nan)
    return Ranges(
        low=np.fmin(np.where(has_number, low, np.inf), kept),
        high=np.fmax(np.where(has_number, high, -np.inf), kept),
        may_be_missing=(may_be_missing & ~must_stay) | (may_stay & np.isnan(stored)),
    )
