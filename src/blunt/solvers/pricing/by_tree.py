"""Prices rows of a few columns through a k-d tree (Bentley 1975), with no pass over all pairs.

Each node holds a plane that lies above its rows' potentials. The cost lies above its tangent at the
node's centre plus its least curvature there, and the two bound every reduced cost in the node.
"""

import weakref

import numpy as np
from numpy.typing import NDArray

from blunt._runtime import execution
from blunt._runtime.jit import jit
from blunt._runtime.threads import run_all
from blunt._types import Floats, Indices
from blunt.pairwise.gaps import Gaps
from blunt.pairwise.kd_index import FEW_COLUMNS, Tree, kd_tree
from blunt.pairwise.pair import L2, LINF, GapSpec, pair_gap
from blunt.solvers.costs import IN_FEATURES, Cost, power_cost
from blunt.solvers.pricing.on_threads import Job
from blunt.solvers.pricing.shortlists import Shortlist, insert, jitter_of

# Tuned by benchmarks/shapes.py. No bound depends on them.
FEWEST_PAIRS = 2 * 10**8
_ROWS_FOR_TIES, _CHUNK, _CHUNKS_PER_WAVE = 48, 1024, 32
_ROUNDING = 1e-14  # the bounds are true only with this


_trees: "weakref.WeakKeyDictionary[Gaps, dict[tuple[int, int], Tree]]" = weakref.WeakKeyDictionary()


def price_by_tree(gaps: Gaps, job: Job) -> bool:
    """Returns False, with nothing done, if the tree does not suit these rows."""
    lists, spec, data = (job.left, job.right), gaps.spec, gaps.budget.data
    sizes = [len(side.potential) for side in lists]
    columns = np.flatnonzero(data.extent[1] > data.extent[0])
    is_alike = (
        spec.plain
        or (spec.norm == LINF and not len(spec.shares))
        or (spec.norm == L2 and spec.up[columns].all())
    )
    is_numbers = not (data.text[columns].any() or data.has_missing.any())
    is_convex = (
        job.cost.power != IN_FEATURES and job.cost.slope < np.inf and spec.norm in (L2, LINF)
    )
    is_large = sizes[0] * sizes[1] >= FEWEST_PAIRS and 0 < len(columns) <= FEW_COLUMNS
    if not (is_alike and is_numbers and is_convex and is_large) or gaps.first_partner.any():
        return False
    rows, known = (gaps.left, gaps.right), _trees.setdefault(gaps, {})
    for side, size in enumerate(sizes):
        if (side, size) not in known:
            cells = np.zeros((size, FEW_COLUMNS))
            cells[:, : len(columns)] = gaps.points[np.ix_(rows[side][:size], columns)]
            known[side, size] = kd_tree(cells, _padded(spec.inverse_scale[columns]))
    terms = _terms(gaps, columns)
    for side in (0, 1):
        own, other = lists[side], lists[1 - side]
        if own.values.shape[1] or own.min_reduced_cost.max() > -np.inf:
            trees = known[side, sizes[side]], known[1 - side, sizes[1 - side]]
            _price_side(gaps, job, side, trees, own, other, terms[[0, 1 + side, 2 - side, 3]])
    return True


def _padded(values: Floats) -> Floats:
    return np.append(values, np.zeros(FEW_COLUMNS - len(values)))


def _terms(gaps: Gaps, columns: Indices) -> Floats:
    """The scale, what each column closes of a rise and a fall to the right, and the reach."""
    spec, (left, right) = gaps.spec, gaps.most_mobile()
    scale, closed = spec.inverse_scale[columns], np.zeros((2, len(columns)))
    if spec.norm == LINF and spec.plain:
        closed[:] = spec.reach
    elif spec.norm == LINF:
        ways = np.array([spec.up, spec.down])[:, columns]
        with np.errstate(over="ignore"):
            closed = np.minimum((left * ways + right * ways[::-1]) * scale, 4)
    reach = spec.reach / 2 * (left + right) * (spec.norm == L2)
    return np.array([_padded(each) for each in (scale, *closed, np.array([reach]))])


