"""Which of a model's classes each label means, which is positive, and the threshold for it."""

from typing import Any

import numpy as np

from blunt._messages import Message, message, option, warn
from blunt._names import listing, positions_among
from blunt._types import Floats
from blunt.budgets.budget import Budget
from blunt.budgets.positive import only_mover

CLASSES_OPTION = Message("load_model(path, classes=[...])")
CLASSES_OPTION.with_flags = "--model-classes"


def class_names(model: Any, classifier: Any) -> list[Any]:
    """The labels of the classifier's classes: those given to `load_model`, or else its own."""
    own: list[Any] = np.asarray(classifier.classes_).tolist()
    given = getattr(model, "blunt_class_names", None)
    if given is None:
        return own
    if len(given) != len(own):
        said = f" names {len(given)} classes, but the model has {len(own)}; name each of them"
        raise ValueError(message(CLASSES_OPTION, said))
    is_named = any(isinstance(label, str) for label in own)
    if is_named and positions_among(given, own) != list(range(len(own))):
        said = f"the model names its classes itself, as {listing(own)}; leave out "
        raise ValueError(message(said, CLASSES_OPTION))
    return list(given)


def class_order(
    known: list[Any], labels: list[Any], pos_label: Any = None, *, unnamed: bool = False
) -> list[int]:
    """The position of each of the rows' labels among the model's classes.

    Args:
        known: The labels of the model's classes.
        labels: The distinct labels of the rows.
        pos_label: The user's positive label. If the two lists differ, it can match two classes.
        unnamed: Whether `known` is only 0, 1, ... because the model has no names for its classes.
    """
    positions = positions_among(labels, known)
    if None not in positions and len(set(positions)) == len(positions):
        return [place for place in positions if place is not None]
    is_binary = len(known) == 2 and len(labels) <= 2
    if is_binary and pos_label is not None:
        in_model = _position(pos_label, known)
        in_rows = _position(pos_label, labels)
        fits_model = in_model is not None or known == [0, 1]
        fits_rows = in_rows is not None or len(labels) == 1
        if fits_model and fits_rows:
            positive = 1 if in_model is None or unnamed else in_model
            return [positive if k == in_rows else 1 - positive for k in range(len(labels))]
    if unnamed and len(labels) == len(known) > 2:
        said = f"The model's classes have no names, so they are taken to be {listing(labels)}, in "
        warn(message(said, "order. If they are not, name them with ", CLASSES_OPTION, "."))
        return list(range(len(known)))
    unmatched = labels[positions.index(None)] if None in positions else labels[-1]
    raise _unmatched_label(unmatched, known, is_binary)


def _unmatched_label(label: Any, known: list[Any], is_binary: bool) -> ValueError:
    """The error for a label that matches none of the model's classes, with what to do about it."""
    problem = f"the rows have the label {label!r}, but the model's classes are {listing(known)}; "
    if known == [0, 1] and is_binary:
        remedy = message("say which label is its class 1 with ", option("pos_label"), ", or name")
    elif not any(isinstance(own, str) for own in known):
        remedy = message("give the labels that the model was fitted on, or name")
    else:
        return ValueError(problem + "give the labels that the model was fitted on")
    return ValueError(message(problem, remedy, " its classes with ", CLASSES_OPTION))


def positive_of(
    known: list[Any],
    labels: list[Any],
    order: list[int],
    pos_label: Any,
    budget: Budget,
    own: int | None,
) -> int | None:
    """The position of the positive class among the model's, by the rule of `budgets.positive`.

    Without `pos_label`, it is the first of these that exists: the position `own`, which the model
    has stored; the model's class 1; the only class that moves. Otherwise it is None, because the
    order in which labels sort never decides it.
    """
    if len(known) != 2:
        if pos_label is not None:
            said = f" needs a model of two classes, not {len(known)}; leave it out"
            raise ValueError(message(option("pos_label"), said))
        return None
    if pos_label is None:
        mover = only_mover(labels, budget)
        candidates = (own, _position(1, known), None if mover is None else order[mover])
        return next((place for place in candidates if place is not None), None)
    in_rows = _position(pos_label, labels)
    if in_rows is not None:
        return order[in_rows]
    in_model = _position(pos_label, known)
    if in_model is not None:
        return in_model
    if len(labels) == 1 and known == [0, 1]:  # the rows are all negative
        return 1 - order[0]
    said = f" is {pos_label!r}, but the labels are {listing(labels)}; give one of them"
    raise ValueError(message(option("pos_label"), said))


def _position(label: Any, among: list[Any]) -> int | None:
    return positions_among([label], among)[0]


def required(positive: int | None, known: list[Any], purpose: str) -> int:
    """The positive class's position. If there is none, raise that `purpose` needs one."""
    if len(known) != 2:
        raise ValueError(message(purpose, f" needs a model of two classes, not {len(known)}"))
    if positive is None:
        said = f" needs a positive class; name one of {listing(known)} with "
        raise ValueError(message(purpose, said, option("pos_label")))
    return positive


def threshold_for(max_fpr: float, negative_scores: Floats, weight: Floats) -> float:
    """The lowest threshold that at most the share `max_fpr` of the negatives' weight reaches."""
    order = np.argsort(-negative_scores, kind="stable")
    flagged = np.cumsum(weight[order]) / weight.sum()
    # 1% of 300 rows is three of them, whichever way the shares round.
    first_unflagged = np.searchsorted(flagged, max_fpr * (1 + 1e-12), side="right")
    highest_unflagged = negative_scores[order[min(int(first_unflagged), len(order) - 1)]]
    return float(np.nextafter(highest_unflagged, np.inf))
