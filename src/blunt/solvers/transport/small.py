"""Transport between many pairs of small classes: a whole simplex on all arcs for each, compiled."""

from typing import NamedTuple

import numpy as np

from blunt._runtime import execution, progress
from blunt._runtime.jit import jit
from blunt._runtime.threads import run_all
from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.pairwise.pair import L2, GapSpec, gap_spec, pair_gap
from blunt.solvers.costs import Cost, cost_of
from blunt.solvers.graphs import adjacency
from blunt.solvers.masses import FINEST, class_masses
from blunt.solvers.transport.network_simplex import Tree, pivots, plant
from blunt.solvers.transport.plan import Plan

# Tuned by benchmarks/shapes.py. A plan that is not proved is solved again the usual way.
MAX_ARCS, _MAX_ROWS, _ARCS_PER_TASK, _TASKS_PER_WAVE = 150_000, 2000, 150_000, 16
_RESOLUTION, _MOST_WORK = 1e-11, 10**9


class Classes(NamedTuple):
    rows: Indices  # by class, without those of weight 0
    ends: Indices  # (classes + 1,)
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
    codes, weight = budget.data.codes, budget.data.weight
    rows = np.flatnonzero(weight > 0)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    ends = np.searchsorted(codes[rows], np.arange(codes.max() + 2))
    masses = [class_masses(weight[own]) for own in np.split(rows, ends[1:-1])]
    return Classes(rows, ends, *np.hstack(masses))


def small_plans(
    budget: FittedBudget,
    classes: Classes,
    pairs: Indices,
    cost: Cost,
    tol: float,
    starts: list[Plan] | None,
) -> list[Plan]:
    """A pair with too many arcs, or one left when time runs out, gets any plan and a bound of 0."""
    sizes, data = np.diff(classes.ends)[pairs], budget.data
    spans = np.nan_to_num(np.ptp(data.extent, axis=0)) * budget.inverse_scale
    cost, unit = cost.for_gaps_in(
        width := 2.0 ** np.frexp(max(spans.max(), 1.0 * data.has_missing.any()))[1]
    )
    places = np.append(0, np.cumsum(sizes.sum(axis=1)))
    ends, flow = np.zeros((2, places[-1]), dtype=np.int64), np.zeros(places[-1], dtype=np.int64)
    plans = Plans(
        places,
        np.zeros(len(pairs), dtype=np.int64),
        ends[0],
        ends[1],
        flow,
        np.zeros(places[-1]),
        np.zeros((len(pairs), 2)),
    )
    for p, start in enumerate(starts or ()):
        if start.flow is not None:
            here, plans.arcs[p] = slice(places[p], places[p] + len(start.flow)), len(start.flow)
            plans.left[here], plans.right[here], flow[here] = start.left, start.right, start.flow
    place_of = np.zeros(len(data.codes), dtype=np.int64)
    place_of[classes.rows] = np.arange(len(classes.rows)) - classes.ends[data.codes[classes.rows]]
    arcs, spec, allowed = sizes.prod(axis=1), gap_spec(budget, width), execution.current()
    work = np.cumsum(np.where(arcs <= MAX_ARCS, arcs, 0) + 200) // _ARCS_PER_TASK
    tasks = np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(work)) + 1)

    def solve(task: Indices) -> None:
        most = MAX_ARCS if allowed.seconds_left() else 0
        _solve_all(task, pairs, classes, place_of, data.points, spec, cost, tol, most, plans)

    for done in range(0, len(tasks), _TASKS_PER_WAVE):
        progress.report(f"pairing {len(pairs):,} pairs of classes", done / len(tasks))
        run_all(solve, tasks[done : done + _TASKS_PER_WAVE])
    totals = np.add.reduceat(flow, places[:-1])
    mass, found = flow / np.repeat(totals, np.diff(places)), []
    for first, stop, count, (mean, bound) in zip(
        places.tolist(),
        places[1:].tolist(),
        plans.arcs.tolist(),
        plans.brackets.tolist(),
        strict=False,
    ):
        used, is_closed = slice(first, first + count), mean - bound <= tol * mean
        found.append(
            Plan(
                plans.left[used],
                plans.right[used],
                mass[used],
                mean * unit,
                bound * unit,
                plans.potential[first:stop],
                is_closed,
                flow[used],
            )
        )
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
        i, j, flow = plans.left[here], plans.right[here], plans.flow[here]
        count = plans.arcs[p]
        for arc in range(count):
            i[arc], j[arc] = place_of[i[arc]], place_of[j[arc]]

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
            i[arc], j[arc] = left[i[arc]], right[j[arc]]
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
    if spec.plain and spec.norm == L2:
        lanes = np.empty((points.shape[1], len(right)))
        for j in range(len(right)):
            for k in range(points.shape[1]):
                lanes[k, j] = points[right[j], k]
        for i in range(len(left)):
            for j in range(len(right)):
                costs[i, j] = 0.0
            for k in range(points.shape[1]):
                x, scale = points[left[i], k], spec.inverse_scale[k]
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
    """Each row takes the cheapest partners that are left, or without costs the first."""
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
            i[count], j[count], flow[count] = row, best, min(supply[row], demand[best])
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
            tails[row * m + column], heads[row * m + column] = row, n + column
            highest = max(highest, costs[row, column])
    slack = np.inf
    finest = _RESOLUTION * highest
    while True:
        count, mean = 0, 0.0
        for node in range(n + m):
            if tree.flow[node] > 0:
                i[count], j[count], flow[count] = (
                    tree.arc[node] // m,
                    tree.arc[node] % m,
                    tree.flow[node],
                )
                count, mean = count + 1, mean + tree.flow[node] / total * flat[tree.arc[node]]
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
        bound, size = bound + term, size + abs(term)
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
    heads, used = _copy(j), _copy(j)
    for arc in range(len(j)):
        heads[arc] += n
        used[arc] += i[arc] * m
    start, other, entry = adjacency(n + m, i, heads)
    plant(tree, start, other, entry, used, flow, costs)
    return tree
