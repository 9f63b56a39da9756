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
from blunt.pairwise.pair import distances, gap_spec, power_of_two_above, shared_gaps
from blunt.pairwise.table_gaps import gaps_between
from blunt.solvers.costs import IN_FEATURES, Cost
from blunt.solvers.masses import Side, northwest_corner, share_out, whole_masses
from blunt.solvers.transport.column_generation import ColumnGeneration, Guess, coarser
from blunt.solvers.transport.plan import Plan
from blunt.solvers.transport.small import classes_of, small_plans

_SQUARED = Cost(2)
# Tuned by benchmarks/shapes.py.
_MAX_ARCS_ON_ONE_THREAD = 10**7  # a pair of classes with more arcs gets all the threads
_LOOSEST_TOL = 0.02  # for a pair of classes that may use the tolerance which others left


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
    points = budget.points
    weight = budget.data.weight
    codes = budget.data.codes
    left_class, right_class = pair
    left_rows = np.flatnonzero((codes == left_class) & (weight > 0))
    right_rows = np.flatnonzero((codes == right_class) & (weight > 0))
    left_masses, right_masses = whole_masses(weight[left_rows], weight[right_rows])
    cells = _only_column(budget, cost)
    if cells is not None:
        return _sorted_plan(budget, cost, cells, left_rows, left_masses, right_rows, right_masses)
    rng = np.random.default_rng(0)
    left = Side.merge(points, left_rows, left_masses, budget.inverse_scale, rng)
    right = Side.merge(points, right_rows, right_masses, budget.inverse_scale, rng)
    left = _near_rows_together(left, budget)
    right = _near_rows_together(right, budget)
    gaps = gaps_between(budget, left.first, right.first)
    cost, cost_unit = cost.for_gaps_in(gaps.unit)

    guess = None
    if start is not None:
        guess = _guess_from(start, cost_unit, len(points), left_rows, left, right_rows, right)
    solution = ColumnGeneration(gaps, cost, left, right).solve(tol, guess)

    # The solver paired merged rows. Share its arcs out among the rows themselves.
    i, j = np.divmod(solution.basis.arcs, len(right.first))
    arc, i, flow = share_out(i, solution.basis.flow, left.group, left_masses)
    arc, j, flow = share_out(j[arc], flow, right.group, right_masses)
    potential = np.append(solution.basis.u[left.group], solution.basis.v[right.group])
    return Plan(
        left=left_rows[i[arc]],
        right=right_rows[j],
        mass=flow / flow.sum(),
        cost=solution.cost * cost_unit,
        bound=solution.bound * cost_unit,
        potential=potential / (solution.cost or 1.0),
        converged=solution.converged,
    )


def _guess_from(
    start: Plan,
    cost_unit: float,
    n_rows: int,
    left_rows: Indices,
    left: Side,
    right_rows: Indices,
    right: Side,
) -> Guess:
    """An earlier plan's pairs and potentials, restated for the merged rows and in `cost_unit`."""
    group = np.zeros(n_rows, dtype=np.int64)
    group[left_rows] = left.group
    group[right_rows] = right.group
    arcs = group[start.left] * len(right.first) + group[start.right]
    cost = start.cost / cost_unit
    potential = np.zeros(n_rows)
    potential[np.append(left_rows, right_rows)] = start.potential * cost
    return Guess(arcs=arcs, u=potential[left.first], v=potential[right.first], cost=cost)


def _only_column(budget: FittedBudget, cost: Cost) -> Floats | None:
    """The cells of the only column that varies, if it holds numbers and the cost is convex."""
    data = budget.data
    low, high = data.extent
    varying = np.flatnonzero(high > low)
    is_convex = cost.power != IN_FEATURES and not (budget.is_priced or budget.relative.any())
    if not is_convex or len(varying) != 1 or data.text[varying[0]] or data.has_missing.any():
        return None
    return data.points[:, varying[0]]


def _sorted_plan(
    budget: FittedBudget,
    cost: Cost,
    cells: Floats,
    left_rows: Indices,
    left_masses: Indices,
    right_rows: Indices,
    right_masses: Indices,
) -> Plan:
    """On a line, the plan that keeps the order is optimal for every convex cost (Hoffman 1963)."""
    left_order = np.argsort(cells[left_rows])
    right_order = np.argsort(cells[right_rows])
    i, j, flow = northwest_corner(left_masses[left_order], right_masses[right_order])
    left = left_rows[left_order[i]]
    right = right_rows[right_order[j]]
    mass = flow / flow.sum()
    width = (np.ptp(budget.data.extent, axis=0) * budget.inverse_scale).max()
    gap_unit = power_of_two_above(width)
    cost, cost_unit = cost.for_gaps_in(gap_unit)
    gaps = shared_gaps(budget.points, gap_spec(budget, gap_unit), left, right)
    mean = float((mass * cost.of(gaps)).sum() * cost_unit)
    return Plan(
        left=left,
        right=right,
        mass=mass,
        cost=mean,
        bound=mean * (1 - 1e-14),
        potential=np.zeros(len(left_rows) + len(right_rows)),
        converged=True,
    )


