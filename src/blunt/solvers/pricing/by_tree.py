"""Prices rows of a few columns through a k-d tree (Bentley 1975), with no pass over all pairs.

A search for one row's partners skips a node if a lower bound shows that none of the node's rows can
change that row's list. The potentials of a node's rows are bounded above by a plane. The cost is
bounded below by its tangent at the node's centre, plus its least curvature within the node.
Together these bound every reduced cost in the node.

Throughout, `side` is 0 for the left rows and 1 for the right rows.
"""

import weakref

import numpy as np
from numpy.typing import NDArray

from blunt._runtime import execution
from blunt._runtime.jit import jit
from blunt._runtime.threads import run_all
from blunt._types import Floats, Indices
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.kd_index import FEW_COLUMNS, KdTree, kd_tree
from blunt.pairwise.pair import L2, LINF, GapSpec, pair_gap
from blunt.solvers.costs import IN_FEATURES, Cost, power_cost
from blunt.solvers.pricing.on_threads import Job
from blunt.solvers.pricing.shortlists import Shortlist, insert, jitter_of

# Tuned by benchmarks/shapes.py. No bound depends on them.
FEWEST_PAIRS = 2 * 10**8
_ROWS_FOR_TIES = 48  # once a search has seen this many rows, it skips nodes that can only tie
_CHUNK = 1024  # rows for each task
_CHUNKS_PER_WAVE = 32  # tasks between two checks of the time limit
_ROUNDING = 1e-14  # the bounds are true only with this

# The rows of `limits`, each with a value for each column.
_SCALE = 0  # turns a difference into the gaps' unit
_RISE = 1  # how much a pair can close if the tree's row has the higher value
_FALL = 2  # how much a pair can close if the tree's row has the lower value
_REACH = 3  # its first value is how much a pair can close of its Euclidean distance
# The columns of `planes`, after the three slopes.
_HEIGHT = 3  # of the plane at the lowest corner of the node's box
_HIGHEST = 4  # the highest potential in the node

# For each set of gaps, the trees by side and number of rows.
_trees: "weakref.WeakKeyDictionary[Gaps, dict[tuple[int, int], KdTree]]" = (
    weakref.WeakKeyDictionary()
)


def price_by_tree(gaps: Gaps, job: Job) -> bool:
    """Fill the job's lists. Returns False, with nothing done, if a tree does not suit the rows."""
    low, high = gaps.budget.data.extent
    columns = np.flatnonzero(high > low)
    if not _suits(gaps, job, columns):
        return False
    lists = (job.left, job.right)
    trees = [_tree_of(gaps, side, len(lists[side].potential), columns) for side in (0, 1)]
    for side in (0, 1):
        own = lists[side]
        wants_partners = own.values.shape[1] > 0
        if wants_partners or own.min_reduced_cost.max() > -np.inf:
            _price_side(gaps, job, side, trees[side], trees[1 - side], _limits(gaps, columns, side))
    return True


def _suits(gaps: Gaps, job: Job, columns: Indices) -> bool:
    """Whether the bounds hold for this budget and cost, and there are enough pairs to gain."""
    spec = gaps.spec
    data = gaps.budget.data
    rows_move_alike = (
        spec.plain
        or (spec.norm == LINF and not len(spec.relative))
        or (spec.norm == L2 and spec.up[columns].all())
    )
    is_numbers = not (data.text[columns].any() or data.has_missing.any())
    is_convex = job.cost.power != IN_FEATURES and job.cost.slope < np.inf
    norm_is_supported = spec.norm in (L2, LINF)
    every_pair_counts = not gaps.first_partner.any()
    n_pairs = len(job.left.potential) * len(job.right.potential)
    is_worthwhile = n_pairs >= FEWEST_PAIRS and 0 < len(columns) <= FEW_COLUMNS
    bounds_hold = rows_move_alike and is_numbers and is_convex and norm_is_supported
    return bool(bounds_hold and every_pair_counts and is_worthwhile)


def _tree_of(gaps: Gaps, side: int, size: int, columns: Indices) -> KdTree:
    """The tree of the first `size` rows on the left (0) or the right (1). It is built once."""
    known = _trees.setdefault(gaps, {})
    if (side, size) not in known:
        rows = gaps.right if side else gaps.left
        cells = np.zeros((size, FEW_COLUMNS))
        cells[:, : len(columns)] = gaps.points[np.ix_(rows[:size], columns)]
        scale = np.zeros(FEW_COLUMNS)
        scale[: len(columns)] = gaps.spec.inverse_scale[columns]
        known[side, size] = kd_tree(cells, scale)
    return known[side, size]


