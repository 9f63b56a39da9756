"""Tiles for l0 and cost budgets that say only whether two rows may meet: 0 if so, 1 if not."""

from typing import Any

import numpy as np

from blunt._types import Floats
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.pair import L0, GapSpec, gap_spec
from blunt.pairwise.tiles import ROUNDOFF

_FORBIDDEN = 1e30  # in place of an infinite cost, which float32 sums could not carry


class Meetings(Gaps):
    """Gaps whose tiles add up what each pair would have to spend to meet.

    The rows are encoded as three kinds of float32 column:

    - Ranks, for columns with a fee or a forbidden direction. Rounding could make two different
      values equal, but leaves their ranks apart.
    - Values, for columns with a price for each unit.
    - Flags for missing cells, since a missing cell can never meet a value.
    """

    def _width(self, spans: Floats) -> float:
        return 1.0

    def _prepare(self, centre: Floats) -> None:
        spec = gap_spec(self.budget)
        sides = (self.left, self.right)
        self._any_moves = [bool(self.budget.mobile[rows].any()) for rows in sides]
        all_move = [bool(self.budget.mobile[rows].all()) for rows in sides]
        # Tiles do not know which rows stay or which text is barred. The exact gap decides those.
        self._has_loose_tiles = self._any_moves != all_move or bool(spec.barred.any())

        fee, prices = self._fees_and_prices(spec, len(centre))
        is_forbidden = np.isinf(prices)
        prices = np.where(is_forbidden, 0.0, prices)
        low, high = self.budget.data.extent
        varies = high > low
        ranked = np.flatnonzero(varies & ((fee > 0) | is_forbidden.any(axis=0)))
        priced = np.flatnonzero(varies & prices.any(axis=0))
        highest_price = prices[:, priced].max(axis=0)

        # Values are scaled by their column's higher price, so that rounding errors are costs too.
        ranks = [np.unique(self.points[:, k], return_inverse=True)[1] for k in ranked]
        values = np.nan_to_num((self.points[:, priced] - centre[priced]) * highest_price)
        values = np.clip(values, -_FORBIDDEN, _FORBIDDEN)
        missing = np.isnan(self.points[:, self.budget.data.has_missing])
        cells = np.column_stack([*ranks, values, missing]).astype(np.float32)
        errors = (8 * ROUNDOFF * np.abs(values).sum(axis=1)).astype(np.float32)
        self._cells = [cells[rows] for rows in sides]
        self._errors = [errors[rows] for rows in sides]

        # Each column of `cells` gets a fee, a price for a rise and a price for a fall.
        finite_fee = np.minimum(fee, _FORBIDDEN)
        forbidding_prices = np.where(is_forbidden, _FORBIDDEN, 0)
        by_rank = np.vstack([finite_fee, forbidding_prices])[:, ranked]
        by_value = np.vstack([np.zeros(len(priced)), prices[:, priced] / highest_price])
        by_missing = np.tile([[_FORBIDDEN], [0], [0]], missing.shape[1])
        self._costs = np.hstack([by_rank, by_value, by_missing]).astype(np.float32)

    def _fees_and_prices(self, spec: GapSpec, n_columns: int) -> tuple[Floats, Floats]:
        """Each column's fee, and its prices as (2, columns).

        The first price applies if the right row has the higher value, and the second if it has the
        lower one.
        """
        if spec.norm == L0:
            return np.where(spec.up > 0, 1.0, np.inf), np.zeros((2, n_columns))
        left_moves, right_moves = self._any_moves
        if left_moves and right_moves:
            cheaper = np.minimum(spec.up, spec.down)
            return spec.fee, np.array([cheaper, cheaper])
        if left_moves:
            return spec.fee, np.array([spec.up, spec.down])
        return spec.fee, np.array([spec.down, spec.up])

    def most_mobile(self) -> tuple[float, float]:
        left_moves, right_moves = self._any_moves
        return float(left_moves), float(right_moves)

    def bounds(self, i: slice, j: slice, kernels: Any) -> Any:
        a, b = self._cells
        a_errors, b_errors = self._errors
        # Under l0 both rows' budgets count. Under a cost one row has to pay for all of it.
        n_payers = sum(self.most_mobile()) if self.spec.norm == L0 else 1
        with_rounding = 1 + 2 * (a.shape[1] + 8) * ROUNDOFF
        total = self.spec.reach / 2 * n_payers * with_rounding + 1e-30
        return kernels.spending_tile(a[i], b[j], a_errors[i], b_errors[j], self._costs, total)
