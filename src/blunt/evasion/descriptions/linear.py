"""scikit-learn's linear classifiers. Their worst case is the furthest point along a line."""

from typing import Any

import numpy as np

from blunt._names import class_name
from blunt._types import Floats, Indices
from blunt.budgets.rounding import FLOAT32, FLOAT64, ceil_in_type, floor_in_type
from blunt.evasion.descriptions.additive import AdditiveFeatures
from blunt.evasion.descriptions.base import ClassPairs, Solutions
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.target import CELLS_PER_CALL, by_class

_LINEAR = {
    f"sklearn.{name}"
    for name in (
        *("LogisticRegression", "LogisticRegressionCV", "RidgeClassifier", "RidgeClassifierCV"),
        *("Perceptron", "SGDClassifier", "LinearDiscriminantAnalysis", "LinearSVC"),
    )
}
# A free number goes only as many of its column's ranges out as it takes to lose the row.
_RANGES = (1.0, 1e2, 1e4, 1e8, np.inf)
_NEGLIGIBLE = 1e-9  # of what a move gains: the loss to float64's own rounding
_ROUNDINGS = 32  # of the largest terms, which covers a scaler, a projection and the sum


def read(learner: Any, preprocessing: Preprocessing) -> "LinearModel | None":
    is_svc = class_name(learner) in ("sklearn.SVC", "sklearn.NuSVC")  # with more classes they vote
    is_linear_svc = is_svc and learner.kernel == "linear" and len(learner.classes_) == 2
    if class_name(learner) in _LINEAR or is_linear_svc:
        return LinearModel(learner, preprocessing)
    return None


