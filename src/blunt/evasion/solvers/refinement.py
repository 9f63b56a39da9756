"""Spatial branch and bound (Falk and Soland 1969): cut a region where its best point is impossible.

Every point that is kept is allowed, and every bound is a relaxation's, so the two always bracket
the truth. All pairs are worked on together, a round of regions at a time.
"""

from dataclasses import dataclass, replace

import numpy as np

from blunt._runtime import execution
from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.layout import Layout
from blunt.budgets.blocks.parallel_arrays import ParallelArrays
from blunt.budgets.blocks.regions import Regions
from blunt.budgets.blocks.splitting import split
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.norms import ROUNDING
from blunt.evasion.solvers.pairs import ClassPairs, Solutions
from blunt.evasion.solvers.relaxation import Relaxation, Relaxed

# A round explores _FIRST_WIDTH regions of a pair, and one more for every _REGIONS_FOR_ONE_MORE that
# were explored before. Most pairs need only a few regions.
_FIRST_WIDTH = 2
_REGIONS_FOR_ONE_MORE = 3
_BLAME_OF_UNMOVED = 0.25  # a column in a broken rule that did not move is the less likely cause


@dataclass(frozen=True)
class _Frontier(ParallelArrays):
    """The regions that may still hold a better point."""

    regions: Regions
    pair: Indices
    bound: Floats
    parent_gain: Floats  # the true gain at the point that was tried in the region's parent
    cuts: Indices  # (regions, columns) how often each column's range was cut


def refined(
    budget: FittedBudget,
    layout: Layout,
    relaxation: Relaxation,
    pairs: ClassPairs,
    max_nodes: int,
    ranges: float = np.inf,
) -> Solutions:
    """Solve each pair with the relaxation, cutting regions until its best points are allowed.

    `ranges` limits how far free numbers go, as in `bounding_box`.
    """
    search = _Search(budget, layout, relaxation, pairs)
    frontier = _Frontier(
        regions=Regions.whole(budget, pairs.rows, pairs.radius, ranges),
        pair=np.arange(len(pairs)),
        bound=np.full(len(pairs), np.inf),
        parent_gain=np.zeros(len(pairs)),
        cuts=np.zeros((len(pairs), len(budget.free)), dtype=np.int64),
    )
    while execution.current().seconds_left():
        is_next = search.next_regions(frontier, max_nodes)
        if not is_next.any():
            break
        children = search.explore(frontier[is_next], max_nodes)
        frontier = _Frontier.joined([frontier[~is_next], children])
        frontier = frontier[frontier.bound >= search.cutoffs()[frontier.pair]]
    return search.solutions(frontier)


def _ranks(frontier: _Frontier, values: Floats) -> Indices:
    """Each region's rank among those of its pair: greatest value first, then most often cut."""
    order = np.lexsort((-frontier.cuts.sum(axis=1), -values, frontier.pair))
    pair = frontier.pair[order]
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(pair, pair)
    return ranks


