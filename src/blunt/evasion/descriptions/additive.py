"""Features that are a sum of one term for each column that moves."""

from typing import Any

import numpy as np
import scipy.sparse

from blunt._types import Floats, Indices
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import STEPWISE, Features, as_numbers
from blunt.evasion.descriptions.steps import Preprocessing, extremes, moving_numbers

_MAX_PROBED_CELLS = 10**8  # 800 MB


class AdditiveFeatures:
    """Measured from one reference row. A derived column counts as one that moves on its own.

    Attributes:
        slopes: How the features change for each unit of a number, as sparse (columns, features).
        jumps: How they change for each level of a text column, or for a missing number.
        curved: The features that are monotone in a number, but not affine. Their slopes are secants
            over all that the number can become, since they may be flat near the rows.
        reference: The point from which those were measured.
        spans: How far each number was moved to measure its slopes.
        is_single: Whether the learner is given single precision.
    """

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._preprocessing = preprocessing
        budget = preprocessing.budget
        features, sample = preprocessing.trace()
        preprocessing.require_listed_levels(features)
        self.is_single = _is_single(sample)
        self.curved = preprocessing.is_curved(features)
        is_curved = np.isin(np.arange(len(budget.free)), features.column[self.curved])
        self.reference, top = np.where(is_curved, preprocessing.ends, extremes(budget, 1.0))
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
        given = self._preprocessing.envelope_inputs(rows, points)
        return np.concatenate([as_numbers(X) for X in given])

    def _slopes(self, top: Floats, features: int) -> Any:
        numbers = moving_numbers(self._preprocessing.budget)
        if self._preprocessing.steps:
            measured = self._changes(numbers, top[numbers]) / self.spans[numbers, None]
            cells = scipy.sparse.coo_array(measured)
            entries = (cells.data, (numbers[cells.row], cells.col))
        else:
            entries = (np.ones(len(numbers)), (numbers, numbers))
        return scipy.sparse.csr_array(entries, shape=(len(top), features))

    def _changes(self, columns: Indices, values: Floats) -> Floats:
        """How the features change when one cell of the reference row takes each value."""
        if len(columns) * len(self.reference) > _MAX_PROBED_CELLS:
            raise Unrecognised("too many columns move for the pipeline's slopes to be measured")
        probes = np.tile(self.reference, (len(columns) + 1, 1))
        probes[np.arange(1, len(probes)), columns] = values
        features = self.in_envelope(np.zeros(len(probes), dtype=np.int64), probes)
        return np.asarray(features[1:] - features[0])

    def _require_best_at_ends(self, curved: Features) -> None:
        """A curved feature's worst case is an end of its column's range, if nothing competes."""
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


def _is_single(X: object) -> bool:
    dtypes = getattr(X, "dtypes", None)
    names = [getattr(X, "dtype", "")] if dtypes is None else dtypes
    return any(str(name).lower() in ("float32", "float16") for name in names)