def _price_side(
    gaps: Gaps,
    job: Job,
    side: int,
    trees: tuple[Tree, Tree],
    own: Shortlist,
    other: Shortlist,
    terms: Floats,
) -> None:
    potential = other.potential[trees[1].order]
    rest = (
        potential,
        _planes(trees[1], potential, terms[0]),
        other.seeds[trees[1].order],
        own,
        terms,
    )
    exactly = gaps.points, gaps.left, gaps.right, gaps.spec, side

    def ask(start: int) -> None:
        part = slice(start, start + _CHUNK)
        _search(
            trees[0].order[part],
            trees[0].cells[part],
            trees[1],
            *rest,
            job.cost,
            job.jitter,
            *exactly,
        )

    starts = range(0, len(own.potential), _CHUNK)
    for done in range(0, len(starts), _CHUNKS_PER_WAVE):
        execution.check_time()
        run_all(ask, starts[done : done + _CHUNKS_PER_WAVE])


@jit
def _planes(tree: Tree, potential: Floats, scale: Floats) -> Floats:
    """For each node: three slopes, the height at its lowest corner, and the highest potential."""
    cells, spans, boxes = tree.cells, tree.spans, tree.boxes
    planes, rest = np.zeros((len(spans), 5)), np.empty(len(potential))
    for node in range(1, len(spans)):
        first, stop = spans[node, 0], spans[node, 1]
        planes[node, 4] = -np.inf
        for p in range(first, stop):
            rest[p], planes[node, 4] = potential[p], max(planes[node, 4], potential[p])
        for k in (0, 1, 2, 0, 1, 2):  # least squares, a column at a time
            low, sums, squares, products, total = boxes[node, 0, k], 0.0, 0.0, 0.0, 0.0
            for p in range(first, stop):
                x = (cells[p, k] - low) * scale[k]
                sums, squares = sums + x, squares + x * x
                products, total = products + x * rest[p], total + rest[p]
            spread = squares - sums * sums / (stop - first)
            if spread > 1e-100:
                slope = (products - sums * total / (stop - first)) / spread
                planes[node, k] += slope
                for p in range(first, stop):
                    rest[p] -= slope * (cells[p, k] - low) * scale[k]
        planes[node, 3] = -np.inf
        for p in range(first, stop):
            height = potential[p]
            for k in range(3):
                height -= planes[node, k] * (cells[p, k] - boxes[node, 0, k]) * scale[k]
            planes[node, 3] = max(planes[node, 3], height)
    return planes


@jit
def _beyond(apart: float, rise: float, fall: float) -> float:
    return max(apart - rise, 0.0) + min(apart + fall, 0.0)


