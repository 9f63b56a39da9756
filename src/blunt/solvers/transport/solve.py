"""Optimal transport between two weighted sets of rows."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from statistics import fmean

import numpy as np

from blunt._runtime import execution, progress
from blunt._runtime.execution import Execution
from blunt._runtime.threads import run_all
from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.pairwise.kd_index import spatial_order
from blunt.pairwise.pair import distances, gap_spec, shared_gaps
from blunt.pairwise.table_gaps import gaps_between
from blunt.solvers.costs import IN_FEATURES, Cost
from blunt.solvers.masses import Side, northwest_corner, share_out, whole_masses
from blunt.solvers.transport.column_generation import ColumnGeneration, Guess, coarser
from blunt.solvers.transport.plan import Plan
from blunt.solvers.transport.small import classes_of, small_plans

_SQUARED = Cost(2)
_MIDDLING, _LOOSEST = 10**7, 0.02  # arcs, and a tolerance; tuned by benchmarks/shapes.py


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
    if (line := _only_column(budget, cost)) is not None:
        return _in_order(budget, cost, line, (left_rows, left_masses), (right_rows, right_masses))
    rng = np.random.default_rng(0)
    left = Side.merge(points, left_rows, left_masses, budget.inverse_scale, rng)
    right = Side.merge(points, right_rows, right_masses, budget.inverse_scale, rng)
    left, right = (_near_rows_together(side, budget) for side in (left, right))
    gaps = gaps_between(budget, left.first, right.first)
    cost, unit = cost.for_gaps_in(gaps.unit)

    guess = None
    if start is not None:
        group = np.zeros(len(points), dtype=np.int64)
        group[left_rows], group[right_rows] = left.group, right.group
        arcs = group[start.left] * len(right.first) + group[start.right]
        potential = np.zeros(len(points))
        potential[np.append(left_rows, right_rows)] = start.potential * (start.cost / unit)
        guess = Guess(arcs, potential[left.first], potential[right.first], start.cost / unit)
    solution = ColumnGeneration(gaps, cost, left, right).solve(tol, guess)

    i, j = np.divmod(solution.basis.arcs, len(right.first))
    arc, i, flow = share_out(i, solution.basis.flow, left.group, left_masses)
    arc, j, flow = share_out(j[arc], flow, right.group, right_masses)
    potential = np.append(solution.basis.u[left.group], solution.basis.v[right.group])
    return Plan(
        left=left_rows[i[arc]],
        right=right_rows[j],
        mass=flow / flow.sum(),
        cost=solution.cost * unit,
        bound=solution.bound * unit,
        potential=potential / (solution.cost or 1.0),
        converged=solution.closed,
    )


def _only_column(budget: FittedBudget, cost: Cost) -> Floats | None:
    """Its cells, if one column of numbers is all that differs and the cost is convex in it."""
    data = budget.data
    varying = np.flatnonzero(data.extent[1] > data.extent[0])
    is_convex = cost.power != IN_FEATURES and not (budget.is_priced or budget.relative.any())
    if not is_convex or len(varying) != 1 or data.text[varying[0]] or data.has_missing.any():
        return None
    return data.points[:, varying[0]]


def _in_order(
    budget: FittedBudget, cost: Cost, line: Floats, *sides: tuple[Indices, Indices]
) -> Plan:
    """On a line, the plan that keeps the order is optimal for every convex cost (Hoffman 1963)."""
    (left, supply), (right, demand) = (
        (rows[order := np.argsort(line[rows])], masses[order]) for rows, masses in sides
    )
    i, j, flow = northwest_corner(supply, demand)
    left, right, mass = left[i], right[j], flow / flow.sum()
    width = 2.0 ** np.frexp((np.ptp(budget.data.extent, axis=0) * budget.inverse_scale).max())[1]
    cost, unit = cost.for_gaps_in(width)
    gaps = shared_gaps(budget.points, gap_spec(budget, width), left, right)
    mean = float((mass * cost.of(gaps)).sum() * unit)
    return Plan(
        left, right, mass, mean, mean * (1 - 1e-14), np.zeros(len(supply) + len(demand)), True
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
    pairs = np.column_stack(np.triu_indices(budget.data.codes.max() + 1, 1))
    if len(pairs) == 1:
        return [transport(budget, cost=cost, tol=tol, start=starts[0] if starts else None)]
    classes = classes_of(budget)
    plans = small_plans(budget, classes, pairs, cost, tol / 4, starts)
    others = [k for k, plan in enumerate(plans) if plan.cost - plan.bound > tol * plan.cost]
    # Only the mean must meet the tolerance, so the others may use what the small pairs left.
    spare = sum(max(plan.bound - (1 - tol) * plan.cost, 0) for plan in plans)
    looser = min(tol + spare / (sum(plans[k].cost for k in others) or 1), max(tol, _LOOSEST))
    plans = [
        replace(p, converged=True) if p.cost - p.bound <= tol * p.cost and not p.converged else p
        for p in plans
    ]
    allowed, arcs = execution.current(), np.diff(classes.ends)[pairs].prod(axis=1)

    def solve(k: int, means: Execution) -> None:
        if means.seconds_left():
            with means.applied(), progress.part(f"pair {k + 1:,} of {len(pairs):,}", k, len(pairs)):
                start = starts[k] if starts and starts[k].bound else None
                found = transport(budget, cost=cost, tol=looser, start=start, pair=tuple(pairs[k]))
            cheaper = min(found, plans[k], key=lambda plan: plan.cost)
            plans[k] = replace(
                cheaper, bound=min(found.bound, cheaper.cost), converged=found.converged
            )

    # Most of a middling solve is on one thread, so those run side by side.
    is_here = all(each is None for each in (allowed.memory, allowed.client, allowed.device))
    middling = {k for k in others if arcs[k] <= _MIDDLING and is_here}
    run_all(
        partial(solve, means=replace(allowed, threads=1)), sorted(middling, key=lambda k: -arcs[k])
    )
    for k in (k for k in others if k not in middling):
        solve(k, allowed)
    return plans


def joined(plans: list[Plan]) -> Plan:
    """All their pairs, each plan with an equal share of the mass."""
    left, right, mass = (
        np.concatenate([getattr(plan, name) for plan in plans])
        for name in ("left", "right", "mass")
    )
    cost, bound = (fmean(getattr(plan, name) for plan in plans) for name in ("cost", "bound"))
    converged = all(plan.converged for plan in plans)
    return Plan(left, right, mass / len(plans), cost, bound, np.empty(0), converged)


def plan_cost(budget: FittedBudget, plan: Plan) -> float:
    """The mean squared distance of the plan's pairs, with the rows where they are now."""
    return float(plan.mass @ distances(budget, plan.left, plan.right) ** 2)
