"""`exact` is never said of a model that differs from its description."""

import copy
import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from lightgbm import LGBMClassifier
from problems import blobs
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    StandardScaler,
)
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import blunt
from blunt.evasion.descriptions import linear
from blunt.trees import forest

LINF = blunt.Budget(0.4, norm="linf")


def lgbm(**options):
    return LGBMClassifier(n_estimators=10, min_child_samples=3, verbose=-1, n_jobs=1, **options)


class Timid(LogisticRegression):
    def predict(self, X):
        return super().predict(X) * (np.abs(X[:, 0]) < 1)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (Timid(), "no exact attack on a Timid"),
        (lgbm(objective="huber"), "objective 'huber'"),
        (lgbm(linear_tree=True), "linear trees"),
        (XGBClassifier(n_estimators=3, booster="gblinear"), "gblinear"),
        (GradientBoostingClassifier(n_estimators=3, init=LogisticRegression()), "init"),
        (
            VotingClassifier([("a", CalibratedClassifierCV(RidgeClassifier()))], voting="soft"),
            "ensemble=False",
        ),
        (make_pipeline(FunctionTransformer(np.sin), lgbm()), "FunctionTransformer is not known"),
        (make_pipeline(FunctionTransformer(np.sqrt), lgbm()), "give the budget bounds"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_what_is_not_on_the_list_is_searched_and_says_why(model, words):
    X, y = blobs(0, [40, 40], apart=4)
    X -= X.min(axis=0) * (words == "give the budget bounds")
    result = blunt.robust_score(model.fit(X, y), X, y, LINF, queries=30)
    assert (result.method, result.exact, result.certified) == ("search", False, None)
    assert words in result.reason
    assert result.reason in str(result)


def test_a_reader_that_is_wrong_away_from_the_rows_is_caught(monkeypatch):
    X, y = np.repeat([[0.0], [1]], 20, axis=0), np.repeat([0, 1], 20)
    joined = forest.joined
    monkeypatch.setattr(forest, "joined", lambda t: (f := joined(t))._replace(cut=f.cut + 0.01))
    budget = blunt.Budget(0.505, norm="linf", movers=[0])
    result = blunt.robust_score(DecisionTreeClassifier().fit(X, y), X, y, budget, ceiling=False)
    assert (result.score, result.method) == (0.5, "search")


def test_a_proof_that_the_search_beats_is_void(monkeypatch):
    X, y = blobs(1, [40, 40], apart=3)
    model = LogisticRegression().fit(X, y)
    true = blunt.robust_score(model, X, y, LINF)
    solve = linear.LinearModel.solve

    def stays_put(self, duels, *limits):
        found = solve(self, duels, *limits)
        found.points[:] = X[duels.rows]
        return found

    monkeypatch.setattr(linear.LinearModel, "solve", stays_put)
    result = blunt.robust_score(model, X, y, LINF, ceiling=False, queries=200)
    assert (result.score, result.exact, result.certified) == (true.score, False, None)
    assert "a search beat" in result.reason


def test_libsvms_probabilities_may_fall_as_its_margin_rises():
    y = np.arange(40) % 2
    slopes = set()
    for seed in range(8):
        X = np.random.default_rng(seed).normal(size=(40, 1)) + 0.3 * y[:, None]
        with pytest.warns(FutureWarning):
            model = SVC(kernel="linear", probability=True, random_state=0).fit(X, y)
        ends = [model.predict_proba(X + d)[np.arange(40), y] for d in (-1, 1)]
        slopes.add(np.sign((ends[1] - ends[0])[1] * model.coef_[0, 0]))
        result = blunt.robust_score(
            model, X, y, blunt.Budget(1), scoring="neg_log_loss", queries=99
        )
        assert result.score == pytest.approx(np.log(np.minimum(*ends)).mean(), abs=5e-3)
        assert not result.exact
    assert slopes >= {-1, 1}


@pytest.mark.filterwarnings("ignore:Recall is ill-defined")
def test_macro_recall_counts_the_absent_classes_that_can_be_predicted():
    model = DecisionTreeClassifier().fit([[0], [2], [4]], [0, 1, 2])
    X, budget = np.array([[-5.0], [2], [2]]), blunt.Budget(2, norm="linf")
    result = blunt.robust_score(model, X, [0, 0, 0], budget, scoring="recall_macro")
    assert (result.certified, result.score, result.exact) == (1 / 9, 1 / 6, False)


def test_zeros_that_a_sparse_matrix_stores_stay_stored():
    X = scipy.sparse.csr_matrix(np.array([[0.0], [1], [2], [3]] * 10))
    model = XGBClassifier(n_estimators=10).fit(X, np.arange(40) % 4 > 0)
    stored = scipy.sparse.csr_matrix(([0.0, 0.0], [0, 0], [0, 1, 2]))
    result = blunt.robust_score(model, stored, [1, 1], blunt.Budget(0))
    assert result.clean_score == model.score(stored, [1, 1]) != model.score(X[[0, 4]], [1, 1])


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("method", ["auto", "search"])
def test_a_step_that_works_in_place_changes_nothing(container, method):
    X, y = blobs(2, [30, 30], apart=3)
    model = make_pipeline(StandardScaler(copy=False, with_mean=False), lgbm())
    model.fit(container(X * 9), y)
    given, before = container(X * 9), pickle.dumps(model[0])
    safe = copy.deepcopy(model).set_params(standardscaler__copy=True)
    found, expected = (
        blunt.robust_score(each, given, y, blunt.Budget(4, norm="linf"), method=method, queries=40)
        for each in (model, safe)
    )
    assert (found.score, found.clean_score) == (expected.score, expected.clean_score)
    assert abs(given - container(X * 9)).sum().sum() == 0
    assert pickle.dumps(model[0]) == before


def test_compare_and_bound_hand_models_copies_too():
    X, y = blobs(3, [30, 30], apart=3)
    X, results = X * 9 + 50, []
    for copies in (True, False):
        given, model = X.copy(), make_pipeline(StandardScaler(copy=copies), LogisticRegression())
        table = blunt.compare(model, given, y, [blunt.Budget(2), blunt.Budget(4)], cv=2)
        beta = blunt.bound(given, y, [model.fit(X.copy(), y)] * 2).beta
        results.append([beta, *np.ravel(list(table.mean.values()))])
        np.testing.assert_array_equal(given, X)
    np.testing.assert_allclose(*results)


@pytest.mark.parametrize(
    "column",
    [
        lambda words: pd.DataFrame({"channel": pd.Categorical(words)}),
        lambda words: pd.DataFrame({"channel": words}),
        lambda words: pl.DataFrame({"channel": words}),
        lambda words: pl.DataFrame({"channel": words}, {"channel": pl.Categorical}),
        lambda words: pl.DataFrame({"channel": words}, {"channel": pl.Enum(sorted(set(words)))}),
    ],
)
def test_a_free_cell_takes_the_levels_that_only_the_model_knows(column):
    encode = make_column_transformer((OneHotEncoder(), ["channel"]))
    model = make_pipeline(encode, LogisticRegression())
    model.fit(column(["branch", "web"] * 20), [0, 1] * 20)
    result = blunt.robust_score(
        model, column(["web"] * 3), [1] * 3, blunt.Budget(0, free="channel")
    )
    assert (result.score, result.exact, list(result.X["channel"])) == (0, True, ["branch"] * 3)


def test_a_free_string_may_be_one_that_no_row_has():
    X, y = pd.DataFrame({"agent": ["a", "b", "c", "d"] * 9}), np.ones(36, dtype=int)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    model.fit(X, np.arange(36) % 2)
    model[-1].coef_[:], model[-1].intercept_[:] = 2, -1
    result = blunt.robust_score(model, X, y, blunt.Budget(0, free="agent"))
    assert (result.clean_score, result.score, result.exact) == (1, 0, True)


@pytest.mark.parametrize("learner", [RidgeClassifier(), DecisionTreeClassifier()])
@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"t": [1_700_000_000, 1_700_020_002], "z": np.float32([0, 1e9])}).assign(
            z=np.float32(1e9)
        ),
        np.float32([[1e7], [1e7 + 20_002]]),
    ],
)
def test_the_ceiling_is_not_below_a_model_that_rounding_cannot_beat(X, learner):
    model = make_pipeline(StandardScaler(), learner).fit(X, [0, 1])
    result = blunt.robust_score(
        model, X, [0, 1], blunt.Budget(10_000, norm="linf", frozen=[1][: X.shape[1] - 1])
    )
    assert (result.score, result.ceiling) == (1, 1)


