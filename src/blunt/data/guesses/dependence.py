"""Columns that are functions of one other column, by no known formula."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.data.dataset import Dataset, same_cells
from blunt.data.guesses.sample import count_unusual

# A pattern may be chance unless a column differs from its commonest value on so many rows.
_MIN_UNUSUAL_ROWS = 10
_ROWS_TRIED_FIRST = 64


class Dependence(NamedTuple):
    column: int
    source: int


def monotone_pairs(
    data: Dataset, sample: Floats, columns: Flags, sources: Flags
) -> Iterator[Dependence]:
    """Yield the `columns` that only rise, or only fall, as one of the `sources` rises."""
    low, high = data.extent
    columns = columns & _has_evidence(sample, columns)
    for source in np.flatnonzero(sources & (low < high)).tolist():
        cells = data.points[:, source]
        # Such a column has its extremes where the source has, which few others do.
        at_ends = data.points[[np.nanargmin(cells), np.nanargmax(cells)]]
        is_possible = columns & (at_ends.min(axis=0) == low) & (at_ends.max(axis=0) == high)
        is_possible[source] = False
        candidates = np.flatnonzero(is_possible)
        for rows in (sample[:_ROWS_TRIED_FIRST], sample, data.points):
            candidates = candidates[_are_monotone(rows, candidates, source)]
        yield from (Dependence(column=column, source=source) for column in candidates.tolist())


def _has_evidence(sample: Floats, columns: Flags) -> Flags:
    """Which of the `columns` vary on enough rows of the sample to show a pattern."""
    enough = np.zeros_like(columns)
    for k in np.flatnonzero(columns):
        enough[k] = count_unusual(sample[:, k]) >= _MIN_UNUSUAL_ROWS
    return enough


def _are_monotone(rows: Floats, candidates: Indices, source: int) -> Flags:
    """Whether each candidate is a monotone function of the source, where that is not missing."""
    if not len(candidates):
        return np.zeros(0, dtype=bool)
    cells = rows[:, source]
    n_known = np.count_nonzero(~np.isnan(cells))
    order = np.argsort(cells)[:n_known]  # NaN sorts last
    steps = np.diff(rows[np.ix_(order, candidates)], axis=0)
    is_tie = np.diff(cells[order]) == 0
    is_function = (steps[is_tie] == 0).all(axis=0)
    return np.asarray(is_function & ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)))


def determined_pairs(
    data: Dataset, sample: Floats, columns: Flags, sources: Flags
) -> Iterator[Dependence]:
    """Yield the `columns` that are equal on all rows that share a value of one of the `sources`."""
    # Repeated rows agree on everything, and so are no evidence.
    features = np.nan_to_num(sample[:, columns])
    _, firsts = np.unique(features, axis=0, return_index=True)
    sample = sample[np.sort(firsts)]
    columns = columns & _has_evidence(sample, columns)
    for source in np.flatnonzero(sources).tolist():
        first, second = _rows_that_share(sample[:, source])
        if len(first) < _MIN_UNUSUAL_ROWS:
            continue
        candidates = np.flatnonzero(columns & (np.arange(len(columns)) != source))
        spread_out = slice(None, None, len(first) // _ROWS_TRIED_FIRST + 1)
        candidates = _agreeing_columns(sample, first[spread_out], second[spread_out], candidates)
        candidates = _agreeing_columns(sample, first, second, candidates)
        is_supported = [count_unusual(sample[first, k]) >= _MIN_UNUSUAL_ROWS for k in candidates]
        if any(is_supported):
            first, second = _rows_that_share(data.points[:, source])
            candidates = _agreeing_columns(data.points, first, second, candidates[is_supported])
            yield from (Dependence(column=column, source=source) for column in candidates.tolist())


def _rows_that_share(cells: Floats) -> tuple[Indices, Indices]:
    """Pairs of rows with the same value, enough to link all rows that have it."""
    order = np.argsort(cells, kind="stable")
    is_same = np.diff(cells[order]) == 0
    return order[:-1][is_same], order[1:][is_same]


def _agreeing_columns(
    rows: Floats, first: Indices, second: Indices, candidates: Indices
) -> Indices:
    """The candidate columns in which each row of `first` equals its partner in `second`."""
    a = rows[np.ix_(first, candidates)]
    b = rows[np.ix_(second, candidates)]
    agrees: Flags = np.asarray(same_cells(a, b).all(axis=0))
    return candidates[agrees]
