"""Transport between many pairs of small classes. Each is solved on all of its arcs."""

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
from blunt.solvers.masses import MAX_TOTAL, class_masses
from blunt.solvers.transport.network_simplex import SpanningTree, build_tree, run_pivots
from blunt.solvers.transport.plan import Plan

# Tuned by benchmarks/shapes.py. A plan that is not proved here goes on to column generation.
MAX_ARCS = 150_000  # of a pair that counts as small
_MAX_ROWS = 2000  # in the two classes of a small pair together
_ARCS_PER_TASK = 150_000
_TASKS_PER_WAVE = 16  # between two reports of progress
_RESOLUTION = 1e-11  # the least reduced cost to pivot on, as a share of the largest cost
_MAX_WORK = 10**9


class RowsByClass(NamedTuple):
    """The rows that have weight, sorted by class, with their masses from `class_masses`."""

    rows: Indices
    starts: Indices  # (classes + 1,) where each class starts in `rows`
    counts: Indices  # (rows,) the weights as whole numbers, or 0 in a class where they are not
    rounded: Indices  # (rows,) masses that sum to MAX_TOTAL in each class


class _PackedPlans(NamedTuple):
    """The plans of all pairs of classes, end to end in shared arrays.

    Pair p has the places from starts[p] up to starts[p + 1], one for each row of its two classes.
    That is enough, since a plan without cycles has fewer arcs than rows.
    """

    starts: Indices  # (pairs + 1,)
    n_arcs: Indices  # (pairs,) how many of the pair's places hold an arc
    left: Indices  # (places,) each arc's left row
    right: Indices  # (places,) each arc's right row
    flow: Indices  # (places,)
    potential: Floats  # (places,) as in `Plan`
    costs: Floats  # (pairs,)
    bounds: Floats  # (pairs,)


def classes_of(budget: FittedBudget) -> RowsByClass:
    codes = budget.data.codes
    weight = budget.data.weight
    rows = np.flatnonzero(weight > 0)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    starts = np.searchsorted(codes[rows], np.arange(codes.max() + 2))
    masses = [class_masses(weight[own]) for own in np.split(rows, starts[1:-1])]
    counts, rounded = np.hstack(masses)
    return RowsByClass(rows=rows, starts=starts, counts=counts, rounded=rounded)


def small_plans(
    budget: FittedBudget,
    classes: RowsByClass,
    pairs: Indices,
    cost: Cost,
    tol: float,
    starts: list[Plan] | None,
) -> list[Plan]:
    """A plan for each of these (pairs, 2) pairs of classes.

    A pair that is too large, or that is reached after time has run out, gets a plan that is only
    feasible, and a bound of 0.
    """
    data = budget.data
    width = (np.nan_to_num(np.ptp(data.extent, axis=0)) * budget.inverse_scale).max()
    if data.has_missing.any():
        width = max(width, 1.0)
    gap_unit = power_of_two_above(width)
    cost, cost_unit = cost.for_gaps_in(gap_unit)
    spec = gap_spec(budget, gap_unit)
    sizes = np.diff(classes.starts)[pairs]
    plans = _starting_plans(sizes, starts)
    place_of = np.zeros(len(data.codes), dtype=np.int64)  # each row's position in its class
    own_class_start = classes.starts[data.codes[classes.rows]]
    place_of[classes.rows] = np.arange(len(classes.rows)) - own_class_start
    limits = execution.current()

    def solve(task: Indices) -> None:
        max_arcs = MAX_ARCS if limits.seconds_left() else 0
        _solve_all(
            task=task,
            pairs=pairs,
            classes=classes,
            place_of=place_of,
            points=data.points,
            spec=spec,
            cost=cost,
            tol=tol,
            max_arcs=max_arcs,
            plans=plans,
        )

    # Consecutive pairs make a task. Even one with no arcs to solve takes as long as 200 do.
    n_arcs = sizes.prod(axis=1)
    work = np.where(n_arcs <= MAX_ARCS, n_arcs, 0) + 200
    task_of_pair = np.cumsum(work) // _ARCS_PER_TASK
    tasks = np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(task_of_pair)) + 1)
    for done in range(0, len(tasks), _TASKS_PER_WAVE):
        progress.report(f"pairing {len(pairs):,} pairs of classes", done / len(tasks))
        run_all(solve, tasks[done : done + _TASKS_PER_WAVE])
    return _unpacked(plans, cost_unit, tol)


def _starting_plans(sizes: Indices, starts: list[Plan] | None) -> _PackedPlans:
    """Room for the plans between classes of these (pairs, 2) sizes, with the starts copied in."""
    places = np.append(0, np.cumsum(sizes.sum(axis=1)))
    plans = _PackedPlans(
        starts=places,
        n_arcs=np.zeros(len(sizes), dtype=np.int64),
        left=np.zeros(places[-1], dtype=np.int64),
        right=np.zeros(places[-1], dtype=np.int64),
        flow=np.zeros(places[-1], dtype=np.int64),
        potential=np.zeros(places[-1]),
        costs=np.zeros(len(sizes)),
        bounds=np.zeros(len(sizes)),
    )
    for p, start in enumerate(starts or ()):
        if start.flow is not None:
            here = slice(places[p], places[p] + len(start.flow))
            plans.n_arcs[p] = len(start.flow)
            plans.left[here] = start.left
            plans.right[here] = start.right
            plans.flow[here] = start.flow
    return plans


