"""What became of each row: a few columns to put beside the user's own."""

from typing import Any

import numpy as np

from blunt._types import Floats, Indices
from blunt.evasion.changes import changes_in_words
from blunt.evasion.evaluation import Evaluation
from blunt.evasion.target import moved_rows
from blunt.evasion.wrapped import Wrapped

_CHANGES_LISTED = 100  # an image's would not fit into a spreadsheet's cell


def row_outcomes(found: Evaluation, points: Floats, status: Any) -> dict[str, Any]:
    """For an attack on every row: its status, its spend, the model's scores and its changes."""
    budget = found.target.budget
    moved = moved_rows(budget.points, points)
    spent = np.zeros(len(points))
    spent[moved] = budget.geometry.lengths(moved, points[moved])
    before = _model_scores(found, np.arange(len(points)), budget.points)
    after = before.copy()
    if len(moved):
        after[moved] = _model_scores(found, moved, points[moved])
    changes = np.full(len(points), None, dtype=object)
    changes[moved] = changes_in_words(
        budget, moved, points[moved], most=_CHANGES_LISTED, in_full=True
    )
    return {
        "status": status,
        "spent": spent,
        "score_before": before,
        "score_after": after,
        "changes": changes,
    }


def _model_scores(found: Evaluation, rows: Indices, points: Floats) -> Floats:
    """The probability of the positive class, or with more classes that of the row's own.

    A model without probabilities gives its margin instead, and one with only labels 0 or 1.
    """
    target = found.target
    model = target.model
    if target.classes == 2:
        positive = 1 if found.metric.positive is None else found.metric.positive
        if not hasattr(model, "predict_proba") and not hasattr(model, "decision_function"):
            return np.where(target.predictions(rows, points) == positive, 1.0, 0.0)
        score = Wrapped(model, positive=positive).positive_score
        return np.concatenate([score(X) for X in target.inputs(rows, points)])
    if hasattr(model, "predict_proba"):
        scores = np.concatenate([model.predict_proba(X) for X in target.inputs(rows, points)])
    else:
        scores = target.scores(rows, points)
    return np.asarray(scores[np.arange(len(rows)), target.truth[rows]], dtype=np.float64)
