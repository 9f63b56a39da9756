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

_CLOSED = 1e-10  # of a gain: the gap that is left to rounding


class LinearScores(Protocol):
    """Its points have their derived cells filled in, by `with_derived`."""

    def with_derived(self, rows: Indices, points: Floats) -> Floats: ...

    def gains_at(self, pairs: ClassPairs, points: Floats) -> Floats: ...

    def slopes(self, pairs: ClassPairs) -> Floats:
        """Of each pair's gain in each number, as (pairs, columns)."""

    def best_levels(self, pairs: ClassPairs, column: int) -> Indices:
        """The level of a text column that gains most, for each pair."""

    def terms(self, pairs: ClassPairs, column: int, values: Floats) -> Floats:
        """What each value of a column adds to its pair's gain, beyond the row's own value."""


class LinearRelaxation:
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

        real = self._model.with_derived(regions.rows, points)
        best = real.copy()
        blame = np.zeros(points.shape)
        for block in (block for block in self._layout.blocks if block.is_tied):
            ranges = input_ranges(budget, regions, block.inputs)
            found = consequences(budget, block, regions.rows, ranges)
            is_possible &= found.is_possible
            for column, own in found.derived.items():
                best[:, column] = self._best_end(
                    pairs, column, own.low, own.high, own.may_be_missing
                )
                claimed = self._model.terms(pairs, column, best[:, column])
                shortfall = np.abs(claimed - self._model.terms(pairs, column, real[:, column]))
                blame += np.outer(np.nan_to_num(shortfall), self._layout.inputs_of_derived[column])

        # A column whose derived cells are more to blame than the budget's gap is just halved.
        derived_blame = blame[np.arange(len(regions)), bought.contested]
        contested = np.flatnonzero((bought.contested >= 0) & (bought.gap > derived_blame))
        cells = (contested, bought.contested[contested])
        blame[cells] = bought.gap[contested]
        split_at = np.full(points.shape, np.nan)
        split_at[cells] = self._cuts(regions, points, bought)[contested]
        is_partly_taken = self._partly_taken(np.append(action, -1)[bought.offer])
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
        nearest, gain, cost = [], [], []
        for column, own in zip(columns, parts, strict=True):
            rows = regions.rows[own.region]
            nearest.append(nearest_values(budget, column, rows, own.low, own.high))
            gain.append(self._model.terms(pairs[own.region], column, nearest[-1]))
            cost.append(piece_costs(budget, column, rows, nearest[-1], own.action))
        order = np.argsort(np.concatenate([own.region for own in parts]), kind="stable")
        pieces = Pieces.joined(parts)
        column_of = np.repeat(columns, [len(own.region) for own in parts])[order]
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
        end = np.clip(np.where(self._model.slopes(pairs)[:, column] > 0, high, low), -FAR, FAR)
        if not may_be_missing.any():
            return end
        blank = np.full(len(pairs), np.nan)
        gains_more = self._model.terms(pairs, column, blank) > self._model.terms(pairs, column, end)
        return np.where(may_be_missing & (gains_more | (low > high)), np.nan, end)

    def _cuts(self, regions: Regions, points: Floats, bought: Purchases) -> Floats:
        """Where to part the contested column's value from the one that was too dear."""
        cells = (np.arange(len(regions)), bought.contested)
        origin = self._budget.points[regions.rows, bought.contested]
        may_stay = (regions.low[cells] <= origin) & (origin <= regions.high[cells])
        # A fee is in doubt until staying is parted from moving.
        value = np.where(
            may_stay & (self._budget.costs.fee[bought.contested] > 0), origin, points[cells]
        )
        is_text = self._budget.text[bought.contested]
        value = np.where(is_text, points[cells], value)
        return np.where(bought.wanted > value, value, np.nextafter(value, -np.inf))

    def _partly_taken(self, action: Indices) -> Flags:
        """From the action behind each cell, the cells of actions that only some columns took."""
        changes = columns_of(self._budget.ties.actions, action.shape[1])
        cells = np.zeros(action.shape, dtype=bool)
        for place, columns in enumerate(changes):
            takes = action[:, columns] == place
            cells[:, columns] |= takes & ~takes.all(axis=1, keepdims=True)
        return cells
