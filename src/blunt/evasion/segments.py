"""A model's score under attack in each segment of the rows."""

import warnings
from dataclasses import dataclass

import numpy as np

from blunt._types import Indices
from blunt.evasion.evaluation import Evaluation
from blunt.evasion.result import count_statuses
from blunt.evasion.spending import at_stake


@dataclass(frozen=True)
class SegmentScore:
    """A score that the segment's rows do not define, such as recall without positives, is NaN."""

    rows: int
    status: dict[str, int]  # how many rows have each
    clean_score: float
    score: float
    certified: float | None
    share_of_losses: float  # of the weight that the attack takes from the model in all segments


def scores_by_segment(found: Evaluation, segments: dict[str, Indices]) -> dict[str, SegmentScore]:
    """`segments` has the rows of each. Those that lose most come first."""
    weight = found.target.budget.data.weight
    losses = np.where(at_stake(found) & (found.status == "fooled"), weight, 0.0)
    all_losses = losses.sum() or 1.0
    scores_of = _label_scores if found.metric.labels_only else _other_scores
    scores = {}
    for name, rows in segments.items():
        clean_score, score, certified = scores_of(found, rows)
        scores[name] = SegmentScore(
            rows=len(rows),
            status=count_statuses(found.status[rows]),
            clean_score=clean_score,
            score=score,
            certified=certified,
            share_of_losses=float(losses[rows].sum() / all_losses),
        )
    return dict(sorted(scores.items(), key=lambda item: -item[1].share_of_losses))


def _label_scores(found: Evaluation, rows: Indices) -> tuple[float, float, float | None]:
    metric = found.metric.of_labels(found.target).on(rows)
    if metric.name == "recall_macro" and len(np.unique(metric.truth)) < metric.classes:
        # It also counts the absent classes that are predicted, which the tallies do not tell.
        clean_score, score, _ = _other_scores(found, rows)
        return clean_score, score, None
    status = found.status[rows]
    clean_score = metric.of(status != "missed")
    score = metric.of((status == "safe") | (status == "open"))
    certified = None if found.result.certified is None else metric.of(status == "safe")
    return clean_score, score, certified


def _other_scores(found: Evaluation, rows: Indices) -> tuple[float, float, float | None]:
    target = found.target
    with warnings.catch_warnings(action="ignore"):
        try:
            clean_score = found.metric.on_rows(target, rows, target.budget.points[rows])
            score = found.metric.on_rows(target, rows, found.bracket.points[rows])
        except (ValueError, ZeroDivisionError):  # the score needs a class that the segment lacks
            return np.nan, np.nan, None
    # Average precision can be exact as a whole, although the order within a segment can change.
    is_exact = found.result.exact and found.metric.name != "average_precision"
    return clean_score, score, score if is_exact else None
