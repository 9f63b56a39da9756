"""What transport says of the training rows before there is a model to attack."""

import numpy as np

from blunt._types import Floats
from blunt.budgets.fitted import FittedBudget
from blunt.certificates.problem import FloorProblem
from blunt.pairwise.pair import distances
from blunt.solvers.transport.solve import transport_between_classes

# The duality gap of a plan that is only a starting point.
_ROUGHLY = 0.05


def transported(budget: FittedBudget) -> Floats:
    """Each row, moved towards the nearest of its partners in the Monge plans."""
    hidden = budget.hiding_free()
    paired_by = hidden.at_rest() if budget.norm_name == "cost" else hidden
    plans = transport_between_classes(paired_by, tol=_ROUGHLY)
    rows = np.concatenate([end for plan in plans for end in (plan.left, plan.right)])
    partners = np.concatenate([end for plan in plans for end in (plan.right, plan.left)])
    nearest_first = np.argsort(distances(hidden, rows, partners), kind="stable")
    paired, first = np.unique(rows[nearest_first], return_index=True)
    points = budget.points.copy()
    points[paired] = budget.close_gap(paired, partners[nearest_first[first]])
    return points


def best_margins(budget: FittedBudget) -> Floats:
    """Each row's margin under attack for the model with the least log loss on these rows."""
    if budget.obstacle_to_floor():
        return np.full(len(budget.points), np.inf)
    problem = FloorProblem(budget.hiding_free(), "log", None, False, 1e-3)
    return problem.solve(budget.radius).margins
