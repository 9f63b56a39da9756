"""The best value for each column of a linear model, with a multiplier on what they cost together.

For any multiplier, each column's best is found alone, and their sum bounds every affordable point
(Everett 1963, "Generalized Lagrange multiplier method"). Bisection finds the least such bound.
"""

from typing import NamedTuple

import numpy as np

from blunt._runtime.jit import jit
from blunt._types import Flags, Floats, Indices
from blunt.budgets.knapsack import MoveCosts, move_cost

_BISECTIONS = 64  # of the multiplier's logarithm, which takes it to float64's precision
_LEAST_MULTIPLIER = 1e-150
_GREATEST_MULTIPLIER = 1e150
_COST_SLACK = 1 + 2.0**-48  # for rounding in a cost


class Offers(NamedTuple):
    """The ranges of values that columns may take, sorted by region and then by column."""

    start: Indices  # (regions + 1,) each region's first offer
    # These have one entry for each offer.
    column: Indices
    low: Floats
    high: Floats
    origin: Floats  # the row's own value
    nearest: Floats  # the cheapest value in the range
    gain: Floats  # at `nearest`
    cost: Floats  # of `nearest`
    slope: Floats  # the gain for each unit that the value rises
    is_whole: Flags


class Purchase(NamedTuple):
    """The offer and the value that were chosen for each column, with their gain and cost."""

    offer: Indices
    value: Floats
    gain: Floats
    cost: Floats


class Purchases(NamedTuple):
    """The best affordable purchase that was found in each region."""

    offer: Indices  # (regions, columns) -1 for a column that does not change
    value: Floats  # (regions, columns)
    gap: Floats  # (regions,) how much more another point might gain; NaN if none is affordable
    contested: Indices  # (regions,) the column that the gap is due to, or -1
    wanted: Floats  # (regions,) the value of that column that was too expensive


def empty_purchases(regions: int, columns: int) -> Purchases:
    return Purchases(
        offer=np.full((regions, columns), -1),
        value=np.zeros((regions, columns)),
        gap=np.zeros(regions),
        contested=np.full(regions, -1),
        wanted=np.zeros(regions),
    )


@jit
def buy(offers: Offers, costs: MoveCosts, totals: Floats, found: Purchases) -> None:
    """Fill `found` with a purchase for each region that costs at most the region's total."""
    columns = found.offer.shape[1]
    for region, total in enumerate(totals):
        first, end = offers.start[region], offers.start[region + 1]
        within = _best_at(offers, costs, first, end, columns, _GREATEST_MULTIPLIER)
        too_dear = _best_at(offers, costs, first, end, columns, _LEAST_MULTIPLIER)
        bound = _sum(too_dear.gain)
        if _sum(within.cost) > total:
            found.gap[region] = np.nan
            continue
        if _sum(too_dear.cost) <= total:
            within = too_dear
        else:
            low, high = _LEAST_MULTIPLIER, _GREATEST_MULTIPLIER
            # The purchase at the multiplier `low` costs too much, and that at `high` does not.
            for _ in range(_BISECTIONS):
                multiplier = np.sqrt(low * high)
                trial = _best_at(offers, costs, first, end, columns, multiplier)
                if _sum(trial.cost) <= total:
                    within = trial
                    high = multiplier
                else:
                    too_dear = trial
                    low = multiplier
            bound = min(bound, _sum(within.gain) + high * (total - _sum(within.cost)))
            found.contested[region] = _fill(offers, costs, total, within, too_dear)
            found.wanted[region] = too_dear.value[found.contested[region]]
        found.gap[region] = max(bound - _sum(within.gain), 0.0)
        for column in range(columns):
            found.offer[region, column] = within.offer[column]
            found.value[region, column] = within.value[column]


@jit
def _sum(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@jit
def _best_at(
    offers: Offers, costs: MoveCosts, first: int, end: int, columns: int, multiplier: float
) -> Purchase:
    """For each column, the value whose gain most exceeds its cost times the multiplier."""
    best = Purchase(
        offer=np.full(columns, -1),
        value=np.zeros(columns),
        gain=np.zeros(columns),
        cost=np.zeros(columns),
    )
    for offer in range(first, end):
        column = offers.column[offer]
        slope = offers.slope[offer]
        value = offers.nearest[offer]
        # The best value is the nearest, or the end that gains most, or under l2 a point between.
        further = offers.high[offer] if slope > 0 else offers.low[offer]
        rate = costs.rise[column] if slope > 0 else costs.fall[column]
        if costs.power == 2 and rate > 0:
            ideal = offers.origin[offer] + slope / (2 * multiplier * rate * rate)
            ideal = np.rint(ideal) if offers.is_whole[offer] else ideal
            further = min(max(ideal, offers.low[offer]), offers.high[offer])
        gain = offers.gain[offer]
        cost = offers.cost[offer]
        extra_gain = slope * (further - value)
        if extra_gain > 0:
            further_cost = move_cost(costs, column, further - offers.origin[offer])
            if extra_gain > multiplier * (further_cost - cost):
                value = further
                gain += extra_gain
                cost = further_cost
        is_better = gain - best.gain[column] > multiplier * (cost - best.cost[column])
        if best.offer[column] < 0 or is_better:
            best.offer[column] = offer
            best.value[column] = value
            best.gain[column] = gain
            best.cost[column] = cost
    return best


@jit
def _fill(offers: Offers, costs: MoveCosts, total: float, within: Purchase, more: Purchase) -> int:
    """Spend what `within` leaves over on moving its columns towards the purchase `more`.

    Changes `within` in place. Returns the column whose gain then falls furthest short of that in
    `more`, or -1 if none falls short.
    """
    left = total - _sum(within.cost)
    contested = -1
    greatest_shortfall = 0.0
    for column, offer in enumerate(more.offer):
        if not more.gain[column] > within.gain[column]:
            continue
        spendable = max(left, 0.0) + within.cost[column]
        value = more.value[column]
        gain = more.gain[column]
        cost = more.cost[column]
        slope = offers.slope[offer]
        rate = costs.rise[column] if slope > 0 else costs.fall[column]
        if cost > spendable and rate > 0 and offers.low[offer] < offers.high[offer]:
            # Go only as far as can be paid for.
            length = max(spendable - costs.fee[column], 0.0) ** (1 / costs.power) / rate
            length = np.floor(length) if offers.is_whole[offer] else length
            value = offers.origin[offer] + np.copysign(length, slope)
            if move_cost(costs, column, value - offers.origin[offer]) > spendable:
                value = np.nextafter(value, offers.origin[offer])
            value = min(max(value, offers.low[offer]), offers.high[offer])
            gain = offers.gain[offer] + slope * (value - offers.nearest[offer])
            cost = move_cost(costs, column, value - offers.origin[offer])
        if cost <= spendable * _COST_SLACK and gain > within.gain[column]:
            left -= cost - within.cost[column]
            within.offer[column] = offer
            within.value[column] = value
            within.gain[column] = gain
            within.cost[column] = cost
        if more.gain[column] - within.gain[column] > greatest_shortfall:
            contested = column
            greatest_shortfall = more.gain[column] - within.gain[column]
    return contested
