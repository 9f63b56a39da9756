"""Wide sparse rows and large categories, against the dense path and against plain sums."""

import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import blunt
from blunt.evasion import sparse
from blunt.evasion.descriptions.trees import TreeModel
from blunt.evasion.solvers import flips

BINARY = {"bounds": (0, 1), "integer": True}
FLIPS = blunt.Budget(2, norm="l0", **BINARY)


def words(rows=120, columns=60, classes=2):
    rng = np.random.default_rng(0)
    row = np.repeat(np.arange(rows), 8)
    # Half of the stored cells are in a few common columns, for the trees to split on.
    column = np.where(np.arange(len(row)) % 2, 12, columns) * rng.random(len(row))
    X = scipy.sparse.csr_matrix((np.ones(len(row)), (row, column.astype(int))), (rows, columns))
    X = X.sign()
    return X, (X @ rng.normal(size=(columns, classes))).argmax(axis=1)


def both_ways(monkeypatch, verb, *arguments, **options):
    dense = verb(*arguments, ceiling=False, **options)
    monkeypatch.setattr(sparse, "_MANY_COLUMNS", 0)
    in_slots = verb(*arguments, **options)
    assert any("stay sparse" in note for note in in_slots.notes)
    return dense, in_slots


def lightgbm():
    return LGBMClassifier(n_estimators=6, min_child_samples=5, n_jobs=1, verbose=-1)


