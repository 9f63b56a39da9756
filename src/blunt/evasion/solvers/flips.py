"""An exact search for trees over many binary columns, of which a row may flip a few.

A set of flips changes a leaf only if one of them is on the row's present paths, so the search goes
depth first through those flips, the best first. A table holds the gain of each single flip. After a
flip only the trees that read that column are walked again, as in Kantchelian, Tygar and Joseph's
(2016) coordinate descent.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime import execution
from blunt._runtime.jit import jit
from blunt._runtime.threads import run_all
from blunt._types import Flags, Floats, Indices
from blunt.budgets.blocks.regions import totals
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.solvers.boxes.batch import nearest_points
from blunt.evasion.solvers.celled import CelledForest
from blunt.evasion.solvers.goal import MAX_TIES
from blunt.evasion.solvers.pairs import ClassPairs, Solutions
from blunt.trees.cells import features_in, locate
from blunt.trees.forest import Forest
from blunt.trees.walks import goes_left

# With fewer columns, the bounds of the other solvers prune well enough.
_MANY_AXES = 100
_PAIRS_PER_TASK = 16
_OPEN = -1  # in `barred_at`, marks an axis that may still be flipped


class _Batch(NamedTuple):
    forest: Forest
    axis: Indices  # (nodes,) the axis that each node reads, or -1
    tree_start: Indices  # (axes + 1,) where each axis's part of `trees` starts
    trees: Indices  # for each axis in turn, the roots of the trees that read it
    tie: float
    max_nodes: int
    features: Floats  # (pairs, features)
    flipped_features: Floats  # the same, with every axis flipped that can be
    # These have one entry for each pair.
    flips: Indices  # how many flips the pair can afford
    own: Indices
    rival: Indices
    prune_below: Floats
    stop_at: Floats


class _Found(NamedTuple):
    axes: Indices  # (pairs, MAX_TIES, flips) the best sets of flips, padded with -1
    gains: Floats  # (pairs, MAX_TIES)
    bound: Floats  # (pairs,)
    solved: Flags


class _Walks(NamedTuple):
    """The forest as one pair sees it, and the flips that the search has made so far."""

    axis: Indices  # (nodes,) -1 where no flip changes the child that is taken
    child: Indices  # (nodes, 2) without and with the flip; -1 at a leaf
    gain: Floats  # (nodes,)
    is_flipped: Indices  # (axes + 1,) 0 or 1; the last is for nodes without an axis
    is_on_path: Flags  # (axes + 1,) scratch space for `_count_tree`


def suits_flips(model: CelledForest, budget: FittedBudget) -> bool:
    """Whether there are many axes, all numeric, with at most two cells and the same flat fee."""
    columns = model.cells.columns
    if len(columns) < _MANY_AXES or not budget.is_priced or budget.is_tied:
        return False
    costs = budget.costs
    is_other_kind = budget.text | budget.free | costs.is_metered | (costs.fee == 0)
    are_binary = np.diff(model.cells.start).max() <= 2
    return bool(are_binary and not is_other_kind[columns].any() and np.ptp(costs.fee[columns]) == 0)


def solve_by_flips(
    model: CelledForest, budget: FittedBudget, pairs: ClassPairs, max_nodes: int
) -> Solutions:
    """The best sets of flips for each pair, as points. `suits_flips` must hold.

    A pair that reaches `max_nodes` is unsolved, with its best points so far and an infinite bound.
    """
    cells = model.cells
    where = locate(cells, budget.points[pairs.rows])
    low, high = budget.geometry.bounding_box(pairs.rows, ranges=np.inf, radii=pairs.radius)
    # The cell that a flip leads to. It is the row's own where the budget forbids the flip.
    flipped = np.where(where == 0, locate(cells, high), locate(cells, low))
    batch = _batch(model, budget, pairs, flipped, max_nodes)
    found = _Found(
        axes=np.full((len(pairs), MAX_TIES, batch.flips.max(initial=0)), -1),
        gains=np.full((len(pairs), MAX_TIES), -np.inf),
        bound=np.full(len(pairs), np.inf),
        solved=np.zeros(len(pairs), dtype=bool),
    )
    limits = execution.current()

    def work(first: int) -> None:
        for pair in range(first, min(first + _PAIRS_PER_TASK, len(pairs))):
            if limits.seconds_left():
                _search(batch, pair, found)

    run_all(work, range(0, len(pairs), _PAIRS_PER_TASK))

    best = found.gains.max(axis=1, keepdims=True)
    is_listed = np.isfinite(found.gains) & (found.gains >= best - batch.tie)
    solved = found.solved & ~is_listed.all(axis=1)  # a full list may lack some ties
    pair, place = np.nonzero(is_listed)
    chosen = found.axes[pair, place]
    point, step = np.nonzero(chosen >= 0)
    axis = chosen[point, step]
    moved = where[pair]
    moved[point, axis] = flipped[pair[point], axis]
    points = nearest_points(cells, budget, pairs.rows[pair], moved)
    # Rounding to the rows' types can take a point out of its cells.
    solved[pair[(locate(cells, points) != moved).any(axis=1)]] = False
    return Solutions(points=points, pair=pair, bound=found.bound, solved=solved)


def _batch(
    model: CelledForest, budget: FittedBudget, pairs: ClassPairs, flipped: Indices, max_nodes: int
) -> _Batch:
    forest = model.forest
    cells = model.cells
    axis = np.where(forest.left >= 0, cells.axis[forest.feature], -1)
    splits = np.flatnonzero(axis >= 0)
    roots = forest.roots[np.searchsorted(forest.roots, splits, side="right") - 1]
    # One row of (axis, root) for each axis and each tree that reads it.
    readers = np.unique(np.column_stack([axis[splits], roots]), axis=0)
    radii = np.full(len(pairs), budget.radius) if pairs.radius is None else pairs.radius
    affordable = totals(budget, radii) // budget.costs.fee[cells.columns[0]]
    features = model.clean_features(pairs.rows)
    return _Batch(
        forest=forest,
        axis=axis,
        tree_start=np.searchsorted(readers[:, 0], np.arange(len(cells.columns) + 1)),
        trees=np.ascontiguousarray(readers[:, 1]),
        # Twice the learner's rounding, because the search's own running sums are rounded too.
        tie=2 * model.rounding if pairs.with_ties else 0.0,
        max_nodes=max_nodes,
        features=features,
        flipped_features=features_in(cells, features.copy(), flipped),
        flips=np.minimum(affordable, len(cells.columns)).astype(np.int64),
        own=pairs.own,
        rival=pairs.rival,
        prune_below=pairs.prune_below,
        stop_at=pairs.stop_at,
    )


@jit
def _search(batch: _Batch, pair: int, found: _Found) -> None:
    """Search the sets of flips of one pair, and write the result to `found`."""
    walks = _walks(batch, pair)
    axes = len(batch.tree_start) - 1
    flips = batch.flips[pair]
    # The depth is the number of flips made so far. These four arrays have an entry for each depth.
    total = np.zeros(flips + 1)  # the gain
    added = np.zeros((flips + 1, axes))  # what one more flip of each axis would add
    paths = np.zeros((flips + 1, axes), dtype=np.int64)  # how many trees' paths it would change
    chosen = np.zeros(flips + 1, dtype=np.int64)  # the axis that is flipped next
    barred_at = np.full(axes, _OPEN)  # the depth at which each axis was tried
    for root in batch.forest.roots:
        total[0] += _count_tree(walks, root, 1, added[0], paths[0])

    best = total[0]
    depth = 0 if flips else -1
    nodes = 0
    while depth >= 0:
        axis = _best_open_axis(added[depth], paths[depth], barred_at)
        gain = -np.inf if axis < 0 else total[depth] + added[depth, axis]
        is_wanted = gain > best - batch.tie and gain >= batch.prune_below[pair]
        best = max(best, gain)
        # Back up if no axis is left, or if even the best choice of a last flip gains too little.
        if axis < 0 or (depth == flips - 1 and not is_wanted):
            for each in range(axes):
                if barred_at[each] == depth:
                    barred_at[each] = _OPEN
            depth -= 1
            if depth >= 0:
                walks.is_flipped[chosen[depth]] = 0
            continue

        # This branch covers every set with this axis, so its later siblings leave the axis out.
        barred_at[axis] = depth
        chosen[depth] = axis
        if is_wanted:
            _keep(found, pair, gain, chosen, depth + 1)
        nodes += 1
        if gain >= batch.stop_at[pair] or nodes > batch.max_nodes:
            found.solved[pair] = gain >= batch.stop_at[pair]
            return
        if depth < flips - 1:
            depth += 1
            total[depth] = gain
            for each in range(axes):
                added[depth, each] = added[depth - 1, each]
                paths[depth, each] = paths[depth - 1, each]
            _flip(batch, walks, axis, added[depth], paths[depth])
    found.bound[pair] = best + batch.tie
    found.solved[pair] = True


@jit
def _walks(batch: _Batch, pair: int) -> _Walks:
    """Work out which child the pair's row takes at each node, without and with its flip."""
    forest = batch.forest
    axis = np.full(len(batch.axis), -1)
    child = np.full((len(axis), 2), -1)
    gain = np.empty(len(axis))
    for node in range(len(axis)):
        gain[node] = forest.value[node, batch.rival[pair]] - forest.value[node, batch.own[pair]]
        if forest.left[node] < 0:
            continue
        for side in range(2):
            features = batch.flipped_features if side else batch.features
            x = features[pair, forest.feature[node]]
            cut = forest.cut[node]
            is_left = x < cut or (not x >= cut and goes_left(forest, node, x))
            child[node, side] = forest.left[node] if is_left else forest.right[node]
        if child[node, 0] != child[node, 1]:
            axis[node] = batch.axis[node]
    return _Walks(
        axis=axis,
        child=child,
        gain=gain,
        is_flipped=np.zeros(len(batch.tree_start), dtype=np.int64),
        is_on_path=np.zeros(len(batch.tree_start), dtype=np.bool_),
    )


