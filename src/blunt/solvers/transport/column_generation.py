"""Exact transport that never holds the cost of every pair.

Column generation (Ford and Fulkerson 1958), started from a coarser problem as in the multiscale
methods of Mérigot (2011) and Schmitzer (2016).
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

import numpy as np

from blunt._runtime import progress
from blunt._runtime.execution import OutOfTime
from blunt._types import Floats, Indices
from blunt.errors import ConvergenceError
from blunt.pairwise.gaps import Gaps
from blunt.solvers.costs import Cost
from blunt.solvers.masses import Side, northwest_corner, whole_masses
from blunt.solvers.pricing.price import Prices, price
from blunt.solvers.transport.arcs import Arcs
from blunt.solvers.transport.auction import rough_plan
from blunt.solvers.transport.simplex import Basis, solve_on_arcs

# Tuned by benchmarks/attack.py and scale.py. They change the speed, and never the bracket's truth.
_ALL_ARCS_UP_TO = 12_000  # a problem this small goes to the simplex whole
# The coarser levels.
_COARSENING = 3  # each level has this many times fewer rows than the next
_SMALLEST_SIDE = 100
_COARSE_TOL = 1e-2
# The auction. Duality gaps are shares of the plan's cost.
_ROUGH_TOL = 1e-3  # down to this tolerance an auction will do, with no simplex
_TOL_BEFORE_SIMPLEX = 1e-3  # the auction's tolerance if the simplex will follow
# The simplex takes over once the duality gap is below one of these, or once the auction stalls.
_GAP_ON_LISTED_ARCS = 3e-3
_GAP_ON_ALL_PAIRS = 1e-2
_STALL_RATIO = 0.9  # a round stalls if it leaves more than this share of the best duality gap
_MAX_STALLS = 3
# Arcs for each row: listed by the first scan and by later ones, and kept when arcs are pruned.
_FIRST_ARCS = 10
_NEW_ARCS = 8
_KEPT_ARCS = 8
_KEPT_WHILE_BIDDING = 10
# The noise that breaks ties, as a share of the plan's cost.
_FIRST_JITTER = 0.005
_AUCTION_JITTER = 0.02
_SIMPLEX_JITTER = 0.001

_FINEST_TOL = 1e-12  # a finer one cannot be proved in float64, and must raise
_ROUNDS = 500  # only a guard against a solve that does not end

Masses = tuple[Indices, Indices]


@dataclass(frozen=True)
class Solution:
    """A plan, its mean cost, and a bound that no plan can get below."""

    basis: Basis
    cost: float
    bound: float
    converged: bool  # whether the cost and the bound agree to the tolerance


@dataclass(frozen=True)
class Guess:
    """Arcs worth trying, and potentials and a cost near the optimum's."""

    arcs: Indices
    u: Floats
    v: Floats
    cost: float


@dataclass
class _Level:
    """The state of the solve on one level's rows."""

    masses: Masses
    tol: float
    arcs: Arcs
    rounds: Iterator[int]  # the round numbers that are left, shared by the auction and the simplex
    duality_gap: float = np.inf  # cost less bound, at the last scan
    jitter: float = 0.0

    def prune(self, found: Solution, arcs_per_row: int) -> None:
        """Drop the arcs that are furthest from entering this plan."""
        basis = found.basis
        count = arcs_per_row * (len(basis.u) + len(basis.v))
        keep_below = self.tol * found.cost
        self.arcs.keep_cheapest(basis.u, basis.v, count, keep_below, needed=basis.arcs)


