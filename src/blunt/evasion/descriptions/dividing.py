"""Divides each column that moves into cells: runs of values that no tree tells apart.

The edges are found in the user's own units and types, by bisection through the pipeline itself, so
that no rounding in a step can put a row on the other side of a cut.
"""

from collections.abc import Callable

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.rounding import ceil_in_type, floor_in_type
from blunt.evasion.descriptions.steps import IDENTITY, STEPWISE, Features, Preprocessing
from blunt.trees.cells import Cells
from blunt.trees.forest import Forest

# About as many cells as cost one more call of a pipeline. No result depends on them.
_PROBE_CELLS, _MAX_WAYS = 2**14, 255
_MAX_ROUNDS = 80  # more than the 64 halvings that reach any float

Encode = Callable[[Floats], Floats]  # from points, which came from row 0, to the trees' features


def divide(
    forest: Forest,
    features: Features,
    read_as_missing: Floats,
    preprocessing: Preprocessing,
    encode: Encode,
) -> Cells:
    """`read_as_missing` is (2, features): from one value up to but not including another."""
    budget, ends = preprocessing.budget, preprocessing.ends
    feature, cut = _cuts(forest, read_as_missing)
    columns = np.unique(features.column[feature])
    columns = columns[columns >= 0]
    column = features.column[feature]
    numeric = (column >= 0) & ~budget.data.text[column] & (features.kind[feature] != STEPWISE)
    feature, cut, column = feature[numeric], cut[numeric], column[numeric]
    mapped = np.flatnonzero(features.kind[feature] != IDENTITY)
    cut[mapped] = _bisect(feature[mapped], cut[mapped], column[mapped], preprocessing, encode)

    firsts, lasts, order = [np.zeros(0)], [np.zeros(0)], np.argsort(column, kind="stable")
    parts = np.split(cut[order], np.searchsorted(column[order], columns))[1:]
    for k, cuts in zip(columns.tolist(), parts, strict=True):
        if budget.data.text[k]:
            first = last = np.arange(len(budget.domain.changing_levels[k]), dtype=np.float64)
        else:
            grid, edges = (
                (budget.data.precision[k], budget.integer[k]),
                np.append(cuts, preprocessing.edges.get(k, [])),
            )
            edges = np.unique(
                ceil_in_type(edges[(edges > ends[0, k]) & (edges <= ends[1, k])], *grid)
            )
            empty = [np.nan] * bool(budget.domain.may_be_missing[k])
            first = np.concatenate([[ends[0, k]], edges, empty])
            last = np.concatenate(
                [floor_in_type(np.nextafter(edges, -np.inf), *grid), [ends[1, k]], empty]
            )
        firsts.append(first)
        lasts.append(last)

    axis = np.where(
        np.isin(features.column, columns), np.searchsorted(columns, features.column), -1
    )
    sizes = np.array([len(first) for first in firsts[1:]], dtype=np.int64)
    probes = np.tile(ends[0], (sizes.max(initial=1), 1))
    for k, first in zip(columns, firsts[1:], strict=True):
        probes[: len(first), k] = first
    seen = with_missing(encode(probes), read_as_missing)
    values = [seen[: sizes[axis[f]] if axis[f] >= 0 else 0, f] for f in range(len(axis))]
    allowed = [
        budget.domain.allowed_levels(k) if budget.text[k] else np.ones(size, dtype=bool)
        for k, size in zip(columns.tolist(), sizes, strict=True)
    ]
    steps = (np.diff(each) for each in values)
    return Cells(
        columns,
        np.append(0, np.cumsum(sizes)),
        np.concatenate(firsts),
        np.concatenate(lasts),
        np.concatenate([np.zeros(0, dtype=bool), *allowed]),
        axis,
        np.array([(step >= 0).all() or (step <= 0).all() for step in steps]),
        np.cumsum([0] + [len(each) for each in values[:-1]]),
        np.concatenate(values),
    )


def with_missing(features: Floats, read_as_missing: Floats) -> Floats:
    low, high = read_as_missing
    return np.where((features >= low) & (features < high), np.nan, features)


def locate(cells: Cells, points: Floats) -> Indices:
    """The cell on each axis. -1 for a missing value that cannot change."""
    found = np.empty((len(points), len(cells.columns)), dtype=np.int64)
    for axis, column in enumerate(cells.columns):
        first, values = cells.first[cells.start[axis] : cells.start[axis + 1]], points[:, column]
        found[:, axis] = np.maximum(np.searchsorted(first, values, side="right") - 1, 0)
        if not np.isnan(first[-1]):
            found[np.isnan(values), axis] = -1
    return found


def _cuts(forest: Forest, read_as_missing: Floats) -> tuple[Indices, Floats]:
    """Each feature's values at which some node's answer changes."""
    numeric = forest.left >= 0
    members = np.repeat(forest.feature, np.diff(forest.category_start))
    used = np.unique(forest.feature[numeric])
    feature = np.concatenate([forest.feature[numeric], members, members, used, used])
    cut = np.concatenate(
        [forest.cut[numeric], forest.categories, forest.categories + 1, *read_as_missing[:, used]]
    )
    pairs = np.unique(feature + 1j * np.where(np.isfinite(cut), cut, 1e308))
    return pairs.real.astype(np.int64), pairs.imag.copy()


def _bisect(
    feature: Indices, cut: Floats, column: Indices, preprocessing: Preprocessing, encode: Encode
) -> Floats:
    """The least value of each column that takes its monotone feature across the cut, or NaN."""
    budget, ends, edges = preprocessing.budget, preprocessing.ends, np.full(len(cut), np.nan)
    below = encode(ends)[:, feature] < cut
    crossed = np.flatnonzero(below[0] != below[1])
    crossed = crossed[np.argsort(column[crossed], kind="stable")]
    feature, cut, column, starts_below = (
        feature[crossed],
        cut[crossed],
        column[crossed],
        below[0, crossed],
    )
    # Features read one column each, so one row of probes serves a cut of every column.
    row = np.arange(len(column)) - np.searchsorted(column, column)
    # A call of the pipeline costs as much as many rows, so each round tries several values.
    ways = min(max(_PROBE_CELLS // (ends.shape[1] * (row.max(initial=0) + 1)), 1), _MAX_WAYS)
    row, each = row[:, None] * ways + np.arange(ways), np.arange(len(column))
    probes = np.tile(ends[0], (row.max(initial=0) + 1, 1))
    grid = budget.data.precision[column, None], budget.integer[column, None]
    low, high = _ordinals(ends[0, column]), _ordinals(ends[1, column])
    for _ in range(_MAX_ROUNDS):
        if not (high - 1 > low).any():
            break
        stride = np.maximum(high // (ways + 1) - low // (ways + 1), 1)[:, None]
        tried = np.minimum(low[:, None] + stride * np.arange(1, ways + 1), high[:, None])
        probes[row, column[:, None]] = floor_in_type(_floats(tried), *grid)
        flipped = (encode(probes)[row, feature[:, None]] < cut[:, None]) != starts_below[:, None]
        first = np.column_stack([flipped, np.ones(len(each), dtype=bool)]).argmax(axis=1)
        bracket = np.column_stack([low, tried, high])
        low, high = bracket[each, first], bracket[each, first + 1]
    edges[crossed] = _floats(high)
    return edges


def _ordinals(values: Floats) -> Indices:
    """Integers in the same order, with consecutive floats 1 apart."""
    return np.asarray(np.sign(values).astype(np.int64) * np.abs(values).view(np.int64))


def _floats(ordinals: Indices) -> Floats:
    return np.asarray(np.sign(ordinals) * np.abs(ordinals).view(np.float64))
