"""Small tools for graphs that are given as lists of arcs."""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices


@jit
def adjacency(nodes: int, i: Indices, j: Indices) -> tuple[Indices, Indices, Indices]:
    """Node k has the entries start[k] to start[k + 1]. Returns (start, other end, arc)."""
    start = np.empty(nodes + 1, dtype=np.int64)
    for node in range(nodes + 1):
        start[node] = 0
    for a in range(len(i)):
        start[i[a] + 1] += 1
        start[j[a] + 1] += 1
    free = np.empty(nodes, dtype=np.int64)
    for node in range(nodes):
        free[node] = start[node]
        start[node + 1] += start[node]
    other, arc = np.empty(2 * len(i), dtype=np.int64), np.empty(2 * len(i), dtype=np.int64)
    for a in range(len(i)):
        for node, partner in ((i[a], j[a]), (j[a], i[a])):
            other[free[node]], arc[free[node]] = partner, a
            free[node] += 1
    return start, other, arc


@jit
def least_at(ends: Indices, values: Floats, nodes: int) -> Floats:
    """For each node, the least value of the arcs that end there."""
    least = np.full(nodes, np.inf)
    for a in range(len(ends)):
        least[ends[a]] = min(least[ends[a]], values[a])
    return least


@jit
def cancel_cycles(nodes: int, i: Indices, j: Indices, cost: Floats, flow: Indices) -> None:
    """Shift a plan's flow round its cycles, the cheaper way, until none is left."""
    start, other, arc = adjacency(nodes, i, j)
    path, via = np.empty(nodes + 1, dtype=np.int64), np.full(nodes + 1, -1)
    depth_of, entry = np.full(nodes, -1), start[:-1].copy()
    finished = np.zeros(nodes, dtype=np.bool_)  # on no cycle
    for first in range(nodes):
        if finished[first]:
            continue
        path[0], depth_of[first], depth = first, 0, 0
        while depth >= 0:
            node = path[depth]
            if entry[node] == start[node + 1]:
                finished[node], depth = True, depth - 1
                continue
            partner, a = other[entry[node]], arc[entry[node]]
            entry[node] += 1
            if flow[a] == 0 or a == via[depth] or finished[partner]:
                continue
            via[depth + 1] = a
            if depth_of[partner] < 0:
                depth += 1
                path[depth], depth_of[partner] = partner, depth
                continue
            cycle = via[depth_of[partner] + 1 : depth + 2]
            kept = depth_of[partner] + _cancel(cycle, cost, flow)
            for cut_off in path[kept + 1 : depth + 1]:
                depth_of[cut_off], entry[cut_off] = -1, start[cut_off]
            if kept < depth:
                entry[partner] = start[partner]
            depth = kept


@jit
def _cancel(cycle: Indices, cost: Floats, flow: Indices) -> int:
    """Returns the place of the first arc that runs dry."""
    balance = 0.0
    for k in range(0, len(cycle), 2):
        balance += cost[cycle[k]] - cost[cycle[k + 1]]
    falling = 0 if balance > 0 else 1
    dry = falling
    for k in range(falling, len(cycle), 2):
        dry = k if flow[cycle[k]] < flow[cycle[dry]] else dry
    amount = flow[cycle[dry]]
    for k in range(len(cycle)):
        flow[cycle[k]] += -amount if k % 2 == falling else amount
    return dry
