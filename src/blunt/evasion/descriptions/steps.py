"""Follows the columns that move through a pipeline's steps, to the features of its learner."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils import _safe_indexing

from blunt._names import class_name
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.data import frames, levels
from blunt.data.restore import copy_of
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.wrappers import chain
from blunt.evasion.target import CELLS_PER_CALL, column_ends

CONSTANT, SEVERAL = -1, -2  # in place of the one column that a feature depends on
# How it depends on it, where the cell is not missing. A stepwise feature changes only at `edges`.
IDENTITY, AFFINE, MONOTONE, STEPWISE = range(4)

_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
_MONOTONE = ("QuantileTransformer", "PowerTransformer", "Binarizer")
_MONOTONE_FUNCTIONS = (np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt, np.exp, np.expm1)
_MONOTONE_FUNCTIONS += (np.arcsinh, np.arctan, np.tanh, np.negative, np.floor, np.ceil, np.sign)  # type: ignore[assignment]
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


@dataclass(frozen=True)
class Features:
    column: Indices
    kind: Indices

    def __getitem__(self, places: Any) -> Self:
        return type(self)(self.column[places], self.kind[places])

    def at_least(self, kind: Any) -> Self:
        return type(self)(self.column, np.maximum(self.kind, kind))

    @classmethod
    def constant(cls, count: int) -> Self:
        return cls(np.full(count, CONSTANT), np.full(count, IDENTITY))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(p, name) for p in parts]) for name in ("column", "kind"))
        )


class Preprocessing:
    """The steps before a learner, and what is known of each feature that they give it."""

    def __init__(self, steps: list[Any], budget: FittedBudget) -> None:
        self.steps, self.budget = steps, budget
        self.edges: dict[int, list[float]] = {}  # the least value of each step of a column
        self.levels: dict[int, list[Any]] = {}  # the values that the model looks up

    @cached_property
    def ends(self) -> Floats:
        return extremes(self.budget, np.inf)

    def __call__(self, rows: Indices, points: Floats) -> Iterator[Any]:
        """What the learner is given, in batches."""
        size = CELLS_PER_CALL // points.shape[1] + 1
        for start in range(0, len(rows), size):
            X = self.budget.as_input(rows[start : start + size], points[start : start + size])
            for step in self.steps:
                X = step.transform(X)
            yield X

    def trace(self) -> tuple[Features, Any]:
        """The learner's features, and its input for two rows at the budget's extremes."""
        column = np.full(self.ends.shape[1], CONSTANT)
        column[self.budget.columns] = self.budget.columns
        kind, structure = np.full(len(column), IDENTITY), self.budget.data.structure
        for first, group in structure.groups.items() if structure else ():
            column[group.members], kind[group.members] = column[first], STEPWISE
        X = self.budget.as_input(np.zeros(2, dtype=np.int64), self.ends)
        return self._through(self.steps, Features(column, kind), X)

    def look_up(self, features: Features, categories: list[Any], name: str) -> Features:
        """For a step or a learner that finds each of these features in a list of categories."""
        for column, kind, values in zip(
            features.column.tolist(), features.kind, categories, strict=True
        ):
            if column == CONSTANT or kind == STEPWISE:
                continue
            if kind != IDENTITY:
                raise Unrecognised(f"{name} takes a transformed column that moves as categories")
            known = np.asarray(values, dtype=object).tolist()
            if self.budget.data.text[column]:
                self.levels.setdefault(column, []).extend(known)
            else:
                numbers = np.array([v for v in known if not frames.is_missing(v)], dtype=np.float64)
                self.edges.setdefault(column, []).extend([*numbers, *np.nextafter(numbers, np.inf)])
        return features.at_least(STEPWISE)

    def with_categories(
        self, features: Features, categories: dict[int, list[Any]], name: str
    ) -> Features:
        """`look_up` for just the features at some places."""
        kind, places = features.kind.copy(), list(categories)
        kind[places] = self.look_up(features[places], list(categories.values()), name).kind
        return Features(features.column, kind)

    def require_listed_levels(self, features: Features) -> None:
        """The levels of the budget must be all that a free text column can do to these features."""
        budget = self.budget
        for column in set(budget.domain.changing_levels) & set(features.column.tolist()):
            if budget.domain.has_listed_levels(column):
                continue
            encoded = (features.kind[features.column == column] == STEPWISE).all()
            is_text = levels.are_strings(budget.domain.changing_levels[column])
            if not (encoded and is_text) and levels.declared(budget.data.container, column) is None:
                raise Unrecognised(
                    f"the values of column {budget.data.title(column)} cannot be listed; "
                    "give it a categorical type"
                )

    def is_curved(self, features: Features) -> Flags:
        """Which features depend on a number that moves, and not as an affine function does."""
        is_number = np.isin(
            features.column, self.budget.columns[~self.budget.data.text[self.budget.columns]]
        )
        has_steps = (features.kind == STEPWISE) & np.isin(features.column, list(self.edges))
        return np.asarray(is_number & ((features.kind == MONOTONE) | has_steps))

    def _through(self, steps: list[Any], features: Features, X: Any) -> tuple[Features, Any]:
        for step in steps:
            moving = (features.column != CONSTANT).any()
            after = self._after(step, features, X) if moving else None
            X = _transformed(step, X, after)
            features = Features.constant(X.shape[1]) if after is None else after
        return features, X

    def _after(self, step: Any, features: Features, X: Any) -> Features:
        library, name = class_name(step).split(".")
        if (library, name) == ("blunt", "ModelColumns"):
            return self.with_categories(features[step.places], step.categories, "the model")
        name = name if library == "sklearn" else ""
        if name == "ColumnTransformer":
            return self._by_columns(step, features, X)
        if name == "FeatureUnion":
            parts = (part for _, part in step.transformer_list if part != "drop")
            blocks = [self._through(chain(part), features, X)[0] for part in parts]
            return Features.joined(blocks).at_least(
                AFFINE if step.transformer_weights else IDENTITY
            )
        if name == "FunctionTransformer" and step.func is None:
            return features
        if name in _SELECTORS:
            return features[step.get_support()]
        if name == "SimpleImputer" and frames.is_missing(step.missing_values):
            kept = [step.keep_empty_features or not frames.is_missing(v) for v in step.statistics_]
            marked = step.indicator_.features_ if step.add_indicator else []
            marks = features[np.array(marked, dtype=np.int64)]
            return Features.joined([features[np.array(kept)], marks.at_least(STEPWISE)])
        if name in _ENCODERS:
            encoded = self.look_up(features, step.categories_, f"the {name}")
            widths = step._n_features_outs if name == "OneHotEncoder" else 1
            if getattr(step, "target_type_", None) == "multiclass":
                widths = len(step.classes_)
            return encoded[np.repeat(np.arange(len(step.categories_)), widths)]
        if name in _SCALERS and not getattr(step, "clip", False):
            return features.at_least(AFFINE)
        if name in _PROJECTIONS:
            return self._mixed(features, len(step.components_), name)
        if (features.column == SEVERAL).any():
            raise Unrecognised(f"the {type(step).__name__} reads a mixture of columns that move")
        if name == "KBinsDiscretizer" and step.encode != "ordinal":
            return self._binned(step, features)
        is_monotone = name == "FunctionTransformer" and step.func in _MONOTONE_FUNCTIONS
        if name in (*_MONOTONE, *_SCALERS, "KBinsDiscretizer") or (
            is_monotone and not step.kw_args
        ):
            return features.at_least(MONOTONE)
        raise Unrecognised(
            f"the step {type(step).__name__} is not known to be monotone in each column, and it "
            f"reads column {self.budget.data.title(features.column.max())}, which moves"
        )

    def _by_columns(self, step: Any, features: Features, X: Any) -> Features:
        fitted_names, blocks = getattr(step, "feature_names_in_", None), []
        for name, part, _ in step.transformers_:
            outputs, places = step.output_indices_[name], step._transformer_to_input_indices[name]
            if fitted_names is not None and frames.is_frame(X):  # it picks columns by name
                where = {name: k for k, name in enumerate(frames.column_names(X))}
                places = [where.get(name) for name in fitted_names[places]]
            block = Features.constant(outputs.stop - outputs.start)
            if len(block.column) and (features.column[places] != CONSTANT).any():
                block, _ = self._through(chain(part), features[places], _columns(X, places))
            blocks.append(block)
        return Features.joined(blocks).at_least(AFFINE if step.transformer_weights else IDENTITY)

    def _mixed(self, features: Features, count: int, name: str) -> Features:
        self.require_listed_levels(features)
        if self.is_curved(features).any():
            raise Unrecognised(f"the {name} mixes columns that were not transformed linearly")
        return Features(np.full(count, SEVERAL), np.full(count, AFFINE))

    def _binned(self, step: Any, features: Features) -> Features:
        for column, kind, edges in zip(
            features.column, features.kind, step.bin_edges_, strict=True
        ):
            if column == CONSTANT or kind == STEPWISE:
                continue
            if kind != IDENTITY or self.budget.data.text[column]:
                raise Unrecognised("one-hot bins are known only of a numeric column as it came")
            self.edges.setdefault(int(column), []).extend(edges[1:-1])
        return features.at_least(STEPWISE)[np.repeat(np.arange(len(step.n_bins_)), step.n_bins_)]


def as_numbers(X: Any, categories: dict[int, list[Any]] | None = None) -> Floats:
    """A learner's input. At the places in `categories`, a cell's position there, or NaN."""
    if frames.is_frame(X):
        return frames.as_numbers(X, categories or {})
    dense = X.toarray() if scipy.sparse.issparse(X) else X
    return np.array(dense, dtype=np.float64, order="C").reshape(X.shape[0], -1)


def extremes(budget: FittedBudget, ranges: float) -> Floats:
    """Two copies of the first row, with the least and the greatest that each number can become."""
    numbers, ends = budget.columns[~budget.data.text[budget.columns]], budget.points[[0, 0]]
    low, high = column_ends(budget, ranges)
    ends[:, numbers] = np.nan_to_num([np.fmin(ends[0], low), np.fmax(ends[1], high)])[:, numbers]
    return ends


def _transformed(step: Any, X: Any, after: Features | None) -> Any:
    """A monotone step that is defined at both extremes is defined between them."""
    try:
        with warnings.catch_warnings(action="ignore"):
            X = step.transform(copy_of(X))
    except ValueError as error:
        problem = f"refuses a row at the edge of the budget ({str(error).splitlines()[0]})"
    else:
        if after is None:
            return X
        if len(after.column) != X.shape[1]:
            raise Unrecognised(f"the {type(step).__name__} gives other columns than was expected")
        moving = np.flatnonzero(
            (after.column != CONSTANT) & np.isin(after.kind, (AFFINE, MONOTONE))
        )
        # Most learners cast to float32.
        if not len(moving) or (np.abs(as_numbers(_columns(X, moving))) < 3e38).all():
            return X
        problem = "is not finite at the edge of the budget"
    raise Unrecognised(f"the {type(step).__name__} {problem}; give the budget bounds")


def _columns(X: Any, places: Any) -> Any:
    return _safe_indexing(X.tocsr() if scipy.sparse.issparse(X) else X, list(places), axis=1)
