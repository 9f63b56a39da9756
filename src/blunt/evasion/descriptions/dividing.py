"""Divides each column that moves into cells.

The edges are found in the user's own units and types, by bisection through the pipeline itself, so
that no rounding in a step can put a row on the other side of a cut.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.regions import floats_of, ordinals_of
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.rounding import ceil_in_type, floor_in_type
from blunt.evasion.descriptions.features import IDENTITY, STEPWISE, Features
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.trees.cells import Cells
from blunt.trees.forest import Forest

# Probing this many values costs about as much as one more call of a pipeline. No result depends
# on these two numbers.
_PROBE_CELLS = 2**14
_MAX_PROBES_PER_CUT = 255
_MAX_ROUNDS = 80  # more than the 64 halvings that reach any float

Encode = Callable[[Floats], Floats]  # gives the trees' features at points that row 0 has moved to


class _Axis(NamedTuple):
    first: Floats  # the least value in each cell
    last: Floats
    allowed: Flags


def divide(
    forest: Forest,
    features: Features,
    read_as_missing: Floats,
    preprocessing: Preprocessing,
    encode: Encode,
) -> Cells:
    """The cells of every column that moves and that the trees read.

    `read_as_missing` is (2, features). The learner takes a feature as missing from the first value
    up to, but not including, the second.
    """
    budget = preprocessing.budget
    feature, cut = _cuts(forest, read_as_missing)
    column = features.column[feature]
    columns = np.unique(column[column >= 0])
    is_numeric = (column >= 0) & ~budget.text[column] & (features.kind[feature] != STEPWISE)
    # Bring each cut of a transformed number back to its column's own units.
    mapped = np.flatnonzero(is_numeric & (features.kind[feature] != IDENTITY))
    cut[mapped] = _bisect(feature[mapped], cut[mapped], column[mapped], preprocessing, encode)

    order = np.flatnonzero(is_numeric)[np.argsort(column[is_numeric], kind="stable")]
    cuts_by_axis = np.split(cut[order], np.searchsorted(column[order], columns))[1:]
    axes = [
        _text_axis(budget, each) if budget.text[each] else _numeric_axis(preprocessing, each, cuts)
        for each, cuts in zip(columns.tolist(), cuts_by_axis, strict=True)
    ]
    sizes = np.array([len(axis.first) for axis in axes], dtype=np.int64)

    # Measure each feature in each cell. A feature reads one column, so one probe serves a cell of
    # every axis.
    probes = np.tile(preprocessing.ends[0], (sizes.max(initial=1), 1))
    for axis_column, axis in zip(columns, axes, strict=True):
        probes[: len(axis.first), axis_column] = axis.first
    seen = with_missing(encode(probes), read_as_missing)

    is_read = np.isin(features.column, columns)
    axis_of = np.where(is_read, np.searchsorted(columns, features.column), -1)
    counts = np.append(sizes, 0)[axis_of]  # 0 for a feature without an axis
    values = [seen[:count, place] for place, count in enumerate(counts)]
    return Cells(
        columns=columns,
        start=np.append(0, np.cumsum(sizes)),
        first=np.concatenate([np.zeros(0), *(axis.first for axis in axes)]),
        last=np.concatenate([np.zeros(0), *(axis.last for axis in axes)]),
        allowed=np.concatenate([np.zeros(0, dtype=bool), *(axis.allowed for axis in axes)]),
        axis=axis_of,
        is_monotone=np.array([_is_monotone(each) for each in values]),
        value_start=np.cumsum(counts) - counts,
        values=np.concatenate(values),
    )


def with_missing(features: Floats, read_as_missing: Floats) -> Floats:
    """The features, with NaN for the values that the learner takes as missing."""
    low, high = read_as_missing
    return np.where((features >= low) & (features < high), np.nan, features)


def _is_monotone(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _text_axis(budget: FittedBudget, column: int) -> _Axis:
    allowed = budget.domain.allowed_levels(column)
    codes = np.arange(len(allowed), dtype=np.float64)
    return _Axis(first=codes, last=codes, allowed=allowed)


def _numeric_axis(preprocessing: Preprocessing, column: int, cuts: Floats) -> _Axis:
    """The cells of a numeric column, divided at these cuts and at the pipeline's own edges."""
    budget = preprocessing.budget
    low, high = preprocessing.ends[:, column]
    precision = budget.data.precision[column]
    is_whole = budget.integer[column]
    edges = np.append(cuts, preprocessing.edges.get(column, []))
    edges = np.unique(ceil_in_type(edges[(edges > low) & (edges <= high)], precision, is_whole))
    before_edges = floor_in_type(np.nextafter(edges, -np.inf), precision, is_whole)
    missing = [np.nan] if budget.domain.may_be_missing[column] else []
    first = np.concatenate([[low], edges, missing])
    last = np.concatenate([before_edges, [high], missing])
    return _Axis(first=first, last=last, allowed=np.ones(len(first), dtype=bool))