class ColumnGeneration:
    """Solves transport between two sides. A coarser level is made of each side's first rows."""

    def __init__(self, gaps: Gaps, cost: Cost, left: Side, right: Side) -> None:
        self._gaps = gaps
        self._cost = cost
        self._left = left
        self._right = right
        self._rng = np.random.default_rng(0)

    def solve(self, tol: float, guess: Guess | None) -> Solution:
        """A plan within `tol` of the optimum or, if time runs out, the best one so far."""
        masses = self._left.masses, self._right.masses
        best = self._northwest_plan(masses)
        try:
            for found in self._solutions(masses, tol, guess):
                best = _best_of(best, found)
                # An auction's best plan and best bound may come from different rounds.
                is_within_tol = best.cost - best.bound <= tol * best.cost
                if tol >= _ROUGH_TOL and is_within_tol and found.bound:
                    return replace(best, converged=True)
        except OutOfTime:
            return replace(best, converged=False)
        if not found.converged:
            raise ConvergenceError(
                f"the transport solver stopped at a relative duality gap of "
                f"{1 - best.bound / best.cost:.2g}, above tol={tol:g}; use a larger tol"
            )
        return found

    def _northwest_plan(self, masses: Masses) -> Solution:
        """A feasible plan that takes no search, with the bound 0."""
        supply, demand = masses
        n, m = len(supply), len(demand)
        i, j, flow = northwest_corner(supply, demand)
        cost = float(flow @ self._cost.of(self._gaps.exact(i, j)) / flow.sum())
        basis = Basis(arcs=i * m + j, flow=flow, u=np.zeros(n), v=np.zeros(m))
        return Solution(basis=basis, cost=cost, bound=0.0, converged=False)

    def _solutions(self, masses: Masses, tol: float, guess: Guess | None) -> Iterator[Solution]:
        """Solve one level. Each plan is yielded when it is found, and again once it has a bound."""
        n, m = map(len, masses)
        arcs = Arcs(self._gaps, self._cost, m)
        level = _Level(masses=masses, tol=tol, arcs=arcs, rounds=iter(range(_ROUNDS)))
        start: Basis | None
        if n * m <= _ALL_ARCS_UP_TO:
            level.arcs.add(np.arange(n * m))
            start = self._northwest_plan(masses).basis
        else:
            guess = guess or self._guess_from_coarser(n, m, tol)
            start = yield from self._auction_phase(level, guess)
        if start is not None:
            yield from self._simplex_phase(level, start)

    def _auction_phase(
        self, level: _Level, guess: Guess
    ) -> Generator[Solution, None, Basis | None]:
        """Alternate the auction and a scan, yielding each solution.

        Returns the plan for the simplex to start from, or None if no simplex is to follow.
        """
        masses = level.masses
        arcs = level.arcs
        tol = level.tol
        needs_simplex = tol < _ROUGH_TOL
        auction_tol = _TOL_BEFORE_SIMPLEX if needs_simplex else tol
        first = self._price(
            guess.u, guess.v, _FIRST_ARCS, _FIRST_JITTER * guess.cost, proving=False
        )
        arcs.add(guess.arcs, first.arcs())
        v = guess.v
        cost = guess.cost
        best = None
        stalls = 0
        for round_number in level.rounds:
            self._report(masses, round_number)
            basis = rough_plan(masses, arcs, v, cost, level.duality_gap, auction_tol)
            if needs_simplex and _listed_gap(masses, arcs, basis) <= _GAP_ON_LISTED_ARCS * cost:
                return basis
            found, new_arcs = yield from self._price_and_bound(level, basis, _AUCTION_JITTER)
            if found.converged:
                break
            v = basis.v
            cost = found.cost
            level.prune(found, _KEPT_WHILE_BIDDING)
            arcs.add(new_arcs)
            if best is None or level.duality_gap < _STALL_RATIO * (best.cost - best.bound):
                best = found
            else:
                stalls += 1
            # The simplex's potentials are extreme, so it needs many rounds while arcs are missing.
            few_arcs_are_missing = level.duality_gap < _GAP_ON_ALL_PAIRS * cost
            if stalls == _MAX_STALLS or (needs_simplex and few_arcs_are_missing):
                return best.basis
        return None

    def _simplex_phase(self, level: _Level, basis: Basis) -> Iterator[Solution]:
        """Alternate the simplex and a scan, until the plan is proved or a round gains nothing."""
        arcs = level.arcs
        previous_cost = np.inf
        arcs.add(basis.arcs)
        for round_number in level.rounds:
            self._report(level.masses, round_number)
            basis = solve_on_arcs(level.masses, arcs.ids, arcs.cost, basis, tol=level.tol / 8)
            found, new_arcs = yield from self._price_and_bound(level, basis, _SIMPLEX_JITTER)
            if found.converged:
                return
            # Arcs are dropped only after real progress, so no list of arcs can come back.
            if found.cost < previous_cost * (1 - 1e-9):
                level.prune(found, _KEPT_ARCS)
            n_added = arcs.add(new_arcs)
            if n_added == 0 and found.cost >= previous_cost:
                return
            previous_cost = found.cost

    def _price_and_bound(
        self, level: _Level, basis: Basis, first_jitter: float
    ) -> Generator[Solution, None, tuple[Solution, Indices]]:
        """Yield the plan, scan all pairs, and yield the plan again with its bound.

        Returns that last solution, and the arcs that may improve it.
        """
        arcs = level.arcs
        cost = float(basis.flow @ arcs.cost[arcs.places(basis.arcs)]) / int(basis.flow.sum())
        found = Solution(basis=basis, cost=cost, bound=0.0, converged=cost == 0)
        yield found
        if found.converged:
            return found, basis.arcs
        # Noise of the size of the last violations keeps rows from all listing the same partners.
        if level.duality_gap == np.inf:  # this is the level's first scan for a bound
            level.jitter = first_jitter * cost
        else:
            level.jitter = max(2 * level.duality_gap, level.jitter / 2)
        prices = self._price(basis.u, basis.v, _NEW_ARCS, level.jitter)
        bound, rounding = _dual_bound(level.masses, prices)
        level.duality_gap = cost - min(bound, cost)
        # A cost that rounding alone accounts for has no relative precision to reach.
        allowance = 8 * rounding if level.tol >= _FINEST_TOL else 0.0
        converged = level.duality_gap <= max(level.tol * cost, allowance)
        found = Solution(basis=basis, cost=cost, bound=min(bound, cost), converged=converged)
        yield found
        return found, prices.arcs()

    def _guess_from_coarser(self, n: int, m: int, tol: float) -> Guess:
        """Solve a sample of the n and m rows roughly, and extend its potentials to the rest."""
        masses = whole_masses(self._left.sample(coarser(n)), self._right.sample(coarser(m)))
        tol = max(tol, _COARSE_TOL)
        cost = np.inf
        for coarse in self._solutions(masses, tol, None):
            basis = coarse.basis
            cost = min(cost, coarse.cost)
            if cost - coarse.bound <= tol * cost:
                break
        # Each row's potential is the most that the other side's coarse rows allow.
        for_left = self._price(np.zeros(n), basis.v, count=(1, 0), jitter=0.0, proving=False)
        for_right = self._price(basis.u, np.zeros(m), count=(0, 1), jitter=0.0, proving=False)
        u = for_left.left.values[:, 0]
        v = for_right.right.values[:, 0]
        return Guess(arcs=np.empty(0, dtype=np.int64), u=u, v=v, cost=cost)

    def _price(
        self,
        u: Floats,
        v: Floats,
        count: int | tuple[int, int],
        jitter: float,
        *,
        proving: bool = True,
    ) -> Prices:
        # Even a plan that costs nothing needs its ties broken.
        return price(
            self._gaps, self._cost, u, v, count, max(jitter, 1e-200), self._rng, proving=proving
        )

    def _report(self, masses: Masses, round_number: int) -> None:
        n, m = map(len, masses)
        share = (n + m) / (len(self._left.masses) + len(self._right.masses))
        done = share * (1 - (1 - 1 / _COARSENING) / 2**round_number)
        progress.report(f"pairing {n:,} × {m:,} rows, round {round_number + 1}", done)


