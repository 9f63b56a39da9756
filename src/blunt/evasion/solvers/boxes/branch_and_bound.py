"""Branch and bound over the boxes of one row.

A box is solved when its trees' best leaves share an affordable point. Otherwise it is split on a
cut that they disagree about, chosen by strong branching.

A box is one array: the first cell on each axis, then the last cell on each, and then each tree's
best leaf.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices
from blunt.budgets.knapsack import MoveCosts
from blunt.evasion.solvers.boxes.leaves import AXIS, HIGH, HOLES, LOW, Leaves, Row, cost_to_reach
from blunt.evasion.solvers.goal import MAX_TIES, Goal, Outcome
from blunt.trees.cells import Cells

# How many cuts have their children bounded before one is chosen. Tuned by benchmarks/score.py.
_CANDIDATES = 4
# A cut's score is the product of the falls in its children's bounds. This is added to both, so that
# a fall of 0 does not cancel the other.
_LEAST_FALL = 1e-6


class Problem(NamedTuple):
    leaves: Leaves
    cells: Cells
    costs: MoveCosts
    row: Row
    is_box: bool


class _Scratch(NamedTuple):
    point: Indices  # (axes,) a cell that the best leaves share, or -1
    paid: Floats  # (axes,) what it costs to get into the box
    head: Indices  # (axes,) the first of the best leaves' conditions on each axis, or -1
    following: Indices  # (conditions,) the next condition on the same axis, or -1
    weight: Floats  # (conditions,) roughly what its tree loses if the condition is not met
    # The candidate cuts, at most one for each axis, with the most promising first.
    cut_axis: Indices
    cut_cell: Indices  # the first cell above the cut
    cut_score: Floats


@jit
def maximise(problem: Problem, goal: Goal, found: Indices) -> Outcome:
    """Search until the goal is met, and fill `found` with the cells of the best points."""
    axes = len(problem.row.cell)
    scratch = _scratch_for(axes, len(problem.leaves.conditions))
    root = np.concatenate((problem.row.low, problem.row.high, problem.leaves.tree_start[:-1]))
    waiting = [(root, _tighten(problem, root, scratch.paid))]
    gains = np.empty(MAX_TIES)
    count = 0  # of the points in `found`
    nodes = 0
    best = -np.inf
    has_all_ties = True
    while waiting and best < goal.stop_at:
        box, bound = waiting[-1]
        lists_ties = goal.tie > 0 and has_all_ties
        may_matter = bound >= best - goal.tie if lists_ties else bound > best
        if bound < goal.prune_below or not may_matter:
            waiting.pop()
            continue
        if nodes == goal.max_nodes:
            break
        waiting.pop()
        nodes += 1

        candidates = _disagreements(problem, box, scratch)
        if candidates == 0:  # one point reaches all the best leaves, so it gains `bound`
            kept = _drop_below(bound - goal.tie, count, gains, found)
            has_all_ties = (has_all_ties or kept == 0) and kept < MAX_TIES
            count = min(kept + 1, MAX_TIES)
            best = max(best, bound)
            if kept < MAX_TIES or bound == best:
                gains[count - 1] = bound
                for axis in range(axes):
                    found[count - 1, axis] = scratch.point[axis]
            continue

        # Strong branching: bound both children of each candidate, and take the best cut.
        cutoff = max(goal.prune_below, best - goal.tie)
        best_score = -1.0
        worse = better = (box, bound)
        for place in range(min(candidates, _CANDIDATES)):
            below = box.copy()
            above = box.copy()
            below[axes + scratch.cut_axis[place]] = scratch.cut_cell[place] - 1
            above[scratch.cut_axis[place]] = scratch.cut_cell[place]
            below_bound = _tighten(problem, below, scratch.paid)
            above_bound = _tighten(problem, above, scratch.paid)
            score = bound - max(below_bound, cutoff) + _LEAST_FALL
            score *= bound - max(above_bound, cutoff) + _LEAST_FALL
            if min(below_bound, above_bound) < cutoff:
                score = np.inf
            if score > best_score:
                best_score = score
                worse = (above, above_bound)
                better = (below, below_bound)
                if above_bound > below_bound:
                    worse, better = better, worse
            if score == np.inf:
                break
        waiting.append(worse)
        waiting.append(better)

    highest = max(best, goal.prune_below)
    for _, bound in waiting:
        highest = max(highest, bound)
    is_finished = best >= goal.stop_at or (len(waiting) == 0 and has_all_ties)
    return Outcome(points=count, bound=highest, is_finished=is_finished, nodes=nodes)


@jit
def _scratch_for(axes: int, conditions: int) -> _Scratch:
    return _Scratch(
        point=np.empty(axes, dtype=np.int64),
        paid=np.zeros(axes),
        head=np.empty(axes, dtype=np.int64),
        following=np.empty(conditions, dtype=np.int64),
        weight=np.empty(conditions),
        cut_axis=np.empty(axes, dtype=np.int64),
        cut_cell=np.empty(axes, dtype=np.int64),
        cut_score=np.empty(axes),
    )


@jit
def _drop_below(lowest: float, count: int, gains: Floats, found: Indices) -> int:
    """Keep the listed points that gain at least `lowest`, and return how many those are."""
    kept = 0
    for place in range(count):
        if gains[place] >= lowest:
            gains[kept] = gains[place]
            for axis in range(found.shape[1]):
                found[kept, axis] = found[place, axis]
            kept += 1
    return kept


@jit
def _pay_for_box(problem: Problem, box: Indices, paid: Floats) -> float:
    """Fill in what it costs to get into the box on each axis, and return what is left to spend."""
    left = problem.costs.total
    if not problem.is_box:
        for axis in range(len(paid)):
            low, high = box[axis], box[len(paid) + axis]
            paid[axis] = cost_to_reach(problem.cells, problem.costs, problem.row, axis, low, high)
            left -= paid[axis]
    return left


@jit
def _tighten(problem: Problem, box: Indices, paid: Floats) -> float:
    """Advance each tree's best leaf to the first that the box can afford, and return the bound.

    The bound is the sum of those leaves, or minus infinity if the box has no affordable point.
    """
    leaves = problem.leaves
    conditions = leaves.conditions
    row = problem.row
    axes = len(paid)
    left = _pay_for_box(problem, box, paid)
    if left < 0:
        return -np.inf
    total = leaves.constant
    for tree in range(len(leaves.tree_start) - 1):
        leaf = box[2 * axes + tree]
        while True:
            if leaf == leaves.tree_start[tree + 1]:
                return -np.inf
            extra = 0.0  # what the leaf costs beyond getting into the box
            for c in range(leaves.span[leaf, 0], leaves.span[leaf, 1]):
                axis = conditions[c, AXIS]
                holes = conditions[c, HOLES]
                low = max(conditions[c, LOW], box[axis])
                high = min(conditions[c, HIGH], box[axes + axis])
                while holes >= 0 and low <= high and not leaves.allowed[holes + low]:
                    low += 1
                if low > high:
                    extra = np.inf
                    break
                if not problem.is_box and not low <= row.cell[axis] <= high:
                    cost = cost_to_reach(problem.cells, problem.costs, row, axis, low, high)
                    extra += cost - paid[axis]
            if extra <= left:
                break
            leaf += 1
        box[2 * axes + tree] = leaf
        total += leaves.gain[leaf]
    return total


@jit
def _disagreements(problem: Problem, box: Indices, scratch: _Scratch) -> int:
    """List in `scratch` the cuts to split the box on, and return how many there are.

    If there is none, `scratch.point` is affordable and reaches all of the box's best leaves.
    """
    point = scratch.point
    axes = len(point)
    all_weight = _link_conditions(problem.leaves, box, scratch)
    has_conflict = False
    spent = 0.0
    for axis in range(axes):
        cell = _shared_cell(problem, axis, box[axis], box[axes + axis], scratch)
        point[axis] = cell
        if scratch.head[axis] >= 0 and cell < 0:
            has_conflict = True
        elif not problem.is_box:
            spent += cost_to_reach(problem.cells, problem.costs, problem.row, axis, cell, cell)
    if not has_conflict and spent <= problem.costs.total:
        return 0

    # Spending on one axis leaves less for the other trees, so each unit of cost gets a price.
    price = all_weight / max(_pay_for_box(problem, box, scratch.paid), 1e-12)
    count = 0
    for axis in range(axes):
        if scratch.head[axis] < 0 or (problem.is_box and point[axis] >= 0):
            continue
        low, high = box[axis], box[axes + axis]
        cut, score = _best_cut(problem, axis, low, high, price, scratch)
        nearest = min(max(problem.row.cell[axis], low), high)
        if cut < 0 and low < high and point[axis] != nearest:
            # The conditions disagree through their holes. Halve the axis, as a last resort.
            cut = (low + high + 1) // 2
            score = 1e-300
        if cut < 0:
            continue
        place = count  # insert the cut in order of score
        while place > 0 and scratch.cut_score[place - 1] < score:
            scratch.cut_score[place] = scratch.cut_score[place - 1]
            scratch.cut_axis[place] = scratch.cut_axis[place - 1]
            scratch.cut_cell[place] = scratch.cut_cell[place - 1]
            place -= 1
        scratch.cut_score[place] = score
        scratch.cut_axis[place] = axis
        scratch.cut_cell[place] = cut
        count += 1
    return count


@jit
def _link_conditions(leaves: Leaves, box: Indices, scratch: _Scratch) -> float:
    """Chain the best leaves' conditions by axis, and return the sum of the trees' weights."""
    axes = len(scratch.head)
    for axis in range(axes):
        scratch.head[axis] = -1
    all_weight = 0.0
    for tree in range(len(leaves.tree_start) - 1):
        leaf = box[2 * axes + tree]
        worst = leaves.tree_start[tree + 1] - 1
        # A tree's weight is the drop to its next best leaf, plus a tenth of that to its worst.
        loss = leaves.gain[leaf] - leaves.gain[min(leaf + 1, worst)]
        loss += 0.1 * (leaves.gain[leaf] - leaves.gain[worst]) + 1e-9
        all_weight += loss
        for c in range(leaves.span[leaf, 0], leaves.span[leaf, 1]):
            axis = leaves.conditions[c, AXIS]
            scratch.following[c] = scratch.head[axis]
            scratch.head[axis] = c
            scratch.weight[c] = loss
    return all_weight


@jit
def _best_cut(
    problem: Problem, axis: int, low: int, high: int, price: float, scratch: _Scratch
) -> tuple[int, float]:
    """The cut on this axis at which both sides lose most, or -1, and the product of the losses."""
    conditions = problem.leaves.conditions
    best_cut = -1
    best_score = 0.0
    c = scratch.head[axis]
    while c >= 0:
        for cut in (conditions[c, LOW], conditions[c, HIGH] + 1):
            if not low < cut <= high:
                continue
            lost_below = lost_above = 0.0
            other = scratch.head[axis]
            while other >= 0:
                lost_below += scratch.weight[other] if conditions[other, LOW] >= cut else 0.0
                lost_above += scratch.weight[other] if conditions[other, HIGH] < cut else 0.0
                other = scratch.following[other]
            if not problem.is_box:
                below = cost_to_reach(problem.cells, problem.costs, problem.row, axis, low, cut - 1)
                above = cost_to_reach(problem.cells, problem.costs, problem.row, axis, cut, high)
                lost_below += price * (below - scratch.paid[axis])
                lost_above += price * (above - scratch.paid[axis])
            if lost_below * lost_above > best_score:
                best_cut = cut
                best_score = lost_below * lost_above
        c = scratch.following[c]
    return best_cut, best_score


@jit
def _shared_cell(problem: Problem, axis: int, low: int, high: int, scratch: _Scratch) -> int:
    """The cell from `low` to `high` that meets the best leaves' conditions on this axis.

    Of several, it is the nearest to the row. It is -1 if there is none.
    """
    conditions = problem.leaves.conditions
    origin = problem.row.cell[axis]
    start = problem.cells.start[axis]
    has_holes = False
    c = scratch.head[axis]
    while c >= 0:
        low = max(low, conditions[c, LOW])
        high = min(high, conditions[c, HIGH])
        has_holes |= conditions[c, HOLES] >= 0
        c = scratch.following[c]
    if low > high:
        return -1
    nearest = min(max(origin, low), high)
    if not has_holes and (nearest == origin or problem.cells.allowed[start + nearest]):
        return nearest
    for step in range(2 * (high - low) + 1):
        distance = (step + 1) // 2  # outwards from the nearest cell, above and below in turn
        cell = nearest + distance if step % 2 else nearest - distance
        holds = low <= cell <= high and (cell == origin or problem.cells.allowed[start + cell])
        c = scratch.head[axis]
        while holds and c >= 0:
            holes = conditions[c, HOLES]
            holds = holes < 0 or problem.leaves.allowed[holes + cell]
            c = scratch.following[c]
        if holds:
            return cell
    return -1
