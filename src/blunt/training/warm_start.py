"""Starting points and margins for robust training, found before there is a model to attack."""

from dataclasses import replace

import numpy as np

from blunt._runtime import execution
from blunt._types import Floats
from blunt.budgets.fitted import FittedBudget
from blunt.certificates.problem import FloorProblem
from blunt.pairwise.pair import distances
from blunt.solvers.transport.solve import transport_between_classes

# The duality gap of a plan that is only a starting point.
_PLAN_TOLERANCE = 0.05
_SHARE_OF_TIME = 0.2  # for each of the two steps, under a time limit
# A larger class that cannot move is sampled. Tuned by benchmarks/robust_jobs.py.
_STILL_ROWS = 20_000


def transported(budget: FittedBudget) -> Floats:
    """Each row, moved towards the nearest of its partners in the Monge plans."""
    hidden = budget.hiding_free()
    paired_by = hidden.at_rest() if budget.norm_name == "cost" else hidden
    weight = budget.data.weight.copy()
    most_still_rows = max(_STILL_ROWS, 2 * int(budget.mobile.sum()))
    # For a class that cannot move, a sample shows the movers where to go as well as all its rows.
    for code in np.flatnonzero(~budget.movers):
        own = np.flatnonzero((budget.data.codes == code) & (weight > 0))
        left_out = np.random.default_rng(0).permutation(own)[most_still_rows:]
        weight[left_out] = 0
    paired_by = paired_by.on(replace(paired_by.data, weight=weight))
    with execution.current().hurried(_SHARE_OF_TIME).applied():
        plans = transport_between_classes(paired_by, tol=_PLAN_TOLERANCE)
    rows = np.concatenate([end for plan in plans for end in (plan.left, plan.right)])
    partners = np.concatenate([end for plan in plans for end in (plan.right, plan.left)])
    nearest_first = np.argsort(distances(hidden, rows, partners), kind="stable")
    paired, first = np.unique(rows[nearest_first], return_index=True)
    points = budget.points.copy()
    points[paired] = budget.meetings.close_gap(paired, partners[nearest_first[first]])
    return points


def best_margins(budget: FittedBudget) -> Floats:
    """Each row's margin under attack, for the model that attains the floor of the log loss.

    The margins are all infinite if this budget has no floor, or if time runs out.
    """
    if budget.meetings.obstacle_to_floor():
        return np.full(len(budget.points), np.inf)
    problem = FloorProblem(
        budget.hiding_free(), loss="log", lipschitz=None, balanced=False, tol=1e-3
    )
    with execution.current().hurried(_SHARE_OF_TIME).applied():
        floor = problem.solve(budget.radius)
        if execution.current().seconds_left():
            return floor.margins
    return np.full(len(budget.points), np.inf)  # an unfinished floor shows no row to be lost
