"""CatBoost's target statistics, worked out as it does from the tables in a saved model."""

from typing import Any

import numpy as np

from blunt._types import Floats
from blunt.evasion.descriptions.base import Unrecognised

# Of CatBoost's hash tables.
_MULTIPLIER = np.uint64(0x4906BA494954CB65)
_EMPTY = 2**64 - 1


def is_whole_category(part: dict[str, Any]) -> bool:
    return bool(part["combination_element"] == "cat_feature_value")


class Statistic:
    """A function of a few `parts`: whole categories, and tests of one column."""

    def __init__(self, saved: dict[str, Any], tables: dict[str, Any]) -> None:
        self.parts = saved["elements"]
        self.borders = saved["borders"]
        table = tables[saved["identifier"]]
        cells = np.array(table["hash_map"], dtype=object).reshape(-1, table["hash_stride"])
        keys = np.array([int(key) for key in cells[:, 0]], dtype=np.uint64)
        order = np.argsort(keys)[: np.count_nonzero(keys != _EMPTY)]
        self._keys = keys[order]
        # The last row is for a combination that it has not seen.
        counts = np.vstack([cells[order, 1:], np.zeros(cells.shape[1] - 1)]).astype(np.float32)
        kind = saved["ctr_type"]
        target = saved["target_border_idx"]
        if kind in ("Counter", "FeatureFreq"):
            good = counts[:, 0]
            total = np.float32(table["counter_denominator"])
        elif kind in ("Borders", "Buckets"):
            good = counts[:, target] if kind == "Buckets" else counts[:, target + 1 :].sum(axis=1)
            total = counts.sum(axis=1)
        else:
            raise Unrecognised(f"CatBoost's statistic {kind!r} has no exact attack")
        share = (good + saved["prior_numerator"]) / (total + saved["prior_denomerator"])
        self._values = ((share + saved["shift"]) * saved["scale"]).astype(np.float64)

    def values(self, parts: list[Any]) -> Floats:
        """For each part, a hash or the outcome of its test, or an array of them."""
        keys = _combined(parts)
        places = np.searchsorted(self._keys, keys)
        return np.asarray(self._values[np.where(np.isin(keys, self._keys), places, -1)])

    def reads_whole(self, category: int) -> bool:
        return any(
            is_whole_category(part) and part["cat_feature_index"] == category for part in self.parts
        )

    def knows_only(self, options: list[list[int]]) -> bool:
        """Whether it was trained on no values but these, which are listed for each part."""
        combinations = [axis.ravel() for axis in np.meshgrid(*options)]
        return bool(np.isin(self._keys, _combined(combinations)).all())


def _combined(parts: list[Any]) -> Any:
    key = np.zeros(1, dtype=np.uint64)
    for part in parts:
        values = np.atleast_1d(part).astype(np.int64).view(np.uint64)
        key = _MULTIPLIER * (key + _MULTIPLIER * values)
    return key
