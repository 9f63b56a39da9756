"""The measured curve of the user's model or of a quick reference model, and the training table."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.exceptions import ConvergenceWarning

from blunt._runtime import progress
from blunt._types import Floats
from blunt.adversaries.monge import Monge
from blunt.budgets.budget import Budget, resized
from blunt.data.restore import take_rows
from blunt.errors import InputWarning
from blunt.evasion.result import RobustScore
from blunt.evasion.score import robust_score
from blunt.reporting.study import Study
from blunt.training.compare import Comparison, compare
from blunt.training.learners import for_table, named_learner
from blunt.training.two_stage import Rows, fit

# Sample sizes that keep the page within the time of benchmarks/report.py.
_SCORED_ROWS, _TRAINING_ROWS, _COMPARED_ROWS, _QUERIES = 500, 8000, 2000, 300


@dataclass(frozen=True)
class Measured:
    is_reference: bool
    rows: int  # how many were attacked
    accuracy: Floats
    loss: Floats | None  # None for a model without probabilities
    exact: bool  # of the accuracy
    clean: float  # the accuracy with no attack
    clean_rows: int


def measure(study: Study, model: Any, X: Any, radii: Floats, rng: np.random.Generator) -> Measured:
    """A given model is attacked on a sample. A reference model, on rows that it never saw."""
    labels = np.array(study.data.classes)
    if model is not None:
        scored = study if len(study.rows) <= _SCORED_ROWS else study.sample(_SCORED_ROWS, rng)
        some, y = take_rows(X, scored.rows), labels[study.data.codes[scored.rows]]
        found = _curve(model, some, y, scored, scored.budget.to_budget(), radii, is_reference=False)
        at_rest = Budget(0, ignore=study.budget.given.ignore)
        clean = _score(model, X, labels[study.data.codes], at_rest, study).score
        return replace(found, clean=clean, clean_rows=len(study.rows))
    scored = study.sample(min(2 * _SCORED_ROWS, len(study.rows) // 2), rng)
    unseen = ~np.isin(study.rows, scored.rows) & (study.data.weight > 0)
    for code in range(len(study.data.classes)):  # a tiny class has to serve both purposes
        if not unseen[members := (study.data.codes == code) & (study.data.weight > 0)].any():
            unseen |= members
    training = study.among(np.flatnonzero(unseen)).sample(_TRAINING_ROWS, rng)
    rows = _plain_rows(training)
    learner, weight = (
        for_table(named_learner("logistic", 0), rows, may_have_missing=True),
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
        warnings.simplefilter("ignore", InputWarning)
        return compare(
            for_table(named_learner("logistic", 0), rows, may_have_missing=True),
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
    has_probabilities = hasattr(model, "predict_proba") or not hasattr(model, "classes_")
    by_label, loss = [], []
    for done, radius in enumerate(radii):
        with progress.part(f"radius {radius:g}", done, len(radii)):
            by_label.append(_score(model, X, y, resized(budget, radius), scored))
            if has_probabilities:
                loss.append(
                    -_score(model, X, y, resized(budget, radius), scored, "neg_log_loss").score
                )
    # An attack that worked at one radius works at every larger one.
    accuracy = np.minimum.accumulate([found.score for found in by_label])
    losses = np.maximum.accumulate(loss) if loss else None
    exact, clean = all(found.exact for found in by_label), by_label[0].clean_score
    return Measured(is_reference, len(y), accuracy, losses, exact, clean, len(y))


def _score(
    model: Any, X: Any, y: Any, budget: Budget, study: Study, scoring: str = "accuracy"
) -> RobustScore:
    options: dict[str, Any] = {
        "sample_weight": _weight(study),
        "ceiling": False,
        "queries": _QUERIES,
    }
    with warnings.catch_warnings(action="ignore", category=InputWarning):  # the page has them
        return robust_score(model, X, y, budget, scoring=scoring, **options)


def _plain_rows(study: Study) -> Any:
    """The rows as a learner can take them whatever came in. Free and ignored columns are zeros."""
    data = study.data
    if not (data.text.any() or data.has_missing.any()):
        return data.points
    return pl.DataFrame(
        pl.Series(f"c{k}", [f"code {code:g}" for code in cells] if data.text[k] else cells)
        for k, cells in enumerate(data.points.T)
    )


def _plain_budget(study: Study) -> Budget:
    """The budget for those rows, with columns by position and classes by code."""
    budget = study.budget.with_frozen(
        np.flatnonzero(study.budget.free | study.budget.ignore | study.data.implied)
    )
    data = budget.data
    levels = {k: [f"code {code}" for code in range(len(v))] for k, v in data.levels.items()}
    classes = list(range(len(data.classes)))
    return budget.on(
        replace(data, names=None, structure=None, levels=levels, classes=classes)
    ).restated()
