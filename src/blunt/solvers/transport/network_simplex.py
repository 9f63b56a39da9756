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

# The columns of `Tree.links`: a node's parent, its first child, and its two neighbouring siblings.
_PARENT, _CHILD, _NEXT, _PREVIOUS = range(4)
_WORK_PER_CALL = 30_000_000  # arcs and nodes read, which takes about a tenth of a second
_UNLIMITED = np.iinfo(np.int64).max

Links = NDArray[np.int32]


class Tree(NamedTuple):
    """Left nodes, right nodes, then the root.

    A reduced cost is cost - potential[i] + potential[j], and is 0 on every arc of the tree.
    """

    lefts: int
    links: Links  # (nodes, 4)
    size: Links  # of each subtree
    arc: Indices  # to the parent; -1 for one to the root
    flow: Indices  # on that arc
    potential: Floats


class Simplex:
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
        """Arcs at `used` carry `flow`. Each connected part keeps one of its potentials."""
        nodes = len(u) + len(v)
        j = j + len(u)
        self._tree = Tree(
            lefts=len(u),
            links=np.full((nodes + 1, 4), -1, dtype=np.int32),
            size=np.ones(nodes + 1, dtype=np.int32),
            arc=np.full(nodes + 1, -1),
            flow=np.zeros(nodes + 1, dtype=np.int64),
            potential=np.concatenate([u, -v, [0]]),
        )
        start, other, entry = adjacency(nodes, i[used], j[used])
        plant(self._tree, start, other, entry, used, flow, cost)
        self._i = i.astype(np.int32)
        self._j = j.astype(np.int32)
        self._cost = cost
        self._place = 0  # where the search for a pivot goes on

    def advance(self, slack: float) -> bool:
        """Pivot for a moment. Returns whether no reduced cost is below -slack any more."""
        self._place = pivots(
            self._tree, self._i, self._j, self._cost, slack, self._place, _WORK_PER_CALL
        )
        return self._place < 0

    def result(self) -> tuple[Indices, Indices, Floats, Floats]:
        """The arcs that carry flow, their flow, and both sides' potentials."""
        tree = self._tree
        carrying = tree.flow > 0
        u, v = tree.potential[: tree.lefts], -tree.potential[tree.lefts : -1]
        return tree.arc[carrying], tree.flow[carrying], u - np.median(u), v + np.median(u)


@jit
def _hang(links: Links, node: int, parent: int) -> None:
    """Make the node the parent's first child."""
    first = links[parent, _CHILD]
    links[node, _PARENT] = parent
    links[node, _NEXT] = first
    links[node, _PREVIOUS] = -1
    links[parent, _CHILD] = node
    if first >= 0:
        links[first, _PREVIOUS] = node


@jit
def _unhang(links: Links, node: int) -> None:
    """Take the node out of its parent's children."""
    before, after = links[node, _PREVIOUS], links[node, _NEXT]
    if before >= 0:
        links[before, _NEXT] = after
    else:
        links[links[node, _PARENT], _CHILD] = after
    if after >= 0:
        links[after, _PREVIOUS] = before


@jit
def plant(
    tree: Tree,
    start: Indices,
    other: Indices,
    entry: Indices,
    used: Indices,
    flows: Indices,
    cost: Floats,
) -> None:
    """Fill an empty tree with the plan's arcs, breadth first. They come from `adjacency`."""
    lefts = tree.lefts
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
            _hang(links, top, root)
            order[found] = top
            found += 1
        while done < found:
            node = order[done]
            done += 1
            for e in range(start[node], start[node + 1]):
                child = other[e]
                if links[child, _PARENT] < 0:
                    _hang(links, child, node)
                    arc[child] = used[entry[e]]
                    flow[child] = flows[entry[e]]
                    sign = 1 if child < lefts else -1
                    potential[child] = potential[node] + sign * cost[arc[child]]
                    order[found] = child
                    found += 1
    for place in range(root - 1, -1, -1):
        node = order[place]
        size[links[node, _PARENT]] += size[node]


