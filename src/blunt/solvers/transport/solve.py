"""Optimal transport between two weighted sets of rows."""

from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import fmean

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.pairwise.kd_index import spatial_order
from blunt.pairwise.pair import distances
from blunt.pairwise.table_gaps import gaps_between
from blunt.solvers.costs import Cost
from blunt.solvers.masses import Side, share_out, whole_masses
from blunt.solvers.transport.column_generation import ColumnGeneration, Guess, coarser

_SQUARED = Cost(2)


@dataclass(frozen=True)
class Plan:
    """Pairs of rows and the mass that each carries. The optimum lies in [bound, cost]."""

    left: Indices  # (pairs,)
    right: Indices  # (pairs,)
    mass: Floats  # (pairs,) sums to 1
    cost: float
    bound: float
    potential: Floats  # (rows,) in multiples of `cost`
    converged: bool  # false if time ran out


def transport(
    budget: FittedBudget,
    *,
    cost: Cost = _SQUARED,
    tol: float,
    start: Plan | None = None,
    pair: tuple[int, int] = (0, 1),
) -> Plan:
    """Minimise the mean cost of the gaps between a pair of classes, each of total mass 1.

    `start` is a plan for the same rows, or for rows near them. Rows of weight 0 get no pair.
    """
    points, weight, codes = budget.points, budget.data.weight, budget.data.codes
    left_rows, right_rows = (np.flatnonzero((codes == code) & (weight > 0)) for code in pair)
    left_masses, right_masses = whole_masses(weight[left_rows], weight[right_rows])
    rng = np.random.default_rng(0)
    left = Side.merge(points, left_rows, left_masses, rng)
    right = Side.merge(points, right_rows, right_masses, rng)
    left, right = (_near_rows_together(side, budget) for side in (left, right))
    gaps = gaps_between(budget, left.first, right.first)
    cost, unit = cost.for_gaps_in(gaps.unit)

    guess = None
    if start is not None:
        group = np.zeros(len(points), dtype=np.int64)
        group[left_rows], group[right_rows] = left.group, right.group
        arcs = group[start.left] * len(right.first) + group[start.right]
        potential = start.potential * (start.cost / unit)
        guess = Guess(arcs, potential[left.first], potential[right.first], start.cost / unit)
    solution = ColumnGeneration(gaps, cost, left, right).solve(tol, guess)

    i, j = np.divmod(solution.basis.arcs, len(right.first))
    arc, i, flow = share_out(i, solution.basis.flow, left.group, left_masses)
    arc, j, flow = share_out(j[arc], flow, right.group, right_masses)
    potential = np.zeros(len(points))
    potential[left_rows] = solution.basis.u[left.group]
    potential[right_rows] = solution.basis.v[right.group]
    return Plan(
        left=left_rows[i[arc]],
        right=right_rows[j],
        mass=flow / flow.sum(),
        cost=solution.cost * unit,
        bound=solution.bound * unit,
        potential=potential / (solution.cost or 1.0),
        converged=solution.closed,
    )


def _near_rows_together(side: Side, budget: FittedBudget) -> Side:
    """Within each level's rows, so that the first rows are still a fair sample."""
    ends, parts = [len(side.first)], []
    while coarser(ends[-1]) < ends[-1]:
        ends.append(coarser(ends[-1]))
    for start, stop in pairwise([0, *ends[::-1]]):
        parts.append(
            start + spatial_order(budget.points, side.first[start:stop], budget.inverse_scale)
        )
    return side.arranged(np.concatenate(parts))


def transport_between_classes(
    budget: FittedBudget,
    *,
    cost: Cost = _SQUARED,
    tol: float,
    starts: list[Plan] | None = None,
) -> list[Plan]:
    """`transport` for each pair of classes."""
    pairs = enumerate(combinations(range(budget.data.codes.max() + 1), 2))
    return [
        transport(budget, cost=cost, tol=tol, start=starts[k] if starts else None, pair=pair)
        for k, pair in pairs
    ]


def plans_cost(budget: FittedBudget, plans: list[Plan]) -> float:
    """The mean squared distance of the plans' pairs, with the rows where they are now."""
    return fmean(plan.mass @ distances(budget, plan.left, plan.right) ** 2 for plan in plans)
