"""Fits a named learner in two stages, and picks its radius if none is given."""

from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from blunt._runtime import execution
from blunt.budgets.budget import Budget, resized
from blunt.budgets.fitting import fit_budget
from blunt.training.compare import compare
from blunt.training.two_stage import ATTACK_SHARE, adversarial_rows, fit

LEARNERS = ("logistic", "forest", "boosting", "lightgbm", "mlp")
_RADIUS_SHARES = (0, 0.025, 0.05, 0.1, 0.2, 0.3)  # of the distance between the class means
_CHOOSING_SHARE = 0.6  # the share of a time limit that is spent on choosing the radius


@dataclass(frozen=True)
class Trained:
    """A fitted model and its budget, with the scores of the radii if several were tried."""

    model: Any
    budget: Budget
    scoring: str | None = None
    tried: dict[float, float] | None = None  # each radius's score on clean, held-out rows


def named_learner(name: str, random_state: int) -> Any:
    """An unfitted estimator for one of the names in `LEARNERS`."""
    if name == "logistic":
        return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    if name == "forest":
        return RandomForestClassifier(random_state=random_state)
    if name == "boosting":
        return HistGradientBoostingClassifier(random_state=random_state)
    if name == "mlp":
        network = MLPClassifier(max_iter=500, tol=1e-3, random_state=random_state)
        return make_pipeline(StandardScaler(), network)
    if name != "lightgbm":
        raise ValueError(f"the learner must be one of {list(LEARNERS)}; got {name!r}")
    try:
        from lightgbm import LGBMClassifier
    except ImportError:
        raise ValueError("that learner needs a package: pip install lightgbm") from None
    return LGBMClassifier(random_state=random_state, verbose=-1)


def for_table(learner: Any, X: Any) -> Any:
    """The learner, after any steps that a Polars frame with text or missing cells needs."""
    if isinstance(X, np.ndarray):
        return learner
    text = [k for k, dtype in enumerate(X.dtypes) if not dtype.is_numeric()]
    if not (text or any(column.has_nulls() or column.is_nan().any() for column in X)):
        return learner
    numbers = [k for k in range(X.width) if k not in text]
    # Frames mark missing text in different ways. No mark is listed as a category, so each of them
    # is encoded as zeros.
    levels = {k: sorted(X.to_series(k).drop_nulls().unique()) for k in text}
    text = [k for k in text if levels[k]]
    encoder = OneHotEncoder(
        categories=[levels[k] for k in text],
        handle_unknown="ignore",
        max_categories=100,
        sparse_output=False,
    )
    imputer = SimpleImputer(strategy="median", add_indicator=True)
    return make_pipeline(make_column_transformer((imputer, numbers), (encoder, text)), learner)


def usual_budgets(X: Any, y: Any, sample_weight: Any, like: Budget) -> list[Budget]:
    """Budgets from 0 to nearly a third of the mean distance between the class means."""
    fitted = fit_budget(like, X, y, sample_weight)
    data = fitted.data
    is_member = data.codes == np.arange(len(data.classes))[:, None]
    weights = np.where(is_member, data.shares(balanced=True), 0.0)  # (classes, rows)
    sums = weights @ np.nan_to_num(data.points)
    known_weights = weights @ np.isfinite(data.points)
    means = sums / np.where(known_weights > 0, known_weights, np.nan)
    mean_distance = fmean(fitted.geometry.usual_length(a - b) for a, b in combinations(means, 2))
    rounded = [float(f"{share * mean_distance:.2g}") for share in _RADIUS_SHARES]  # to two digits
    radii = sorted({fitted.nearest_radius(radius) for radius in rounded})
    return [resized(like, radius) for radius in radii]


def train(
    learner: Any, X: Any, y: Any, sample_weight: Any, budgets: list[Budget], **options: Any
) -> Trained:
    """Fit at the budget that scores best on clean, held-out rows. `options` are `compare`'s."""
    chosen = Trained(model=None, budget=budgets[0])
    if len(budgets) > 1:
        with execution.current().hurried(_CHOOSING_SHARE).applied():
            table = compare(learner, X, y, budgets, sample_weight=sample_weight, **options)
        scores = table.mean["a/c"]
        tried = dict(zip(table.radii.tolist(), scores.tolist(), strict=True))
        best = budgets[int(np.argmax(scores))]
        chosen = Trained(model=None, budget=best, scoring=table.scoring, tried=tried)
    adversary = options["adversary"]
    with execution.current().hurried(ATTACK_SHARE).applied():
        rows, _ = adversarial_rows(
            X, y, sample_weight, chosen.budget, adversary, keep_clean=options["keep_clean"]
        )
    return replace(chosen, model=fit(clone(learner), rows))
