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
_LEAST_MULTIPLIER, _GREATEST_MULTIPLIER = 1e-150, 1e150


class Offers(NamedTuple):
    """Ranges of values, sorted by region and then by column. Each column has at least one."""

    start: Indices  # (regions + 1,)
    column: Indices  # (offers,) and so are the others
    low: Floats
    high: Floats
    origin: Floats  # the row's own value
    nearest: Floats  # the cheapest of the range
    gain: Floats  # at `nearest`
    cost: Floats  # of `nearest`
    slope: Floats
    is_whole: Flags


class Purchase(NamedTuple):
    offer: Indices  # (columns,) and so are the others
    value: Floats
    gain: Floats
    cost: Floats


class Purchases(NamedTuple):
    offer: Indices  # (regions, columns) -1 for a column that does not change
    value: Floats  # (regions, columns)
    gap: Floats  # (regions,) how much more a point might gain; NaN if none is affordable
    contested: Indices  # (regions,) the column that the gap is due to, or -1
    wanted: Floats  # (regions,) the value for it that was too dear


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
            cheap, dear = _LEAST_MULTIPLIER, _GREATEST_MULTIPLIER
            for _ in range(_BISECTIONS):
                multiplier = np.sqrt(cheap * dear)
                trial = _best_at(offers, costs, first, end, columns, multiplier)
                if _sum(trial.cost) <= total:
                    within = trial
                    dear = multiplier
                else:
                    too_dear = trial
                    cheap = multiplier
            bound = min(bound, _sum(within.gain) + dear * (total - _sum(within.cost)))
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
        further = offers.high[offer] if slope > 0 else offers.low[offer]
        rate = costs.rate[column] if slope > 0 else costs.fall[column]
        if costs.power == 2 and rate > 0:
            ideal = offers.origin[offer] + slope / (2 * multiplier * rate * rate)
            ideal = np.rint(ideal) if offers.is_whole[offer] else ideal
            further = min(max(ideal, offers.low[offer]), offers.high[offer])
        gain = offers.gain[offer]
        cost = offers.cost[offer]
        more = slope * (further - value)
        if more > 0:
            further_cost = move_cost(costs, column, further - offers.origin[offer])
            if more > multiplier * (further_cost - cost):
                value = further
                gain += more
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
    """Take each column as near to `more` as is affordable. Returns the one that falls shortest."""
    left = total - _sum(within.cost)
    contested = -1
    greatest_shortfall = 0.0
    for column, offer in enumerate(more.offer):
        if not more.gain[column] > within.gain[column]:
            continue
        allowed = max(left, 0.0) + within.cost[column]
        value = more.value[column]
        gain = more.gain[column]
        cost = more.cost[column]
        slope = offers.slope[offer]
        rate = costs.rate[column] if slope > 0 else costs.fall[column]
        if cost > allowed and rate > 0 and offers.low[offer] < offers.high[offer]:
            length = max(allowed - costs.fee[column], 0.0) ** (1 / costs.power) / rate
            length = np.floor(length) if offers.is_whole[offer] else length
            value = offers.origin[offer] + np.copysign(length, slope)
            if move_cost(costs, column, value - offers.origin[offer]) > allowed:
                value = np.nextafter(value, offers.origin[offer])
            value = min(max(value, offers.low[offer]), offers.high[offer])
            gain = offers.gain[offer] + slope * (value - offers.nearest[offer])
            cost = move_cost(costs, column, value - offers.origin[offer])
        if cost <= allowed * (1 + 2.0**-48) and gain > within.gain[column]:
            left -= cost - within.cost[column]
            within.offer[column] = offer
            within.value[column] = value
            within.gain[column] = gain
            within.cost[column] = cost
        if more.gain[column] - within.gain[column] > greatest_shortfall:
            contested = column
            greatest_shortfall = more.gain[column] - within.gain[column]
    return contested
