"""CatBoost's target statistics, worked out as it does from the tables in a saved model."""

from typing import Any

import numpy as np

from blunt._types import Floats
from blunt.evasion.descriptions.base import Unrecognised

_MULTIPLIER, _EMPTY = np.uint64(0x4906BA494954CB65), 2**64 - 1  # of CatBoost's hash tables


class Statistic:
    """A function of a few `parts`: whole categories, and tests of one column."""

    def __init__(self, saved: dict[str, Any], tables: dict[str, Any]) -> None:
        self.parts, self.borders, table = (
            saved["elements"],
            saved["borders"],
            tables[saved["identifier"]],
        )
        cells = np.array(table["hash_map"], dtype=object).reshape(-1, table["hash_stride"])
        keys = np.array([int(key) for key in cells[:, 0]], dtype=np.uint64)
        order = np.argsort(keys)[: np.count_nonzero(keys != _EMPTY)]
        self._keys = keys[order]
        # The last row is for a combination that it has not seen.
        counts = np.vstack([cells[order, 1:], np.zeros(cells.shape[1] - 1)]).astype(np.float32)
        kind, target = saved["ctr_type"], saved["target_border_idx"]
        if kind in ("Counter", "FeatureFreq"):
            good, total = counts[:, 0], np.float32(table["counter_denominator"])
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
        return {
            "cat_feature_index": category,
            "combination_element": "cat_feature_value",
        } in self.parts

    def knows_only(self, hashes: list[int]) -> bool:
        """For a statistic of one category: whether it was trained on no other values."""
        return bool(np.isin(self._keys, _combined([hashes])).all())


def _combined(parts: list[Any]) -> Any:
    key = np.zeros(1, dtype=np.uint64)
    for part in parts:
        key = _MULTIPLIER * (
            key + _MULTIPLIER * np.atleast_1d(part).astype(np.int64).view(np.uint64)
        )
    return key
