"""What `RobustClassifier` does when training on attacks fails, and how it keeps to rules."""

import warnings

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.tree import DecisionTreeClassifier

import blunt


def one_frozen_signal(seed, n_rows=300):
    """Column 0 is right 90% of the time. The others are always right, until the positives move."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    frozen = np.where(rng.random(n_rows) < 0.9, y, 1 - y)
    return np.column_stack([frozen, 0.05 * y[:, None] + 0.01 * rng.normal(size=(n_rows, 12))]), y


def test_columns_that_no_training_secures_are_held_constant():
    budget = blunt.Budget(1, frozen=[0], movers=[1])
    learner = LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1)
    model = blunt.RobustClassifier(learner, budget, rounds=1, transport=False)
    with pytest.warns(UserWarning, match="held constant"):
        model.fit(*one_frozen_signal(0))
    assert blunt.robust_score(model, *one_frozen_signal(1), budget, ceiling=False).certified > 0.85


class Stubborn(ClassifierMixin, BaseEstimator):
    """It reads a brittle column, whatever it is trained on."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 1] - 0.025

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


def test_it_warns_only_if_nothing_was_gained():
    X, y = one_frozen_signal(0, 100)
    budget = blunt.Budget(0.2, norm="linf")
    with pytest.warns(UserWarning, match="no more robust than plain training"):
        blunt.RobustClassifier(Stubborn(), budget, rounds=1).fit(X, y)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        blunt.RobustClassifier(DecisionTreeClassifier(max_depth=2), budget, rounds=3).fit(X, y)
    assert not [each for each in caught if "CertifiedBoosting" in str(each.message)]


TIED = blunt.Budget(
    3,
    norm="cost",
    price={"hour": 1, "day": 1},
    integer=["hour", "day"],
    rules=["hour <= day", "risk > 0 OR day > 1"],
    actions={"proxy": {"fee": 2, "set": {"risk": 0}}},
)


def counts(n_rows=60):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 2
    hour = rng.poisson(1 + 3 * y)
    X = pd.DataFrame({"hour": hour, "day": hour + rng.poisson(0.5, n_rows), "risk": 1.0 + y})
    return X, y


def require_rules_kept_and_action_taken(batches):
    rows = pd.concat(batches)
    assert (rows["hour"] <= rows["day"]).all()
    assert ((rows["risk"] > 0) | (rows["day"] > 1)).all()
    assert (rows["risk"] == 0).any()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("learner", "method"),
    [
        (DecisionTreeClassifier(max_depth=3), "fit"),
        (LogisticRegression(), "fit"),
        (SGDClassifier(random_state=0), "partial_fit"),
    ],
)
def test_no_training_row_breaks_a_rule(learner, method, monkeypatch):
    batches = []
    real_method = getattr(type(learner), method)

    def recording(self, X, *arguments, **options):
        batches.append(X)
        return real_method(self, X, *arguments, **options)

    monkeypatch.setattr(type(learner), method, recording)
    blunt.RobustClassifier(learner, TIED, rounds=2).fit(*counts())
    require_rules_kept_and_action_taken(batches)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_batch_breaks_a_rule():
    X, y = counts()
    model = LogisticRegression().fit(X, y)
    batches = blunt.robust_batches(model, X, y, TIED, epochs=3)
    require_rules_kept_and_action_taken([rows for rows, _ in batches])
