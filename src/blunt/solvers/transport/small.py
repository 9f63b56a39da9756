"""Transport between many pairs of small classes: a whole simplex on all arcs for each, compiled."""

from typing import NamedTuple

import numpy as np

from blunt._runtime import execution, progress
from blunt._runtime.jit import jit
from blunt._runtime.threads import run_all
from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.pairwise.pair import L2, GapSpec, gap_spec, pair_gap, power_of_two_above
from blunt.solvers.costs import Cost, cost_of
from blunt.solvers.graphs import adjacency
from blunt.solvers.masses import FINEST, class_masses
from blunt.solvers.transport.network_simplex import Tree, pivots, plant
from blunt.solvers.transport.plan import Plan

# Tuned by benchmarks/shapes.py. A plan that is not proved is solved again the usual way.
MAX_ARCS = 150_000  # of a pair that counts as small
_MAX_ROWS = 2000
_ARCS_PER_TASK = 150_000
_TASKS_PER_WAVE = 16  # between two reports of progress
_RESOLUTION = 1e-11  # the least reduced cost to pivot on, as a share of the largest cost
_MOST_WORK = 10**9


class Classes(NamedTuple):
    rows: Indices  # sorted by class, without those of weight 0
    ends: Indices  # (classes + 1,) where each class starts in `rows`
    counts: Indices  # (rows,) whole weights, or 0 in a class that has none
    rounded: Indices  # (rows,) masses that sum to FINEST in each class


class Plans(NamedTuple):
    """Pair p has the places from `starts[p]` on, one for each of its rows."""

    starts: Indices
    arcs: Indices  # (pairs,) how many of its places hold an arc
    left: Indices
    right: Indices
    flow: Indices
    potential: Floats
    brackets: Floats  # (pairs, 2) the cost and the bound


def classes_of(budget: FittedBudget) -> Classes:
    codes = budget.data.codes
    weight = budget.data.weight
    rows = np.flatnonzero(weight > 0)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    ends = np.searchsorted(codes[rows], np.arange(codes.max() + 2))
    masses = [class_masses(weight[own]) for own in np.split(rows, ends[1:-1])]
    counts, rounded = np.hstack(masses)
    return Classes(rows=rows, ends=ends, counts=counts, rounded=rounded)


def small_plans(
    budget: FittedBudget,
    classes: Classes,
    pairs: Indices,
    cost: Cost,
    tol: float,
    starts: list[Plan] | None,
) -> list[Plan]:
    """A pair with too many arcs, or one left when time runs out, gets any plan and a bound of 0."""
    data = budget.data
    width = (np.nan_to_num(np.ptp(data.extent, axis=0)) * budget.inverse_scale).max()
    if data.has_missing.any():
        width = max(width, 1.0)
    gap_unit = power_of_two_above(width)
    cost, cost_unit = cost.for_gaps_in(gap_unit)
    spec = gap_spec(budget, gap_unit)
    sizes = np.diff(classes.ends)[pairs]
    plans = _starting_plans(sizes, starts)
    place_of = np.zeros(len(data.codes), dtype=np.int64)  # each row's position in its class
    place_of[classes.rows] = np.arange(len(classes.rows)) - classes.ends[data.codes[classes.rows]]
    allowed = execution.current()

    def solve(task: Indices) -> None:
        most = MAX_ARCS if allowed.seconds_left() else 0
        _solve_all(task, pairs, classes, place_of, data.points, spec, cost, tol, most, plans)

    # Consecutive pairs make a task. Even one with no arcs to solve takes as long as 200 do.
    n_arcs = sizes.prod(axis=1)
    task_of_pair = np.cumsum(np.where(n_arcs <= MAX_ARCS, n_arcs, 0) + 200) // _ARCS_PER_TASK
    tasks = np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(task_of_pair)) + 1)
    for done in range(0, len(tasks), _TASKS_PER_WAVE):
        progress.report(f"pairing {len(pairs):,} pairs of classes", done / len(tasks))
        run_all(solve, tasks[done : done + _TASKS_PER_WAVE])
    return _separated(plans, cost_unit, tol)


def _starting_plans(sizes: Indices, starts: list[Plan] | None) -> Plans:
    """Room for the plans between classes of these (pairs, 2) sizes, with the starts copied in."""
    places = np.append(0, np.cumsum(sizes.sum(axis=1)))
    plans = Plans(
        starts=places,
        arcs=np.zeros(len(sizes), dtype=np.int64),
        left=np.zeros(places[-1], dtype=np.int64),
        right=np.zeros(places[-1], dtype=np.int64),
        flow=np.zeros(places[-1], dtype=np.int64),
        potential=np.zeros(places[-1]),
        brackets=np.zeros((len(sizes), 2)),
    )
    for p, start in enumerate(starts or ()):
        if start.flow is not None:
            here = slice(places[p], places[p] + len(start.flow))
            plans.arcs[p] = len(start.flow)
            plans.left[here] = start.left
            plans.right[here] = start.right
            plans.flow[here] = start.flow
    return plans


