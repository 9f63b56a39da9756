"""Small tools for graphs that are given as lists of arcs."""

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices


@jit
def adjacency(n_nodes: int, i: Indices, j: Indices) -> tuple[Indices, Indices, Indices]:
    """The undirected graph with arcs (i[a], j[a]) in CSR form, as (start, other, arc).

    Node k has the entries from start[k] up to start[k + 1]. For each entry, `other` is the node at
    the far end, and `arc` is the arc's position in i and j.
    """
    start = np.empty(n_nodes + 1, dtype=np.int64)
    for node in range(n_nodes + 1):
        start[node] = 0
    for a in range(len(i)):
        start[i[a] + 1] += 1
        start[j[a] + 1] += 1
    next_entry = np.empty(n_nodes, dtype=np.int64)
    for node in range(n_nodes):
        next_entry[node] = start[node]
        start[node + 1] += start[node]
    other = np.empty(2 * len(i), dtype=np.int64)
    arc = np.empty(2 * len(i), dtype=np.int64)
    for a in range(len(i)):
        for node, partner in ((i[a], j[a]), (j[a], i[a])):
            other[next_entry[node]] = partner
            arc[next_entry[node]] = a
            next_entry[node] += 1
    return start, other, arc


@jit
def least_at(ends: Indices, values: Floats, n_nodes: int) -> Floats:
    """For each node, the least value of the arcs that end there."""
    least = np.full(n_nodes, np.inf)
    for a in range(len(ends)):
        least[ends[a]] = min(least[ends[a]], values[a])
    return least


@jit
def cancel_cycles(n_nodes: int, i: Indices, j: Indices, cost: Floats, flow: Indices) -> None:
    """Change `flow` in place until the arcs that carry it form no cycle. Its cost never rises.

    The graph must be bipartite. A depth-first search walks the arcs that have flow. `path` holds
    its nodes, `via` the arc that led to each, and `entry` the next arc to try at each node.
    """
    start, other, arc = adjacency(n_nodes, i, j)
    path = np.empty(n_nodes + 1, dtype=np.int64)
    via = np.full(n_nodes + 1, -1)
    depth_of = np.full(n_nodes, -1)
    entry = start[:-1].copy()
    finished = np.zeros(n_nodes, dtype=np.bool_)  # the node is known to lie on no cycle
    for first in range(n_nodes):
        if finished[first]:
            continue
        path[0] = first
        depth_of[first] = 0
        depth = 0
        while depth >= 0:
            node = path[depth]
            if entry[node] == start[node + 1]:
                finished[node] = True
                depth -= 1
                continue
            partner = other[entry[node]]
            a = arc[entry[node]]
            entry[node] += 1
            if flow[a] == 0 or a == via[depth] or finished[partner]:
                continue
            via[depth + 1] = a
            if depth_of[partner] < 0:
                depth += 1
                path[depth] = partner
                depth_of[partner] = depth
                continue
            cycle = via[depth_of[partner] + 1 : depth + 2]
            # The path is cut back to just before the arc that has lost all of its flow.
            kept = depth_of[partner] + _cancel(cycle, cost, flow)
            for cut_off in path[kept + 1 : depth + 1]:
                depth_of[cut_off] = -1
                entry[cut_off] = start[cut_off]
            if kept < depth:
                entry[partner] = start[partner]
            depth = kept


@jit
def _cancel(cycle: Indices, cost: Floats, flow: Indices) -> int:
    """Move flow from the costlier half of a cycle's arcs to the other half, until an arc is empty.

    The halves are the arcs at even and at odd places. Returns the place of the first empty arc.
    """
    even_less_odd = 0.0
    for k in range(0, len(cycle), 2):
        even_less_odd += cost[cycle[k]] - cost[cycle[k + 1]]
    losing_parity = 0 if even_less_odd > 0 else 1
    emptied = losing_parity
    for k in range(losing_parity, len(cycle), 2):
        if flow[cycle[k]] < flow[cycle[emptied]]:
            emptied = k
    amount = flow[cycle[emptied]]
    for k in range(len(cycle)):
        flow[cycle[k]] += -amount if k % 2 == losing_parity else amount
    return emptied
