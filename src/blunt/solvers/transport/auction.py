"""A rough plan on a list of arcs, by an auction that stops before its long tail.

The side with more rows bids. A bid stands until the taker's potential falls to the bid's limit, at
which the bidder's second choice would be better by `step`. A full taker returns its weakest bids.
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
_SHRINK = 4  # from one step to the next
_LONGEST_STEP = 0.1  # as a share of the cost
_LONGEST_LEAP = 100  # the most that a bid lowers a potential, in steps
_SPARE = 0.02  # the share of the mass that may stay unplaced, for each unit of tol
_TRUST = 8  # how far a row's potential may rise, in multiples of the spread of its listed arcs
_READS_PER_ARC = 40  # the work after which a step ends


def rough_plan(
    masses: tuple[Indices, Indices], arcs: Arcs, v: Floats, cost: float, gap: float, tol: float
) -> Basis:
    """A plan without cycles, which aims to be within `tol` of the best on these arcs.

    `cost` is about the optimum's, and `gap` how far off the potentials `v` may be.
    """
    supply, demand = masses
    n, m = len(supply), len(demand)
    i, j = arcs.ends()
    cost = cost or float(arcs.cost.mean()) or 1.0
    steps = [tol * cost / 2]
    while steps[0] * _SHRINK < min(gap, _LONGEST_STEP * cost):
        steps.insert(0, steps[0] * _SHRINK)
    flow, u, v = _bid(masses, i, j, arcs.cost, v, steps, tol * _SPARE)
    used = np.flatnonzero(flow)
    flow = flow[used]
    placed_ids = arcs.ids[used]

    # The mass that the auction left over is paired in order.
    supply_left, demand_left = supply.copy(), demand.copy()
    np.subtract.at(supply_left, i[used], flow)
    np.subtract.at(demand_left, j[used], flow)
    lefts, rights = np.flatnonzero(supply_left), np.flatnonzero(demand_left)
    a, b, extra_flow = northwest_corner(supply_left[lefts], demand_left[rights])
    extra_ids = lefts[a] * m + rights[b]
    arcs.add(extra_ids)

    ids, place = np.unique(np.append(placed_ids, extra_ids), return_inverse=True)
    merged = np.zeros(len(ids), dtype=np.int64)
    np.add.at(merged, place, np.append(flow, extra_flow))
    cancel_cycles(n + m, ids // m, ids % m + n, arcs.cost[arcs.places(ids)], merged)
    has_flow = merged > 0
    shift = np.median(u)
    return Basis(arcs=ids[has_flow], flow=merged[has_flow], u=u - shift, v=v + shift)


def _bid(
    masses: tuple[Indices, Indices],
    i: Indices,
    j: Indices,
    cost: Floats,
    v: Floats,
    steps: list[float],
    spare: float,
) -> tuple[Indices, Floats, Floats]:
    """The flow on each arc, and potentials that no arc violates. `i` must be rising.

    Each step starts from the potentials of the last. About `spare` of the mass stays unplaced.
    """
    supply, demand = masses
    n, m = len(supply), len(demand)
    if n < m:  # swap the sides, so that the larger one bids
        order = np.argsort(j, kind="stable")
        u = least_at(i, cost - v[j], n)
        turned, v, u = _bid((demand, supply), j[order], i[order], cost[order], u, steps, spare)
        flow = np.empty_like(turned)
        flow[order] = turned
        return flow, u, v
    start = np.searchsorted(i, np.arange(n + 1))
    heap_start = np.concatenate([[0], np.cumsum(np.bincount(j, minlength=m))])
    u = least_at(i, cost - v[j], n)
    # Once a row's potential has risen far past the spread of its listed arcs, some unlisted arc is
    # surely cheaper. It stops bidding there, and the next scan finds that arc.
    width = np.bincount(i, cost - u[i] - v[j]) / np.diff(start)
    ceiling = u + _TRUST * (width + np.median(width) + steps[0])
    for step in steps:
        execution.check_time()
        v = least_at(j, cost - u[i], m)
        flow = np.zeros(len(cost), dtype=np.int64)
        enough = int(supply.sum() * spare * step / steps[-1])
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
            enough,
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
    enough: int,
    work: int,
) -> None:
    """Bid until at most `enough` is unplaced, or so much `work` is done.

    Invariants: a bidder's flow and `left` add up to its supply, unless it has given up; a taker's
    flow and `space` add up to its capacity; `v` only falls; a bidder with mass left is in the queue
    once. Each taker keeps its bids in a heap, with the weakest on top.
    """
    n = len(supply)
    left = supply.copy()
    space = capacity.copy()
    unplaced = supply.sum()
    heap = np.empty(len(cost), dtype=np.int32)  # of arcs; each taker's starts at its `heap_start`
    limit = np.empty(len(cost))  # the taker's potential down to which an arc's bid stands
    place = np.empty(len(cost), dtype=np.int32)  # of each arc in its taker's heap
    bids = np.zeros(len(capacity), dtype=np.int64)  # the size of each taker's heap
    queue = np.arange(n)
    head = 0
    waiting = n
    while unplaced > enough and work > 0:
        bidder = queue[head]
        head = head + 1 if head + 1 < n else 0
        waiting -= 1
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
        work -= start[bidder + 1] - start[bidder] + 1
        if chosen < 0:  # the rest is for the caller to place
            unplaced -= left[bidder]
            left[bidder] = 0
            continue
        taker = j[chosen]
        amount = min(left[bidder], capacity[j[chosen]] - flow[chosen])
        top = heap_start[taker]
        offer = v[taker] - min(second - best, _LONGEST_LEAP * step) - step
        if flow[chosen] == 0:
            limit[chosen] = offer
            bids[taker] += 1
            _sift_up(heap, place, limit, top, bids[taker] - 1, chosen)
        elif offer < limit[chosen]:
            limit[chosen] = offer
            _sift_down(heap, place, limit, top, bids[taker], place[chosen], chosen)
        flow[chosen] += amount
        left[bidder] -= amount
        space[taker] -= amount
        unplaced -= amount
        if left[bidder] > 0:
            queue[head + waiting if head + waiting < n else head + waiting - n] = bidder
            waiting += 1
        while space[taker] < 0:
            weakest = heap[top]
            returned = min(flow[weakest], -space[taker])
            loser = i[weakest]
            if left[loser] == 0:
                queue[head + waiting if head + waiting < n else head + waiting - n] = loser
                waiting += 1
            flow[weakest] -= returned
            left[loser] += returned
            space[taker] += returned
            unplaced += returned
            if flow[weakest] == 0:
                bids[taker] -= 1
                _sift_down(heap, place, limit, top, bids[taker], 0, heap[top + bids[taker]])
        if space[taker] == 0:
            v[taker] = min(v[taker], limit[heap[top]])


@jit
def _sift_up(
    heap: NDArray[np.int32], place: NDArray[np.int32], limit: Floats, top: int, at: int, arc: int
) -> None:
    """Put an arc into the heap that starts at `top`, at the place `at` or above it."""
    while at > 0:
        above = heap[top + (at - 1) // 2]
        if limit[above] >= limit[arc]:
            break
        heap[top + at] = above
        place[above] = at
        at = (at - 1) // 2
    heap[top + at] = arc
    place[arc] = at


@jit
def _sift_down(
    heap: NDArray[np.int32],
    place: NDArray[np.int32],
    limit: Floats,
    top: int,
    size: int,
    at: int,
    arc: int,
) -> None:
    """Put an arc into the heap that starts at `top`, at the place `at` or below it."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        takes_sibling = child + 1 < size and limit[heap[top + child + 1]] > limit[heap[top + child]]
        child += 1 if takes_sibling else 0
        below = heap[top + child]
        if limit[below] <= limit[arc]:
            break
        heap[top + at] = below
        place[below] = at
        at = child
    heap[top + at] = arc
    place[arc] = at
