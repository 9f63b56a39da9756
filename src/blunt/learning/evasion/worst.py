"""The best attack found so far on each row."""

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.learning.evasion.target import Target


class WorstSoFar:
    """With `labels_only`, a row needs no more work once the model gets it wrong."""

    def __init__(self, target: Target, *, labels_only: bool) -> None:
        room = target.room
        self.target, self.labels_only = target, labels_only
        everyone = np.arange(len(room.points))
        self.points = room.points.copy()
        self.margins = target.margins(everyone, self.points)
        self.open: Flags = room.mobile & (room.data.weight > 0) & (len(room.columns) > 0)
        if labels_only:
            self.open &= ~target.fooled(everyone, self.points)

    def open_rows(self) -> Indices:
        return np.flatnonzero(self.open)

    def offer(self, rows: Indices, points: Floats, margins: Floats | None = None) -> Floats:
        """Keep the points that are worse for the model, and return the margins of all.

        The points must be within the budget. A row may be offered several.
        """
        if not len(rows):
            return np.zeros(0)
        margins = self.target.margins(rows, points) if margins is None else margins
        better = np.flatnonzero((margins < self.margins[rows]) & self.open[rows])
        better = better[np.argsort(margins[better], kind="stable")]
        better = better[np.unique(rows[better], return_index=True)[1]]
        self.points[rows[better]], self.margins[rows[better]] = points[better], margins[better]
        if self.labels_only:
            low = better[margins[better] <= 0]
            self.open[rows[low]] = ~self.target.fooled(rows[low], points[low])
        return margins
