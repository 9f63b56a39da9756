"""A budget that was fitted once gives a sample, or rows of other types, the same attacker."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import blunt
from blunt.budgets.budget import resized
from blunt.budgets.fitting import fit_budget

pytestmark = pytest.mark.filterwarnings("ignore::blunt.errors.InputWarning")

SIZE = 60
Y = np.arange(SIZE) % 2
SAMPLE = slice(10, 30)


def table():
    """Only the first few rows have a blank, a rare value, no country or `a` above `c`."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": Y + rng.uniform(0, 0.1, SIZE), "b": rng.normal(size=SIZE)})
    X["c"] = 100 * rng.uniform(1, 2, SIZE)
    X["zip"] = pd.Categorical(rng.choice([10, 20], SIZE))
    X["shop"] = rng.choice(["u", "v"], SIZE)
    X["flag"] = rng.random(SIZE) < 0.5
    X["us"] = rng.integers(0, 2, SIZE)
    X["gb"] = 1 - X["us"]
    X.loc[:2, "b"] = np.nan
    X.loc[:2, "shop"] = "rare"
    X.loc[:2, ["us", "gb"]] = 0
    X.loc[:1, "c"] = -1
    return X


def bound(budget, X):
    return fit_budget(budget, X, Y, for_model=True).to_budget()


def fooled_by(is_trigger):
    """A model that is right on every row, unless a row has the trigger."""
    return lambda rows: np.where((rows["a"] > 0.5) != is_trigger(rows), 5.0, -5.0)


def score(model, X, y, budget):
    return blunt.robust_score(model, X, y, budget, output="logits", ceiling=False, queries=60).score


@pytest.mark.parametrize(
    ("options", "is_trigger"),
    [
        ({"free": ["b"]}, lambda rows: rows["b"].isna()),
        ({"free": ["shop"]}, lambda rows: rows["shop"] == "rare"),
        ({"norm": "cost", "fee": {"shop": 0}}, lambda rows: rows["shop"] == "rare"),
        (
            {"free": ["country"], "one_hot": {"country": ["us", "gb"]}},
            lambda rows: rows["us"] + rows["gb"] == 0,
        ),
    ],
)
def test_a_sample_keeps_what_only_other_rows_showed(options, is_trigger):
    X = table()
    budget = blunt.Budget(0, movers=[1], **options)
    model = fooled_by(is_trigger)
    assert score(model, X[SAMPLE], Y[SAMPLE], budget) == 1
    from_attack = blunt.attack(X, Y, budget).budget
    for fitted in (bound(budget, X), pickle.loads(pickle.dumps(resized(from_attack, 0)))):
        assert score(model, X[SAMPLE], Y[SAMPLE], fitted) == 0.5


def test_a_value_that_the_model_refuses_is_no_attack_on_it():
    X = table()[["shop"]]
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X[SAMPLE], Y[SAMPLE])
    budget = blunt.Budget(0, free=["shop"])
    alone, later = (
        blunt.robust_score(model, X[SAMPLE], Y[SAMPLE], each, ceiling=False)
        for each in (budget, bound(budget, X))
    )
    assert later.score == alone.score


def test_the_report_knows_of_a_blank_that_its_sample_lacks(monkeypatch):
    monkeypatch.setattr("blunt.reporting.findings._SCORED_ROWS", 6)
    X = table()[["a", "b"]]
    y = np.where(X["b"].isna(), 0, Y)
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    assert not model.predict(X.assign(b=np.nan)).any()
    budget = blunt.Budget({"a": 0.01}, norm="linf", free=["b"])
    found = blunt.report(X, y, budget, model=model, random_state=2)
    assert found.model_score == pytest.approx(np.mean(y == 0))


def test_a_rule_that_all_the_rows_bore_out_is_not_refused_on_a_sample():
    X = table()
    budget = blunt.Budget(1, rules=["a <= c"])
    with pytest.raises(ValueError, match="fails on 2 of 10 rows"):
        fit_budget(budget, X[:10], Y[:10])
    binds = fit_budget(bound(budget, X), X[:10], Y[:10]).ties.binds
    assert binds[:, 0].tolist() == [False] * 2 + [True] * 8
    numbers = X[["a", "c"]]
    assert blunt.compare(LogisticRegression(), numbers, Y, [budget], cv=3).mean["a/a"].size == 1


