"""A linear model as a relaxation: a derived column takes the best end of its range, at no cost."""

from typing import Protocol

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.actions import columns_of
from blunt.budgets.blocks.consequences import consequences, input_ranges
from blunt.budgets.blocks.layout import Layout
from blunt.budgets.blocks.pieces import Pieces, nearest_values, piece_costs, pieces_of
from blunt.budgets.blocks.regions import Regions
from blunt.budgets.domain import FAR
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.solvers.lagrangian import Offers, Purchases, buy, empty_purchases
from blunt.evasion.solvers.pairs import ClassPairs
from blunt.evasion.solvers.relaxation import Relaxed

_CLOSED = 1e-10  # a relative gap between bound and gain that counts as rounding


class LinearScores(Protocol):
    """A linear model's scores. It takes points whose derived cells are already filled in."""

    def with_derived(self, rows: Indices, points: Floats) -> Floats:
        """The points, with their derived cells filled in."""

    def gains_at(self, pairs: ClassPairs, points: Floats) -> Floats:
        """The gain of each pair at its point."""

    def slopes(self, pairs: ClassPairs) -> Floats:
        """The slope of each pair's gain in each numeric column, as (pairs, columns)."""

    def best_levels(self, pairs: ClassPairs, column: int) -> Indices:
        """The level of a text column that gains most, for each pair."""

    def terms(self, pairs: ClassPairs, column: int, values: Floats) -> Floats:
        """What each value of a column adds to its pair's gain, beyond the row's own value."""


