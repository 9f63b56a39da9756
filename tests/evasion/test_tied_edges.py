"""Derived columns and rules where types end, formulas have no value, and sums tie."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import blunt


def attacked(model, X, y, budget, **options):
    return blunt.robust_score(model, X, y, budget, ceiling=False, n_jobs=1, **options)


def tree_on(column, X, y):
    reads = make_column_transformer(("passthrough", [column]))
    return make_pipeline(reads, DecisionTreeClassifier()).fit(X, y)


def test_a_rule_holds_for_the_float32_value_that_is_stored():
    a = np.array([0.5, 1.2, 1.8, 2.5])
    X = pd.DataFrame({"a": a, "d": (a / 3).astype(np.float32)})
    y = [0, 0, 1, 1]
    budget = blunt.Budget(2, derived={"d": "a / 3"}, rules=["d < 1"])
    result = attacked(LogisticRegression().fit(X, y), X, y, budget, scoring="neg_log_loss")
    assert 0.9999 < result.X["d"].max() < 1


def test_a_tree_is_given_no_ratio_beyond_float32():
    b = np.array([0, 0, 0.5, 2], dtype=np.float32)
    X = pd.DataFrame({"b": b, "d": [np.nan, np.nan, 2, 0.5]})
    y = [0, 0, 1, 0]
    budget = blunt.Budget(0.1, derived={"d": "1 / NULLIF(b, 0)"})
    result = attacked(tree_on("d", X, y), X, y, budget)
    assert result.exact
    assert list(result.status) == ["fooled", "fooled", "safe", "safe"]


def test_a_tree_is_given_no_power_beyond_float32():
    a = np.array([0.0, 1, 50, 60])
    X = pd.DataFrame({"a": a, "d": np.exp(a)})
    y = [0, 0, 1, 1]
    result = attacked(tree_on("d", X, y), X, y, blunt.Budget(40, derived={"d": "EXP(a)"}))
    assert result.exact
    assert list(result.status) == ["safe", "safe", "fooled", "fooled"]


@pytest.mark.filterwarnings("ignore:column .t. looks like numbers")
def test_text_that_becomes_missing_blanks_its_derived_column():
    model = tree_on("d", pd.DataFrame({"t": ["1", "2", None], "d": [2, 4, np.nan]}), [0, 1, 1])
    X = pd.DataFrame({"t": ["1", "2"], "d": [2.0, 4.0]})
    budget = blunt.Budget(
        1, norm="cost", fee={"t": 1}, choices={"t": [None]}, derived={"d": "t * 2"}
    )
    result = attacked(model, X, [0, 1], budget)
    assert result.exact
    assert list(result.status) == ["fooled", "safe"]


def test_rows_prove_no_floor_across_a_hole_in_a_formula():
    a = np.array([-2.0, 2.0])
    y = [0, 1]
    with_hole = pd.DataFrame({"a": a, "d": np.sqrt(a * a - 1)})
    with pytest.raises(ValueError, match="would meet where a derived column has no"):
        blunt.floor(with_hole, y, blunt.Budget(2.5, derived={"d": "SQRT(a * a - 1)"}))

    # They can meet on either side of a pole.
    with_pole = pd.DataFrame({"a": a, "d": 1 / a})
    floor = blunt.floor(with_pole, y, blunt.Budget(2.5, derived={"d": "1 / a"}), loss="zero-one")
    assert floor.lower == pytest.approx(0.5, abs=1e-4)


def test_a_dearer_tie_is_tried_when_only_rounding_tells_it_from_a_cheaper_one():
    grid = pd.DataFrame({"a": [0.0, 1, 2, 3]})
    model = RandomForestClassifier(3, bootstrap=False).fit(grid, [0, 1, 0, 1])
    # The tenths for class 1 add up to a tie at 1 and at 2.
    tenths = np.array([[0, 5, 3, 10], [0, 5, 4, 10], [0, 5, 8, 10]])
    for tree, own in zip(model.estimators_, tenths, strict=True):
        tree.tree_.value[tree.apply(grid.to_numpy()), 0] = np.column_stack([10 - own, own]) / 10
    assert list(model.predict(grid)) == [0, 0, 1, 1]
    budget = blunt.Budget(2, norm="l1", integer=["a"], rules=["a >= 0"])
    result = attacked(model, grid.iloc[[0, 3]], [0, 1], budget)
    assert result.method == "trees"
    assert result.score == 0
