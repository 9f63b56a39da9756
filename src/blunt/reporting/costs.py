"""All that a report says of one model, from its rows' evasion costs."""

from dataclasses import dataclass, replace

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.evasion.cost import Costs
from blunt.evasion.cost_result import curve_of
from blunt.evasion.curve import ScoreCurve
from blunt.evasion.spending import CostSummary, Spending, summary_of
from blunt.reporting.radii import candidate_radii, radii_around, round_radii
from blunt.reporting.trial import CleanRun, Figure, Trial
from blunt.reporting.weaknesses import Weaknesses, weaknesses

_LEAST_DROP = 0.1  # that counts as failing, for a model with little lead over guessing


@dataclass(frozen=True, kw_only=True)
class Measured:
    """A model under the report's attacker."""

    clean: float
    radius: float  # the verdict's
    figure: Figure  # at that radius
    is_right: Flags  # for each row of the sample, at that radius
    fpr: float | None  # at that radius, if the score is recall
    radii: Floats  # up to the cap on what a row may spend
    curve: Floats  # the report's score at each
    accuracy: Floats
    bearable_radius: float | None  # the largest below the verdict's at which it has not failed
    spending: Spending  # up to the last of the radii
    are_costs_exact: bool
    attacks: CostSummary  # of those within the verdict's radius
    weaknesses: Weaknesses


def measure(sample: Trial, run: CleanRun, radius: float, segments: dict[str, Indices]) -> Measured:
    """If the radius is 0, the least round one at which the model fails is chosen.

    `segments` has positions among the study's rows.
    """
    budget = sample.study.budget
    failing_score = run.score - max((run.score - sample.study.guess) / 2, _LEAST_DROP)
    candidates = [radius] if radius else candidate_radii(budget)
    caps = [candidates[-1]]
    if radius:
        # Large radii are the slowest to solve, and matter only if the model is still standing.
        caps.append(float(radii_around(budget, radius)[-1]))
    for cap in caps:
        with sample.costed(run, cap) as costs:
            curve = curve_of(costs.result)
            scores = {each: sample.score(_holds(curve, each)) for each in candidates}
            failing = [each for each in candidates if scores[each] <= failing_score]
            if failing or cap == caps[-1]:
                radius = min(failing, default=candidates[-1])
                costs = _settled_at(costs, radius)
                weak = weaknesses(sample, costs, radius)
                break
    curve = curve_of(costs.result)
    radii = radii_around(budget, radius)
    radii = radii[radii <= cap]
    holds = [_holds(curve, each) for each in radii]
    is_right = _holds(curve, radius)
    is_open = is_right & sample.counted & (curve.safe_up_to < radius)
    smaller = [each for each in round_radii(budget, radius) if each < radius] if radius else []
    bearable = [each for each in smaller if sample.score(_holds(curve, each)) > failing_score]
    return Measured(
        clean=run.score,
        radius=radius,
        figure=sample.figure(is_right, "estimate" if is_open.any() else "exact"),
        is_right=is_right,
        fpr=sample.fpr(is_right),
        radii=radii,
        curve=np.array([sample.score(each) for each in holds]),
        accuracy=np.average(holds, axis=1, weights=sample.weight),
        bearable_radius=max(bearable, default=None),
        spending=_summary_up_to(costs, float(radii[-1]), {}).overall,
        are_costs_exact=costs.result.reason is None,
        attacks=_summary_up_to(costs, radius, _within(sample, segments)),
        weaknesses=weak,
    )


def _holds(curve: ScoreCurve, radius: float) -> Flags:
    return ~curve.fooled(radius)


def _settled_at(costs: Costs, radius: float) -> Costs:
    """Attack the rows whose two ends lie on either side of the radius, at the radius itself."""
    found = costs.at_cap
    curve = curve_of(costs.result)
    rows = np.flatnonzero(_holds(curve, radius) & (curve.safe_up_to < radius))
    if not len(rows) or radius == costs.result.cap:
        return costs
    proved = found.prepared.proves
    bracket = found.solve(rows, radius=radius, hints=costs.points[rows])
    lost = rows[bracket.lost[rows]]
    points = costs.points.copy()
    points[lost] = bracket.points[lost]
    upper = curve.upper.copy()
    spent = found.target.budget.geometry.least_radii(lost, points[lost])
    upper[lost] = np.minimum(spent, radius)
    safe_up_to = curve.safe_up_to.copy()
    if proved and not found.prepared.proves:
        safe_up_to[found.target.can_move] = -np.inf
    safe_up_to[rows[bracket.settled[rows] & ~bracket.lost[rows]]] = radius
    return Costs(found, points, replace(costs.result, upper=upper, _safe_up_to=safe_up_to))


def _summary_up_to(costs: Costs, cap: float, segments: dict[str, Indices]) -> CostSummary:
    """As if no dearer attack had been looked for."""
    result = costs.result
    upper = np.where(curve_of(result).fooled(cap), result.upper, np.inf)
    return summary_of(costs.at_cap, costs.points, replace(result, cap=cap, upper=upper), segments)


def _within(sample: Trial, segments: dict[str, Indices]) -> dict[str, Indices]:
    """The segments that the sample has rows of, as positions among its rows."""
    places = np.full(len(sample.study.rows), -1)
    places[sample.rows] = np.arange(len(sample.rows))
    kept = {name: places[rows][places[rows] >= 0] for name, rows in segments.items()}
    return {name: rows for name, rows in kept.items() if len(rows)}
