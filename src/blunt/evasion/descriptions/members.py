"""Takes apart a classifier whose probability is an average of those of several members."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from blunt._names import class_name, positions_among
from blunt._types import Floats
from blunt.evasion.descriptions.wrappers import THRESHOLDS, chain, own_threshold
from blunt.evasion.wrapped import Wrapped


@dataclass(frozen=True, kw_only=True)
class Average:
    """A classifier of two classes, whose probability is a weighted average of its members'.

    Attributes:
        members: Classifiers that take the same rows as the whole, and have its order of classes.
        weights: The members' shares, which add up to 1.
        needed: For each class, the probability above which it is predicted.
    """

    members: list[Any]
    weights: Floats
    needed: Floats


def average_in(model: Any) -> Average | None:
    """The model as an `Average`, or None if it is not one.

    Soft voting is an average, and so is a calibrator of several models. Both need two classes.
    """
    steps: list[Any] = []
    needed = None
    while True:
        *before, model = chain(model)
        steps += before
        is_wrapped = class_name(model) == "blunt.Wrapped"
        if not is_wrapped and class_name(model) not in THRESHOLDS:
            break
        if needed is None:  # the outermost threshold decides
            needed = _needed(model)
        if is_wrapped:
            if model.columns is not None:
                steps.append(model.columns)
            model = model.model
        else:
            model = getattr(model, "estimator_", model.estimator)
    members, weights = _members(model)
    if not members or len(model.classes_) != 2:
        return None
    for step in reversed(steps):
        members = [Wrapped(member, step) for member in members]
    return Average(
        members=members,
        weights=np.divide(weights, sum(weights)),
        needed=np.full(2, 0.5) if needed is None else needed,
    )


def _needed(wrapper: Any) -> Floats | None:
    """The probability that each class needs under this wrapper's threshold. None if it has none."""
    if class_name(wrapper) == "blunt.Wrapped":
        threshold = wrapper.threshold
        positive = wrapper.positive
    else:
        threshold = own_threshold(wrapper)
        is_tuned = hasattr(wrapper, "best_threshold_")
        label = wrapper._curve_scorer._get_pos_label() if is_tuned else wrapper.pos_label
        positive = 1 if label is None else positions_among([label], wrapper.classes_.tolist())[0]
        if threshold is None:
            threshold = 0.5
    if threshold is None:
        return None
    if positive == 1:
        return np.array([1 - threshold, threshold])
    return np.array([threshold, 1 - threshold])


def _members(learner: Any) -> tuple[list[Any], list[float]]:
    """The learner's members and their weights. Both lists are empty if it is not an average."""
    name = class_name(learner)
    if name == "sklearn.VotingClassifier" and learner.voting == "soft":
        weights = learner._weights_not_none or [1.0] * len(learner.estimators_)
        if min(weights) >= 0:
            return list(learner.estimators_), list(weights)
    if name == "sklearn.CalibratedClassifierCV" and len(learner.calibrated_classifiers_) > 1:
        members = [copy.copy(learner) for _ in learner.calibrated_classifiers_]
        for member, calibrated in zip(members, learner.calibrated_classifiers_, strict=True):
            member.calibrated_classifiers_ = [calibrated]
        return members, [1.0] * len(members)
    return [], []
