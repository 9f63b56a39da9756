"""Binds a model to wide sparse rows, which stay sparse.

Few cells of a row can matter to an exact attack. Those go into the slots of a small dense table,
which the attack changes, and the model is always given whole rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from blunt._limits import MAX_CELLS
from blunt._messages import warn
from blunt._types import Indices
from blunt.budgets.budget import Budget, require_budget
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import fit_to
from blunt.budgets.fitting.sparse_rows import in_slots, suits_sparse_rows
from blunt.data.dataset import Dataset
from blunt.data.restore import take_rows
from blunt.data.sparse import can_stay_sparse, sparse_dataset
from blunt.evasion.best_columns import best_columns, with_spares
from blunt.evasion.bind import BoundModel, bind
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.linear import LinearModel
from blunt.evasion.descriptions.trees import TreeModel
from blunt.evasion.libraries import describe, schema_of
from blunt.evasion.operating_point import class_names
from blunt.evasion.reversal import reversal_cautions
from blunt.evasion.target import Target

# Smaller rows are made dense, which also gives them a ceiling. docs/scale.md states both.
_MANY_COLUMNS = 5000
_MANY_CELLS = 10**8
_SAMPLE_ROWS = 8  # the model is first tried and read on about this many rows

_NOTE = (
    "The rows stay sparse, so no ceiling is given, and only the columns that can matter to the "
    "model as it was read are attacked."
)


def bind_sparsely(
    model: Any, X: Any, y: Any, budget: Budget, *, sample_weight: Any = None, **options: Any
) -> BoundModel:
    """Bind a model as `bind` does, but keep wide sparse rows sparse if the model allows it."""
    if _is_wide_and_sparse(model, X) and suits_sparse_rows(require_budget(budget)):
        rows = sparse_dataset(X, y, sample_weight, min_classes=1)
        try:
            return _bound_in_slots(model, rows, budget, options)
        except Unrecognised as obstacle:
            if X.shape[0] * X.shape[1] > MAX_CELLS:
                raise ValueError(
                    f"the rows are too many to hold densely, and cannot stay sparse: {obstacle}; "
                    "sample the rows"
                ) from None
    return bind(model, X, y, budget, sample_weight=sample_weight, **options)


def _is_wide_and_sparse(model: Any, X: Any) -> bool:
    if not issparse(X) or not can_stay_sparse(X):
        return False
    if X.shape[1] <= _MANY_COLUMNS and X.shape[0] * X.shape[1] <= _MANY_CELLS:
        return False
    # Slots keep no stored zeros, which some models tell from the cells that are left out.
    return not (schema_of(model).absent_is_missing and X.nnz > X.count_nonzero())


def _bound_in_slots(
    model: Any, rows: Dataset, budget: Budget, options: dict[str, Any]
) -> BoundModel:
    """Bind the model on a few whole rows, and then put the cells that matter into slots.

    Raises `Unrecognised` if the rows cannot stay sparse for this model.
    """
    units = fit_to(budget, rows).units  # fitting also checks every row against the budget
    sample = _sample(rows)
    X = take_rows(rows.container, sample)
    bound = bind(model, X, rows.labels[sample], replace(budget, scale=units), **options)
    wide = bound.budget
    if wide.data.container.dtype != X.dtype or (wide.integer & rows.is_fractional).any():
        raise Unrecognised("the model needs them in another type")

    columns = _columns_that_matter(bound, rows)
    narrow = in_slots(wide, rows, columns)
    target = Target(bound.classifier, narrow, "label", bound.order)
    cautions = reversal_cautions(target, class_names(model, bound.classifier))
    new_cautions = [caution for caution in cautions if str(caution) not in bound.advice]
    for caution in new_cautions:
        warn(caution)
    advice = (*bound.advice, *map(str, new_cautions))
    return replace(bound, budget=narrow, advice=advice, notes=[*bound.notes, _NOTE])


def _sample(rows: Dataset) -> Indices:
    """A few rows, with every class among them."""
    _, first_of_class = np.unique(rows.codes, return_index=True)
    spread = np.linspace(0, len(rows.codes) - 1, _SAMPLE_ROWS).astype(np.int64)
    return np.union1d(first_of_class, spread)


def _columns_that_matter(bound: BoundModel, rows: Dataset) -> Indices:
    """The columns that get a slot: one list for trees, and one for each row for a linear model."""
    wide: FittedBudget = bound.budget
    if not len(wide.columns):
        return np.arange(1)  # nothing moves, but the table needs a column
    description = describe(Target(bound.classifier, wide, "label", bound.order))
    if isinstance(description, TreeModel):
        return with_spares(description.columns_read, wide)
    if isinstance(description, LinearModel):
        truth = np.array(bound.order)[rows.codes]
        return best_columns(description.weights, wide, rows.points, truth)
    raise Unrecognised("that is only for trees and linear models")
