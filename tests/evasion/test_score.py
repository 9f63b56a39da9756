import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import torch
from lightgbm import LGBMClassifier
from problems import NORMS, blobs, digits
from scipy.optimize import linprog, minimize
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import blunt

ORDER = {"l1": 1, "l2": 2, "linf": np.inf}
TREES = [
    DecisionTreeClassifier(random_state=0),
    RandomForestClassifier(6, random_state=0),  # an even number, so that votes tie
    GradientBoostingClassifier(n_estimators=10, random_state=0),
    HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=3),
    LGBMClassifier(n_estimators=10, min_child_samples=3, verbose=-1, n_jobs=1),
    XGBClassifier(n_estimators=10, n_jobs=1),
    make_pipeline(StandardScaler(), RandomForestClassifier(5, random_state=0)),
]


def on_a_grid(seed, sizes):
    """Quarters, so that every split is at an eighth, and steps of 0.05 reach every cell."""
    X, y = blobs(seed, sizes, apart=2.5)
    return np.round(X * 4) / 4, y


def every_move(model, X, y, offsets):
    """Whether each row is right under every listed move, and its least probability."""
    moves = np.array(list(itertools.product(*offsets)))
    tried = (X[:, None] + moves).reshape(-1, X.shape[1])
    right = model.predict(tried).reshape(len(y), -1) == y[:, None]
    probabilities = model.predict_proba(tried).reshape(len(y), len(moves), -1)[
        np.arange(len(y)), :, y
    ]
    return right.all(axis=1), probabilities.min(axis=1)


def assert_within(result, X, budget):
    moves = np.nan_to_num(np.asarray(result.X) - X).reshape(len(X), -1)
    assert np.linalg.norm(moves, ORDER[budget.norm], axis=1).max() <= budget.radius * (1 + 1e-9)


STEPS = np.linspace(-0.3, 0.3, 13)


@pytest.mark.parametrize("sizes", [[60, 80], [40, 50, 45]], ids=["two", "three"])
@pytest.mark.parametrize("learner", TREES, ids=lambda learner: type(learner).__name__)
def test_trees_equal_brute_force(learner, sizes):
    X, y = on_a_grid(1, sizes)
    model, budget = clone(learner).fit(X, y), blunt.Budget(0.3, norm="linf")
    X, y = X[:40], y[:40]
    right, probabilities = every_move(model, X, y, [STEPS] * 3)
    result = blunt.robust_score(model, X, y, budget, queries=50)
    assert (result.method, result.exact, result.unsettled) == ("trees", True, 0)
    np.testing.assert_array_equal(model.predict(result.X) == y, right)
    assert result.score == right.mean() < result.clean_score
    assert_within(result, X, budget)
    by_loss = blunt.robust_score(model, X, y, budget, scoring="neg_log_loss", ceiling=False)
    assert by_loss.exact == (len(sizes) == 2)
    if by_loss.exact:
        found = model.predict_proba(by_loss.X)[np.arange(len(y)), y]
        np.testing.assert_allclose(found, probabilities, atol=1e-6)


