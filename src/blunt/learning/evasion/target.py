"""The model under attack, seen through its predictions."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from blunt._names import listing
from blunt._types import Flags, Floats, Indices
from blunt.learning.evasion.room import Room

CELLS_A_CALL = 2**21


class Target:
    """A row's margin is the score of its class, less the best score of another."""

    def __init__(self, model: Any, room: Room) -> None:
        self.model, self.room = model, room
        known = np.asarray(model.classes_).tolist()
        if unknown := [label for label in room.data.classes if label not in known]:
            raise ValueError(
                f"y has the label {unknown[0]!r}, but the model's classes are {listing(known)}; "
                "give y the labels that the model was fitted on"
            )
        self.classes = len(known)
        self.truth: Indices = np.array([known.index(c) for c in room.data.classes])[room.data.codes]

    def scores(self, rows: Indices, points: Floats) -> Floats:
        """A column for each class."""
        return np.concatenate([self._scores(given) for given in self._inputs(rows, points)])

    def margins(self, rows: Indices, points: Floats) -> Floats:
        scores, own = self.scores(rows, points), (np.arange(len(rows)), self.truth[rows])
        if self.classes == 2:
            return np.asarray((scores[:, 1] - scores[:, 0]) * (2 * own[1] - 1))
        mine, scores[own] = scores[own], -np.inf
        return np.asarray(mine - scores.max(axis=1))

    def fooled(self, rows: Indices, points: Floats) -> Flags:
        """By `predict`, whose threshold need not be a margin of 0."""
        if not len(rows):
            return np.zeros(0, dtype=bool)
        said = [np.ravel(self.model.predict(given)) for given in self._inputs(rows, points)]
        return np.asarray(np.concatenate(said) != np.asarray(self.model.classes_)[self.truth[rows]])

    def _inputs(self, rows: Indices, points: Floats) -> Any:
        step = CELLS_A_CALL // points.shape[1] + 1
        for start in range(0, len(rows), step):
            yield self.room.as_input(rows[start : start + step], points[start : start + step])

    def _scores(self, X: Any) -> Floats:
        model = self.model
        # One score for each pair of classes is no use here.
        pairwise = self.classes > 2 and getattr(model, "decision_function_shape", "") == "ovo"
        if hasattr(model, "decision_function") and not pairwise:
            scores = by_class(model.decision_function(X))
        elif hasattr(model, "predict_proba"):
            scores = np.log(np.asarray(model.predict_proba(X), dtype=np.float64) + 1e-300)
        else:
            scores = 1.0 * (np.ravel(model.predict(X))[:, None] == np.asarray(model.classes_))
        if np.isnan(scores).any():
            raise ValueError(
                "the model returned NaN for a row within the budget; give the budget bounds that "
                "keep the rows where the model is defined"
            )
        return np.clip(scores, -1e300, 1e300)


def by_class(scores: Any) -> Floats:
    """A single score speaks for the second of two classes."""
    table = np.array(scores, dtype=np.float64).reshape(len(scores), -1)
    return np.hstack([np.zeros_like(table), table]) if table.shape[1] == 1 else table


class Logits(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A function from rows to logits, as a classifier of the classes 0, 1, ..."""

    def __init__(self, function: Callable[[Any], Any], classes_: Indices) -> None:
        self.function, self.classes_ = function, classes_

    def decision_function(self, X: Any) -> Floats:
        scores = by_class(self.function(X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> Floats:
        return np.asarray(softmax(by_class(self.function(X)), axis=1))

    def predict(self, X: Any) -> Indices:
        return np.asarray(by_class(self.function(X)).argmax(axis=1))


def is_torch_module(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def as_classifier(model: Any, room: Room) -> Any:
    if hasattr(model, "predict") and hasattr(model, "classes_"):
        return model
    if isinstance(model, type) or not callable(model):
        raise ValueError(
            f"the {type(model).__name__} has no predict or no classes_; fit it first, or pass a "
            "function from rows to one logit for each class"
        )
    function = model
    if is_torch_module(model):
        from blunt.learning.evasion.networks import torch_logits

        function = partial(torch_logits, model)
    first = np.zeros(1, dtype=np.int64)
    width = by_class(function(room.as_input(first, room.points[first]))).shape[1]
    return Logits(function, np.arange(width))
