"""The cells on which step functions are constant."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from blunt._types import Flags, Floats, Indices
from blunt.training.boosting.bins import commonest, quantile_edges
from blunt.training.boosting.boxes import OPEN_END

_CELLS = 32  # for each column of numbers
_ROWS_FOR_CUTS = 5000  # of each class, so that a rare class gets its share of the cuts


@dataclass(frozen=True)
class Grid:
    """A feature's last cell is for missing values, and for text that is rare or new.

    Cells are numbered through all the features in turn.
    """

    columns: Indices  # (features,)
    is_text: Flags
    edges: list[Floats]  # the least number above each cell but the last, or each cell's category

    @cached_property
    def start(self) -> Indices:
        """Each feature's first cell, and then the number of cells."""
        return np.cumsum([0, *(len(edges) + 1 for edges in self.edges)])

    def place(self, feature: int, values: Floats) -> Indices:
        """Each value's cell, counted from the feature's first."""
        edges = self.edges[feature]
        if not self.is_text[feature]:
            return np.searchsorted(edges, values, side="right")  # NaN sorts last
        return np.where(np.isin(values, edges), np.searchsorted(edges, values), len(edges))

    def cells(self, numbers: Floats) -> NDArray[np.uint32]:
        """As (rows, features)."""
        cells = np.empty((len(numbers), len(self.columns)), dtype=np.uint32)
        for feature, (column, first) in enumerate(zip(self.columns, self.start, strict=False)):
            cells[:, feature] = first + self.place(feature, numbers[:, column])
        return cells


def grid_of(numbers: Floats, codes: Indices, columns: Indices, is_text: Flags) -> Grid:
    """The rows are in a random order."""
    sample = numbers[first_of_each(codes, _ROWS_FOR_CUTS)]
    edges = []
    for column, has_categories in zip(columns, is_text, strict=True):
        if has_categories:
            edges.append(commonest(numbers[:, column]))
        else:
            # The last edge is infinite, or a huge number could pass for a missing cell.
            highest = quantile_edges(np.clip(sample[:, column], -OPEN_END, OPEN_END), _CELLS)
            edges.append(np.nextafter(highest, np.inf))
    return Grid(columns=columns, is_text=is_text, edges=edges)


def first_of_each(codes: Indices, size: int) -> Indices:
    """The first so many rows of each class."""
    return np.concatenate([np.flatnonzero(codes == code)[:size] for code in np.unique(codes)])
