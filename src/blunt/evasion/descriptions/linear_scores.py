"""The raw scores of a linear learner, as a sum of one term for each column that moves."""

from typing import Any

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.rounding import FLOAT32, FLOAT64
from blunt.evasion.descriptions.additive import AdditiveFeatures
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import as_sparse_or_numbers
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.solvers.pairs import ClassPairs
from blunt.evasion.target import CELLS_PER_CALL, by_class

# A score's error is taken to be at most this many roundings of the total size of its terms. That
# covers a scaler, a projection and the sum itself.
_ROUNDINGS = 32


class LinearScores:
    """A linear learner's scores at points of the envelope, whose derived cells are filled in.

    Sparse rows have slots in place of columns. Weights are then kept for all the columns, and each
    row looks up those of its own slots.
    """

    def __init__(self, learner: Any, preprocessing: Preprocessing) -> None:
        self._preprocessing = preprocessing
        budget = preprocessing.budget
        self._budget = budget
        self._slots = budget.slots
        if budget.wide is None:
            features = AdditiveFeatures(preprocessing)
        else:
            features = AdditiveFeatures(Preprocessing(preprocessing.steps, budget.wide))
        self._features = features
        is_sparse = hasattr(learner.coef_, "nnz")
        coef = np.atleast_2d(learner.coef_.toarray() if is_sparse else learner.coef_)
        is_single = features.is_single or coef.dtype == np.float32
        # A step may compute in the type of the column that it is given.
        coarsest = budget.data.precision.max() if preprocessing.steps else 0
        self._precision = max(FLOAT32 if is_single else FLOAT64, coarsest)
        self._reference = np.nan_to_num(features.reference)

        self._coef = by_class(coef.T)  # (features, classes)
        intercept = learner.intercept_ + np.zeros(len(coef))  # it may be a single number
        self._intercept = by_class(np.reshape(intercept, (1, -1)))
        self._weights = features.slopes @ self._coef  # (columns, classes)
        self._straight_weights = features.slopes @ (self._coef * ~features.curved[:, None])
        self._jumps = {column: changes @ self._coef for column, changes in features.jumps.items()}

        # The size of the terms that a unit of each feature adds, against which rounding is bounded.
        self._sizes = np.abs(self._coef).max(axis=1)
        # libsvm sums over its support vectors, whose terms cancel.
        if (vectors := getattr(learner, "support_vectors_", None)) is not None:
            self._sizes += np.ravel((abs(learner.dual_coef_) @ abs(vectors)).sum(axis=0))
        self._column_sizes = abs(features.slopes) @ self._sizes
        self._clean_raw, self._clean_size = self._clean_scores()

    @property
    def weights(self) -> Floats:
        """What a unit of each column adds to each class's score, as (columns, classes)."""
        if self._features.curved.any():
            raise Unrecognised("a column reaches the learner through a step that is not linear")
        return np.asarray(self._weights)

    def with_derived(self, rows: Indices, points: Floats) -> Floats:
        return self._preprocessing.with_derived(rows, points)

    def raw(self, rows: Indices, points: Floats) -> tuple[Floats, Floats]:
        """The scores as (rows, classes), and for each row a bound on the learner's rounding."""
        features = self._features
        origin = self._budget.points[rows]
        reference = self._of_cells(rows, self._reference)
        # A missing cell counts as the reference value and a jump.
        now = np.where(np.isnan(points), reference, points)
        before = np.where(np.isnan(origin), reference, origin)
        raw = self._clean_raw[rows] + self._sums(rows, now - before, self._straight_weights)
        for column in self._jumps:
            raw += self._jump(column, points[:, column]) - self._jump(column, origin[:, column])
        magnitudes = np.abs(now) + np.abs(before)
        size = self._clean_size[rows] + self._sums(rows, magnitudes, self._column_sizes)
        size += sum(np.abs(jumps).max() for jumps in self._jumps.values())
        if features.curved.any():
            curved = features.in_envelope(rows, points) * features.curved
            raw += curved @ self._coef
            size += np.abs(curved) @ self._sizes
        # The error of a slope grows with the move, beyond the span that it was measured on.
        spans = np.abs(now - before) / self._of_cells(rows, features.spans)
        spans = np.where(self._of_cells(rows, self._column_sizes) > 0, spans, 0.0)
        size += self._sums(rows, spans, self._column_sizes * np.abs(self._reference))
        if self._preprocessing.steps:
            size += spans.sum(axis=1) * self._clean_size[0]
        return raw, _ROUNDINGS * self._precision * size

    def gains_at(self, pairs: ClassPairs, points: Floats) -> Floats:
        raw, _ = self.raw(pairs.rows, points)
        return pairs.gains(raw)

    def slopes(self, pairs: ClassPairs) -> Floats:
        """The slope of each pair's gain in each numeric column, as (pairs, columns)."""
        if self._slots is None:
            return np.asarray(self._weights.T[pairs.rival] - self._weights.T[pairs.own])
        columns = self._slots.columns_of(pairs.rows)
        of_rival = self._weights[columns, pairs.rival[:, None]]
        return np.asarray(of_rival - self._weights[columns, pairs.own[:, None]])

    def level_gains(self, pairs: ClassPairs, column: int) -> Floats:
        """The gain of each level of a text column, as (pairs, levels)."""
        jumps = self._jumps[column].T
        return np.asarray(jumps[pairs.rival] - jumps[pairs.own])

    def best_levels(self, pairs: ClassPairs, column: int) -> Indices:
        """The level of greatest gain for each pair, which depends only on its two classes."""
        classes = np.column_stack([pairs.own, pairs.rival])
        _, first, inverse = np.unique(classes, axis=0, return_index=True, return_inverse=True)
        best = self.level_gains(pairs[first], column).argmax(axis=1)
        return np.asarray(best[inverse.ravel()])

    def terms(self, pairs: ClassPairs, column: int, values: Floats) -> Floats:
        """What each value of a column adds to its pair's gain, beyond the row's own value."""
        origin = self._budget.points[pairs.rows, column]
        reference = self._reference[column]
        move = np.nan_to_num(values, nan=reference) - np.nan_to_num(origin, nan=reference)
        if self._slots is None:
            added = np.outer(move, self._weights[column])
        else:
            added = move[:, None] * self._weights[self._slots.columns_of(pairs.rows)[:, column]]
        if column in self._jumps:
            added += self._jump(column, values) - self._jump(column, origin)
        return pairs.gains(added)

    def _of_cells(self, rows: Indices, by_column: Floats) -> Floats:
        """Look up `by_column` for each slot of these rows. Without slots, return it as it is."""
        return by_column if self._slots is None else by_column[self._slots.columns_of(rows)]

    def _sums(self, rows: Indices, cells: Floats, by_column: Floats) -> Floats:
        """For each row, the sum of its cells times their columns' entries in `by_column`."""
        if self._slots is None:
            return np.asarray(cells @ by_column)
        return np.asarray(np.einsum("rs,rs...->r...", cells, self._of_cells(rows, by_column)))

    def _jump(self, column: int, cells: Floats) -> Floats:
        """What each cell's level, or its being missing, adds to the scores: (cells, classes)."""
        if self._budget.text[column]:
            return np.asarray(self._jumps[column][cells.astype(np.int64)])
        return np.where(np.isnan(cells)[:, None], self._jumps[column], 0.0)

    def _clean_scores(self) -> tuple[Floats, Floats]:
        """Each row's scores without their curved features, and the size of all their terms."""
        points = self._budget.points
        straight_coef = self._coef * ~self._features.curved[:, None]
        size = CELLS_PER_CALL // self._features.cells_per_row + 1
        scores = []
        sizes = []
        for start in range(0, len(points), size):
            rows = np.arange(start, min(start + size, len(points)))
            for X in self._preprocessing.envelope_inputs(rows, points[rows]):
                features = as_sparse_or_numbers(X)
                scores.append(features @ straight_coef + self._intercept)
                sizes.append(abs(features) @ self._sizes + np.abs(self._intercept).max())
        return np.concatenate(scores), np.concatenate(sizes)
