"""Masses as whole numbers, which the simplex adds and subtracts with no rounding at all."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from blunt._types import Floats, Indices
from blunt.data.duplicates import equal_rows
from blunt.pairwise.kd_index import spatial_order

FINEST = 2**51  # both sides' totals together still fit a float64 exactly
_ALWAYS_WHOLE = 100  # no sample is taken of so few rows
_GOLDEN = (5**0.5 - 1) / 2


def whole_masses(left: Floats, right: Floats) -> tuple[Indices, Indices]:
    """Positive whole numbers in proportion to the weights, with the same total on each side."""
    left_counts, right_counts = _counts(left), _counts(right)
    if left_counts is not None and right_counts is not None:
        left_total, right_total = int(left_counts.sum()), int(right_counts.sum())
        if left_total * right_total <= FINEST:
            return left_counts * right_total, right_counts * left_total
    return _rounded(left), _rounded(right)


def class_masses(weights: Floats) -> Indices:
    """The two forms that `whole_masses` chooses from: counts, or else zeros, and rounded masses."""
    rounded, counts = _rounded(weights), _counts(weights)
    return np.array([0 * rounded if counts is None else counts, rounded])


def _counts(weights: Floats) -> Indices | None:
    """The weights as counts of 1 or of the lightest, if they are that."""
    for unit in (float(weights.min()), 1.0):
        if float(weights.max()) * len(weights) <= unit * FINEST:
            counts = np.rint(weights / unit)
            if np.allclose(counts * unit, weights, rtol=1e-15, atol=0):
                return counts.astype(np.int64)
    return None


def _rounded(weights: Floats) -> Indices:
    shares = weights / weights.max()
    masses: Indices = np.maximum(np.rint(shares / shares.sum() * FINEST), 1).astype(np.int64)
    masses[np.argmax(masses)] += FINEST - masses.sum()
    return masses


def northwest_corner(left: Indices, right: Indices) -> tuple[Indices, Indices, Indices]:
    """The north-west corner rule: a feasible plan, as (i, j, mass)."""
    left_ends, right_ends = np.cumsum(left), np.cumsum(right)
    ends = np.sort(np.concatenate([left_ends, right_ends]), kind="stable")
    ends = ends[np.flatnonzero(np.diff(ends, prepend=-1))]
    i, j = np.searchsorted(left_ends, ends), np.searchsorted(right_ends, ends)
    return i, j, np.diff(ends, prepend=0)


@dataclass(frozen=True)
class Side:
    """One class with its equal rows merged, ordered so that its first rows are a fair sample."""

    first: Indices  # (merged,) one of the points for each merged row
    masses: Indices  # (merged,)
    priority: Floats  # (merged,) falling from level to level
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
        first, group = equal_rows(points, rows)
        masses = np.bincount(group, weights=row_masses).astype(np.int64)
        draws = rng.random(len(masses))
        if len(masses) > _ALWAYS_WHOLE:
            # Evenly spread along the k-d order, so that a sample has each region's true share.
            order = spatial_order(points, first, inverse_scale)
            draws[order] = draws[0] + np.arange(len(masses)) * _GOLDEN
        priority = masses / (1 - draws % 1)
        order = np.argsort(-priority)
        place = np.argsort(order)
        return cls(first[order], masses[order], priority[order], place[group])

    def arranged(self, order: Indices) -> Self:
        place = np.argsort(order)
        return type(self)(
            self.first[order], self.masses[order], self.priority[order], place[self.group]
        )

    def sample(self, size: int) -> Floats:
        """Weights with which the first rows stand for all of them (Duffield et al. 2007)."""
        threshold = self.priority[size:].max(initial=0)
        return np.array(np.maximum(self.masses[:size], threshold), dtype=np.float64)


def share_out(
    ends: Indices, flow: Indices, group: Indices, row_masses: Indices
) -> tuple[Indices, Indices, Indices]:
    """Divide arcs that end at merged rows among the rows themselves: (arc, row, flow).

    The masses of the rows in a group must add up to the flow that ends there.
    """
    arcs, rows = np.argsort(ends, kind="stable"), np.argsort(group, kind="stable")
    rows = rows[row_masses[rows] > 0]
    arc_place, row_place, pieces = northwest_corner(flow[arcs], row_masses[rows])
    return arcs[arc_place], rows[row_place], pieces
