"""One row's worst case as a mixed-integer programme (Kantchelian, Tygar and Joseph 2016), on HiGHS.

A binary for each cut says that the row is at or above it, and a share for each leaf says that the
row reaches it. Its relaxation ties the trees together, which branch and bound's sum does not.
"""

import time
from collections import defaultdict
from functools import partial
from itertools import groupby, pairwise

import numpy as np
import scipy.sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from blunt._types import Indices
from blunt.evasion.solvers.branch_and_bound import Goal, Problem
from blunt.evasion.solvers.leaves import cost_to_reach

_TOLERANCE = 1e-6  # HiGHS's own, on constraints and on the gap
_MARGIN = 10 * _TOLERANCE
_OPTIMAL, _INFEASIBLE = 0, 2

Cut = tuple[int, int]  # an axis, and the first cell at or above it
Constraint = tuple[list[int], dict[Cut, float], float]  # Σ leaves + Σ factor·cut <= limit


def maximise(problem: Problem, goal: Goal, seconds: float) -> tuple[Indices | None, float, bool]:
    """The cells of the best point that was found, a bound, and whether the row is solved."""
    leaves, cells, costs, row, _ = problem
    deadline, constraints = time.monotonic() + seconds, _leaf_constraints(problem)
    cuts = sorted({cut for _, terms, _ in constraints for cut in terms})
    if not cuts:
        return row.cell.copy(), leaves.constant + float(leaves.gain.sum()), True
    spending, fixed, segments = dict[Cut, float](), 0.0, {}
    for axis, group in groupby(cuts, key=lambda cut: cut[0]):
        edges = [int(row.low[axis]), *(cell for _, cell in group), int(row.high[axis]) + 1]
        segments[axis] = edges
        paid = [cost_to_reach(cells, costs, row, axis, a, b - 1) for a, b in pairwise(edges)]
        paid = np.minimum(paid, 2 * costs.total + 1).tolist()  # text that is no choice has no price
        fixed += paid[0]
        spending |= {
            (axis, cell): step for cell, step in zip(edges[1:], np.diff(paid), strict=False)
        }
        constraints += [([], {(axis, b): 1, (axis, a): -1}, 0) for a, b in pairwise(edges[1:-1])]
    constraints.append(([], spending, costs.total - fixed))

    count, place = len(leaves.gain), {cut: len(leaves.gain) + k for k, cut in enumerate(cuts)}
    entries = [
        (k, variable, factor)
        for k, (summed, terms, _) in enumerate(constraints)
        for variable, factor in [
            *((leaf, 1.0) for leaf in summed),
            *((place[c], f) for c, f in terms.items()),
        ]
    ]
    i, j, factors = zip(*entries, strict=True)
    width, gain = count + len(cuts), np.append(leaves.gain, np.zeros(len(cuts)))
    one_leaf = (np.ones(count), np.arange(count), leaves.tree_start)
    solve = partial(
        milp,
        -gain,
        integrality=np.arange(width) >= count,
        bounds=Bounds(0, 1),
        constraints=[
            LinearConstraint(
                scipy.sparse.csr_array((factors, (i, j)), (len(constraints), width)),
                ub=[c[2] for c in constraints],
            ),
            LinearConstraint(
                scipy.sparse.csr_array(one_leaf, (len(leaves.tree_start) - 1, width)), 1, 1
            ),
            LinearConstraint(gain, lb=goal.prune_below - leaves.constant - _MARGIN),
        ],
    )
    # Where only the label counts, the first point that is not harmless is nearly always enough.
    for gap in (1e30, 0) if goal.stop_at < np.inf else (0,):
        left = max(deadline - time.monotonic(), 1e-3)
        found = solve(
            options={"node_limit": goal.max_nodes, "time_limit": left, "mip_rel_gap": gap}
        )
        is_enough = found.x is not None and leaves.constant - found.fun - _MARGIN >= goal.stop_at
        if is_enough or found.status != _OPTIMAL:
            break
    if found.status == _INFEASIBLE:
        return None, goal.prune_below, True
    if found.x is None:
        return None, np.inf, False
    point, bound = row.cell.copy(), leaves.constant - found.mip_dual_bound + _TOLERANCE
    for axis, edges in segments.items():
        k = round(sum(found.x[place[axis, cell]] for cell in edges[1:-1]))
        span = np.arange(edges[k], edges[k + 1])
        barred = ~cells.allowed[cells.start[axis] + span] & (span != row.cell[axis])
        point[axis] = span[np.lexsort((np.abs(span - row.cell[axis]), barred))[0]]
    if sum(cost_to_reach(cells, costs, row, a, point[a], point[a]) for a in segments) > costs.total:
        return None, bound, False  # affordable only within the solver's tolerance
    # It cannot list ties, so where they count it settles only what they cannot change.
    is_best = found.status == _OPTIMAL and goal.tie == 0 and goal.prune_below == -np.inf
    return point, bound, is_best or is_enough or bound < goal.prune_below


def _leaf_constraints(problem: Problem) -> list[Constraint]:
    """A tree's leaves that need the same side of a cut share one constraint, which is tighter."""
    leaves, row, found = problem.leaves, problem.row, list[Constraint]()
    for start, end in pairwise(leaves.tree_start.tolist()):
        by_axis = defaultdict(list)
        for leaf in range(start, end):
            for axis, low, high, holes in leaves.conditions[slice(*leaves.span[leaf])].tolist():
                by_axis[axis].append((leaf, low, high))
                if holes >= 0:
                    flips = (
                        low
                        + 1
                        + np.flatnonzero(np.diff(leaves.allowed[holes + low : holes + high + 1]))
                    )
                    gaps = flips.reshape(-1, 2).tolist()
                    found += [([leaf], {(axis, a): 1, (axis, b): -1}, 1) for a, b in gaps]
        for axis, spans in by_axis.items():
            for cut in {low for _, low, _ in spans if low > row.low[axis]}:
                found.append(([leaf for leaf, low, _ in spans if low >= cut], {(axis, cut): -1}, 0))
            for cut in {high + 1 for _, _, high in spans if high < row.high[axis]}:
                found.append(([leaf for leaf, _, high in spans if high < cut], {(axis, cut): 1}, 1))
    return found
