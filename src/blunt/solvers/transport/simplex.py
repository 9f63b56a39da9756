"""Exact transport over a given list of arcs."""

from dataclasses import dataclass

import numpy as np

from blunt._runtime import execution
from blunt._types import Floats, Indices
from blunt.solvers.transport.network_simplex import Simplex

# Only a guard: each pass gains about eleven digits.
_PASSES = 40
# A smaller reduced cost may be rounding, and pivoting on it could cycle.
_RESOLUTION = 1e-11


@dataclass(frozen=True)
class Basis:
    """A feasible plan, with the potentials that go with it. Arc (i, j) is written i * m + j."""

    arcs: Indices
    flow: Indices
    u: Floats  # (n,)
    v: Floats  # (m,)


def solve_on_arcs(
    masses: tuple[Indices, Indices],
    arcs: Indices,
    cost: Floats,
    start: Basis,
    *,
    tol: float,
) -> Basis:
    """Improve `start` until it is within `tol` of the best plan on these sorted arcs.

    The simplex resolves only about 1e-11 of the largest number that it is given. So it gets
    reduced costs, capped where no better plan could use them, and is called again if need be.
    """
    supply, demand = masses
    plan = start.arcs
    flow = start.flow
    u, v = start.u, start.v
    i, j = np.divmod(arcs, len(v))
    rows = len(u) + len(v)
    restarted_at = np.inf
    for _ in range(_PASSES):
        used = np.searchsorted(arcs, plan)
        # Any change of plan is made of cycles, and none can save more than this.
        cap = rows * cost[used].max()
        if cap == 0:
            return Basis(plan, flow, np.zeros_like(u), np.zeros_like(v))
        if cap < min(max(np.abs(u).max(), np.abs(v).max()), restarted_at / 2):
            # Potentials left by far dearer plans would round this one's costs away.
            u = np.zeros_like(u)
            v = np.zeros_like(v)
            restarted_at = cap
        reduced = np.minimum(cost, cap) - u[i] - v[j]
        lowest = reduced.min()
        reduced -= lowest
        rounding = 4 * np.finfo(np.float64).eps * (supply @ np.abs(u) + demand @ np.abs(v))
        if flow @ reduced[used] <= max(tol * (flow @ cost[used]), rounding):
            return Basis(plan, flow, u + lowest, v)
        # The simplex gets costs from 0 to 1, in units of `top`.
        top = min(reduced.max(), rows * reduced[used].max())
        slack = max(tol * (flow @ cost[used]) / flow.sum() / top / 2, _RESOLUTION)
        used, flow, du, dv = _improved(
            i=i,
            j=j,
            cost=np.minimum(reduced / top, 1),
            used=used,
            flow=flow,
            u=np.full(len(u), min(-lowest / top, 1)),
            v=np.zeros(len(v)),
            slack=slack,
        )
        plan = arcs[used]
        u = u + lowest + du * top
        v = v + dv * top
    return Basis(plan, flow, u, v)


def _improved(
    i: Indices,
    j: Indices,
    cost: Floats,
    used: Indices,
    flow: Indices,
    u: Floats,
    v: Floats,
    slack: float,
) -> tuple[Indices, Indices, Floats, Floats]:
    """Run the simplex. Returns the places of the arcs with flow, that flow, and u and v."""
    # The search for a pivot reads consecutive arcs, and does better when they are unrelated.
    order = np.random.default_rng(0).permutation(len(cost))
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    simplex = Simplex(i[order], j[order], cost[order], place[used], flow, u, v)
    while not simplex.advance(slack):
        execution.check_time()
    used, flow, u, v = simplex.result()
    return order[used], flow, u, v