def _near_rows_together(side: Side, budget: FittedBudget) -> Side:
    """The side with its rows in k-d order within each level of the multiscale solve.

    A coarser level is made of a side's first rows, so rows must not move from one level to another.
    """
    level_sizes = [len(side.first)]
    while coarser(level_sizes[-1]) < level_sizes[-1]:
        level_sizes.append(coarser(level_sizes[-1]))
    parts = []
    for start, stop in pairwise([0, *reversed(level_sizes)]):
        order = spatial_order(budget.points, side.first[start:stop], budget.inverse_scale)
        parts.append(start + order)
    return side.arranged(np.concatenate(parts))


def transport_between_classes(
    budget: FittedBudget,
    *,
    cost: Cost = _SQUARED,
    tol: float,
    starts: list[Plan] | None = None,
) -> list[Plan]:
    """A plan for each pair of classes, in the order (0, 1), (0, 2), ..., (1, 2), ...

    `tol` applies to the mean of the plans' costs. `starts` are earlier plans, in the same order.
    """
    pairs = np.column_stack(np.triu_indices(budget.data.codes.max() + 1, 1))
    if len(pairs) == 1:
        return [transport(budget, cost=cost, tol=tol, start=starts[0] if starts else None)]
    classes = classes_of(budget)
    plans = small_plans(budget, classes, pairs, cost, tol / 4, starts)
    unsolved = []
    for k, plan in enumerate(plans):
        if plan.cost - plan.bound > tol * plan.cost:
            unsolved.append(k)
        elif not plan.converged:  # it missed only the stricter tolerance of the small pairs
            plans[k] = replace(plan, converged=True)
    looser_tol = _looser_tol(plans, unsolved, tol)

    def solve(k: int, limits: Execution) -> None:
        if not limits.seconds_left():
            return
        start = starts[k] if starts and starts[k].bound else None
        with limits.applied(), progress.part(f"pair {k + 1:,} of {len(pairs):,}", k, len(pairs)):
            found = transport(budget, cost=cost, tol=looser_tol, start=start, pair=tuple(pairs[k]))
        cheaper = min(found, plans[k], key=lambda plan: plan.cost)
        plans[k] = replace(cheaper, bound=min(found.bound, cheaper.cost), converged=found.converged)

    # A solve of middling size keeps only one thread busy, so several run side by side.
    current = execution.current()
    n_arcs = np.diff(classes.starts)[pairs].prod(axis=1)
    may_overlap = current.memory is None and current.client is None and current.device is None
    on_one_thread = {k for k in unsolved if may_overlap and n_arcs[k] <= _MAX_ARCS_ON_ONE_THREAD}
    largest_first = sorted(on_one_thread, key=lambda k: -n_arcs[k])
    run_all(partial(solve, limits=replace(current, threads=1)), largest_first)
    for k in unsolved:
        if k not in on_one_thread:
            solve(k, current)
    return plans


def _looser_tol(plans: list[Plan], unsolved: list[int], tol: float) -> float:
    """The tolerance for the unsolved pairs of classes.

    Only the mean over all pairs must meet `tol`, so these may use what the others left over.
    """
    spare = sum(max(plan.bound - (1 - tol) * plan.cost, 0) for plan in plans)
    unsolved_cost = sum(plans[k].cost for k in unsolved)
    return min(tol + spare / (unsolved_cost or 1), max(tol, _LOOSEST_TOL))


def joined(plans: list[Plan]) -> Plan:
    """One plan with the pairs of all these plans. Each plan gets an equal share of the mass."""
    return Plan(
        left=np.concatenate([plan.left for plan in plans]),
        right=np.concatenate([plan.right for plan in plans]),
        mass=np.concatenate([plan.mass for plan in plans]) / len(plans),
        cost=fmean(plan.cost for plan in plans),
        bound=fmean(plan.bound for plan in plans),
        potential=np.empty(0),
        converged=all(plan.converged for plan in plans),
    )


def plan_cost(budget: FittedBudget, plan: Plan) -> float:
    """The mean squared distance of the plan's pairs, with the rows where they are now."""
    return float(plan.mass @ distances(budget, plan.left, plan.right) ** 2)
