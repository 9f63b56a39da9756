"""Whether a formula gives the column that was stored."""

from typing import NamedTuple

import numpy as np

from blunt._types import Flags, Floats

# Any value may be off by this share of its column's spread.
_SHARE_OF_SPREAD = 1e-6
# A column that was once float32, or was written with seven digits, is off by a share of its size.
# That is excused only up to a share of the spread, since a millionth of a timestamp is minutes.
_SHARE_OF_SIZE = 1e-6
_LARGEST_SHARE_OF_SPREAD = 1e-3
_FLOAT64_ERROR = 8 * float(np.finfo(np.float64).eps)


class Spread(NamedTuple):
    """The statistics of a column's distinct values.

    Neither an outlier nor a common placeholder has much effect on the quartiles of those.
    """

    median: float
    interquartile_range: float
    largest_size: float


def spread_of(cells: Floats) -> Spread:
    distinct = np.unique(cells[np.isfinite(cells)])
    if not len(distinct):
        return Spread(median=0.0, interquartile_range=0.0, largest_size=0.0)
    low, median, high = np.quantile(distinct, [0.25, 0.5, 0.75]).tolist()
    largest_size = float(np.abs(distinct).max())
    return Spread(median=median, interquartile_range=high - low, largest_size=largest_size)


def disagrees(
    found: Floats,
    points: Floats,
    column: int,
    inputs: list[int],
    precision: Floats,
    usual: Spread | None = None,
) -> Flags:
    """The rows where `found`, which was worked out from `inputs`, is not the stored `column`.

    A difference that rounding can explain is excused. If the rows are a sample, `usual` is the
    column's spread in all the rows.
    """
    stored = points[:, column]
    size = np.nan_to_num(np.abs(stored))
    usual = usual or spread_of(stored)
    # A cell far from the others is judged by its own distance from them.
    spread = np.fmax(usual.interquartile_range, np.abs(stored - usual.median))
    # A difference of two rounded numbers can be off by the rounding of the larger.
    input_rounding = 4 * np.nan_to_num(np.abs(points[:, inputs])) @ precision[inputs]
    input_rounding = np.minimum(input_rounding, _SHARE_OF_SIZE * usual.largest_size)
    own_rounding = _SHARE_OF_SIZE * size
    excused = np.maximum(own_rounding, input_rounding)
    excused = np.clip(excused, _SHARE_OF_SPREAD * spread, _LARGEST_SHARE_OF_SPREAD * spread)
    tolerance = excused + max(precision[column], _FLOAT64_ERROR) * size
    both_missing = np.isnan(found) & np.isnan(stored)
    return np.asarray(~(both_missing | (np.abs(found - stored) <= tolerance)))
