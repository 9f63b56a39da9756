"""The floor's programme, by column generation.

    minimise  Σ w_i·loss(m_i)  subject to  m_i + m_j <= K·g_ij  for rows of different classes
    maximise  Σ w_i·L(q_i) - K·Σ μ_ij·g_ij  where  q_i = Σ_j μ_ij / w_i <= 1

Node i has the weight w_i and the margin m_i. A pair has the gap g_ij and the mass μ_ij. L is the
loss's Bayes risk, and K is the models' Lipschitz constant.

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
_FIRST_ARCS = 8  # listed for each node by the first scan
_NEW_ARCS = 4  # listed for each node by each later scan
_KEPT_ARCS = 4  # kept for each node when arcs are pruned
# Only a guard against a solve that does not end.
_ROUNDS = 300


@dataclass(frozen=True, kw_only=True)
class Bracket:
    """Two bounds on the optimum, each with its proof."""

    lower: float
    upper: float
    arcs: Indices
    mass: Floats  # (arcs,) proves `lower`
    costs: Floats  # (arcs,) K·g
    margin: Floats  # (nodes,) proves `upper`


class Programme:
    """The floor's programme, at any radius. A solve starts from the last one's arcs and margins."""

    def __init__(
        self, conflicts: Conflicts, loss: ProperLoss, lipschitz: float | None, tol: float
    ) -> None:
        self._conflicts = conflicts
        self._loss = loss
        self._tol = tol
        slope = math.inf if lipschitz is None else lipschitz * conflicts.gaps.unit
        self._cost = Cost(1, slope)
        self._is_positive = conflicts.codes == 1
        negative = demand(loss, is_positive=False, max_error=tol / 4)
        positive = negative if loss.symmetric else demand(loss, is_positive=True, max_error=tol / 4)
        self._demands = (negative, positive)
        self._rng = np.random.default_rng(0)
        # The auction needs two sides. With more classes, every node stands on both, at half its
        # weight; by convexity the mean of its two margins is as good as either.
        self._n_copies = 1 if conflicts.n_classes == 2 else 2
        self._margin = np.zeros(self._n_copies * len(conflicts.weight))
        self._arcs = np.empty(0, dtype=np.int64)
        self._flow = np.empty((self._n_copies, 0))
        self._costs = np.empty(0)
        self._radius = 0.0

    def solve(self, radius: float) -> Bracket:
        """A bracket within the tolerance or, if time runs out, the best bounds found so far."""
        # No loss is below 0, and margins of 0 break no constraint.
        zero_margins = np.zeros(len(self._conflicts.weight))
        best = Bracket(
            lower=0.0,
            upper=self._upper(zero_margins),
            arcs=np.empty(0, dtype=np.int64),
            mass=np.empty(0),
            costs=np.empty(0),
            margin=zero_margins,
        )
        try:
            for found in self._brackets(radius):
                best_lower = found if found.lower >= best.lower else best
                best_upper = found if found.upper <= best.upper else best
                best = replace(best_lower, upper=best_upper.upper, margin=best_upper.margin)
        except OutOfTime:
            return best
        return found

    def _brackets(self, radius: float) -> Iterator[Bracket]:
        """Yield a bracket after each auction and each scan, until one is within the tolerance."""
        conflicts = self._conflicts
        scale = self._loss.blunt_loss
        self._set_radius(radius)
        self._add_arcs(self._price(_FIRST_ARCS, jitter=scale / 10).arcs())
        first_step = scale
        last_step = scale / 16
        finest_step = self._tol
        upper = math.inf
        margin = self._margin
        highest_lower = 0.0
        # Pricing adds noise of the size of the typical violation. Without it, all rows would list
        # the same few partners.
        typical_violation = scale
        for round_number in range(_ROUNDS):
            self._run_auction(first_step, last_step)
            lower, mass = self._lower()
            bracket = Bracket(
                lower=lower,
                upper=upper,
                arcs=self._arcs,
                mass=mass,
                costs=self._costs,
                margin=margin,
            )
            yield bracket

            prices = self._price(_NEW_ARCS, jitter=max(last_step, typical_violation / 2))
            violations = self._worst_violations(prices)
            typical_violation = float(conflicts.weight @ violations)
            # If both ends of a pair give up half of their worst violation, its constraint holds.
            feasible = self._free_isolated_nodes(self._node_margins() - violations / 2)
            if (value := self._upper(feasible)) < upper:
                upper = value
                margin = feasible
            yield replace(bracket, upper=upper, margin=margin)

            width = upper - lower
            if width <= 0.99 * self._tol:
                return
            done = math.log(max(scale / width, 1)) / math.log(max(scale / self._tol, 2))
            progress.report(f"round {round_number + 1}: {lower:.6f} to {upper:.6f}", done)
            if lower > highest_lower + self._tol / 10:
                self._prune_arcs(last_step)
            highest_lower = max(highest_lower, lower)
            self._add_arcs(prices.arcs())
            no_arc_is_missing = violations.max() <= 2 * last_step
            if no_arc_is_missing and last_step <= finest_step:
                # The bracket is open only because the auction's step is too long.
                finest_step = max(finest_step / 4, 1e-13 * scale)
            first_step = max(min(violations.max() / 4, scale), last_step / 4)
            last_step = max(min(last_step, width / 10), finest_step)
        raise ConvergenceError(
            f"the floor's solver stopped between {highest_lower:.9g} and {upper:.9g}, which is "
            f"wider than tol={self._tol:g}; use a larger tol"
        )

    def _set_radius(self, radius: float) -> None:
        """Bring the known arcs' costs up to date, and drop the arcs that no longer meet."""
        self._conflicts.gaps.set_radius(radius)
        # With no bound on K every known arc costs 0, and it still does at a longer radius.
        if radius < self._radius or math.isfinite(self._cost.slope):
            self._costs = self._cost.of(self._conflicts.exact_gaps(self._arcs))
            self._keep_arcs(np.isfinite(self._costs))
        self._radius = radius

    def _run_auction(self, first_step: float, last_step: float) -> None:
        """Improve the margins and the flow on the known arcs."""
        conflicts = self._conflicts
        i, j = conflicts.nodes(self._arcs)
        if self._n_copies == 1:
            graph = market(conflicts.n_left, conflicts.weight, i, j, self._costs, self._demands)
        else:
            n_nodes = len(conflicts.weight)
            graph = market(
                n_left=n_nodes,
                weight=np.tile(conflicts.weight / 2, 2),
                i=np.concatenate([i, j]),
                j=np.concatenate([j, i]) + n_nodes,
                cost=np.tile(self._costs, 2),
                demands=self._demands,
            )
        run_auction(graph, self._margin, self._flow.reshape(-1), first_step, last_step)

    def _node_margins(self) -> Floats:
        """Each node's margin, which is the mean over its copies."""
        return np.asarray(self._margin.reshape(self._n_copies, -1).mean(axis=0))

    def _price(self, count: int, jitter: float) -> Prices:
        """Scan all pairs for each node's `count` partners that break their constraints most."""
        conflicts = self._conflicts
        margin = self._node_margins()
        u = margin[: conflicts.n_left]
        v = margin[conflicts.first_right :]
        return price(conflicts.gaps, self._cost, u, v, count, jitter, self._rng)

    def _worst_violations(self, prices: Prices) -> Floats:
        """By how much each node's worst constraint is broken, or 0 if none is."""
        conflicts = self._conflicts
        violations = np.zeros(len(conflicts.weight))
        violations[: conflicts.n_left] = -prices.left.min_reduced_cost
        violations[conflicts.first_right :] = np.maximum(
            violations[conflicts.first_right :], -prices.right.min_reduced_cost
        )
        return violations

    def _free_isolated_nodes(self, margin: Floats) -> Floats:
        """With no bound on K, give an infinite margin to nodes that are known to meet no other."""
        if math.isfinite(self._cost.slope):
            return margin
        # Feasible margins of two nodes that meet sum to at most 0. So a node whose sum with even
        # the lowest margin is above 0 meets no other.
        meets_no_other = margin + margin.min() > 1e-9
        return np.where(meets_no_other, np.inf, margin)

    def _upper(self, margin: Floats) -> float:
        """The mean loss at these margins."""
        scores = np.where(self._is_positive, margin, -margin)
        losses = self._loss.canonical(self._is_positive, scores)
        return float(self._conflicts.weight @ losses)

    def _lower(self) -> tuple[float, Floats]:
        """The lower bound that the flow proves, and the masses that prove it."""
        weight = self._conflicts.weight
        i, j = self._conflicts.nodes(self._arcs)
        mass, q = within_weights(i, j, self._flow.sum(axis=0), weight)
        risk = weight @ row_risk(self._loss, self._is_positive, q)
        return float(risk - mass @ self._costs), mass

    def _add_arcs(self, found: Indices) -> None:
        """Add the arcs that are new and have a finite cost."""
        new = np.setdiff1d(distinct(found), self._arcs, assume_unique=True)
        costs = self._cost.of(self._conflicts.exact_gaps(new))
        is_finite = np.isfinite(costs)
        new = new[is_finite]
        costs = costs[is_finite]
        self._arcs = np.append(self._arcs, new)
        self._costs = np.append(self._costs, costs)
        self._flow = np.hstack([self._flow, np.zeros((self._n_copies, len(new)))])

    def _prune_arcs(self, step: float) -> None:
        """Keep the arcs that have flow, and those whose constraints are nearest to binding."""
        i, j = self._conflicts.nodes(self._arcs)
        margin = self._node_margins()
        slack = self._costs - margin[i] - margin[j]
        n_kept = _KEPT_ARCS * len(margin)
        if n_kept < len(slack):
            near = slack <= max(np.partition(slack, n_kept)[n_kept], 4 * step)
            self._keep_arcs(near | self._flow.any(axis=0))

    def _keep_arcs(self, kept: NDArray[np.bool_]) -> None:
        self._arcs = self._arcs[kept]
        self._costs = self._costs[kept]
        self._flow = np.ascontiguousarray(self._flow[:, kept])


def within_weights(i: Indices, j: Indices, mass: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The masses, cut back so that no row carries more than it weighs, and each row's share q."""

    def shares(mass: Floats) -> Floats:
        carried = np.bincount(np.append(i, j), np.tile(mass, 2), len(weight))
        return np.divide(carried, weight, out=np.zeros(len(weight)), where=weight > 0)

    # The extra 1e-12 keeps q below 1 in whichever order a checker adds the masses up.
    overload = np.maximum(shares(mass) * (1 + 1e-12), 1)
    mass = mass / np.maximum(overload[i], overload[j])
    return mass, shares(mass)
