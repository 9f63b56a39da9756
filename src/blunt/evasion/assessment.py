"""A score under attack, with whatever else was asked about it."""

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
    """What was not asked for is None."""

    result: RobustScore
    fooled: Indices  # the rows that are right until they are attacked
    attacks: Floats  # where those go
    gains: ColumnGains | None
    segments: dict[str, SegmentScore] | None
    comparison: ModelComparison | None
    outcomes: dict[str, Any] | None  # columns with a value for each row


def assess(
    found: Evaluation,
    *,
    simplest: bool,
    by_column: bool,
    by_row: bool,
    segments: dict[str, Indices] | None,
    baseline: Evaluation | None,
) -> Assessment:
    """If `simplest`, each change that an attack can do without is undone."""
    # The gains come first, since solving again can still void the proofs behind the rest.
    gains = gains_of(found) if by_column else None
    fooled, attacks = fooling_rows(found, simplest)
    outcomes = None
    if by_row:
        points = found.bracket.points.copy()
        points[fooled] = attacks
        outcomes = row_outcomes(found, points, found.status)
        if baseline is not None:
            outcomes["baseline_status"] = baseline.status
    return Assessment(
        result=found.result,
        fooled=fooled,
        attacks=attacks,
        gains=gains,
        segments=None if segments is None else scores_by_segment(found, segments),
        comparison=None if baseline is None else compared(found, baseline),
        outcomes=outcomes,
    )
