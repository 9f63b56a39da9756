"""Notices when a model's classes were matched to the labels in the wrong order."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score

from blunt._messages import message
from blunt._names import positions_among
from blunt._types import Floats, Indices
from blunt.evasion.operating_point import CLASSES_OPTION
from blunt.evasion.target import Target

_ROWS_PER_CLASS = 200
_FAR_BELOW = 0.15  # how much worse than chance, or than another order, the model must do
_STANDARD_ERRORS = 3
# With one class there is no chance level, and a true recall may be low.
_FEWEST_ROWS = 20
_LOWEST_RECALL = 0.25


def reversal_cautions(target: Target, names: list[Any]) -> list[str]:
    """A list of one caution if the model's classes look reversed, and otherwise an empty list.

    `names` has the labels that the model's classes are taken to have.
    """
    if any(isinstance(own, str) for own in np.asarray(target.model.classes_).tolist()):
        return []  # the model names its classes itself
    data = target.budget.data
    samples = [_even_sample(data.codes == code) for code in range(len(data.classes))]
    rows = np.concatenate(samples)
    scores = target.scores(rows, data.points[rows])
    truth = target.truth[rows]
    if len(data.classes) == 1:
        is_assumed = None in positions_among(data.classes, names)
        is_reversed = is_assumed and _misses_most(scores, truth)
    elif target.n_classes == 2:
        is_reversed = _ranks_backwards(scores, truth)
    else:
        is_reversed = _fits_another_order(scores, truth)
    if not is_reversed:
        return []
    said = "With no attack the model does far worse than chance, so its classes look reversed. "
    said += "Give their labels, in the model's own order, with "
    return [message(said, CLASSES_OPTION, ".")]


def _even_sample(is_member: Any) -> Indices:
    """At most `_ROWS_PER_CLASS` of the marked rows, evenly spaced."""
    members = np.flatnonzero(is_member)
    return members[:: len(members) // _ROWS_PER_CLASS + 1]


def _misses_most(scores: Floats, truth: Indices) -> bool:
    recall = np.mean(scores.argmax(axis=1) == truth)
    return bool(len(truth) >= _FEWEST_ROWS and recall < _LOWEST_RECALL)


def _ranks_backwards(scores: Floats, truth: Indices) -> bool:
    """Whether the ROC AUC is clearly below one half. No threshold can affect that.

    The standard error is that of the Mann-Whitney statistic.
    """
    auc = roc_auc_score(truth, scores[:, 1] - scores[:, 0])
    error = np.sqrt((len(truth) + 1) / (12 * np.bincount(truth).prod()))
    return bool(0.5 - auc > max(_FAR_BELOW, _STANDARD_ERRORS * error))


def _fits_another_order(scores: Floats, truth: Indices) -> bool:
    """Whether some other order of the classes would make the model clearly more accurate."""
    n_classes = scores.shape[1]
    confusion = np.zeros((n_classes, n_classes))
    np.add.at(confusion, (truth, scores.argmax(axis=1)), 1 / len(truth))
    best = confusion[linear_sum_assignment(confusion, maximize=True)].sum()
    # Some order does better by luck, and the more so with many classes.
    luck = _STANDARD_ERRORS * np.sqrt(np.log(n_classes) / len(truth))
    return bool(best - np.trace(confusion) > max(2 * _FAR_BELOW, luck))
