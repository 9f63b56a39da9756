"""The cells on which step functions are constant."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from blunt._types import Flags, Floats, Indices
from blunt.training.boosting.bins import commonest_categories, quantile_edges
from blunt.training.boosting.boxes import OPEN_END

_CELLS = 32  # for each column of numbers
_ROWS_FOR_CUTS = 5000  # of each class, so that a rare class gets its share of the cuts


@dataclass(frozen=True)
class Grid:
    """Divides each column that has a step function into cells. Such a column is a feature.

    Cells are numbered through all the features in turn. A feature's last cell is for missing
    values, and for text that is rare or new.
    """

    columns: Indices  # (features,)
    is_text: Flags
    # For each feature, and each cell but the last: the least number above it, or its category.
    edges: list[Floats]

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
        """The cell that each row is in, numbered through all the features, as (rows, features)."""
        cells = np.empty((len(numbers), len(self.columns)), dtype=np.uint32)
        for feature, (column, first) in enumerate(zip(self.columns, self.start, strict=False)):
            cells[:, feature] = first + self.place(feature, numbers[:, column])
        return cells


def grid_of(numbers: Floats, codes: Indices, columns: Indices, is_text: Flags) -> Grid:
    """A grid with cuts at quantiles. The rows must be in a random order, as the first are used."""
    sample = numbers[first_of_each_class(codes, _ROWS_FOR_CUTS)]
    edges = []
    for column, has_categories in zip(columns, is_text, strict=True):
        if has_categories:
            edges.append(commonest_categories(numbers[:, column]))
        else:
            # The last edge is infinite, or a huge number could pass for a missing cell.
            highest = quantile_edges(np.clip(sample[:, column], -OPEN_END, OPEN_END), _CELLS)
            edges.append(np.nextafter(highest, np.inf))
    return Grid(columns=columns, is_text=is_text, edges=edges)


def first_of_each_class(codes: Indices, size: int) -> Indices:
    """The positions of the first `size` rows of each class."""
    return np.concatenate([np.flatnonzero(codes == code)[:size] for code in np.unique(codes)])
