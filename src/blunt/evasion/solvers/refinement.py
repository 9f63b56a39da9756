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

# A pair first gets few regions in a round, since most need few, and later many.
_FIRST_WIDTH = 2
_REGIONS_FOR_ONE_MORE = 3
_BLAME_OF_UNMOVED = 0.25  # a column in a broken rule that did not move is the less likely cause


@dataclass(frozen=True)
class _Frontier(ParallelArrays):
    """The regions that may still hold a better point."""

    regions: Regions
    pair: Indices
    bound: Floats
    promise: Floats  # what the last point tried near it really gained
    cuts: Indices  # (regions, columns) how often each column's range was cut


def refined(
    budget: FittedBudget,
    layout: Layout,
    relaxation: Relaxation,
    pairs: ClassPairs,
    max_nodes: int,
    ranges: float = np.inf,
) -> Solutions:
    """`ranges` limits the free numbers, as in `bounding_box`."""
    search = _Search(budget, layout, relaxation, pairs)
    frontier = _Frontier(
        regions=Regions.whole(budget, pairs.rows, pairs.radius, ranges),
        pair=np.arange(len(pairs)),
        bound=np.full(len(pairs), np.inf),
        promise=np.zeros(len(pairs)),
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
    """Each region's place among those of its pair: the greatest value first, then the most cut."""
    order = np.lexsort((-frontier.cuts.sum(axis=1), -values, frontier.pair))
    pair = frontier.pair[order]
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(pair, pair)
    return ranks


class _Search:
    def __init__(
        self, budget: FittedBudget, layout: Layout, relaxation: Relaxation, pairs: ClassPairs
    ) -> None:
        self._budget = budget
        self._layout = layout
        self._relaxation = relaxation
        self._pairs = pairs
        self._tie = relaxation.tie if pairs.with_ties else 0.0
        self._best = np.full(len(pairs), -np.inf)
        self._closed_bound = np.full(len(pairs), -np.inf)  # of the regions that need no more work
        self._stuck_bound = np.full(len(pairs), -np.inf)  # of those that can get no more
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
        """For each pair that needs and may have more work: its highest few, and its likeliest."""
        width = _FIRST_WIDTH + self._explored // _REGIONS_FOR_ONE_MORE
        is_highest = _ranks(frontier, frontier.bound) < width[frontier.pair]
        is_likeliest = _ranks(frontier, frontier.promise) < _FIRST_WIDTH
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

        is_met = (found.claimed < self.cutoffs()[point_pair]) | (found.claimed == gains)
        is_met |= found.claimed == self._best[point_pair]
        unmet = np.flatnonzero(~is_met)
        unmet = unmet[np.unique(found.region[unmet], return_index=True)[1]]
        parents = frontier[found.region[unmet]]
        blame, split_at = self._blame(parents, found, unmet)
        halves = split(self._budget, parents.regions, blame * 0.5**parents.cuts, split_at)

        is_closed = found.is_finished.copy()
        is_closed[found.region[unmet]] = False
        is_stuck = ~is_closed
        is_stuck[found.region[unmet[halves.parent]]] = False
        np.maximum.at(self._closed_bound, frontier.pair[is_closed], bound[is_closed])
        np.maximum.at(self._stuck_bound, frontier.pair[is_stuck], bound[is_stuck])
        cuts = parents.cuts[halves.parent]
        cuts[np.arange(len(cuts)), halves.column] += 1
        return _Frontier(
            regions=halves.regions,
            pair=parents.pair[halves.parent],
            bound=bound[found.region[unmet[halves.parent]]],
            promise=gains[unmet[halves.parent]],
            cuts=cuts,
        )

    def solutions(self, frontier: _Frontier) -> Solutions:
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
        """Keep the best of the nearest allowed points, and return what each of those gains."""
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
        """The relaxation's own, unless a point breaks a rule or leaves a formula's domain."""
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

        in_broken = budget.ties.broken(regions.rows, points) @ np.array(self._layout.inputs_of_rule)
        nearest = np.clip(budget.points[regions.rows], regions.low, regions.high)
        has_moved = in_broken & (np.abs(points - nearest) > 0)
        rule_blame = np.where(has_moved, 1.0, np.where(in_broken, _BLAME_OF_UNMOVED, 0.0))
        # Every other cut is half way back to the row, so that the near half lacks this point.
        half_way = np.where(parents.cuts % 2, np.nan, nearest / 2 + points / 2)
        is_broken = in_broken.any(axis=1, keepdims=True)
        split_at = np.where(has_moved, half_way, np.where(is_broken, np.nan, split_at))
        return np.where(is_broken, rule_blame, blame), split_at
