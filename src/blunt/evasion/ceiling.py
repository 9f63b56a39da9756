"""The highest score of any model, from the pairs of rows that can really become the same row."""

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
    """A number, or for recall a curve. None if the floor says nothing of this score.

    Each meeting point is also offered as an attack, since the model is wrong on one of its rows.
    """
    target = bracket.target
    budget = target.budget
    loss = _LOSS_BEHIND.get(metric.name)
    is_curve = metric.name in ("recall", "roc_auc")
    if loss is None or len(budget.data.classes) < 2 or budget.meetings.obstacle_to_floor():
        return None
    if budget.slots is not None:  # the floor would see only the cells in slots
        return None
    if target.classes > 2 and (is_curve or loss == "square"):
        return None
    # A curve is the same for any weights of the classes, and a rare class converges best at equal.
    balanced = is_curve or metric.name == "balanced_accuracy"
    problem = FloorProblem(budget.hiding_free(), loss, None, balanced, _TOLERANCE)
    solved = problem.solve(budget.radius)
    # Some meet only by the floor's slack, or between the values of their type.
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
        floor *= 1 - 1e-13
    return 1 - floor if loss == "zero-one" else 0.0 - floor


def _offer_meeting_points(bracket: Bracket, pairs: Indices) -> Flags:
    """Returns which pairs meet."""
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
