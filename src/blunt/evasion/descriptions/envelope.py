"""A tied budget's envelope: a budget that contains it, in which every column moves on its own.

A model is read on the envelope, so that a derived column is a column like any other. The solvers
have the tied budget, and work out what a row can really reach.
"""

from dataclasses import replace

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.consequences import consequences, in_own_type, input_ranges
from blunt.budgets.blocks.layout import layout_of
from blunt.budgets.blocks.regions import Regions
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.target import CELLS_PER_CALL
from blunt.expressions import Ranges


def envelope_of(budget: FittedBudget) -> FittedBudget:
    """The budget's envelope, which is the budget itself if no columns are tied.

    The envelope has no rules. Derived columns, and the numbers that actions change, are free
    between the least and the greatest values that they can reach.
    """
    if not budget.is_tied:
        return budget
    data = budget.data
    layout = layout_of(budget)
    by_actions = np.flatnonzero(budget.set_by_actions & ~budget.text).tolist()
    is_freed = np.isin(np.arange(len(budget.free)), [*by_actions, *layout.inputs_of_derived])
    if (structure := data.structure) is not None:
        is_derived = np.isin(np.arange(len(is_freed)), list(structure.derived))
        data = replace(
            data,
            points=np.where(is_derived, structure.spread.points, data.points),
            has_missing=np.where(is_derived, structure.spread.has_missing, data.has_missing),
            structure=replace(structure, derived={}),
        )

    # Start from the range of each column's values, and widen it to all that any row can reach.
    low, high = (np.array(end) for end in data.extent)
    has_missing = data.has_missing.copy()

    def widen(column: int, ranges: Ranges) -> None:
        low[column] = np.fmin(low[column], ranges.low.min())
        high[column] = np.fmax(high[column], ranges.high.max())
        has_missing[column] |= ranges.may_be_missing.any()

    movers = np.flatnonzero(budget.mobile)
    size = CELLS_PER_CALL // len(is_freed) + 1
    for start in range(0, len(movers), size):
        regions = Regions.whole(budget, movers[start : start + size])
        for column in by_actions:
            widen(column, input_ranges(budget, regions, np.array([column])))
        for block in (block for block in layout.blocks if block.derived):
            inputs = input_ranges(budget, regions, block.inputs)
            for column, ranges in consequences(budget, block, regions.rows, inputs).derived.items():
                widen(column, ranges)
    ends = np.where(low <= high, [low, high], 0.0)
    return replace(
        budget,
        data=replace(data, has_missing=has_missing),
        free=budget.free | is_freed,
        bounds=np.where(is_freed, ends, budget.bounds),
        rules=(),
    )


def with_derived(budget: FittedBudget, rows: Indices, points: Floats) -> Floats:
    """Points of a tied budget as points of its envelope, with their derived cells filled in."""
    structure = budget.data.structure
    if structure is None or not structure.derived:
        return points
    spread = structure.try_derive(rows, structure.spread_groups(points)).points
    points = points.copy()
    for column in structure.derived:
        points[:, column] = in_own_type(budget, column, spread[:, column])
    return points


def stays_allowed(budget: FittedBudget, rows: Indices, points: Floats) -> Flags:
    """Whether each point is allowed, given that it is known to be within the radius."""
    if budget.is_tied:
        return budget.geometry.allows(rows, points)
    return np.ones(len(rows), dtype=bool)
