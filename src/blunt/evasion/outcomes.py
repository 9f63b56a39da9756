"""What became of each row: a few columns to put beside the user's own."""

from typing import Any

import numpy as np

from blunt._types import Floats, Indices
from blunt.evasion.changes import changes_in_words
from blunt.evasion.evaluation import Evaluation
from blunt.evasion.target import moved_rows
from blunt.evasion.wrapped import Wrapped

_CHANGES_LISTED = 100  # all the changes to an image would not fit into a spreadsheet's cell


def row_outcomes(evaluation: Evaluation, points: Floats, status: Any) -> dict[str, Any]:
    """Columns that give each row's status, its spend, the model's two scores and its changes.

    `points` has an attack for every row.
    """
    budget = evaluation.target.budget
    moved = moved_rows(budget.points, points)
    spent = np.zeros(len(points))
    spent[moved] = budget.geometry.lengths(moved, points[moved])
    before = _model_scores(evaluation, np.arange(len(points)), budget.points)
    after = before.copy()
    if len(moved):
        after[moved] = _model_scores(evaluation, moved, points[moved])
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


def _model_scores(evaluation: Evaluation, rows: Indices, points: Floats) -> Floats:
    """The probability of the positive class, or with more classes that of the row's own.

    A model without probabilities gives its raw score instead. One that has only labels gives 0 or
    1.
    """
    target = evaluation.target
    model = target.model
    if target.n_classes == 2:
        positive = 1 if evaluation.metric.positive is None else evaluation.metric.positive
        if not hasattr(model, "predict_proba") and not hasattr(model, "decision_function"):
            return np.where(target.predictions(rows, points) == positive, 1.0, 0.0)
        score = Wrapped(model, positive=positive).positive_score
        return np.concatenate([score(X) for X in target.inputs(rows, points)])
    if hasattr(model, "predict_proba"):
        scores = np.concatenate([model.predict_proba(X) for X in target.inputs(rows, points)])
    else:
        scores = target.scores(rows, points)
    return np.asarray(scores[np.arange(len(rows)), target.truth[rows]], dtype=np.float64)
