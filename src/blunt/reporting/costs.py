"""Measures one model for a report, from the evasion costs of a sample of its rows."""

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

# A model fails once it has lost half its lead over guessing, and at least this much of its score.
_LEAST_DROP = 0.1


@dataclass(frozen=True, kw_only=True)
class Measured:
    """How a model fares under the report's attacker."""

    clean: float  # the score without attack
    radius: float  # the verdict's radius
    figure: Figure  # the score at that radius
    is_right: Flags  # whether each row of the sample is still right at that radius
    fpr: float | None  # the false-positive rate at that radius, if the score is recall
    radii: Floats  # the radii of the curves
    curve: Floats  # the report's score at each of the radii
    accuracy: Floats  # the accuracy at each of the radii
    bearable_radius: float | None  # the largest smaller round radius at which it does not fail
    spending: Spending  # the costs of the attacks within the last of the radii
    are_costs_exact: bool
    attacks: CostSummary  # a summary of the attacks within the verdict's radius
    weaknesses: Weaknesses


def measure(sample: Trial, run: CleanRun, radius: float, segments: dict[str, Indices]) -> Measured:
    """Find the costs of the sample's rows, and from them the model's score at each radius.

    If `radius` is 0, the smallest round radius at which the model fails is chosen. `segments` gives
    each segment's positions among the study's rows.
    """
    budget = sample.study.budget
    lead = run.score - sample.study.guess
    failing_score = run.score - max(lead / 2, _LEAST_DROP)
    candidates = [radius] if radius else candidate_radii(budget)
    caps = [candidates[-1]]
    if radius:
        # Large radii are the slowest to solve, so this cap is tried only if the model has not
        # failed at the given radius.
        caps.append(float(radii_around(budget, radius)[-1]))
    for cap in caps:
        with sample.costed(run, cap) as costs:
            curve = curve_of(costs.result)
            scores = {each: sample.score(_unfooled(curve, each)) for each in candidates}
            failing = [each for each in candidates if scores[each] <= failing_score]
            if failing or cap == caps[-1]:
                radius = min(failing, default=candidates[-1])
                costs = _settled_at(costs, radius)
                weak = weaknesses(sample, costs, radius)
                break
    curve = curve_of(costs.result)
    radii = radii_around(budget, radius)
    radii = radii[radii <= cap]
    holds = [_unfooled(curve, each) for each in radii]
    is_right = _unfooled(curve, radius)
    is_open = is_right & sample.counted & (curve.safe_up_to < radius)
    smaller = [each for each in round_radii(budget, radius) if each < radius] if radius else []
    bearable = [each for each in smaller if sample.score(_unfooled(curve, each)) > failing_score]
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
        attacks=_summary_up_to(costs, radius, _segments_in_sample(sample, segments)),
        weaknesses=weak,
    )


def _unfooled(curve: ScoreCurve, radius: float) -> Flags:
    """For each row, whether the model has it right against the attacks within the radius."""
    return ~curve.fooled(radius)


def _settled_at(costs: Costs, radius: float) -> Costs:
    """The costs, after an attack at this radius on every row that is undecided there.

    A row is undecided if it is neither fooled within the radius nor proved safe up to it.
    """
    found = costs.at_cap
    curve = curve_of(costs.result)
    rows = np.flatnonzero(_unfooled(curve, radius) & (curve.safe_up_to < radius))
    if not len(rows) or radius == costs.result.cap:
        return costs
    could_prove = found.prepared.proves
    bracket = found.solve(rows, radius=radius, hints=costs.points[rows])
    lost = rows[bracket.lost[rows]]
    points = costs.points.copy()
    points[lost] = bracket.points[lost]
    upper = curve.upper.copy()
    spent = found.target.budget.geometry.least_radii(lost, points[lost])
    upper[lost] = np.minimum(spent, radius)
    safe_up_to = curve.safe_up_to.copy()
    if could_prove and not found.prepared.proves:
        # An attack has contradicted the model's description, so no earlier bound can be trusted.
        safe_up_to[found.target.can_move] = -np.inf
    is_safe = bracket.settled[rows] & ~bracket.lost[rows]
    safe_up_to[rows[is_safe]] = radius
    result = replace(costs.result, upper=upper, _safe_up_to=safe_up_to)
    return Costs(at_cap=found, points=points, result=result)


def _summary_up_to(costs: Costs, cap: float, segments: dict[str, Indices]) -> CostSummary:
    """A summary of the costs that leaves out the attacks which cost more than `cap`."""
    result = costs.result
    upper = np.where(curve_of(result).fooled(cap), result.upper, np.inf)
    return summary_of(costs.at_cap, costs.points, replace(result, cap=cap, upper=upper), segments)


def _segments_in_sample(sample: Trial, segments: dict[str, Indices]) -> dict[str, Indices]:
    """The segments that the sample has rows of, as positions among its rows."""
    places = np.full(len(sample.study.rows), -1)
    places[sample.rows] = np.arange(len(sample.rows))
    kept = {}
    for name, rows in segments.items():
        in_sample = rows[places[rows] >= 0]
        if len(in_sample):
            kept[name] = places[in_sample]
    return kept
