"""The exact attack on a linear model."""

from typing import Any

import numpy as np
from sklearn import linear_model, svm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from blunt._types import Floats
from blunt.learning.evasion.affine import Inside
from blunt.learning.evasion.target import CELLS_A_CALL
from blunt.learning.evasion.worst import WorstSoFar

_LINEAR = (
    linear_model.LogisticRegression,
    linear_model.LogisticRegressionCV,
    linear_model.Perceptron,
    linear_model.RidgeClassifier,
    linear_model.RidgeClassifierCV,
    linear_model.SGDClassifier,
    LinearDiscriminantAnalysis,
    svm.LinearSVC,
)
_SURE = 50.0  # a margin at which a probability rounds to 0


def is_linear(learner: Any) -> bool:
    if type(learner) in (svm.SVC, svm.NuSVC):  # with more classes they vote
        return bool(learner.kernel == "linear" and len(learner.classes_) == 2)
    return type(learner) in _LINEAR


def attack_linear(worst: WorstSoFar, inside: Inside) -> bool:
    """Move each row as far as it can go towards each other class. Returns whether that is exact."""
    target, room = worst.target, worst.target.room
    coef = inside.learner.coef_
    coef = np.atleast_2d(coef.toarray() if hasattr(coef, "toarray") else coef)
    weights: Floats = (inside.slopes @ coef.T.astype(np.float64)).T
    if len(weights) == 1:
        weights = np.vstack([np.zeros_like(weights), weights])
    step = CELLS_A_CALL // weights.shape[1] + 1
    for other in range(len(weights)):
        waiting = np.flatnonzero(worst.open & (target.truth != other))
        for rows in (waiting[start : start + step] for start in range(0, len(waiting), step)):
            direction = weights[other] - weights[target.truth[rows]]
            moved = room.furthest(rows, direction)
            if room.free.any():  # such a cell has no limit, so it goes on until the row is lost
                scores = target.scores(rows, moved)
                lead = scores[np.arange(len(rows)), target.truth[rows]] - scores[:, other]
                pull = direction * room.free
                squares = np.einsum("ij,ij->i", pull, pull)
                needed = np.maximum(lead + _SURE, 0) / np.where(squares > 0, squares, np.inf)
                moved += pull * needed[:, None]
            worst.offer(rows, moved)
    unbounded = room.free.any() and (not worst.labels_only or room.holed[room.free].any())
    return not (room.rounds_moves or unbounded)
