"""Runs the dual solver on many regions, from tables of their options."""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._runtime.pacing import alarm
from blunt._runtime.threads import run_all
from blunt._types import Flags, Floats, Indices
from blunt.evasion.solvers.dual.branching import maximise
from blunt.evasion.solvers.dual.factors import Choices, factors_of
from blunt.evasion.solvers.goal import MAX_TIES, Goal
from blunt.trees.forest import Forest


class Model(NamedTuple):
    """A forest and its axes. An axis is a column that trees read, and whose cell options choose."""

    forest: Forest
    scores_class: Flags  # (trees, classes)
    axis: Indices  # (features,) -1 for a feature that no move changes
    value_start: Indices  # (features,) its value in cell k is values[value_start + k]
    values: Floats
    cell_count: Indices  # (axes,) a cell number past this count means a fixed missing value


class Batch(NamedTuple):
    """The options of many regions. Options are numbered through all the tables, in order."""

    option_first: Indices  # (regions, tables) the region's first option in the table
    option_count: Indices  # (regions, tables) -1 where the table does not serve the region
    cost: Floats  # (options,)
    axis_table: Indices  # (regions, axes) the table whose options set the axis, or -1
    axis_offset: Indices  # (regions, axes) its cell under option x is cells[axis_offset + x]
    cells: Indices
    features: Floats  # (regions, features) before any move
    total: Floats  # (regions,) what the row may spend
    own: Indices  # (regions,)
    rival: Indices  # (regions,)
    prune_below: Floats  # (regions,)
    stop_at: Floats  # (regions,)
    tie: float
    max_sweeps: int


class Answers(NamedTuple):
    bound: Floats  # (regions,)
    is_finished: Flags  # (regions,)
    sweeps: Indices  # (regions,)
    found: Indices  # (regions,) how many entries of `chosen` are filled
    chosen: Indices  # (regions, MAX_TIES, tables) an option of each table that serves the region


def solve_batch(model: Model, batch: Batch) -> Answers:
    """The best choices of options in each region, and a bound on its gain."""
    regions, tables = batch.option_first.shape
    answers = Answers(
        bound=np.full(regions, np.inf),
        is_finished=np.zeros(regions, dtype=bool),
        sweeps=np.zeros(regions, dtype=np.int64),
        found=np.zeros(regions, dtype=np.int64),
        chosen=np.empty((regions, MAX_TIES, tables), dtype=np.int64),
    )

    def work(region: int) -> None:
        if not is_late[0]:
            _solve(model, batch, region, answers, is_late)

    with alarm() as is_late:
        run_all(work, range(regions))
    return answers


@jit
def _solve(model: Model, batch: Batch, region: int, answers: Answers, is_late: Flags) -> None:
    """Solve one region, and write the result to `answers`."""
    choices = _choices(model, batch, region)
    if not choices.total >= 0:
        answers.bound[region] = -np.inf
        answers.is_finished[region] = True
        return
    own, rival = batch.own[region], batch.rival[region]
    factors = factors_of(model.forest, model.scores_class, choices, own, rival)
    goal = Goal(
        prune_below=batch.prune_below[region],
        stop_at=batch.stop_at[region],
        tie=batch.tie,
        max_nodes=batch.max_sweeps,
    )
    found = np.empty((MAX_TIES, len(choices.option_start) - 1), dtype=np.int64)
    outcome = maximise(choices, factors, goal, found, is_late)
    answers.bound[region] = outcome.bound
    answers.is_finished[region] = outcome.is_finished
    answers.sweeps[region] = outcome.nodes
    answers.found[region] = outcome.points
    for place in range(outcome.points):
        block = 0
        for table, count in enumerate(batch.option_count[region]):
            step = 0
            if count > 1:  # only such a table has a block
                step = found[place, block] - choices.option_start[block]
                block += 1
            answers.chosen[region, place, table] = batch.option_first[region, table] + step


@jit
def _choices(model: Model, batch: Batch, region: int) -> Choices:
    """The options of one region, as the solver takes them.

    Each table with several options becomes a block. A last block with one free option is added, so
    that there is always at least one block.
    """
    first = batch.option_first[region]
    count = batch.option_count[region]
    block_of = np.full(len(count), -1)
    blocks = 0
    options = 0
    for table in range(len(count)):
        if count[table] > 1:
            block_of[table] = blocks
            blocks += 1
            options += count[table]

    # Each table's cheapest option is paid for at once. A table with no options costs infinity.
    option_start = np.zeros(blocks + 2, dtype=np.int64)
    cost = np.zeros(options + 1)
    total = batch.total[region]
    for table, block in enumerate(block_of):
        least = np.inf if count[table] >= 0 else 0.0
        for step in range(count[table]):
            least = min(least, batch.cost[first[table] + step])
        total -= least
        if block >= 0:
            option_start[block + 1] = option_start[block] + count[table]
            for step in range(count[table]):
                cost[option_start[block] + step] = batch.cost[first[table] + step] - least
    option_start[blocks + 1] = options + 1

    features = len(model.axis)
    size = 0
    for axis in model.axis:
        if axis >= 0 and batch.axis_table[region, axis] >= 0:
            size += count[batch.axis_table[region, axis]]
    choices = Choices(
        option_start=option_start,
        cost=cost,
        total=total,
        block=np.full(features, -1),
        value_offset=np.zeros(features, dtype=np.int64),
        sorted_end=np.zeros(features, dtype=np.int64),
        values=np.empty(size),
        fixed=batch.features[region].copy(),
    )

    # Look up the value of each feature under each option.
    filled = 0
    for feature, axis in enumerate(model.axis):
        table = batch.axis_table[region, axis] if axis >= 0 else -1
        if table < 0 or count[table] == 0:
            continue
        values = choices.values[filled : filled + count[table]]
        for step in range(len(values)):
            cell = batch.cells[batch.axis_offset[region, axis] + first[table] + step]
            is_known = cell < model.cell_count[axis]
            place = model.value_start[feature] + cell
            values[step] = model.values[place] if is_known else choices.fixed[feature]
        if count[table] == 1:
            choices.fixed[feature] = values[0]
            continue
        start = option_start[block_of[table]]
        choices.block[feature] = block_of[table]
        choices.value_offset[feature] = filled - start
        choices.sorted_end[feature] = start + _sorted_length(values)
        filled += count[table]
    return choices


@jit
def _sorted_length(values: Floats) -> int:
    """How many of the first values only rise, or only fall, with no NaN among them."""
    may_rise = may_fall = True
    for place in range(1, len(values)):
        may_rise &= values[place] >= values[place - 1]
        may_fall &= values[place] <= values[place - 1]
        if not (may_rise or may_fall):
            return place
    return len(values)
