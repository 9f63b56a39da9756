"""A score under attack, with the optional analyses that the command line offers."""

from dataclasses import dataclass
from typing import Any

from blunt._types import Floats, Indices
from blunt.evasion.baseline import ModelComparison, compared
from blunt.evasion.evaluation import Evaluation
from blunt.evasion.gains import ColumnGains, fooling_rows, gains_of
from blunt.evasion.outcomes import row_outcomes
from blunt.evasion.result import RobustScore
from blunt.evasion.segments import SegmentScore, scores_by_segment


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """The result of `assess`. An analysis that was not asked for is None."""

    result: RobustScore
    fooled: Indices  # the rows that the model gets right without attack, and wrong under attack
    attacks: Floats  # the attack on each of those rows
    gains: ColumnGains | None
    segments: dict[str, SegmentScore] | None
    comparison: ModelComparison | None
    outcomes: dict[str, Any] | None  # columns with a value for each row


def assess(
    evaluation: Evaluation,
    *,
    simplest: bool,
    by_column: bool,
    by_row: bool,
    segments: dict[str, Indices] | None,
    baseline: Evaluation | None,
) -> Assessment:
    """Run the analyses that are asked for on an attacked model.

    Args:
        evaluation: The attacked model.
        simplest: Whether to undo each change that an attack can do without.
        by_column: Whether to score the model with each column frozen.
        by_row: Whether to give the outcome of each row.
        segments: The rows of each segment that is to be scored on its own.
        baseline: Another model to compare with, attacked on the same rows.
    """
    # The gains come first, since solving again can still void the proofs behind the rest.
    gains = gains_of(evaluation) if by_column else None
    fooled, attacks = fooling_rows(evaluation, simplest)
    outcomes = None
    if by_row:
        points = evaluation.bracket.points.copy()
        points[fooled] = attacks
        outcomes = row_outcomes(evaluation, points, evaluation.status)
        if baseline is not None:
            outcomes["baseline_status"] = baseline.status
    return Assessment(
        result=evaluation.result,
        fooled=fooled,
        attacks=attacks,
        gains=gains,
        segments=None if segments is None else scores_by_segment(evaluation, segments),
        comparison=None if baseline is None else compared(evaluation, baseline),
        outcomes=outcomes,
    )
