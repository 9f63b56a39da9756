"""The network simplex for transport, started from any feasible plan without cycles.

Each connected part of the plan hangs from a root by an arc that can never carry flow, so its
potentials may start anywhere. Arcs without flow always point to the root, which rules out cycling
(the strongly feasible trees of Cunningham 1976). Pivots are chosen by block search.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices
from blunt.solvers.graphs import adjacency

# The columns of `SpanningTree.links`: a node's parent, first child, and two neighbouring siblings.
_PARENT, _CHILD, _NEXT, _PREVIOUS = range(4)
_WORK_PER_CALL = 30_000_000  # arcs and nodes read, which takes about a tenth of a second
_UNLIMITED = np.iinfo(np.int64).max

Links = NDArray[np.int32]


class SpanningTree(NamedTuple):
    """The simplex's basis. Its nodes are the left rows, then the right rows, then the root.

    An arc's reduced cost is cost - potential[i] + potential[j], and is 0 on every arc of the tree.
    """

    n_left: int
    links: Links  # (nodes, 4)
    size: Links  # (nodes,) the number of nodes in each node's subtree
    arc: Indices  # (nodes,) the arc to the node's parent, or -1 if the parent is the root
    flow: Indices  # (nodes,) the flow on that arc
    potential: Floats  # (nodes,) u for left nodes, and -v for right nodes


class Simplex:
    """A solve that can be paused: call `advance` until it is true, then `result`."""

    def __init__(
        self,
        i: Indices,
        j: Indices,
        cost: Floats,
        used: Indices,
        flow: Indices,
        u: Floats,
        v: Floats,
    ) -> None:
        """Start from the plan in which the arcs at the places `used` carry `flow`.

        Each connected part of that plan keeps one of the potentials `u` and `v`. Its other
        potentials follow from the costs.
        """
        nodes = len(u) + len(v)
        j = j + len(u)
        self._tree = SpanningTree(
            n_left=len(u),
            links=np.full((nodes + 1, 4), -1, dtype=np.int32),
            size=np.ones(nodes + 1, dtype=np.int32),
            arc=np.full(nodes + 1, -1),
            flow=np.zeros(nodes + 1, dtype=np.int64),
            potential=np.concatenate([u, -v, [0]]),
        )
        start, other, entry = adjacency(nodes, i[used], j[used])
        build_tree(self._tree, start, other, entry, used, flow, cost)
        self._i = i.astype(np.int32)
        self._j = j.astype(np.int32)
        self._cost = cost
        self._place = 0  # where the search for a pivot goes on

    def advance(self, slack: float) -> bool:
        """Pivot for a moment. Returns whether no reduced cost is below -slack any more."""
        self._place = run_pivots(
            self._tree, self._i, self._j, self._cost, slack, self._place, _WORK_PER_CALL
        )
        return self._place < 0

    def result(self) -> tuple[Indices, Indices, Floats, Floats]:
        """The arcs that carry flow, their flow, and both sides' potentials."""
        tree = self._tree
        carrying = tree.flow > 0
        u = tree.potential[: tree.n_left]
        v = -tree.potential[tree.n_left : -1]
        return tree.arc[carrying], tree.flow[carrying], u - np.median(u), v + np.median(u)


@jit
def _attach(links: Links, node: int, parent: int) -> None:
    """Make the node the parent's first child."""
    first = links[parent, _CHILD]
    links[node, _PARENT] = parent
    links[node, _NEXT] = first
    links[node, _PREVIOUS] = -1
    links[parent, _CHILD] = node
    if first >= 0:
        links[first, _PREVIOUS] = node


@jit
def _detach(links: Links, node: int) -> None:
    """Take the node out of its parent's children."""
    before = links[node, _PREVIOUS]
    after = links[node, _NEXT]
    if before >= 0:
        links[before, _NEXT] = after
    else:
        links[links[node, _PARENT], _CHILD] = after
    if after >= 0:
        links[after, _PREVIOUS] = before


@jit
def build_tree(
    tree: SpanningTree,
    start: Indices,
    other: Indices,
    entry: Indices,
    used: Indices,
    flows: Indices,
    cost: Floats,
) -> None:
    """Fill an empty tree with a plan's arcs, breadth first.

    The plan's arc p is at used[p] in `cost`, and carries flows[p]. `start`, `other` and `entry` are
    the `adjacency` of those arcs.
    """
    n_left = tree.n_left
    links = tree.links
    size = tree.size
    arc = tree.arc
    flow = tree.flow
    potential = tree.potential
    root = len(potential) - 1
    order = np.empty(root, dtype=np.int64)
    found = 0
    done = 0
    for top in range(root):
        if links[top, _PARENT] < 0:
            _attach(links, top, root)
            order[found] = top
            found += 1
        while done < found:
            node = order[done]
            done += 1
            for e in range(start[node], start[node + 1]):
                child = other[e]
                if links[child, _PARENT] < 0:
                    _attach(links, child, node)
                    arc[child] = used[entry[e]]
                    flow[child] = flows[entry[e]]
                    sign = 1 if child < n_left else -1
                    potential[child] = potential[node] + sign * cost[arc[child]]
                    order[found] = child
                    found += 1
    for place in range(root - 1, -1, -1):
        node = order[place]
        size[links[node, _PARENT]] += size[node]


