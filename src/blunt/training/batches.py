"""Robust training for a learner that learns a batch at a time: each batch is attacked afresh.

This is adversarial training (Madry et al. 2018), with an attack that needs no gradients.
"""

from collections import deque
from collections.abc import Iterator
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
_EPOCHS, _MIN_STEPS = 30, 300
_FINALISTS, _JUDGED_STEPS = 12, 10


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
        epochs: How many times each row comes.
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
    size = batch_size * max(1, round(_ROWS_PER_STEP / batch_size))
    return (
        (fitted.as_input(rows[part], points[part]), take_rows(y, rows[part]))
        for rows, points in _attacked_batches(model, fitted, size, epochs, True, rng)
        for part in (slice(first, first + batch_size) for first in range(0, len(rows), batch_size))
    )


def learns_by_batch(estimator: Any) -> bool:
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
    model = clone(estimator)
    pipeline = model if isinstance(model, Pipeline) else Pipeline([("learner", model)])
    learner, steps = pipeline[-1], pipeline[:-1]
    counted = np.flatnonzero(fitted.data.weight > 0)
    if weight is not None:
        weight_parameter(learner)
    if len(steps):
        # With moved rows too, or a scaler would blow up a column that is nearly constant.
        twice = np.tile(counted, 2)
        points = np.concatenate([fitted.points[counted], fitted.sampler.sample(counted, rng)])
        steps.fit(
            fitted.as_input(twice, points.astype(fitted.data.float_type)), fitted.data.labels[twice]
        )
        model.steps[:-1] = steps.steps
    an_epoch = -(-len(counted) // _ROWS_PER_STEP)
    epochs = epochs or max(_EPOCHS, -(-_MIN_STEPS // an_epoch))
    classes = np.unique(fitted.data.labels)
    attacked = _attacked_batches(model, fitted, _ROWS_PER_STEP, epochs, transport, rng)
    recent: deque[tuple[Indices, Any]] = deque(maxlen=_JUDGED_STEPS)
    finalists = []
    with config_context(assume_finite=not fitted.data.has_missing.any()):
        for done, (rows, points) in enumerate(attacked, 1):
            given = fitted.as_input(rows, points)
            weighted = {} if weight is None else {"sample_weight": weight[rows]}
            features = steps.transform(given) if len(steps) else given
            learner.partial_fit(features, fitted.data.labels[rows], classes=classes, **weighted)
            recent.append((rows, points))
            is_late = done >= an_epoch and not execution.current().seconds_left()
            if is_late or epochs * an_epoch - done < _FINALISTS:
                finalists.append(deepcopy(model))
            if is_late:
                break
        # A model swings from step to step as it chases the attack, so the last need not be best.
        rows, points = map(np.concatenate, zip(*recent, strict=True))
        clean, lost = fitted.points[rows].astype(fitted.data.float_type), []
        for target in (Target(finalist, fitted) for finalist in finalists):
            wrong = target.fooled(rows, points) | target.fooled(rows, clean)
            lost.append(fitted.data.weight[rows] @ wrong)
    return finalists[::-1][int(np.argmin(lost[::-1]))]


def _attacked_batches(
    model: Any,
    fitted: FittedBudget,
    size: int,
    epochs: int,
    transport: bool,
    rng: np.random.Generator,
) -> Iterator[tuple[Indices, Any]]:
    everyone = np.arange(len(fitted.points))
    start = transported(fitted) if transport else fitted.sampler.sample(everyone, rng)
    attack, target = SubspaceGradientAttack(fitted, start, rng), None
    for epoch in range(epochs):
        progress.report(f"epoch {epoch + 1} of {epochs}", epoch / epochs)
        if epoch == 1:
            target = Target(as_classifier(model, fitted), fitted)
        order = rng.permutation(everyone[fitted.data.weight > 0])
        for rows in (order[first : first + size] for first in range(0, len(order), size)):
            points = start[rows] if target is None else attack.step(target, rows)
            yield rows, points.astype(fitted.data.float_type)
