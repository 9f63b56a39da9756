"""Summaries of the rows' costs: the median, who evades at round sums, and what attacks change."""

import bisect
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.data.dataset import same_cells
from blunt.evasion.cost_result import EvasionCost, curve_of
from blunt.evasion.curve import ScoreCurve
from blunt.evasion.evaluation import Evaluation

_ROUND_SUMS = 6  # the most sums in a summary, with the cap
_CHEAP_SHARE = 0.1  # the sums start about where this share of the attacks is affordable
_EXAMPLE_RANKS = (0.1, 0.5, 0.9)  # the quantiles of cost at which attacks are shown


@dataclass(frozen=True)
class AtSum:
    """What happens if each row may spend `radius`."""

    radius: float
    evading: float  # the weighted share of the rows at stake that an attack fools
    score: float
    certified: float | None


@dataclass(frozen=True)
class Spending:
    """What evasion costs on all the rows, or on one segment."""

    at_stake: int  # how many rows the model could lose to an attack
    median: float | None
    share_of_losses: float  # these rows' part of all the weight that evades within the cap
    sums: tuple[AtSum, ...]


@dataclass(frozen=True)
class CostSummary:
    overall: Spending
    segments: dict[str, Spending]  # those that lose most first
    # The weighted share of the cheapest attacks that changes each column, or takes each action.
    columns: dict[Any, float]
    actions: dict[str, float]
    examples: Indices  # the rows of a cheap, a middling and a dear attack


def summary_of(
    evaluation: Evaluation, points: Floats, cost: EvasionCost, segments: dict[str, Indices]
) -> CostSummary:
    """Summarise the costs of all the rows and of each segment.

    `points` has the cheapest attack on each row, and `segments` has the rows of each segment.
    """
    budget = evaluation.target.budget
    curve = curve_of(cost)
    counted = at_stake(evaluation)
    evading = np.flatnonzero(counted & np.isfinite(cost.upper))
    radii = _round_sums(cost.upper[evading], cost.cap)
    all_losses = float(budget.data.weight[evading].sum())
    by_segment = {
        name: _spending(curve.on(rows), counted[rows], radii, all_losses)
        for name, rows in segments.items()
    }
    columns, actions = _purchases(budget, evading, points[evading])
    by_cost = evading[np.argsort(cost.upper[evading], kind="stable")]
    places = np.unique((np.array(_EXAMPLE_RANKS) * len(by_cost)).astype(np.int64))
    return CostSummary(
        overall=_spending(curve, counted, radii, all_losses),
        segments=dict(sorted(by_segment.items(), key=lambda item: -item[1].share_of_losses)),
        columns=columns,
        actions=actions,
        examples=by_cost[places] if len(by_cost) > len(_EXAMPLE_RANKS) else by_cost,
    )


def at_stake(evaluation: Evaluation) -> Flags:
    """The rows that can move, that the score counts, and that the model has right."""
    target = evaluation.target
    counted = (
        target.budget.mobile & (target.budget.data.weight > 0) & (evaluation.status != "missed")
    )
    if evaluation.metric.name == "recall":
        counted &= target.truth == evaluation.metric.positive
    return np.asarray(counted)


def _spending(curve: ScoreCurve, counted: Flags, radii: list[float], all_losses: float) -> Spending:
    """What evasion costs on the curve's rows. `counted` marks those that are at stake."""
    weight = curve.metric.weight[counted]
    sums = []
    for radius in radii:
        certified, score = curve.at(radius)
        is_fooled = curve.fooled(radius)[counted]
        evading = float(np.average(is_fooled, weights=weight)) if len(weight) else np.nan
        sums.append(AtSum(radius=radius, evading=evading, score=score, certified=certified))
    costs = curve.upper[counted]
    return Spending(
        at_stake=len(costs),
        median=median_cost(costs, weight),
        share_of_losses=float(weight[np.isfinite(costs)].sum() / (all_losses or 1)),
        sums=tuple(sums),
    )


def median_cost(costs: Floats, weight: Floats) -> float | None:
    """The least sum for which half of the weight evades. None if there are no rows."""
    if not len(costs):
        return None
    order = np.argsort(costs)
    affordable = np.cumsum(weight[order])
    # Rounding in the sum must not decide whether exactly half is reached.
    half = affordable[-1] / 2 * (1 - 1e-9)
    return float(costs[order[np.searchsorted(affordable, half)]])


def _round_sums(costs: Floats, cap: float) -> list[float]:
    """A few sums of the form 1, 2, 5, 10, ... that span most of these costs, and the cap."""
    paid = costs[costs > 0]
    if not len(paid):
        return [cap]
    cheap = np.quantile(paid, _CHEAP_SHARE, method="lower")
    powers = range(int(np.floor(np.log10(cheap))), int(np.ceil(np.log10(cap))) + 1)
    sums = [float(f"{digit}e{power}") for power in powers for digit in (1, 2, 5)]
    first = max(bisect.bisect_right(sums, cheap) - 1, 0)
    last = bisect.bisect_left(sums, paid.max())
    sums = [each for each in sums[first : last + 1] if each < cap]
    stride = max(math.ceil(len(sums) / (_ROUND_SUMS - 1)), 1)
    return [*sums[::stride], cap]


def _purchases(
    budget: FittedBudget, rows: Indices, points: Floats
) -> tuple[dict[Any, float], dict[str, float]]:
    """The weighted share of these attacks that changes each column, and that takes each action."""
    weight = budget.data.weight[rows]
    is_changed = ~same_cells(budget.points[rows], points)
    names = [budget.data.name(column) for column in range(is_changed.shape[1])]
    is_taken = budget.geometry.actions_taken(rows, points)
    actions = [action.name for action in budget.actions]
    return _shares(names, is_changed, weight), _shares(actions, is_taken, weight)


def _shares(names: list[Any], uses: Flags, weight: Floats) -> dict[Any, float]:
    """The weighted share of rows that uses each name, the commonest first, without unused names."""
    used = weight @ uses
    order = np.argsort(-used, kind="stable")
    return {names[k]: float(used[k] / weight.sum()) for k in order if used[k] > 0}