def test_a_rounded_formula_that_fitted_all_the_rows_fits_one():
    X = table()[["c"]]
    X["third"] = (X["c"] / 3).round(5)
    budget = blunt.Budget(1, derived={"third": "c / 3"})
    with pytest.raises(ValueError, match="does not reproduce"):
        fit_budget(budget, X[:1], Y[:1], min_classes=1)
    assert fit_budget(bound(budget, X), X[:1], Y[:1], min_classes=1).is_tied


def test_a_sample_may_lack_the_class_that_moves():
    X = table()
    budget = bound(blunt.Budget(1, norm="linf", movers=[1]), X)
    assert score(fooled_by(lambda rows: False), X[Y == 0], Y[Y == 0], budget) == 1


@pytest.mark.parametrize(
    "retyped",
    [
        lambda X: X.astype({"zip": int, "flag": int}),
        lambda X: X.astype({"zip": float, "c": str, "a": object}),
        lambda X: X[X.columns[::-1]],
        lambda X: pl.from_pandas(X.astype({"zip": int, "flag": float, "c": str})),
    ],
)
def test_rows_of_other_types_get_the_same_attacker(retyped):
    X = table()
    budget = bound(blunt.Budget(0.1, norm="linf", scale="range"), X)
    moves = []
    for rows in (X, retyped(X[SAMPLE])):
        fitted = fit_budget(budget, rows, Y[: len(rows)], for_model=True)
        moves.append(dict(zip(fitted.data.names, fitted.max_move[1], strict=True)))
    assert moves[0] == moves[1]
    assert moves[0]["zip"] == moves[0]["flag"] == 0 < moves[0]["c"]


def test_narrower_floats_do_not_narrow_the_attacker():
    X = table()[["a"]]
    budget = bound(blunt.Budget(1e-4, norm="linf"), X)
    for rows in (X.astype("float32"), X.to_numpy("float16")):
        fitted = fit_budget(budget, rows, Y, for_model=True)
        low, high = fitted.geometry.bounding_box(np.arange(SIZE))
        np.testing.assert_allclose(high - low, 2e-4, rtol=1e-9)


@pytest.mark.parametrize(
    ("retyped", "words"),
    [
        (lambda X: X.assign(c="far"), "'c' held numbers .* row 0 has 'far'"),
        (lambda X: X.assign(shop=1), "'shop' held text"),
        (lambda X: X.assign(shop=1).to_numpy(float), "'zip' held text"),
    ],
)
def test_rows_that_cannot_be_converted_are_refused_by_name(retyped, words):
    X = table()
    with pytest.raises(ValueError, match=words):
        fit_budget(bound(blunt.Budget(1), X), retyped(X), Y, for_model=True)


def test_certify_reads_integers_as_the_categories_that_they_were():
    X = table()[["a", "zip"]]
    y = (X["zip"] == 20).to_numpy()
    model = blunt.CertifiedBoostingClassifier(blunt.Budget(30, norm="linf"), n_estimators=5)
    model.fit(X, y)
    np.testing.assert_array_equal(model.certify(X.astype({"zip": int}), y), model.certify(X, y))
    assert (model.certify(X, y) > 0).all()


def test_the_schema_is_private_and_is_plain_data():
    X = table()
    budget = bound(blunt.Budget(1, free=["shop"]), X)
    written = blunt.Budget(1, free=["shop"], scale=budget.scale)
    assert budget == written
    assert repr(budget) == repr(written)
    assert not any("schema" in name for name in blunt.AdversarialSampler(budget).get_params())
    assert b"blunt." not in pickle.dumps(budget, 0)
    later = fit_budget(replace(budget, norm="l1"), X[SAMPLE], Y[SAMPLE], for_model=True)
    assert "rare" in later.domain.changing_levels[4]
