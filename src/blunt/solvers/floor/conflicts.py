"""The pairs of rows with different labels, laid out for the tile scan."""

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.data.duplicates import equal_rows
from blunt.data.sparse import SparseDataset
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.kd_index import spatial_order
from blunt.pairwise.sparse_gaps import SparseGaps
from blunt.pairwise.table_gaps import gaps_between
from blunt.solvers.masses import share_out

# Masses are split as whole numbers of units. They sum to at most 1, so their sums fit an int64.
_UNITS_PER_MASS = 2.0**61


class Conflicts:
    """The graph of the floor's programme, whose arcs join nodes of different classes.

    Equal rows of a class become one node, and nodes are sorted by class. Pair (i, j) of `gaps`
    joins node i to node `first_right + j`, which is in a later class.

    Attributes:
        node_of: Each row's node, or -1 if the row has no weight.
        first: One row of each node.
        codes: Each node's class.
        weight: Each node's weight.
        n_left: How many nodes are on the left side, which has every class but the last.
        first_right: The first node of the right side, which has every class but the first.
    """

    def __init__(self, budget: FittedBudget, weight: Floats, only_meeting: bool = False) -> None:
        points = budget.points
        codes = budget.data.codes
        self.n_classes = int(codes.max()) + 1
        self._row_weight = weight
        self.node_of = np.full(len(codes), -1)
        obeys = budget.meetings.rules_obeyed() if budget.rules else None
        # Rows that differ only in a free column may still obey different rules.
        identities = points
        if obeys is not None and obeys.size:
            identities = np.hstack([points, obeys])
        is_sparse = isinstance(budget.data, SparseDataset)
        firsts = []
        class_starts = [0]  # the first node of each class, and then the number of nodes
        for code in range(self.n_classes):
            rows = np.flatnonzero((codes == code) & (weight > 0))
            if is_sparse:  # each row is a node of its own
                first = rows
                group = np.arange(len(rows))
                order = np.arange(len(rows))
            else:
                first, group = equal_rows(identities, rows)
                order = spatial_order(points, first, budget.inverse_scale)
            self.node_of[rows] = class_starts[-1] + np.argsort(order)[group]
            firsts.append(first[order])
            class_starts.append(class_starts[-1] + len(first))
        self.first = np.concatenate(firsts)
        self.codes = codes[self.first]
        # Rows without a node are counted in bin 0, which is dropped.
        self.weight: Floats = np.bincount(self.node_of + 1, weights=weight)[1:].astype(np.float64)
        self.n_left = class_starts[-2]
        self.first_right = class_starts[1]

        left = self.first[: self.n_left]
        right = self.first[self.first_right :]
        next_class = self.codes[: self.n_left] + 1
        first_partner = np.array(class_starts)[next_class] - self.first_right
        self.gaps: Gaps | SparseGaps
        if is_sparse:
            self.gaps = SparseGaps(budget, left, right, first_partner)
        else:
            self.gaps = gaps_between(
                budget, left, right, first_partner, only_meeting=only_meeting, obeys=obeys
            )

    def nodes(self, arcs: Indices) -> tuple[Indices, Indices]:
        """The nodes at the two ends of each arc. Pair (i, j) is the arc i * len(right) + j."""
        i, j = np.divmod(arcs, len(self.gaps.right))
        return i, j + self.first_right

    def exact_gaps(self, arcs: Indices) -> Floats:
        """The gap of each arc, in multiples of `gaps.unit`."""
        i, j = np.divmod(arcs, len(self.gaps.right))
        return self.gaps.exact(i, j)

    def among_rows(self, arcs: Indices, mass: Floats) -> tuple[Indices, Indices, Floats]:
        """Split arcs between nodes into pairs of rows, in proportion to the rows' weights.

        Returns each pair's position in `arcs`, the pairs as (pairs, 2) rows, and their masses.
        """
        flow = (mass * _UNITS_PER_MASS).astype(np.int64)
        used = np.flatnonzero(flow)
        i, j = self.nodes(arcs[used])
        arc, i, flow = self._split_among_rows(i, flow[used])
        piece, j, flow = self._split_among_rows(j[arc], flow)
        return used[arc[piece]], np.column_stack([i[piece], j]), flow / _UNITS_PER_MASS

    def _split_among_rows(self, ends: Indices, flow: Indices) -> tuple[Indices, Indices, Indices]:
        """Split arcs that end at nodes into arcs that end at rows. Returns (arc, row, flow)."""
        rows = np.flatnonzero(self.node_of >= 0)
        rows = rows[np.argsort(self._row_weight[rows], kind="stable")]
        group = self.node_of[rows]
        unshared = np.zeros(len(self.weight), dtype=np.int64)
        np.add.at(unshared, ends, flow)
        share_of_node = self._row_weight[rows] / self.weight[group]
        masses = (unshared[group] * share_of_node).astype(np.int64)
        np.subtract.at(unshared, group, masses)
        # What rounding leaves over goes to each node's heaviest row.
        heaviest = np.zeros(len(self.weight), dtype=np.int64)
        np.maximum.at(heaviest, group, np.arange(len(rows)))
        masses[heaviest] += unshared
        arc, place, pieces = share_out(ends, flow, group, masses)
        return arc, rows[place], pieces
