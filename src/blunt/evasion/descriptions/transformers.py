"""Follows the columns that move through scikit-learn's transformers."""

import warnings
from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np
import scipy.sparse
from sklearn.utils import _safe_indexing

from blunt._names import class_name
from blunt._types import Flags
from blunt.budgets.fitted import FittedBudget
from blunt.data import frames
from blunt.data.restore import copy_of
from blunt.evasion.descriptions import category_encoders
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import (
    AFFINE,
    CONSTANT,
    IDENTITY,
    MONOTONE,
    SEVERAL,
    STEPWISE,
    Features,
    as_numbers,
)
from blunt.evasion.descriptions.wrappers import chain

_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
_MONOTONE = ("QuantileTransformer", "PowerTransformer", "Binarizer", "KBinsDiscretizer")
_MONOTONE_FUNCTIONS = (
    np.log,
    np.log1p,
    np.log2,
    np.log10,
    np.sqrt,
    np.cbrt,
    np.exp,
    np.expm1,
    np.arcsinh,
    np.arctan,
    np.tanh,
    np.negative,
    np.floor,
    np.ceil,
    np.sign,
)
_PROJECTIONS = ("PCA", "TruncatedSVD", "IncrementalPCA")
_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_SELECTORS = (
    "VarianceThreshold",
    "SelectKBest",
    "SelectPercentile",
    "SelectFromModel",
    "RFE",
    "RFECV",
    "SelectFpr",
    "SelectFdr",
    "SelectFwe",
    "GenericUnivariateSelect",
    "SequentialFeatureSelector",
)
_KNOWN_PACKAGES = ("sklearn.", "category_encoders.")  # any other step is likely the user's own
_LARGEST_FLOAT32 = 3e38  # most learners cast to that type


class Trace(Protocol):
    """What `Preprocessing` records while its steps are followed."""

    edges: dict[int, list[float]]

    @property
    def budget(self) -> FittedBudget: ...

    def look_up(self, features: Features, categories: list[Any], name: str) -> Features: ...

    def with_categories(
        self, features: Features, categories: dict[int, list[Any]], name: str
    ) -> Features: ...

    def require_listed_levels(self, features: Features) -> None: ...

    def is_curved(self, features: Features) -> Flags: ...


class TracedStep(ABC):
    """A step that blunt itself made, and that can say what it does to each feature."""

    @abstractmethod
    def features_after(self, trace: Trace, features: Features, X: Any) -> Features: ...


def follow(trace: Trace, steps: list[Any], features: Features, X: Any) -> tuple[Features, Any]:
    """The features after these steps, and the steps' output for X, the budget's extreme rows."""
    for step in steps:
        reads_moving = (features.column != CONSTANT).any()
        after = _features_after(trace, step, features, X) if reads_moving else None
        X = _transformed(step, X, after)
        features = Features.constant(X.shape[1]) if after is None else after
    return features, X


def _features_after(trace: Trace, step: Any, features: Features, X: Any) -> Features:
    """The features after one step. Raises `Unrecognised` if the step is not understood."""
    if class_name(step) == "blunt.ModelColumns":
        return trace.with_categories(features[step.places], step.categories, "the model")
    if isinstance(step, TracedStep):
        return step.features_after(trace, features, X)
    if category_encoders.is_listed(step):
        return _encoded_by_name(trace, step, features, X)
    name = class_name(step).removeprefix("sklearn.")
    if name == "ColumnTransformer":
        return _by_columns(trace, step, features, X)
    if name == "FeatureUnion":
        parts = [part for _, part in step.transformer_list if part != "drop"]
        blocks = [follow(trace, chain(part), features, X)[0] for part in parts]
        return _side_by_side(step, blocks)
    if name == "FunctionTransformer" and step.func is None:
        return features
    if name in _SELECTORS:
        return features[step.get_support()]
    if name == "SimpleImputer" and frames.is_missing(step.missing_values):
        return _imputed(step, features)
    if name in _ENCODERS:
        return _encoded(trace, step, features, name)
    if name in _SCALERS and not getattr(step, "clip", False):
        return features.at_least(AFFINE)
    if name in _PROJECTIONS:
        return _mixed(trace, features, len(step.components_), name)
    if (features.column == SEVERAL).any():
        raise Unrecognised(f"the {type(step).__name__} reads a mixture of columns that move")
    if name == "KBinsDiscretizer" and step.encode != "ordinal":
        return _binned(trace, step, features)
    is_monotone_function = (
        name == "FunctionTransformer" and step.func in _MONOTONE_FUNCTIONS and not step.kw_args
    )
    if name in _MONOTONE or name in _SCALERS or is_monotone_function:
        return features.at_least(MONOTONE)
    reason = (
        f"the step {type(step).__name__} is not known to be monotone in each column, and it "
        f"reads column {trace.budget.data.title(features.column.max())}, which moves"
    )
    if name == "FunctionTransformer" or not class_name(step).startswith(_KNOWN_PACKAGES):
        reason += (
            "; if it builds features, state their formulas as `derived` in the budget, and score "
            "the rest of the pipeline on the rows that it gives"
        )
    raise Unrecognised(reason)


