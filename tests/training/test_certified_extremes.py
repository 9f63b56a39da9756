"""Certificates hold for numbers far from the rows at hand, and for columns named by numbers."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

import blunt
from blunt import CertifiedBoostingClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LARGEST = np.finfo(np.float64).max
Y = np.arange(200) % 2


def marked_rows(mark):
    """The cells of class 1 mostly hold the mark, and the others 0 or 1."""
    rng = np.random.default_rng(0)
    is_marked = (Y[:, None] == 1) ^ (rng.random((len(Y), 5)) < 0.05)
    return np.where(is_marked, mark, rng.integers(0, 2, is_marked.shape))


@pytest.mark.parametrize(
    ("mark", "options"),
    [
        (np.nan, {}),
        (3e38, {}),
        (-1e100, {}),
        (2.0**60, {"integer": True}),
        (3e38, {"rules": ["a >= 0"]}),
    ],
)
def test_a_changed_cell_may_become_any_number(mark, options):
    X = pd.DataFrame(marked_rows(mark), columns=[*"abcde"])
    budget = blunt.Budget(1, norm="l0", **options)
    model = CertifiedBoostingClassifier(budget, n_estimators=10).fit(X, Y)

    values = [0.0, 1.0, LARGEST] if np.isnan(mark) else [0.0, 1.0, LARGEST, mark]
    starts = {0: 0.0} if np.isnan(mark) else {0: 0.0, 1: mark}
    for label, start in starts.items():
        row = pd.DataFrame(np.full((1, 5), start), columns=X.columns)
        moved = np.vstack([np.where(np.eye(5), value, start) for value in values])
        scores = model.decision_function(pd.DataFrame(moved, columns=X.columns))
        worst = scores.min() if label == 1 else -scores.max()
        assert 0 < model.certify(row, [label])[0] <= worst


def test_the_saved_file_keeps_huge_numbers_apart_from_missing_cells(tmp_path):
    X = marked_rows(np.nan)
    budget = blunt.Budget(1, norm="l0")
    model = CertifiedBoostingClassifier(budget, n_estimators=10).fit(X, Y)
    model.save(tmp_path / "model.txt")

    booster = lightgbm.Booster(model_file=tmp_path / "model.txt")
    rows = np.repeat([[1.0], [LARGEST], [np.nan]], 5, axis=1)
    np.testing.assert_allclose(booster.predict(rows), model.predict_proba(rows)[:, 1])
    assert model.predict(rows).tolist() == [0, 0, 1]
    for each in (model, booster):
        found = blunt.robust_score(each, X, Y, budget, ceiling=False)
        assert found.exact
        assert found.score == np.mean(model.certify(X, Y) > 0)


def test_columns_in_another_order_are_refused():
    X = pd.DataFrame({0: 3.0 * Y, 1: np.arange(len(Y)) % 3})
    budget = blunt.Budget(0.1, norm="linf", free=[1])
    model = CertifiedBoostingClassifier(budget, n_estimators=5).fit(X, Y)
    with pytest.raises(ValueError, match="column 1 is in another place"):
        model.certify(X[[1, 0]], Y)


def test_ignoring_a_column_gives_the_same_model_as_dropping_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=["a", "b", "c"])
    y = X["a"] + X["b"] + rng.normal(size=400) > 0
    with_id = X.assign(id=np.arange(400))[["id", "a", "b", "c"]]

    def scores(rows, **more):
        budget = blunt.Budget(0.1, norm="linf", **more)
        model = blunt.CertifiedBoostingClassifier(budget, n_estimators=20)
        return model.fit(rows, y).decision_function(rows)

    np.testing.assert_array_equal(scores(with_id, ignore=["id"]), scores(X))