def _cuts(forest: Forest, read_as_missing: Floats) -> tuple[Indices, Floats]:
    """The distinct features and values at which some node's answer may change, as two arrays."""
    splits = forest.left >= 0
    by_category = np.repeat(forest.feature, np.diff(forest.category_start))
    used = np.unique(forest.feature[splits])
    sources = [
        (forest.feature[splits], forest.cut[splits]),
        (by_category, forest.categories),
        (by_category, forest.categories + 1),
        (used, read_as_missing[0, used]),
        (used, read_as_missing[1, used]),
    ]
    feature = np.concatenate([features for features, _ in sources])
    cut = np.concatenate([cuts for _, cuts in sources])
    # Held as complex numbers, the pairs are sorted and made distinct in one fast call. A cut that
    # is not finite is put beyond the values of any row.
    pairs = np.unique(feature + 1j * np.where(np.isfinite(cut), cut, 1e308))
    return pairs.real.astype(np.int64), pairs.imag.copy()


def _bisect(
    feature: Indices, cut: Floats, column: Indices, preprocessing: Preprocessing, encode: Encode
) -> Floats:
    """For each cut, the least value of its column that takes the monotone feature across it.

    The result is NaN where the feature does not cross the cut within the column's range.
    """
    budget = preprocessing.budget
    ends = preprocessing.ends
    edges = np.full(len(cut), np.nan)
    is_below = encode(ends)[:, feature] < cut
    crossed = np.flatnonzero(is_below[0] != is_below[1])
    crossed = crossed[np.argsort(column[crossed], kind="stable")]
    starts_below = is_below[0, crossed, None]
    feature = feature[crossed, None]
    cut = cut[crossed, None]
    column = column[crossed]

    # Features read one column each, so one row of probes serves a cut of every column. A call of
    # the pipeline costs as much as many rows, so each round tries several values for a cut.
    rank = np.arange(len(column)) - np.searchsorted(column, column)  # among its column's cuts
    affordable = _PROBE_CELLS // (ends.shape[1] * (rank.max(initial=0) + 1))
    tries = min(max(affordable, 1), _MAX_PROBES_PER_CUT)
    probe_rows = rank[:, None] * tries + np.arange(tries)
    probes = np.tile(ends[0], (probe_rows.max(initial=0) + 1, 1))
    precision = budget.data.precision[column, None]
    is_whole = budget.integer[column, None]
    each = np.arange(len(column))
    # The search runs on the floats' ordinal numbers. `low` has not crossed the cut, and `high` has.
    low, high = ordinals_of(ends[:, column])
    for _ in range(_MAX_ROUNDS):
        if not (high - 1 > low).any():
            break
        stride = np.maximum(high // (tries + 1) - low // (tries + 1), 1)[:, None]
        tried = np.minimum(low[:, None] + stride * np.arange(1, tries + 1), high[:, None])
        probes[probe_rows, column[:, None]] = floor_in_type(floats_of(tried), precision, is_whole)
        has_crossed = (encode(probes)[probe_rows, feature] < cut) != starts_below
        with_high = np.column_stack([has_crossed, np.ones(len(each), dtype=bool)])
        first = with_high.argmax(axis=1)  # the first value that has crossed
        in_order = np.column_stack([low, tried, high])
        low, high = in_order[each, first], in_order[each, first + 1]
    edges[crossed] = floats_of(high)
    return edges