@jit
def _search(
    rows: Indices,
    own_cells: Floats,
    tree: Tree,
    v: Floats,
    planes: Floats,
    seeds: NDArray[np.uint32],
    lists: Shortlist,
    terms: Floats,
    cost: Cost,
    jitter: float,
    points: Floats,
    left: Indices,
    right: Indices,
    spec: GapSpec,
    side: int,
) -> None:
    """Invariant: afterwards a row's `min_reduced_cost` is at most that of each of its pairs."""
    order, cells, spans, boxes = tree
    u, least, threshold, own_seeds, values, partners = lists
    stack, bounds, work = np.empty(128, dtype=np.int64), np.empty(128), np.empty(points.shape[1])
    reach, closed = terms[3, 0], terms[1].sum() + terms[2].sum()
    error, outward, bends = _ROUNDING * (reach + closed), np.empty(3), np.empty(3)
    for q in range(len(rows)):
        i, seen = rows[q], 0
        stack[0], bounds[0], waiting = 1, -np.inf, 1
        while waiting:
            waiting -= 1
            node, bound = stack[waiting], bounds[waiting]
            # Ties are the rule where all is closed. A few of them make as good a list as all.
            tie = _ROUNDING * (abs(u[i]) + abs(planes[node, 4]))
            listed = threshold[i] - (jitter + 100 * tie) * (seen > _ROWS_FOR_TIES)
            if bound >= listed and bound >= least[i] - tie / 8:
                least[i] = min(least[i], bound)
                continue
            if 2 * node >= len(spans):
                seen += spans[node, 1] - spans[node, 0]
                for p in range(spans[node, 0], spans[node, 1]):
                    square = 0.0
                    for k in range(3):
                        square += (
                            _beyond(
                                (cells[p, k] - own_cells[q, k]) * terms[0, k],
                                terms[1, k],
                                terms[2, k],
                            )
                            ** 2
                        )
                    value = (
                        power_cost(np.sqrt(square) * (1 - _ROUNDING) - reach - error, cost)
                        - u[i]
                        - v[p]
                    )
                    if value < least[i]:
                        a, b = (left[order[p]], right[i]) if side else (left[i], right[order[p]])
                        exact = (
                            power_cost(pair_gap(points, points, a, b, spec, work), cost)
                            - u[i]
                            - v[p]
                        )
                        if exact < least[i]:
                            least[i], partners[i, -1] = exact, order[p]
                    value += jitter_of(own_seeds[i], seeds[p], jitter)
                    if value < threshold[i]:
                        threshold[i] = insert(values, partners, i, value, order[p])
                continue
            for child in (
                2 * node + (own_seeds[i] >> node % 29 & 1),
                2 * node + 1 - (own_seeds[i] >> node % 29 & 1),
            ):
                nearest = square = 0.0
                for k in range(3):
                    low = (boxes[child, 0, k] - own_cells[q, k]) * terms[0, k]
                    high = (boxes[child, 1, k] - own_cells[q, k]) * terms[0, k]
                    nearest += max(low - terms[1, k], -high - terms[2, k], 0.0) ** 2
                    outward[k] = _beyond((low + high) / 2, terms[1, k], terms[2, k])
                    square += outward[k] ** 2
                    is_flat = (
                        low < terms[1, k] and -high < terms[2, k] and terms[1, k] + terms[2, k] > 0
                    )
                    bends[k] = 0.0 if is_flat else 1.0
                gap = np.sqrt(nearest) * (1 - _ROUNDING) - reach - error
                by_box = power_cost(gap, cost) - u[i] - planes[child, 4]
                bend = gap / (gap + reach) if gap > 0 else 0.0 if reach else 1.0
                bend *= cost.slope * (cost.power == 2)
                length, gap = np.sqrt(square), np.sqrt(square) - reach
                rate = (
                    cost.slope * (2 * gap if cost.power == 2 else 1.0) / length if gap > 0 else 0.0
                )
                by_planes = power_cost(gap, cost) - planes[child, 3]
                size = abs(planes[child, 3]) + abs(u[i]) + rate * length * (length + closed)
                for k in range(3):
                    half = (boxes[child, 1, k] - boxes[child, 0, k]) * terms[0, k] / 2
                    pull, curve = abs(rate * outward[k] - planes[child, k]), bend * bends[k]
                    step = half if pull >= 2 * curve * half else pull / (2 * curve)
                    by_planes -= planes[child, k] * half + (pull - curve * step) * step
                    size += (abs(planes[child, k]) + rate * length) * half
                stack[waiting], bounds[waiting] = (
                    child,
                    max(by_box, by_planes - u[i] - 100 * _ROUNDING * size),
                )
                waiting += 1
            if bounds[waiting - 1] > bounds[waiting - 2]:
                stack[waiting - 1], stack[waiting - 2] = stack[waiting - 2], stack[waiting - 1]
                bounds[waiting - 1], bounds[waiting - 2] = bounds[waiting - 2], bounds[waiting - 1]
