"""Exact transport over a given list of arcs, by POT's network simplex."""

from dataclasses import dataclass

import numpy as np

from blunt._types import Floats, Indices
from blunt.errors import ConvergenceError

_OPTIMAL = 1
_PASSES = 40
_WARM_PIVOTS_A_ROW = 200
_COLD_PIVOTS_A_ROW = 100_000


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
    warm: bool,
) -> Basis:
    """Improve `start` until it is within `tol` of the best plan on these sorted arcs.

    The simplex resolves only about 1e-10 of the largest number that it is given. So it gets
    reduced costs, capped where no better plan could use them, and is called again if need be.
    Reduced costs also lead it to the right arcs first, which more than halves its time.
    """
    plan, flow, u, v = start.arcs, start.flow, start.u, start.v
    i, j = np.divmod(arcs, len(v))
    rows, restarted_at = len(u) + len(v), np.inf
    for _ in range(_PASSES):
        used = np.searchsorted(arcs, plan)
        # Any change of plan is made of cycles, and none can save more than this.
        cap = rows * cost[used].max()
        if cap == 0:
            return Basis(plan, flow, np.zeros_like(u), np.zeros_like(v))
        if cap < min(max(np.abs(u).max(), np.abs(v).max()), restarted_at / 2):
            # Potentials left by far dearer plans would round this one's costs away.
            u, v, restarted_at, warm = np.zeros_like(u), np.zeros_like(v), cap, False
        reduced = np.minimum(cost, cap) - u[i] - v[j]
        lowest = reduced.min()
        reduced -= lowest
        rounding = 4 * np.finfo(np.float64).eps * (masses[0] @ np.abs(u) + masses[1] @ np.abs(v))
        if flow @ reduced[used] <= max(tol * (flow @ cost[used]), rounding):
            return Basis(plan, flow, u + lowest, v)
        top = min(reduced.max(), rows * reduced[used].max())
        hint = (np.full(len(u), -lowest / top), np.zeros(len(v))) if warm else None
        step = network_simplex(masses, i, j, np.minimum(reduced / top, 1), hint)
        plan, flow, warm = step.arcs, step.flow, True
        u, v = u + lowest + step.u * top, v + step.v * top
    return Basis(plan, flow, u, v)


def network_simplex(
    masses: tuple[Indices, Indices],
    i: Indices,
    j: Indices,
    cost: Floats,
    hint: tuple[Floats, Floats] | None,
) -> Basis:
    """One call to POT, with finite costs in [0, 1]. `hint` holds potentials to start from."""
    # Importing POT takes a second, and more if torch is installed. The public `ot.emd` would
    # ignore the hint.
    from ot.lp.emd_wrap import emd_c_sparse

    left, right = masses
    # POT searches consecutive arcs for a pivot, and does better when they are unrelated.
    order = np.random.default_rng(0).permutation(len(cost))
    problem = (
        left.astype(np.float64),
        right.astype(np.float64),
        i[order].astype(np.uint64),
        j[order].astype(np.uint64),
        cost[order],
    )
    rows = len(left) + len(right)
    result = None if hint is None else emd_c_sparse(*problem, _WARM_PIVOTS_A_ROW * rows, *hint)
    # From a hint, POT can stall, or call a feasible problem infeasible.
    if result is None or result[-1] != _OPTIMAL:
        result = emd_c_sparse(*problem, _COLD_PIVOTS_A_ROW * rows)
    sources, targets, flow, _, u, v, status = result
    if status != _OPTIMAL:
        raise ConvergenceError(
            f"the network simplex stopped with status {status} before it reached the optimum; "
            "please report this with the data"
        )
    arcs = sources.astype(np.int64) * len(right) + targets.astype(np.int64)
    offset = np.median(u)
    return Basis(arcs, flow.astype(np.int64), u - offset, v + offset)
