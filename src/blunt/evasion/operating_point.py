"""Which of a model's classes each label means, which is positive, and the threshold for it."""

from typing import Any

import numpy as np

from blunt._messages import message, option, warn
from blunt._names import listing, positions_among
from blunt._types import Floats


def class_order(
    known: list[Any], labels: list[Any], pos_label: Any = None, *, unnamed: bool = False
) -> list[int]:
    """Each label's position among the model's classes, which are 0, 1, ... if `unnamed`."""
    found = positions_among(labels, known)
    if None not in found and len(set(found)) == len(found):
        return [place for place in found if place is not None]
    if len(known) == 2 and pos_label is not None and len(labels) <= 2:
        (named,), (given,) = (
            positions_among([pos_label], known),
            positions_among([pos_label], labels),
        )
        if (named is not None or known == [0, 1]) and (given is not None or len(labels) == 1):
            positive = 1 if named is None or unnamed else named
            return [positive if k == given else 1 - positive for k in range(len(labels))]
    if unnamed and len(labels) == len(known) > 2:
        warn(
            f"The model's classes have no names, so they are taken to be {listing(labels)}, in "
            "order."
        )
        return list(range(len(known)))
    label = labels[found.index(None)] if None in found else labels[-1]
    said = f"the rows have the label {label!r}, but the model's classes are {listing(known)}; "
    if known == [0, 1] and len(labels) <= 2:
        raise ValueError(message(said, "say which label is its class 1 with ", option("pos_label")))
    raise ValueError(said + "give the labels that the model was fitted on")


def positive_class(
    known: list[Any], labels: list[Any], order: list[int], pos_label: Any
) -> int | None:
    """Its position among the model's classes. By default it is the class 1, if there is one."""
    if len(known) != 2:
        if pos_label is not None:
            raise ValueError(
                message(
                    option("pos_label"),
                    f" needs a model of two classes, not {len(known)}; leave it out",
                )
            )
        return None
    if pos_label is None:
        return positions_among([1], known)[0]
    (named,), (given,) = positions_among([pos_label], known), positions_among([pos_label], labels)
    if given is None and named is None and (len(labels) > 1 or known != [0, 1]):
        said = f" is {pos_label!r}, but the labels are {listing(labels)}; give one of them"
        raise ValueError(message(option("pos_label"), said))
    return order[given] if given is not None else 1 - order[0] if named is None else named


def required(positive: int | None, known: list[Any], purpose: str) -> int:
    if len(known) != 2:
        raise ValueError(message(purpose, f" needs a model of two classes, not {len(known)}"))
    if positive is None:
        said = f" needs a positive class; name one of {listing(known)} with "
        raise ValueError(message(purpose, said, option("pos_label")))
    return positive


def threshold_for(max_fpr: float, negative_scores: Floats, weight: Floats) -> float:
    """The lowest at which at most this share of the negatives score as much."""
    order = np.argsort(-negative_scores, kind="stable")
    flagged = np.cumsum(weight[order]) / weight.sum()
    # 1% of 300 rows is three of them, whichever way the shares round.
    first_kept = np.searchsorted(flagged, max_fpr * (1 + 1e-12), side="right")
    return float(np.nextafter(negative_scores[order[min(int(first_kept), len(order) - 1)]], np.inf))
