"""Tiles for l0 and cost budgets that say only whether two rows may meet: 0 if so, 1 if not."""

from typing import Any

import numpy as np

from blunt._types import Floats
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.pair import L0, gap_spec
from blunt.pairwise.tiles import ROUNDOFF

_CLOSED = 1e30  # in place of an infinite cost, which float32 sums could not carry


class Meetings(Gaps):
    """Fees and closed ways are read from each column's ranks, which rounding cannot reorder."""

    def _width(self, spans: Floats) -> float:
        return 1.0

    def _prepare(self, centre: Floats) -> None:
        spec, rows = gap_spec(self.budget), (self.left, self.right)
        self._mobile = [bool(self.budget.mobile[each].any()) for each in rows]
        uneven = self._mobile != [bool(self.budget.mobile[each].all()) for each in rows]
        self._has_loose_tiles = uneven or bool(spec.barred.any())  # the exact gap decides those
        if spec.norm == L0:
            fee, prices = np.where(spec.up > 0, 1.0, np.inf), np.zeros((2, len(centre)))
        else:
            fee, prices = spec.fee, np.array([spec.up, spec.down])
            ways = prices[:: 1 if self._mobile[0] else -1]  # for the right row less the left
            prices = np.tile(prices.min(axis=0), (2, 1)) if all(self._mobile) else ways
        closed, prices = np.isinf(prices), np.where(np.isinf(prices), 0.0, prices)
        low, high = self.budget.data.extent
        varies = high > low
        ranked = np.flatnonzero(varies & ((fee > 0) | closed.any(axis=0)))
        priced = np.flatnonzero(varies & prices.any(axis=0))
        dearest = prices[:, priced].max(axis=0)
        ranks = [np.unique(self.points[:, k], return_inverse=True)[1] for k in ranked]
        values = np.nan_to_num((self.points[:, priced] - centre[priced]) * dearest)
        values = np.clip(values, -_CLOSED, _CLOSED)
        missing = np.isnan(self.points[:, self.budget.data.has_missing])
        cells = np.column_stack([*ranks, values, missing]).astype(np.float32)
        errors = (8 * ROUNDOFF * np.abs(values).sum(axis=1)).astype(np.float32)
        self._sides = [(cells[each], errors[each]) for each in rows]
        by_rank = np.vstack([np.minimum(fee, _CLOSED), closed * _CLOSED])[:, ranked]
        by_value = np.vstack([np.zeros(len(priced)), prices[:, priced] / dearest])
        by_missing = np.tile([[_CLOSED], [0], [0]], missing.shape[1])
        self._terms = np.hstack([by_rank, by_value, by_missing]).astype(np.float32)

    def most_mobile(self) -> tuple[float, float]:
        return float(self._mobile[0]), float(self._mobile[1])

    def bounds(self, i: slice, j: slice, kernels: Any) -> Any:
        (a, a_errors), (b, b_errors) = self._sides
        payers = sum(self._mobile) if self.spec.norm == L0 else 1
        total = self.spec.reach / 2 * payers * (1 + 2 * (a.shape[1] + 8) * ROUNDOFF) + 1e-30
        return kernels.spending_tile(a[i], b[j], a_errors[i], b_errors[j], self._terms, total)
