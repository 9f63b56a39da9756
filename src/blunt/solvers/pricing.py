"""Finds, among all pairs, those whose cost falls furthest below their rows' potentials."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blunt._types import Floats, Indices, Singles, kernel
from blunt.geometry.gaps import Gaps
from blunt.geometry.pair import Rules, pair_gap
from blunt.geometry.scan import scan

IN_FEATURES = 0


class Cost(NamedTuple):
    """slope * gap**power, which is 0 for a gap of 0 even if the slope is infinite.

    With the power IN_FEATURES it is the distance in the feature space of exp(-slope * gap²).
    """

    power: int = 1
    slope: float = 1.0

    def of(self, gaps: Floats) -> Floats:
        return _costs_of(gaps, self)

    def for_gaps_in(self, unit: float) -> tuple["Cost", float]:
        """The same cost for gaps that are counted in `unit`, and the unit that it comes in."""
        if self.power == IN_FEATURES:
            return Cost(IN_FEATURES, self.slope * unit * unit), 1.0
        return self, unit**self.power


class Shortlist(NamedTuple):
    """What a scan knows of each row on one side. Reduced cost is cost less both potentials."""

    potential: Floats  # (rows,)
    least: Floats  # (rows,) the least reduced cost in float64, or 0 if none is negative
    bar: Floats  # (rows,) what a pair has to beat to be listed
    seeds: NDArray[np.uint32]  # (rows,) the product of two is that pair's random number
    values: Floats  # (rows, count) estimated reduced costs, rising
    partners: Indices  # (rows, count + 1) ending with the partner at `least`; -1 for none


@dataclass(frozen=True)
class Prices:
    left: Shortlist
    right: Shortlist

    def arcs(self) -> Indices:
        """Every listed pair as i * m + j, some more than once."""
        m = len(self.right.potential)
        i, i_place = np.nonzero(self.left.partners >= 0)
        j, j_place = np.nonzero(self.right.partners >= 0)
        from_left = i * m + self.left.partners[i, i_place]
        return np.concatenate([from_left, self.right.partners[j, j_place] * m + j])


def price(
    gaps: Gaps,
    cost: Cost,
    u: Floats,
    v: Floats,
    count: int,
    jitter: float,
    rng: np.random.Generator,
) -> Prices:
    """List, for each row, about the `count` partners with the least cost - u - v.

    Only the first len(u) left and len(v) right rows take part. Float32 bounds rule pairs out; any
    pair that might be the most negative of its row is worked out in float64, and listed if it is.

    Up to `jitter` is added at random before the others are ranked. A large budget makes many costs
    equal, and without it all rows would list the same few partners.
    """
    left, right = _empty(u, count, rng), _empty(v, count, rng)
    geometry = (gaps.first_partner, gaps.left, gaps.right, gaps.rules, gaps.loose)

    def visit(tile: Singles, top: int, side: int) -> None:
        _price_tile(tile, top, side, gaps.tile_excess, cost, jitter, left, right, *geometry)

    scan(gaps, len(u), len(v), visit)
    return Prices(left, right)


def distinct(*lists: Indices) -> Indices:
    """The sorted union. `np.unique` hashes integers first, which is several times slower."""
    arcs: Indices = np.sort(np.concatenate(lists))
    return arcs[np.flatnonzero(np.diff(arcs, prepend=-1))]


def _empty(potential: Floats, count: int, rng: np.random.Generator) -> Shortlist:
    rows = len(potential)
    return Shortlist(
        potential=np.ascontiguousarray(potential),
        least=np.zeros(rows),
        bar=np.full(rows, np.inf),
        seeds=rng.integers(2**32, size=rows, dtype=np.uint32) | np.uint32(1),
        values=np.full((rows, count), np.inf),
        partners=np.full((rows, count + 1), -1, dtype=np.int64),
    )


@kernel
def _price_tile(
    tile: Singles,
    top: int,
    side: int,
    excess: float,
    cost: Cost,
    jitter: float,
    left: Shortlist,
    right: Shortlist,
    first_partner: Indices,
    left_rows: Floats,
    right_rows: Floats,
    rules: Rules,
    loose: bool,
) -> None:
    u, left_least, left_bar, left_seeds, left_values, left_partners = left
    v, right_least, right_bar, right_seeds, right_values, right_partners = right
    width = min(tile.shape[1], len(v) - side)
    here = slice(side, side + width)
    v_here, least_here, bar_here = v[here], right_least[here], right_bar[here]
    seeds_here = right_seeds[here]
    reduced, noise, work = np.empty(width), np.empty(width), np.empty(left_rows.shape[1])
    flags = np.zeros(-(-width // 8) * 8, dtype=np.uint8)
    words = flags.view(np.uint64)
    for i in range(top, min(top + tile.shape[0], len(u))):
        bounds, potential, seed = tile[i - top], u[i], left_seeds[i]
        if cost.slope == np.inf and not _any_at_most(bounds, excess):
            continue
        # These loops vectorise. The last one visits only the few pairs that it flags.
        least, bar = left_least[i], left_bar[i]
        if cost.power == IN_FEATURES:
            for k in range(width):
                reduced[k] = _cost_of(max(bounds[k] - excess, 0.0), cost)
        else:
            for k in range(width):
                reduced[k] = _power_cost(max(bounds[k] - excess, 0.0), cost)
        for k in range(width):
            value = reduced[k] - potential - v_here[k]
            bump = np.int32(seed * seeds_here[k]) * (jitter / 2**32) + jitter / 2
            reduced[k], noise[k] = value, bump
            flags[k] = (value < max(least, least_here[k])) | (value + bump < max(bar, bar_here[k]))
        flags[: max(0, first_partner[i] - side)] = 0
        for word in range(len(words)):
            if words[word] == 0:
                continue
            for k in range(8 * word, 8 * word + 8):
                if flags[k] == 0:
                    continue
                j, value = side + k, reduced[k]
                if loose or value < max(left_least[i], right_least[j]):
                    gap = pair_gap(left_rows, right_rows, i, j, rules, work)
                    value = _cost_of(gap, cost) - u[i] - v[j]
                    if value < left_least[i]:
                        left_least[i], left_partners[i, -1] = value, j
                    if value < right_least[j]:
                        right_least[j], right_partners[j, -1] = value, i
                value += noise[k]
                if value < left_bar[i]:
                    left_bar[i] = _insert(left_values, left_partners, i, value, j)
                if value < right_bar[j]:
                    right_bar[j] = _insert(right_values, right_partners, j, value, i)


@kernel
def _any_at_most(bounds: Singles, limit: float) -> bool:
    rounded, found = np.float32(limit), False  # rounding keeps the order of float32 values
    for k in range(len(bounds)):
        found |= bounds[k] <= rounded
    return found


@kernel
def _costs_of(gaps: Floats, cost: Cost) -> Floats:
    return np.array([_cost_of(gap, cost) for gap in gaps], dtype=np.float64)


@kernel
def _cost_of(gap: float, cost: Cost) -> float:
    if cost.power == IN_FEATURES:
        return float(np.sqrt(-2 * np.expm1(-cost.slope * gap * gap)))
    return _power_cost(gap, cost)


@kernel
def _power_cost(gap: float, cost: Cost) -> float:
    return cost.slope * (gap * gap if cost.power == 2 else gap) if gap > 0 else 0.0


@kernel
def _insert(values: Floats, partners: Indices, row: int, value: float, partner: int) -> float:
    """Put a partner into a row's sorted list, and return the value that is now last."""
    place = values.shape[1] - 1
    while place > 0 and values[row, place - 1] > value:
        values[row, place] = values[row, place - 1]
        partners[row, place] = partners[row, place - 1]
        place -= 1
    values[row, place], partners[row, place] = value, partner
    return float(values[row, -1])
