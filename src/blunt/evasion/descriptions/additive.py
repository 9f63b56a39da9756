"""Features that are a sum of one term for each column that moves."""

import numpy as np
import scipy.sparse

from blunt._types import Floats, Indices
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.steps import (
    STEPWISE,
    Preprocessing,
    as_numbers,
    extremes,
)

# 800 MB of probes.
_MAX_PROBED_CELLS = 10**8


class AdditiveFeatures:
    """The features change by `slopes` for each unit of a number, measured from one reference row.

    A level of a text column, and a missing cell, each change them by a row of `jumps`.
    """

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._preprocessing, budget = preprocessing, preprocessing.budget
        features, sample = preprocessing.trace()
        preprocessing.require_listed_levels(features)
        self.is_single = _is_single(sample)
        # The features that are monotone in a number, but not affine. Their slopes are secants over
        # all that the number can become, since they may be flat near the rows.
        self.curved = preprocessing.is_curved(features)
        is_curved = np.isin(np.arange(len(budget.free)), features.column[self.curved])
        self.reference, top = np.where(is_curved, preprocessing.ends, extremes(budget, 1.0))
        numbers, shape = (
            budget.columns[~budget.data.text[budget.columns]],
            (len(top), len(features.column)),
        )
        self.spans = np.where(top > self.reference, top - self.reference, 1.0)
        if preprocessing.steps:
            slopes = self._changes(numbers, top[numbers]) / self.spans[numbers, None]
            cells = scipy.sparse.coo_array(slopes)
            cells = (cells.data, (numbers[cells.row], cells.col))
        else:
            cells = (np.ones(len(numbers)), (numbers, numbers))
        self.slopes = scipy.sparse.csr_array(cells, shape=shape)  # (columns, features)
        self.jumps = {
            k: self._changes(np.full(len(levels), k), np.arange(len(levels), dtype=np.float64))
            for k, levels in budget.domain.changing_levels.items()
        }
        for k in np.flatnonzero(budget.domain.may_be_missing).tolist():
            self.jumps[k] = self._changes(np.array([k]), np.array([np.nan]))
        for column, kind in zip(
            features.column[self.curved], features.kind[self.curved], strict=True
        ):
            alone = (
                self.slopes[[column]].count_nonzero() <= 1
                and not budget.domain.may_be_missing[column]
            )
            if kind == STEPWISE or not alone or not budget.is_box:
                raise Unrecognised(
                    f"column {budget.data.title(column)} moves, and reaches the learner through "
                    "a step that is not linear"
                )

    def __call__(self, rows: Indices, points: Floats) -> Floats:
        return np.concatenate([as_numbers(X) for X in self._preprocessing(rows, points)])

    def _changes(self, columns: Indices, values: Floats) -> Floats:
        """How the features change when one cell of the reference row takes each value."""
        if len(columns) * len(self.reference) > _MAX_PROBED_CELLS:
            raise Unrecognised("too many columns move for the pipeline's slopes to be measured")
        probes = np.tile(self.reference, (len(columns) + 1, 1))
        probes[np.arange(1, len(probes)), columns] = values
        features = self(np.zeros(len(probes), dtype=np.int64), probes)
        return np.asarray(features[1:] - features[0])


def _is_single(X: object) -> bool:
    dtypes = getattr(X, "dtypes", None)
    names = [getattr(X, "dtype", "")] if dtypes is None else dtypes
    return any(str(name).lower() in ("float32", "float16") for name in names)