class LinearModel:
    method = "linear"

    def __init__(self, learner: Any, preprocessing: Preprocessing) -> None:
        self._learner, self._preprocessing, self._budget = (
            learner,
            preprocessing,
            preprocessing.budget,
        )
        self._features = features = AdditiveFeatures(preprocessing)
        coef = np.atleast_2d(
            learner.coef_.toarray() if hasattr(learner.coef_, "nnz") else learner.coef_
        )
        single = features.is_single or coef.dtype == np.float32
        narrowest = self._budget.data.precision.max() if preprocessing.steps else 0
        self._precision = max(FLOAT32 if single else FLOAT64, narrowest)
        self._coef = by_class(coef.T)  # (features, classes)
        self._weights = features.slopes @ self._coef  # (columns, classes)
        self._straight = features.slopes @ (self._coef * ~features.curved[:, None])
        self._jumps = {k: changes @ self._coef for k, changes in features.jumps.items()}
        # libsvm sums over its support vectors, whose terms cancel.
        vectors = getattr(learner, "support_vectors_", None)
        sizes = np.abs(self._coef).max(axis=1)
        if vectors is not None:
            sizes = sizes + np.ravel((abs(learner.dual_coef_) @ abs(vectors)).sum(axis=0))
        self._sizes, self._column_sizes = sizes, abs(features.slopes) @ sizes
        self._intercept = by_class(np.reshape(learner.intercept_ + np.zeros(len(coef)), (1, -1)))
        points, size = self._budget.points, CELLS_PER_CALL // len(sizes) + 1
        parts = np.array_split(np.arange(len(points)), -(-len(points) // size))
        clean = [self._clean(rows) for rows in parts]
        self._start, self._start_size = (np.concatenate(each) for each in zip(*clean, strict=True))

    def _clean(self, rows: Indices) -> tuple[Floats, Floats]:
        """The part of each row's scores that no move changes, and the size of its terms."""
        features = self._features(rows, self._budget.points[rows])
        fixed = (features * ~self._features.curved) @ self._coef + self._intercept
        return fixed, np.abs(features) @ self._sizes + np.abs(self._intercept).max()

    def raw(self, rows: Indices, points: Floats) -> tuple[Floats, Floats]:
        features, origin, budget = self._features, self._budget.points[rows], self._budget
        # A missing cell that may change counts as the reference value and a jump.
        now, before = (
            np.where(np.isnan(cells), np.nan_to_num(features.reference), cells)
            for cells in (points, origin)
        )
        raw = self._start[rows] + (now - before) @ self._straight
        for k, jumps in self._jumps.items():
            for sign, cells in ((1, points[:, k]), (-1, origin[:, k])):
                chosen = (
                    jumps[cells.astype(np.int64)]
                    if budget.data.text[k]
                    else np.isnan(cells)[:, None] * jumps
                )
                raw += sign * chosen
        size = self._start_size[rows] + (np.abs(now) + np.abs(before)) @ self._column_sizes
        size += sum(np.abs(jumps).max() for jumps in self._jumps.values())
        if features.curved.any():
            curved = features(rows, points) * features.curved
            raw, size = raw + curved @ self._coef, size + np.abs(curved) @ self._sizes
        # The error of a slope grows with the move, beyond the span that it was measured on.
        spans = np.abs(now - before) / features.spans * (self._column_sizes > 0)
        size += spans @ (self._column_sizes * np.abs(np.nan_to_num(features.reference)))
        size += spans.sum(axis=1) * self._start_size[0] * bool(self._preprocessing.steps)
        return raw, _ROUNDINGS * self._precision * size

    def own_raw(self, rows: Indices, points: Floats) -> Floats:
        given = self._preprocessing(rows, points)
        return np.concatenate([by_class(self._learner.decision_function(X)) for X in given])

    def probes(self, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Every level of each text column that can change."""
        budget, rows, cells = self._budget, [np.zeros(0, dtype=np.int64)], []
        for k in budget.domain.changing_levels:
            codes = np.flatnonzero(budget.domain.allowed_levels(k))
            rows.append(rng.choice(np.flatnonzero(budget.mobile), len(codes)))
            cells += [(k, code) for code in codes]
        points = budget.points[np.concatenate(rows)]
        for p, (k, code) in enumerate(cells):
            points[p, k] = code
        return np.concatenate(rows), points

    def solve(self, duels: ClassPairs, max_nodes: int, is_last: bool) -> Solutions:
        budget, count = self._budget, len(duels.rows)
        points, bound, solved = (
            budget.points[duels.rows],
            np.empty(count),
            np.empty(count, dtype=bool),
        )
        beyond, rounded, waiting = points.copy(), np.zeros(count, dtype=bool), np.arange(count)
        for ranges in _RANGES if budget.unbounded.any() else (1.0,):
            some = duels[waiting]
            direction = self._weights.T[some.rival] - self._weights.T[some.own]
            by_level = {k: each.T[some.rival] - each.T[some.own] for k, each in self._jumps.items()}
            ideal, shortfall = budget.geometry.maximise_in_reals(
                some.rows, direction, ranges, max_nodes, by_level
            )
            self._jump(by_level, ideal, direction)
            moved = budget.geometry.project(some.rows, ideal.copy())
            paid = direction * budget.costs.is_metered
            gained, lost = (
                np.nansum(paid * (ideal - x), axis=1) for x in (budget.points[some.rows], moved)
            )
            raw, error = self.raw(some.rows, moved)
            gains = some.gains(raw)
            points[waiting], bound[waiting] = moved, gains + shortfall + np.maximum(lost, 0) + error
            is_harmless = bound[waiting] < some.prune_below
            solved[waiting] = (shortfall == 0) | is_harmless
            rounded[waiting] = (lost > _NEGLIGIBLE * gained) & ~is_harmless
            if rounded[waiting].any():
                grid = budget.data.precision, False
                outwards = np.where(
                    paid > 0, ceil_in_type(ideal, *grid), floor_in_type(ideal, *grid)
                )
                beyond[waiting] = np.where(paid == 0, ideal, outwards)
            if not len(waiting := waiting[gains - error < some.stop_at]):
                break
        rounded &= solved
        return Solutions(
            points, np.arange(count), bound, solved, np.flatnonzero(rounded), beyond[rounded]
        )

    def _jump(self, by_level: dict[int, Floats], moved: Floats, direction: Floats) -> None:
        """Give each free text cell its worst level, and empty each free number if that is worse."""
        for k, gains in by_level.items():
            if not self._budget.free[k]:
                continue
            if self._budget.data.text[k]:
                moved[:, k] = gains.argmax(axis=1)
            else:
                reference = self._features.reference[k]
                values = np.where(np.isnan(moved[:, k]), reference, moved[:, k])
                emptied = gains[:, 0] > (values - reference) * direction[:, k]
                moved[:, k] = np.where(emptied, np.nan, values)