class _Search:
    """The best points, the bounds and the work so far, for every pair."""

    def __init__(
        self, budget: FittedBudget, layout: Layout, relaxation: Relaxation, pairs: ClassPairs
    ) -> None:
        self._budget = budget
        self._layout = layout
        self._relaxation = relaxation
        self._pairs = pairs
        self._tie = relaxation.tie if pairs.with_ties else 0.0
        self._best = np.full(len(pairs), -np.inf)  # the greatest true gain so far
        self._closed_bound = np.full(len(pairs), -np.inf)  # over the regions that are solved
        # Over the regions that are not solved, but were not cut either.
        self._stuck_bound = np.full(len(pairs), -np.inf)
        self._work = np.zeros(len(pairs), dtype=np.int64)
        self._explored = np.zeros(len(pairs), dtype=np.int64)
        self._points = np.zeros((0, len(budget.free)))
        self._point_pair = np.zeros(0, dtype=np.int64)
        self._point_gain = np.zeros(0)

    def cutoffs(self) -> Floats:
        """For each pair, a gain that a region has to reach to matter."""
        if self._tie:
            return np.asarray(np.maximum(self._pairs.prune_below, self._best - self._tie))
        tolerance = self._relaxation.tolerance(self._pairs, np.nan_to_num(self._best, neginf=0.0))
        return np.asarray(np.maximum(self._pairs.prune_below, self._best + tolerance))

    def next_regions(self, frontier: _Frontier, max_nodes: int) -> Flags:
        """Flags the regions to explore next.

        Each pair that is unsolved and has nodes left gets its regions of highest bound, and those
        whose parents gave the best points.
        """
        width = _FIRST_WIDTH + self._explored // _REGIONS_FOR_ONE_MORE
        is_highest = _ranks(frontier, frontier.bound) < width[frontier.pair]
        is_likeliest = _ranks(frontier, frontier.parent_gain) < _FIRST_WIDTH
        is_wanted = (self._work < max_nodes) & (self._best < self._pairs.stop_at)
        return np.asarray(is_wanted[frontier.pair] & (is_highest | is_likeliest))

    def explore(self, frontier: _Frontier, max_nodes: int) -> _Frontier:
        """Solve these regions, and return the halves of those whose claims were not met."""
        pairs = replace(self._pairs, prune_below=self.cutoffs())[frontier.pair]
        found = self._relaxation.solve(
            frontier.regions, pairs, max_nodes, frontier.cuts.sum(axis=1)
        )
        bound = np.minimum(found.bound, frontier.bound)
        np.add.at(self._work, frontier.pair, found.work)
        np.add.at(self._explored, frontier.pair, 1)
        point_pair = frontier.pair[found.region]
        gains = self._try_points(point_pair, found.points)

        # A point's claim is met if it no longer matters, or if some real point gains just that.
        is_met = (found.claimed < self.cutoffs()[point_pair]) | (found.claimed == gains)
        is_met |= found.claimed == self._best[point_pair]
        unmet = np.flatnonzero(~is_met)
        unmet_regions, first_in_region = np.unique(found.region[unmet], return_index=True)
        unmet = unmet[first_in_region]
        parents = frontier[unmet_regions]
        blame, split_at = self._blame(parents, found, unmet)
        priority = blame * 0.5**parents.cuts  # so that no one column takes all the cuts
        halves = split(self._budget, parents.regions, priority, split_at)
        cut_regions = unmet_regions[halves.parent]

        is_closed = found.is_finished.copy()
        is_closed[unmet_regions] = False
        is_stuck = ~is_closed
        is_stuck[cut_regions] = False
        np.maximum.at(self._closed_bound, frontier.pair[is_closed], bound[is_closed])
        np.maximum.at(self._stuck_bound, frontier.pair[is_stuck], bound[is_stuck])
        cuts = parents.cuts[halves.parent]
        cuts[np.arange(len(cuts)), halves.column] += 1
        return _Frontier(
            regions=halves.regions,
            pair=parents.pair[halves.parent],
            bound=bound[cut_regions],
            parent_gain=gains[unmet[halves.parent]],
            cuts=cuts,
        )

    def solutions(self, frontier: _Frontier) -> Solutions:
        """The points and bounds so far, given the regions that are still unexplored."""
        open_bound = self._stuck_bound.copy()
        np.maximum.at(open_bound, frontier.pair, frontier.bound)
        cutoffs = self.cutoffs()
        is_exhausted = (open_bound < cutoffs) | (open_bound == -np.inf)
        return Solutions(
            points=self._points,
            pair=self._point_pair,
            bound=np.max([open_bound, self._closed_bound, self._best, cutoffs], axis=0),
            solved=is_exhausted | (self._best >= self._pairs.stop_at),
        )

    def _try_points(self, pair: Indices, points: Floats) -> Floats:
        """Project the points into the budget, keep each pair's best, and return all the gains."""
        if not len(pair):
            return np.zeros(0)
        geometry = self._budget.geometry
        pairs = self._pairs[pair]
        points = geometry.project(pairs.rows, points.copy())
        gains = self._relaxation.gains(pairs, points)
        if pairs.radius is not None:
            gains[geometry.least_radii(pairs.rows, points) > pairs.radius * ROUNDING] = -np.inf
        np.maximum.at(self._best, pair, gains)

        pair = np.append(self._point_pair, pair)
        all_gains = np.append(self._point_gain, gains)
        is_kept = (all_gains >= self._best[pair] - self._tie) & (all_gains > -np.inf)
        self._points = np.concatenate([self._points, points])[is_kept]
        self._point_pair = pair[is_kept]
        self._point_gain = all_gains[is_kept]
        return gains

    def _blame(self, parents: _Frontier, found: Relaxed, places: Indices) -> tuple[Floats, Floats]:
        """Which columns to cut, and where, for the points at `places`. Both are (points, columns).

        The relaxation's own answer stands, unless the point breaks a rule or leaves a formula
        undefined. The inputs of that rule or formula are then blamed.
        """
        budget = self._budget
        regions = parents.regions
        points = found.points[places]
        blame = found.blame[places]
        split_at = found.split_at[places]
        structure = budget.data.structure
        if structure is not None and len(places):
            derived = structure.try_derive(regions.rows, structure.spread_groups(points))
            for column, inputs in self._layout.inputs_of_derived.items():
                blame[derived.undefined_column == column] = inputs
        if not budget.ties.rules or not len(places):
            return blame, split_at

        broken_rules = budget.ties.broken(regions.rows, points)
        in_broken_rule = broken_rules @ np.array(self._layout.inputs_of_rule)  # (points, columns)
        nearest = np.clip(budget.points[regions.rows], regions.low, regions.high)
        has_moved = in_broken_rule & (np.abs(points - nearest) > 0)
        rule_blame = np.select([has_moved, in_broken_rule], [1.0, _BLAME_OF_UNMOVED], default=0.0)
        # Every other cut is half way back to the row, so that the near half lacks this point.
        half_way = np.where(parents.cuts % 2, np.nan, nearest / 2 + points / 2)
        is_broken = in_broken_rule.any(axis=1, keepdims=True)
        split_at = np.where(is_broken, np.nan, split_at)
        split_at = np.where(has_moved, half_way, split_at)
        return np.where(is_broken, rule_blame, blame), split_at
