"""Runs the solver by boxes on many rows, whose columns all move on their own."""

from typing import NamedTuple

import numpy as np

from blunt._runtime import execution
from blunt._runtime.jit import jit
from blunt._runtime.pacing import alarm
from blunt._runtime.threads import run_all
from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.regions import totals
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.knapsack import MoveCosts
from blunt.evasion.solvers.boxes.branch_and_bound import Problem, maximise
from blunt.evasion.solvers.boxes.leaves import Row, reachable_leaves
from blunt.evasion.solvers.celled import CelledForest
from blunt.evasion.solvers.goal import MAX_TIES, Goal
from blunt.evasion.solvers.pairs import ClassPairs, Solutions
from blunt.trees.cells import Cells, locate
from blunt.trees.forest import Forest

_NODES_PER_TASK = 64_000  # few enough that threads finish together


class _Batch(NamedTuple):
    forest: Forest
    scores_class: Flags  # (trees, classes)
    cells: Cells
    costs: MoveCosts
    is_box: bool
    tie: float
    max_nodes: int
    # These have one entry for each pair.
    rows: Row
    total: Floats  # what the row may spend
    own: Indices
    rival: Indices
    prune_below: Floats
    stop_at: Floats


def solve_by_boxes(
    model: CelledForest, budget: FittedBudget, pairs: ClassPairs, max_nodes: int
) -> Solutions:
    """The best points that `max_nodes` boxes find for each pair, and a bound on its gain."""
    cells = model.cells
    origin = budget.points[pairs.rows]
    low, high = budget.geometry.bounding_box(pairs.rows, ranges=np.inf, radii=pairs.radius)
    high[:, budget.domain.may_be_missing] = np.nan  # the missing value is an axis's last cell
    radii = np.full(len(pairs), budget.radius) if pairs.radius is None else pairs.radius
    batch = _Batch(
        forest=model.forest,
        scores_class=model.scores_class,
        cells=cells,
        costs=budget.costs,
        is_box=budget.is_box,
        tie=model.rounding if pairs.with_ties else 0.0,
        max_nodes=max_nodes,
        rows=Row(
            features=model.clean_features(pairs.rows),
            origin=np.ascontiguousarray(origin[:, cells.columns]),
            cell=locate(cells, origin),
            low=locate(cells, low),
            high=locate(cells, high),
        ),
        total=totals(budget, radii),
        own=pairs.own,
        rival=pairs.rival,
        prune_below=pairs.prune_below,
        stop_at=pairs.stop_at,
    )
    bound = np.full(len(pairs), np.inf)
    solved = np.zeros(len(pairs), dtype=bool)
    least_tasks = 4 * execution.current().thread_count
    size = min(_NODES_PER_TASK // max_nodes, len(pairs) // least_tasks) + 1
    # Each task's table, by its first pair. The empty one is there in case there is no task.
    found = {-1: np.zeros((0, len(cells.columns) + 1), dtype=np.int64)}

    def work(first: int) -> None:
        end = min(first + size, len(pairs))
        found[first] = _solve(batch, first, end, bound, solved, is_late)

    with alarm() as is_late:
        run_all(work, range(0, len(pairs), size))
    table = np.concatenate([found[first] for first in sorted(found)])
    pair = table[:, 0]
    where = table[:, 1:]
    points = nearest_points(cells, budget, pairs.rows[pair], where)
    # Rounding to the rows' types can take a point out of its cells.
    solved[pair[(locate(cells, points) != where).any(axis=1)]] = False
    return Solutions(points=points, pair=pair, bound=bound, solved=solved)


def nearest_points(cells: Cells, budget: FittedBudget, rows: Indices, where: Indices) -> Floats:
    """For each row, the nearest point in the cells `where`, projected into the budget."""
    points = budget.points[rows]
    origin = points[:, cells.columns]
    places = cells.start[:-1] + np.maximum(where, 0)
    # A missing value that has to become a number starts from its column's greatest value.
    greatest = np.nan_to_num(budget.data.extent[1][cells.columns])
    start = np.where(np.isnan(origin), greatest, origin)
    nearest = np.clip(start, cells.first[places], cells.last[places])
    points[:, cells.columns] = np.where(where == locate(cells, points), origin, nearest)
    return budget.geometry.project(rows, points)


@jit
def _solve(
    batch: _Batch, start: int, end: int, bound: Floats, solved: Flags, is_late: Flags
) -> Indices:
    """Solve the pairs from `start` up to `end`, and fill in their `bound` and `solved`.

    Returns a table with a row for each point that was found: its pair, and then its cells.
    """
    axes = len(batch.cells.columns)
    found = np.empty((MAX_TIES, axes), dtype=np.int64)
    table = np.empty(((end - start) * MAX_TIES, axes + 1), dtype=np.int64)
    filled = 0
    for pair in range(start, end):
        if is_late[0]:
            break
        problem = _problem(batch, pair)
        goal = Goal(
            prune_below=batch.prune_below[pair],
            stop_at=batch.stop_at[pair],
            tie=0.0 if problem.leaves.is_exact else batch.tie,
            max_nodes=batch.max_nodes,
        )
        outcome = maximise(problem, goal, found)
        bound[pair] = outcome.bound
        solved[pair] = outcome.is_finished
        for place in range(outcome.points):
            table[filled, 0] = pair
            for axis in range(axes):
                table[filled, axis + 1] = found[place, axis]
            filled += 1
    return table[:filled].copy()


@jit
def _problem(batch: _Batch, pair: int) -> Problem:
    row = Row(
        features=batch.rows.features[pair],
        origin=batch.rows.origin[pair],
        cell=batch.rows.cell[pair],
        low=batch.rows.low[pair],
        high=batch.rows.high[pair],
    )
    costs = MoveCosts(
        rise=batch.costs.rise,
        fall=batch.costs.fall,
        fee=batch.costs.fee,
        power=batch.costs.power,
        total=batch.total[pair],
    )
    own, rival = batch.own[pair], batch.rival[pair]
    leaves = reachable_leaves(batch.forest, batch.scores_class, batch.cells, costs, row, own, rival)
    return Problem(leaves=leaves, cells=batch.cells, costs=costs, row=row, is_box=batch.is_box)