def test_the_ceiling_says_that_it_ignores_columns():
    X, y = pd.DataFrame({"id": [0, 1, 2, 3], "x": [0.0, 5, 0, 9]}), [0, 0, 1, 1]
    budget = blunt.Budget(0.1, ignore="id")
    reader = blunt.robust_score(DecisionTreeClassifier().fit(X, y), X, y, budget)
    assert (reader.score, reader.ceiling) == (1, None)
    blind = make_pipeline(make_column_transformer(("passthrough", ["x"])), DecisionTreeClassifier())
    result = blunt.robust_score(blind.fit(X, y), X, y, budget)
    assert "no model that ignores column 'id' can score above 0.7500" in str(result)


@pytest.mark.parametrize(
    "step", [Binarizer(threshold=365), KBinsDiscretizer(3, encode="ordinal", strategy="uniform")]
)
def test_a_free_number_goes_past_where_its_step_is_flat(step):
    y = np.arange(40) % 2
    X = np.where(y, 0, 2900)[:, None] + np.arange(40.0)[:, None]
    model = make_pipeline(step, LogisticRegression()).fit(X, y)
    result = blunt.robust_score(model, X[y == 1], y[y == 1], blunt.Budget(0, free=[0]))
    assert (result.clean_score, result.score, result.method, result.exact) == (1, 0, "linear", True)


