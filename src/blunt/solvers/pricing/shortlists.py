"""Each row's best partners so far, and the kernels that offer it more."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices, Singles
from blunt.pairwise.pair import GapSpec, pair_gap
from blunt.solvers.costs import IN_FEATURES, Cost, cost_of, power_cost

_ROUNDING = 2.0**-20  # covers a few float32 operations
# Values are capped at this, so that float32 sums of them stay finite.
_LARGEST = 1e30
# Pairs that are listed before the rest are sieved again; tuned by benchmarks/scale.py.
_PATIENCE = 16


class Shortlist(NamedTuple):
    """What a scan knows of each row on one side. Reduced cost is cost less both potentials."""

    potential: Floats  # (rows,)
    min_reduced_cost: Floats  # (rows,) the least reduced cost in float64, or 0 if none is negative
    threshold: Floats  # (rows,) what a pair has to beat to be listed
    seeds: NDArray[np.uint32]  # (rows,) the product of two is that pair's random number
    values: Floats  # (rows, count) estimated reduced costs, rising
    partners: Indices  # (rows, count + 1) ending with the partner at the least; -1 for none

    @classmethod
    def empty(cls, potential: Floats, least: Floats, seeds: NDArray[np.uint32], count: int) -> Self:
        rows = len(potential)
        return cls(
            potential=np.array(potential),
            min_reduced_cost=np.array(least),
            threshold=np.full(rows, np.inf if count else -np.inf),
            seeds=np.array(seeds),
            values=np.full((rows, count), np.inf),
            partners=np.full((rows, count + 1), -1, dtype=np.int64),
        )


class Terms(NamedTuple):
    """What the kernels need besides the lists."""

    cost: Cost
    jitter: float
    excess: float  # a tile's entry less this is a lower bound on the gap
    loose: bool  # whether that bound may be far below the gap
    points: Floats
    left_rows: Indices
    right_rows: Indices
    first_partner: Indices
    spec: GapSpec


@jit
def may_matter(
    gap: float,
    top: int,
    side: int,
    shape: tuple[int, int],
    cost: Cost,
    left: Shortlist,
    right: Shortlist,
) -> bool:
    """Whether a tile with no gap below this one could change a list."""
    least = cost_of(gap, cost)
    i, j = slice(top, top + shape[0]), slice(side, side + shape[1])
    if not least < np.inf:
        return False
    for_left = least - right.potential[j].max()
    if _open_to(for_left, left.potential[i], left.min_reduced_cost[i], left.threshold[i]):
        return True
    for_right = least - left.potential[i].max()
    return _open_to(for_right, right.potential[j], right.min_reduced_cost[j], right.threshold[j])


@jit
def _open_to(value: float, potential: Floats, least: Floats, threshold: Floats) -> bool:
    """Whether a pair that costs `value`, less its partner's potential, could enter some list."""
    found = False
    for k in range(len(potential)):
        rounding = 1e-14 * (abs(value) + abs(potential[k]))
        found |= not value - potential[k] - rounding > max(least[k], threshold[k])
    return found


