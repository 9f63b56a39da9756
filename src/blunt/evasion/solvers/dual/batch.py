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
    """An axis is a column that the trees read, and whose cells the options choose."""

    forest: Forest
    scores_class: Flags  # (trees, classes)
    axis: Indices  # (features,) -1 for a feature that no move changes
    value_start: Indices  # (features,) its value in cell k is values[value_start + k]
    values: Floats
    cell_count: Indices  # (axes,) a cell past these is a missing one that cannot change


class Batch(NamedTuple):
    """The tables' options are numbered one table after the other."""

    option_first: Indices  # (regions, tables) the region's options in the table
    option_count: Indices  # (regions, tables) -1 where the table does not serve the region
    cost: Floats  # (options,)
    axis_table: Indices  # (regions, axes) the table that has its cells, or -1
    axis_offset: Indices  # (regions, axes) its cell under option x is cells[axis_offset + x]
    cells: Indices
    features: Floats  # (regions, features) before any move
    total: Floats  # (regions,) and so are the next four
    own: Indices
    rival: Indices
    prune_below: Floats
    stop_at: Floats
    tie: float
    max_sweeps: int


class Answers(NamedTuple):
    bound: Floats  # (regions,) and so are the next three
    is_finished: Flags
    sweeps: Indices
    found: Indices  # how many choices
    chosen: Indices  # (regions, MAX_TIES, tables) an option of each table that serves the region


def solve_batch(model: Model, batch: Batch) -> Answers:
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
            step = found[place, block] - choices.option_start[block] if count > 1 else 0
            answers.chosen[region, place, table] = batch.option_first[region, table] + step
            block += count > 1


@jit
def _choices(model: Model, batch: Batch, region: int) -> Choices:
    """A block for each table with several options, and a last one so that there is always one."""
    first, count = batch.option_first[region], batch.option_count[region]
    block_of = np.full(len(count), -1)
    blocks = options = 0
    for table in range(len(count)):
        if count[table] > 1:
            block_of[table] = blocks
            blocks += 1
            options += count[table]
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