@pytest.mark.parametrize("seed", range(6))
def test_whole_steps_survive_beside_numbers_far_from_zero(seed):
    X, y = blobs(seed, [50, 50], columns=11, apart=6)
    X = X * 5 + 1.7e9
    X[:, 0] = np.round(X[:, 0] - 1.7e9)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    w = model[1].coef_[0] / model[0].scale_
    reach = max(abs(w[0]) * k + np.linalg.norm(w[1:]) * np.sqrt(144 - k * k) for k in range(13))
    result = blunt.robust_score(model, X, y, blunt.Budget(12, integer=[0]))
    assert result.exact
    assert result.score == np.mean((2 * y - 1) * model.decision_function(X) > reach)


@pytest.mark.parametrize(
    ("dtype", "offset", "radius"), [(np.float16, 600, 1.3), (np.float32, 1.7e9, 330)]
)
@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
def test_a_coarse_type_leaves_a_true_bracket(dtype, offset, radius, scoring):
    X, y = blobs(4, [60, 60], apart=4)
    X = (X * radius + offset).astype(dtype)
    model = LogisticRegression().fit((X.astype(float) - offset) / radius, y)
    model.coef_ /= radius
    model.intercept_ -= offset * model.coef_.sum()
    moves = np.array(list(itertools.product(range(-3, 4), repeat=3))) * float(
        np.spacing(dtype(offset))
    )
    moves = moves[np.linalg.norm(moves, axis=1) <= radius]
    worst = model.decision_function(X) - (2 * y - 1) * (moves @ model.coef_[0]).max()
    true = np.mean((worst > 0) == y) if scoring == "accuracy" else roc_auc_score(y, worst)
    result = blunt.robust_score(model, X, y, blunt.Budget(radius), scoring=scoring, queries=200)
    assert result.certified <= true + 1e-12 <= result.score + 2e-12


def test_a_free_cell_may_be_missing_if_the_model_lists_that():
    X = pd.DataFrame({"agent": ["a", None] * 9})
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, [1, 0] * 9)
    result = blunt.robust_score(model, X[::2], [1] * 9, blunt.Budget(0, free="agent"))
    assert (result.score, result.exact, result.X["agent"].isna().all()) == (0, True, True)


@pytest.mark.parametrize(
    ("columns", "steps", "learner"),
    [
        ({"flag": lambda X: X.a > 0}, [], lgbm()),
        (
            {"n": lambda X: (X.b > 0).astype(np.uint8), "a": lambda X: X.a.astype(np.float32)},
            [],
            lgbm(),
        ),
        (
            {"word": "x"},
            [(FunctionTransformer(lambda d: d.index.hour.to_numpy()[:, None]), ["word"])],
            lgbm(),
        ),
        (
            {"city": lambda X: pd.Categorical(np.where(X.a > 0, "Köln", "Zürich"))},
            None,
            XGBClassifier(n_estimators=3, enable_categorical=True),
        ),
    ],
)
def test_ordinary_frames_stay_exact(columns, steps, learner):
    X, y = blobs(5, [40, 40], apart=3)
    X = pd.DataFrame(X, pd.date_range("2020", periods=80, freq="h"), list("abc")).assign(**columns)
    if steps is not None:
        steps = make_column_transformer((StandardScaler(), ["a"]), *steps, remainder="passthrough")
    model = make_pipeline(steps, learner).fit(X, y)
    result = blunt.robust_score(
        model, X, y, blunt.Budget(1, norm="linf", integer=["n"] * ("n" in X))
    )
    assert (result.method, result.exact) == ("trees", True)


def test_what_overflows_far_away_is_searched():
    X, y = blobs(6, [20, 20], apart=3)
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(X * 1e-12, y)
    result = blunt.robust_score(
        model, X * 1e-12, y, blunt.Budget(0, free=[0]), scoring="roc_auc", queries=9
    )
    assert "give the budget bounds" in result.reason
    with pytest.raises(ValueError, match="to_dense"):
        blunt.floor(pd.DataFrame(X).astype("Sparse[float]"), y, LINF)
