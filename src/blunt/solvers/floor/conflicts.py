"""The pairs of rows with different labels, laid out for the tile scan."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.data.duplicates import equal_rows
from blunt.data.sparse import SparseDataset
from blunt.pairwise.kd_index import spatial_order
from blunt.pairwise.sparse_gaps import SparseGaps
from blunt.pairwise.table_gaps import gaps_between
from blunt.solvers.masses import share_out

# Masses sum to at most 1, so in these units their sums fit an int64.
_WHOLE = 2.0**61


class Conflicts:
    """Equal rows of a class become one node, and nodes are sorted by class.

    Pair (i, j) of `gaps` joins node i to node `offset + j`, which is in a later class.
    """

    def __init__(self, budget: FittedBudget, weight: Floats, only_meeting: bool = False) -> None:
        points, codes = budget.points, budget.data.codes
        self.classes = int(codes.max()) + 1
        self._row_shares = weight
        self.node_of = np.full(len(codes), -1)  # stays -1 for rows of weight 0
        obeys = budget.meetings.rules_obeyed() if budget.rules else None
        # Rows that differ only in a free column may still obey different rules.
        identities = points if obeys is None or not obeys.size else np.hstack([points, obeys])
        firsts, ends, is_sparse = [], [0], isinstance(budget.data, SparseDataset)
        for code in range(self.classes):
            rows = np.flatnonzero((codes == code) & (weight > 0))
            first, group, order = rows, np.arange(len(rows)), np.arange(len(rows))
            if not is_sparse:
                first, group = equal_rows(identities, rows)
                order = spatial_order(points, first, budget.inverse_scale)
            self.node_of[rows] = ends[-1] + np.argsort(order)[group]
            firsts.append(first[order])
            ends.append(ends[-1] + len(first))
        first = np.concatenate(firsts)
        self.first, self.codes = first, codes[first]
        self.weight: Floats = np.bincount(self.node_of + 1, weights=weight)[1:].astype(np.float64)
        self.lefts, self.offset = ends[-2], ends[1]
        first_partner = np.array(ends)[self.codes[: self.lefts] + 1] - self.offset
        pairs = budget, first[: self.lefts], first[self.offset :], first_partner
        self.gaps = (
            SparseGaps(*pairs)
            if is_sparse
            else gaps_between(*pairs, only_meeting=only_meeting, obeys=obeys)
        )

    def nodes(self, arcs: Indices) -> tuple[Indices, Indices]:
        i, j = np.divmod(arcs, len(self.gaps.right))
        return i, j + self.offset

    def exact_gaps(self, arcs: Indices) -> Floats:
        return self.gaps.exact(*np.divmod(arcs, len(self.gaps.right)))

    def among_rows(self, arcs: Indices, mass: Floats) -> tuple[Indices, Indices, Floats]:
        """Share each node's mass among its rows, by weight. Returns (arc, pair of rows, mass)."""
        flow = (mass * _WHOLE).astype(np.int64)
        used = np.flatnonzero(flow)
        i, j = self.nodes(arcs[used])
        arc, i, flow = self._share(i, flow[used])
        piece, j, flow = self._share(j[arc], flow)
        return used[arc[piece]], np.column_stack([i[piece], j]), flow / _WHOLE

    def _share(self, ends: Indices, flow: Indices) -> tuple[Indices, Indices, Indices]:
        rows = np.flatnonzero(self.node_of >= 0)
        rows = rows[np.argsort(self._row_shares[rows], kind="stable")]
        group = self.node_of[rows]
        totals, heaviest = np.zeros((2, len(self.weight)), dtype=np.int64)
        np.add.at(totals, ends, flow)
        np.maximum.at(heaviest, group, np.arange(len(rows)))
        masses = (totals[group] * (self._row_shares[rows] / self.weight[group])).astype(np.int64)
        np.subtract.at(totals, group, masses)
        masses[heaviest] += totals
        arc, place, pieces = share_out(ends, flow, group, masses)
        return arc, rows[place], pieces
