"""CatBoost's target statistics, worked out as it does from the tables in a saved model."""

from typing import Any

import numpy as np

from blunt._types import Floats
from blunt.evasion.descriptions.base import Unrecognised

_MULTIPLIER = np.uint64(0x4906BA494954CB65)  # CatBoost combines hashes with this constant
_EMPTY = 2**64 - 1  # the key of an unused slot in one of its tables


def is_whole_category(part: dict[str, Any]) -> bool:
    """Whether a statistic's part is the value of a categorical column, and not a yes/no test."""
    return bool(part["combination_element"] == "cat_feature_value")


class Statistic:
    """One target statistic: a table from combinations of values to numbers.

    Each of its `parts` supplies one value of the combination. A part is either the hash of a
    categorical cell, or the outcome (0 or 1) of a test on one column.
    """

    def __init__(self, saved: dict[str, Any], tables: dict[str, Any]) -> None:
        self.parts = saved["elements"]
        self.borders = saved["borders"]
        table = tables[saved["identifier"]]
        cells = np.array(table["hash_map"], dtype=object).reshape(-1, table["hash_stride"])
        keys = np.array([int(key) for key in cells[:, 0]], dtype=np.uint64)
        # Empty slots have the greatest key, so they sort last and are cut off.
        order = np.argsort(keys)[: np.count_nonzero(keys != _EMPTY)]
        self._keys = keys[order]
        # The last row is for any combination that was not seen in training.
        counts = np.vstack([cells[order, 1:], np.zeros(cells.shape[1] - 1)]).astype(np.float32)
        self._values = _values_from_counts(counts, saved, table)

    def values(self, parts: list[Any]) -> Floats:
        """Look the statistic up. `parts` gives a value, or an array of values, for each part."""
        keys = _table_keys(parts)
        places = np.searchsorted(self._keys, keys)
        is_seen = np.isin(keys, self._keys)
        return np.asarray(self._values[np.where(is_seen, places, -1)])

    def reads_whole(self, category: int) -> bool:
        """Whether the categorical column with this index is one of the parts."""
        return any(
            is_whole_category(part) and part["cat_feature_index"] == category for part in self.parts
        )

    def knows_only(self, options: list[list[int]]) -> bool:
        """Whether every key in the table is made from `options`, a list for each part."""
        combinations = [axis.ravel() for axis in np.meshgrid(*options)]
        return bool(np.isin(self._keys, _table_keys(combinations)).all())


def _values_from_counts(counts: Any, saved: dict[str, Any], table: dict[str, Any]) -> Floats:
    """The statistic for each row of counts: a smoothed frequency, shifted and scaled."""
    kind = saved["ctr_type"]
    target = saved["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        matching = counts[:, 0]
        total = np.float32(table["counter_denominator"])
    elif kind == "Buckets":
        matching = counts[:, target]
        total = counts.sum(axis=1)
    elif kind == "Borders":
        matching = counts[:, target + 1 :].sum(axis=1)
        total = counts.sum(axis=1)
    else:
        raise Unrecognised(f"CatBoost's statistic {kind!r} has no exact attack")
    frequency = (matching + saved["prior_numerator"]) / (total + saved["prior_denomerator"])
    return np.asarray((frequency + saved["shift"]) * saved["scale"], dtype=np.float64)


def _table_keys(parts: list[Any]) -> Any:
    """Hash the values of the parts into the table's keys, as CatBoost does."""
    key = np.zeros(1, dtype=np.uint64)
    for part in parts:
        values = np.atleast_1d(part).astype(np.int64).view(np.uint64)
        key = _MULTIPLIER * (key + _MULTIPLIER * values)
    return key
