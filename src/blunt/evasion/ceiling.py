"""The score that no model passes, from the pairs of rows that can really become the same row."""

import numpy as np

from blunt._types import Flags, Indices
from blunt.certificates.problem import FloorProblem
from blunt.evasion.target import CELLS_PER_CALL
from blunt.evasion.worst import WorstSoFar
from blunt.solvers.demand import row_risk
from blunt.solvers.programme import within_weights

_LOSS_BEHIND = {
    "accuracy": "zero-one",
    "balanced_accuracy": "zero-one",
    "neg_log_loss": "log",
    "neg_brier_score": "square",
}


def ceiling_of(scoring: str, worst: WorstSoFar) -> float | None:
    """Also offers each meeting point as an attack, since the model is wrong on one of its rows."""
    room, loss = worst.target.room, _LOSS_BEHIND.get(scoring)
    unsuited = loss == "square" and worst.target.classes > 2
    if loss is None or unsuited or room.rounds_moves or len(room.data.classes) < 2:
        return None
    problem = FloorProblem(room.data, room.ball, loss, None, scoring == "balanced_accuracy", 1e-4)
    solved = problem.solve(room.ball.radius)
    lower, meets = solved.lower, _offer_meeting_points(worst, solved.pairs)
    if not meets.all():  # they met only by the floor's slack, or between the values of their type
        i, j = solved.pairs[meets].T
        _, shares = within_weights(i, j, solved.mass[meets], problem.weight)
        lower = float(problem.weight @ row_risk(problem.loss, room.data.codes == 1, shares))
        lower *= 1 - 1e-13
    return 1 - lower if loss == "zero-one" else 0.0 - lower


def _offer_meeting_points(worst: WorstSoFar, pairs: Indices) -> Flags:
    """Returns which pairs meet."""
    room, meets = worst.target.room, np.ones(len(pairs), dtype=bool)
    size = CELLS_PER_CALL // room.points.shape[1] + 1
    for start in range(0, len(pairs), size):
        i, j = pairs[start : start + size].T.copy()
        first, second = room.close_gap(i, j), room.close_gap(j, i)
        same = (first == second) | (np.isnan(first) & np.isnan(second))
        meets[start : start + size] = same.all(axis=1)
        worst.offer(np.append(i, j), np.vstack([first, second]), ask=True)
    return meets