@pytest.mark.parametrize(
    "learner", [TREES[k] for k in (1, 3, 4, 5)], ids=lambda x: type(x).__name__
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_trees_under_the_options_of_a_table(learner):
    X, y = blobs(2, [90, 110], columns=4, apart=2.5)
    X = np.round(X * 2)
    X[np.random.default_rng(0).random(len(y)) < 0.2, 1] = np.nan
    model = clone(learner).fit(pd.DataFrame(X), y)
    X, y = X[:60], y[:60]
    budget = blunt.Budget(
        {0: 1.9, 1: 2}, norm="linf", integer=True, increase_only=[0], free=[2], movers=[1]
    )
    result = blunt.robust_score(model, pd.DataFrame(X), y, budget, queries=50)
    right, _ = every_move(model, X, y, [[0, 1], range(-2, 3), np.arange(-20, 20, 0.25), [0]])
    assert result.exact
    expected = np.where(y == 1, right, model.predict(X) == y)
    np.testing.assert_array_equal(model.predict(result.X) == y, expected)
    moves = result.X.to_numpy() - X
    assert set(moves[:, 0]) <= {0, 1}
    assert not np.nan_to_num(moves[y == 0]).any()
    np.testing.assert_array_equal(np.isnan(moves), np.isnan(X))


@pytest.mark.parametrize("learner", [TREES[0], TREES[4], TREES[5]], ids=lambda x: type(x).__name__)
def test_a_row_that_just_reaches_a_split(learner):
    X, y = np.repeat([[0.1], [0.7]], 20, axis=0), np.repeat([0, 1], 20)
    model = clone(learner).fit(X, y)
    low, high = 0.1, 0.7
    while (middle := (low + high) / 2) not in (low, high):
        low, high = (low, middle) if model.predict([[middle]])[0] else (middle, high)
    for top, score in ((low, 1), (high, 0)):
        budget = blunt.Budget(1, norm="linf", bounds=(0, top))
        result = blunt.robust_score(model, X[:1], y[:1], budget)
        assert (result.score, result.exact) == (score, True)


@pytest.mark.parametrize("scoring", ["accuracy", "neg_brier_score", "roc_auc"])
def test_rows_that_a_limit_leaves_open_widen_the_bracket(scoring):
    X, y = blobs(3, [300, 300], columns=16, apart=2)
    model, budget = (
        RandomForestClassifier(50, random_state=0).fit(X, y),
        blunt.Budget(0.3, norm="linf"),
    )
    true = blunt.robust_score(model, X[:150], y[:150], budget, scoring=scoring)
    result = blunt.robust_score(model, X[:150], y[:150], budget, scoring=scoring, queries=1)
    assert true.exact
    assert result.unsettled > 0
    assert not result.exact
    assert result.certified < true.score <= result.score
    assert f"{result.unsettled} rows were not settled" in str(result)


def least_along(w, x, norm, radius, low, high):
    """The least w·move in the ball and the bounds, by a general solver."""
    ends = np.column_stack([np.maximum(low - x, -radius), np.minimum(high - x, radius)])
    if norm == "l2":
        ball = {"type": "ineq", "fun": lambda move: radius**2 - move @ move}
        return minimize(lambda move: w @ move, 0 * x, bounds=ends, constraints=ball, tol=1e-12).fun
    parts = [(0, end) for end in np.concatenate([ends[:, 1], -ends[:, 0]])]
    total = radius if norm == "l1" else 1e9
    return linprog(np.append(w, -w), [np.ones(len(parts))], [total], bounds=parts).fun


@pytest.mark.parametrize("norm", NORMS)
def test_a_linear_pipeline_equals_a_general_solver(norm):
    X, y = blobs(4, [15, 20], columns=4, apart=3)
    X = np.clip(X * [1, 2, 1, 1], -1.5, 1.5)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    budget = blunt.Budget(0.8, norm=norm, bounds=(-1.5, 1.5), frozen=[3])
    result = blunt.robust_score(model, X, y, budget, scoring="neg_log_loss")
    w, sign = (model[1].coef_[0] / model[0].scale_)[:3], 2 * y - 1
    drops = [least_along(s * w, x[:3], norm, 0.8, -1.5, 1.5) for s, x in zip(sign, X, strict=True)]
    expected = -np.logaddexp(0, -(sign * model.decision_function(X) + drops)).mean()
    assert (result.method, result.exact) == ("linear", True)
    assert result.score == pytest.approx(expected, abs=1e-6)
    assert result.score <= result.ceiling
    assert_within(result, X, budget)


def test_three_classes_of_a_linear_model():
    X, y = blobs(5, [30, 40, 50], apart=4)
    model = LogisticRegression().fit(X, y)
    scores, w = model.decision_function(X), model.coef_
    leads = scores[np.arange(len(y)), y, None] - scores
    safe = (leads >= 0.5 * np.linalg.norm(w[y][:, None] - w, axis=2)).all(axis=1)
    result = blunt.robust_score(model, scipy.sparse.csr_array(X), y, blunt.Budget(0.5))
    assert (result.score, result.exact) == (safe.mean(), True)
    assert scipy.sparse.issparse(result.X)


def messy(frame_type):
    X, y = blobs(6, [60, 60], apart=3)
    rng = np.random.default_rng(0)
    columns = {
        "id": [f"row {k}" for k in range(len(y))],
        "a": X[:, 0],
        "b": [None if gap else b for gap, b in zip(rng.random(120) < 0.1, X[:, 1], strict=True)],
        "n": np.round(X[:, 2] * 3).astype(int),
        "word": np.where(rng.random(len(y)) < 0.2 + 0.6 * y, "x", "z").tolist(),
    }
    steps = make_column_transformer((SimpleImputer(), ["a", "b", "n"]), (OneHotEncoder(), ["word"]))
    frame, labels = frame_type(columns), np.array(["ham", "spam"])[y]
    frame = frame.set_axis(frame.index[::-1]) if frame_type is pd.DataFrame else frame
    return frame, labels, make_pipeline(steps, LogisticRegression()).fit(frame, labels)


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_the_search_matches_the_exact_attack_on_a_messy_table(frame_type):
    frame, y, model = messy(frame_type)
    budget = blunt.Budget({"a": 0.4, "b": 0.4, "n": 1}, norm="linf", integer=["n"], ignore=["id"])
    exact = blunt.robust_score(model, frame, y, budget)
    found = blunt.robust_score(model, frame, y, budget, method="search", queries=60)
    assert (exact.method, exact.exact, found.method, found.exact) == (
        "linear",
        True,
        "search",
        False,
    )
    assert found.score == exact.score == model.score(found.X, y) < exact.clean_score
    assert type(found.X) is frame_type
    assert [list(found.X[name]) for name in ("id", "word")] == [
        list(frame[n]) for n in ("id", "word")
    ]
    assert list(getattr(found.X, "index", [])) == list(getattr(frame, "index", []))
    assert found.X["n"].dtype == frame["n"].dtype


def test_free_columns_take_their_worst_values():
    frame, y, model = messy(pd.DataFrame)
    words = blunt.robust_score(
        model, frame, y, blunt.Budget(0, free="word", ignore="id"), queries=30
    )
    right = np.all([model.predict(frame.assign(word=word)) == y for word in "xz"], axis=0)
    assert words.score == right.mean() < words.clean_score
    budget = blunt.Budget(0, free="a", ignore="id", movers=["spam"])
    numbers = blunt.robust_score(model, frame, y, budget)
    assert numbers.exact
    assert numbers.score == np.mean((y == "ham") & (model.predict(frame) == "ham"))


def test_what_is_not_affine_is_not_called_exact():
    X, y = blobs(7, [40, 40], apart=3)
    moving_codes = blunt.Budget(1, integer=True)
    for step in (PolynomialFeatures(), OneHotEncoder(handle_unknown="ignore")):
        model = make_pipeline(step, LogisticRegression()).fit(np.round(X), y)
        result = blunt.robust_score(model, np.round(X), y, moving_codes, queries=20)
        assert (result.method, result.exact) == ("search", result.score == 0)
    linear = LogisticRegression().fit(np.round(X), y)
    rounded = blunt.robust_score(linear, np.round(X), y, blunt.Budget(1.2, integer=True))
    right, _ = every_move(linear, np.round(X), y, [[0]] * 3)
    for step in np.vstack([np.eye(3), -np.eye(3)]):
        right &= linear.predict(np.round(X) + step) == y
    assert (rounded.score, rounded.exact, rounded.ceiling) == (right.mean(), True, None)
    own = blunt.robust_score(linear, X, y, blunt.Budget(1), scoring=lambda m, X, y: m.score(X, y))
    assert not own.exact


def test_a_moved_threshold_is_respected():
    X, y = blobs(8, [60, 60], apart=3)
    linear = LogisticRegression().fit(X, y)
    model = FixedThresholdClassifier(linear, threshold=0.2).fit(X, y)
    leads = (2 * y - 1) * (linear.decision_function(X) - np.log(0.2 / 0.8))
    result = blunt.robust_score(model, X, y, blunt.Budget(0.5), queries=100)
    assert result.score == np.mean(leads > 0.5 * np.linalg.norm(linear.coef_))


@pytest.mark.parametrize("norm", NORMS)
def test_gradients_and_search_reach_the_optimum_of_a_network_that_is_linear(norm):
    X, y = digits()
    y, budget = (
        (y == 3) * 1,
        blunt.Budget({"l1": 3, "l2": 0.9, "linf": 0.2}[norm], norm=norm, bounds=(0, 1)),
    )
    linear = LogisticRegression().fit(X, y)
    layer = torch.nn.Linear(64, 1).double()
    layer.weight.data, layer.bias.data = torch.tensor(linear.coef_), torch.tensor(linear.intercept_)
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Dropout(0.5), layer)
    exact = blunt.robust_score(linear, X, y, budget)
    assert 0.1 < exact.score < 0.9
    images = blunt.robust_score(module, X.reshape(-1, 8, 8), y, budget)
    assert (images.method, images.exact, images.X.shape) == ("gradient", False, (200, 8, 8))
    assert module.training
    assert layer.weight.grad is None
    function = blunt.robust_score(linear.decision_function, X, y, budget, queries=800)
    assert images.score == function.score == exact.score
    assert_within(function, X, budget)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_the_mlp_attack_is_as_strong_as_a_fine_grid(activation):
    X, y = blobs(9, [40, 40, 40], columns=2, apart=3)
    network = MLPClassifier((12, 8), activation, solver="lbfgs", alpha=0.1, random_state=0)
    model = make_pipeline(StandardScaler(), network).fit(X * [1, 5], y)
    right, _ = every_move(model, X * [1, 5], y, [STEPS, 5 * STEPS])
    result = blunt.robust_score(model, X * [1, 5], y, blunt.Budget([0.3, 1.5], norm="linf"))
    assert result.method == "gradient"
    assert result.score <= right.mean() < result.clean_score


