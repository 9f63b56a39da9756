"""The leaves with the greatest sum that one point within the budget can reach together.

Depth-first branch and bound over boxes of cells. A box's bound is the sum of each tree's best leaf
that it can still afford, as in Chen et al. (2019), "Robustness verification of tree-based models".
A box is solved when those leaves share an affordable point. Otherwise it is split on a cut that
they disagree about, chosen by strong branching.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices
from blunt.budgets.knapsack import MoveCosts
from blunt.evasion.solvers.leaves import AXIS, HIGH, HOLES, LOW, Leaves, Row, cost_to_reach
from blunt.trees.cells import Cells

# A row with more ties than this stays open, so no proof depends on it.
MAX_TIES = 32
_CANDIDATES = (
    4  # cuts whose children are bounded before one is chosen; tuned by benchmarks/score.py
)


class Goal(NamedTuple):
    prune_below: float  # gains below this need not be found
    stop_at: float  # a gain of this much need not be bettered
    tie: float  # points whose gains are this near to the best are all listed
    max_nodes: int


class Problem(NamedTuple):
    leaves: Leaves
    cells: Cells
    costs: MoveCosts
    row: Row
    is_box: bool


@jit
def maximise(problem: Problem, goal: Goal, found: Indices) -> tuple[int, float, bool]:
    """Fill `found` with the cells of the best points. Returns how many, a bound, and if solved."""
    leaves, row = problem.leaves, problem.row
    axes, trees = len(row.cell), len(leaves.tree_start) - 1
    # A box is its first cells, its last cells, and each tree's best leaf in it.
    stack, bounds = np.empty((16, 2 * axes + trees), dtype=np.int64), np.empty(16)
    stack[0] = np.concatenate((row.low, row.high, leaves.tree_start[:-1]))
    paid, point = np.zeros(axes), row.cell.copy()
    bounds[0] = _tighten(problem, stack[0], paid)
    box, children, work = (
        stack[0].copy(),
        stack[:2].copy(),
        _workspace(axes, len(leaves.conditions)),
    )
    depth, count, best, gains, all_ties = 1, 0, -np.inf, np.empty(MAX_TIES), True
    for _ in range(goal.max_nodes):
        while depth > 0:
            bound, lists_ties = bounds[depth - 1], goal.tie > 0 and all_ties
            if bound >= goal.prune_below and (
                bound >= best - goal.tie if lists_ties else bound > best
            ):
                break
            depth -= 1
        if depth == 0 or best >= goal.stop_at:
            break
        depth -= 1
        box[:] = stack[depth]
        candidates = _disagreements(problem, box, point, paid, work)
        if candidates == 0:
            kept = 0
            for k in range(count):
                if gains[k] >= bound - goal.tie:
                    gains[kept], found[kept], kept = gains[k], found[k], kept + 1
            all_ties = (all_ties or kept == 0) and kept < MAX_TIES
            count, best = min(kept + 1, MAX_TIES), max(best, bound)
            if kept < MAX_TIES or bound == best:
                gains[count - 1], found[count - 1] = bound, point
            continue
        if depth + 2 > len(stack):
            stack, bounds = np.concatenate((stack, stack)), np.concatenate((bounds, bounds))
        best_score, cutoff = -1.0, max(goal.prune_below, best - goal.tie)
        for k in range(min(candidates, _CANDIDATES)):
            axis, cut = work.cuts[k, 0], work.cuts[k, 1]
            children[0], children[1] = box, box
            children[0, axes + axis], children[1, axis] = cut - 1, cut
            below, above = (
                _tighten(problem, children[0], paid),
                _tighten(problem, children[1], paid),
            )
            score = (bound - max(below, cutoff) + 1e-6) * (bound - max(above, cutoff) + 1e-6)
            score = np.inf if min(below, above) < cutoff else score
            if score > best_score:
                best_score, first = score, int(above > below)  # the better child is taken first
                stack[depth], stack[depth + 1] = children[1 - first], children[first]
                bounds[depth], bounds[depth + 1] = min(below, above), max(below, above)
            if score == np.inf:
                break
        depth += 2
    highest = max(best, goal.prune_below)
    for k in range(depth):
        highest = max(highest, bounds[k])
    return count, highest, best >= goal.stop_at or (depth == 0 and all_ties)


@jit
def _tighten(problem: Problem, box: Indices, paid: Floats) -> float:
    """Move each tree's best leaf on to one that the box can afford, and return their sum."""
    leaves, cells, costs, row, is_box = problem
    tree_start, gain, span, conditions, allowed, total, _ = leaves
    axes, left = len(paid), costs.total
    for axis in range(0 if is_box else axes):
        paid[axis] = cost_to_reach(cells, costs, row, axis, box[axis], box[axes + axis])
        left -= paid[axis]
    if left < 0:
        return -np.inf
    for tree in range(len(tree_start) - 1):
        leaf = box[2 * axes + tree]
        while True:
            if leaf == tree_start[tree + 1]:
                return -np.inf
            extra = 0.0
            for c in range(span[leaf, 0], span[leaf, 1]):
                axis, holes = conditions[c, AXIS], conditions[c, HOLES]
                low, high = (
                    max(conditions[c, LOW], box[axis]),
                    min(conditions[c, HIGH], box[axes + axis]),
                )
                while holes >= 0 and low <= high and not allowed[holes + low]:
                    low += 1
                if low > high:
                    extra = np.inf
                    break
                if not is_box and not low <= row.cell[axis] <= high:
                    extra += cost_to_reach(cells, costs, row, axis, low, high) - paid[axis]
            if extra <= left:
                break
            leaf += 1
        box[2 * axes + tree] = leaf
        total += gain[leaf]
    return total


