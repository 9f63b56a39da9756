"""Training for the recall of one class, at a limit on the rate of false positives."""

from typing import NamedTuple

import numpy as np

from blunt._types import Floats, Indices
from blunt.evasion.operating_point import threshold_for

# On the usual ROC curve, recall rises by about this much when the rate grows by a factor of e.
# So near a rate r, false positives and recall trade at this number divided by r.
_RECALL_PER_LOG_RATE = 0.08
# Recall is averaged over these multiples of the rate, since one threshold rests on few rows.
_NEARBY_RATES = np.geomspace(0.5, 2, 9)
_GAP = 1e-9  # kept above the highest probability, if no row is flagged


class OperatingPoint(NamedTuple):
    """The highest rate of false positives that is allowed, and the positive class."""

    max_fpr: float
    positive: int  # 0 or 1

    def weights(self, codes: Indices, weight: Floats) -> Floats:
        """Row weights under which the trained boundary has a rate near to `max_fpr`.

        The lighter class has a mean weight of 1, so that the penalties on leaves keep their scale.
        """
        sizes = np.bincount(codes)
        n_negatives = sizes[1 - self.positive]
        rate = max(self.max_fpr, 1 / n_negatives)  # the rows can show no lower rate
        class_totals = np.full(2, _RECALL_PER_LOG_RATE / rate)
        class_totals[self.positive] = 1.0
        class_totals /= (class_totals / sizes).min()
        factors = class_totals / np.bincount(codes, weight)
        return np.asarray(weight * factors[codes])

    def recall(self, log_odds: Floats, codes: Indices, weight: Floats) -> float:
        """The mean recall at rates near to `max_fpr`, from the log-odds of class 1."""
        scores = log_odds if self.positive == 1 else -log_odds
        is_positive = codes == self.positive
        negatives = np.flatnonzero(~is_positive)
        order = negatives[np.argsort(-scores[negatives])]
        rates = np.cumsum(weight[order]) / weight[order].sum()
        first_unflagged = np.searchsorted(rates, self.max_fpr * _NEARBY_RATES, side="right")
        highest_unflagged = scores[order[np.minimum(first_unflagged, len(order) - 1)]]
        is_caught = scores[is_positive, None] > highest_unflagged
        return float(np.average(is_caught.mean(axis=1), weights=weight[is_positive]))

    def threshold(self, probability: Floats, codes: Indices, weight: Floats) -> float:
        """A threshold on the positive class's probability that keeps these rows within `max_fpr`.

        The threshold lies half way between two rows' probabilities, so that no rounding moves a row
        across it.
        """
        is_negative = codes != self.positive
        lowest = threshold_for(self.max_fpr, probability[is_negative], weight[is_negative])
        flagged = probability[probability >= lowest + _GAP]
        next_above = flagged.min() if len(flagged) else lowest + 2 * _GAP
        return float(min((lowest + next_above) / 2, 1.0))
