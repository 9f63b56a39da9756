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
    """The scores of one segment. A score is NaN if it is undefined, as recall without positives."""

    rows: int
    status: dict[str, int]  # the number of rows with each status
    clean_score: float
    score: float
    certified: float | None
    share_of_losses: float  # the segment's part of all the weight that the attack takes


def scores_by_segment(
    evaluation: Evaluation, segments: dict[str, Indices]
) -> dict[str, SegmentScore]:
    """The scores of each segment, given its rows. The segments that lose most come first."""
    weight = evaluation.target.budget.data.weight
    losses = np.where(at_stake(evaluation) & (evaluation.status == "fooled"), weight, 0.0)
    all_losses = losses.sum() or 1.0
    scores_of = _label_scores if evaluation.metric.labels_only else _other_scores
    scores = {}
    for name, rows in segments.items():
        clean_score, score, certified = scores_of(evaluation, rows)
        scores[name] = SegmentScore(
            rows=len(rows),
            status=count_statuses(evaluation.status[rows]),
            clean_score=clean_score,
            score=score,
            certified=certified,
            share_of_losses=float(losses[rows].sum() / all_losses),
        )
    return dict(sorted(scores.items(), key=lambda item: -item[1].share_of_losses))


def _label_scores(evaluation: Evaluation, rows: Indices) -> tuple[float, float, float | None]:
    """The clean score, the score under attack and the proved score, for a score of labels."""
    metric = evaluation.metric.of_labels(evaluation.target).on(rows)
    if metric.name == "recall_macro" and len(np.unique(metric.truth)) < metric.classes:
        # This score also counts absent classes that are predicted, which the tallies do not show.
        clean_score, score, _ = _other_scores(evaluation, rows)
        return clean_score, score, None
    status = evaluation.status[rows]
    clean_score = metric.of(status != "missed")
    score = metric.of((status == "safe") | (status == "open"))
    certified = None if evaluation.result.certified is None else metric.of(status == "safe")
    return clean_score, score, certified


def _other_scores(evaluation: Evaluation, rows: Indices) -> tuple[float, float, float | None]:
    """The clean score, the score under attack and the proved score, from the scorer itself."""
    target = evaluation.target
    with warnings.catch_warnings(action="ignore"):
        try:
            clean_score = evaluation.metric.on_rows(target, rows, target.budget.points[rows])
            score = evaluation.metric.on_rows(target, rows, evaluation.bracket.points[rows])
        except (ValueError, ZeroDivisionError):  # the score needs a class that the segment lacks
            return np.nan, np.nan, None
    # Average precision can be exact as a whole, although the order within a segment can change.
    is_exact = evaluation.result.exact and evaluation.metric.name != "average_precision"
    return clean_score, score, score if is_exact else None
