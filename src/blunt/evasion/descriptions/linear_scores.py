"""The raw scores of a linear learner, as a sum of one term for each column that moves."""

from typing import Any

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.rounding import FLOAT32, FLOAT64
from blunt.evasion.descriptions.additive import AdditiveFeatures
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.solvers.pairs import ClassPairs
from blunt.evasion.target import CELLS_PER_CALL, by_class

_ROUNDINGS = 32  # of the largest terms, which covers a scaler, a projection and the sum


class LinearScores:
    """Its points are those of the envelope, in which derived cells are filled in."""

    def __init__(self, learner: Any, preprocessing: Preprocessing) -> None:
        self._preprocessing = preprocessing
        self._budget = budget = preprocessing.budget
        self._features = features = AdditiveFeatures(preprocessing)
        is_sparse = hasattr(learner.coef_, "nnz")
        coef = np.atleast_2d(learner.coef_.toarray() if is_sparse else learner.coef_)
        is_single = features.is_single or coef.dtype == np.float32
        narrowest = budget.data.precision.max() if preprocessing.steps else 0
        self._precision = max(FLOAT32 if is_single else FLOAT64, narrowest)
        self._reference = np.nan_to_num(features.reference)

        self._coef = by_class(coef.T)  # (features, classes)
        self._intercept = by_class(np.reshape(learner.intercept_ + np.zeros(len(coef)), (1, -1)))
        self._weights = features.slopes @ self._coef  # (columns, classes)
        self._straight_weights = features.slopes @ (self._coef * ~features.curved[:, None])
        self._jumps = {column: changes @ self._coef for column, changes in features.jumps.items()}

        self._sizes = np.abs(self._coef).max(axis=1)
        # libsvm sums over its support vectors, whose terms cancel.
        if (vectors := getattr(learner, "support_vectors_", None)) is not None:
            self._sizes += np.ravel((abs(learner.dual_coef_) @ abs(vectors)).sum(axis=0))
        self._column_sizes = abs(features.slopes) @ self._sizes
        self._start, self._start_size = self._clean()

    def with_derived(self, rows: Indices, points: Floats) -> Floats:
        return self._preprocessing.with_derived(rows, points)

    def raw(self, rows: Indices, points: Floats) -> tuple[Floats, Floats]:
        """A score for each class, and how far rounding may take the learner's own."""
        features = self._features
        origin = self._budget.points[rows]
        # A missing cell counts as the reference value and a jump.
        now = np.where(np.isnan(points), self._reference, points)
        before = np.where(np.isnan(origin), self._reference, origin)
        raw = self._start[rows] + (now - before) @ self._straight_weights
        for column in self._jumps:
            raw += self._jump(column, points[:, column]) - self._jump(column, origin[:, column])
        size = self._start_size[rows] + (np.abs(now) + np.abs(before)) @ self._column_sizes
        size += sum(np.abs(jumps).max() for jumps in self._jumps.values())
        if features.curved.any():
            curved = features.in_envelope(rows, points) * features.curved
            raw += curved @ self._coef
            size += np.abs(curved) @ self._sizes
        # The error of a slope grows with the move, beyond the span that it was measured on.
        spans = np.abs(now - before) / features.spans * (self._column_sizes > 0)
        size += spans @ (self._column_sizes * np.abs(self._reference))
        if self._preprocessing.steps:
            size += spans.sum(axis=1) * self._start_size[0]
        return raw, _ROUNDINGS * self._precision * size

    def gains_at(self, pairs: ClassPairs, points: Floats) -> Floats:
        raw, _ = self.raw(pairs.rows, points)
        return pairs.gains(raw)

    def slopes(self, pairs: ClassPairs) -> Floats:
        """Of each pair's gain in each number, as (pairs, columns)."""
        return np.asarray(self._weights.T[pairs.rival] - self._weights.T[pairs.own])

    def level_gains(self, pairs: ClassPairs) -> dict[int, Floats]:
        """For text, each level's gain as (pairs, levels). For a number, that of a missing cell."""
        return {k: jumps.T[pairs.rival] - jumps.T[pairs.own] for k, jumps in self._jumps.items()}

    def terms(self, pairs: ClassPairs, column: int, values: Floats) -> Floats:
        """What each value of a column adds to its pair's gain, beyond the row's own value."""
        origin = self._budget.points[pairs.rows, column]
        reference = self._reference[column]
        move = np.nan_to_num(values, nan=reference) - np.nan_to_num(origin, nan=reference)
        added = np.outer(move, self._weights[column])
        if column in self._jumps:
            added += self._jump(column, values) - self._jump(column, origin)
        return pairs.gains(added)

    def _jump(self, column: int, cells: Floats) -> Floats:
        if self._budget.text[column]:
            return np.asarray(self._jumps[column][cells.astype(np.int64)])
        return np.where(np.isnan(cells)[:, None], self._jumps[column], 0.0)

    def _clean(self) -> tuple[Floats, Floats]:
        """Each row's scores without their curved features, and the size of all their terms."""
        points = self._budget.points
        size = CELLS_PER_CALL // len(self._sizes) + 1
        scores, sizes = [], []
        for rows in np.array_split(np.arange(len(points)), -(-len(points) // size)):
            features = self._features.in_envelope(rows, points[rows])
            scores.append((features * ~self._features.curved) @ self._coef + self._intercept)
            sizes.append(np.abs(features) @ self._sizes + np.abs(self._intercept).max())
        return np.concatenate(scores), np.concatenate(sizes)
