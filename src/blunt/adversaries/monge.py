"""The Monge adversary: the least Wasserstein distance that the budget allows."""

from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.sparse import csr_array

from blunt import _resources
from blunt._checks import fraction
from blunt._types import Floats, Indices
from blunt.adversaries.base import Adversary, Moves
from blunt.adversaries.copies import one_copy_for_each_pair
from blunt.geometry.ball import Ball
from blunt.solvers.transport import Plan, plans_cost, transport_between_classes
from blunt.tables.arrays import Labelled

_PLANS = 12
_SWEEPS_A_PLAN = 8
_WORTHWHILE = 1e-3  # the share of the cost that a step must save for another to follow


@dataclass(frozen=True, kw_only=True)
class Monge(Adversary):
    """Minimises W2²(moved P, moved N), with every row inside its budget.

    Two paired rows close their gap g in closed form, so the optimum is that of one transport
    problem with cost g². Classes of equal sizes and weights reach it with one row for each row.
    With more classes, it lowers the mean of W2² over their pairs.

    Args:
        split: Return a weighted copy of a row for each of its partners, which always reaches the
            optimum for two classes. Otherwise each row compromises between its partners.
        tol: The relative duality gap at which a transport problem counts as solved.
    """

    split: bool = False
    tol: float = 1e-6

    def __post_init__(self) -> None:
        fraction("tol", self.tol)

    @property
    def _splits(self) -> bool:
        return self.split

    def _move(self, data: Labelled, ball: Ball) -> Moves:
        if self.split and len(data.classes) > 2:
            raise ValueError(
                f"splitting rows reaches the optimum only for two classes, not "
                f"{len(data.classes)}; leave out split, or use the Worst adversary"
            )
        plans = transport_between_classes(data.points, data.weight, data.codes, ball, tol=self.tol)
        bound = fmean(plan.bound for plan in plans)
        if len(plans) == 1:
            best = plans[0]
            copies = one_copy_for_each_pair(best.left, best.right, best.mass, data.weight)
            if self.split or len(copies.source) == len(data.points):
                points = ball.approach(data, copies.source, copies.partner)
                potential = best.potential[copies.source]
                plan = replace(best, left=copies.left, right=copies.right, potential=potential)
                return Moves(
                    points,
                    copies.source,
                    copies.weight,
                    [plan],
                    bound,
                    self.tol,
                    partner=copies.partner,
                )
        points, plans = _alternate(data, ball, plans, bound, self.tol)
        return Moves.row_for_row(data, points, plans=plans, cost_bound=bound, tol=self.tol)


def _alternate(
    data: Labelled, ball: Ball, plans: list[Plan], bound: float, tol: float
) -> tuple[Floats, list[Plan]]:
    """Move the rows for the plans, then find new plans for the rows. Neither raises the cost."""
    points = data.points.copy()
    # Starting half way keeps the class that moves first from doing all of the moving.
    for rows, partners in _partner_means(plans, data.codes):
        points[rows] = _towards(data, ball, rows, partners, data.points, 0.5)
    cost, loose = np.inf, max(tol, _WORTHWHILE)
    for _ in range(_PLANS):
        earlier = points.copy()
        before, cost = cost, _settle(data, ball, points, plans)
        if cost > before:  # rounding to whole numbers and missing cells make a step inexact
            return earlier, plans
        if cost - bound <= tol * cost or cost > before * (1 - loose):
            break
        paired = transport_between_classes(
            points, data.weight, data.codes, ball.at_rest(), tol=loose, starts=plans
        )
        if _resources.current().ran_out:
            break
        plans = paired
    return points, plans


def _settle(data: Labelled, ball: Ball, points: Floats, plans: list[Plan]) -> float:
    """Move `points` to suit fixed plans, and return their cost."""
    classes, cost = _partner_means(plans, data.codes), np.inf
    for _ in range(_SWEEPS_A_PLAN):
        # One class at a time: two at once can swap places for ever.
        for rows, partners in classes:
            points[rows] = _towards(data, ball, rows, partners, points, 1.0)
        before, cost = cost, plans_cost(points, plans, ball)
        if cost >= before * (1 - _WORTHWHILE / 4):
            break
    return cost


def _partner_means(plans: list[Plan], codes: Indices) -> list[tuple[Indices, csr_array]]:
    """For each class, its paired rows and the matrix that averages their partners."""
    ends = np.concatenate([end for plan in plans for end in (plan.left, plan.right)])
    others = np.concatenate([end for plan in plans for end in (plan.right, plan.left)])
    mass = np.concatenate([plan.mass for plan in plans for _ in range(2)])
    shares = mass / np.bincount(ends, weights=mass)[ends]
    means = csr_array((shares, (ends, others)), shape=(len(codes), len(codes)))
    paired = np.unique(ends)
    classes = (paired[codes[paired] == code] for code in range(codes.max() + 1))
    return [(rows, means[rows]) for rows in classes]


def _towards(
    data: Labelled, ball: Ball, rows: Indices, partners: csr_array, points: Floats, share: float
) -> Floats:
    """The point in each row's budget nearest to `share` of the way to its partners' mean."""
    targets: Floats = partners @ points
    if (holed := data.holed).any():  # the mean is over the partners that have a value
        present = partners @ np.isfinite(points[:, holed]).astype(np.float64)
        totals = partners @ np.nan_to_num(points[:, holed])
        targets[:, holed] = totals / np.where(present > 0, present, np.nan)
    if share < 1:
        targets = share * targets + (1 - share) * data.points[rows]
    # A mean can round to just outside the values it was taken from, even when they are all equal.
    np.clip(targets, *data.extent, out=targets)
    ball.confine(data, rows, targets)
    return targets
