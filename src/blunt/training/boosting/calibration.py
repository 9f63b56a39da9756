"""A slope and offsets that turn scores into log-odds on clean rows (Platt 1999)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from blunt._types import Floats, Indices
from blunt.training.boosting.scores import margins_of

# Offsets move the boundary, which was trained for the attack. They may cost this share of the
# certified rows, as docs/robustness.md states.
_AFFORDABLE = 0.0025
_SHARES = (1.0, 0.75, 0.5, 0.25, 0.0)
_SLOPES = (0.1, 30.0)
_ANY = (-np.inf, np.inf)

Limits = tuple[float, float]


class Sample(NamedTuple):
    scores: Floats  # clean: (rows, 1) with two classes, and otherwise (rows, classes)
    codes: Indices
    weight: Floats


def calibration(held_out: Sample, everyone: Sample, worst: Floats) -> tuple[float, Floats]:
    """Held-out rows set the slope. They are too few to place the boundary, so all rows do."""
    slope = _fitted(held_out, _SLOPES, _ANY)[0]
    wanted = _fitted(everyone, (slope, slope), _ANY)[1] / slope
    certified = [
        np.average(margins_of(worst + share * wanted, everyone.codes) > 0, weights=everyone.weight)
        for share in _SHARES
    ]
    shift = wanted * _SHARES[np.argmax(certified >= certified[-1] - _AFFORDABLE)]
    if not np.array_equal(shift, wanted):
        slope = _fitted(held_out._replace(scores=held_out.scores + shift), _SLOPES, (0, 0))[0]
    return slope, slope * shift


def plain_calibration(held_out: Sample) -> tuple[float, Floats]:
    """For a model with a threshold of its own, which no offset can harm."""
    return _fitted(held_out, _SLOPES, _ANY)


def _fitted(sample: Sample, slopes: Limits, offsets: Limits) -> tuple[float, Floats]:
    """The slope and the offsets, within these limits, that give the least log loss."""
    scores = sample.scores
    codes = sample.codes
    weight = sample.weight / sample.weight.sum()
    width = scores.shape[1]
    classes = max(width, 2)  # two classes share one score
    # Targets just short of 1 keep the slope finite when the rows are separable.
    doubt = 1 / (np.bincount(codes, minlength=classes)[codes, None] + 2)
    targets = np.where(codes[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1))

    def loss(terms: Floats) -> tuple[float, Floats]:
        logits = np.pad(terms[0] * scores + terms[1:], ((0, 0), (classes - width, 0)))
        logs = log_softmax(logits, axis=1)
        errors = ((np.exp(logs) - targets) * weight[:, None])[:, -width:]
        gradient = np.append((errors * scores).sum(), errors.sum(axis=0))
        return -float((weight * (targets * logs).sum(axis=1)).sum()), gradient

    start = np.append(np.clip(1.0, *slopes), np.zeros(width))
    terms = minimize(loss, start, jac=True, bounds=[slopes, *[offsets] * width]).x
    return float(terms[0]), terms[1:]
