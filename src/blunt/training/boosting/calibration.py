"""A slope and offsets that turn scores into log-odds on clean rows (Platt 1999)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from blunt._types import Floats, Indices
from blunt.training.boosting.scores import margins_of

# Offsets move the boundary, which was trained for the attack. They may cost this share of the
# certified rows, as docs/robustness.md states.
_MAX_CERTIFIED_LOSS = 0.0025
_SHIFT_SHARES = (1.0, 0.75, 0.5, 0.25, 0.0)  # of the best shift, tried from the largest down
_SLOPE_LIMITS = (0.1, 30.0)
_NO_LIMITS = (-np.inf, np.inf)

Limits = tuple[float, float]


class Sample(NamedTuple):
    """Some rows' clean scores, with their classes and weights."""

    scores: Floats  # clean: (rows, 1) with two classes, and otherwise (rows, classes)
    codes: Indices
    weight: Floats


def calibration(held_out: Sample, everyone: Sample, worst: Floats) -> tuple[float, Floats]:
    """The slope and the offsets that calibrate the scores, at a small loss of certified rows.

    The held-out rows set the slope. They are too few to place the boundary, so `everyone` sets the
    offsets. `worst` has the worst-case scores of `everyone`.
    """
    slope, _ = _fitted(held_out, slopes=_SLOPE_LIMITS, offsets=_NO_LIMITS)
    _, offsets = _fitted(everyone, slopes=(slope, slope), offsets=_NO_LIMITS)
    best_shift = offsets / slope

    def certified_with(share: float) -> float:
        margins = margins_of(worst + share * best_shift, everyone.codes)
        return float(np.average(margins > 0, weights=everyone.weight))

    certified = np.array([certified_with(share) for share in _SHIFT_SHARES])
    unshifted = certified[-1]
    is_affordable = certified >= unshifted - _MAX_CERTIFIED_LOSS
    shift = best_shift * _SHIFT_SHARES[np.argmax(is_affordable)]
    if not np.array_equal(shift, best_shift):
        shifted = held_out._replace(scores=held_out.scores + shift)
        slope, _ = _fitted(shifted, slopes=_SLOPE_LIMITS, offsets=(0, 0))
    return slope, slope * shift


def plain_calibration(held_out: Sample) -> tuple[float, Floats]:
    """The slope and the offsets with the least log loss on the held-out rows.

    This is for a model whose threshold is set afterwards, so that no offset can harm it.
    """
    return _fitted(held_out, slopes=_SLOPE_LIMITS, offsets=_NO_LIMITS)


def _fitted(sample: Sample, slopes: Limits, offsets: Limits) -> tuple[float, Floats]:
    """The slope and the offsets, within these limits, that give the least log loss."""
    scores = sample.scores
    codes = sample.codes
    weight = sample.weight / sample.weight.sum()
    n_scores = scores.shape[1]
    n_classes = max(n_scores, 2)  # two classes share one score
    # Targets just short of 1 keep the slope finite when the rows are separable.
    class_sizes = np.bincount(codes, minlength=n_classes)
    smoothing = 1 / (class_sizes[codes, None] + 2)
    is_own = codes[:, None] == np.arange(n_classes)
    targets = np.where(is_own, 1 - smoothing, smoothing / (n_classes - 1))

    def loss(parameters: Floats) -> tuple[float, Floats]:
        """The log loss and its gradient, at a slope followed by the offsets."""
        logits = parameters[0] * scores + parameters[1:]
        logits = np.pad(logits, ((0, 0), (n_classes - n_scores, 0)))  # class 0 of two scores 0
        log_probabilities = log_softmax(logits, axis=1)
        errors = (np.exp(log_probabilities) - targets) * weight[:, None]
        errors = errors[:, -n_scores:]
        gradient = np.append((errors * scores).sum(), errors.sum(axis=0))
        log_likelihoods = (targets * log_probabilities).sum(axis=1)
        return -float((weight * log_likelihoods).sum()), gradient

    start = np.append(np.clip(1.0, *slopes), np.zeros(n_scores))
    bounds = [slopes] + [offsets] * n_scores
    parameters = minimize(loss, start, jac=True, bounds=bounds).x
    return float(parameters[0]), parameters[1:]
