"""Column generation, coarse to fine: exact transport that never holds the cost of every pair."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from blunt import _progress
from blunt._resources import OutOfTime
from blunt._types import Floats, Indices
from blunt.errors import ConvergenceError
from blunt.geometry.gaps import Gaps
from blunt.solvers.arcs import Arcs
from blunt.solvers.bidding import rough_plan
from blunt.solvers.costs import Cost
from blunt.solvers.masses import Side, staircase, whole_masses
from blunt.solvers.pricing import Prices, price
from blunt.solvers.simplex import Basis, solve_on_arcs

_ALL_ARCS_UP_TO = 12_000
_SMALLEST_SIDE = 100
_COARSENING = 3
_COARSE_TOL = 1e-2
_ROUGH_TOL = 3e-3  # down to here an auction will do, with no simplex
_BEFORE_SIMPLEX = 1e-3
_NEARLY, _GAINING, _STALLS = 1e-2, 0.9, 3
_FIRST_ARCS, _NEW_ARCS, _KEPT_ARCS, _KEPT_WHILE_BIDDING = 10, 8, 8, 10  # for each row
_JITTER = 0.005  # of the plan's cost
_FINEST_TOL = 1e-12
_ROUNDS = 500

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


class ColumnGeneration:
    """Exact transport. The first rows of each side are its coarser levels."""

    def __init__(self, gaps: Gaps, cost: Cost, left: Side, right: Side) -> None:
        self._gaps, self._cost, self._left, self._right = gaps, cost, left, right
        self._rng = np.random.default_rng(0)

    def solve(self, tol: float, guess: Guess | None) -> Solution:
        """If time runs out, the best plan and bound so far."""
        masses = self._left.masses, self._right.masses
        best = self._any_plan(masses)
        try:
            for found in self._solutions(masses, tol, guess):
                best = _best_of(best, found)
        except OutOfTime:
            return best
        if not found.closed:
            raise ConvergenceError(
                f"the transport solver stopped at a relative duality gap of "
                f"{1 - best.bound / best.cost:.2g}, above tol={tol:g}; use a larger tol"
            )
        return found

    def _any_plan(self, masses: Masses) -> Solution:
        (n, m), (i, j, flow) = map(len, masses), staircase(*masses)
        cost = float(flow @ self._cost.of(self._gaps.exact(i, j)) / flow.sum())
        return Solution(Basis(i * m + j, flow, np.zeros(n), np.zeros(m)), cost, 0.0, False)

    def _solutions(self, masses: Masses, tol: float, guess: Guess | None) -> Iterator[Solution]:
        """Each plan as it is found, and again with its bound."""
        n, m = map(len, masses)
        arcs, best = Arcs(self._gaps, self._cost, m), None
        if bidding := n * m > _ALL_ARCS_UP_TO:
            guess = guess or self._guess_from_coarser(n, m, tol)
            self._report(n, m, 0)
            jitter = _JITTER * guess.cost
            arcs.add(
                guess.arcs, self._price(guess.u, guess.v, _FIRST_ARCS, jitter, proving=False).arcs()
            )
            v, cost = guess.v, guess.cost
        else:
            arcs.add(np.arange(n * m))
            best = self._any_plan(masses)
        previous_cost, gap, jitter, stalls = np.inf, np.inf, 0.0, 0
        for round_number in range(_ROUNDS):
            self._report(n, m, round_number)
            if bidding:
                basis = rough_plan(
                    masses, arcs, v, cost, gap, tol if tol >= _ROUGH_TOL else _BEFORE_SIMPLEX
                )
                bidding = tol >= _ROUGH_TOL or _listed_gap(masses, arcs, basis) > _ROUGH_TOL * cost
            elif best is not None:
                basis = best.basis
                arcs.add(basis.arcs)
            if not bidding:
                basis = solve_on_arcs(masses, arcs.ids, arcs.cost, basis, tol=tol / 8)
            cost = float(basis.flow @ arcs.cost[arcs.places(basis.arcs)]) / int(basis.flow.sum())
            yield Solution(basis, cost, 0.0, cost == 0)
            if cost == 0:
                return
            # Spread as widely as the last violations were, or rows all list the same offenders.
            jitter = (
                max(2 * gap, jitter / 2)
                if round_number
                else (4 if bidding else 0.2) * _JITTER * cost
            )
            prices = self._price(basis.u, basis.v, _NEW_ARCS, jitter)
            bound, rounding = _dual_bound(masses, prices)
            gap, v = cost - min(bound, cost), basis.v
            # A cost that rounding alone accounts for has no relative precision to reach.
            closed = gap <= max(tol * cost, 8 * rounding * (tol >= _FINEST_TOL))
            yield (found := Solution(basis, cost, min(bound, cost), closed))
            if closed:
                return
            # The simplex drops arcs only after real progress, so no list of arcs can come back.
            if bidding or cost < previous_cost * (1 - 1e-9):
                kept = _KEPT_WHILE_BIDDING if bidding else _KEPT_ARCS
                arcs.keep_cheapest(basis.u, basis.v, kept * (n + m), tol * cost, basis.arcs)
            if not arcs.add(prices.arcs()) and not bidding and cost >= previous_cost:
                return
            if best is None or not bidding or gap < _GAINING * (best.cost - best.bound):
                best = found
            else:
                stalls += 1
            previous_cost = np.inf if bidding else cost
            # The simplex's potentials are extreme, so it needs many rounds while arcs are missing.
            nearly = tol < _ROUGH_TOL and gap < _NEARLY * cost
            bidding = bidding and not nearly and stalls < _STALLS

    def _guess_from_coarser(self, n: int, m: int, tol: float) -> Guess:
        masses = whole_masses(self._left.sample(coarser(n)), self._right.sample(coarser(m)))
        for coarse in self._solutions(masses, max(tol, _COARSE_TOL), None):
            basis, cost = coarse.basis, coarse.cost
        # Each row's potential is the most that the other side's coarse rows allow.
        u = self._price(np.zeros(n), basis.v, (1, 0), 0.0, proving=False).left.values[:, 0]
        v = self._price(basis.u, np.zeros(m), (0, 1), 0.0, proving=False).right.values[:, 0]
        return Guess(np.empty(0, dtype=np.int64), u, v, cost)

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

    def _report(self, n: int, m: int, round_number: int) -> None:
        share = (n + m) / (len(self._left.masses) + len(self._right.masses))
        done = share * (1 - (1 - 1 / _COARSENING) / 2**round_number)
        _progress.report(f"pairing {n:,} × {m:,} rows, round {round_number + 1}", done)


def _dual_bound(masses: Masses, prices: Prices) -> tuple[float, float]:
    """Lowering either side's potentials by their worst violations makes them feasible.

    Returns the bound, and how much was taken off it for rounding.
    """
    a, b = (side / side.sum() for side in masses)
    u, v = prices.left.potential, prices.right.potential
    repair = max(a @ prices.left.least, b @ prices.right.least)
    rounding = 8 * np.finfo(np.float64).eps * (a @ np.abs(u) + b @ np.abs(v))
    return max(0.0, float((a * u).sum() + (b * v).sum() + repair - rounding)), float(rounding)


def _listed_gap(masses: Masses, arcs: Arcs, basis: Basis) -> float:
    """How far the plan's arcs are from agreeing with its potentials."""
    i, j = np.divmod(basis.arcs, len(basis.v))
    reduced = arcs.cost[arcs.places(basis.arcs)] - basis.u[i] - basis.v[j]
    return float(basis.flow @ np.abs(reduced) / masses[0].sum())


def _best_of(old: Solution, new: Solution) -> Solution:
    cheaper = min(new, old, key=lambda solution: solution.cost)
    return replace(cheaper, bound=min(max(old.bound, new.bound), cheaper.cost))


def coarser(rows: int) -> int:
    """How many of a side's rows the next level has."""
    return max(rows // _COARSENING, min(rows, _SMALLEST_SIDE))
