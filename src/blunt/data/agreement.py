"""Whether a formula gives the column that was stored."""

import numpy as np

from blunt._types import Flags, Floats

# Any value may be off by this share of its column's spread.
_SHARE_OF_SPREAD = 1e-6
# A column that was once float32, or was written with seven digits, is off by a share of its size.
# That is excused up to a larger share of the spread. Six digits of a timestamp would hide minutes.
_SHARE_OF_SIZE = 1e-6
_LARGEST_SHARE_OF_SPREAD = 1e-3
_FLOAT64_ERROR = 8 * float(np.finfo(np.float64).eps)


def disagrees(
    found: Floats, points: Floats, column: int, inputs: list[int], precision: Floats
) -> Flags:
    """The rows where `found`, which was worked out from `inputs`, is not the stored `column`."""
    stored = points[:, column]
    size = np.nan_to_num(np.abs(stored))
    spread = _spread(stored)
    # A difference of two rounded numbers can be off by the rounding of the larger.
    of_inputs = 4 * np.nan_to_num(np.abs(points[:, inputs])) @ precision[inputs]
    of_size = _SHARE_OF_SIZE * size
    excused = np.maximum(of_size, np.minimum(of_inputs, of_size.max()))
    excused = np.clip(excused, _SHARE_OF_SPREAD * spread, _LARGEST_SHARE_OF_SPREAD * spread)
    tolerance = excused + max(precision[column], _FLOAT64_ERROR) * size
    both_missing = np.isnan(found) & np.isnan(stored)
    return np.asarray(~(both_missing | (np.abs(found - stored) <= tolerance)))


def _spread(cells: Floats) -> Floats:
    """For each cell, the interquartile range or, if larger, its own distance from the median.

    Quartiles of the distinct values ignore both an outlier and a common placeholder such as 0.
    """
    distinct = np.unique(cells[np.isfinite(cells)])
    if not len(distinct):
        return np.zeros(len(cells))
    low, median, high = np.quantile(distinct, [0.25, 0.5, 0.75])
    return np.asarray(np.fmax(high - low, np.abs(cells - median)))
