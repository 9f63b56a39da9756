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
    derived: dict[int, Ranges]  # by column, in its own type
    is_possible: Flags  # false where every point breaks a rule or leaves a formula's domain


def input_ranges(budget: FittedBudget, regions: Regions, columns: Indices) -> Ranges:
    """All that these columns can become, by their own moves or by actions."""
    low = regions.low[:, columns]
    high = regions.high[:, columns]
    may_be_missing = regions.may_be_missing[:, columns]
    actions = list(enumerate(budget.ties.actions))
    for place, action in actions:
        replaced = regions.taken[:, [place]] & np.isin(columns, action.columns)
        low[replaced], high[replaced] = np.inf, -np.inf
        may_be_missing[replaced] = False
    for place, action in actions:
        _, ours, its = np.intersect1d(columns, action.columns, return_indices=True)
        values = action.result(budget.points[regions.rows])[0][:, its]
        is_open = ~regions.barred[:, [place]]
        low[:, ours] = np.fmin(low[:, ours], np.where(is_open, values, np.nan))
        high[:, ours] = np.fmax(high[:, ours], np.where(is_open, values, np.nan))
        may_be_missing[:, ours] |= is_open & np.isnan(values)
    return Ranges(low, high, may_be_missing)


def ranges_between(low: Floats, high: Floats) -> Ranges:
    """Of ends that are NaN where the cell is missing."""
    is_missing = np.isnan(low)
    return Ranges(
        np.where(is_missing, np.inf, low), np.where(is_missing, -np.inf, high), is_missing
    )


def consequences(budget: FittedBudget, block: Block, rows: Indices, inputs: Ranges) -> Consequences:
    """`inputs` has (rows, the block's inputs). The result is exact where those are one point."""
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
    """Ranges of the user's columns. Only those that the block reads are filled in."""
    structure = budget.data.structure
    read = {column for place in block.rules for column in budget.ties.rules[place].columns}
    for column in block.derived:
        assert structure is not None
        read.update(structure.derived[column].columns)
    # By columns, so that the memory of the others is never touched.
    shape = (len(rows), len(budget.free))
    box = Ranges(
        low=np.empty(shape, order="F"),
        high=np.empty(shape, order="F"),
        may_be_missing=np.empty(shape, dtype=bool, order="F"),
    )
    for column in read.difference(block.inputs.tolist(), block.derived):
        stored = (
            budget.points[rows, column] if structure is None else _stored(structure, column, rows)
        )
        _put(box, column, ranges_between(stored, stored))
    for place, column in enumerate(block.inputs.tolist()):
        own = Ranges(inputs.low[:, place], inputs.high[:, place], inputs.may_be_missing[:, place])
        if structure is None or column not in structure.groups:
            _put(box, column, own)
            continue
        for code, member in enumerate(structure.groups[column].members):
            low = np.where((own.low == code) & (own.high == code), 1.0, 0.0)
            high = np.where((own.low <= code) & (code <= own.high), 1.0, 0.0)
            _put(box, member, Ranges(low, high, own.may_be_missing))
    return box


def _put(box: Ranges, column: int, values: Ranges) -> None:
    box.low[:, column] = values.low
    box.high[:, column] = values.high
    box.may_be_missing[:, column] = values.may_be_missing


def _stored(structure: Structure, column: int, rows: Indices) -> Floats:
    """A column's cells as they came, as a formula reads them."""
    cells: Floats = structure.spread.points[rows, column]
    for group in structure.groups.values():
        for place in np.flatnonzero(group.members == column):
            return np.asarray(cells == group.codes[1, place], dtype=np.float64)
    return cells


def _derived_range(structure: Structure, column: int, rows: Indices, box: Ranges) -> Ranges:
    """The values that `Structure.try_derive` gives in the box, where it is defined."""
    formula = structure.derived[column]
    found = formula.over(box)
    may_stay = np.ones(len(rows), dtype=bool)
    is_point = np.ones(len(rows), dtype=bool)
    for each in formula.columns:
        stored = _stored(structure, each, rows)
        low, high, is_missing = box.low[:, each], box.high[:, each], box.may_be_missing[:, each]
        may_stay &= np.where(np.isnan(stored), is_missing, (low <= stored) & (stored <= high))
        is_point &= np.where(is_missing, low > high, low == high)

    may_be_missing = found.may_be_missing & structure.may_be_missing[column]
    doubtful = np.flatnonzero(may_be_missing & is_point)
    if len(doubtful) and not structure.spread.has_missing[column]:
        points = np.where(box.may_be_missing[doubtful], np.nan, box.low[doubtful])
        may_be_missing[doubtful] = ~formula.leaves_domain(points)

    # A cell whose inputs did not move keeps its stored value, which may differ by a rounding.
    must_stay = may_stay & is_point
    precision = structure.spread.precision[column]
    largest = structure.largest_size[column]
    low = np.maximum(nearest_in_type(found.low, precision), -largest)
    high = np.minimum(nearest_in_type(found.high, precision), largest)
    has_number = (low <= high) & ~must_stay
    stored = _stored(structure, column, rows)
    kept = np.where(may_stay, stored, np.nan)
    return Ranges(
        low=np.fmin(np.where(has_number, low, np.inf), kept),
        high=np.fmax(np.where(has_number, high, -np.inf), kept),
        may_be_missing=(may_be_missing & ~must_stay) | (may_stay & np.isnan(stored)),
    )
