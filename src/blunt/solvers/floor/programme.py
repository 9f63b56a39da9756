"""The floor's programme, by column generation.

    minimise  Σ w_i·loss(m_i)  subject to  m_i + m_j <= K·g_ij  for rows of different classes
    maximise  Σ w_i·L(q_i) - K·Σ μ_ij·g_ij  where  q_i = Σ_j μ_ij / w_i <= 1

Any feasible margins m bound the common optimum from above, and any feasible masses μ from below.
With no bound on K, this is the programme of Bhagoji, Cullina, Sehwag and Mittal (2021).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from blunt._runtime import progress
from blunt._runtime.execution import OutOfTime
from blunt._types import Floats, Indices
from blunt.errors import ConvergenceError
from blunt.losses import ProperLoss
from blunt.solvers.costs import Cost
from blunt.solvers.floor.auction import market, run_auction
from blunt.solvers.floor.conflicts import Conflicts
from blunt.solvers.floor.demand import demand, row_risk
from blunt.solvers.pricing.price import Prices, distinct, price

# Tuned for speed by benchmarks/floor.py. No bound depends on them.
_FIRST_ARCS, _NEW_ARCS, _KEPT_ARCS = 8, 4, 4  # for each node
# Only a guard against a solve that does not end.
_ROUNDS = 300


@dataclass(frozen=True)
class Bracket:
    lower: float
    upper: float
    arcs: Indices
    mass: Floats  # (arcs,) proves `lower`
    costs: Floats  # (arcs,) K·g
    margin: Floats  # (nodes,) proves `upper`


class Programme:
    """Each solve starts from the last one's arcs and margins, which serves nearby radii well."""

    def __init__(
        self, conflicts: Conflicts, loss: ProperLoss, lipschitz: float | None, tol: float
    ) -> None:
        self._conflicts, self._loss, self._tol = conflicts, loss, tol
        slope = math.inf if lipschitz is None else lipschitz * conflicts.gaps.unit
        self._cost = Cost(1, slope)
        self._positive = conflicts.codes == 1
        negative = demand(loss, False, tol / 4)
        self._demands = (negative, negative if loss.symmetric else demand(loss, True, tol / 4))
        self._rng = np.random.default_rng(0)
        # The auction needs two sides. With more classes, every node stands on both, at half its
        # weight; by convexity the mean of its two margins is as good as either.
        self._copies = 1 if conflicts.classes == 2 else 2
        self._margin = np.zeros(self._copies * len(conflicts.weight))
        self._arcs = np.empty(0, dtype=np.int64)
        self._flow = np.empty((self._copies, 0))
        self._costs, self._radius = np.empty(0), 0.0

    def solve(self, radius: float) -> Bracket:
        """If time runs out, the best proof and margins so far."""
        # No loss is below 0, and margins of 0 break no constraint.
        nothing, level = np.empty(0), np.zeros(len(self._conflicts.weight))
        best = Bracket(0.0, self._upper(level), nothing.astype(np.int64), nothing, nothing, level)
        try:
            for found in self._brackets(radius):
                proof = found if found.lower >= best.lower else best
                model = found if found.upper <= best.upper else best
                best = replace(proof, upper=model.upper, margin=model.margin)
        except OutOfTime:
            return best
        return found

    def _brackets(self, radius: float) -> Iterator[Bracket]:
        conflicts, scale = self._conflicts, self._loss.blunt_loss
        conflicts.gaps.set_radius(radius)
        if radius < self._radius or math.isfinite(self._cost.slope):  # else all still meet
            self._costs = self._cost.of(conflicts.exact_gaps(self._arcs))
            self._keep(np.isfinite(self._costs))
        self._radius = radius
        self._add(self._price(_FIRST_ARCS, scale / 10).arcs())
        first, last, finest = scale, scale / 16, self._tol
        upper, margin, previous = math.inf, self._margin, 0.0
        # Pricing adds noise of the size of the typical violation. Without it, all rows would list
        # the same few partners.
        typical = scale
        for round_number in range(_ROUNDS):
            self._auction(first, last)
            lower, mass = self._lower()
            yield Bracket(lower, upper, self._arcs, mass, self._costs, margin)
            prices = self._price(_NEW_ARCS, max(last, typical / 2))
            excess = self._excess(prices)
            typical = float(conflicts.weight @ excess)
            feasible = self._freed(self._node_margins() - excess / 2)
            if (value := self._upper(feasible)) < upper:
                upper, margin = value, feasible
            gap = upper - lower
            yield Bracket(lower, upper, self._arcs, mass, self._costs, margin)
            if gap <= 0.99 * self._tol:
                return
            done = math.log(max(scale / gap, 1)) / math.log(max(scale / self._tol, 2))
            progress.report(f"round {round_number + 1}: {lower:.6f} to {upper:.6f}", done)
            if lower > previous + self._tol / 10:
                self._prune(last)
            previous = max(previous, lower)
            self._add(prices.arcs())
            if excess.max() <= 2 * last <= 2 * finest:  # no arc is missing, so the step is too long
                finest = max(finest / 4, 1e-13 * scale)
            first = max(min(excess.max() / 4, scale), last / 4)
            last = max(min(last, gap / 10), finest)
        raise ConvergenceError(
            f"the floor's solver stopped between {previous:.9g} and {upper:.9g}, which is "
            f"wider than tol={self._tol:g}; use a larger tol"
        )

    def _auction(self, first: float, last: float) -> None:
        conflicts, costs = self._conflicts, self._costs
        (i, j), nodes = conflicts.nodes(self._arcs), len(conflicts.weight)
        if self._copies == 1:
            sides = (conflicts.lefts, conflicts.weight, i, j, costs)
        else:
            ends = np.concatenate([i, j]), np.concatenate([j, i]) + nodes
            sides = (nodes, np.tile(conflicts.weight / 2, 2), *ends, np.tile(costs, 2))
        run_auction(
            market(*sides, self._demands), self._margin, self._flow.reshape(-1), first, last
        )

    def _node_margins(self) -> Floats:
        return np.asarray(self._margin.reshape(self._copies, -1).mean(axis=0))

    def _price(self, count: int, jitter: float) -> Prices:
        conflicts, margin = self._conflicts, self._node_margins()
        u, v = margin[: conflicts.lefts], margin[conflicts.offset :]
        return price(conflicts.gaps, self._cost, u, v, count, jitter, self._rng)

    def _excess(self, prices: Prices) -> Floats:
        """By how much each node's worst constraint is broken."""
        conflicts = self._conflicts
        excess = np.zeros(len(conflicts.weight))
        excess[: conflicts.lefts] = -prices.left.min_reduced_cost
        excess[conflicts.offset :] = np.maximum(
            excess[conflicts.offset :], -prices.right.min_reduced_cost
        )
        return excess

    def _freed(self, margin: Floats) -> Floats:
        """With no bound on K, a node that can touch no other may have any margin."""
        alone = (margin + margin.min() > 1e-9) & math.isinf(self._cost.slope)
        return np.where(alone, np.inf, margin)

    def _upper(self, margin: Floats) -> float:
        losses = self._loss.canonical(self._positive, np.where(self._positive, margin, -margin))
        return float(self._conflicts.weight @ losses)

    def _lower(self) -> tuple[float, Floats]:
        weight, (i, j) = self._conflicts.weight, self._conflicts.nodes(self._arcs)
        mass, q = within_weights(i, j, self._flow.sum(axis=0), weight)
        return float(weight @ row_risk(self._loss, self._positive, q) - mass @ self._costs), mass

    def _add(self, found: Indices) -> None:
        new = np.setdiff1d(distinct(found), self._arcs, assume_unique=True)
        costs = self._cost.of(self._conflicts.exact_gaps(new))
        new, costs = new[np.isfinite(costs)], costs[np.isfinite(costs)]
        self._arcs, self._costs = np.append(self._arcs, new), np.append(self._costs, costs)
        self._flow = np.hstack([self._flow, np.zeros((self._copies, len(new)))])

    def _prune(self, step: float) -> None:
        (i, j), margin = self._conflicts.nodes(self._arcs), self._node_margins()
        slack, place = self._costs - margin[i] - margin[j], _KEPT_ARCS * len(margin)
        if place < len(slack):
            near = slack <= max(np.partition(slack, place)[place], 4 * step)
            self._keep(near | self._flow.any(axis=0))

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        self._arcs, self._costs = self._arcs[kept], self._costs[kept]
        self._flow = np.ascontiguousarray(self._flow[:, kept])


def within_weights(i: Indices, j: Indices, mass: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The masses, cut back so that no row carries more than it weighs, and each row's share q."""

    def shares(mass: Floats) -> Floats:
        carried = np.bincount(np.append(i, j), np.tile(mass, 2), len(weight))
        return np.divide(carried, weight, out=np.zeros(len(weight)), where=weight > 0)

    # The margin keeps q below 1 in whichever order a checker adds the masses up.
    over = np.maximum(shares(mass) * (1 + 1e-12), 1)
    mass = mass / np.maximum(over[i], over[j])
    return mass, shares(mass)
