"""The score that no model passes, from the pairs of rows that can really become the same row."""

import numpy as np

from blunt._types import Flags, Indices
from blunt.certificates.problem import FloorProblem
from blunt.evasion.target import CELLS_PER_CALL
from blunt.evasion.worst import WorstSoFar
from blunt.solvers.floor.demand import row_risk
from blunt.solvers.floor.programme import within_weights

_LOSS_BEHIND = {
    "accuracy": "zero-one",
    "balanced_accuracy": "zero-one",
    "neg_log_loss": "log",
    "neg_brier_score": "square",
}


def ceiling_of(scoring: str, worst: WorstSoFar) -> float | None:
    """Also offers each meeting point as an attack, since the model is wrong on one of its rows."""
    budget, loss = worst.target.budget, _LOSS_BEHIND.get(scoring)
    unsuited = loss == "square" and worst.target.classes > 2
    if loss is None or unsuited or budget.rounds_moves or len(budget.data.classes) < 2:
        return None
    problem = FloorProblem(budget.hiding_free(), loss, None, scoring == "balanced_accuracy", 1e-4)
    solved = problem.solve(budget.radius)
    lower, meets = solved.lower, _offer_meeting_points(worst, solved.pairs)
    if not meets.all():  # they met only by the floor's slack, or between the values of their type
        i, j = solved.pairs[meets].T
        _, shares = within_weights(i, j, solved.mass[meets], problem.weight)
        lower = float(problem.weight @ row_risk(problem.loss, budget.data.codes == 1, shares))
        lower *= 1 - 1e-13
    return 1 - lower if loss == "zero-one" else 0.0 - lower


def _offer_meeting_points(worst: WorstSoFar, pairs: Indices) -> Flags:
    """Returns which pairs meet."""
    budget, meets = worst.target.budget, np.ones(len(pairs), dtype=bool)
    size = CELLS_PER_CALL // budget.points.shape[1] + 1
    for start in range(0, len(pairs), size):
        i, j = pairs[start : start + size].T.copy()
        first, second = budget.close_gap(i, j), budget.close_gap(j, i)
        same = (first == second) | (np.isnan(first) & np.isnan(second))
        meets[start : start + size] = same.all(axis=1)
        worst.offer(np.append(i, j), np.vstack([first, second]), ask=True)
    return meets
