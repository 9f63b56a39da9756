"""scikit-learn's linear classifiers. Their worst case is the furthest point along a line."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from blunt._names import class_name
from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.layout import layout_of
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.rounding import ceil_in_type, floor_in_type
from blunt.evasion.descriptions.envelope import stays_allowed
from blunt.evasion.descriptions.linear_scores import LinearScores
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.solvers.linear import LinearRelaxation
from blunt.evasion.solvers.pairs import ClassPairs, Solutions
from blunt.evasion.solvers.refinement import refined
from blunt.evasion.target import by_class

_LINEAR = {
    "sklearn.LogisticRegression",
    "sklearn.LogisticRegressionCV",
    "sklearn.RidgeClassifier",
    "sklearn.RidgeClassifierCV",
    "sklearn.Perceptron",
    "sklearn.SGDClassifier",
    "sklearn.LinearDiscriminantAnalysis",
    "sklearn.LinearSVC",
}
# A free number goes only as many of its column's ranges out as it takes to lose the row.
_RANGES = (1.0, 1e2, 1e4, 1e8, np.inf)
_NEGLIGIBLE = 1e-9  # of what a move gains: the loss to float64's own rounding
# Shares of a move by which to overshoot it, to find a point that gains more than its bound.
_OVERSHOOTS = (1e-6, 1e-4, 1e-2, 0.1, 1.0)


def read(learner: Any, preprocessing: Preprocessing) -> "LinearModel | None":
    is_svc = class_name(learner) in ("sklearn.SVC", "sklearn.NuSVC")  # with more classes they vote
    is_linear_svc = is_svc and learner.kernel == "linear" and len(learner.classes_) == 2
    if class_name(learner) in _LINEAR or is_linear_svc:
        return LinearModel(learner, preprocessing)
    return None


class _Best(NamedTuple):
    """One point for each pair, which is its row if nothing better was found."""

    points: Floats
    bound: Floats
    solved: Flags
    is_rounded: Flags  # see `Solutions` for these two
    beyond: Floats


class LinearModel:
    method = "linear"

    def __init__(self, learner: Any, preprocessing: Preprocessing) -> None:
        self._learner = learner
        self._preprocessing = preprocessing
        self._attacker = preprocessing.attacker
        self._scores = LinearScores(learner, preprocessing)

    @property
    def weights(self) -> Floats:
        return self._scores.weights

    def raw(self, rows: Indices, points: Floats) -> tuple[Floats, Floats]:
        return self._scores.raw(rows, self._scores.with_derived(rows, points))

    def own_raw(self, rows: Indices, points: Floats) -> Floats:
        given = self._preprocessing.inputs(rows, points)
        return np.concatenate([by_class(self._learner.decision_function(X)) for X in given])

    def probes(self, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Every level of each text column that can change."""
        budget = self._attacker
        all_rows = [np.zeros(0, dtype=np.int64)]
        all_points = [budget.points[:0]]
        for column in budget.domain.changing_levels:
            codes = np.flatnonzero(budget.domain.allowed_levels(column))
            all_rows.append(rng.choice(np.flatnonzero(budget.mobile), len(codes)))
            all_points.append(budget.points[all_rows[-1]])
            all_points[-1][:, column] = codes
        rows, points = np.concatenate(all_rows), np.concatenate(all_points)
        is_allowed = stays_allowed(budget, rows, points)
        return rows[is_allowed], points[is_allowed]

    def within(self, budget: FittedBudget) -> Self:
        narrower = copy.copy(self)
        narrower._attacker = budget
        return narrower

    def solve(self, pairs: ClassPairs, max_nodes: int) -> Solutions:
        budget = self._attacker
        has_closed_form = not budget.is_tied and pairs.radius is None
        solve = self._along_line if has_closed_form else self._by_regions
        first_ranges, *later_ranges = _RANGES if budget.unbounded.any() else _RANGES[:1]
        best = solve(pairs, first_ranges, max_nodes)
        waiting = np.arange(len(pairs))
        for ranges in later_ranges:
            raw, error = self.raw(pairs.rows[waiting], best.points[waiting])
            waiting = waiting[pairs[waiting].gains(raw) - error < pairs.stop_at[waiting]]
            if not len(waiting):
                break
            for whole, part in zip(best, solve(pairs[waiting], ranges, max_nodes), strict=True):
                whole[waiting] = part
        rounded = np.flatnonzero(best.is_rounded & best.solved)
        return Solutions(
            points=best.points,
            pair=np.arange(len(pairs)),
            bound=best.bound,
            solved=best.solved,
            rounded=rounded,
            beyond=best.beyond[rounded],
        )

    def _along_line(self, pairs: ClassPairs, ranges: float, max_nodes: int) -> _Best:
        """Where columns move on their own, the budget itself finds its furthest point."""
        budget = self._attacker
        direction = self._scores.slopes(pairs)
        paid_text = np.flatnonzero(budget.changeable_text).tolist()
        level_gains = {column: self._scores.level_gains(pairs, column) for column in paid_text}
        ideal, shortfall = budget.geometry.maximise_in_reals(
            pairs.rows, direction, ranges, max_nodes, level_gains
        )
        self._choose_free_jumps(pairs, ideal)
        moved = budget.geometry.project(pairs.rows, ideal.copy())
        paid = np.where(budget.costs.is_metered, direction, 0.0)
        gained = np.nansum(paid * (ideal - budget.points[pairs.rows]), axis=1)
        lost = np.nansum(paid * (ideal - moved), axis=1)
        raw, error = self.raw(pairs.rows, moved)
        bound = pairs.gains(raw) + shortfall + np.maximum(lost, 0) + error
        is_pruned = bound < pairs.prune_below
        is_rounded = (lost > _NEGLIGIBLE * gained) & ~is_pruned
        return _Best(
            points=moved,
            bound=bound,
            solved=(shortfall == 0) | is_pruned,
            is_rounded=is_rounded,
            beyond=self._rounded_outwards(ideal, paid) if is_rounded.any() else ideal,
        )

    def _choose_free_jumps(self, pairs: ClassPairs, moved: Floats) -> None:
        """Give each free text cell its worst level, and empty each free number if that is worse."""
        budget = self._attacker
        for column in np.flatnonzero(
            budget.free & (budget.text | budget.data.has_missing)
        ).tolist():
            if budget.text[column]:
                moved[:, column] = self._scores.best_levels(pairs, column)
                continue
            values = moved[:, column]
            when_missing = self._scores.terms(pairs, column, np.full(len(pairs), np.nan))
            is_emptied = when_missing > self._scores.terms(pairs, column, values)
            # With no slope, a missing cell was left as it is, though a number may gain more.
            usual = np.full(len(pairs), np.nan_to_num(budget.data.extent[1][column]))
            is_filled = np.isnan(values) & (self._scores.terms(pairs, column, usual) > when_missing)
            moved[:, column] = np.where(is_filled, usual, np.where(is_emptied, np.nan, values))

    def _rounded_outwards(self, points: Floats, direction: Floats) -> Floats:
        precision = self._attacker.data.precision
        above = ceil_in_type(points, precision, False)
        below = floor_in_type(points, precision, False)
        return np.where(direction > 0, above, np.where(direction < 0, below, points))

    def _by_regions(self, pairs: ClassPairs, ranges: float, max_nodes: int) -> _Best:
        budget = self._attacker
        layout = layout_of(budget)
        points = budget.points[pairs.rows]
        _, error = self.raw(pairs.rows, points)
        limits = replace(
            pairs, prune_below=pairs.prune_below - error, stop_at=pairs.stop_at + error
        )
        relaxation = LinearRelaxation(self._scores, budget, layout)
        found = refined(budget, layout, relaxation, limits, max_nodes, ranges)
        points[found.pair] = found.points
        _, error = self.raw(pairs.rows, points)
        beyond = points.copy()
        is_rounded = np.zeros(len(pairs), dtype=bool)
        for overshoot in _OVERSHOOTS:
            if len(waiting := np.flatnonzero(~(found.solved | is_rounded))):
                beyond[waiting] = self._overshot(pairs.rows[waiting], points[waiting], overshoot)
                gains = relaxation.gains(pairs[waiting], beyond[waiting])
                is_rounded[waiting] = gains >= found.bound[waiting]
        return _Best(
            points=points,
            bound=found.bound + error,
            solved=found.solved | is_rounded,
            is_rounded=is_rounded,
            beyond=beyond,
        )

    def _overshot(self, rows: Indices, points: Floats, share: float) -> Floats:
        """Each real number moved further, if the formulas stay defined. Rules may break."""
        budget = self._attacker
        move = np.nan_to_num(points - budget.points[rows]) * ~(budget.integer | budget.text)
        further = self._rounded_outwards(points + share * move, move)
        budget.geometry.within_bounds(further)
        if (structure := budget.data.structure) is None:
            return further
        is_undefined = structure.try_derive(rows, structure.spread_groups(further)).undefined
        return np.where(is_undefined[:, None], points, further)
