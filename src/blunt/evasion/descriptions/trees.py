"""A tree ensemble, in terms of the cells that a row can move into."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.blocks.layout import Layout, layout_of
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.dividing import divide, with_missing
from blunt.evasion.descriptions.envelope import stays_allowed
from blunt.evasion.descriptions.features import SEVERAL, Features, in_dense_sizes
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.solvers.boxes.batch import solve_by_boxes
from blunt.evasion.solvers.celled import CelledForest, largest_leaves
from blunt.evasion.solvers.dual.relaxed import DualRelaxation
from blunt.evasion.solvers.flips import solve_by_flips, suits_flips
from blunt.evasion.solvers.pairs import ClassPairs, Solutions
from blunt.evasion.solvers.refinement import refined
from blunt.evasion.target import by_class
from blunt.trees.cells import Cells, locate
from blunt.trees.forest import Ensemble
from blunt.trees.walks import leaf_sums

# Tuned by benchmarks/score.py. A row that needs more boxes than this is quicker by the dual solver.
_MAX_NODES_BY_BOXES = 300
# Pairs times the forest's nodes. In a smaller job the solver by boxes wins, as it compiles sooner.
_SMALL_JOB = 10**6
_FLIPS_PER_NODE = 30  # about this many flips take as long as one node of the other solvers
_ROWS_FOR_OFFSET = 99
# How far past a cut a returned value goes, relative to its size, so that it stays on that side when
# it is written to a file.
_CLEARANCE = 1e-6


class TreeModel:
    """A `Solvable` description of a tree ensemble and the preprocessing before it."""

    method = "trees"

    def __init__(
        self, ensemble: Ensemble, features: Features, preprocessing: Preprocessing
    ) -> None:
        self._ensemble = ensemble
        self._preprocessing = preprocessing
        self._attacker = preprocessing.attacker
        forest = ensemble.forest()
        # Features that no tree reads are dropped. One is kept, since leaves name feature 0.
        self._used = np.union1d(forest.feature[forest.left >= 0], [0]).astype(np.int64)
        self._forest = forest._replace(feature=np.searchsorted(self._used, forest.feature))
        self._features = features[self._used]
        if (self._features.column == SEVERAL).any():
            raise Unrecognised("the trees split on a mixture of columns that move")
        preprocessing.require_listed_levels(self._features)
        missing = [ensemble.read_as_missing.get(each, (np.nan, np.nan)) for each in self._used]
        self._read_as_missing = np.array(missing).T  # (2, features)
        # The clean rows' features are worked out when they are first needed. Most rows never are.
        self._clean = np.empty((len(self._attacker.points), len(self._used)))
        self._is_encoded = np.zeros(len(self._clean), dtype=bool)

    @property
    def columns_read(self) -> Indices:
        """The columns that move and on which the trees' features depend."""
        return np.unique(self._features.column[self._features.column >= 0])

    def raw(self, rows: Indices, points: Floats) -> tuple[Floats, Floats]:
        model = self._model
        sums = model.sums_in(rows, model.cells_of(rows, points))
        return sums + self._offset, np.full(len(rows), model.rounding)

    def own_raw(self, rows: Indices, points: Floats) -> Floats:
        given = self._preprocessing.inputs(rows, points)
        return np.concatenate([by_class(self._ensemble.own_raw(X)) for X in given])

    def probes(self, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Points at both ends of every cell that a row can reach.

        Where columns are tied, such points need not be allowed. They are then checked against the
        learner here, and none is returned.
        """
        rows, points = _ends_of_cells(self._model.cells, self._preprocessing.budget, rng)
        if not (self._attacker.is_tied and len(rows)):
            return rows, points
        given = self._preprocessing.envelope_inputs(rows, points)
        own = np.concatenate([by_class(self._ensemble.own_raw(X)) for X in given])
        described = self._model.sums_in(rows, locate(self._model.cells, points)) + self._offset
        if not (np.abs(own - described) <= self._model.rounding).all():
            raise Unrecognised("the model, as it was read, does not give its scores at some cuts")
        return rows[:0], points[:0]

    def within(self, budget: FittedBudget) -> Self:
        narrower = copy.copy(self)
        narrower._model = self._model  # built now if need be, so that all the copies share it
        narrower._attacker = budget
        for name in ("_layout", "_dual"):  # these are cached, and depend on the budget
            vars(narrower).pop(name, None)
        return narrower

    def solve(self, pairs: ClassPairs, max_nodes: int) -> Solutions:
        # The solvers' gains leave out the learner's constant, and the learner's own rounding.
        rounding = self._model.rounding
        offset = self._offset[pairs.rival] - self._offset[pairs.own]
        pairs = replace(
            pairs,
            prune_below=pairs.prune_below - offset - rounding,
            stop_at=pairs.stop_at - offset + rounding,
        )
        if suits_flips(self._model, self._attacker):
            found = solve_by_flips(self._model, self._attacker, pairs, _FLIPS_PER_NODE * max_nodes)
            unsolved = np.flatnonzero(~found.solved)
            if len(unsolved):
                found = found.improved_by(self._by_bounds(pairs[unsolved], max_nodes), unsolved)
        else:
            found = self._by_bounds(pairs, max_nodes)
        points = self._clear_of_cuts(pairs[found.pair], found.points)
        return replace(found, points=points, bound=found.bound + offset + rounding)

    def _by_bounds(self, pairs: ClassPairs, max_nodes: int) -> Solutions:
        """Solve by boxes first where that pays, and give the other pairs to the dual solver."""
        if not self._tries_boxes_first(pairs):
            return refined(self._attacker, self._layout, self._dual, pairs, max_nodes)
        nodes = min(max_nodes, _MAX_NODES_BY_BOXES)
        found = solve_by_boxes(self._model, self._attacker, pairs, nodes)
        unsolved = np.flatnonzero(~found.solved)
        if nodes < max_nodes and len(unsolved):
            later = refined(self._attacker, self._layout, self._dual, pairs[unsolved], max_nodes)
            found = found.improved_by(later, unsolved)
        return found

    def _tries_boxes_first(self, pairs: ClassPairs) -> bool:
        """Whether to start with the solver by boxes.

        That solver cannot take tied columns. Under `l1`, `l2` and `cost` it is the slower one,
        except in a small job.
        """
        if self._preprocessing.attacker.is_tied or not _MAX_NODES_BY_BOXES:
            return False
        pairs_in_job = pairs.share_of or len(pairs)
        is_small = pairs_in_job * len(self._forest.left) < _SMALL_JOB
        return is_small or self._attacker.is_box or self._attacker.norm_name == "l0"

    @cached_property
    def _model(self) -> CelledForest:
        def encode(points: Floats) -> Floats:
            return self._encoded(np.zeros(len(points), dtype=np.int64), points)

        preprocessing = self._preprocessing
        cells = divide(self._forest, self._features, self._read_as_missing, preprocessing, encode)
        # Rounding errors have either sign, so their sum grows as the root of the number of trees.
        largest = largest_leaves(self._forest)
        size = (largest.sum(axis=0) + np.abs(self._offset)).max()
        return CelledForest(
            forest=self._forest,
            cells=cells,
            rounding=float(8 * self._ensemble.precision * np.sqrt(len(largest)) * size),
            clean_features=self._clean_features,
            with_derived=preprocessing.with_derived,
        )

    @cached_property
    def _offset(self) -> Floats:
        """The constant that the learner adds to each class's sum of leaves, measured on rows."""
        rows = np.arange(min(len(self._clean), _ROWS_FOR_OFFSET))
        sums = leaf_sums(self._forest, self._clean_features(rows))
        offset = np.median(self.own_raw(rows, self._attacker.points[rows]) - sums, axis=0)
        return np.where(np.abs(offset) < 1e-11, 0.0, offset)

    @cached_property
    def _layout(self) -> Layout:
        return layout_of(self._attacker)

    @cached_property
    def _dual(self) -> DualRelaxation:
        return DualRelaxation(self._model, self._attacker, self._layout)

    def _clean_features(self, rows: Indices) -> Floats:
        new = np.unique(rows[~self._is_encoded[rows]])
        if len(new):
            encoded = self._encoded(new, self._preprocessing.budget.points[new])
            self._clean[new] = with_missing(encoded, self._read_as_missing)
            self._is_encoded[new] = True
        return self._clean[rows]

    def _encoded(self, rows: Indices, points: Floats) -> Floats:
        """The features of points of the envelope."""
        given = self._preprocessing.envelope_inputs(rows, points)
        parts = (part for X in given for part in in_dense_sizes(X))
        return np.concatenate([self._ensemble.encode(X)[:, self._used] for X in parts])

    def _clear_of_cuts(self, pairs: ClassPairs, points: Floats) -> Floats:
        """Push each moved number a little further, where that costs nothing and changes no cell."""
        budget = self._attacker
        rows = pairs.rows
        is_unmetered = budget.changing & ~(budget.costs.is_metered | budget.integer | budget.text)
        if not (is_unmetered.any() and len(rows)):
            return points
        low, high = budget.geometry.bounding_box(rows, ranges=np.inf, radii=pairs.radius)
        direction = np.nan_to_num(np.sign(points - budget.points[rows])) * is_unmetered
        further = points + direction * _CLEARANCE * np.maximum(np.abs(points), budget.large_move)
        further = np.where(direction == 0, points, np.clip(further, low, high))
        further = budget.domain.round_towards_rows(rows, further)
        before = self._model.cells_of(rows, points)
        after = self._model.cells_of(rows, further)
        may_go_further = (before == after).all(axis=1) & stays_allowed(budget, rows, further)
        return np.where(may_go_further[:, None], further, points)


def _ends_of_cells(
    cells: Cells, budget: FittedBudget, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Rows and points that put one column at an end of one of its cells.

    Each end is tried in the row just below or just above it, and is left out if neither can reach
    it.
    """
    movers = rng.permutation(np.flatnonzero(budget.mobile))
    low, high = budget.geometry.bounding_box(movers, ranges=np.inf)
    all_rows = [movers[:0]]
    all_points = [budget.points[:0]]
    for axis, column in enumerate(cells.columns):
        part = slice(cells.start[axis], cells.start[axis + 1])
        ends = np.unique([cells.first[part], cells.last[part]])
        order = np.argsort(budget.points[movers, column], kind="stable")
        above = np.searchsorted(budget.points[movers[order], column], ends)
        # (2, ends): the rows just below and just above each end, as positions in `movers`.
        neighbours = order[np.clip([above - 1, above], 0, len(order) - 1)]
        reaches = (low[neighbours, column] <= ends) & (ends <= high[neighbours, column])
        reaches |= np.isnan(ends)
        is_reached = reaches.any(axis=0)
        neighbour = np.where(reaches[0], neighbours[0], neighbours[1])
        rows = movers[neighbour[is_reached]]
        points = budget.points[rows]
        points[:, column] = ends[is_reached]
        all_rows.append(rows)
        all_points.append(points)
    return np.concatenate(all_rows), np.concatenate(all_points)