def _by_columns(trace: Trace, step: Any, features: Features, X: Any) -> Features:
    """The features after a ColumnTransformer."""
    fitted_names = getattr(step, "feature_names_in_", None)
    blocks = []
    for name, part, _ in step.transformers_:
        places = step._transformer_to_input_indices[name]
        if fitted_names is not None and frames.is_frame(X):  # the step picks columns by name
            place_of = {given: place for place, given in enumerate(frames.column_names(X))}
            places = [place_of.get(wanted) for wanted in fitted_names[places]]
        outputs = step.output_indices_[name]
        block = Features.constant(outputs.stop - outputs.start)
        if len(block.column) and (features.column[places] != CONSTANT).any():
            block, _ = follow(trace, chain(part), features[places], _columns(X, places))
        blocks.append(block)
    return _side_by_side(step, blocks)


def _side_by_side(step: Any, blocks: list[Features]) -> Features:
    """The features of a step that joins these blocks, and may multiply each by a weight."""
    return Features.joined(blocks).at_least(AFFINE if step.transformer_weights else IDENTITY)


def _imputed(step: Any, features: Features) -> Features:
    """The features after a SimpleImputer: the kept ones, and then its indicators."""
    is_kept = [step.keep_empty_features or not frames.is_missing(v) for v in step.statistics_]
    marked = step.indicator_.features_ if step.add_indicator else []
    indicators = features[np.array(marked, dtype=np.int64)].at_least(STEPWISE)
    return Features.joined([features[np.array(is_kept)], indicators])


def _encoded(trace: Trace, step: Any, features: Features, name: str) -> Features:
    """The features after one of scikit-learn's encoders."""
    encoded = trace.look_up(features, step.categories_, f"the {name}")
    widths = step._n_features_outs if name == "OneHotEncoder" else 1
    if getattr(step, "target_type_", None) == "multiclass":
        widths = len(step.classes_)
    return encoded[np.repeat(np.arange(len(step.categories_)), widths)]


def _encoded_by_name(trace: Trace, step: Any, features: Features, X: Any) -> Features:
    """The features after an encoder of category_encoders, which passes other columns on."""
    name = f"the {type(step).__name__}"
    sources = category_encoders.sources_of(step)
    is_in_order = not frames.is_frame(X) or frames.column_names(X) == list(step.feature_names_in_)
    if sources is None or not is_in_order:
        raise Unrecognised(f"it is not clear which column each feature of {name} comes from")
    return trace.with_categories(features, category_encoders.categories_of(step), name)[sources]


def _mixed(trace: Trace, features: Features, count: int, name: str) -> Features:
    """The `count` features after a projection, each of which is affine in several columns."""
    trace.require_listed_levels(features)
    if trace.is_curved(features).any():
        raise Unrecognised(f"the {name} mixes columns that were not transformed linearly")
    return Features(column=np.full(count, SEVERAL), kind=np.full(count, AFFINE))


def _binned(trace: Trace, step: Any, features: Features) -> Features:
    """The features after a KBinsDiscretizer with one-hot output. Its edges go into the trace."""
    for column, kind, edges in zip(features.column, features.kind, step.bin_edges_, strict=True):
        if column == CONSTANT or kind == STEPWISE:
            continue
        if kind != IDENTITY or trace.budget.text[column]:
            raise Unrecognised("one-hot bins are known only of a numeric column as it came")
        trace.edges.setdefault(int(column), []).extend(edges[1:-1])
    source_of_bin = np.repeat(np.arange(len(step.n_bins_)), step.n_bins_)
    return features.at_least(STEPWISE)[source_of_bin]


def _transformed(step: Any, X: Any, after: Features | None) -> Any:
    """The step's output for the extreme rows X, checked against the features expected `after` it.

    A monotone step that is defined at both extremes is defined between them.
    """
    name = type(step).__name__
    try:
        with warnings.catch_warnings(action="ignore"):
            X = step.transform(copy_of(X))
    except ValueError as error:
        raise Unrecognised(
            f"the {name} refuses a row at the edge of the budget ({str(error).splitlines()[0]}); "
            "give the budget bounds"
        ) from None
    if after is None:
        return X
    if len(after.column) != X.shape[1]:
        raise Unrecognised(f"the {name} gives an unexpected number of columns")
    moving = np.flatnonzero((after.column != CONSTANT) & np.isin(after.kind, (AFFINE, MONOTONE)))
    if len(moving) and not (np.abs(as_numbers(_columns(X, moving))) < _LARGEST_FLOAT32).all():
        raise Unrecognised(
            f"the {name} is not finite at the edge of the budget; give the budget bounds"
        )
    return X


def _columns(X: Any, places: Any) -> Any:
    return _safe_indexing(X.tocsr() if scipy.sparse.issparse(X) else X, list(places), axis=1)
