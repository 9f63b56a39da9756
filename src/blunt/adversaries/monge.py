"""The Monge adversary: the least Wasserstein distance that the budget allows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from blunt._checks import fraction
from blunt._types import Floats, Indices
from blunt.adversaries.base import Adversary, Moves
from blunt.adversaries.copies import one_copy_for_each_pair
from blunt.geometry.ball import Ball
from blunt.solvers.transport import Plan, plan_cost, transport
from blunt.tables.arrays import Labelled

_PLANS = 12
_SWEEPS_A_PLAN = 8
_WORTHWHILE = 1e-3  # the share of the cost that a step must save for another to follow


@dataclass(frozen=True, kw_only=True)
class Monge(Adversary):
    """Minimises W2²(moved P, moved N), with every row inside its budget.

    Two paired rows close their gap g in closed form, so the optimum is that of one transport
    problem with cost g². Classes of equal sizes and weights reach it with one row for each row.

    Args:
        split: Return a weighted copy of a row for each of its partners, which always reaches the
            optimum. Otherwise each row compromises between its partners.
        tol: The relative duality gap at which a transport problem counts as solved.
    """

    split: bool = False
    tol: float = 1e-6

    def __post_init__(self) -> None:
        fraction("tol", self.tol)

    def _move(self, data: Labelled, ball: Ball) -> Moves:
        data.require_two_classes()
        best = transport(data.points, data.weight, data.codes, ball, tol=self.tol)
        copies = one_copy_for_each_pair(best.left, best.right, best.mass, data.weight)
        if self.split or len(copies.source) == len(data.points):
            points = ball.approach(data.points, copies.source, copies.partner)
            potential = best.potential[copies.source]
            plan = replace(best, left=copies.left, right=copies.right, potential=potential)
            return Moves(points, copies.source, copies.weight, plan, best.bound, self.tol)
        points, plan = _alternate(data, ball, best, self.tol)
        return Moves(points, np.arange(len(points)), data.weight.copy(), plan, best.bound, self.tol)


def _alternate(data: Labelled, ball: Ball, best: Plan, tol: float) -> tuple[Floats, Plan]:
    """Move the rows for the plan, then find a new plan for the rows. Neither raises the cost."""
    points = data.points.copy()
    # Starting half way keeps the class that moves first from doing all of the moving.
    for rows, partners in _partner_means(best, len(points)):
        points[rows] = _towards(data, ball, rows, partners, data.points, 0.5)
    plan, cost = best, np.inf
    for _ in range(_PLANS):
        before, cost = cost, _settle(data, ball, points, plan)
        if cost - best.bound <= tol * cost or cost > before * (1 - _WORTHWHILE):
            break
        loose = max(tol, _WORTHWHILE)
        plan = transport(points, data.weight, data.codes, ball.at_rest(), tol=loose, start=plan)
    return points, plan


def _settle(data: Labelled, ball: Ball, points: Floats, plan: Plan) -> float:
    """Move `points` to suit a fixed plan, and return its cost."""
    sides, cost = _partner_means(plan, len(points)), np.inf
    for _ in range(_SWEEPS_A_PLAN):
        # One class at a time: both at once can swap places for ever.
        for rows, partners in sides:
            points[rows] = _towards(data, ball, rows, partners, points, 1.0)
        before, cost = cost, plan_cost(points, plan, ball)
        if cost >= before * (1 - _WORTHWHILE / 10):
            break
    return cost


def _partner_means(plan: Plan, size: int) -> list[tuple[Indices, csr_array]]:
    """For each class, its paired rows and the matrix that averages their partners."""
    sides = []
    for ends, others in ((plan.left, plan.right), (plan.right, plan.left)):
        rows, place = np.unique(ends, return_inverse=True)
        shares = plan.mass / np.bincount(place, weights=plan.mass)[place]
        sides.append((rows, csr_array((shares, (place, others)), shape=(len(rows), size))))
    return sides


def _towards(
    data: Labelled, ball: Ball, rows: Indices, partners: csr_array, points: Floats, share: float
) -> Floats:
    """The point in each row's budget nearest to `share` of the way to its partners' mean."""
    targets: Floats = partners @ points
    if share < 1:
        targets = share * targets + (1 - share) * data.points[rows]
    # A mean can round to just outside the values it was taken from, even when they are all equal.
    np.clip(targets, *data.extent, out=targets)
    ball.confine(data.points, rows, targets)
    return targets