@jit
def price_tile(
    tile: Singles, top: int, side: int, left: Shortlist, right: Shortlist, terms: Terms
) -> None:
    """Update both sides' lists with a tile's pairs.

    Invariant: afterwards a row's `min_reduced_cost` is at most the exact reduced cost of each of
    its pairs in the tile. A pair is filtered in float32, then in float64, and then worked out
    exactly, and each filter rounds towards letting it through. The lists are only heuristic.
    """
    u = left.potential
    left_min = left.min_reduced_cost
    left_threshold = left.threshold
    left_seeds = left.seeds
    left_values = left.values
    left_partners = left.partners
    v = right.potential
    right_min = right.min_reduced_cost
    right_threshold = right.threshold
    right_seeds = right.seeds
    right_values = right.values
    right_partners = right.partners
    cost = terms.cost
    jitter = terms.jitter
    excess = terms.excess
    loose = terms.loose
    points = terms.points
    left_rows = terms.left_rows
    right_rows = terms.right_rows
    first_partner = terms.first_partner
    spec = terms.spec
    width = min(tile.shape[1], len(v) - side)
    coarse = np.empty((3, width), dtype=np.float32)
    work = np.empty(points.shape[1])
    # A flag marks a pair that passed the sieve. Read as words, eight are skipped at a time.
    flags = np.zeros((width + 7) // 8 * 8, dtype=np.uint8)
    words = flags.view(np.uint64)
    here = slice(side, side + width)
    v_here = v[here]
    min_here = right_min[here]
    threshold_here = right_threshold[here]
    seeds_here = right_seeds[here]
    # The same three in float32, rounded up.
    v_up = coarse[0]
    min_up = coarse[1]
    threshold_up = coarse[2]
    for k in range(width):
        v_up[k] = _above(v_here[k])
        min_up[k] = _above(min_here[k])
        threshold_up[k] = _above(threshold_here[k])
    for i in range(top, min(top + tile.shape[0], len(u))):
        bounds = tile[i - top]
        potential = u[i]
        seed = left_seeds[i]
        if cost.slope == np.inf and not _any_at_most(bounds, excess):
            continue
        # Each pair that is listed lowers the threshold, so after a few the rest are sieved again.
        k = max(0, first_partner[i] - side)
        patience = _PATIENCE
        while k < width:
            least = left_min[i]
            threshold = left_threshold[i]
            passed = width
            if cost.power == IN_FEATURES:  # the sieve knows only powers, so every pair passes
                flags[:width] = 1
                patience = width
            else:
                mine = _above(potential), _above(least), _above(threshold)
                passed = _sieve(
                    bounds,
                    excess,
                    cost,
                    jitter,
                    seed,
                    mine,
                    seeds_here,
                    v_up,
                    min_up,
                    threshold_up,
                    flags,
                )
                if patience > 4 * _PATIENCE and passed > patience:
                    # So many still pass that they must be ties in float32. Sieve them in float64.
                    for t in range(width):
                        value = (
                            power_cost(max(bounds[t] - excess, 0.0), cost) - potential - v_here[t]
                        )
                        noise = jitter_of(seed, seeds_here[t], jitter)
                        flags[t] = (value < max(least, min_here[t])) | (
                            value + noise < max(threshold, threshold_here[t])
                        )
                    patience = width
            if passed == 0:
                break
            allowed = passed if passed <= 2 * patience else patience
            takes_all = allowed == passed
            patience *= 2
            while k < width and allowed > 0:
                if words[k >> 3] == 0:
                    k = (k | 7) + 1  # the start of the next word
                    continue
                t = k
                j = side + k
                k += 1
                if flags[t] == 0:
                    continue
                allowed -= 1
                value = cost_of(max(bounds[t] - excess, 0.0), cost) - potential - v[j]
                if loose or value < max(left_min[i], right_min[j]):
                    gap = pair_gap(points, points, left_rows[i], right_rows[j], spec, work)
                    exact = cost_of(gap, cost) - potential - v[j]
                    if exact < left_min[i]:
                        left_min[i] = exact
                        left_partners[i, -1] = j
                    if exact < right_min[j]:
                        right_min[j] = exact
                        right_partners[j, -1] = i
                        min_up[t] = _above(exact)
                    if loose or exact == np.inf:
                        value = exact
                value += jitter_of(seed, right_seeds[j], jitter)
                if value < left_threshold[i]:
                    left_threshold[i] = insert(left_values, left_partners, i, value, j)
                if value < right_threshold[j]:
                    right_threshold[j] = insert(right_values, right_partners, j, value, i)
                    threshold_up[t] = _above(right_threshold[j])
            if takes_all:
                break


@jit
def jitter_of(seed: np.uint32, other: np.uint32, jitter: float) -> float:
    """A pair's random number from 0 to `jitter`, which is the same in every tile and thread."""
    return float(np.int32(seed * other) * (jitter / 2**32) + jitter / 2)


@jit
def _above(value: float) -> np.float32:
    """A float32 that is above the value by more than the sieve can round."""
    return np.float32(max(value, -_LARGEST) + min(abs(value), _LARGEST) * _ROUNDING + 1e-35)


@jit
def _sieve(
    bounds: Singles,
    excess: float,
    cost: Cost,
    jitter: float,
    seed: np.uint32,
    mine: tuple[np.float32, np.float32, np.float32],
    seeds: NDArray[np.uint32],
    v: Singles,
    least: Singles,
    threshold: Singles,
    flags: NDArray[np.uint8],
) -> int:
    """Flag one row's pairs that might beat a threshold or a least value, and count them.

    `mine` has the row's own potential, least value and threshold. Every rounding favours a flag.
    """
    (u, own_min, own_threshold) = mine
    zero = np.float32(0)
    squared = cost.power == 2
    slope = np.float32(min(cost.slope, _LARGEST) * (1 - _ROUNDING))
    reach = np.float32(excess * (1 + _ROUNDING) + (1e-35 if excess > 0 else 0.0))
    noise = min(jitter, _LARGEST) if jitter > 1e-25 else 0.0
    per_unit = np.float32(noise / 2**32)
    middle = np.float32(noise * (0.5 - _ROUNDING))
    passed = np.int32(0)
    for k in range(len(v)):
        gap = bounds[k] - reach
        gap = gap if gap > zero else zero
        value = slope * gap * (gap if squared else np.float32(1)) - u - v[k]
        ranked = value + (np.float32(np.int32(seed * seeds[k])) * per_unit + middle)
        lowest = least[k]
        listed = threshold[k]
        out = (value > (lowest if lowest > own_min else own_min)) & (
            ranked > (listed if listed > own_threshold else own_threshold)
        )
        flags[k] = not out
        passed = np.int32(passed + np.int32(not out))
    return int(passed)


@jit
def insert_pairs(i: Indices, j: Indices, exact: Floats, ranked: Floats, lists: Shortlist) -> None:
    """Offer partner j to row i. `exact` competes for the least value, and `ranked` for the list."""
    least = lists.min_reduced_cost
    threshold = lists.threshold
    values = lists.values
    partners = lists.partners
    for p in range(len(i)):
        if exact[p] < least[i[p]]:
            least[i[p]] = exact[p]
            partners[i[p], -1] = j[p]
        if ranked[p] < threshold[i[p]]:
            threshold[i[p]] = insert(values, partners, i[p], ranked[p], j[p])


@jit
def _any_at_most(bounds: Singles, limit: float) -> bool:
    rounded = np.float32(limit)  # a float32 that is at most the limit is at most this too
    found = False
    for k in range(len(bounds)):
        found |= bounds[k] <= rounded
    return found


@jit
def insert(values: Floats, partners: Indices, row: int, value: float, partner: int) -> float:
    """Put a partner into a row's sorted list, and return the value that is now last."""
    place = values.shape[1] - 1
    while place > 0 and values[row, place - 1] > value:
        values[row, place] = values[row, place - 1]
        partners[row, place] = partners[row, place - 1]
        place -= 1
    values[row, place] = value
    partners[row, place] = partner
    return float(values[row, -1])
