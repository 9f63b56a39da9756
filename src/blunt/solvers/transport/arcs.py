"""The pairs that a transport solve is working with, and their costs."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.pairwise.gaps import Gaps
from blunt.solvers.costs import Cost
from blunt.solvers.pricing.price import distinct


class Arcs:
    """Pair (i, j) is written i * m + j, and `ids` is sorted."""

    def __init__(self, gaps: Gaps, cost: Cost, m: int) -> None:
        self._gaps, self._cost, self._m = gaps, cost, m
        self.ids: Indices = np.empty(0, dtype=np.int64)
        self.cost: Floats = np.empty(0)

    def ends(self) -> tuple[Indices, Indices]:
        return np.divmod(self.ids, self._m)

    def places(self, ids: Indices) -> Indices:
        return np.searchsorted(self.ids, ids)

    def add(self, *lists: Indices) -> int:
        """Returns how many were new."""
        new = distinct(*lists)
        places = self.places(new)
        fresh = np.append(self.ids, -1)[places] != new
        new, places = new[fresh], places[fresh]
        cost = self._cost.of(self._gaps.exact(*np.divmod(new, self._m)))
        self.ids, self.cost = np.insert(self.ids, places, new), np.insert(self.cost, places, cost)
        return len(new)

    def keep_cheapest(self, u: Floats, v: Floats, count: int, tie: float, needed: Indices) -> None:
        i, j = self.ends()
        reduced, place = self.cost - u[i] - v[j], min(count, len(i) - 1)
        kept = reduced <= max(np.partition(reduced, place)[place], tie)
        kept[self.places(needed)] = True
        self.ids, self.cost = self.ids[kept], self.cost[kept]
