"""The pairs that a transport solve is working with, and their costs."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.pairwise.gaps import Gaps
from blunt.solvers.costs import Cost
from blunt.solvers.pricing.price import distinct


class Arcs:
    """Pair (i, j) is written i * m + j, and `ids` is sorted."""

    def __init__(self, gaps: Gaps, cost: Cost, m: int) -> None:
        self._gaps = gaps
        self._cost = cost
        self._m = m
        self.ids: Indices = np.empty(0, dtype=np.int64)
        self.cost: Floats = np.empty(0)

    def ends(self) -> tuple[Indices, Indices]:
        return np.divmod(self.ids, self._m)

    def places(self, ids: Indices) -> Indices:
        """Where these arcs are in the list, or would be inserted."""
        return np.searchsorted(self.ids, ids)

    def add(self, *lists: Indices) -> int:
        """Add the arcs that are not yet in the list, and return how many those were."""
        new = distinct(*lists)
        places = self.places(new)
        fresh = np.append(self.ids, -1)[places] != new
        new = new[fresh]
        places = places[fresh]
        i, j = np.divmod(new, self._m)
        cost = self._cost.of(self._gaps.exact(i, j))
        self.ids = np.insert(self.ids, places, new)
        self.cost = np.insert(self.cost, places, cost)
        return len(new)

    def keep_cheapest(self, u: Floats, v: Floats, count: int, tie: float, needed: Indices) -> None:
        """Keep the `count` arcs of least reduced cost, all below `tie`, and those `needed`."""
        i, j = self.ends()
        reduced = self.cost - u[i] - v[j]
        place = min(count, len(i) - 1)
        kept = reduced <= max(np.partition(reduced, place)[place], tie)
        kept[self.places(needed)] = True
        self.ids = self.ids[kept]
        self.cost = self.cost[kept]
