"""Puts a model at the threshold that the user gave, or at the one that keeps to `max_fpr`."""

import numpy as np

from blunt._messages import message, option
from blunt.evasion.operating_point import threshold_for
from blunt.evasion.target import Target
from blunt.evasion.wrapped import Wrapped


def at_threshold(
    target: Target, order: list[int], positive: int, threshold: float | None, max_fpr: float | None
) -> Target:
    """The target with its model cut at a threshold. Give either `threshold` or `max_fpr`."""
    budget = target.budget
    model = Wrapped(target.model, threshold=threshold, positive=positive)
    has_probabilities = hasattr(model, "predict_proba")
    if not has_probabilities and not hasattr(model, "decision_function"):
        raise ValueError("the model gives only labels, so it takes no threshold; leave that out")
    if max_fpr is None:
        if has_probabilities and not 0 <= (threshold or 0) <= 1:
            raise ValueError(f"the threshold is a probability, so from 0 to 1; got {threshold!r}")
        return Target(model, budget, "label", order)

    is_negative = target.truth != positive
    if not is_negative.any():
        said = " needs negative rows; give some, or a threshold"
        raise ValueError(message(option("max_fpr"), said))
    # One pass over the rows gives both the threshold and the labels at it.
    inputs = target.inputs(np.arange(len(budget.points)), budget.points)
    scores = np.concatenate([model.positive_score(X) for X in inputs])
    model.threshold = threshold_for(max_fpr, scores[is_negative], budget.data.weight[is_negative])
    predictions = np.where(scores >= model.threshold, positive, 1 - positive)
    return Target(model, budget, "label", order, clean_predictions=predictions)
