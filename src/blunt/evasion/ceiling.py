"""The score that no model passes, from the pairs of rows that can really become the same row."""

import numpy as np

from blunt._types import Flags, Indices
from blunt.certificates.problem import FloorProblem
from blunt.certificates.roc import RocCeiling
from blunt.evasion.metrics import Metric
from blunt.evasion.target import CELLS_PER_CALL
from blunt.evasion.worst import WorstSoFar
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


def ceiling_of(metric: Metric, worst: WorstSoFar) -> float | RocCeiling | None:
    """For recall, a curve. Each meeting point is also offered as an attack, since the model is
    wrong on one of its rows."""
    budget, loss, name = worst.target.budget, _LOSS_BEHIND.get(metric.name), metric.name
    is_curve = name in ("recall", "roc_auc")
    unsuited = (is_curve or loss == "square") and worst.target.classes > 2
    if (
        loss is None
        or unsuited
        or budget.meetings.obstacle_to_floor()
        or len(budget.data.classes) < 2
    ):
        return None
    # A curve is the same for any weights of the classes, and a rare class converges best at equal.
    balanced = is_curve or name == "balanced_accuracy"
    problem = FloorProblem(budget.hiding_free(), loss, None, balanced, 1e-4)
    solved = problem.solve(budget.radius)
    # Some meet only by the floor's slack, or between the values of their type.
    meets = _offer_meeting_points(worst, solved.pairs)
    pairs, mass, lower = solved.pairs[meets], solved.mass[meets], solved.lower
    if is_curve:
        curve = RocCeiling.of(
            worst.target.truth == (metric.positive or 0), problem.weight, pairs, mass
        )
        return curve if name == "recall" else curve.area
    if not meets.all():
        _, shares = within_weights(pairs[:, 0], pairs[:, 1], mass, problem.weight)
        lower = float(problem.weight @ row_risk(problem.loss, budget.data.codes == 1, shares))
        lower *= 1 - 1e-13
    return 1 - lower if loss == "zero-one" else 0.0 - lower


def _offer_meeting_points(worst: WorstSoFar, pairs: Indices) -> Flags:
    """Returns which pairs meet."""
    budget, meets = worst.target.budget, np.ones(len(pairs), dtype=bool)
    size = CELLS_PER_CALL // budget.points.shape[1] + 1
    for start in range(0, len(pairs), size):
        i, j = pairs[start : start + size].T.copy()
        first, second = budget.meetings.close_gap(i, j), budget.meetings.close_gap(j, i)
        same = (first == second) | (np.isnan(first) & np.isnan(second))
        meets[start : start + size] = same.all(axis=1)
        worst.offer(np.append(i, j), np.vstack([first, second]), ask=True)
    return meets