@pytest.mark.parametrize("learner", TREES[1:5], ids=lambda learner: type(learner).__name__)
def test_the_search_comes_close_to_the_verifier(learner):
    X, y = blobs(10, [200, 200], columns=5, apart=3)
    model, budget = clone(learner).fit(X, y), blunt.Budget(0.3, norm="linf")
    exact = blunt.robust_score(model, X, y, budget)
    found = blunt.robust_score(model, X, y, budget, method="search", queries=600)
    assert exact.score <= found.score <= exact.score + 0.02


def test_even_a_feeble_search_stays_under_the_ceiling():
    X, y = blobs(11, [80, 80], columns=8)
    model, budget = KNeighborsClassifier(1).fit(X, y), blunt.Budget(1.2)
    result = blunt.robust_score(model, X, y, budget, queries=1)
    assert result.ceiling == 1 - blunt.floor(X, y, budget, loss="zero-one").lower < 0.9
    assert result.score <= result.ceiling
    assert f"no model can score above {result.ceiling:.3f}"[:-1] in str(result)


def test_weights_and_rows_of_one_class():
    X, y = blobs(12, [30, 30], apart=3)
    model, weight = LogisticRegression().fit(X, y), np.arange(60) % 3
    result = blunt.robust_score(
        model, X, y, blunt.Budget(0.4), scoring="neg_log_loss", sample_weight=weight
    )
    assert result.score == -log_loss(y, model.predict_proba(result.X), sample_weight=weight)
    caught = blunt.robust_score(model, X[y == 1], y[y == 1], blunt.Budget(0.4))
    assert (
        caught.score == blunt.robust_score(model, X, y, blunt.Budget(0.4), scoring="recall").score
    )
    assert caught.ceiling is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": LogisticRegression()}, "fit it first"),
        ({"y": np.tile(["a", "b"], 10)}, "the model's classes"),
        ({"method": "pgd"}, "'auto' or 'search'"),
        ({"queries": 0}, "queries"),
        ({"scoring": ["accuracy", "f1"]}, "one score"),
        ({"model": lambda X: np.where(X[:, 0] > 50, np.nan, 1), "budget": blunt.Budget(99)}, "NaN"),
    ],
)
@pytest.mark.filterwarnings("ignore:The model's outputs were taken")
def test_bad_input(change, words):
    X, y = blobs(13, [10, 10])
    given = {"model": LogisticRegression().fit(X, y), "X": X, "y": y, "budget": blunt.Budget(1)}
    with pytest.raises(ValueError, match=words):
        blunt.robust_score(**given | change)
