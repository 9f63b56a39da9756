"""The budgets in which a row pays for each cell that it changes: cost, and l0 with fees of 1."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blunt._messages import message, option
from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import AFFORDABLE, FAR, WHOLE, FittedBudget
from blunt.budgets.knapsack import MoveCosts
from blunt.budgets.norms.cost import spending
from blunt.budgets.purchases import best_purchases


@dataclass(frozen=True, eq=False, kw_only=True)
class PricedBudget(FittedBudget):
    price: Floats  # (2, columns) for each unit down and up; infinite where that is forbidden
    fee: Floats  # (columns,) infinite for a column that has no way to change
    choices: dict[int, Indices]  # for some text columns, the codes that a cell may be changed to

    @property
    def is_priced(self) -> bool:
        return True

    @property
    def is_discrete(self) -> bool:
        return True

    @property
    def rounds_moves(self) -> bool:
        return False  # a row takes its partner's own values, which are whole

    @cached_property
    def fees(self) -> Floats:
        """`fee`, with the columns that were frozen since."""
        return np.where(self.moving | (self.text & ~self.frozen & ~self.free), self.fee, np.inf)

    @cached_property
    def prices(self) -> Floats:
        """`price`, with the one-way columns."""
        return np.where(self.ways > 0, self.price, np.where(self.text, 0.0, np.inf))

    @cached_property
    def changeable_text(self) -> Flags:
        return self.text & (self.fees <= self.costs.total)

    @cached_property
    def max_move(self) -> Floats:
        left = np.where(self.fees <= self.costs.total, np.maximum(self.radius - self.fees, 0), -1)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            steps = np.where(self.prices > 0, np.minimum(left / self.prices, 1e300), 1e300)
        steps = np.where((left >= 0) & ~self.text, steps, 0.0)
        return np.where(self.integer, np.floor(steps * WHOLE), steps)

    @property
    def unbounded(self) -> Flags:
        return np.asarray(super().unbounded | (self.max_move > FAR).any(axis=0))

    @cached_property
    def costs(self) -> MoveCosts:
        fall, rate, fee = (np.where(np.isinf(x), 0.0, x) for x in (*self.prices, self.fees))
        total = np.floor(self.radius) if self.norm_name == "l0" else self.radius * AFFORDABLE
        return MoveCosts(rate, fall, fee, 1, float(total))

    def allowed_levels(self, column: int) -> Flags:
        codes = np.arange(len(self.data.levels[column]))
        return np.isin(codes, self.choices.get(column, codes))

    def has_listed_levels(self, column: int) -> bool:
        return column in self.choices or super().has_listed_levels(column)

    def obstacle_to_floor(self, lipschitz: float | None = None) -> str | None:
        if self.norm_name == "cost" and self.movers.sum() > 1:
            return message(
                "under a cost, whether two rows that both pay can meet is a partition problem; "
                "name one class in ",
                option("movers"),
                ", or count cells with ",
                option("norm", "l0"),
            )
        if self.norm_name == "cost" and lipschitz is not None:
            said = "under a cost, only whether two rows meet is known, not how near they can come"
            return message(said, "; leave out ", option("lipschitz"))
        return super().obstacle_to_floor(lipschitz)

    def terms(self) -> dict[str, Any] | None:
        terms = super().terms()
        if terms is None or self.norm_name == "l0":
            return terms
        down, up, fee = (
            [None if np.isinf(amount) else amount for amount in amounts.tolist()]
            for amounts in (*self.prices, self.fees)
        )
        choices = [[k, codes.tolist()] for k, codes in self.choices.items() if fee[k] is not None]
        return terms | {"price": [down, up], "fee": fee, "choices": choices}

    def length(self, move: Floats) -> float:
        return float(spending(np.array([move, -move]), self.costs).max())

    def lengths(self, rows: Indices, moved: Floats) -> Floats:
        return spending(moved - self.points[rows], self.costs)

    def meeting_radii(self, i: Indices, j: Indices) -> Floats:
        first, second = self._price_of(i, j), self._price_of(j, i)
        if self.norm_name == "cost":
            return np.minimum(first, second)
        both = self.mobile[i] & self.mobile[j]
        return np.where(both, np.ceil(first / 2), np.minimum(first, second))

    def _price_of(self, rows: Indices, others: Indices) -> Floats:
        """What each row would pay to become the other."""
        a, b = self.points[rows], self.points[others]
        apart = np.nan_to_num(b - a)
        closed = np.isinf(np.where(apart > 0, self.prices[1], self.prices[0]) + self.fees)
        for k, codes in self.choices.items():
            closed[:, k] |= ~np.isin(b[:, k], codes)
        stuck = (np.isnan(a) != np.isnan(b)) | ((apart != 0) & (closed | ~self.mobile[rows, None]))
        return np.where(stuck.any(axis=1), np.inf, spending(apart, self.costs))

    def closing_radius(self) -> float:
        spans = np.nan_to_num(self.data.extent[1] - self.data.extent[0])
        dearest = (
            self.costs.fee @ (spans > 0) + np.maximum(self.costs.rate, self.costs.fall) @ spans
        )
        return self.nearest_radius(float(dearest) * (1.001 if self.norm_name == "cost" else 1))

    def nearest_radius(self, radius: float) -> float:
        return float(round(radius)) if self.norm_name == "l0" else radius

    def _keep_to_values(self, rows: Indices, moved: Floats) -> None:
        origin = self.points[rows]
        np.copyto(moved, np.rint(moved), where=self.integer | self.text)
        closed = np.where(moved > origin, self.max_move[1], self.max_move[0]) == 0
        for k in np.flatnonzero(self.changeable_text).tolist():
            closed[:, k] = ~np.isin(moved[:, k], np.flatnonzero(self.allowed_levels(k)))
        np.copyto(moved, np.clip(moved, *self._free_ends(np.inf)), where=self.unbounded)
        np.copyto(moved, origin, where=closed)

    def maximise_in_reals(
        self,
        rows: Indices,
        direction: Floats,
        ranges: float,
        max_nodes: int,
        level_gains: dict[int, Floats] | None = None,
    ) -> tuple[Floats, Floats]:
        origin, (low, high) = self.points[rows], self.bounding_box(rows, ranges)
        wanted = np.where(direction > 0, high, np.where(direction < 0, low, origin))
        pull, each = np.abs(direction), np.arange(len(rows))
        limits = np.nan_to_num(np.abs(wanted - origin)) * ~self.free
        for k in np.flatnonzero(self.changeable_text).tolist():
            codes = np.arange(len(self.data.levels[k]))
            gains = level_gains[k] if level_gains else direction[:, [k]] * codes
            best = np.where(self.allowed_levels(k), gains, -np.inf).argmax(axis=1)
            pull[:, k] = gains[each, best] - gains[each, origin[:, k].astype(np.int64)]
            wanted[:, k], limits[:, k] = best, self.mobile[rows] & self.allowed_levels(k)[best]
        costs, whole = self.costs, self.integer | self.text
        price = np.where(direction > 0, costs.rate, costs.fall)
        moves, shortfall = best_purchases(
            pull, limits, price, costs.fee, whole, costs.total, max_nodes
        )
        moved = origin + np.sign(direction) * moves
        moved = np.where(np.abs(moved - origin) > moves, np.nextafter(moved, origin), moved)
        return np.where(self.free | ((moves == limits) & (moves > 0)), wanted, moved), shortfall

    def sample(self, rows: Indices, rng: np.random.Generator) -> Floats:
        """Each row buys moves at random, until it has spent what it can."""
        worth = self.costs.fee + self.radius * self.costs.is_metered
        direction = rng.standard_normal((len(rows), len(worth))) * np.where(worth > 0, worth, 1)
        gains = {}
        for k in np.flatnonzero(self.changeable_text).tolist():
            codes = np.arange(len(self.data.levels[k]))
            drawn = rng.choice(codes[self.allowed_levels(k)], (len(rows), 1))
            gains[k] = (drawn == codes) * np.abs(direction[:, [k]])
        direction /= np.where(self.reach > 0, self.reach, 1)
        moved = self.project(rows, self.maximise_in_reals(rows, direction, 0.0, 1, gains)[0])
        return self.with_free_cells_drawn(rows, moved, self.free, rng)

    def _meeting_points(self, rows: Indices, partners: Indices) -> Floats:
        """A midpoint would cost both rows the fee. So the earlier row moves first."""
        first, second = np.minimum(rows, partners), np.maximum(rows, partners)
        reached = self.project(first, self.points[second])
        return np.where((rows == first)[:, None], self.points[second], reached)
