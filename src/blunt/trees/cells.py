"""The runs of values that no tree tells apart."""

from typing import NamedTuple

from blunt._types import Flags, Floats, Indices


class Cells(NamedTuple):
    """An axis is a column that moves and that some tree reads. Its cells are numbered from 0.

    Each level of a text column is a cell. If a free cell may be emptied, that is the last.
    """

    columns: Indices  # (axes,)
    start: Indices  # (axes + 1,) each axis's part of `first` and `last`
    first: Floats  # the least value in each cell
    last: Floats  # the greatest
    allowed: Flags  # whether a row may move into it
    axis: Indices  # (features,) -1 for a feature that no move changes
    is_monotone: Flags  # (features,) over the cells, with no value missing
    value_start: Indices  # (features,) its value in cell k is values[value_start + k]
    values: Floats
