"""A ceiling on the ROC curve, from the proof of a floor.

Take a proof for two classes, with no Lipschitz bound. Row i weighs w_i, and a share q_i of that is
paired with the other class. At a pair's meeting point a model gives both rows one answer. So under
attack it does no better than on data in which the row is positive with probability p_i, which is
1 - q_i for a positive row and q_i for a negative one. By the lemma of Neyman and Pearson, the best
rule for those data flags rows in falling order of p.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from blunt._checks import is_number
from blunt._messages import message, option
from blunt._types import Flags, Floats, Indices
from blunt.budgets.budget import Budget
from blunt.budgets.positive import positive_class


class PairedRows(NamedTuple):
    """The labels of the rows, and the pairs that a proof makes of them."""

    classes: Sequence[Any]
    codes: Indices  # (rows,) positions in `classes`
    pairs: Indices  # (pairs, 2) rows
    mass: Floats  # (pairs,)


@dataclass(frozen=True)
class RocCeiling:
    """The corners of a ROC curve that no model can rise above under attack."""

    fpr: Floats  # rising from 0 to 1
    recall: Floats

    @classmethod
    def of(cls, is_positive: Flags, weight: Floats, pairs: Indices, mass: Floats) -> Self:
        """The ceiling that these pairs and masses prove, for rows with these weights."""
        paired = np.bincount(pairs.ravel(), np.repeat(mass, 2), len(weight))
        # Each row's weight is split into a positive and a negative part.
        positive = np.maximum(np.where(is_positive, weight - paired, paired), 0)
        negative = np.maximum(weight - positive, 0)
        # The angle orders the rows by negative / positive, and is defined where either is 0.
        most_positive_first = np.argsort(np.arctan2(negative, positive), kind="stable")
        false_positives = np.append(0, np.cumsum(negative[most_positive_first]))
        true_positives = np.append(0, np.cumsum(positive[most_positive_first]))
        return cls(
            fpr=false_positives / false_positives[-1],
            recall=true_positives / true_positives[-1],
        )

    def at(self, fpr: float) -> float:
        """The highest recall at this false-positive rate."""
        if not is_number(fpr) or not 0 <= fpr <= 1:
            raise ValueError(f"a false-positive rate must be from 0 to 1; got {fpr!r}")
        # The curve may rise straight up from the origin. Start from the top of that stretch.
        start = np.searchsorted(self.fpr, 0, side="right") - 1
        return float(np.interp(fpr, self.fpr[start:], self.recall[start:]))

    @property
    def area(self) -> float:
        return min(float(np.trapezoid(self.recall, self.fpr)), 1.0)


class BoundsThresholds:
    """The ceilings on recall and on the ROC AUC, which `Floor` and `Claim` share."""

    lipschitz: float | None
    budget: Budget
    weight: Floats

    def _paired_rows(self) -> PairedRows:
        raise NotImplementedError

    def _roc_ceiling(self, pos_label: Any) -> RocCeiling:
        """The ceiling for this positive class. Raises ValueError if the proof gives none."""
        rows = self._paired_rows()
        n_classes = len(rows.classes)
        if n_classes != 2:
            raise ValueError(
                f"a ceiling on recall needs two classes, not {n_classes}; merge the others"
            )
        if self.lipschitz is not None:
            problem = "a ceiling on recall needs a floor for every model; leave out "
            raise ValueError(message(problem, option("lipschitz")))
        positive = positive_class(list(rows.classes), self.budget, pos_label)
        class_weights = np.bincount(rows.codes, self.weight)
        if class_weights.min() == 0:
            raise ValueError("one class has no weight, so it has no rate; use another proof")
        return RocCeiling.of(rows.codes == positive, self.weight, rows.pairs, rows.mass)

    def recall_ceiling(self, max_fpr: float, *, pos_label: Any = None) -> float:
        """A recall that no model exceeds under attack, at any threshold within a false-alarm limit.

        The floor of any loss gives a true ceiling, and that of the log loss gives the lowest.
        The ceiling follows from the lemma of Neyman and Pearson.

        Args:
            max_fpr: The highest false-positive rate allowed. If negatives move, it is the rate
                under attack.
            pos_label: The positive class. By default it is the only class that moves, or else the
                label that sorts last.

        Returns:
            The ceiling, from 0 to 1.

        Example:
            >>> import blunt
            >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
            >>> round(blunt.floor(X, y, blunt.Budget(0.5)).recall_ceiling(max_fpr=0.1), 2)
            0.6
        """
        return self._roc_ceiling(pos_label).at(max_fpr)

    @property
    def auc_ceiling(self) -> float:
        """A ROC AUC that no model exceeds under attack.

        It is the area under the curve of `recall_ceiling`, so it needs two classes and a floor
        without `lipschitz`.

        Example:
            >>> import blunt
            >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
            >>> round(blunt.floor(X, y, blunt.Budget(0.5)).auc_ceiling, 3)
            0.875
        """
        return self._roc_ceiling(None).area
