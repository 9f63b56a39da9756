"""One proof bounds every threshold.

Take a proof for two classes and every model. Row i weighs w_i, and a share q_i of that is paired
with the other class. At a pair's meeting point a model gives both rows one answer, so under attack
it does no better than on data in which the row is positive with probability p_i: 1 - q_i for a
positive row and q_i for a negative one. By the lemma of Neyman and Pearson, the best rule for those
data flags rows in falling order of p.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from blunt._checks import is_number
from blunt._messages import message, option
from blunt._types import Flags, Floats, Indices
from blunt.budgets.positive import positive_class


@dataclass(frozen=True)
class RocCeiling:
    fpr: Floats  # rising from 0 to 1
    recall: Floats

    @classmethod
    def of(cls, is_positive: Flags, weight: Floats, pairs: Indices, mass: Floats) -> Self:
        paired = np.bincount(pairs.ravel(), np.repeat(mass, 2), len(weight))
        positive = np.maximum(np.where(is_positive, weight - paired, paired), 0)
        negative = np.maximum(weight - positive, 0)
        order = np.argsort(np.arctan2(negative, positive), kind="stable")
        fpr, recall = (np.append(0, np.cumsum(part[order])) for part in (negative, positive))
        return cls(fpr / fpr[-1], recall / recall[-1])

    def at(self, fpr: float) -> float:
        if not is_number(fpr) or not 0 <= fpr <= 1:
            raise ValueError(f"a false-positive rate must be from 0 to 1; got {fpr!r}")
        start = np.searchsorted(self.fpr, 0, side="right") - 1  # the curve leaves 0 straight up
        return float(np.interp(fpr, self.fpr[start:], self.recall[start:]))

    @property
    def area(self) -> float:
        return min(float(np.trapezoid(self.recall, self.fpr)), 1.0)


class BoundsThresholds:
    """For a floor or a verified claim."""

    def _roc_ceiling(self, pos_label: Any) -> RocCeiling:
        found: Any = self
        classes, codes, pairs, mass = found._paired_rows()
        if len(classes) != 2:
            raise ValueError(
                f"a ceiling on recall needs two classes, not {len(classes)}; merge the others"
            )
        if found.lipschitz is not None:
            said = "a ceiling on recall needs a floor for every model; leave out "
            raise ValueError(message(said, option("lipschitz")))
        positive = positive_class(classes, found.budget, pos_label)
        if min(np.bincount(codes, found.weight)) == 0:
            raise ValueError("one class has no weight, so it has no rate; use another proof")
        return RocCeiling.of(codes == positive, found.weight, pairs, mass)

    def recall_ceiling(self, max_fpr: float, *, pos_label: Any = None) -> float:
        """No model, at any threshold, has more recall under attack at this false-positive rate.

        If negatives move, the rate is the one under attack. Any loss gives a true ceiling, and the
        log loss the lowest. `pos_label` is by default the only class that moves, or else the label
        that sorts last.
        """
        return self._roc_ceiling(pos_label).at(max_fpr)

    @property
    def auc_ceiling(self) -> float:
        """No model has a higher ROC AUC under attack."""
        return self._roc_ceiling(None).area
