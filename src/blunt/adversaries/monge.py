"""The Monge adversary: the least Wasserstein distance that the budget allows.

From Cranko et al. (2019), "Monge blunts Bayes".
"""

from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.sparse import csr_array

from blunt._checks import fraction
from blunt._public import public
from blunt._runtime import execution
from blunt._types import Floats, Indices
from blunt.adversaries.base import Adversary, Moves
from blunt.adversaries.copies import Copies, one_copy_for_each_pair
from blunt.budgets.fitted import FittedBudget
from blunt.data.dataset import Dataset
from blunt.solvers.transport.plan import Plan
from blunt.solvers.transport.solve import joined, plan_cost, transport_between_classes

# When to stop, as tuned with benchmarks/attack.py. `Attack.cost` is measured afterwards.
_MAX_PLANS = 12
_SWEEPS_PER_PLAN = 8
_MIN_RELATIVE_GAIN = 1e-3  # the share of the cost that a step must save for another to follow
_MIN_SHARE_OF_GAP = 0.02  # a step must also save this share of the cost's excess over the bound


@public
@dataclass(frozen=True, kw_only=True)
class Monge(Adversary):
    """Minimises the Wasserstein distance W2 between the classes, with each row in its budget.

    Two paired rows close their gap g in closed form, so the optimum is that of one transport
    problem with cost g². Classes of equal sizes and weights reach it with one row for each row.
    With more classes, it lowers the mean of W2² over their pairs. Under a cost there is no known
    optimum: rows are paired by their clean distance, and spend greedily towards their partners.
    Under rules, rows are paired as if there were none, and each move is cut back until it keeps
    them. The result may then be short of the optimum, which `Attack.cost_bound` still bounds.

    This is the adversary of Cranko et al. (2019), "Monge blunts Bayes".

    Args:
        split: Return a weighted copy of a row for each of its partners, which always reaches the
            optimum for two classes. Otherwise each row compromises between its partners.
        tol: The relative duality gap at which a transport problem counts as solved.

    Example:
        The first row has two partners, so `split` gives it two copies of half its weight.

        >>> import blunt
        >>> X, y = [[0.0], [-3.0], [3.0]], [0, 1, 1]
        >>> moved = blunt.attack(X, y, blunt.Budget(1), adversary=blunt.Monge(split=True))
        >>> moved.X.round(3).ravel().tolist(), moved.weight.tolist()
        ([-1.0, 1.0, -2.0, 2.0], [0.5, 0.5, 1.0, 1.0])
    """

    split: bool = False
    tol: float = 1e-6

    def __post_init__(self) -> None:
        fraction("tol", self.tol)

    @property
    def _splits(self) -> bool:
        return self.split

    def _move(self, budget: FittedBudget) -> Moves:
        data = budget.data
        if self.split and len(data.classes) > 2:
            raise ValueError(
                f"splitting rows reaches the optimum only for two classes, not "
                f"{len(data.classes)}; leave out split, or use the Worst adversary"
            )
        # Under a cost the gap itself is a knapsack problem, so rows are paired as they are.
        has_gaps = budget.norm_name != "cost"
        plans = transport_between_classes(budget if has_gaps else budget.at_rest(), tol=self.tol)
        bound = fmean(plan.bound for plan in plans) if has_gaps else None
        converged = all(plan.converged for plan in plans)
        if len(plans) == 1:
            best = plans[0]
            copies = one_copy_for_each_pair(best.left, best.right, best.mass, data.weight)
            if self.split or len(copies.source) == len(data.points):
                return Moves(
                    points=budget.meetings.close_gap(copies.source, copies.partner),
                    source=copies.source,
                    weight=copies.weight,
                    plans=[_plan_between_copies(best, copies, data)],
                    cost_bound=bound,
                    tol=self.tol,
                    partner=copies.partner,
                    converged=converged,
                )
        points, plans, finished = _alternate(budget, plans, bound or 0.0, self.tol)
        return Moves.row_for_row(
            data,
            points,
            plans=plans,
            cost_bound=bound,
            tol=self.tol,
            converged=converged and finished,
        )


def _plan_between_copies(plan: Plan, copies: Copies, data: Dataset) -> Plan:
    """The same plan for the copies of the rows, each of which has its row's potential."""
    row_potential = np.zeros(len(data.codes))
    row_potential[_by_class(data.codes, data.weight)] = plan.potential
    copies_by_class = _by_class(data.codes[copies.source], copies.weight)
    potential = row_potential[copies.source[copies_by_class]]
    return replace(plan, left=copies.left, right=copies.right, potential=potential)


