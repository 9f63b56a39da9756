import itertools
import pickle
from pathlib import Path

import attackers
import lightgbm
import numpy as np
import pandas as pd
import pytest
from problems import blobs
from sklearn.utils.estimator_checks import parametrize_with_checks

import blunt
from blunt import CertifiedBoostingClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
BOX = blunt.Budget(0.25, norm="linf")


@parametrize_with_checks(
    [CertifiedBoostingClassifier(blunt.Budget(0.01, norm="linf"), n_estimators=20)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def margins(model, X, y):
    scores = model.decision_function(X)
    scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
    own = model.classes_ == np.asarray(y)[:, None]
    return scores[own] - np.where(own, -np.inf, scores).max(axis=1)


@pytest.mark.parametrize("seed", range(45))
def test_no_allowed_point_is_below_the_certificate(seed):
    case = attackers.case_of(seed)
    X, y = case.frame(case.rows), case.y
    model = CertifiedBoostingClassifier(case.budget, n_estimators=15).fit(
        X, y, np.arange(len(y)) + 1
    )
    reach = [list(case.allowed(k)) for k in range(len(y))]
    owner = np.repeat(np.arange(len(y)), list(map(len, reach)))
    each = margins(model, case.frame([*itertools.chain(*reach)]), y[owner])
    worst = pd.Series(each).groupby(owner).min().to_numpy()
    assert (model.certify(X, y) <= worst).all()
    found = blunt.robust_score(model, X, y, case.budget, queries=10 if case.formula else 100)
    truth = np.mean(np.where(y == 1, worst > 0, worst >= 0))
    assert found.certified <= truth <= found.score
    assert found.exact or case.formula


def messy(classes, rows=600):
    rng = np.random.default_rng(classes)
    shop = rng.choice([f"shop {k}" for k in range(70)], rows)
    X = pd.DataFrame(
        {"amount due": rng.integers(0, 9, rows) * 1.0, "id": np.arange(rows).astype(str)}
    )
    X = X.assign(
        shop=np.where(rng.random(rows) < 0.1, None, shop),
        n=rng.integers(0, 9, rows),
        flag=rng.random(rows) < 0.5,
    )
    X.loc[rng.random(rows) < 0.2, "amount due"] = np.nan
    score = (
        X["amount due"].fillna(12)
        - X["n"]
        + 4 * X["flag"]
        + 5 * (shop > "shop 4")
        + rng.normal(size=rows)
    )
    return X, np.array(list("abcd"))[pd.qcut(score, classes, labels=False)]


MESSY = blunt.Budget(1, norm="linf", ignore="id", integer=True)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_certificate_is_nearly_tight_and_lightgbm_agrees(classes, tmp_path):
    X, y = messy(classes)
    model = CertifiedBoostingClassifier(MESSY, n_estimators=40).fit(X[:400], y[:400])
    X, y = (
        X[400:].assign(
            shop=X["shop"][400:].replace("shop 5", "new"), n=X["n"][400:].where(X["n"] != 3)
        ),
        y[400:],
    )
    moved = (
        X.assign(**{"amount due": X["amount due"] + a, "n": X["n"] + b})
        for a in (-1, 0, 1)
        for b in (-1, 0, 1)
    )
    worst, bound = np.min([margins(model, rows, y) for rows in moved], axis=0), model.certify(X, y)
    assert (bound <= worst).all()
    assert 0.9 / classes < np.mean(bound > 0) >= np.mean(worst > 0) - 0.05
    assert blunt.robust_score(model, X, y, MESSY, ceiling=False).certified == np.mean(worst > 0)
    np.testing.assert_array_equal(model.certify(X[y == "a"], y[y == "a"]), bound[y == "a"])
    model.save(tmp_path / "model.txt")
    booster = lightgbm.Booster(model_file=tmp_path / "model.txt")
    assert "cat_threshold" in (tmp_path / "model.txt").read_text()
    theirs = booster.predict(X.drop(columns="id").astype({"shop": "category"}))
    np.testing.assert_allclose(
        theirs, model.predict_proba(X)[:, 1 if classes == 2 else slice(None)], 0, 1e-12
    )


def test_it_keeps_what_an_ordinary_booster_loses_whatever_the_threads():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=9000)
    X = np.column_stack(
        [3 * y + rng.normal(size=9000), 0.2 * y[:, None] + 0.02 * rng.normal(size=(9000, 29))]
    )
    one, two = (CertifiedBoostingClassifier(BOX, n_jobs=n).fit(X[:8000], y[:8000]) for n in (1, 2))
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))
    assert np.mean(one.certify(X[8000:], y[8000:]) > 0) > 0.86  # the best is Φ(1.25) = .894
    assert one.n_estimators_ < 500


