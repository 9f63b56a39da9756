"""A rough plan on a list of arcs, by an auction that stops before the slow last few rows.

The rows of the larger side are *bidders*, and those of the other side are *takers*. A bid stands
until the taker's potential falls to the bid's limit, at which the bidder's second choice would be
better by `step`. A taker that is sent too much mass returns its weakest bids.
This is the transport auction of Bertsekas and Castañón (1989), with ε-scaling.
"""

import numpy as np
from numpy.typing import NDArray

from blunt._runtime import execution
from blunt._runtime.interrupts import run_interruptibly
from blunt._runtime.jit import jit
from blunt._types import Floats, Indices
from blunt.solvers.graphs import cancel_cycles, least_at
from blunt.solvers.masses import northwest_corner
from blunt.solvers.transport.arcs import Arcs
from blunt.solvers.transport.simplex import Basis

# Tuned for speed by benchmarks/attack.py and scale.py. No bound depends on them.
_SHRINK = 4  # the ratio of one step to the next
_LONGEST_STEP = 0.1  # as a share of the cost
_MAX_DROP = 100  # the most that a bid lowers a potential, in steps
_UNPLACED_SHARE = 0.02  # the share of the mass that may stay unplaced, for each unit of tol
_MAX_RISE = 8  # how far a row's potential may rise, in multiples of the spread of its listed arcs
_READS_PER_ARC = 40  # the work after which a step ends


def rough_plan(
    masses: tuple[Indices, Indices],
    arcs: Arcs,
    v: Floats,
    cost: float,
    duality_gap: float,
    tol: float,
) -> Basis:
    """A plan without cycles, which aims to be within `tol` of the best on these arcs.

    `v` has the right rows' potentials to start from, and `duality_gap` says how far off they may
    be. `cost` is an estimate of the optimum. The plan may need some unlisted arcs, which are added
    to `arcs`.
    """
    supply, demand = masses
    n, m = len(supply), len(demand)
    i, j = arcs.ends()
    if not cost:  # the steps are shares of the cost, so they need some other scale
        cost = float(arcs.cost.mean()) or 1.0
    steps = [tol * cost / 2]
    while steps[0] * _SHRINK < min(duality_gap, _LONGEST_STEP * cost):
        steps.insert(0, steps[0] * _SHRINK)
    flow, u, v = _run_steps(masses, i, j, arcs.cost, v, steps, tol * _UNPLACED_SHARE)
    used = np.flatnonzero(flow)
    flow = flow[used]
    placed_ids = arcs.ids[used]

    # The mass that the auction left over is paired in order.
    unplaced_supply = supply.copy()
    unmet_demand = demand.copy()
    np.subtract.at(unplaced_supply, i[used], flow)
    np.subtract.at(unmet_demand, j[used], flow)
    lefts = np.flatnonzero(unplaced_supply)
    rights = np.flatnonzero(unmet_demand)
    a, b, extra_flow = northwest_corner(unplaced_supply[lefts], unmet_demand[rights])
    extra_ids = lefts[a] * m + rights[b]
    arcs.add(extra_ids)

    ids, place = np.unique(np.append(placed_ids, extra_ids), return_inverse=True)
    merged = np.zeros(len(ids), dtype=np.int64)
    np.add.at(merged, place, np.append(flow, extra_flow))
    left_nodes = ids // m
    right_nodes = n + ids % m
    cancel_cycles(n + m, left_nodes, right_nodes, arcs.cost[arcs.places(ids)], merged)
    has_flow = merged > 0
    shift = np.median(u)
    return Basis(arcs=ids[has_flow], flow=merged[has_flow], u=u - shift, v=v + shift)


def _run_steps(
    masses: tuple[Indices, Indices],
    i: Indices,
    j: Indices,
    cost: Floats,
    v: Floats,
    steps: list[float],
    unplaced_share: float,
) -> tuple[Indices, Floats, Floats]:
    """Run an auction for each step. Returns the flow, and potentials u and v that no arc violates.

    Each auction starts from the potentials of the last. About `unplaced_share` of the mass stays
    unplaced. `i` must be sorted.
    """
    supply, demand = masses
    n, m = len(supply), len(demand)
    if n < m:  # swap the sides, so that the larger one bids
        order = np.argsort(j, kind="stable")
        u = least_at(i, cost - v[j], n)
        swapped_flow, v, u = _run_steps(
            masses=(demand, supply),
            i=j[order],
            j=i[order],
            cost=cost[order],
            v=u,
            steps=steps,
            unplaced_share=unplaced_share,
        )
        flow = np.empty_like(swapped_flow)
        flow[order] = swapped_flow
        return flow, u, v
    start = np.searchsorted(i, np.arange(n + 1))
    heap_start = np.concatenate([[0], np.cumsum(np.bincount(j, minlength=m))])
    u = least_at(i, cost - v[j], n)
    # Once a row's potential has risen far past the spread of its listed arcs, some unlisted arc is
    # surely cheaper. It stops bidding there, and the next scan finds that arc.
    spread = np.bincount(i, cost - u[i] - v[j]) / np.diff(start)
    ceiling = u + _MAX_RISE * (spread + np.median(spread) + steps[0])
    for step in steps:
        execution.check_time()
        v = least_at(j, cost - u[i], m)
        flow = np.zeros(len(cost), dtype=np.int64)
        max_unplaced = int(supply.sum() * unplaced_share * step / steps[-1])
        run_interruptibly(
            _auction,
            supply,
            demand,
            start,
            i,
            j,
            cost,
            heap_start,
            ceiling,
            v,
            flow,
            step,
            max_unplaced,
            _READS_PER_ARC * len(cost),
        )
        used = np.flatnonzero(flow)
        u = least_at(i, cost - v[j], n)
        np.maximum.at(u, i[used], cost[used] - v[j[used]] - 2 * step)
    v = least_at(j, cost - u[i], m)
    return flow, least_at(i, cost - v[j], n), v


