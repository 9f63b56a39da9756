"""Tied real numbers, where a grid gives attacks that no bound may exclude."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import blunt
from blunt.budgets.blocks import listing
from blunt.evasion.searches import search

LEARNERS = {
    "trees": lambda: LGBMClassifier(n_estimators=12, num_leaves=6, verbose=-1, n_jobs=1),
    "linear": LogisticRegression,
}
STEPS = np.linspace(-0.6, 0.6, 121)


def table(a, b):
    return pd.DataFrame({"a": a, "b": b, "ratio": a / b, "bump": np.abs(a - 3) * a})


def worst_on_grid(model, X, y, moves):
    """For each row, whether the model is right after every move that keeps `a <= 2 * b + 2`."""
    a = X["a"].to_numpy()[:, None] + moves[:, 0]
    b = X["b"].to_numpy()[:, None] + moves[:, 1]
    is_right = model.predict(table(a.ravel(), b.ravel())).reshape(a.shape) == y[:, None]
    return (is_right | (a > 2 * b + 2)).all(axis=1)


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("frozen", [[], ["b"]])
@pytest.mark.parametrize("learner", LEARNERS)
def test_real_inputs_of_formulas_are_settled_as_a_fine_grid_has_it(
    learner, frozen, is_listed, monkeypatch
):
    monkeypatch.setattr(search, "run", lambda *_: "search")
    if not is_listed:
        monkeypatch.setattr(listing, "_MAX_OPTIONS_OF_REALS", 0)
    rng = np.random.default_rng(0)
    X = table(rng.uniform(1, 5, 400), rng.uniform(1.5, 4, 400))
    y = (X["ratio"] + 0.1 * X["bump"] + rng.normal(0, 0.2, 400) > 1.4).to_numpy()
    model = LEARNERS[learner]().fit(X, y)
    X, y = X[:30], y[:30]
    budget = blunt.Budget(
        0.6,
        frozen=frozen,
        derived={"ratio": "a / b", "bump": "ABS(a - 3) * a"},
        rules=["a <= 2 * b + 2"],
    )
    result = blunt.robust_score(model, X, y, budget, ceiling=False)

    moves = np.array([(a, b) for a in STEPS for b in ([0] if frozen else STEPS)])
    holds = worst_on_grid(model, X, y, moves[np.hypot(*moves.T) <= 0.6])
    assert result.exact
    assert holds[result.status == "safe"].all()
    assert 0.1 < result.score < result.clean_score - 0.1
    assert result.score >= holds.mean() - 1 / 30
    moved = result.X
    pd.testing.assert_frame_equal(moved, table(moved["a"], moved["b"]))
    assert (moved["a"] <= 2 * moved["b"] + 2).all()
    assert (np.hypot(moved["a"] - X["a"], moved["b"] - X["b"]) <= 0.6 * (1 + 1e-9)).all()


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_the_size_of_the_money_changes_nothing(unit, monkeypatch):
    monkeypatch.setattr("blunt.evasion.descriptions.trees._MAX_NODES_BY_BOXES", 0)
    rng = np.random.default_rng(1)
    X = rng.integers(0, 8, (300, 3)).astype(float)
    y = X.sum(axis=1) + rng.normal(size=300) > 10
    model = LEARNERS["trees"]().fit(X, y)
    X, y = X[:40], y[:40]
    budget = blunt.Budget(3 * unit, norm="cost", price=unit, integer=True)
    result = blunt.robust_score(model, X, y, budget, ceiling=False)

    moves = np.array(
        [move for move in np.ndindex(7, 7, 7) if np.abs(np.subtract(move, 3)).sum() <= 3]
    )
    moved = (X[:, None] + moves - 3).reshape(-1, 3)
    holds = (model.predict(moved).reshape(len(X), -1) == y[:, None]).all(axis=1)
    np.testing.assert_array_equal(result.status == "safe", holds)
    assert result.exact


def test_text_can_become_a_string_that_only_a_formula_names():
    rng = np.random.default_rng(0)
    z = rng.normal(size=300)
    X = pd.DataFrame({"z": z, "word": np.where(z > -0.5, rng.choice(["a", "b"], 300), "vip")})
    X["is_vip"] = (X["word"] == "vip") * 1.0
    y = (X["word"] != "vip").to_numpy()
    derived = {"is_vip": "CASE WHEN word = 'vip' THEN 1 ELSE 0 END"}
    budget = blunt.Budget(1, norm="cost", fee={"word": 1}, derived=derived, movers=[True])
    only_flag = make_column_transformer(("passthrough", ["is_vip"]))
    model = make_pipeline(only_flag, LogisticRegression()).fit(X, y)

    result = blunt.robust_score(model, X[y], y[y], budget, ceiling=False)
    assert (result.clean_score, result.score, result.exact) == (1, 0, True)
    assert set(result.X["word"]) == {"vip"}
