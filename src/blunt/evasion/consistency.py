"""Checks a description against the user's own model, and so learns where its threshold is."""

import numpy as np
from scipy.special import expit

from blunt._types import Floats, Indices
from blunt.evasion.descriptions.base import ClassPairs, Solvable, Unrecognised
from blunt.evasion.worst import WorstSoFar

_RESPONSE_ROUNDING = 1e-6  # a float32 sigmoid is monotone only to about this


class ConsistencyCheck:
    """Every point so far on which the description and the outermost model were both asked.

    With two classes, the model's response must be a monotone function of the described score. So
    links, calibrators and thresholds need no description: the points bracket them.
    """

    def __init__(self, model: Solvable, worst: WorstSoFar) -> None:
        self._model, self._worst, self._target = model, worst, worst.target
        # The score of class 1 less that of class 0, its rounding, and the response.
        self._seen = np.zeros((3, 0))
        self._direction = 0  # 1 if the response rises with the score, -1 if it falls, 0 if unknown

    def check(self, rows: Indices, points: Floats) -> None:
        if not len(rows):
            return
        target, (raw, rounding) = self._target, self._model.raw(rows, points)
        if not (np.abs(self._model.own_raw(rows, points) - raw).max(axis=1) <= rounding).all():
            raise _differs("its scores")
        if target.classes > 2:
            said = target.predictions(rows, points)
            if (raw[np.arange(len(rows)), said] < raw.max(axis=1) - rounding).any():
                raise _differs("its labels")
            return
        if self._worst.labels_only:
            response = target.predictions(rows, points).astype(np.float64)
        else:
            response = target.margins(rows, points) * (2 * target.truth[rows] - 1)
        self._seen = np.hstack([self._seen, [raw[:, 1] - raw[:, 0], rounding, response]])
        rises, falls = (self._is_monotone(sign) for sign in (1, -1))
        if not (rises or falls):
            raise _differs("its predictions")
        self._direction = int(rises) - int(falls)

    def duels(self, rows: Indices) -> ClassPairs:
        """The problems whose solutions include each row's worst case."""
        target, labels_only = self._target, self._worst.labels_only
        truth, ties = target.truth[rows], labels_only or target.response == "rank"
        if target.classes > 2:
            place, rival = np.nonzero(truth[:, None] != np.arange(target.classes))
            own = truth[place]
        else:
            towards = [self._direction] if self._direction else [1, -1]
            place = np.tile(np.arange(len(rows)), len(towards))
            own = np.concatenate([truth if sign > 0 else 1 - truth for sign in towards])
            rival = 1 - own
        harmless, enough = np.full(len(own), -np.inf), np.full(len(own), np.inf)
        if labels_only and target.classes > 2:
            harmless[:], enough[:] = 0, 1e-9
        elif labels_only:
            score, rounding, said = self._seen
            for label, side in np.ndindex(2, 2):
                gain, these = score * (1 - 2 * side), (truth[place] == label) & (own == side)
                if self._direction or (said == label).all():
                    harmless[these] = (gain - rounding)[said == label].max(initial=-np.inf)
                    wrong = (gain + rounding)[said != label]
                    enough[these] = np.nextafter(wrong.min(initial=np.inf), np.inf)
        return ClassPairs(rows[place], own, rival, harmless, enough, ties)

    def least_margins(self, duels: ClassPairs, bound: Floats) -> Floats:
        """For each duel of two classes, the margin at a point that gains more than its bound."""
        score, rounding, response = self._seen
        margins, truth = np.empty(len(bound)), self._target.truth[duels.rows]
        for side in (0, 1):
            gain, these = score * (1 - 2 * side) - rounding, duels.own == side
            order = np.argsort(gain)
            beyond = np.append(response[order], np.nan)[np.searchsorted(gain[order], bound[these])]
            margins[these] = beyond * (2 * truth[these] - 1)
        return np.where(np.isnan(margins), -np.inf, margins)

    def _is_monotone(self, sign: int) -> bool:
        score, rounding, response = self._seen
        response = sign * comparable(response, self._target.response)
        order = np.argsort(score + rounding)
        highest = np.append(-np.inf, np.maximum.accumulate(response[order]))
        surely_below = np.searchsorted((score + rounding)[order], score - rounding)
        slack = _RESPONSE_ROUNDING * np.maximum(np.abs(response), 1)
        return bool((highest[surely_below] <= response + slack).all())


def comparable(margins: Floats, response: str) -> Floats:
    """In a form whose rounding is even. Near 0 and 1, log-odds magnify that of a probability."""
    return np.asarray(expit(margins)) if response == "probability" else margins


def _differs(what: str) -> Unrecognised:
    return Unrecognised(f"the model, as it was read, does not give {what} on some moved rows")
