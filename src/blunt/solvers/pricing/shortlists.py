"""Each row's best partners so far, and the kernels that offer it more."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from blunt._runtime.jit import jit
from blunt._types import Floats, Indices, Singles
from blunt.pairwise.pair import GapSpec, pair_gap
from blunt.solvers.costs import IN_FEATURES, Cost, cost_of, power_cost

_ROUNDING = 2.0**-20  # a relative error that covers a few float32 operations
# Values are capped at this, so that float32 sums of them stay finite.
_LARGEST = 1e30
# How many of a row's pairs are taken before the rest are sieved again. The batch doubles each time.
# Tuned by benchmarks/scale.py.
_FIRST_BATCH = 16


class Shortlist(NamedTuple):
    """Each row's best partners so far, for the rows of one side.

    A row's list holds the `count` partners with the lowest estimated reduced costs, jitter
    included. One more place holds the partner that attains `min_reduced_cost`.
    """

    potential: Floats  # (rows,)
    min_reduced_cost: Floats  # (rows,) the least reduced cost in float64, or 0 if none is negative
    threshold: Floats  # (rows,) a pair is listed only if its value is below this
    seeds: NDArray[np.uint32]  # (rows,) the product of two rows' seeds gives that pair's jitter
    values: Floats  # (rows, count) the estimated reduced costs, in rising order
    partners: Indices  # (rows, count + 1) rows of the other side, or -1 in an empty place

    @classmethod
    def empty(cls, potential: Floats, least: Floats, seeds: NDArray[np.uint32], count: int) -> Self:
        """Lists of `count` empty places, with `min_reduced_cost` starting at `least`."""
        rows = len(potential)
        return cls(
            potential=np.array(potential),
            min_reduced_cost=np.array(least),
            threshold=np.full(rows, np.inf if count else -np.inf),
            seeds=np.array(seeds),
            values=np.full((rows, count), np.inf),
            partners=np.full((rows, count + 1), -1, dtype=np.int64),
        )


class TileContext(NamedTuple):
    """What `price_tile` needs besides the tile and the lists. The arrays are those of `Gaps`."""

    cost: Cost
    jitter: float
    tile_excess: float  # a tile's entry less this is a lower bound on the gap
    loose: bool  # whether that bound may be far below the gap
    points: Floats
    left_rows: Indices
    right_rows: Indices
    first_partner: Indices
    spec: GapSpec


@jit
def may_matter(
    gap: float,
    left_start: int,
    right_start: int,
    shape: tuple[int, int],
    cost: Cost,
    left: Shortlist,
    right: Shortlist,
) -> bool:
    """Whether the tile of this shape could change a list, if none of its gaps is below `gap`."""
    least = cost_of(gap, cost)
    i = slice(left_start, left_start + shape[0])
    j = slice(right_start, right_start + shape[1])
    if not least < np.inf:
        return False
    for_left = least - right.potential[j].max()
    if _could_enter_a_list(
        for_left, left.potential[i], left.min_reduced_cost[i], left.threshold[i]
    ):
        return True
    for_right = least - left.potential[i].max()
    return _could_enter_a_list(
        for_right, right.potential[j], right.min_reduced_cost[j], right.threshold[j]
    )


@jit
def _could_enter_a_list(value: float, potential: Floats, least: Floats, threshold: Floats) -> bool:
    """Whether a reduced cost of `value` - potential[k] could change the list of some row k."""
    found = False
    for k in range(len(potential)):
        rounding = 1e-14 * (abs(value) + abs(potential[k]))
        # With `not >` in place of `<=`, a NaN counts as a pair that could enter.
        found |= not value - potential[k] - rounding > max(least[k], threshold[k])
    return found


@jit
def price_tile(
    tile: Singles,
    left_start: int,
    right_start: int,
    left: Shortlist,
    right: Shortlist,
    context: TileContext,
) -> None:
    """Update both sides' lists with a tile's pairs.

    Invariant: afterwards a row's `min_reduced_cost` is at most the exact reduced cost of each of
    its pairs in the tile. A pair is sieved in float32, then tested in float64, and then computed
    exactly. Each test rounds towards letting it through. No bound depends on the ranked lists.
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
    cost = context.cost
    jitter = context.jitter
    tile_excess = context.tile_excess
    loose = context.loose
    points = context.points
    left_rows = context.left_rows
    right_rows = context.right_rows
    first_partner = context.first_partner
    spec = context.spec
    width = min(tile.shape[1], len(v) - right_start)
    rounded_up = np.empty((3, width), dtype=np.float32)
    work = np.empty(points.shape[1])
    # A flag marks a pair that passed the sieve. `words` lets the loop skip eight zeros at once.
    flags = np.zeros((width + 7) // 8 * 8, dtype=np.uint8)
    words = flags.view(np.uint64)
    here = slice(right_start, right_start + width)
    v_here = v[here]
    min_here = right_min[here]
    threshold_here = right_threshold[here]
    seeds_here = right_seeds[here]
    # The right rows' potentials, least values and thresholds in float32, rounded up.
    v_up = rounded_up[0]
    min_up = rounded_up[1]
    threshold_up = rounded_up[2]
    for k in range(width):
        v_up[k] = _float32_above(v_here[k])
        min_up[k] = _float32_above(min_here[k])
        threshold_up[k] = _float32_above(threshold_here[k])
    for i in range(left_start, min(left_start + tile.shape[0], len(u))):
        bounds = tile[i - left_start]
        potential = u[i]
        seed = left_seeds[i]
        if cost.slope == np.inf and not _any_at_most(bounds, tile_excess):
            continue  # this row meets no other in the tile, so all its costs are infinite
        # Each pair that is listed lowers the threshold, so after a few the rest are sieved again.
        k = max(0, first_partner[i] - right_start)
        batch_size = _FIRST_BATCH
        while k < width:
            least = left_min[i]
            threshold = left_threshold[i]
            n_passed = width
            if cost.power == IN_FEATURES:  # the sieve knows only powers, so every pair passes
                flags[:width] = 1
                batch_size = width
            else:
                own_values = (
                    _float32_above(potential),
                    _float32_above(least),
                    _float32_above(threshold),
                )
                n_passed = _sieve(
                    bounds,
                    tile_excess,
                    cost,
                    jitter,
                    seed,
                    own_values,
                    seeds_here,
                    v_up,
                    min_up,
                    threshold_up,
                    flags,
                )
                if batch_size > 4 * _FIRST_BATCH and n_passed > batch_size:
                    # So many still pass that they must be ties in float32. Sieve them in float64.
                    for column in range(width):
                        gap_bound = max(bounds[column] - tile_excess, 0.0)
                        value = power_cost(gap_bound, cost) - potential - v_here[column]
                        noise = jitter_of(seed, seeds_here[column], jitter)
                        may_be_least = value < max(least, min_here[column])
                        may_be_listed = value + noise < max(threshold, threshold_here[column])
                        flags[column] = may_be_least | may_be_listed
                    batch_size = width
            if n_passed == 0:
                break
            n_to_take = n_passed if n_passed <= 2 * batch_size else batch_size
            takes_all = n_to_take == n_passed
            batch_size *= 2
            while k < width and n_to_take > 0:
                if words[k >> 3] == 0:
                    k = (k | 7) + 1  # the start of the next word
                    continue
                column = k
                j = right_start + k
                k += 1
                if flags[column] == 0:
                    continue
                n_to_take -= 1
                value = cost_of(max(bounds[column] - tile_excess, 0.0), cost) - potential - v[j]
                if loose or value < max(left_min[i], right_min[j]):
                    gap = pair_gap(points, points, left_rows[i], right_rows[j], spec, work)
                    exact = cost_of(gap, cost) - potential - v[j]
                    if exact < left_min[i]:
                        left_min[i] = exact
                        left_partners[i, -1] = j
                    if exact < right_min[j]:
                        right_min[j] = exact
                        right_partners[j, -1] = i
                        min_up[column] = _float32_above(exact)
                    if loose or exact == np.inf:
                        value = exact
                value += jitter_of(seed, right_seeds[j], jitter)
                if value < left_threshold[i]:
                    left_threshold[i] = insert(left_values, left_partners, i, value, j)
                if value < right_threshold[j]:
                    right_threshold[j] = insert(right_values, right_partners, j, value, i)
                    threshold_up[column] = _float32_above(right_threshold[j])
            if takes_all:
                break


@jit
def jitter_of(seed: np.uint32, other: np.uint32, jitter: float) -> float:
    """A pair's random number from 0 to `jitter`, which is the same in every tile and thread."""
    return float(np.int32(seed * other) * (jitter / 2**32) + jitter / 2)


@jit
def _float32_above(value: float) -> np.float32:
    """A float32 that is above the value by more than the sieve can round."""
    return np.float32(max(value, -_LARGEST) + min(abs(value), _LARGEST) * _ROUNDING + 1e-35)


@jit
def _sieve(
    bounds: Singles,
    tile_excess: float,
    cost: Cost,
    jitter: float,
    seed: np.uint32,
    own_values: tuple[np.float32, np.float32, np.float32],
    seeds: NDArray[np.uint32],
    v: Singles,
    least: Singles,
    threshold: Singles,
    flags: NDArray[np.uint8],
) -> int:
    """Flag those of one left row's pairs that might change a list, and return how many they are.

    `own_values` has the left row's potential, least reduced cost and threshold. `seeds`, `v`,
    `least` and `threshold` belong to the right rows. Every rounding favours a flag.
    """
    u, own_min, own_threshold = own_values
    zero = np.float32(0)
    squared = cost.power == 2
    slope = np.float32(min(cost.slope, _LARGEST) * (1 - _ROUNDING))
    wide_excess = np.float32(tile_excess * (1 + _ROUNDING) + (1e-35 if tile_excess > 0 else 0.0))
    noise = min(jitter, _LARGEST) if jitter > 1e-25 else 0.0
    per_unit = np.float32(noise / 2**32)
    middle = np.float32(noise * (0.5 - _ROUNDING))
    n_passed = np.int32(0)
    for k in range(len(v)):
        gap = bounds[k] - wide_excess
        gap = gap if gap > zero else zero
        value = slope * gap * (gap if squared else np.float32(1)) - u - v[k]
        ranked = value + (np.float32(np.int32(seed * seeds[k])) * per_unit + middle)
        other_min = least[k]
        other_threshold = threshold[k]
        higher_min = other_min if other_min > own_min else own_min
        higher_threshold = other_threshold if other_threshold > own_threshold else own_threshold
        is_ruled_out = (value > higher_min) & (ranked > higher_threshold)
        flags[k] = not is_ruled_out
        n_passed = np.int32(n_passed + np.int32(not is_ruled_out))
    return int(n_passed)


@jit
def insert_pairs(i: Indices, j: Indices, exact: Floats, ranked: Floats, lists: Shortlist) -> None:
    """Offer partner j[p] to row i[p] of `lists`, for each pair p.

    `exact` competes for the row's `min_reduced_cost`, and `ranked` for a place in its list.
    """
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
    """Put a partner into a row's sorted list, dropping the last. Returns the new threshold."""
    place = values.shape[1] - 1
    while place > 0 and values[row, place - 1] > value:
        values[row, place] = values[row, place - 1]
        partners[row, place] = partners[row, place - 1]
        place -= 1
    values[row, place] = value
    partners[row, place] = partner
    return float(values[row, -1])