def _limits(gaps: Gaps, columns: Indices, side: int) -> Floats:
    """The budget as (4, FEW_COLUMNS), for this side's rows searching the other side's tree."""
    spec = gaps.spec
    left_moves, right_moves = gaps.most_mobile()
    scale = spec.inverse_scale[columns]
    width = len(columns)
    limits = np.zeros((4, FEW_COLUMNS))
    limits[_SCALE, :width] = scale
    if spec.norm == L2:
        limits[_REACH, 0] = spec.reach / 2 * (left_moves + right_moves)
    elif spec.plain:
        limits[[_RISE, _FALL], :width] = spec.reach
    else:
        up = spec.up[columns]
        down = spec.down[columns]
        with np.errstate(over="ignore"):
            if_right_is_higher = np.minimum((left_moves * up + right_moves * down) * scale, 4)
            if_left_is_higher = np.minimum((left_moves * down + right_moves * up) * scale, 4)
        limits[_RISE, :width] = if_left_is_higher if side else if_right_is_higher
        limits[_FALL, :width] = if_right_is_higher if side else if_left_is_higher
    return limits


def _price_side(
    gaps: Gaps, job: Job, side: int, own_tree: KdTree, other_tree: KdTree, limits: Floats
) -> None:
    """Fill one side's lists, by a search of the other side's tree for each row."""
    own = job.right if side else job.left
    other = job.left if side else job.right
    potential = other.potential[other_tree.order]
    planes = _planes(other_tree, potential, limits[_SCALE])
    seeds = other.seeds[other_tree.order]

    def search_chunk(start: int) -> None:
        part = slice(start, start + _CHUNK)
        _search(
            rows=own_tree.order[part],
            own_cells=own_tree.cells[part],
            tree=other_tree,
            v=potential,
            planes=planes,
            seeds=seeds,
            lists=own,
            limits=limits,
            cost=job.cost,
            jitter=job.jitter,
            points=gaps.points,
            left=gaps.left,
            right=gaps.right,
            spec=gaps.spec,
            side=side,
        )

    starts = range(0, len(own.potential), _CHUNK)
    for done in range(0, len(starts), _CHUNKS_PER_WAVE):
        execution.check_time()
        run_all(search_chunk, starts[done : done + _CHUNKS_PER_WAVE])


@jit
def _planes(tree: KdTree, potential: Floats, scale: Floats) -> Floats:
    """For each node, a plane above its rows' potentials, as (nodes, 5).

    The columns are the three slopes, the height at the node's lowest corner, and the highest
    potential in the node.
    """
    cells = tree.cells
    spans = tree.spans
    boxes = tree.boxes
    planes = np.zeros((len(spans), 5))
    residual = np.empty(len(potential))
    for node in range(1, len(spans)):
        first = spans[node, 0]
        stop = spans[node, 1]
        planes[node, _HIGHEST] = -np.inf
        for p in range(first, stop):
            residual[p] = potential[p]
            planes[node, _HIGHEST] = max(planes[node, _HIGHEST], potential[p])
        for k in (0, 1, 2, 0, 1, 2):  # least squares, a column at a time
            low = boxes[node, 0, k]
            sum_x = sum_xx = sum_xy = sum_y = 0.0
            for p in range(first, stop):
                x = (cells[p, k] - low) * scale[k]
                sum_x += x
                sum_xx += x * x
                sum_xy += x * residual[p]
                sum_y += residual[p]
            spread = sum_xx - sum_x * sum_x / (stop - first)
            if spread > 1e-100:
                slope = (sum_xy - sum_x * sum_y / (stop - first)) / spread
                planes[node, k] += slope
                for p in range(first, stop):
                    residual[p] -= slope * (cells[p, k] - low) * scale[k]
        # Whatever the slopes are, the plane is lifted until no potential is above it.
        planes[node, _HEIGHT] = -np.inf
        for p in range(first, stop):
            height = potential[p]
            for k in range(3):
                height -= planes[node, k] * (cells[p, k] - boxes[node, 0, k]) * scale[k]
            planes[node, _HEIGHT] = max(planes[node, _HEIGHT], height)
    return planes


@jit
def _unclosed(apart: float, rise: float, fall: float) -> float:
    """What is left of a signed difference when a pair can close `rise` above 0, `fall` below."""
    return max(apart - rise, 0.0) + min(apart + fall, 0.0)


