"""Robust training for a learner that learns a batch at a time: each batch is attacked afresh."""

from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from blunt import _progress
from blunt._checks import count
from blunt._types import Floats, Indices
from blunt.evasion.adapter import as_classifier
from blunt.evasion.attacks.subspace import Pursuit
from blunt.evasion.room import Room
from blunt.evasion.target import Target
from blunt.geometry.budget import Budget
from blunt.learning.openings import transported
from blunt.learning.stages import weight_parameter
from blunt.tables.advice import advise
from blunt.tables.restore import take_rows

_ROWS_A_RENEWAL = 400
_EPOCHS, _FEWEST_RENEWALS = 30, 300
_FINALISTS, _JUDGED_RENEWALS = 12, 10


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
    """
    count("batch_size", batch_size), count("epochs", epochs)
    room, rng = Room(X, y, None, budget, least_classes=2), np.random.default_rng(random_state)
    advise(room.data, room.ball)
    size = batch_size * max(1, round(_ROWS_A_RENEWAL / batch_size))
    return (
        (room.as_input(rows[part], points[part], indexed=True), take_rows(y, rows[part]))
        for rows, points in _renewals(model, room, size, epochs, True, rng)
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
    room: Room,
    weight: Floats | None,
    epochs: int | None,
    transport: bool,
    rng: np.random.Generator,
) -> Any:
    model = clone(estimator)
    pipeline = model if isinstance(model, Pipeline) else Pipeline([("learner", model)])
    learner, steps = pipeline[-1], pipeline[:-1]
    counted = np.flatnonzero(room.data.weight > 0)
    if weight is not None:
        weight_parameter(learner)
    if len(steps):
        # With moved rows too, or a scaler would blow up a column that is nearly constant.
        twice = np.tile(counted, 2)
        points = np.concatenate([room.points[counted], room.sample(counted, rng)])
        steps.fit(room.as_input(twice, points.astype(room.dtype)), room.labels[twice])
        model.steps[:-1] = steps.steps
    an_epoch = -(-len(counted) // _ROWS_A_RENEWAL)
    epochs = epochs or max(_EPOCHS, -(-_FEWEST_RENEWALS // an_epoch))
    classes = np.unique(room.labels)
    renewals = _renewals(model, room, _ROWS_A_RENEWAL, epochs, transport, rng)
    recent: deque[tuple[Indices, Any]] = deque(maxlen=_JUDGED_RENEWALS)
    finalists = []
    with config_context(assume_finite=not room.holed.any()):
        for done, (rows, points) in enumerate(renewals, 1):
            given = room.as_input(rows, points)
            weighted = {} if weight is None else {"sample_weight": weight[rows]}
            features = steps.transform(given) if len(steps) else given
            learner.partial_fit(features, room.labels[rows], classes=classes, **weighted)
            recent.append((rows, points))
            if epochs * an_epoch - done < _FINALISTS:
                finalists.append(deepcopy(model))
        # A model swings from step to step as it chases the attack, so the last need not be best.
        rows, points = map(np.concatenate, zip(*recent, strict=True))
        clean, lost = room.points[rows].astype(room.dtype), []
        for target in (Target(finalist, room) for finalist in finalists):
            wrong = target.fooled(rows, points) | target.fooled(rows, clean)
            lost.append(room.data.weight[rows] @ wrong)
    return finalists[::-1][int(np.argmin(lost[::-1]))]


def _renewals(
    model: Any, room: Room, size: int, epochs: int, transport: bool, rng: np.random.Generator
) -> Iterator[tuple[Indices, Any]]:
    everyone = np.arange(len(room.points))
    start = transported(room) if transport else room.sample(everyone, rng)
    pursuit, target = Pursuit(room, start, rng), None
    for epoch in range(epochs):
        _progress.report(f"epoch {epoch + 1} of {epochs}", epoch / epochs)
        if epoch == 1:
            target = Target(as_classifier(model, room), room)
        order = rng.permutation(everyone[room.data.weight > 0])
        for rows in (order[first : first + size] for first in range(0, len(order), size)):
            points = start[rows] if target is None else pursuit.renew(target, rows)
            yield rows, points.astype(room.dtype)
