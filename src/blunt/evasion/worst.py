"""The best attack found so far on each row."""

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.evasion.target import Target


class WorstSoFar:
    """A row is `open` while a better attack on it may exist.

    With `labels_only`, it is `lost`, and needs no more work, once the model gets it wrong.
    """

    def __init__(self, target: Target, *, labels_only: bool, only: Indices | None = None) -> None:
        budget = target.budget
        self.target, self.labels_only = target, labels_only
        everyone = np.arange(len(budget.points))
        self.points = budget.points.copy()
        self.margins = target.margins(everyone, self.points)
        self.lost = target.fooled(everyone, self.points) if labels_only else everyone < 0
        # For each class, the least margin at which the model was seen to be right. Above that,
        # a search does not spend a call on asking for the label.
        self._right_down_to = np.full(target.classes, np.inf)
        self._note_right(everyone[~self.lost], self.margins[~self.lost])
        self._attacked = budget.mobile & (budget.data.weight > 0) & (len(budget.columns) > 0)
        self._attacked &= only is None or np.isin(everyone, only)
        self.reopen()

    def reopen(self) -> None:
        """Forget what was proved."""
        self.open: Flags = self._attacked & ~self.lost

    def open_rows(self) -> Indices:
        return np.flatnonzero(self.open)

    def offer(
        self, rows: Indices, points: Floats, margins: Floats | None = None, *, ask: bool = False
    ) -> Floats:
        """Keep the points that are worse for the model, and return the margins of all.

        The points must be within the budget. A row may be offered several. With `ask`, the model
        is asked for the label of each, whatever its margin.
        """
        if not len(rows):
            return np.zeros(0)
        margins = self.target.margins(rows, points) if margins is None else margins
        better = self._lowest(rows, margins, (margins < self.margins[rows]) & self.open[rows])
        self.points[rows[better]], self.margins[rows[better]] = points[better], margins[better]
        if self.labels_only:
            limit = np.maximum(self._right_down_to[self.target.truth[rows[better]]], 0)
            asked = np.flatnonzero(self.open[rows]) if ask else better[margins[better] <= limit]
            wrong = np.zeros(len(rows), dtype=bool)
            wrong[asked] = self.target.fooled(rows[asked], points[asked])
            self._note_right(rows[asked[~wrong[asked]]], margins[asked[~wrong[asked]]])
            kept = self._lowest(rows, margins, wrong)
            self.points[rows[kept]], self.margins[rows[kept]] = points[kept], margins[kept]
            self.lost[rows[kept]], self.open[rows[kept]] = True, False
        return margins

    @staticmethod
    def _lowest(rows: Indices, margins: Floats, among: Flags) -> Indices:
        """For each row, the position of its lowest margin."""
        places = np.flatnonzero(among)
        places = places[np.argsort(margins[places], kind="stable")]
        return places[np.unique(rows[places], return_index=True)[1]]

    def _note_right(self, rows: Indices, margins: Floats) -> None:
        np.minimum.at(self._right_down_to, self.target.truth[rows], margins)