def _separated(plans: Plans, cost_unit: float, tol: float) -> list[Plan]:
    """A `Plan` for each pair, whose arrays are views of the shared ones."""
    totals = np.add.reduceat(plans.flow, plans.starts[:-1])
    mass = plans.flow / np.repeat(totals, np.diff(plans.starts))
    starts = plans.starts.tolist()
    counts = plans.arcs.tolist()
    found = []
    for p, (mean, bound) in enumerate(plans.brackets.tolist()):
        used = slice(starts[p], starts[p] + counts[p])
        plan = Plan(
            left=plans.left[used],
            right=plans.right[used],
            mass=mass[used],
            cost=mean * cost_unit,
            bound=bound * cost_unit,
            potential=plans.potential[starts[p] : starts[p + 1]],
            converged=mean - bound <= tol * mean,
            flow=plans.flow[used],
        )
        found.append(plan)
    return found


@jit
def _solve_all(
    task: Indices,
    pairs: Indices,
    classes: Classes,
    place_of: Indices,
    points: Floats,
    spec: GapSpec,
    cost: Cost,
    tol: float,
    most: int,
    plans: Plans,
) -> None:
    """Write a plan for each pair in the task. One with more than `most` arcs is not optimised."""
    ends = classes.ends
    work = np.empty(points.shape[1])
    for p in task:
        a = slice(ends[pairs[p, 0]], ends[pairs[p, 0] + 1])
        b = slice(ends[pairs[p, 1]], ends[pairs[p, 1] + 1])
        here = slice(plans.starts[p], plans.starts[p + 1])
        left, right = classes.rows[a], classes.rows[b]
        n, m = len(left), len(right)
        mass = _masses(classes.counts[a], classes.counts[b], classes.rounded[a], classes.rounded[b])
        total = _sum(mass[:n])
        i = plans.left[here]
        j = plans.right[here]
        flow = plans.flow[here]
        count = plans.arcs[p]
        for arc in range(count):
            i[arc] = place_of[i[arc]]
            j[arc] = place_of[j[arc]]

        is_small = n * m <= most and n + m <= _MAX_ROWS
        costs = np.empty((n, m) if is_small else (0, 0))
        if is_small:
            _fill_costs(points, left, right, spec, cost, work, costs)
        if not _is_plan_for(mass, n, i, j, flow[:count]):
            count = _first_plan(costs, mass, n, i, j, flow)
        bound = 0.0
        if is_small:
            count, bound = _optimise(costs, mass, i, j, flow, count, plans.potential[here], tol)
        for arc in range(count, len(flow)):
            flow[arc] = 0

        spent = 0.0
        for arc in range(count):
            i[arc] = left[i[arc]]
            j[arc] = right[j[arc]]
            spent += flow[arc] * cost_of(pair_gap(points, points, i[arc], j[arc], spec, work), cost)
        plans.arcs[p] = count
        plans.brackets[p, 0] = spent / total
        plans.brackets[p, 1] = min(spent / total, bound)


@jit
def _sum(values: Indices) -> int:
    total = 0
    for k in range(len(values)):
        total += values[k]
    return total


@jit
def _copy(values: Indices) -> Indices:
    copy = np.empty(len(values), dtype=np.int64)
    for k in range(len(values)):
        copy[k] = values[k]
    return copy


@jit
def _masses(
    left_counts: Indices, right_counts: Indices, left_rounded: Indices, right_rounded: Indices
) -> Indices:
    """What each left row supplies, and then what each right row demands."""
    n, m = len(left_counts), len(right_counts)
    left_total, right_total = _sum(left_counts), _sum(right_counts)
    is_whole = 0 < float(left_total) * right_total <= FINEST
    mass = np.empty(n + m, dtype=np.int64)
    for row in range(n):
        mass[row] = left_counts[row] * right_total if is_whole else left_rounded[row]
    for row in range(m):
        mass[n + row] = right_counts[row] * left_total if is_whole else right_rounded[row]
    return mass


@jit
def _is_plan_for(mass: Indices, lefts: int, i: Indices, j: Indices, flow: Indices) -> bool:
    """A start may have been made for other masses."""
    unmet = _copy(mass)
    for arc in range(len(flow)):
        unmet[i[arc]] -= flow[arc]
        unmet[lefts + j[arc]] -= flow[arc]
    is_met = True
    for node in range(len(unmet)):
        is_met &= unmet[node] == 0
    return is_met