@jit
def _flip(batch: _Batch, walks: _Walks, axis: int, added: Floats, paths: Indices) -> None:
    """Flip the axis, and bring `added` and `paths` up to date."""
    for place in range(batch.tree_start[axis], batch.tree_start[axis + 1]):
        _count_tree(walks, batch.trees[place], -1, added, paths)
    walks.is_flipped[axis] = 1
    for place in range(batch.tree_start[axis], batch.tree_start[axis + 1]):
        _count_tree(walks, batch.trees[place], 1, added, paths)


@jit
def _count_tree(walks: _Walks, root: int, sign: int, added: Floats, paths: Indices) -> float:
    """Add one tree's terms to `added` and `paths`, or remove them if `sign` is -1.

    Returns the gain of the leaf that the row now reaches in that tree.
    """
    axis_of = walks.axis
    child = walks.child
    is_flipped = walks.is_flipped
    leaf = root
    while child[leaf, 0] >= 0:
        walks.is_on_path[axis_of[leaf]] = False
        leaf = child[leaf, is_flipped[axis_of[leaf]]]

    node = root
    while node != leaf:
        axis = axis_of[node]
        # If a path reads an axis twice, a flip takes effect at the first of those nodes.
        if axis >= 0 and not is_flipped[axis] and not walks.is_on_path[axis]:
            walks.is_on_path[axis] = True
            is_flipped[axis] = 1
            other = node
            while child[other, 0] >= 0:
                other = child[other, is_flipped[axis_of[other]]]
            is_flipped[axis] = 0
            added[axis] += sign * (walks.gain[other] - walks.gain[leaf])
            paths[axis] += sign
        node = child[node, is_flipped[axis]]
    return float(walks.gain[leaf])


@jit
def _best_open_axis(added: Floats, paths: Indices, barred_at: Indices) -> int:
    """The axis that adds most, of those that are on a path and not barred. -1 if there is none."""
    best = -1
    most = -np.inf
    for axis in range(len(added)):
        if added[axis] > most and paths[axis] > 0 and barred_at[axis] == _OPEN:
            best = axis
            most = added[axis]
    return best


@jit
def _keep(found: _Found, pair: int, gain: float, chosen: Indices, count: int) -> None:
    """List the first `count` chosen axes in place of the worst listed set, if they gain more."""
    worst = 0
    for place in range(MAX_TIES):
        if found.gains[pair, place] < found.gains[pair, worst]:
            worst = place
    if gain > found.gains[pair, worst]:
        found.gains[pair, worst] = gain
        for step in range(found.axes.shape[2]):
            found.axes[pair, worst, step] = chosen[step] if step < count else -1