def test_probabilities_match_a_rare_class_and_weights_move_them():
    X, y = blobs(0, [19400, 600], apart=2)
    X, y, test, budget = X[::2], y[::2], X[1::2], blunt.Budget(0.1, norm="linf", movers=[1])
    plain, balanced = (
        CertifiedBoostingClassifier(budget, n_estimators=100, class_weight=weight).fit(X, y)
        for weight in (None, "balanced")
    )
    assert plain.predict_proba(test)[:, 1].mean() == pytest.approx(0.03, rel=0.2)
    assert balanced.predict(test).mean() > 3 * plain.predict(test).mean()


def test_the_command_trains_a_model_that_score_reads(run):
    X, y = messy(2)
    X.assign(y=y).to_csv("rows.csv", index=False)
    given = "rows.csv --label y --ignore id --norm linf --budget 1 --integer all"
    trained = run(f"train {given} --learner certified -o m.txt --json").json
    assert trained["held_out"] == 120
    assert 0.6 < trained["certified"] < trained["clean_score"]
    scored = run(f"score m.txt {given} --pos-label a --json").json
    assert scored["exact"]
    assert scored["score"] > trained["certified"] - 0.05
    assert run(f"train {given} --learner certified -o m.txt --robust").refused("--robust")
    assert run(f"train {given} --learner certified -o m.skops").refused(".txt")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_first_pickle_holds():
    path = Path(__file__).parents[1] / "stored" / "certified-v1.pickle"
    model, cells, y, probabilities, bounds = pickle.loads(path.read_bytes())
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame(cells)), probabilities)
    np.testing.assert_allclose(model.certify(pd.DataFrame(cells), y), bounds)


@pytest.mark.parametrize("formula", ["a / nullif(b, 0)", "a + 1 / (abs(nullif(b, 0)) + 1)"])
@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 0)])
@pytest.mark.parametrize("flipped", [0, 1])
def test_a_derived_cell_may_come_and_go(formula, before, after, flipped):
    def table(a, b):
        b = np.where(b == 0, np.nan, b) + 0 * a
        d = a / b if formula.startswith("a /") else a + 1 / (b + 1)
        return pd.DataFrame({"a": a, "b": np.nan_to_num(b), "d": d})

    rng, a = np.random.default_rng(0), np.arange(1.0, 30)
    X = table(rng.choice(a, 200), rng.integers(2, 12, 200))
    budget = blunt.Budget({"b": 1}, norm="linf", integer=["b"], derived={"d": formula})
    model = CertifiedBoostingClassifier(budget, n_estimators=20)
    model.fit(X, (X.d > X.d.median()) ^ flipped)
    y = model.predict(table(a, before))
    assert (model.certify(table(a, before), y) <= margins(model, table(a, after), y)).all()


@pytest.mark.parametrize(
    "column", [pd.cut(range(40), 2), ["a"] * 20 + [1] * 20, np.arange(40) * 1e-40]
)
def test_what_lightgbm_would_misread_is_not_saved(column, tmp_path):
    model = CertifiedBoostingClassifier(blunt.Budget(0, norm="linf"), n_estimators=5)
    model.fit(pd.DataFrame({"x": column}), np.arange(40) // 20)
    with pytest.raises(ValueError, match="column 'x'"):
        model.save(tmp_path / "model.txt")
    assert not list(tmp_path.iterdir())