def _by_class(codes: Indices, weight: Floats) -> Indices:
    """The rows that have weight, class 0 first, which is the order of a plan's potentials."""
    return np.concatenate([np.flatnonzero((codes == code) & (weight > 0)) for code in (0, 1)])


def _alternate(
    budget: FittedBudget, plans: list[Plan], bound: float, tol: float
) -> tuple[Floats, list[Plan], bool]:
    """Move the rows for the plans, then find new plans for the rows. Neither raises the cost.

    Returns the moved rows, their plans, and whether it finished in time.
    """
    data = budget.data
    points = data.points.copy()
    # Starting half way keeps the class that moves first from doing all of the moving.
    for rows, partners in _partner_means(joined(plans), data.codes):
        if budget.is_priced:  # half a move would cost the whole fee
            points[rows] = budget.meetings.close_gap(rows, _heaviest_partners(partners))
        else:
            points[rows] = _towards(budget, rows, partners, data.points, 0.5)
    cost = np.inf
    min_relative_gain = max(tol, _MIN_RELATIVE_GAIN)
    for _ in range(_MAX_PLANS):
        earlier = points.copy()
        before = cost
        cost = _move_for_plan(budget, points, joined(plans))
        if cost > before:  # which can happen with whole numbers or missing cells
            return earlier, plans, True
        worthwhile = max(min_relative_gain * cost, _MIN_SHARE_OF_GAP * (cost - bound))
        if cost - bound <= tol * cost or before - cost < worthwhile:
            break
        if not execution.current().seconds_left():
            return points, plans, False
        paired = transport_between_classes(
            _at_rest_on(budget, points), tol=worthwhile / cost, starts=plans
        )
        if not all(plan.converged for plan in paired):
            return points, plans, False
        plans = paired
    return points, plans, True


def _at_rest_on(budget: FittedBudget, points: Floats) -> FittedBudget:
    """A budget of radius 0 on the moved rows, whose gaps are their plain distances."""
    return budget.on(replace(budget.data, points=points)).at_rest()


def _move_for_plan(budget: FittedBudget, points: Floats, plan: Plan) -> float:
    """Move `points` in place to lower the cost of a fixed plan, and return that cost."""
    classes = _partner_means(plan, budget.data.codes)
    cost = np.inf
    for _ in range(_SWEEPS_PER_PLAN):
        # Classes move one at a time, because two that move at once can swap places for ever.
        for rows, partners in classes:
            points[rows] = _towards(budget, rows, partners, points, 1.0)
        before = cost
        cost = plan_cost(_at_rest_on(budget, points), plan)
        if cost >= before * (1 - _MIN_RELATIVE_GAIN / 4) or not execution.current().seconds_left():
            break
    return cost


def _partner_means(plan: Plan, codes: Indices) -> list[tuple[Indices, csr_array]]:
    """For each class, its paired rows and the matrix that averages their partners."""
    ends = np.append(plan.left, plan.right)
    others = np.append(plan.right, plan.left)
    mass = np.tile(plan.mass, 2)
    shares = mass / np.bincount(ends, weights=mass)[ends]
    means = csr_array((shares, (ends, others)), shape=(len(codes), len(codes)))
    paired = np.flatnonzero(np.bincount(ends))
    classes = (paired[codes[paired] == code] for code in range(codes.max() + 1))
    return [(rows, means[rows]) for rows in classes]


def _towards(
    budget: FittedBudget, rows: Indices, partners: csr_array, points: Floats, share: float
) -> Floats:
    """The point in each row's budget nearest to `share` of the way to its partners' mean."""
    data = budget.data
    targets: Floats = partners @ points
    if (has_missing := data.has_missing).any():  # the mean is over the partners that have a value
        present = partners @ np.isfinite(points[:, has_missing]).astype(np.float64)
        totals = partners @ np.nan_to_num(points[:, has_missing])
        targets[:, has_missing] = totals / np.where(present > 0, present, np.nan)
    if budget.changeable_text.any():  # text has no mean
        targets[:, budget.changeable_text] = points[:, budget.changeable_text][
            _heaviest_partners(partners)
        ]
    if share < 1:
        targets = share * targets + (1 - share) * data.points[rows]
    # A mean can round to just outside the values it was taken from, even when they are all equal.
    low, high = data.extent
    np.clip(targets, low, high, out=targets)
    return budget.geometry.approach(rows, targets)


def _heaviest_partners(partners: csr_array) -> Indices:
    """For each row, the partner with which it shares the most mass."""
    return np.asarray(partners.argmax(axis=1), dtype=np.int64).ravel()