def _unpacked(plans: _PackedPlans, cost_unit: float, tol: float) -> list[Plan]:
    """A `Plan` for each pair, whose arrays are views of the shared ones."""
    totals = np.add.reduceat(plans.flow, plans.starts[:-1])
    mass = plans.flow / np.repeat(totals, np.diff(plans.starts))
    starts = plans.starts.tolist()
    counts = plans.n_arcs.tolist()
    found = []
    brackets = zip(plans.costs.tolist(), plans.bounds.tolist(), strict=True)
    for p, (mean, bound) in enumerate(brackets):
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
    classes: RowsByClass,
    place_of: Indices,
    points: Floats,
    spec: GapSpec,
    cost: Cost,
    tol: float,
    max_arcs: int,
    plans: _PackedPlans,
) -> None:
    """Write a plan for each pair in the task. A pair with over `max_arcs` is not optimised."""
    class_starts = classes.starts
    work = np.empty(points.shape[1])
    for p in task:
        a = slice(class_starts[pairs[p, 0]], class_starts[pairs[p, 0] + 1])
        b = slice(class_starts[pairs[p, 1]], class_starts[pairs[p, 1] + 1])
        here = slice(plans.starts[p], plans.starts[p + 1])
        left = classes.rows[a]
        right = classes.rows[b]
        n, m = len(left), len(right)
        mass = _masses(classes.counts[a], classes.counts[b], classes.rounded[a], classes.rounded[b])
        total = _sum(mass[:n])
        i = plans.left[here]
        j = plans.right[here]
        flow = plans.flow[here]
        count = plans.n_arcs[p]
        # While the plan is being improved, i and j are positions within their classes.
        for arc in range(count):
            i[arc] = place_of[i[arc]]
            j[arc] = place_of[j[arc]]

        is_small = n * m <= max_arcs and n + m <= _MAX_ROWS
        costs = np.empty((n, m) if is_small else (0, 0))
        if is_small:
            _fill_costs(points, left, right, spec, cost, work, costs)
        if not _is_plan_for(mass, n, i, j, flow[:count]):
            count = _greedy_plan(costs, mass, n, i, j, flow)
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
        plans.n_arcs[p] = count
        plans.costs[p] = spent / total
        plans.bounds[p] = min(spent / total, bound)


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
    left_total = _sum(left_counts)
    right_total = _sum(right_counts)
    is_whole = 0 < float(left_total) * right_total <= MAX_TOTAL
    mass = np.empty(n + m, dtype=np.int64)
    for row in range(n):
        mass[row] = left_counts[row] * right_total if is_whole else left_rounded[row]
    for row in range(m):
        mass[n + row] = right_counts[row] * left_total if is_whole else right_rounded[row]
    return mass


@jit
def _is_plan_for(mass: Indices, n_left: int, i: Indices, j: Indices, flow: Indices) -> bool:
    """Whether the flow moves exactly these masses. A start may have been made for other masses."""
    unmet = _copy(mass)
    for arc in range(len(flow)):
        unmet[i[arc]] -= flow[arc]
        unmet[n_left + j[arc]] -= flow[arc]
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
def _greedy_plan(
    costs: Floats, mass: Indices, n_left: int, i: Indices, j: Indices, flow: Indices
) -> int:
    """Write a greedy plan to i, j and `flow`, and return its number of arcs.

    Each left row takes the cheapest partners that still have demand, where each partner's mean cost
    is first subtracted. If `costs` is empty, it takes the partners in order.
    """
    unmet = _copy(mass)
    supply = unmet[:n_left]
    demand = unmet[n_left:]
    count = 0
    first = 0  # no right row before this one has demand left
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
    tree = _spanning_tree(n, m, i[:count], j[:count], flow[:count], flat)
    tails = np.empty(n * m, dtype=np.int32)
    heads = np.empty(n * m, dtype=np.int32)
    highest = 0.0
    for row in range(n):
        for column in range(m):
            tails[row * m + column] = row
            heads[row * m + column] = n + column
            highest = max(highest, costs[row, column])
    slack = np.inf
    finest_slack = _RESOLUTION * highest
    # The slack is a share of the plan's cost, so it is tightened again if that cost falls far.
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
        if mean == 0 or slack <= max(tol * mean / 2, finest_slack):
            break
        slack = max(tol * mean / 8, finest_slack)
        run_pivots(tree, tails, heads, flat, slack, 0, _MAX_WORK)
    # Each left row gets the highest potential that no arc violates.
    bound = 0.0
    magnitude = 0.0  # of the bound's terms, which limits its rounding error
    for column in range(m):
        potential[n + column] = tree.potential[n] - tree.potential[n + column]
    for node in range(n + m):
        if node < n:
            potential[node] = np.inf
            for column in range(m):
                potential[node] = min(potential[node], costs[node, column] - potential[n + column])
        term = mass[node] / total * potential[node]
        bound += term
        magnitude += abs(term)
    for node in range(n + m):
        potential[node] /= mean or 1.0
    rounding = (n + m + 8) * 2.3e-16 * magnitude
    return count, max(bound - rounding, 0.0)


@jit
def _spanning_tree(
    n: int, m: int, i: Indices, j: Indices, flow: Indices, costs: Floats
) -> SpanningTree:
    """The simplex's tree for a plan between n and m rows."""
    nodes = n + m + 1
    tree = SpanningTree(
        n_left=n,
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
    build_tree(tree, start, other, entry, used, flow, costs)
    return tree
