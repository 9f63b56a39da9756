"""Masses as whole numbers, which the simplex adds and subtracts with no rounding at all."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from blunt._types import Floats, Indices
from blunt.data.duplicates import equal_rows
from blunt.pairwise.kd_index import spatial_order

MAX_TOTAL = 2**51  # of one side's masses. Both sides' totals together fit a float64 exactly.
_NEVER_SAMPLED = 100  # a side with at most this many rows is always solved whole
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over [0, 1)


def whole_masses(left: Floats, right: Floats) -> tuple[Indices, Indices]:
    """Positive whole numbers in proportion to the weights, with the same total on each side."""
    left_counts = _counts(left)
    right_counts = _counts(right)
    if left_counts is not None and right_counts is not None:
        left_total = int(left_counts.sum())
        right_total = int(right_counts.sum())
        if left_total * right_total <= MAX_TOTAL:
            return left_counts * right_total, right_counts * left_total
    return _rounded(left), _rounded(right)


def class_masses(weights: Floats) -> Indices:
    """One class's masses in both forms that `whole_masses` chooses from, as (2, rows).

    The first is counts, or zeros if the weights are not counts. The second is rounded masses.
    """
    rounded = _rounded(weights)
    counts = _counts(weights)
    if counts is None:
        counts = np.zeros_like(rounded)
    return np.array([counts, rounded])


def _counts(weights: Floats) -> Indices | None:
    """The weights as whole multiples of the lightest or of 1, or None if they are neither."""
    for unit in (float(weights.min()), 1.0):
        if float(weights.max()) * len(weights) <= unit * MAX_TOTAL:
            counts = np.rint(weights / unit)
            if np.allclose(counts * unit, weights, rtol=1e-15, atol=0):
                return counts.astype(np.int64)
    return None


def _rounded(weights: Floats) -> Indices:
    """Masses of at least 1, nearly in proportion to the weights, that sum to exactly MAX_TOTAL."""
    shares = weights / weights.max()
    masses: Indices = np.maximum(np.rint(shares / shares.sum() * MAX_TOTAL), 1).astype(np.int64)
    masses[np.argmax(masses)] += MAX_TOTAL - masses.sum()
    return masses


def northwest_corner(left: Indices, right: Indices) -> tuple[Indices, Indices, Indices]:
    """A feasible plan for these masses by the north-west corner rule, as (i, j, mass).

    Both sides' masses are laid end to end on a line, and rows are paired where they overlap.
    """
    left_ends = np.cumsum(left)
    right_ends = np.cumsum(right)
    ends = np.sort(np.concatenate([left_ends, right_ends]), kind="stable")
    ends = ends[np.flatnonzero(np.diff(ends, prepend=-1))]  # without repeats
    i = np.searchsorted(left_ends, ends)
    j = np.searchsorted(right_ends, ends)
    return i, j, np.diff(ends, prepend=0)


@dataclass(frozen=True)
class Side:
    """One class with its equal rows merged, ordered so that its first rows are a fair sample."""

    first: Indices  # (merged,) for each merged row, the position in `points` of one of its rows
    masses: Indices  # (merged,)
    priority: Floats  # (merged,) a sample is made of the rows with the highest priority
    group: Indices  # (rows,) the merged row that each row belongs to

    @classmethod
    def merge(
        cls,
        points: Floats,
        rows: Indices,
        row_masses: Indices,
        inverse_scale: Floats,
        rng: np.random.Generator,
    ) -> Self:
        """Merge the equal ones among `points[rows]`, and sort them by falling priority."""
        first, group = equal_rows(points, rows)
        masses = np.bincount(group, weights=row_masses).astype(np.int64)
        draws = rng.random(len(masses))
        if len(masses) > _NEVER_SAMPLED:
            # Evenly spread along the k-d order, so that a sample has each region's true share.
            order = spatial_order(points, first, inverse_scale)
            draws[order] = draws[0] + np.arange(len(masses)) * _GOLDEN
        priority = masses / (1 - draws % 1)
        order = np.argsort(-priority)
        place = np.argsort(order)
        return cls(
            first=first[order], masses=masses[order], priority=priority[order], group=place[group]
        )

    def arranged(self, order: Indices) -> Self:
        """The same side with its merged rows in this order."""
        place = np.argsort(order)
        return type(self)(
            first=self.first[order],
            masses=self.masses[order],
            priority=self.priority[order],
            group=place[self.group],
        )

    def sample(self, size: int) -> Floats:
        """Weights with which the first `size` rows stand for all of them.

        This is priority sampling (Duffield et al. 2007).
        """
        threshold = self.priority[size:].max(initial=0)
        return np.array(np.maximum(self.masses[:size], threshold), dtype=np.float64)


def share_out(
    ends: Indices, flow: Indices, group: Indices, row_masses: Indices
) -> tuple[Indices, Indices, Indices]:
    """Split arcs that end at merged rows into pieces that end at the original rows.

    Arc a carries flow[a] to the merged row ends[a], and row r belongs to the merged row group[r].
    The masses of a merged row's members must add up to the flow that ends there. Returns each
    piece's arc, row and flow.
    """
    arcs = np.argsort(ends, kind="stable")
    rows = np.argsort(group, kind="stable")
    rows = rows[row_masses[rows] > 0]
    arc_place, row_place, pieces = northwest_corner(flow[arcs], row_masses[rows])
    return arcs[arc_place], rows[row_place], pieces
