"""The two stages: make adversarial data, then fit as usual."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from blunt._types import Floats, Indices
from blunt.adversaries.attack import move_within, or_default
from blunt.adversaries.base import AdversaryLike
from blunt.adversaries.free import donors, restored
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget
from blunt.budgets.fitting import dataset_for, fit_to
from blunt.data.dataset import Dataset
from blunt.data.duplicates import equal_rows
from blunt.data.restore import take_rows

ATTACK_SHARE = 0.5  # of a time limit, since the learner needs the rest


@dataclass(frozen=True)
class Rows:
    """The arguments of a learner's `fit`."""

    X: Any
    y: Any
    weight: Floats | None  # None if the rows count equally


def adversarial_rows(
    X: Any,
    y: Any,
    sample_weight: Any,
    budget: Budget,
    adversary: AdversaryLike | None,
    *,
    keep_clean: bool = False,
    advising: bool = False,
) -> tuple[Rows, Budget]:
    """Move the rows with the adversary, and return them with the budget in these rows' units.

    With `keep_clean`, the clean rows come first. With `advising`, the user is warned of likely
    mistakes in the budget.
    """
    data = dataset_for(budget, X, y, sample_weight, allow_nan=True)
    everyone = np.arange(len(data.points))
    counted = np.flatnonzero(data.weight > 0)
    counted_data = data.copies(counted, data.points[counted], data.weight[counted])
    # The container's types say which values a choice or an action may give.
    fitted = fit_to(budget, replace(counted_data, container=data.container)).hiding_free()
    data = replace(data.without(fitted.free), levels=fitted.data.levels)
    if advising:
        advise(fitted)

    # Equal rows move as one, so that a weight of two and a repeated row train the same model.
    # `data` hides the free cells, in which such rows may differ, so then no rows are merged.
    if budget.free:
        first = counted
        group = np.arange(len(counted))
    else:
        first, group = _distinct(data, counted)
    group_weight = np.bincount(group, data.weight[counted]).astype(np.float64)
    merged = fitted.on(data.copies(first, data.points[first], group_weight))
    moves = move_within(merged, adversary)
    # A moved row takes its free cells from its donor.
    donor_of_move = first[donors(merged, moves)]

    splits_rows = or_default(adversary)._splits
    if splits_rows:
        points = moves.points
        source = first[moves.source]
        weight = moves.weight
        donor = donor_of_move
    else:
        points = data.points.copy()
        points[counted] = moves.points[group]
        source = everyone
        weight = data.weight
        donor = everyone.copy()
        donor[counted] = donor_of_move[group]
    if keep_clean:
        points = np.concatenate([data.points, points])
        source = np.append(everyone, source)
        weight = np.append(data.weight, weight)
        donor = np.append(everyone, donor)

    is_weighted = splits_rows or sample_weight is not None
    rows = Rows(
        X=restored(fitted.on(data), points, source, donor),
        y=take_rows(y, source),
        weight=weight if is_weighted else None,
    )
    return rows, fitted.to_budget()


def _distinct(data: Dataset, rows: Indices) -> tuple[Indices, Indices]:
    """Group the rows that have equal values and labels.

    Returns the first row of each group, in the order of `rows`, and the group of each row.
    """
    _, value_group = equal_rows(data.points, rows)
    keys = value_group * len(data.classes) + data.codes[rows]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return rows[first[order]], np.argsort(order)[group]


def fit(estimator: Any, rows: Rows, **fit_params: Any) -> Any:
    """Fit the estimator in place, with the rows' weights if they have any, and return it."""
    if rows.weight is not None:
        fit_params[weight_parameter(estimator)] = rows.weight
    estimator.fit(rows.X, rows.y, **fit_params)
    return estimator


def last_step(estimator: Any) -> Any:
    """The learner at the end of a pipeline, or the estimator itself if it is no pipeline."""
    return last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def weight_parameter(estimator: Any) -> str:
    """The name under which `fit` takes weights. A learner that takes none is refused."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_parameter(last)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight, which these rows need; use "
            "another learner, or no weights and an adversary that does not split rows"
        )
    return "sample_weight"
