"""What transport says of the training rows before there is a model to attack."""

from dataclasses import replace

import numpy as np

from blunt._runtime import execution
from blunt._types import Floats
from blunt.budgets.fitted import FittedBudget
from blunt.certificates.problem import FloorProblem
from blunt.pairwise.pair import distances
from blunt.solvers.transport.solve import transport_between_classes

# The duality gap of a plan that is only a starting point.
_ROUGHLY = 0.05
_SHARE_OF_TIME = 0.2  # for each of the two steps, under a time limit
_STILL_ROWS = 20_000  # tuned by benchmarks/robust_jobs.py


def transported(budget: FittedBudget) -> Floats:
    """Each row, moved towards the nearest of its partners in the Monge plans."""
    hidden = budget.hiding_free()
    paired_by = hidden.at_rest() if budget.norm_name == "cost" else hidden
    weight = budget.data.weight.copy()
    most_still_rows = max(_STILL_ROWS, 2 * int(budget.mobile.sum()))
    for code in np.flatnonzero(~budget.movers):  # a sample of such a class shows the way as well
        own = np.flatnonzero((budget.data.codes == code) & (weight > 0))
        weight[np.random.default_rng(0).permutation(own)[most_still_rows:]] = 0
    paired_by = paired_by.on(replace(paired_by.data, weight=weight))
    with execution.current().hurried(_SHARE_OF_TIME).applied():
        plans = transport_between_classes(paired_by, tol=_ROUGHLY)
    rows = np.concatenate([end for plan in plans for end in (plan.left, plan.right)])
    partners = np.concatenate([end for plan in plans for end in (plan.right, plan.left)])
    nearest_first = np.argsort(distances(hidden, rows, partners), kind="stable")
    paired, first = np.unique(rows[nearest_first], return_index=True)
    points = budget.points.copy()
    points[paired] = budget.meetings.close_gap(paired, partners[nearest_first[first]])
    return points


def best_margins(budget: FittedBudget) -> Floats:
    """Each row's margin under attack for the model with the least log loss on these rows."""
    if budget.meetings.obstacle_to_floor():
        return np.full(len(budget.points), np.inf)
    problem = FloorProblem(budget.hiding_free(), "log", None, False, 1e-3)
    with execution.current().hurried(_SHARE_OF_TIME).applied():
        floor = problem.solve(budget.radius)
        if execution.current().seconds_left():
            return floor.margins
    return np.full(len(budget.points), np.inf)  # an unfinished floor shows no row to be lost
