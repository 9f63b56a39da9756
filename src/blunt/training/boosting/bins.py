"""Boxes as the growing trees see them: each cell a range of bins."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blunt._runtime.jit import jit
from blunt._runtime.threads import run_all
from blunt._types import Flags, Floats, Indices
from blunt.training.boosting.boxes import Boxes

# A byte holds a bin. This one is for missing cells, and for text that is rare or new.
MISSING = 255
HIGHEST_CUT = 1e300  # for a split of the missing cells from all others, as in LightGBM
_ROWS_FOR_CUTS = 20_000


class Binned(NamedTuple):
    ends: NDArray[np.uint8]  # (features, rows, 2) the bins of each box's lower and upper end
    bins: Indices  # (features,) how many
    is_text: Flags
    moves: Flags  # whether any box spans two bins


def binned(
    boxes: Boxes, rows: Indices, columns: Indices, text: Flags
) -> tuple[Binned, list[Floats]]:
    """Also, for each feature, the greatest value in each bin, or for text each bin's code."""
    ends = np.empty((len(columns), len(rows), 2), dtype=np.uint8)
    edges: list[Any] = [None] * len(columns)
    stride = len(rows) // _ROWS_FOR_CUTS + 1

    def fill(f: int) -> None:
        cells = np.column_stack([boxes.low[:, columns[f]][rows], boxes.high[:, columns[f]][rows]])
        edges[f] = commonest(cells) if text[f] else quantile_edges(cells[::stride], MISSING)
        _place(cells.ravel(), edges[f], text[f], ends[f].ravel())

    run_all(fill, range(len(columns)))
    count = np.array([len(each) for each in edges], dtype=np.int64)
    return Binned(ends, count, text, (ends[..., 0] != ends[..., 1]).any(axis=1)), edges


def commonest(codes: Floats) -> Floats:
    """As many categories as there are bins, in order."""
    values, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    return np.sort(values[np.argsort(-counts, kind="stable")[:MISSING]])


def quantile_edges(ends: Floats, n_bins: int) -> Floats:
    """The top of each bin: half way between two values, at quantiles if there are too many."""
    values, counts = np.unique(ends[~np.isnan(ends)], return_counts=True)
    places = np.arange(len(values) - 1)
    if len(places) >= n_bins:
        # Capped, so that one common value does not use up the bins.
        ranks = np.cumsum(np.minimum(counts, counts.sum() / n_bins))
        wanted = np.arange(1, n_bins) * ranks[-1] / n_bins
        places = np.unique(np.minimum(np.searchsorted(ranks, wanted), places[-1]))
    middle = values[places] / 2 + values[places + 1] / 2
    return np.append(np.where(middle < values[places + 1], middle, values[places]), np.inf)


@jit
def _place(values: Floats, edges: Floats, is_text: bool, bins: NDArray[np.uint8]) -> None:
    padded = np.full(MISSING + 1, np.inf)
    padded[: len(edges)] = edges
    for p in range(len(values)):
        place = 0
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            place += step * (padded[place + step - 1] < values[p])
        is_known = padded[place] == values[p] if is_text else values[p] == values[p]
        bins[p] = place if is_known else MISSING


def splittable(data: Binned) -> Indices:
    """The features with two bins, or with one and a missing cell."""
    has_missing = (data.ends[..., 0] == MISSING).any(axis=1)
    return np.flatnonzero(data.bins > np.where(has_missing, 0, 1))
