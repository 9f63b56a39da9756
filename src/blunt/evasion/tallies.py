"""Computes scores of labels quickly, from the weight of the correct rows in each class.

scikit-learn's scorers take a millisecond each, which is too slow for a curve, for thousands of
segments or for a bootstrap.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blunt._types import Flags, Floats, Indices


@dataclass(frozen=True)
class LabelScore:
    """A score that depends only on which rows are right."""

    name: str
    positive: int | None  # the position of the positive class
    classes: int  # how many the model has
    truth: Indices  # (rows,) positions among the classes
    weight: Floats  # (rows,)

    def on(self, rows: Indices) -> Self:
        """The same score, for these rows alone."""
        return replace(self, truth=self.truth[rows], weight=self.weight[rows])

    def of(self, is_right: Flags) -> float:
        """The score of a model that gets just these rows right."""
        return float(self.of_tallies(self.tally(is_right), self.tally(np.ones_like(is_right))))

    def tally(self, among: Flags) -> Floats:
        """The weight of these rows in each class."""
        return np.bincount(self.truth[among], self.weight[among], self.classes).astype(np.float64)

    def of_tallies(self, right: Floats, total: Floats) -> Floats:
        """The score from each class's weight of correct rows, and its weight of all rows.

        Both arrays have the classes on their last axis, so one call can score many cases. A score
        that has no rows to count is NaN, except that precision, F1 and Jaccard are then 0.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.name == "accuracy":
                return np.asarray(right.sum(axis=-1) / total.sum(axis=-1))
            if self.name in ("balanced_accuracy", "recall_macro"):
                recalls = np.where(total > 0, right / total, 0.0)
                return np.asarray(recalls.sum(axis=-1) / (total > 0).sum(axis=-1))
            assert self.positive is not None
            caught = right[..., self.positive]
            positives = total[..., self.positive]
            false_alarms = (total - right)[..., 1 - self.positive]
            if self.name == "recall":
                return np.asarray(caught / positives)
            denominator = {
                "precision": caught + false_alarms,
                "f1": (caught + false_alarms + positives) / 2,
                "jaccard": positives + false_alarms,
            }[self.name]
            return np.where(denominator > 0, caught / denominator, 0.0)  # as in scikit-learn