class LinearRelaxation:
    """A `Relaxation` that bounds each region with a Lagrange multiplier on the budget."""

    tie = 0.0

    def __init__(self, model: LinearScores, budget: FittedBudget, layout: Layout) -> None:
        self._model = model
        self._budget = budget
        self._layout = layout

    def gains(self, pairs: ClassPairs, points: Floats) -> Floats:
        return self._model.gains_at(pairs, self._model.with_derived(pairs.rows, points))

    def tolerance(self, pairs: ClassPairs, gains: Floats) -> Floats:
        return np.asarray(_CLOSED * (1 + np.abs(gains)))

    def solve(self, regions: Regions, pairs: ClassPairs, max_nodes: int, depth: Indices) -> Relaxed:
        budget = self._budget
        offers, action = self._offers(regions, pairs)
        bought = empty_purchases(len(regions), len(budget.free))
        buy(offers, budget.costs, regions.total, bought)
        points = np.where(bought.offer < 0, budget.points[regions.rows], bought.value)
        is_possible = ~np.isnan(bought.gap) & (bought.offer[:, budget.columns] >= 0).all(axis=1)

        # `best` is the point with each derived column at the best end of its range. The inputs of a
        # derived column are blamed for the gain by which its real value falls short of that.
        real = self._model.with_derived(regions.rows, points)
        best = real.copy()
        blame = np.zeros(points.shape)
        for block in (block for block in self._layout.blocks if block.is_tied):
            ranges = input_ranges(budget, regions, block.inputs)
            found = consequences(budget, block, regions.rows, ranges)
            is_possible &= found.is_possible
            for column, derived in found.derived.items():
                best[:, column] = self._best_end(
                    pairs, column, derived.low, derived.high, derived.may_be_missing
                )
                claimed = self._model.terms(pairs, column, best[:, column])
                shortfall = np.abs(claimed - self._model.terms(pairs, column, real[:, column]))
                blame += np.outer(np.nan_to_num(shortfall), self._layout.inputs_of_derived[column])

        # The contested column is cut next to its value if the budget's gap exceeds its blame so
        # far. Any other column is cut in half, which NaN in `split_at` asks for.
        derived_blame = blame[np.arange(len(regions)), bought.contested]
        contested = np.flatnonzero((bought.contested >= 0) & (bought.gap > derived_blame))
        cells = (contested, bought.contested[contested])
        blame[cells] = bought.gap[contested]
        split_at = np.full(points.shape, np.nan)
        split_at[cells] = self._cuts(regions, points, bought)[contested]

        # An action that is only partly taken gets more blame than anything else.
        action_of_cell = np.append(action, -1)[bought.offer]
        is_partly_taken = self._partly_taken(action_of_cell)
        blame[is_partly_taken] = blame.max(initial=0) + 1

        bound = np.where(is_possible, self._model.gains_at(pairs, best) + bought.gap, -np.inf)
        kept = np.flatnonzero(is_possible & (bound >= pairs.prune_below))
        return Relaxed(
            bound=bound,
            is_finished=np.ones(len(regions), dtype=bool),
            work=np.ones(len(regions), dtype=np.int64),
            region=kept,
            points=points[kept],
            claimed=bound[kept],
            blame=blame[kept],
            split_at=split_at[kept],
        )

    def _offers(self, regions: Regions, pairs: ClassPairs) -> tuple[Offers, Indices]:
        """The offers of every column, and the action behind each."""
        budget = self._budget
        slopes = self._model.slopes(pairs)
        columns = budget.columns.tolist()
        parts = [
            pieces_of(budget, regions, column, self._levels(pairs, column)) for column in columns
        ]
        nearest = []
        gain = []
        cost = []
        for column, part in zip(columns, parts, strict=True):
            rows = regions.rows[part.region]
            nearest.append(nearest_values(budget, column, rows, part.low, part.high))
            gain.append(self._model.terms(pairs[part.region], column, nearest[-1]))
            cost.append(piece_costs(budget, column, rows, nearest[-1], part.action))
        order = np.argsort(np.concatenate([part.region for part in parts]), kind="stable")
        pieces = Pieces.joined(parts)
        column_of = np.repeat(columns, [len(part.region) for part in parts])[order]
        offers = Offers(
            start=np.searchsorted(pieces.region, np.arange(len(regions) + 1)),
            column=column_of,
            low=pieces.low,
            high=pieces.high,
            origin=budget.points[regions.rows[pieces.region], column_of],
            nearest=np.concatenate(nearest)[order],
            gain=np.concatenate(gain)[order],
            cost=np.concatenate(cost)[order],
            slope=slopes[pieces.region, column_of],
            is_whole=budget.integer[column_of],
        )
        return offers, pieces.action

    def _levels(self, pairs: ClassPairs, column: int) -> Indices | None:
        """The levels worth offering, or None for all. Free, untied text takes only its best."""
        budget = self._budget
        if budget.is_tied or not (budget.text[column] and budget.free[column]):
            return None
        return np.unique(self._model.best_levels(pairs, column))

    def _best_end(
        self, pairs: ClassPairs, column: int, low: Floats, high: Floats, may_be_missing: Flags
    ) -> Floats:
        """The end of a derived column's range that gains most, or NaN if a blank does."""
        end = np.clip(np.where(self._model.slopes(pairs)[:, column] > 0, high, low), -FAR, FAR)
        if not may_be_missing.any():
            return end
        blank = np.full(len(pairs), np.nan)
        gains_more = self._model.terms(pairs, column, blank) > self._model.terms(pairs, column, end)
        return np.where(may_be_missing & (gains_more | (low > high)), np.nan, end)

    def _cuts(self, regions: Regions, points: Floats, bought: Purchases) -> Floats:
        """Where to cut the contested column, to separate its value from the unaffordable one."""
        cells = (np.arange(len(regions)), bought.contested)
        origin = self._budget.points[regions.rows, bought.contested]
        may_stay = (regions.low[cells] <= origin) & (origin <= regions.high[cells])
        # With a fee, cut at the row's own value, to separate staying from paying the fee.
        has_fee = self._budget.costs.fee[bought.contested] > 0
        value = np.where(may_stay & has_fee, origin, points[cells])
        is_text = self._budget.text[bought.contested]
        value = np.where(is_text, points[cells], value)
        return np.where(bought.wanted > value, value, np.nextafter(value, -np.inf))

    def _partly_taken(self, action: Indices) -> Flags:
        """Flags the cells set by an action that not all of its columns took.

        `action` is (regions, columns), and holds the action behind each cell or -1.
        """
        changes = columns_of(self._budget.ties.actions, action.shape[1])
        cells = np.zeros(action.shape, dtype=bool)
        for place, columns in enumerate(changes):
            takes = action[:, columns] == place
            cells[:, columns] |= takes & ~takes.all(axis=1, keepdims=True)
        return cells