ADD_ONLY = blunt.Budget(0.3, norm="cost", fee=0.1, increase_only=range(5, 60), frozen=range(5))
CASES = {
    "linear": (LogisticRegression(), FLIPS, {}),
    "three classes": (LogisticRegression(), blunt.Budget(1, norm="l0", **BINARY), {}),
    "log loss": (LogisticRegression(), FLIPS, {"scoring": "neg_log_loss"}),
    "scaled": (
        make_pipeline(MaxAbsScaler(), LogisticRegression()),
        blunt.Budget(1, norm="l0", bounds=(-0.5, 1.5), ignore=[3], movers=[1]),
        {"scoring": "recall", "max_fpr": 0.1, "sample_weight": np.arange(120) % 3},
    ),
    "add only": (
        LogisticRegression(),
        replace(ADD_ONLY, **BINARY),
        {"scoring": "neg_brier_score"},
    ),
    "unbounded": (LogisticRegression(), blunt.Budget(1, norm="l0"), {}),
    "lightgbm": (lightgbm(), blunt.Budget(1, norm="l0", frozen=[0, 1], **BINARY), {}),
    "xgboost": (XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1), FLIPS, {}),
    "forest": (
        RandomForestClassifier(3, max_depth=3, random_state=0),
        blunt.Budget(0.6, norm="l1", free=[2], scale="range"),
        {"scoring": "roc_auc"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_sparse_rows_score_as_dense_ones_do(monkeypatch, name):
    learner, budget, options = CASES[name]
    X, y = words(classes=3 if name == "three classes" else 2)
    model = learner.fit(X, y)
    dense, found = both_ways(monkeypatch, blunt.robust_score, model, X, y, budget, **options)
    assert found.exact
    assert found.score == pytest.approx(dense.score)
    assert found.score < found.clean_score == dense.clean_score
    assert (found.status == dense.status).all()
    assert found.budget == dense.budget
    assert type(found.X) is type(X)
    if budget.norm == "l0":
        assert ((found.X != X).sum(axis=1) <= budget.radius).all()


@pytest.mark.parametrize("learner", [LogisticRegression(), lightgbm()])
def test_sparse_rows_cost_what_dense_ones_do(monkeypatch, learner):
    X, y = words()
    model = learner.fit(X, y)
    X = X.astype(np.float32)
    dense, found = both_ways(monkeypatch, blunt.evasion_cost, model, X, y, FLIPS)
    assert (found.upper == dense.upper).all()
    assert (found.lower == dense.lower).all()
    assert found.X.dtype == np.float32


@pytest.mark.parametrize(
    ("classes", "scoring"), [(2, "accuracy"), (2, "neg_log_loss"), (3, "accuracy")]
)
@pytest.mark.parametrize("adds_only", [False, True])
def test_the_search_of_flips_misses_no_set(monkeypatch, classes, scoring, adds_only):
    monkeypatch.setattr(flips, "_MANY_AXES", 1)
    monkeypatch.setattr(TreeModel, "_by_bounds", None)
    X, y = words(rows=300, classes=classes)
    X = X[:, :9].toarray()
    model = lightgbm().fit(X, y)
    rising = range(9) if adds_only else ()
    budget = blunt.Budget(0.3, norm="cost", fee=0.1, increase_only=rising, **BINARY)
    cost = blunt.evasion_cost(model, X, y, budget)
    found = blunt.robust_score(model, X, y, budget, scoring=scoring, ceiling=False)

    corners = np.array(list(product((0.0, 1.0), repeat=9)))
    changes = np.abs(X[:, None] - corners).sum(axis=2)
    changes[adds_only & (X[:, None] > corners).any(axis=2)] = np.inf
    changes[changes > 3] = np.inf
    fewest = np.where(model.predict(corners) != y[:, None], changes, np.inf).min(axis=1)
    assert cost.upper == pytest.approx(0.1 * fewest)
    assert not cost.unsettled
    chances = np.where(np.isfinite(changes), model.predict_proba(corners).T[y], 1).min(axis=1)
    expected = np.isinf(fewest).mean() if scoring == "accuracy" else np.log(chances).mean()
    assert found.exact
    assert found.score == pytest.approx(expected)


def test_rows_too_wide_to_hold_densely_get_the_best_flips():
    X, y = words(rows=21_000, columns=50_000)
    model = make_pipeline(MaxAbsScaler(), LogisticRegression(C=100)).fit(X, y)
    found = blunt.robust_score(model, X, y, FLIPS, scoring="neg_log_loss")
    assert found.exact
    assert found.ceiling is None
    lowered = model.decision_function(X) - model.decision_function(found.X)
    for row in range(20):
        sign = 1 if y[row] else -1
        gains = sign * model[-1].coef_[0] * (2 * X[row].toarray()[0] - 1)
        assert sign * lowered[row] == pytest.approx(np.sort(gains)[-2:].sum())

    with pytest.raises(ValueError, match="cannot stay sparse: a linear model needs l0"):
        blunt.robust_score(model, X, y, blunt.Budget(1.0))


def test_every_sparse_row_is_checked_against_the_budget(monkeypatch):
    monkeypatch.setattr(sparse, "_MANY_COLUMNS", 0)
    X, y = words()
    model = LogisticRegression().fit(X, y)
    X = X.tolil()
    for value, fault in ((0.5, "row 50 holds 0.5"), (2, "row 50 has 2 in column 7")):
        X[50, 7] = value
        with pytest.raises(ValueError, match=fault):
            blunt.robust_score(model, X, y, FLIPS)


def test_a_model_that_is_not_read_has_every_column_searched(monkeypatch):
    X, y = words()
    model = BernoulliNB().fit(X, y)
    dense = blunt.robust_score(model, X, y, FLIPS, queries=20, ceiling=False)
    monkeypatch.setattr(sparse, "_MANY_COLUMNS", 0)
    found = blunt.robust_score(model, X, y, FLIPS, queries=20, ceiling=False)
    assert (found.X != dense.X).nnz == 0


def test_a_free_category_takes_no_memory_for_each_pair_of_values():
    values = 3000
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": [f"s{k}" for k in range(values)], "amount": rng.normal(size=values)})
    y = (X["amount"] + rng.normal(size=values) > 0).astype(int)
    columns = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(X, y)
    budget = blunt.Budget(0, free=["shop"])
    blunt.evasion_cost(model, X[:20], y[:20], replace(budget, radius=1.0))  # compiles
    tracemalloc.start()
    try:
        found = blunt.robust_score(model, X, y, budget, ceiling=False)
        cost = blunt.evasion_cost(model, X, y, replace(budget, radius=1.0))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * values**2
    *of_shops, of_amount = model[-1].coef_[0]
    worst = np.where(y == 1, min(of_shops), max(of_shops))
    scores = worst + of_amount * X["amount"] + model[-1].intercept_
    assert found.exact
    assert found.score == np.mean((scores > 0) == y)
    distances = np.maximum(np.where(y == 1, scores, -scores) / abs(of_amount), 0)
    assert cost.upper == pytest.approx(np.where(distances <= 1, distances, np.inf), rel=0.01)


@pytest.mark.filterwarnings("error")
def test_a_relative_radius_moves_a_column_that_few_rows_fill(monkeypatch):
    monkeypatch.setattr(sparse, "_MANY_COLUMNS", 0)
    cells = np.zeros((40, 20))
    cells[:, 0] = 1
    cells[[0, 1], 0] = 9
    cells[[2, 3], 1] = 4
    X = scipy.sparse.csr_matrix(cells)
    y = np.arange(40) < 4
    model = DecisionTreeClassifier().fit(X, y)
    budget = blunt.Budget(0.6, norm="linf", relative=range(20))
    result = blunt.robust_score(model, X, y, budget, ceiling=False)
    assert (model.predict(0.4 * X) == y).mean() == result.certified == 0.9