@jit
def pivots(
    tree: Tree, i: Links, j: Links, cost: Floats, slack: float, place: int, work: int
) -> int:
    """Enter the best arc of each block in turn. Returns where to go on, or -1 at the optimum."""
    potential = tree.potential
    arcs = len(cost)
    block = max(int(0.3 * np.sqrt(arcs)), 16)
    since_pivot = 0  # arcs read
    stack = np.empty(len(potential), dtype=np.int32)
    while work > 0:
        best = -slack
        entering = -1
        end = min(place + block, arcs)
        for a in range(place, end):
            reduced = cost[a] - potential[i[a]] + potential[j[a]]
            if reduced < best:
                best = reduced
                entering = a
        work -= end - place
        since_pivot += end - place
        place = end if end < arcs else 0
        if entering >= 0:
            work -= 2 * _pivot(tree, entering, i[entering], j[entering], best, stack)
            since_pivot = 0
        elif since_pivot >= arcs:
            return -1
    return place


@jit
def _pivot(tree: Tree, entering: int, source: int, sink: int, reduced: float, stack: Links) -> int:
    """Send flow round the cycle that the arc closes. Returns how many nodes were visited.

    Invariants: the flow stays feasible, `size` counts each subtree, and the tree stays strongly
    feasible.
    """
    lefts = tree.lefts
    links = tree.links
    size = tree.size
    arc = tree.arc
    flow = tree.flow
    potential = tree.potential
    root = len(potential) - 1
    # Walk up from both ends to where they join. Of the arcs whose flow would reach 0 first, the
    # last one along the cycle leaves the tree.
    a, b = source, sink
    a_least = b_least = _UNLIMITED
    a_leaves = b_leaves = -1
    visited = 0
    while a != b:
        visited += 1
        if size[a] < size[b]:
            if (a < lefts or arc[a] < 0) and flow[a] < a_least:
                a_least = flow[a]
                a_leaves = a
            a = links[a, _PARENT]
        else:
            if b >= lefts and arc[b] >= 0 and flow[b] <= b_least:
                b_least = flow[b]
                b_leaves = b
            b = links[b, _PARENT]
    join = a
    sent = min(a_least, b_least)
    if sent > 0:
        for node, sign in ((source, -1), (sink, 1)):
            while node != join:
                flow[node] += sign * sent if node < lefts else -sign * sent
                node = links[node, _PARENT]
    if b_least <= a_least:
        leaving = b_leaves
        top = sink
        anchor = source
        shift = -reduced
    else:
        leaving = a_leaves
        top = source
        anchor = sink
        shift = reduced

    moved = size[leaving]
    node = links[leaving, _PARENT]
    while node != join:
        size[node] -= moved
        node = links[node, _PARENT]
    node = anchor
    while node != join:
        size[node] += moved
        node = links[node, _PARENT]
    # Turn the path from `top` to the leaving arc over, so that the subtree hangs from `top`.
    node = top
    parent = anchor
    new_arc = entering
    new_flow = sent
    below = 0
    while parent != leaving:
        above = links[node, _PARENT]
        _unhang(links, node)
        _hang(links, node, parent)
        arc[node], new_arc = new_arc, arc[node]
        flow[node], new_flow = new_flow, flow[node]
        size[node], below = moved - below, size[node]
        node, parent = above, node

    # Only differences of potentials count, so shift those of the smaller part of the tree.
    first, skipped = (top, -1) if 2 * moved <= root else (root, top)
    shift = shift if skipped < 0 else -shift
    potential[first] += shift
    stack[0] = links[first, _CHILD]
    read = 0
    written = 1 if links[first, _CHILD] >= 0 else 0
    # Every link is written to the queue, and kept only if it is real. That needs no branch, so the
    # processor can overlap the reads.
    while read < written:
        node = stack[read]
        read += 1
        child = links[node, _CHILD]
        sibling = links[node, _NEXT]
        potential[node] += shift if node != skipped else 0.0
        stack[written] = child
        written += (child >= 0) & (node != skipped)
        stack[written] = sibling
        written += sibling >= 0
    return visited + written
