"""Looks inside wrappers and pipelines for the learner, past steps that are affine in the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import decomposition, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline

from blunt._types import Floats, Indices
from blunt.learning.evasion.room import Room
from blunt.tables import frames

_AFFINE = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
    decomposition.PCA,
    decomposition.TruncatedSVD,
)
_MOST_PROBED_CELLS = 10**8


@dataclass(frozen=True)
class Inside:
    """The learner sees `features(rows)`, which change by `slopes` for each unit of a column."""

    learner: Any
    steps: list[Any]
    room: Room
    slopes: Any  # sparse (columns, features), and 0 for a column that does not move

    def features(self, rows: Indices, points: Floats) -> Floats:
        return _numbers(_through(self.steps, self.room.as_input(rows, points)))


def look_inside(model: Any, room: Room) -> Inside | None:
    """None if the way from the moving columns to the learner may not be affine."""
    *steps, learner = _unwrapped(model)
    if not all(map(_is_affine, steps)) or (room.free & room.text).any():
        return None
    width, columns = room.points.shape[1], room.columns
    if not steps:
        if room.text.any() or not _all_numbers(room.X):
            return None
        ones = (np.ones(len(columns)), (columns, columns))
        return Inside(learner, steps, room, scipy.sparse.csr_array(ones, shape=(width, width)))
    if len(columns) * width > _MOST_PROBED_CELLS:
        return None
    # Every column's least value, and then each moving column in turn a whole range higher.
    low, high = np.fmin.reduce(room.points), np.fmax.reduce(room.points)
    low[columns] = np.nan_to_num(low[columns])
    spans = np.where(high > low, high - low, 1.0)[columns]
    probes = np.tile(low, (len(columns) + 1, 1))
    probes[np.arange(1, len(probes)), columns] += spans
    first = np.zeros(len(probes), dtype=np.int64)
    seen = _numbers(_through(steps, room.as_input(first, probes)))
    slopes = np.zeros((width, seen.shape[1]))
    slopes[columns] = np.nan_to_num(seen[1:] - seen[0]) / spans[:, None]
    return Inside(learner, steps, room, scipy.sparse.csr_array(slopes))


def _unwrapped(model: Any) -> list[Any]:
    """The steps that a prediction passes through, in order."""
    if type(model) is Pipeline:
        return [part for _, step in model.steps for part in _unwrapped(step)]
    if type(model) in (GridSearchCV, RandomizedSearchCV):
        return _unwrapped(model.best_estimator_)
    if type(model) is FrozenEstimator:
        return _unwrapped(model.estimator)
    if type(model).__module__.startswith("blunt.") and hasattr(model, "estimator_"):
        return _unwrapped(model.estimator_)
    return [] if model in (None, "passthrough", "drop") else [model]


def _is_affine(step: Any) -> bool:
    kind = type(step)
    if kind is ColumnTransformer:
        used = (part for _, part, columns in step.transformers_ if np.size(columns))
        return all(_is_affine(inner) for part in used for inner in _unwrapped(part))
    if kind in (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder):  # text never moves
        values = (value for column in step.categories_ for value in column.tolist())
        return all(isinstance(value, str | bool | None) or value != value for value in values)
    if kind is SimpleImputer:  # nor does a missing cell
        return step.missing_values is None or str(step.missing_values) in ("nan", "<NA>")
    if kind is preprocessing.FunctionTransformer:
        return step.func is None
    return kind in _AFFINE and not getattr(step, "clip", False)


def _all_numbers(X: Any) -> bool:
    """Ignored columns too, since a learner with no steps before it is given them."""
    return not frames.is_frame(X) or frames.all_numeric(X)


def _through(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def _numbers(X: Any) -> Floats:
    if frames.is_frame(X):
        return frames.encode(X, np.zeros(X.shape[1], dtype=bool))[0]
    dense = X.toarray() if scipy.sparse.issparse(X) else X
    return np.ascontiguousarray(dense, dtype=np.float64).reshape(len(dense), -1)
