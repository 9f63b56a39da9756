"""A budget that holds a tied one, and in which every column moves on its own.

A model is read on this, so that a derived column is a column like any other. What a row can
really reach is left to the solvers, which have the tied budget.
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
    """Derived columns and the numbers that actions change are free, between the ends they reach."""
    if not budget.is_tied:
        return budget
    data = budget.data
    layout = layout_of(budget)
    by_actions = np.flatnonzero(budget.set_by_actions & ~budget.text).tolist()
    freed = np.isin(np.arange(len(budget.free)), [*by_actions, *layout.inputs_of_derived])
    if (structure := data.structure) is not None:
        is_derived = np.isin(np.arange(len(freed)), list(structure.derived))
        data = replace(
            data,
            points=np.where(is_derived, structure.spread.points, data.points),
            has_missing=np.where(is_derived, structure.spread.has_missing, data.has_missing),
            structure=replace(structure, derived={}),
        )

    low, high = (np.array(end) for end in data.extent)
    has_missing = data.has_missing.copy()

    def widen(column: int, ranges: Ranges) -> None:
        low[column] = np.fmin(low[column], ranges.low.min())
        high[column] = np.fmax(high[column], ranges.high.max())
        has_missing[column] |= ranges.may_be_missing.any()

    movers = np.flatnonzero(budget.mobile)
    size = CELLS_PER_CALL // len(freed) + 1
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
        free=budget.free | freed,
        bounds=np.where(freed, ends, budget.bounds),
        rules=(),
    )


def with_derived(budget: FittedBudget, rows: Indices, points: Floats) -> Floats:
    """Points of a tied budget as points of its envelope."""
    structure = budget.data.structure
    if structure is None or not structure.derived:
        return points
    spread = structure.try_derive(rows, structure.spread_groups(points)).points
    points = points.copy()
    for column in structure.derived:
        points[:, column] = in_own_type(budget, column, spread[:, column])
    return points


def stays_allowed(budget: FittedBudget, rows: Indices, points: Floats) -> Flags:
    """For points that keep to the radius, which leaves only the ties to check."""
    return (
        budget.geometry.allows(rows, points) if budget.is_tied else np.ones(len(rows), dtype=bool)
    )
