"""The pairs that a transport solve is working with, and their costs."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.pairwise.gaps import Gaps
from blunt.solvers.costs import Cost
from blunt.solvers.pricing.price import distinct


class Arcs:
    """Pairs and their costs. Pair (i, j) has the id i * n_right + j, and ids are sorted."""

    def __init__(self, gaps: Gaps, cost: Cost, n_right: int) -> None:
        self._gaps = gaps
        self._cost = cost
        self._n_right = n_right
        self.ids: Indices = np.empty(0, dtype=np.int64)
        self.cost: Floats = np.empty(0)

    def ends(self) -> tuple[Indices, Indices]:
        """The left row and the right row of each arc."""
        return np.divmod(self.ids, self._n_right)

    def places(self, ids: Indices) -> Indices:
        """Where these arcs are in the list, or would be inserted."""
        return np.searchsorted(self.ids, ids)

    def add(self, *lists: Indices) -> int:
        """Add the arcs that are not yet in the list, and return how many those were."""
        new = distinct(*lists)
        places = self.places(new)
        is_new = np.append(self.ids, -1)[places] != new
        new = new[is_new]
        places = places[is_new]
        i, j = np.divmod(new, self._n_right)
        cost = self._cost.of(self._gaps.exact(i, j))
        self.ids = np.insert(self.ids, places, new)
        self.cost = np.insert(self.cost, places, cost)
        return len(new)

    def keep_cheapest(
        self, u: Floats, v: Floats, count: int, keep_below: float, needed: Indices
    ) -> None:
        """Drop all but about `count` arcs, keeping those with the least reduced cost.

        Arcs whose reduced cost is at most `keep_below` are kept too, and so are those `needed`.
        """
        i, j = self.ends()
        reduced = self.cost - u[i] - v[j]
        place = min(count, len(i) - 1)
        kept = reduced <= max(np.partition(reduced, place)[place], keep_below)
        kept[self.places(needed)] = True
        self.ids = self.ids[kept]
        self.cost = self.cost[kept]
