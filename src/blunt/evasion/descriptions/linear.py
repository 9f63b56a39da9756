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
# How far beyond its column's values a free number may go, in multiples of their range. These are
# tried in turn, so that an attack goes no further out than it has to.
_RANGES = (1.0, 1e2, 1e4, 1e8, np.inf)
_NEGLIGIBLE = 1e-9  # the share of a move's gain that float64's own rounding may lose
# Shares of a move by which to overshoot it, to find a point that gains more than its bound.
_OVERSHOOTS = (1e-6, 1e-4, 1e-2, 0.1, 1.0)


def read(learner: Any, preprocessing: Preprocessing) -> "LinearModel | None":
    """The learner's description, or None if it is not one of scikit-learn's linear classifiers."""
    is_svc = class_name(learner) in ("sklearn.SVC", "sklearn.NuSVC")
    # With more than two classes, these predict by a vote and not by the greatest score.
    is_linear_svc = is_svc and learner.kernel == "linear" and len(learner.classes_) == 2
    if class_name(learner) in _LINEAR or is_linear_svc:
        return LinearModel(learner, preprocessing)
    return None


class _Best(NamedTuple):
    """One point for each pair, which is its row if nothing better was found."""

    points: Floats
    bound: Floats
    solved: Flags
    is_rounded: Flags  # whether the pair belongs in `Solutions.rounded`
    beyond: Floats  # the pair's point for `Solutions.beyond`, if it does


class LinearModel:
    """A `Solvable` description of a linear learner and the preprocessing before it."""

    method = "linear"

    def __init__(self, learner: Any, preprocessing: Preprocessing) -> None:
        self._learner = learner
        self._preprocessing = preprocessing
        self._attacker = preprocessing.attacker
        self._scores = LinearScores(learner, preprocessing)

    @property
    def weights(self) -> Floats:
        """What a unit of each column adds to each class's score, as (columns, classes)."""
        return self._scores.weights

    def raw(self, rows: Indices, points: Floats) -> tuple[Floats, Floats]:
        return self._scores.raw(rows, self._scores.with_derived(rows, points))

    def own_raw(self, rows: Indices, points: Floats) -> Floats:
        given = self._preprocessing.inputs(rows, points)
        return np.concatenate([by_class(self._learner.decision_function(X)) for X in given])

    def probes(self, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Points that give a random row each level of each text column that can change."""
        budget = self._attacker
        all_rows = [np.zeros(0, dtype=np.int64)]
        all_points = [budget.points[:0]]
        for column in budget.domain.changing_levels:
            codes = np.flatnonzero(budget.domain.allowed_levels(column))
            rows = rng.choice(np.flatnonzero(budget.mobile), len(codes))
            points = budget.points[rows]
            points[:, column] = codes
            all_rows.append(rows)
            all_points.append(points)
        rows = np.concatenate(all_rows)
        points = np.concatenate(all_points)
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
            sure_gains = pairs[waiting].gains(raw) - error
            waiting = waiting[sure_gains < pairs.stop_at[waiting]]
            if not len(waiting):
                break
            further = solve(pairs[waiting], ranges, max_nodes)
            for array, replacement in zip(best, further, strict=True):
                array[waiting] = replacement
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
        """Solve untied columns, by asking the budget for its furthest point along the slopes."""
        budget = self._attacker
        direction = self._scores.slopes(pairs)
        paid_text = np.flatnonzero(budget.changeable_text).tolist()
        level_gains = {column: self._scores.level_gains(pairs, column) for column in paid_text}
        ideal, shortfall = budget.geometry.maximise_in_reals(
            pairs.rows, direction, ranges, max_nodes, level_gains
        )
        self._choose_free_jumps(pairs, ideal)
        moved = budget.geometry.project(pairs.rows, ideal.copy())
        # The gain of the metered columns, and how much of it was lost in rounding the ideal point.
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
        """In `moved`, give each free text cell the level that gains most.

        A free number that may be missing is emptied, or filled, if that gains more.
        """
        budget = self._attacker
        can_jump = budget.free & (budget.text | budget.data.has_missing)
        for column in np.flatnonzero(can_jump).tolist():
            if budget.text[column]:
                moved[:, column] = self._scores.best_levels(pairs, column)
                continue
            values = moved[:, column]
            when_missing = self._scores.terms(pairs, column, np.full(len(pairs), np.nan))
            is_emptied = when_missing > self._scores.terms(pairs, column, values)
            # With no slope, a missing cell was left as it is, though a number may gain more.
            greatest = np.full(len(pairs), np.nan_to_num(budget.data.extent[1][column]))
            when_filled = self._scores.terms(pairs, column, greatest)
            is_filled = np.isnan(values) & (when_filled > when_missing)
            moved[:, column] = np.select([is_filled, is_emptied], [greatest, np.nan], values)

    def _rounded_outwards(self, points: Floats, direction: Floats) -> Floats:
        """The points in the rows' types, rounded up or down by the sign of `direction`."""
        precision = self._attacker.data.precision
        above = ceil_in_type(points, precision, False)
        below = floor_in_type(points, precision, False)
        return np.select([direction > 0, direction < 0], [above, below], points)

    def _by_regions(self, pairs: ClassPairs, ranges: float, max_nodes: int) -> _Best:
        """Solve by cutting regions, which allows tied columns and a radius for each pair."""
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

        # For each unsolved pair, look for a point just outside the budget that reaches its bound.
        beyond = points.copy()
        is_rounded = np.zeros(len(pairs), dtype=bool)
        for overshoot in _OVERSHOOTS:
            waiting = np.flatnonzero(~(found.solved | is_rounded))
            if len(waiting):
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
        """The points with the move of each real number made longer by this share.

        The result may break rules. A point is left as it was if a formula would become undefined.
        """
        budget = self._attacker
        is_real = ~(budget.integer | budget.text)
        move = np.nan_to_num(points - budget.points[rows]) * is_real
        further = self._rounded_outwards(points + share * move, move)
        budget.geometry.within_bounds(further)
        if (structure := budget.data.structure) is None:
            return further
        is_undefined = structure.try_derive(rows, structure.spread_groups(further)).undefined
        return np.where(is_undefined[:, None], points, further)
