"""A tree ensemble, in terms of the cells that a row can move into."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from blunt._runtime import execution
from blunt._runtime.jit import jit
from blunt._runtime.threads import run_all
from blunt._types import Flags, Floats, Indices
from blunt.budgets.knapsack import MoveCosts
from blunt.evasion.descriptions.base import ClassPairs, Solutions, Unrecognised
from blunt.evasion.descriptions.dividing import divide, locate, with_missing
from blunt.evasion.descriptions.steps import SEVERAL, Features, Preprocessing
from blunt.evasion.solvers import branch_and_bound, milp
from blunt.evasion.solvers.branch_and_bound import MAX_TIES, Goal, Problem
from blunt.evasion.solvers.leaves import Row, leaf_sums, reachable_leaves
from blunt.evasion.target import by_class
from blunt.trees.cells import Cells
from blunt.trees.forest import Ensemble, Forest

# Few enough that threads finish together.
_NODES_PER_TASK = 64_000
# HiGHS gets about as long as branch and bound had. Past so many leaves it does not finish its root.
_NODES_PER_MILP_NODE, _MILP_SECONDS_PER_NODE, _MAX_MILP_LEAVES = 100, 1e-4, 20_000
_CLEARANCE = 1e-6  # of a value, between a returned point and a cut, so that a file keeps its side


class TreeModel:
    method = "trees"

    def __init__(
        self, ensemble: Ensemble, features: Features, preprocessing: Preprocessing
    ) -> None:
        self._ensemble, self._preprocessing = ensemble, preprocessing
        self._budget = preprocessing.budget
        forest = ensemble.forest()
        self._used = np.union1d(forest.feature[forest.left >= 0], [0]).astype(np.int64)
        self._forest = forest._replace(feature=np.searchsorted(self._used, forest.feature))
        self._features = features[self._used]
        if (self._features.column == SEVERAL).any():
            raise Unrecognised("the trees split on a mixture of columns that move")
        preprocessing.require_listed_levels(self._features)
        nothing = (np.nan, np.nan)
        self._missing = np.array([ensemble.read_as_missing.get(f, nothing) for f in self._used]).T
        leaves = np.where(forest.left[:, None] < 0, np.abs(forest.value), 0)
        self._largest = np.maximum.reduceat(leaves, forest.roots)  # (trees, classes)

    @cached_property
    def _cells(self) -> Cells:
        def encode(points: Floats) -> Floats:
            return self._encoded(np.zeros(len(points), dtype=np.int64), points)

        return divide(self._forest, self._features, self._missing, self._preprocessing, encode)

    @cached_property
    def _clean(self) -> Floats:
        points = self._budget.points
        return with_missing(self._encoded(np.arange(len(points)), points), self._missing)

    @cached_property
    def _offset(self) -> Floats:
        """What the learner adds to the leaves."""
        rows = np.arange(min(len(self._budget.points), 99))
        points = self._budget.points[rows]
        offset = np.median(self.own_raw(rows, points) - self._sums(rows, points), axis=0)
        return np.where(np.abs(offset) < 1e-11, 0.0, offset)

    @cached_property
    def _rounding(self) -> float:
        """Of a difference of two sums. Errors of either sign add up as the root of their number."""
        size = (self._largest.sum(axis=0) + np.abs(self._offset)).max()
        return float(8 * self._ensemble.precision * np.sqrt(len(self._largest)) * size)

    def raw(self, rows: Indices, points: Floats) -> tuple[Floats, Floats]:
        return self._sums(rows, points) + self._offset, np.full(len(rows), self._rounding)

    def own_raw(self, rows: Indices, points: Floats) -> Floats:
        given = self._preprocessing(rows, points)
        return np.concatenate([by_class(self._ensemble.own_raw(X)) for X in given])

    def probes(self, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Both ends of every cell, each in the row that is nearest to it and can reach it."""
        budget, cells = self._budget, self._cells
        mobile = rng.permutation(np.flatnonzero(budget.mobile))
        low, high = budget.geometry.bounding_box(mobile, np.inf)
        rows, columns, values = ([np.zeros(0, dtype=np.int64)] for _ in range(3))
        for axis, k in enumerate(cells.columns):
            part = slice(cells.start[axis], cells.start[axis + 1])
            ends = np.unique([cells.first[part], cells.last[part]])
            order = np.argsort(budget.points[mobile, k], kind="stable")
            above = np.searchsorted(budget.points[mobile[order], k], ends)
            near = order[np.clip([above - 1, above], 0, len(order) - 1)]
            reaches = ((low[near, k] <= ends) & (ends <= high[near, k])) | np.isnan(ends)
            kept = reaches.any(axis=0)
            rows.append(mobile[np.where(reaches[0], *near)[kept]])
            columns.append(np.full(kept.sum(), k))
            values.append(ends[kept])
        points = budget.points[np.concatenate(rows)]
        points[np.arange(len(points)), np.concatenate(columns)] = np.concatenate(values)
        return np.concatenate(rows), points

    def solve(self, duels: ClassPairs, max_nodes: int, is_last: bool) -> Solutions:
        budget, cells, count = self._budget, self._cells, len(duels.rows)
        low, high = budget.geometry.bounding_box(duels.rows, np.inf)
        high[:, budget.domain.may_be_missing] = np.nan
        origin = budget.points[duels.rows]
        where = [locate(cells, each) for each in (origin, low, high)]
        places = Row(self._clean[duels.rows], origin[:, cells.columns].copy(order="C"), *where)
        start = self._offset[duels.rival] - self._offset[duels.own]
        limits = np.column_stack([duels.prune_below - start, duels.stop_at - start])
        classes = np.column_stack([duels.own, duels.rival])
        bound, solved = np.full(count, np.inf), np.zeros(count, dtype=bool)
        allowed = execution.current()
        found = {-1: np.zeros((0, len(cells.columns) + 1), dtype=np.int64)}
        size = min(_NODES_PER_TASK // max_nodes, count // (4 * allowed.thread_count)) + 1
        terms = self._forest, self._largest > 0, cells, budget.costs, budget.is_box
        batch = _Batch(*terms, self._rounding, duels.with_ties, max_nodes, places, classes, limits)

        def work(first: int) -> None:
            if allowed.seconds_left() == 0:
                return
            end = min(first + size, count)
            found[first] = _solve(batch, first, end, bound, solved)
            for p in (p for p in range(first, end) if is_last and not solved[p]):
                problem, goal = _posed(batch, p)
                seconds = min(allowed.seconds_left(), max_nodes * _MILP_SECONDS_PER_NODE)
                goal = goal._replace(max_nodes=max_nodes // _NODES_PER_MILP_NODE)
                if goal.max_nodes and seconds and len(problem.leaves.gain) <= _MAX_MILP_LEAVES:
                    point, highest, solved[p] = milp.maximise(problem, goal, seconds)
                    bound[p] = min(bound[p], highest)
                    if point is not None:
                        found[first] = np.vstack([found[first], [p, *point]])

        run_all(work, range(0, count, size))
        table = np.concatenate([found[first] for first in sorted(found)])
        duel, points = table[:, 0], self._points_in(duels.rows[table[:, 0]], table[:, 1:])
        solved[duel[(locate(cells, points) != table[:, 1:]).any(axis=1)]] = False
        return Solutions(points, duel, bound + start + self._rounding, solved)

    def _points_in(self, rows: Indices, where: Indices) -> Floats:
        """The point of these cells that is nearest to each row, a little clear of their cuts."""
        budget, cells, points = self._budget, self._cells, self._budget.points[rows]
        places, origin = cells.start[:-1] + np.maximum(where, 0), points[:, cells.columns]
        first, last = cells.first[places], cells.last[places]
        typical = np.nan_to_num(np.fmax.reduce(budget.points[:, cells.columns]))
        nearest = np.clip(np.where(np.isnan(origin), typical, origin), first, last)
        moved = np.where(where == locate(cells, points), origin, nearest)
        spare = ~budget.costs.is_metered & ~budget.integer & ~budget.data.text
        clearance = _CLEARANCE * np.maximum(np.abs(moved), budget.reach[cells.columns])
        clearance = np.minimum(clearance, (last - first) / 2) * spare[cells.columns]
        points[:, cells.columns] = moved + np.nan_to_num(np.sign(moved - origin) * clearance)
        return budget.geometry.project(rows, points)

    def _encoded(self, rows: Indices, points: Floats) -> Floats:
        given = self._preprocessing(rows, points)
        encoded = [self._ensemble.encode(X)[:, self._used] for X in given]
        return np.ascontiguousarray(np.concatenate(encoded))

    def _sums(self, rows: Indices, points: Floats) -> Floats:
        return leaf_sums(self._forest, self._cells, self._clean, rows, locate(self._cells, points))


class _Batch(NamedTuple):
    """ClassPairs, for the compiled solver. The last three have an entry for each."""

    forest: Forest
    scores_class: Flags  # (trees, classes)
    cells: Cells
    costs: MoveCosts
    is_box: bool
    rounding: float
    with_ties: bool
    max_nodes: int
    rows: Row
    classes: Indices  # own and rival
    limits: Floats  # harmless and enough


@jit
def _posed(batch: _Batch, p: int) -> tuple[Problem, Goal]:
    forest, scores_class, cells, costs, is_box, rounding, with_ties, nodes = batch[:8]
    rows, classes, limits = batch[8:]
    own, rival = classes[p, 0], classes[p, 1]
    row = Row(rows.features[p], rows.origin[p], rows.cell[p], rows.low[p], rows.high[p])
    roots = forest.roots[scores_class[:, own] | scores_class[:, rival]]
    leaves = reachable_leaves(forest, roots, cells, costs, row, own, rival)
    tie = rounding if with_ties and not leaves.is_exact else 0.0
    goal = Goal(limits[p, 0] - rounding, limits[p, 1] + rounding, tie, nodes)
    return Problem(leaves, cells, costs, row, is_box), goal


@jit
def _solve(batch: _Batch, start: int, end: int, bound: Floats, solved: Flags) -> Indices:
    """For each point that is found, its duel and then its cells."""
    axes = len(batch.cells.columns)
    found = np.empty((MAX_TIES, axes), dtype=np.int64)
    table, filled = np.empty(((end - start) * MAX_TIES, axes + 1), dtype=np.int64), 0
    for p in range(start, end):
        problem, goal = _posed(batch, p)
        count, bound[p], solved[p] = branch_and_bound.maximise(problem, goal, found)
        table[filled : filled + count, 0], table[filled : filled + count, 1:] = p, found[:count]
        filled += count
    return table[:filled].copy()