@jit
def _search(
    rows: Indices,
    own_cells: Floats,
    tree: KdTree,
    v: Floats,
    planes: Floats,
    seeds: NDArray[np.uint32],
    lists: Shortlist,
    limits: Floats,
    cost: Cost,
    jitter: float,
    points: Floats,
    left: Indices,
    right: Indices,
    spec: GapSpec,
    side: int,
) -> None:
    """Fill the lists of these rows by a depth-first search of the other side's tree.

    `v` and `seeds` are those of the tree's rows, in its order. Invariant: afterwards a row's
    `min_reduced_cost` is at most the reduced cost of each of its pairs.
    """
    order = tree.order
    cells = tree.cells
    spans = tree.spans
    boxes = tree.boxes
    u = lists.potential
    least = lists.min_reduced_cost
    threshold = lists.threshold
    own_seeds = lists.seeds
    values = lists.values
    partners = lists.partners
    # The nodes that wait to be searched, each with a bound on its reduced costs.
    stack = np.empty(128, dtype=np.int64)
    bounds = np.empty(128)
    work = np.empty(points.shape[1])
    reach = limits[_REACH, 0]
    total_closable = limits[_RISE].sum() + limits[_FALL].sum()
    error = _ROUNDING * (reach + total_closable)
    outward = np.empty(3)  # from the row to the centre of a node, less what the pair can close
    bends = np.empty(3)  # 1 for a column in which the cost curves throughout the node, or else 0
    for q in range(len(rows)):
        i = rows[q]
        n_seen = 0
        stack[0] = 1
        bounds[0] = -np.inf
        n_waiting = 1
        while n_waiting:
            n_waiting -= 1
            node = stack[n_waiting]
            bound = bounds[n_waiting]
            # Where most gaps are closed, most pairs tie. A few of them make as good a list as all.
            tie = _ROUNDING * (abs(u[i]) + abs(planes[node, _HIGHEST]))
            to_be_listed = threshold[i]
            if n_seen > _ROWS_FOR_TIES:
                to_be_listed -= jitter + 100 * tie
            if bound >= to_be_listed and bound >= least[i] - tie / 8:
                least[i] = min(least[i], bound)
                continue

            is_leaf = 2 * node >= len(spans)
            if is_leaf:
                n_seen += spans[node, 1] - spans[node, 0]
                for p in range(spans[node, 0], spans[node, 1]):
                    square = 0.0
                    for k in range(3):
                        apart = (cells[p, k] - own_cells[q, k]) * limits[_SCALE, k]
                        square += _unclosed(apart, limits[_RISE, k], limits[_FALL, k]) ** 2
                    gap = np.sqrt(square) * (1 - _ROUNDING) - reach - error
                    value = power_cost(gap, cost) - u[i] - v[p]
                    if value < least[i]:
                        a = left[order[p]] if side else left[i]
                        b = right[i] if side else right[order[p]]
                        gap = pair_gap(points, points, a, b, spec, work)
                        exact = power_cost(gap, cost) - u[i] - v[p]
                        if exact < least[i]:
                            least[i] = exact
                            partners[i, -1] = order[p]
                    value += jitter_of(own_seeds[i], seeds[p], jitter)
                    if value < threshold[i]:
                        threshold[i] = insert(values, partners, i, value, order[p])
                continue

            # A bit of the row's seed orders the children, so that rows break ties differently.
            first_child = (own_seeds[i] >> (node % 29)) & 1
            for child in (2 * node + first_child, 2 * node + 1 - first_child):
                nearest_square = centre_square = 0.0
                for k in range(3):
                    rise = limits[_RISE, k]
                    fall = limits[_FALL, k]
                    low = (boxes[child, 0, k] - own_cells[q, k]) * limits[_SCALE, k]
                    high = (boxes[child, 1, k] - own_cells[q, k]) * limits[_SCALE, k]
                    nearest_square += max(low - rise, -high - fall, 0.0) ** 2
                    outward[k] = _unclosed((low + high) / 2, rise, fall)
                    centre_square += outward[k] ** 2
                    is_flat = low < rise and -high < fall and rise + fall > 0
                    bends[k] = 0.0 if is_flat else 1.0

                # The first bound takes the nearest point of the box and the highest potential.
                nearest_gap = np.sqrt(nearest_square) * (1 - _ROUNDING) - reach - error
                by_box = power_cost(nearest_gap, cost) - u[i] - planes[child, _HIGHEST]

                # The second takes the cost's tangent at the centre and its least curvature.
                if cost.power != 2:
                    curvature = 0.0
                elif nearest_gap > 0:
                    curvature = nearest_gap / (nearest_gap + reach) * cost.slope
                else:
                    curvature = 0.0 if reach else cost.slope
                length = np.sqrt(centre_square)
                centre_gap = length - reach
                rate = 0.0  # the cost's gradient at the centre is rate * outward
                if centre_gap > 0:
                    rate = cost.slope * (2 * centre_gap if cost.power == 2 else 1.0) / length
                by_planes = power_cost(centre_gap, cost) - planes[child, _HEIGHT]
                # The magnitude of all terms, which bounds their rounding error.
                magnitude = abs(planes[child, _HEIGHT]) + abs(u[i])
                magnitude += rate * length * (length + total_closable)
                for k in range(3):
                    half = (boxes[child, 1, k] - boxes[child, 0, k]) * limits[_SCALE, k] / 2
                    descent = abs(rate * outward[k] - planes[child, k])
                    curve = curvature * bends[k]
                    # The step from the centre to the parabola's lowest point within the box.
                    step = half if descent >= 2 * curve * half else descent / (2 * curve)
                    by_planes -= planes[child, k] * half + (descent - curve * step) * step
                    magnitude += (abs(planes[child, k]) + rate * length) * half

                stack[n_waiting] = child
                bounds[n_waiting] = max(by_box, by_planes - u[i] - 100 * _ROUNDING * magnitude)
                n_waiting += 1
            # The child with the lower bound goes on top, and is searched first.
            top = n_waiting - 1
            if bounds[top] > bounds[top - 1]:
                stack[top], stack[top - 1] = stack[top - 1], stack[top]
                bounds[top], bounds[top - 1] = bounds[top - 1], bounds[top]