def _dual_bound(masses: Masses, prices: Prices) -> tuple[float, float]:
    """A cost that no plan is below, and how much was taken off it for rounding.

    The potentials are made feasible by lowering those of one side by their worst violations.
    """
    supply, demand = masses
    a = supply / supply.sum()
    b = demand / demand.sum()
    u = prices.left.potential
    v = prices.right.potential
    repair = max(a @ prices.left.min_reduced_cost, b @ prices.right.min_reduced_cost)
    rounding = 8 * np.finfo(np.float64).eps * (a @ np.abs(u) + b @ np.abs(v))
    bound = (a * u).sum() + (b * v).sum() + repair - rounding
    return max(0.0, float(bound)), float(rounding)


def _listed_gap(masses: Masses, arcs: Arcs, basis: Basis) -> float:
    """The mean absolute reduced cost of the plan's arcs, which is 0 for an optimal basis."""
    i, j = np.divmod(basis.arcs, len(basis.v))
    reduced = arcs.cost[arcs.places(basis.arcs)] - basis.u[i] - basis.v[j]
    return float(basis.flow @ np.abs(reduced) / masses[0].sum())


def _best_of(old: Solution, new: Solution) -> Solution:
    """The cheaper plan, with the higher bound."""
    cheaper = min(new, old, key=lambda solution: solution.cost)
    return replace(cheaper, bound=min(max(old.bound, new.bound), cheaper.cost))


def coarser(rows: int) -> int:
    """How many of a side's rows the next coarser level has."""
    return max(rows // _COARSENING, min(rows, _SMALLEST_SIDE))
