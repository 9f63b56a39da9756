"""Features that are a sum of one term for each column that moves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from blunt._types import Floats, Indices
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import STEPWISE, Features, as_numbers, as_sparse_or_numbers
from blunt.evasion.descriptions.steps import Preprocessing, extremes, moving_numbers
from blunt.evasion.target import CELLS_PER_CALL

_MAX_PROBED_CELLS = 10**8  # 800 MB


class AdditiveFeatures:
    """How a learner's features change with each column, measured from one reference row.

    A derived column counts as one that moves on its own.

    Attributes:
        slopes: How the features change for each unit of a number, as sparse (columns, features).
        jumps: How the features change for each level of a text column, or for a missing number,
            as sparse (levels, features).
        curved: Flags the features that are monotone in a number, but not affine. Their slopes are
            secants over the number's whole range, since they may be flat near the rows.
        reference: The point from which the slopes and jumps were measured.
        spans: How far each number was moved to measure its slopes.
        cells_per_row: About how many numbers the learner's input holds for a row.
        is_single: Whether the learner is given single precision.
    """

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._preprocessing = preprocessing
        budget = preprocessing.budget
        features, sample = preprocessing.trace()
        preprocessing.require_listed_levels(features)
        self.is_single = _is_single(sample)
        self.cells_per_row = _cells_per_row(sample)
        self.curved = preprocessing.is_curved(features)
        is_curved = np.isin(np.arange(len(budget.free)), features.column[self.curved])
        ends = np.where(is_curved, preprocessing.ends, extremes(budget, 1.0))
        self.reference = ends[0]
        top = ends[1]
        numbers = moving_numbers(budget)
        self._probes_sparsely = (
            scipy.sparse.issparse(budget.data.container)
            and budget.data.structure is None
            and len(numbers) * len(top) > CELLS_PER_CALL
            and not is_curved.any()
        )
        if self._probes_sparsely:
            self.reference[numbers] = 0.0
            top[numbers] = 1.0
        self.spans = np.where(top > self.reference, top - self.reference, 1.0)
        self.slopes = self._slopes(top, len(features.column))
        self.jumps = {}
        for column, levels in budget.domain.changing_levels.items():
            codes = np.arange(len(levels), dtype=np.float64)
            self.jumps[column] = self._changes(np.full(len(codes), column), codes)
        for column in np.flatnonzero(budget.domain.may_be_missing).tolist():
            self.jumps[column] = self._changes(np.array([column]), np.array([np.nan]))
        self._require_best_at_ends(features[self.curved])

    def __call__(self, rows: Indices, points: Floats) -> Floats:
        """The features at the attacker's points."""
        return np.concatenate([as_numbers(X) for X in self._preprocessing.inputs(rows, points)])

    def in_envelope(self, rows: Indices, points: Floats) -> Floats:
        """The features at points of the envelope, whose derived cells are taken as given."""
        given = self._preprocessing.envelope_inputs(rows, points)
        return np.concatenate([as_numbers(X) for X in given])

    def _slopes(self, top: Floats, features: int) -> Any:
        """Measure `slopes`, by moving each number from the reference row to its value in `top`."""
        numbers = moving_numbers(self._preprocessing.budget)
        if self._preprocessing.steps:
            cells = self._changes(numbers, top[numbers]).tocoo()
            moved = numbers[cells.row]
            entries = (cells.data / self.spans[moved], (moved, cells.col))
        else:
            entries = (np.ones(len(numbers)), (numbers, numbers))
        return scipy.sparse.csr_array(entries, shape=(len(top), features))

    def _changes(self, columns: Indices, values: Floats) -> Any:
        """How the features change when one cell of the reference row takes each value."""
        probe = self._sparse_probes if self._probes_sparsely else self._dense_probes
        parts = [scipy.sparse.csr_array(as_sparse_or_numbers(X)) for X in probe(columns, values)]
        features = scipy.sparse.vstack(parts, format="csr")
        return features[1:] - features[np.zeros(len(columns), dtype=np.int64)]

    def _dense_probes(self, columns: Indices, values: Floats) -> Iterator[Any]:
        """The learner's input for the reference row, and then for each change to it."""
        if len(columns) * len(self.reference) > _MAX_PROBED_CELLS:
            raise Unrecognised("too many columns move for the pipeline's slopes to be measured")
        probes = np.tile(self.reference, (len(columns) + 1, 1))
        probes[np.arange(1, len(probes)), columns] = values
        return self._preprocessing.envelope_inputs(np.zeros(len(probes), dtype=np.int64), probes)

    def _sparse_probes(self, columns: Indices, values: Floats) -> Iterator[Any]:
        """As `_dense_probes`, for changes to cells that are 0 in the reference row."""
        row_zero = np.zeros(len(columns) + 1, dtype=np.int64)
        reference = self._preprocessing.budget.as_input(row_zero[:1], self.reference[None])
        places = (np.arange(1, len(row_zero)), columns)
        changes = scipy.sparse.csr_array(
            (values, places), shape=(len(row_zero), len(self.reference))
        )
        X = type(reference)(reference.tocsr()[row_zero] + changes)
        for step in self._preprocessing.steps:
            X = step.transform(X)
        yield X

    def _require_best_at_ends(self, curved: Features) -> None:
        """Refuse a curved feature, unless its worst case must be at an end of its column's range.

        That holds if the feature is not stepwise, its column feeds no other feature and cannot be
        left blank, and the column shares no budget with others.
        """
        budget = self._preprocessing.budget
        shares_budget = not budget.is_box or budget.set_by_actions.any()
        for column, kind in zip(curved.column, curved.kind, strict=True):
            has_others = self.slopes[[column]].count_nonzero() > 1
            has_others |= budget.domain.may_be_missing[column]
            if kind == STEPWISE or has_others or shares_budget:
                raise Unrecognised(
                    f"column {budget.data.title(column)} moves, and reaches the learner through "
                    "a step that is not linear"
                )


def _cells_per_row(X: Any) -> int:
    if scipy.sparse.issparse(X):
        return int(X.nnz // X.shape[0] + 1)
    return int(X.shape[1])


def _is_single(X: object) -> bool:
    """Whether any column of a learner's input is float32 or float16."""
    dtypes = getattr(X, "dtypes", None)
    names = [getattr(X, "dtype", "")] if dtypes is None else dtypes
    return any(str(name).lower() in ("float32", "float16") for name in names)