@jit
def _fill_costs(
    points: Floats,
    left: Indices,
    right: Indices,
    spec: GapSpec,
    cost: Cost,
    work: Floats,
    costs: Floats,
) -> None:
    """Write the cost of every pair to `costs`."""
    if spec.plain and spec.norm == L2:  # with the right rows as columns, the loop vectorises
        lanes = np.empty((points.shape[1], len(right)))
        for j in range(len(right)):
            for k in range(points.shape[1]):
                lanes[k, j] = points[right[j], k]
        for i in range(len(left)):
            for j in range(len(right)):
                costs[i, j] = 0.0
            for k in range(points.shape[1]):
                x = points[left[i], k]
                scale = spec.inverse_scale[k]
                for j in range(len(right)):
                    apart = (lanes[k, j] - x) * scale
                    costs[i, j] += apart * apart
            for j in range(len(right)):
                costs[i, j] = cost_of(max(np.sqrt(costs[i, j]) - spec.reach, 0.0), cost)
        return
    for i in range(len(left)):
        for j in range(len(right)):
            costs[i, j] = cost_of(pair_gap(points, points, left[i], right[j], spec, work), cost)


@jit
def _first_plan(
    costs: Floats, mass: Indices, lefts: int, i: Indices, j: Indices, flow: Indices
) -> int:
    """Write a greedy plan, and return its number of arcs.

    Each row takes the cheapest partners that still have demand. If `costs` is empty, it takes the
    first of them.
    """
    unmet = _copy(mass)
    supply, demand = unmet[:lefts], unmet[lefts:]
    count = first = 0
    means = np.empty(costs.shape[1])
    for other in range(len(means)):
        means[other] = 0.0
    for row in range(len(costs)):
        for other in range(len(means)):
            means[other] += costs[row, other] / len(costs)
    for row in range(len(supply)):
        while supply[row]:
            while not demand[first]:
                first += 1
            best = first
            for other in range(first, len(means)):
                if (
                    demand[other]
                    and costs[row, other] - means[other] < costs[row, best] - means[best]
                ):
                    best = other
            i[count] = row
            j[count] = best
            flow[count] = min(supply[row], demand[best])
            supply[row] -= flow[count]
            demand[best] -= flow[count]
            count += 1
    return count


@jit
def _optimise(
    costs: Floats,
    mass: Indices,
    i: Indices,
    j: Indices,
    flow: Indices,
    count: int,
    potential: Floats,
    tol: float,
) -> tuple[int, float]:
    """Improve the plan in place. Returns how many arcs it has, and a bound on every plan's cost."""
    n, m = costs.shape
    flat = costs.reshape(n * m)
    total = _sum(mass[:n])
    tree = _planted(n, m, i[:count], j[:count], flow[:count], flat)
    tails, heads = np.empty(n * m, dtype=np.int32), np.empty(n * m, dtype=np.int32)
    highest = 0.0
    for row in range(n):
        for column in range(m):
            tails[row * m + column] = row
            heads[row * m + column] = n + column
            highest = max(highest, costs[row, column])
    slack = np.inf
    finest = _RESOLUTION * highest
    while True:
        count = 0
        mean = 0.0
        for node in range(n + m):
            if tree.flow[node] > 0:
                i[count] = tree.arc[node] // m
                j[count] = tree.arc[node] % m
                flow[count] = tree.flow[node]
                count += 1
                mean += tree.flow[node] / total * flat[tree.arc[node]]
        if mean == 0 or slack <= max(tol * mean / 2, finest):
            break
        slack = max(tol * mean / 8, finest)
        pivots(tree, tails, heads, flat, slack, 0, _MOST_WORK)
    # Each left row gets the highest potential that no arc violates.
    bound = size = 0.0
    for column in range(m):
        potential[n + column] = tree.potential[n] - tree.potential[n + column]
    for node in range(n + m):
        if node < n:
            potential[node] = np.inf
            for column in range(m):
                potential[node] = min(potential[node], costs[node, column] - potential[n + column])
        term = mass[node] / total * potential[node]
        bound += term
        size += abs(term)
    for node in range(n + m):
        potential[node] /= mean or 1.0
    return count, max(bound - (n + m + 8) * 2.3e-16 * size, 0.0)


@jit
def _planted(n: int, m: int, i: Indices, j: Indices, flow: Indices, costs: Floats) -> Tree:
    """The simplex's tree for a plan between n and m rows."""
    nodes = n + m + 1
    tree = Tree(
        lefts=n,
        links=np.empty((nodes, 4), dtype=np.int32),
        size=np.empty(nodes, dtype=np.int32),
        arc=np.empty(nodes, dtype=np.int64),
        flow=np.empty(nodes, dtype=np.int64),
        potential=np.empty(nodes),
    )
    for node in range(nodes):
        for link in range(4):
            tree.links[node, link] = -1
        tree.size[node] = 1
        tree.arc[node] = -1
        tree.flow[node] = 0
        tree.potential[node] = 0.0
    heads = _copy(j)
    used = _copy(j)
    for arc in range(len(j)):
        heads[arc] += n
        used[arc] += i[arc] * m
    start, other, entry = adjacency(n + m, i, heads)
    plant(tree, start, other, entry, used, flow, costs)
    return tree