class _Workspace(NamedTuple):
    head: Indices  # (axes,) the first of the best leaves' conditions on each axis, or -1
    following: Indices  # (conditions,) the next on the same axis
    weight: Floats  # (conditions,) about what its tree loses if it is broken
    cuts: Indices  # (axes, 2) the axis and the cut of each candidate, the most promising first
    scores: Floats  # (axes,)


@jit
def _workspace(axes: int, conditions: int) -> _Workspace:
    head, following = np.empty(axes, dtype=np.int64), np.empty(conditions, dtype=np.int64)
    return _Workspace(
        head, following, np.empty(conditions), np.empty((axes, 2), dtype=np.int64), np.empty(axes)
    )


@jit
def _disagreements(
    problem: Problem, box: Indices, point: Indices, paid: Floats, work: _Workspace
) -> int:
    """List cuts to split the box on. If there is none, `point` reaches all of its best leaves."""
    leaves, cells, costs, row, is_box = problem
    tree_start, gain, span, conditions, _, _, _ = leaves
    head, following, weight, cuts, scores = work
    axes, spent, left, all_weight = len(point), 0.0, costs.total, 0.0
    head[:] = -1
    for tree in range(len(tree_start) - 1):
        leaf = box[2 * axes + tree]
        loss = gain[leaf] - gain[min(leaf + 1, tree_start[tree + 1] - 1)]
        loss += 0.1 * (gain[leaf] - gain[tree_start[tree + 1] - 1]) + 1e-9
        all_weight += loss
        for c in range(span[leaf, 0], span[leaf, 1]):
            axis = conditions[c, AXIS]
            following[c], head[axis], weight[c] = head[axis], c, loss
    conflicts = 0
    for axis in range(axes):
        point[axis] = _shared_cell(
            problem, axis, box[axis], box[axes + axis], head[axis], following
        )
        if head[axis] >= 0 and point[axis] < 0:
            conflicts += 1
        elif not is_box:
            spent += cost_to_reach(cells, costs, row, axis, point[axis], point[axis])
        if not is_box:
            paid[axis] = cost_to_reach(cells, costs, row, axis, box[axis], box[axes + axis])
            left -= paid[axis]
    if conflicts == 0 and spent <= costs.total:
        return 0

    count = 0
    for axis in range(axes):
        if head[axis] < 0 or (is_box and point[axis] >= 0):
            continue
        low, high, best, best_cut = box[axis], box[axes + axis], 0.0, -1
        c = head[axis]
        while c >= 0:
            for cut in (conditions[c, LOW], conditions[c, HIGH] + 1):
                if not low < cut <= high:
                    continue
                # What is lost by keeping below the cut, and by keeping above it.
                below, above, other = 0.0, 0.0, head[axis]
                while other >= 0:
                    below += weight[other] * (conditions[other, LOW] >= cut)
                    above += weight[other] * (conditions[other, HIGH] < cut)
                    other = following[other]
                if not is_box:  # what is spent here is not there for the other trees
                    price = all_weight / max(left, 1e-12)
                    below += price * (
                        cost_to_reach(cells, costs, row, axis, low, cut - 1) - paid[axis]
                    )
                    above += price * (
                        cost_to_reach(cells, costs, row, axis, cut, high) - paid[axis]
                    )
                if below * above > best:
                    best, best_cut = below * above, cut
            c = following[c]
        if best_cut < 0 and low < high and point[axis] != min(max(row.cell[axis], low), high):
            best, best_cut = 1e-300, (low + high + 1) // 2  # conditions with holes
        if best_cut >= 0:
            place, count = count, count + 1
            while place > 0 and scores[place - 1] < best:
                scores[place], cuts[place], place = scores[place - 1], cuts[place - 1], place - 1
            scores[place], cuts[place, 0], cuts[place, 1] = best, axis, best_cut
    return count


@jit
def _shared_cell(
    problem: Problem, axis: int, low: int, high: int, first: int, following: Indices
) -> int:
    """The cell from `low` to `high` that is nearest to the row and meets a list of conditions."""
    leaves, origin, start = problem.leaves, problem.row.cell[axis], problem.cells.start[axis]
    conditions, has_holes, c = leaves.conditions, False, first
    while c >= 0:
        low, high = max(low, conditions[c, LOW]), min(high, conditions[c, HIGH])
        has_holes |= conditions[c, HOLES] >= 0
        c = following[c]
    nearest = min(max(origin, low), high)
    is_allowed = low > high or nearest == origin or problem.cells.allowed[start + nearest]
    if low > high or (is_allowed and not has_holes):
        return -1 if low > high else nearest
    for step in range(2 * (high - low) + 1):
        cell = nearest + (step + 1) // 2 * (1 if step % 2 else -1)
        holds, c = low <= cell <= high, first
        holds = holds and (cell == origin or problem.cells.allowed[start + cell])
        while holds and c >= 0:
            holds = conditions[c, HOLES] < 0 or leaves.allowed[conditions[c, HOLES] + cell]
            c = following[c]
        if holds:
            return cell
    return -1
