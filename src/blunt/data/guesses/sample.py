"""The rows that a guess is tried on first, so that a large table costs little more than a small."""

import numpy as np

from blunt._types import Floats
from blunt.data.dataset import Dataset

MIN_ROWS = 20  # on fewer, any pattern may be chance
_SAMPLE_ROWS = 2000


def sample_of(data: Dataset) -> Floats:
    """Rows from all over the table, in a random order that is the same every time."""
    count = min(len(data.points), _SAMPLE_ROWS)
    return data.points[np.random.default_rng(0).choice(len(data.points), count, replace=False)]


def known(cells: Floats) -> Floats:
    """The cells that are not missing."""
    return cells[~np.isnan(cells)]


def count_unusual(cells: Floats) -> int:
    """How many cells differ from the most common value. Only those are evidence of a pattern."""
    _, counts = np.unique(known(cells), return_counts=True)
    return int(counts.sum() - counts.max(initial=0))
