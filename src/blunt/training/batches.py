"""Robust training for a learner that learns a batch at a time: each batch is attacked afresh.

This is adversarial training (Madry et al. 2018), with an attack that needs no gradients.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from blunt._checks import count
from blunt._runtime import execution, progress
from blunt._types import Floats, Indices
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import fit_budget
from blunt.data.restore import take_rows
from blunt.evasion.bind import as_classifier
from blunt.evasion.searches.subspace import SubspaceGradientAttack
from blunt.evasion.target import Target
from blunt.training.two_stage import weight_parameter
from blunt.training.warm_start import transported

# Tuned by benchmarks/robust_networks.py.
_ROWS_PER_STEP = 400
_EPOCHS = 30
_MIN_STEPS = 300
_FINALISTS = 12  # the model is copied after each of so many last steps, and the best copy is kept
_JUDGED_STEPS = 10  # the finalists are compared on the batches of so many last steps


def robust_batches(
    model: Any,
    X: Any,
    y: Any,
    budget: Budget,
    *,
    batch_size: int = 200,
    epochs: int = _EPOCHS,
    random_state: int | None = 0,
) -> Iterator[tuple[Any, Any]]:
    """Shuffled batches of (rows, labels), each made against the model as it is at that moment.

    These are the rows that `RobustClassifier` gives to `partial_fit`. The model is asked for
    predictions only, and not before the first epoch is over.

    Args:
        model: The torch module that your loop trains, or anything else that `robust_score` takes.
        X: The rows. Batches come in the same container and row shape, and float32 stays float32.
        y: Their labels.
        budget: How far a row may move.
        batch_size: The rows in a batch. The last of an epoch may have fewer.
        epochs: How many passes to make over the rows.
        random_state: Seeds the shuffles and the attack.

    Returns:
        An iterator over the batches. No row in them leaves its budget or breaks a rule.

    Example:
        >>> import blunt
        >>> from sklearn.linear_model import SGDClassifier
        >>> X = [[0.0], [1.0], [4.0], [5.0]]
        >>> y = [0, 0, 1, 1]
        >>> model = SGDClassifier(random_state=0)
        >>> for rows, labels in blunt.robust_batches(model, X, y, blunt.Budget(0.5), epochs=3):
        ...     model = model.partial_fit(rows, labels, classes=[0, 1])
        >>> rows.shape
        (4, 1)
    """
    count("batch_size", batch_size)
    count("epochs", epochs)
    fitted = fit_budget(budget, X, y, None, for_model=True)
    rng = np.random.default_rng(random_state)
    advise(fitted)
    rows_per_step = batch_size * max(1, round(_ROWS_PER_STEP / batch_size))
    steps = _attacked_batches(model, fitted, rows_per_step, epochs, transport=True, rng=rng)
    return (
        (fitted.as_input(rows[batch], points[batch]), take_rows(y, rows[batch]))
        for rows, points in steps
        for batch in _slices(len(rows), batch_size)
    )


def _slices(length: int, size: int) -> list[slice]:
    return [slice(first, first + size) for first in range(0, length, size)]


def learns_by_batch(estimator: Any) -> bool:
    """Whether the learner, or the last step of a pipeline, can be trained with `partial_fit`."""
    learner = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    # scikit-learn refuses these two settings in partial_fit.
    balanced = getattr(learner, "class_weight", None) == "balanced"
    stops_early = getattr(learner, "early_stopping", False)
    return hasattr(learner, "partial_fit") and not (balanced or stops_early)


def fit_by_batch(
    estimator: Any,
    fitted: FittedBudget,
    weight: Floats | None,
    epochs: int | None,
    transport: bool,
    rng: np.random.Generator,
) -> Any:
    """Train a clone of the estimator on attacked batches. Return the best of its last states."""
    model = clone(estimator)
    pipeline = model if isinstance(model, Pipeline) else Pipeline([("learner", model)])
    learner = pipeline[-1]
    preprocessing = pipeline[:-1]
    counted = np.flatnonzero(fitted.data.weight > 0)
    if weight is not None:
        weight_parameter(learner)  # which refuses a learner that takes no weights
    if len(preprocessing):
        _fit_preprocessing(preprocessing, fitted, counted, rng)
        model.steps[:-1] = preprocessing.steps

    steps_per_epoch = math.ceil(len(counted) / _ROWS_PER_STEP)
    epochs = epochs or max(_EPOCHS, math.ceil(_MIN_STEPS / steps_per_epoch))
    classes = np.unique(fitted.data.labels)
    attacked = _attacked_batches(model, fitted, _ROWS_PER_STEP, epochs, transport, rng)
    recent: deque[tuple[Indices, Any]] = deque(maxlen=_JUDGED_STEPS)
    finalists = []
    with config_context(assume_finite=not fitted.data.has_missing.any()):
        for done, (rows, points) in enumerate(attacked, 1):
            given = fitted.as_input(rows, points)
            weighted = {} if weight is None else {"sample_weight": weight[rows]}
            features = preprocessing.transform(given) if len(preprocessing) else given
            learner.partial_fit(features, fitted.data.labels[rows], classes=classes, **weighted)
            recent.append((rows, points))
            is_out_of_time = done >= steps_per_epoch and not execution.current().seconds_left()
            steps_left = epochs * steps_per_epoch - done
            if is_out_of_time or steps_left < _FINALISTS:
                finalists.append(deepcopy(model))
            if is_out_of_time:
                break
        return _best_finalist(finalists, fitted, recent)


def _fit_preprocessing(
    preprocessing: Pipeline, fitted: FittedBudget, rows: Indices, rng: np.random.Generator
) -> None:
    """Fit the steps on these rows, and on a randomly moved copy of each.

    On the clean rows alone, a scaler would blow up the moves in a column that is nearly constant.
    """
    twice = np.tile(rows, 2)
    points = np.concatenate([fitted.points[rows], fitted.sampler.sample(rows, rng)])
    given = fitted.as_input(twice, points.astype(fitted.data.float_type))
    preprocessing.fit(given, fitted.data.labels[twice])


def _best_finalist(
    finalists: list[Any], fitted: FittedBudget, batches: Sequence[tuple[Indices, Any]]
) -> Any:
    """The model that gets the least weight wrong in these batches, clean or attacked.

    A model swings from step to step as it chases the attack, so the last need not be the best.
    """
    rows = np.concatenate([batch_rows for batch_rows, _ in batches])
    points = np.concatenate([batch_points for _, batch_points in batches])
    clean = fitted.points[rows].astype(fitted.data.float_type)

    def lost_weight(model: Any) -> float:
        target = Target(model, fitted)
        is_wrong = target.fooled(rows, points) | target.fooled(rows, clean)
        return float(fitted.data.weight[rows] @ is_wrong)

    return min(reversed(finalists), key=lost_weight)  # the latest wins a tie


def _attacked_batches(
    model: Any,
    fitted: FittedBudget,
    size: int,
    epochs: int,
    transport: bool,
    rng: np.random.Generator,
) -> Iterator[tuple[Indices, Any]]:
    """Yield each batch's rows, and their points under an attack on the model as it is then.

    The first epoch uses the starting points, which come from transport or are random.
    """
    everyone = np.arange(len(fitted.points))
    start = transported(fitted) if transport else fitted.sampler.sample(everyone, rng)
    attack = SubspaceGradientAttack(fitted, start, rng)
    target = None  # the model is not asked until it has learnt for one epoch
    for epoch in range(epochs):
        progress.report(f"epoch {epoch + 1} of {epochs}", epoch / epochs)
        if epoch == 1:
            target = Target(as_classifier(model, fitted), fitted)
        order = rng.permutation(everyone[fitted.data.weight > 0])
        for batch in _slices(len(order), size):
            rows = order[batch]
            points = start[rows] if target is None else attack.step(target, rows)
            yield rows, points.astype(fitted.data.float_type)
