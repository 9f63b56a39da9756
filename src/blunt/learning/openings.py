"""What transport says of the training rows before there is a model to attack."""

import numpy as np

from blunt._types import Floats
from blunt.certificates.problem import FloorProblem
from blunt.evasion.room import Room
from blunt.solvers.transport import transport_between_classes

_ROUGHLY = 0.05


def transported(room: Room) -> Floats:
    """Each row, moved towards the nearest of its partners in the Monge plans."""
    data, ball = room.data, room.ball
    plans = transport_between_classes(data.points, data.weight, data.codes, ball, tol=_ROUGHLY)
    rows = np.concatenate([end for plan in plans for end in (plan.left, plan.right)])
    partners = np.concatenate([end for plan in plans for end in (plan.right, plan.left)])
    nearest_first = np.argsort(ball.distances(data.points, rows, partners), kind="stable")
    paired, first = np.unique(rows[nearest_first], return_index=True)
    points = room.points.copy()
    points[paired] = room.close_gap(paired, partners[nearest_first[first]])
    return points


def best_margins(room: Room) -> Floats:
    """Each row's margin under attack for the model with the least log loss on these rows."""
    if room.rounds_moves:
        return np.full(len(room.points), np.inf)
    problem = FloorProblem(room.data, room.ball, "log", None, False, 1e-3)
    return problem.solve(room.ball.radius).margins
