"""The ceiling: the highest score under attack that any model could have on these rows.

If two rows of different classes can move to the same point, every model is wrong on one of them.
The floor's solver finds such pairs.
"""

import numpy as np

from blunt._types import Flags, Indices
from blunt.certificates.problem import FloorProblem
from blunt.certificates.roc import RocCeiling
from blunt.data.dataset import same_cells
from blunt.evasion.bracket import Bracket
from blunt.evasion.metrics import Metric
from blunt.evasion.target import CELLS_PER_CALL
from blunt.solvers.floor.demand import row_risk
from blunt.solvers.floor.programme import within_weights

# For each score that has a ceiling, the loss whose floor gives it.
_LOSS_BEHIND = {
    "accuracy": "zero-one",
    "balanced_accuracy": "zero-one",
    "neg_log_loss": "log",
    "neg_brier_score": "square",
    "recall": "log",
    "roc_auc": "log",
}
_TOLERANCE = 1e-4


def ceiling_of(metric: Metric, bracket: Bracket) -> float | RocCeiling | None:
    """The ceiling of this score, or None if the floor says nothing of it.

    For recall it is a curve over the rate of false positives. Each point where two rows meet is
    also offered to the bracket as an attack, since the model is wrong on one of those rows.
    """
    target = bracket.target
    budget = target.budget
    loss = _LOSS_BEHIND.get(metric.name)
    is_curve = metric.name in ("recall", "roc_auc")
    if loss is None or len(budget.data.classes) < 2 or budget.meetings.obstacle_to_floor():
        return None
    if budget.slots is not None:  # the floor would see only the cells in slots
        return None
    if target.n_classes > 2 and (is_curve or loss == "square"):
        return None
    # A ROC curve does not depend on the weights of the classes. With a rare class, the solver
    # converges best if they are equal.
    balanced = is_curve or metric.name == "balanced_accuracy"
    problem = FloorProblem(budget.hiding_free(), loss, None, balanced, _TOLERANCE)
    solved = problem.solve(budget.radius)
    # Pairs that meet only by the floor's slack, or at a value that their type lacks, are dropped.
    meets = _offer_meeting_points(bracket, solved.pairs)
    pairs = solved.pairs[meets]
    mass = solved.mass[meets]
    if is_curve:
        is_positive = target.truth == (metric.positive or 0)
        curve = RocCeiling.of(is_positive, problem.weight, pairs, mass)
        return curve if metric.name == "recall" else curve.area
    floor = solved.lower
    if not meets.all():
        _, shares = within_weights(pairs[:, 0], pairs[:, 1], mass, problem.weight)
        floor = float(problem.weight @ row_risk(problem.loss, budget.data.codes == 1, shares))
        floor *= 1 - 1e-13  # so that rounding cannot raise it
    if loss == "zero-one":
        return 1 - floor
    return 0.0 - floor  # -floor could be a negative zero


def _offer_meeting_points(bracket: Bracket, pairs: Indices) -> Flags:
    """Move the rows of each pair towards each other, and offer those points as attacks.

    Returns which pairs end at exactly the same point.
    """
    budget = bracket.target.budget
    meets = np.ones(len(pairs), dtype=bool)
    size = CELLS_PER_CALL // budget.points.shape[1] + 1
    for start in range(0, len(pairs), size):
        part = slice(start, start + size)
        i, j = pairs[part].T.copy()
        first = budget.meetings.close_gap(i, j)
        second = budget.meetings.close_gap(j, i)
        meets[part] = same_cells(first, second).all(axis=1)
        rows = np.append(i, j)
        is_open = bracket.open[rows]
        bracket.offer(rows[is_open], np.vstack([first, second])[is_open], ask=True)
    return meets