@jit
def _auction(
    supply: Indices,
    capacity: Indices,
    start: Indices,
    i: Indices,
    j: Indices,
    cost: Floats,
    heap_start: Indices,
    ceiling: Floats,
    v: Floats,
    flow: Indices,
    step: float,
    max_unplaced: int,
    work_left: int,
) -> None:
    """Update `v` and `flow` until at most `max_unplaced` mass is unplaced, or the work runs out.

    Invariants: a bidder's flow and `remaining` add up to its supply, unless it has given up; a
    taker's flow and `space` add up to its capacity; `v` only falls; a bidder with mass remaining is
    in the queue once. Each taker keeps its bids in a heap, with the weakest on top.
    """
    n = len(supply)
    remaining = supply.copy()
    space = capacity.copy()
    unplaced = supply.sum()
    # The takers' heaps of arcs lie end to end, each from its taker's `heap_start` on.
    heap = np.empty(len(cost), dtype=np.int32)
    limit = np.empty(len(cost))  # the taker's potential down to which an arc's bid stands
    place = np.empty(len(cost), dtype=np.int32)  # each arc's place in its taker's heap
    heap_size = np.zeros(len(capacity), dtype=np.int64)
    queue = np.arange(n)
    head = 0
    n_queued = n
    while unplaced > max_unplaced and work_left > 0:
        bidder = queue[head]
        head = head + 1 if head + 1 < n else 0
        n_queued -= 1
        best = ceiling[bidder]
        second = ceiling[bidder]
        chosen = -1
        for a in range(start[bidder], start[bidder + 1]):
            value = cost[a] - v[j[a]]
            # A row that has a taker to itself would only bid against itself there.
            if value < second and flow[a] < capacity[j[a]]:
                is_best = value < best
                second = best if is_best else value
                best = value if is_best else best
                chosen = a if is_best else chosen
        work_left -= start[bidder + 1] - start[bidder] + 1
        if chosen < 0:  # the bidder gives up, and `rough_plan` places its remaining mass
            unplaced -= remaining[bidder]
            remaining[bidder] = 0
            continue
        taker = j[chosen]
        amount = min(remaining[bidder], capacity[j[chosen]] - flow[chosen])
        heap_top = heap_start[taker]
        offer = v[taker] - min(second - best, _MAX_DROP * step) - step
        if flow[chosen] == 0:
            limit[chosen] = offer
            heap_size[taker] += 1
            _sift_up(heap, place, limit, heap_top, heap_size[taker] - 1, chosen)
        elif offer < limit[chosen]:
            limit[chosen] = offer
            _sift_down(heap, place, limit, heap_top, heap_size[taker], place[chosen], chosen)
        flow[chosen] += amount
        remaining[bidder] -= amount
        space[taker] -= amount
        unplaced -= amount
        if remaining[bidder] > 0:
            tail = head + n_queued
            queue[tail if tail < n else tail - n] = bidder
            n_queued += 1
        while space[taker] < 0:
            weakest = heap[heap_top]
            returned = min(flow[weakest], -space[taker])
            loser = i[weakest]
            if remaining[loser] == 0:
                tail = head + n_queued
                queue[tail if tail < n else tail - n] = loser
                n_queued += 1
            flow[weakest] -= returned
            remaining[loser] += returned
            space[taker] += returned
            unplaced += returned
            if flow[weakest] == 0:
                heap_size[taker] -= 1
                last = heap[heap_top + heap_size[taker]]
                _sift_down(heap, place, limit, heap_top, heap_size[taker], 0, last)
        if space[taker] == 0:
            v[taker] = min(v[taker], limit[heap[heap_top]])


@jit
def _sift_up(
    heap: NDArray[np.int32],
    place: NDArray[np.int32],
    limit: Floats,
    heap_top: int,
    at: int,
    arc: int,
) -> None:
    """Put an arc into the heap that starts at `heap_top`, at the place `at` or above it."""
    while at > 0:
        above = heap[heap_top + (at - 1) // 2]
        if limit[above] >= limit[arc]:
            break
        heap[heap_top + at] = above
        place[above] = at
        at = (at - 1) // 2
    heap[heap_top + at] = arc
    place[arc] = at


@jit
def _sift_down(
    heap: NDArray[np.int32],
    place: NDArray[np.int32],
    limit: Floats,
    heap_top: int,
    size: int,
    at: int,
    arc: int,
) -> None:
    """Put an arc into the heap that starts at `heap_top`, at the place `at` or below it."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        entry = heap_top + child
        takes_sibling = child + 1 < size and limit[heap[entry + 1]] > limit[heap[entry]]
        child += 1 if takes_sibling else 0
        below = heap[heap_top + child]
        if limit[below] <= limit[arc]:
            break
        heap[heap_top + at] = below
        place[below] = at
        at = child
    heap[heap_top + at] = arc
    place[arc] = at
