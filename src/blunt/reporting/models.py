"""The measured curve of the user's model or of a quick reference model, and the training table."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.exceptions import ConvergenceWarning

from blunt import _progress
from blunt._types import Floats
from blunt.adversaries.monge import Monge
from blunt.geometry.budget import Budget, resized
from blunt.geometry.table_ball import TableBall
from blunt.learning.compare import Comparison, compare
from blunt.learning.robust_score import robust_score
from blunt.learning.stages import Rows, fit
from blunt.learning.train import for_table, named_learner
from blunt.reporting.study import Study
from blunt.tables.restore import take_rows

_SCORED_ROWS, _TRAINING_ROWS, _COMPARED_ROWS, _QUERIES = 500, 8000, 2000, 300


@dataclass(frozen=True)
class Measured:
    is_reference: bool
    rows: int
    accuracy: Floats
    loss: Floats | None  # None for a model without probabilities
    exact: bool  # of the accuracy


def measure(study: Study, model: Any, X: Any, radii: Floats, rng: np.random.Generator) -> Measured:
    """A given model is scored on a sample. A reference model, on rows that it never saw."""
    if model is not None:
        scored = study.sample(_SCORED_ROWS, rng)
        X, y = take_rows(X, scored.rows), np.array(scored.data.classes)[scored.data.codes]
        return _curve(model, X, y, scored, scored.ball.as_budget(), radii, is_reference=False)
    scored = study.sample(min(2 * _SCORED_ROWS, len(study.rows) // 2), rng)
    unseen = ~np.isin(study.rows, scored.rows) & (study.data.weight > 0)
    for code in range(len(study.data.classes)):  # a tiny class has to serve both purposes
        if not unseen[members := (study.data.codes == code) & (study.data.weight > 0)].any():
            unseen |= members
    training = study.among(np.flatnonzero(unseen)).sample(_TRAINING_ROWS, rng)
    rows = _plain_rows(training)
    learner, weight = (
        for_table(named_learner("logistic", 0), rows, may_have_gaps=True),
        _weight(training),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "Skipping features without any observed values")
        model = fit(learner, Rows(rows, training.data.codes, weight))
        given = (_plain_rows(scored), scored.data.codes, scored, _plain_budget(scored))
        return _curve(model, *given, radii, is_reference=True)


def training_table(study: Study, radii: list[float], rng: np.random.Generator) -> Comparison:
    sample = study.sample(_COMPARED_ROWS, rng)
    rows, budget = _plain_rows(sample), _plain_budget(sample)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return compare(
            for_table(named_learner("logistic", 0), rows, may_have_gaps=True),
            rows,
            sample.data.codes,
            [resized(budget, radius) for radius in radii],
            adversary=Monge(tol=1e-3),
            scoring="accuracy",
            cv=3,
            sample_weight=_weight(sample),
        )


def _weight(study: Study) -> Floats:
    return study.data.shares(balanced=study.balanced) * len(study.rows)


def _curve(
    model: Any, X: Any, y: Any, scored: Study, budget: Budget, radii: Floats, *, is_reference: bool
) -> Measured:
    options: dict[str, Any] = {
        "sample_weight": _weight(scored),
        "ceiling": False,
        "queries": _QUERIES,
    }
    has_chances = hasattr(model, "predict_proba") or not hasattr(model, "classes_")
    accuracy, loss, exact = [], [], True
    for done, radius in enumerate(radii):
        with _progress.part(f"radius {radius:g}", done, len(radii)):
            found = robust_score(model, X, y, resized(budget, radius), **options)
            accuracy.append(found.score)
            exact &= found.exact
            if has_chances:
                by_loss = robust_score(
                    model, X, y, resized(budget, radius), scoring=_neg_log_loss, **options
                )
                loss.append(-by_loss.score)
    # An attack that worked at one radius works at every larger one.
    losses = np.maximum.accumulate(loss) if loss else None
    return Measured(is_reference, len(y), np.minimum.accumulate(accuracy), losses, exact)


def _neg_log_loss(model: Any, X: Any, y: Any, sample_weight: Floats) -> float:
    """scikit-learn's own refuses rows that lack one of the model's classes."""
    chances = model.predict_proba(X)[y[:, None] == np.asarray(model.classes_)]
    return float(np.average(np.log(np.maximum(chances, 1e-15)), weights=sample_weight))


def _plain_rows(study: Study) -> Any:
    """The rows as a learner can take them whatever came in. Free and ignored columns are zeros."""
    data = study.data
    if not (data.text.any() or data.holed.any()):
        return data.points
    return pl.DataFrame(
        pl.Series(f"c{k}", [f"code {code:g}" for code in cells] if data.text[k] else cells)
        for k, cells in enumerate(data.points.T)
    )


def _plain_budget(study: Study) -> Budget:
    """The budget for those rows, with columns by position and classes by code."""
    ball = study.ball
    budget = Budget(ball.radius, norm=ball.budget.norm, scale=ball.units)
    if not isinstance(ball, TableBall):
        return budget
    lists: dict[str, Any] = {
        name: np.flatnonzero(ball.lists[name])
        for name in ("increase_only", "decrease_only", "integer")
    }
    zeros = ball.lists["frozen"] | ball.lists["free"] | ball.lists["ignore"]
    return replace(
        budget,
        radius=ball.radius if isinstance(ball.budget.radius, float) else ball.share * ball.radius,
        frozen=np.flatnonzero(zeros),
        movers=np.flatnonzero(ball.movers),
        bounds=ball.bounds,
        **lists,
    )
