"""Certified boosting when columns share a budget, against every point of a small grid."""

import itertools
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from problems import blobs

import blunt
from blunt import CertifiedBoostingClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NUMBERS = ["a", "b", "c", "d"]
WORDS = ["x", "y", "z", "new"]
GRID = pd.DataFrame(itertools.product(*[range(4)] * 4, WORDS), columns=[*NUMBERS, "t"])
# For each norm: the budget's options, and what changes of the numbers and of the text spend.
NORMS = {
    "l0": ({"radius": 1}, lambda moves, is_new: (moves != 0).sum(axis=1) + is_new),
    "l1": ({"radius": 2}, lambda moves, is_new: np.abs(moves).sum(axis=1) + 99 * is_new),
    "l2": ({"radius": 1.5}, lambda moves, is_new: np.hypot.reduce(moves, axis=1) + 99 * is_new),
    "linf": ({"radius": 1}, lambda moves, is_new: np.abs(moves).max(axis=1) + 99 * is_new),
    "cost": (
        {"radius": 4, "price": dict.fromkeys(NUMBERS, (2, 1)), "fee": {"a": 1, "t": 3}},
        lambda moves, is_new: (
            np.where(moves < 0, -2 * moves, moves).sum(axis=1) + (moves[:, 0] != 0) + 3 * is_new
        ),
    ),
}


def table(n_classes, n_rows=240):
    """Each column is a noisy copy of the class, so that no one column is needed."""
    rng = np.random.default_rng(n_classes)
    y = np.arange(n_rows) % n_classes
    noisy = 3 * y[:, None] / (n_classes - 1) + rng.normal(0, 0.5, (n_rows, 4))
    X = pd.DataFrame(np.rint(noisy).clip(0, 3), columns=NUMBERS)
    X["t"] = np.array(WORDS)[np.where(rng.random(n_rows) < 0.7, y, rng.integers(3, size=n_rows))]
    X.loc[rng.random(n_rows) < 0.1, "b"] = np.nan
    return X, y


def budget_of(norm, **options):
    limits = {"bounds": dict.fromkeys(NUMBERS, (0, 3)), "integer": NUMBERS}
    return blunt.Budget(norm=norm, **NORMS[norm][0], **limits, **options)


def margins(model, X, label):
    scores = model.decision_function(X)
    if scores.ndim == 1:
        return scores if label == 1 else -scores
    return scores[:, label] - np.delete(scores, label, axis=1).max(axis=1)


def worst_margins(model, X, y, norm):
    options, spending = NORMS[norm]
    grids = {False: GRID, True: GRID.assign(b=np.nan)}
    known = {
        (is_missing, label): margins(model, grid, label)
        for is_missing, grid in grids.items()
        for label in set(y)
    }
    worst = []
    for numbers, word, label in zip(X[NUMBERS].to_numpy(), X["t"], y, strict=True):
        moves = np.nan_to_num(GRID[NUMBERS].to_numpy() - numbers)
        is_allowed = spending(moves, (GRID["t"] != word).to_numpy()) <= options["radius"]
        worst.append(known[np.isnan(numbers[1]), label][is_allowed].min())
    return np.array(worst)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("norm", NORMS)
def test_certify_is_below_the_worst_margin_and_lightgbm_agrees(norm, n_classes, tmp_path):
    X, y = table(n_classes)
    model = CertifiedBoostingClassifier(budget_of(norm), n_estimators=20)
    model.fit(X[:180], y[:180], sample_weight=1 + np.arange(180) % 3)
    X, y = X[180:], y[180:]

    bounds = model.certify(X, y)
    worst = worst_margins(model, X, y, norm)
    assert (bounds <= worst).all()
    assert np.mean(bounds > 0) >= np.mean(worst > 0) - 0.15
    found = blunt.robust_score(model, X, y, model.budget_, ceiling=False)
    assert found.exact
    assert found.score == pytest.approx(np.mean(worst > 0))

    model.save(tmp_path / "model.txt")
    points = pd.concat([GRID, X])
    theirs = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(
        points.astype({"t": "category"})
    )
    ours = model.predict_proba(points)
    np.testing.assert_allclose(theirs, ours[:, 1] if n_classes == 2 else ours, atol=1e-12)


def test_a_vote_of_columns_is_learnt_and_certified_exactly_under_l0():
    X, y = table(2)
    model = CertifiedBoostingClassifier(budget_of("l0"), n_estimators=30).fit(X[:180], y[:180])
    bounds = pickle.loads(pickle.dumps(model)).certify(X[180:], y[180:])
    np.testing.assert_allclose(bounds, worst_margins(model, X[180:], y[180:], "l0"), atol=1e-6)
    assert np.mean(bounds > 0) > 0.9


def test_trees_are_added_where_frozen_columns_interact():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (600, 4))
    y = X[:, 0] * X[:, 1] > 0
    budget = blunt.Budget(1, norm="l0", frozen=[0, 1])
    model = CertifiedBoostingClassifier(budget, n_estimators=30).fit(X[:400], y[:400])
    assert np.mean(model.certify(X[400:], y[400:]) > 0) > 0.9


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_no_move_of_real_numbers_beats_the_certificate(norm):
    X, y = blobs(0, [150, 150], apart=2)
    model = CertifiedBoostingClassifier(blunt.Budget(0.5, norm=norm), n_estimators=15).fit(X, y)
    rng = np.random.default_rng(0)
    moves = rng.normal(size=(300, X.shape[1])) * (rng.random((300, X.shape[1])) < 0.7) + 1e-9
    moves *= 0.5 / np.linalg.norm(moves, int(norm[1]), axis=1, keepdims=True)
    for row, label, bound in zip(X[::10], y[::10], model.certify(X[::10], y[::10]), strict=True):
        assert bound <= margins(model, row + moves, label).min()


def test_threads_do_not_change_the_step_functions():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    X = y[:, None] + rng.normal(size=(600, 70))
    one, two = (
        CertifiedBoostingClassifier(blunt.Budget(2, norm="l0"), n_estimators=3, n_jobs=n).fit(X, y)
        for n in (1, 2)
    )
    np.testing.assert_array_equal(one.certify(X, y), two.certify(X, y))


def test_it_says_when_the_attacker_leaves_nothing_to_learn():
    X, y = table(2)
    model = CertifiedBoostingClassifier(blunt.Budget(5, norm="l0", free="b"), n_estimators=10)
    with pytest.warns(UserWarning, match="beats a constant"):
        model.fit(X, y)
    assert len(set(model.predict(X))) == 1
