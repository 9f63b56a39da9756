"""Column generation, coarse to fine: exact transport that never holds the cost of every pair."""

from dataclasses import dataclass

import numpy as np

from blunt import _progress
from blunt._types import Floats, Indices
from blunt.errors import ConvergenceError
from blunt.geometry.gaps import Gaps
from blunt.solvers.masses import Side, staircase, whole_masses
from blunt.solvers.pricing import Cost, Prices, distinct, price
from blunt.solvers.simplex import Basis, solve_on_arcs

_ALL_ARCS_UP_TO = 12_000
_SMALLEST_SIDE = 100
_COARSENING = 3
_COARSE_TOL = 1e-3
_FIRST_ARCS, _NEW_ARCS, _KEPT_ARCS = 10, 4, 4  # for each row
_JITTER = 0.005  # of the plan's cost
_FINEST_TOL = 1e-12
_ROUNDS = 500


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


class ColumnGeneration:
    """Exact transport. The first rows of each side are its coarser levels."""

    def __init__(self, gaps: Gaps, cost: Cost, left: Side, right: Side) -> None:
        self._gaps, self._cost, self._left, self._right = gaps, cost, left, right
        self._rng = np.random.default_rng(0)

    def solve(self, tol: float, guess: Guess | None) -> Solution:
        masses = self._left.masses, self._right.masses
        solution = self._solve_level(masses, tol, guess)
        if not solution.closed:
            reached = 1 - solution.bound / solution.cost
            raise ConvergenceError(
                f"the transport solver stopped at a relative duality gap of {reached:.2g}, above "
                f"tol={tol:g}; use a larger tol"
            )
        return solution

    def _solve_level(
        self, masses: tuple[Indices, Indices], tol: float, guess: Guess | None
    ) -> Solution:
        n, m = map(len, masses)
        if n * m <= _ALL_ARCS_UP_TO:
            guess = Guess(np.arange(n * m), np.zeros(n), np.zeros(m), 0.0)
            found = guess.arcs
        else:
            guess = guess or self._guess_from_coarser(n, m, tol)
            found = self._price(guess.u, guess.v, _FIRST_ARCS, _JITTER * guess.cost).arcs()
        i, j, flow = staircase(*masses)
        basis = Basis(i * m + j, flow, guess.u, guess.v)
        arcs = distinct(basis.arcs, guess.arcs, found)
        total, previous_cost, bound, jitter = int(flow.sum()), np.inf, 0.0, 0.0
        for round_number in range(_ROUNDS):
            self._report(n, m, round_number)
            i, j = np.divmod(arcs, m)
            cost = self._cost.of(self._gaps.exact(i, j))
            basis = solve_on_arcs(masses, arcs, cost, basis, tol=tol / 8, warm=round_number > 0)
            used = np.searchsorted(arcs, basis.arcs)
            mean_cost = float(basis.flow @ cost[used]) / total
            if mean_cost == 0:
                return Solution(basis, 0.0, 0.0, True)
            # Spread as widely as the last violations were, or rows all list the same offenders.
            spread = 2 * (previous_cost - bound) if round_number else 4 * _JITTER * mean_cost
            jitter = max(spread, jitter / 2)
            prices = self._price(basis.u, basis.v, _NEW_ARCS, jitter)
            bound, rounding = _dual_bound(masses, prices)
            bound = min(bound, mean_cost)
            # A cost that rounding alone accounts for has no relative precision to reach.
            closed = mean_cost - bound <= max(tol * mean_cost, 8 * rounding * (tol >= _FINEST_TOL))
            found = distinct(prices.arcs())
            if closed or np.isin(found, arcs).all():
                break
            # Arcs are dropped only after real progress, so no list of arcs can come back.
            if mean_cost < previous_cost * (1 - 1e-9):
                arcs = arcs[_cheapest(cost - basis.u[i] - basis.v[j], n + m, tol * mean_cost)]
            arcs, previous_cost = distinct(arcs, basis.arcs, found), mean_cost
        return Solution(basis, mean_cost, bound, closed)

    def _guess_from_coarser(self, n: int, m: int, tol: float) -> Guess:
        sizes = [max(rows // _COARSENING, min(rows, _SMALLEST_SIDE)) for rows in (n, m)]
        masses = whole_masses(self._left.sample(sizes[0]), self._right.sample(sizes[1]))
        coarse = self._solve_level(masses, max(tol, _COARSE_TOL), None)
        # Each row's potential is the most that the other side's coarse rows allow.
        u = self._price(np.zeros(n), coarse.basis.v, 1, 0.0).left.values[:, 0]
        v = self._price(coarse.basis.u, np.zeros(m), 1, 0.0).right.values[:, 0]
        return Guess(np.empty(0, dtype=np.int64), u, v, coarse.cost)

    def _price(self, u: Floats, v: Floats, count: int, jitter: float) -> Prices:
        # Even a plan that costs nothing needs its ties broken.
        return price(self._gaps, self._cost, u, v, count, max(jitter, 1e-200), self._rng)

    def _report(self, n: int, m: int, round_number: int) -> None:
        share = (n + m) / (len(self._left.masses) + len(self._right.masses))
        done = share * (1 - (1 - 1 / _COARSENING) / 2**round_number)
        _progress.report(f"pairing {n:,} × {m:,} rows, round {round_number + 1}", done)


def _dual_bound(masses: tuple[Indices, Indices], prices: Prices) -> tuple[float, float]:
    """Lowering either side's potentials by their worst violations makes them feasible.

    Returns the bound, and how much was taken off it for rounding.
    """
    a, b = (side / side.sum() for side in masses)
    u, v = prices.left.potential, prices.right.potential
    repair = max(a @ prices.left.least, b @ prices.right.least)
    rounding = 8 * np.finfo(np.float64).eps * (a @ np.abs(u) + b @ np.abs(v))
    return max(0.0, float((a * u).sum() + (b * v).sum() + repair - rounding)), float(rounding)


def _cheapest(reduced: Floats, rows: int, tie: float) -> Indices:
    place = min(_KEPT_ARCS * rows, len(reduced) - 1)
    return np.flatnonzero(reduced <= max(np.partition(reduced, place)[place], tie))
