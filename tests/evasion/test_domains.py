"""A model need be defined only where the budget reaches."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import blunt

RADIUS = 0.2


def counts(columns):
    """Rows with many zeros, and an attacker who can only add."""
    X = np.maximum(np.random.default_rng(0).normal(1, 1, (150, columns)), 0)
    budget = blunt.Budget(RADIUS, norm="linf", increase_only=list(range(columns)))
    return X, (X[:, 0] + X[:, 1] > 2).astype(int), budget


def after_root(*steps):
    return make_pipeline(FunctionTransformer(np.sqrt), *steps)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "learner", [LogisticRegression(), SGDClassifier(loss="modified_huber", random_state=0)]
)
def test_the_search_finds_the_worst_corner_behind_a_root(learner):
    X, y, budget = counts(3)
    model = after_root(learner).fit(X, y)
    harmful = np.outer(1 - 2 * y, learner.coef_[0]) > 0
    truth = model.score(X + RADIUS * harmful, y)
    assert truth < model.score(X, y)
    assert blunt.robust_score(model, X, y, budget, method="search").score == pytest.approx(truth)


def test_a_model_that_refuses_all_beyond_the_budget_is_scored():
    X, y, budget = counts(3)

    def strictly(rows):
        moves = rows[:, None] - X
        if not ((moves >= 0) & (moves <= RADIUS + 1e-9)).all(axis=2).any(axis=1).all():
            raise KeyError("unknown row")
        return rows

    model = make_pipeline(FunctionTransformer(strictly), KNeighborsClassifier()).fit(X, y)
    result = blunt.robust_score(model, X, y, budget)
    assert result.score == pytest.approx(model.score(result.X, y))
    assert result.score < model.score(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_network_behind_a_root_is_trained():
    X, y, budget = counts(30)
    network = MLPClassifier((8,), max_iter=30, learning_rate_init=0.03, random_state=0)
    learner = after_root(StandardScaler(), network)
    model = blunt.RobustClassifier(learner, budget=budget, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.95