@jit
def run_pivots(
    tree: SpanningTree, i: Links, j: Links, cost: Floats, slack: float, place: int, work_left: int
) -> int:
    """Read the arcs a block at a time from `place` on, and pivot on the best of each block.

    Returns -1 once no reduced cost is below -slack. If the work runs out first, it returns the
    place from which to go on.
    """
    potential = tree.potential
    n_arcs = len(cost)
    block = max(int(0.3 * np.sqrt(n_arcs)), 16)
    since_pivot = 0  # arcs read
    queue = np.empty(len(potential), dtype=np.int32)
    while work_left > 0:
        best = -slack
        entering = -1
        end = min(place + block, n_arcs)
        for a in range(place, end):
            reduced = cost[a] - potential[i[a]] + potential[j[a]]
            if reduced < best:
                best = reduced
                entering = a
        work_left -= end - place
        since_pivot += end - place
        place = end if end < n_arcs else 0
        if entering >= 0:
            work_left -= 2 * _pivot(tree, entering, i[entering], j[entering], best, queue)
            since_pivot = 0
        elif since_pivot >= n_arcs:
            return -1
    return place


@jit
def _pivot(
    tree: SpanningTree, entering: int, source: int, sink: int, reduced: float, queue: Links
) -> int:
    """Send flow round the cycle that the arc closes. Returns how many nodes were visited.

    Invariants: the flow stays feasible, `size` counts each subtree, and the tree stays strongly
    feasible.
    """
    n_left = tree.n_left
    links = tree.links
    size = tree.size
    arc = tree.arc
    flow = tree.flow
    potential = tree.potential
    root = len(potential) - 1
    # Walk up from both ends to where they join. Of the arcs whose flow would reach 0 first, the
    # last one along the cycle leaves the tree. An arc is named by its lower node.
    a = source
    b = sink
    a_least = b_least = _UNLIMITED
    a_leaving = b_leaving = -1
    visited = 0
    while a != b:
        visited += 1
        if size[a] < size[b]:
            if (a < n_left or arc[a] < 0) and flow[a] < a_least:
                a_least = flow[a]
                a_leaving = a
            a = links[a, _PARENT]
        else:
            if b >= n_left and arc[b] >= 0 and flow[b] <= b_least:
                b_least = flow[b]
                b_leaving = b
            b = links[b, _PARENT]
    join = a
    sent = min(a_least, b_least)
    if sent > 0:
        for node, sign in ((source, -1), (sink, 1)):
            while node != join:
                flow[node] += sign * sent if node < n_left else -sign * sent
                node = links[node, _PARENT]
    # The leaving arc cuts off a subtree. Of the entering arc's ends, `top` is inside that subtree
    # and `anchor` is outside.
    if b_least <= a_least:
        leaving = b_leaving
        top = sink
        anchor = source
        shift = -reduced
    else:
        leaving = a_leaving
        top = source
        anchor = sink
        shift = reduced

    # The subtree's old ancestors lose its nodes, and its new ancestors gain them.
    n_moved = size[leaving]
    node = links[leaving, _PARENT]
    while node != join:
        size[node] -= n_moved
        node = links[node, _PARENT]
    node = anchor
    while node != join:
        size[node] += n_moved
        node = links[node, _PARENT]
    # Turn the path from `top` to the leaving arc over, so that the subtree hangs from `top`.
    node = top
    parent = anchor
    new_arc = entering
    new_flow = sent
    previous_size = 0
    while parent != leaving:
        above = links[node, _PARENT]
        _detach(links, node)
        _attach(links, node, parent)
        arc[node], new_arc = new_arc, arc[node]
        flow[node], new_flow = new_flow, flow[node]
        old_size = size[node]
        size[node] = n_moved - previous_size
        previous_size = old_size
        parent = node
        node = above

    # Only differences of potentials count, so shift those of the smaller part of the tree.
    if 2 * n_moved <= root:
        first = top
        skipped = -1
    else:
        first = root
        skipped = top
        shift = -shift
    potential[first] += shift
    queue[0] = links[first, _CHILD]
    read = 0
    written = 1 if links[first, _CHILD] >= 0 else 0
    # Every link is written to the queue, and kept only if it is real. That needs no branch, so the
    # processor can overlap the reads.
    while read < written:
        node = queue[read]
        read += 1
        child = links[node, _CHILD]
        sibling = links[node, _NEXT]
        potential[node] += shift if node != skipped else 0.0
        queue[written] = child
        written += (child >= 0) & (node != skipped)
        queue[written] = sibling
        written += sibling >= 0
    return visited + written
