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
_COARSENING = 3  # each has this many times fewer rows
_SMALLEST_SIDE = 100
_COARSE_TOL = 1e-2
# The auction. Gaps are shares of the plan's cost.
_ROUGH_TOL = 1e-3  # down to this tolerance an auction will do, with no simplex
_TOL_BEFORE_SIMPLEX = 1e-3  # what it aims for if the simplex will follow
_LISTED_GAP = 3e-3  # the simplex takes over at this gap on the listed arcs,
_GAP_ON_ALL_PAIRS = 1e-2  # or at this gap on all pairs,
_MAX_STALLS = 3  # or after this many rounds
_STALL_RATIO = 0.9  # that leave more than this share of the best gap so far
# Arcs for each row.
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
    closed: bool  # whether the two agree to the tolerance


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
    rounds: Iterator[int]  # shared by both phases
    gap: float = np.inf  # the last duality gap
    jitter: float = 0.0

    def prune(self, found: Solution, arcs_per_row: int) -> None:
        """Drop the arcs that are furthest from entering this plan."""
        basis = found.basis
        count = arcs_per_row * (len(basis.u) + len(basis.v))
        tie = self.tol * found.cost
        self.arcs.keep_cheapest(basis.u, basis.v, count, tie, needed=basis.arcs)


class ColumnGeneration:
    """Exact transport. The first rows of each side are its coarser levels."""

    def __init__(self, gaps: Gaps, cost: Cost, left: Side, right: Side) -> None:
        self._gaps = gaps
        self._cost = cost
        self._left = left
        self._right = right
        self._rng = np.random.default_rng(0)

    def solve(self, tol: float, guess: Guess | None) -> Solution:
        """If time runs out, the best plan and bound so far."""
        masses = self._left.masses, self._right.masses
        best = self._any_plan(masses)
        try:
            for found in self._solutions(masses, tol, guess):
                best = _best_of(best, found)
                # An auction's best plan and best bound may come from different rounds.
                if tol >= _ROUGH_TOL and best.cost - best.bound <= tol * best.cost and found.bound:
                    return replace(best, closed=True)
        except OutOfTime:
            return replace(best, closed=False)
        if not found.closed:
            raise ConvergenceError(
                f"the transport solver stopped at a relative duality gap of "
                f"{1 - best.bound / best.cost:.2g}, above tol={tol:g}; use a larger tol"
            )
        return found

    def _any_plan(self, masses: Masses) -> Solution:
        """A feasible plan that takes no search, with the bound 0."""
        supply, demand = masses
        n, m = len(supply), len(demand)
        i, j, flow = northwest_corner(supply, demand)
        cost = float(flow @ self._cost.of(self._gaps.exact(i, j)) / flow.sum())
        basis = Basis(arcs=i * m + j, flow=flow, u=np.zeros(n), v=np.zeros(m))
        return Solution(basis, cost, bound=0.0, closed=False)

    def _solutions(self, masses: Masses, tol: float, guess: Guess | None) -> Iterator[Solution]:
        """Each plan as it is found, and again with its bound."""
        n, m = map(len, masses)
        arcs = Arcs(self._gaps, self._cost, m)
        level = _Level(masses=masses, tol=tol, arcs=arcs, rounds=iter(range(_ROUNDS)))
        start: Basis | None
        if n * m <= _ALL_ARCS_UP_TO:
            level.arcs.add(np.arange(n * m))
            start = self._any_plan(masses).basis
        else:
            guess = guess or self._guess_from_coarser(n, m, tol)
            start = yield from self._auction_phase(level, guess)
        if start is not None:
            yield from self._simplex_phase(level, start)

    def _auction_phase(
        self, level: _Level, guess: Guess
    ) -> Generator[Solution, None, Basis | None]:
        """Returns the plan for the simplex to start from, or None if it is not needed."""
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
            basis = rough_plan(masses, arcs, v, cost, level.gap, auction_tol)
            if needs_simplex and _listed_gap(masses, arcs, basis) <= _LISTED_GAP * cost:
                return basis
            found, new_arcs = yield from self._bounded(level, basis, _AUCTION_JITTER)
            if found.closed:
                break
            v = basis.v
            cost = found.cost
            level.prune(found, _KEPT_WHILE_BIDDING)
            arcs.add(new_arcs)
            if best is None or level.gap < _STALL_RATIO * (best.cost - best.bound):
                best = found
            else:
                stalls += 1
            # The simplex's potentials are extreme, so it needs many rounds while arcs are missing.
            if stalls == _MAX_STALLS or (needs_simplex and level.gap < _GAP_ON_ALL_PAIRS * cost):
                return best.basis
        return None

    def _simplex_phase(self, level: _Level, basis: Basis) -> Iterator[Solution]:
        """Alternate the simplex and a scan, until the gap closes or a round changes nothing."""
        arcs = level.arcs
        previous_cost = np.inf
        arcs.add(basis.arcs)
        for round_number in level.rounds:
            self._report(level.masses, round_number)
            basis = solve_on_arcs(level.masses, arcs.ids, arcs.cost, basis, tol=level.tol / 8)
            found, new_arcs = yield from self._bounded(level, basis, _SIMPLEX_JITTER)
            if found.closed:
                return
            # Arcs are dropped only after real progress, so no list of arcs can come back.
            if found.cost < previous_cost * (1 - 1e-9):
                level.prune(found, _KEPT_ARCS)
            n_added = arcs.add(new_arcs)
            if n_added == 0 and found.cost >= previous_cost:
                return
            previous_cost = found.cost

    def _bounded(
        self, level: _Level, basis: Basis, first_jitter: float
    ) -> Generator[Solution, None, tuple[Solution, Indices]]:
        """Price all pairs. Returns the plan with its bound, and the arcs that may improve it."""
        arcs = level.arcs
        cost = float(basis.flow @ arcs.cost[arcs.places(basis.arcs)]) / int(basis.flow.sum())
        found = Solution(basis, cost, bound=0.0, closed=cost == 0)
        yield found
        if found.closed:
            return found, basis.arcs
        # Noise of the size of the last violations keeps rows from all listing the same partners.
        is_first = level.gap == np.inf
        level.jitter = first_jitter * cost if is_first else max(2 * level.gap, level.jitter / 2)
        prices = self._price(basis.u, basis.v, _NEW_ARCS, level.jitter)
        bound, rounding = _dual_bound(level.masses, prices)
        level.gap = cost - min(bound, cost)
        # A cost that rounding alone accounts for has no relative precision to reach.
        allowance = 8 * rounding if level.tol >= _FINEST_TOL else 0.0
        closed = level.gap <= max(level.tol * cost, allowance)
        found = Solution(basis, cost, bound=min(bound, cost), closed=closed)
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
        u = self._price(np.zeros(n), basis.v, (1, 0), 0.0, proving=False).left.values[:, 0]
        v = self._price(basis.u, np.zeros(m), (0, 1), 0.0, proving=False).right.values[:, 0]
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
    a, b = (side / side.sum() for side in masses)
    u, v = prices.left.potential, prices.right.potential
    repair = max(a @ prices.left.min_reduced_cost, b @ prices.right.min_reduced_cost)
    rounding = 8 * np.finfo(np.float64).eps * (a @ np.abs(u) + b @ np.abs(v))
    return max(0.0, float((a * u).sum() + (b * v).sum() + repair - rounding)), float(rounding)


def _listed_gap(masses: Masses, arcs: Arcs, basis: Basis) -> float:
    """How far the plan's arcs are from agreeing with its potentials."""
    i, j = np.divmod(basis.arcs, len(basis.v))
    reduced = arcs.cost[arcs.places(basis.arcs)] - basis.u[i] - basis.v[j]
    return float(basis.flow @ np.abs(reduced) / masses[0].sum())


def _best_of(old: Solution, new: Solution) -> Solution:
    """The cheaper plan, with the higher bound."""
    cheaper = min(new, old, key=lambda solution: solution.cost)
    return replace(cheaper, bound=min(max(old.bound, new.bound), cheaper.cost))


def coarser(rows: int) -> int:
    """How many of a side's rows the next level has."""
    return max(rows // _COARSENING, min(rows, _SMALLEST_SIDE))
