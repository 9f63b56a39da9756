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
    u = start.u
    v = start.v
    i, j = np.divmod(arcs, len(v))
    n_rows = len(u) + len(v)
    cap_at_last_reset = np.inf
    for _ in range(_PASSES):
        used = np.searchsorted(arcs, plan)
        # Any change of plan is made of cycles, and none can save more than this.
        cap = n_rows * cost[used].max()
        if cap == 0:
            return Basis(arcs=plan, flow=flow, u=np.zeros_like(u), v=np.zeros_like(v))
        largest_potential = max(np.abs(u).max(), np.abs(v).max())
        if cap < min(largest_potential, cap_at_last_reset / 2):
            # Potentials left by far costlier plans would round this one's costs away.
            u = np.zeros_like(u)
            v = np.zeros_like(v)
            cap_at_last_reset = cap
        reduced = np.minimum(cost, cap) - u[i] - v[j]
        lowest = reduced.min()
        reduced -= lowest
        rounding = 4 * np.finfo(np.float64).eps * (supply @ np.abs(u) + demand @ np.abs(v))
        allowed_gap = tol * (flow @ cost[used])
        if flow @ reduced[used] <= max(allowed_gap, rounding):
            return Basis(arcs=plan, flow=flow, u=u + lowest, v=v)
        # The simplex gets costs from 0 to 1, in units of `unit`.
        unit = min(reduced.max(), n_rows * reduced[used].max())
        slack = max(allowed_gap / flow.sum() / unit / 2, _RESOLUTION)
        used, flow, du, dv = _improved(
            i=i,
            j=j,
            cost=np.minimum(reduced / unit, 1),
            used=used,
            flow=flow,
            u=np.full(len(u), min(-lowest / unit, 1)),
            v=np.zeros(len(v)),
            slack=slack,
        )
        plan = arcs[used]
        u = u + lowest + du * unit
        v = v + dv * unit
    return Basis(arcs=plan, flow=flow, u=u, v=v)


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
    simplex = Simplex(
        i=i[order], j=j[order], cost=cost[order], used=place[used], flow=flow, u=u, v=v
    )
    while not simplex.advance(slack):
        execution.check_time()
    used, flow, u, v = simplex.result()
    return order[used], flow, u, v
