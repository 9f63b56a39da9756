"""Bins the rows' boxes for growing trees, so that each side of a box is a range of bins."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blunt._runtime.jit import jit
from blunt._runtime.threads import run_all
from blunt._types import Flags, Floats, Indices
from blunt.training.boosting.boxes import Boxes

# A bin fits in a byte. The last bin is for missing cells, and for text that is rare or new.
MISSING = 255
HIGHEST_CUT = 1e300  # for a split of the missing cells from all others, as in LightGBM
_ROWS_FOR_CUTS = 20_000


class Binned(NamedTuple):
    ends: NDArray[np.uint8]  # (features, rows, 2) the bins of each box's lower and upper end
    bins: Indices  # (features,) the number of bins, not counting MISSING
    is_text: Flags  # (features,)
    moves: Flags  # (features,) whether any box spans more than one bin


def binned(
    boxes: Boxes, rows: Indices, columns: Indices, text: Flags
) -> tuple[Binned, list[Floats]]:
    """Bin these rows and columns of the boxes, and return the bins and each feature's edges.

    An edge is the greatest value in a bin, or for text the code of the bin's category.
    """
    ends = np.empty((len(columns), len(rows), 2), dtype=np.uint8)
    edges: list[Any] = [None] * len(columns)
    stride = len(rows) // _ROWS_FOR_CUTS + 1

    def fill(feature: int) -> None:
        low = boxes.low[:, columns[feature]][rows]
        high = boxes.high[:, columns[feature]][rows]
        values = np.column_stack([low, high])
        if text[feature]:
            edges[feature] = commonest_categories(values)
        else:
            edges[feature] = quantile_edges(values[::stride], n_bins=MISSING)
        _place(values.ravel(), edges[feature], text[feature], ends[feature].ravel())

    run_all(fill, range(len(columns)))
    n_bins = np.array([len(each) for each in edges], dtype=np.int64)
    moves = (ends[..., 0] != ends[..., 1]).any(axis=1)
    return Binned(ends=ends, bins=n_bins, is_text=text, moves=moves), edges


def commonest_categories(codes: Floats) -> Floats:
    """The sorted codes of the commonest categories, at most one for each bin."""
    values, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    return np.sort(values[np.argsort(-counts, kind="stable")[:MISSING]])


def quantile_edges(ends: Floats, n_bins: int) -> Floats:
    """The greatest value of each bin, for at most `n_bins` bins. The last is infinite.

    An edge lies half way between two distinct values. If there are too many values for a bin each,
    the edges are at quantiles.
    """
    values, counts = np.unique(ends[~np.isnan(ends)], return_counts=True)
    places = np.arange(len(values) - 1)
    if len(places) >= n_bins:
        # The counts are capped, so that one common value does not use up the bins.
        ranks = np.cumsum(np.minimum(counts, counts.sum() / n_bins))
        wanted = np.arange(1, n_bins) * ranks[-1] / n_bins
        places = np.unique(np.minimum(np.searchsorted(ranks, wanted), places[-1]))
    middle = values[places] / 2 + values[places + 1] / 2
    return np.append(np.where(middle < values[places + 1], middle, values[places]), np.inf)


@jit
def _place(values: Floats, edges: Floats, is_text: bool, bins: NDArray[np.uint8]) -> None:
    """Fill `bins` with each value's bin. NaN, and text that has no bin, get MISSING."""
    padded = np.full(MISSING + 1, np.inf)
    padded[: len(edges)] = edges
    for p in range(len(values)):
        # A binary search, without branches, for the first edge that is not below the value.
        place = 0
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            place += step * (padded[place + step - 1] < values[p])
        # Only NaN differs from itself.
        is_known = padded[place] == values[p] if is_text else values[p] == values[p]
        bins[p] = place if is_known else MISSING


def splittable(data: Binned) -> Indices:
    """The features that a tree can split: with two bins or more, or one bin and a missing cell."""
    has_missing = (data.ends[..., 0] == MISSING).any(axis=1)
    return np.flatnonzero(data.bins > np.where(has_missing, 0, 1))
