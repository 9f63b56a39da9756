"""The saved text of a certified model, as LightGBM's own tools see it."""

import pickle
import re
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import blunt
from blunt import CertifiedBoostingClassifier

STORED = Path(__file__).parents[1] / "stored"
BOX = blunt.Budget(0.2, norm="linf")


def table(n_classes, n_rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"signal": rng.normal(size=n_rows), "noise": rng.normal(size=n_rows)})
    X["shop"] = pd.Categorical(rng.choice(["a", "b", "c"], n_rows))
    y = pd.qcut(3 * X["signal"] + (X["shop"] == "b"), n_classes, labels=False)
    return X, y.to_numpy()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_contributions_add_up_and_gains_find_the_signal(n_classes, tmp_path):
    X, y = table(n_classes)
    model = CertifiedBoostingClassifier(BOX, n_estimators=10).fit(X, y)
    model.save(tmp_path / "model.txt")
    booster = lightgbm.Booster(model_file=tmp_path / "model.txt")

    scores = model.decision_function(X).reshape(len(X), -1)
    contributions = booster.predict(X, pred_contrib=True).reshape(len(X), -1, X.shape[1] + 1)
    np.testing.assert_allclose(contributions.sum(axis=2), scores, atol=1e-9)
    gains = booster.feature_importance("gain")
    assert gains[0] > 10 * gains[1]

    last_tree = booster.num_trees() - 1
    rows_in_leaves = np.bincount(booster.predict(X, pred_leaf=True)[:, last_tree])
    nodes = booster.trees_to_dataframe().query(f"tree_index == {last_tree}")
    counts = nodes.set_index("node_index")["count"]
    for leaf, n_rows in enumerate(rows_in_leaves):
        assert counts[f"{last_tree}-L{leaf}"] == max(n_rows, 1)


def test_tree_sizes_lead_from_one_tree_to_the_next(tmp_path):
    CertifiedBoostingClassifier(BOX, n_estimators=5).fit(*table(2)).save(tmp_path / "model.txt")
    text = (tmp_path / "model.txt").read_bytes()
    sizes = [int(size) for size in re.search(rb"tree_sizes=(.*)", text)[1].split()]
    starts = [found.start() for found in re.finditer(rb"Tree=|end of trees", text)]
    assert np.diff(starts).tolist() == sizes


@pytest.mark.parametrize("names", [["a\\b", "c"], ["a b", "a_b"]])
def test_names_that_the_file_cannot_hold_are_told_before_training(names, run, monkeypatch):
    X, y = table(2, 40)
    X = X[["signal", "noise"]].set_axis(names, axis=1)
    with pytest.warns(UserWarning, match="rename"):
        CertifiedBoostingClassifier(BOX, n_estimators=2).fit(X, y)

    X.assign(y=y).to_csv("rows.csv", index=False)
    monkeypatch.delattr(CertifiedBoostingClassifier, "fit")
    command = "train rows.csv --label y --norm linf --budget 0.2 --learner certified -o m.txt"
    assert run(command).refused("rename")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("trained_as", "given_as"),
    [("category", int), (int, "category"), (int, bool), (bool, int), (int, str)],
)
def test_certify_keeps_its_attacker_when_a_column_changes_type(trained_as, given_as):
    X, y = table(2, 60)
    X["code"] = y
    trained = X.astype({"code": trained_as})
    model = CertifiedBoostingClassifier(blunt.Budget(0.3), n_estimators=5).fit(trained, y)
    given = X.astype({"code": given_as})
    np.testing.assert_array_equal(model.certify(given, y), model.certify(trained, y))
    np.testing.assert_array_equal(model.predict_proba(given), model.predict_proba(trained))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_certify_names_a_column_that_it_cannot_convert():
    X, y = table(2, 60)
    model = CertifiedBoostingClassifier(BOX, n_estimators=2).fit(X, y)
    with pytest.raises(ValueError, match="column 'noise'"):
        model.certify(X.assign(noise="loud"), y)
    with pytest.raises(ValueError, match="column 'shop'"):
        model.certify(X.assign(shop=1), y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_model_with_step_functions_and_a_threshold_holds():
    model, cells, y, probabilities, bounds = pickle.loads(
        (STORED / "certified-v2.pickle").read_bytes()
    )
    X = pd.DataFrame(cells)
    np.testing.assert_allclose(model.predict_proba(X), probabilities)
    np.testing.assert_allclose(model.certify(X, y), bounds)

    saved = blunt.load_model(STORED / "certified-v2.txt")
    found = blunt.robust_score(saved, X, y, model.budget_, scoring="recall", ceiling=False)
    assert found.threshold == model.threshold_
    assert found.clean_score == np.mean(model.predict(X)[np.equal(y, "bad")] == "bad")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_first_pickle_can_still_be_saved_and_cloned(tmp_path):
    model, *_ = pickle.loads((STORED / "certified-v1.pickle").read_bytes())
    assert clone(model).max_fpr is None
    model.save(tmp_path / "model.txt")
    booster = lightgbm.Booster(model_file=tmp_path / "model.txt")
    zeros = np.zeros((1, booster.num_feature()))
    assert np.isfinite(booster.predict(zeros, pred_contrib=True)).all()
