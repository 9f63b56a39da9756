"""Solves the floor's programme on a given list of arcs, by an auction with shrinking steps.

Every node has a margin, and asks for the mass that its loss demands at that margin. One side bids:
a node that wants more raises its margin until its cheapest arc is overpriced by `step`, and sends
the mass there. A node that is sent too much lowers its margin, which makes it want more, and
returns the rest. Then the sides swap.

Two conditions hold throughout. The sum of an arc's two margins is at most its cost plus `step`. If
the arc carries mass, that sum is also at least its cost less `step`. So the result is within `step`
of the optimum. This is ε-relaxation for convex costs (Bertsekas, Polymenakos and Tseng 1997).
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime import execution
from blunt._runtime.interrupts import run_interruptibly
from blunt._runtime.jit import jit
from blunt._types import Floats, Indices
from blunt.solvers.floor.demand import Demand, margin_at, share_at
from blunt.solvers.graphs import adjacency

# Tuned for speed by benchmarks/floor.py. No bound depends on them.
_SHRINK = 4.0  # the ratio of one step to the next
_BIDS_PER_NODE = 400  # after so many bids at one step, the auction tries a longer step


class Market(NamedTuple):
    """A bipartite graph with a cost on each arc, and a demand curve for each side.

    Left nodes come first. The arcs of node k are the entries from start[k] up to start[k + 1].
    """

    n_left: int  # the number of left nodes
    weight: Floats  # (nodes,)
    start: Indices  # (nodes + 1,)
    other: Indices  # (entries,) the node at the far end
    cost: Floats  # (entries,)
    arc: Indices  # (entries,) the arc's position in `flow`
    left_demand: Demand
    right_demand: Demand


def market(
    n_left: int,
    weight: Floats,
    i: Indices,
    j: Indices,
    cost: Floats,
    demands: tuple[Demand, Demand],
) -> Market:
    """The market whose arcs join the nodes `i` to the nodes `j`. `demands` is (left, right)."""
    start, other, arc = adjacency(len(weight), i, j)
    left_demand, right_demand = demands
    return Market(
        n_left=n_left,
        weight=weight,
        start=start,
        other=other,
        cost=cost[arc],
        arc=arc,
        left_demand=left_demand,
        right_demand=right_demand,
    )


def run_auction(
    market: Market, margin: Floats, flow: Floats, first_step: float, last_step: float
) -> None:
    """Improve `margin` and `flow` in place, as the step shrinks from the first to the last."""
    step = max(first_step, last_step)
    max_bids = _BIDS_PER_NODE * len(margin)
    while True:
        execution.check_time()
        if not run_interruptibly(_settle, market, margin, flow, step, max_bids):
            # The margins have far to go at this step, so cover the ground with a longer one.
            step *= _SHRINK**2
            max_bids *= 2
        elif step <= last_step:
            return
        else:
            step = max(step / _SHRINK, last_step)


@jit
def _settle(market: Market, margin: Floats, flow: Floats, step: float, max_bids: int) -> bool:
    """Balance every node at this step. Returns False if a side needs more than `max_bids` bids."""
    n_left = market.n_left
    weight = market.weight
    start = market.start
    other = market.other
    cost = market.cost
    arc = market.arc
    left_demand = market.left_demand
    right_demand = market.right_demand
    # Restore the module's two conditions on arcs, which held only for the previous step.
    held = np.zeros(len(margin))
    for node in range(n_left):
        for e in range(start[node], start[node + 1]):
            margin[node] = min(margin[node], cost[e] - margin[other[e]] + step)
        for e in range(start[node], start[node + 1]):
            if margin[node] + margin[other[e]] < cost[e] - step:
                flow[arc[e]] = 0.0
            held[node] += flow[arc[e]]
            held[other[e]] += flow[arc[e]]
    # Where the demand curve drops straight down, a node wants the amount nearest to what it holds.
    wanted = np.empty(len(margin))
    for node in range(len(margin)):
        curve = left_demand if node < n_left else right_demand
        least = share_at(curve, margin[node], True)
        most = share_at(curve, margin[node], False)
        wanted[node] = min(max(held[node], weight[node] * least), weight[node] * most)
    # The left side bids first, and then the right side.
    if not _bid(market, True, margin, flow, held, wanted, step, max_bids):
        return False
    return _bid(market, False, margin, flow, held, wanted, step, max_bids)


@jit
def _bid(
    market: Market,
    left_bids: bool,
    margin: Floats,
    flow: Floats,
    held: Floats,
    wanted: Floats,
    step: float,
    bids_left: int,
) -> bool:
    """Let one side bid until no bidder holds too little mass, and no taker too much.

    The takers are the nodes of the other side. Returns False if the bids run out first.

    Invariants: `held` is the flow at each node; `wanted` is on its demand curve at its margin;
    bidders' margins only rise, and takers' only fall; an unbalanced node is in the queue once.
    """
    n_left = market.n_left
    weight = market.weight
    start = market.start
    other = market.other
    cost = market.cost
    arc = market.arc
    bidder_demand = market.left_demand if left_bids else market.right_demand
    taker_demand = market.right_demand if left_bids else market.left_demand
    n_nodes = len(margin)
    # An imbalance costs about its size times the margin, so one this small costs less than a step.
    negligible = np.empty(n_nodes)
    queue = np.empty(n_nodes, dtype=np.int64)
    queued = np.empty(n_nodes, dtype=np.bool_)
    next_entry = np.empty(n_nodes, dtype=np.int64)
    for node in range(n_nodes):
        negligible[node] = weight[node] * 0.04 * min(step, 0.01)
        queue[node] = node
        queued[node] = True
        next_entry[node] = start[node]
    head = 0
    n_queued = n_nodes
    while n_queued > 0:
        node = queue[head]
        head = head + 1 if head + 1 < n_nodes else 0
        n_queued -= 1
        queued[node] = False
        is_bidder = (node < n_left) == left_bids
        # A taker does what a bidder does, with every comparison turned round.
        sign = 1.0 if is_bidder else -1.0
        while sign * (wanted[node] - held[node]) > max(
            negligible[node] / (1 + abs(margin[node])), 1e-14 * held[node], 1e-19
        ):
            bids_left -= 1
            if bids_left < 0:
                return False
            # Any arc that is priced the right way will do. Resuming the search spares a node with
            # thousands of arcs from reading them all for each bid.
            chosen = next_entry[node]
            end = start[node + 1]
            while chosen < end and not (
                sign * (margin[node] + margin[other[chosen]] - cost[chosen]) > 0
                and (is_bidder or flow[arc[chosen]] > 0)
            ):
                chosen += 1
            next_entry[node] = chosen
            if chosen == end:
                # A bidder looks for its cheapest arc, a taker for its costliest one with mass.
                best = np.inf
                next_entry[node] = start[node]
                for e in range(start[node], end):
                    slack = sign * (cost[e] - margin[other[e]])
                    if slack < best and (is_bidder or flow[arc[e]] > 0):
                        chosen = e
                        best = slack
                limit = sign * (best + step)
                curve = bidder_demand if is_bidder else taker_demand
                asked = weight[node] * share_at(curve, limit, is_bidder)
                if chosen == end or sign * (asked - held[node]) <= 0:
                    # Before the limit, there is a margin at which it wants just what it holds.
                    balanced = sign * margin_at(curve, held[node] / weight[node], not is_bidder)
                    margin[node] = sign * min(max(balanced, sign * margin[node]), sign * limit)
                    wanted[node] = held[node]
                    break
                margin[node] = limit
                wanted[node] = asked
            change = max(wanted[node] - held[node], -flow[arc[chosen]])
            partner = other[chosen]
            flow[arc[chosen]] += change
            held[node] += change
            held[partner] += change
            if not queued[partner]:
                tail = head + n_queued
                queue[tail if tail < n_nodes else tail - n_nodes] = partner
                queued[partner] = True
                n_queued += 1
    return True
