"""Derived columns: what counts as matching, when a cell goes missing, and where it is undefined."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import blunt
from blunt.data.dataset import to_dataset
from blunt.data.structure import structured


def structure_of(rows, **derived):
    data = to_dataset(rows, np.arange(len(rows)) % 2)
    return structured(data, {}, derived, np.zeros(rows.shape[1], dtype=bool)).structure


@pytest.mark.parametrize("placeholders", [0, 1, 300])
def test_a_formula_must_match_to_a_part_of_the_spread(placeholders):
    rows = pd.DataFrame({"start": 1.7e9, "end": 1.7e9 + np.arange(400)})
    rows[:placeholders] = 0
    with pytest.raises(ValueError, match="does not reproduce"):
        structure_of(rows, end="start")


def test_a_column_may_have_been_float32_or_written_with_few_digits():
    a, b = np.random.default_rng(0).lognormal(0, 3, (2, 500))
    rows = pd.DataFrame({"a": a, "b": b})
    rows["widened"] = (a / b).astype(np.float32).astype(float)
    rows["written"] = [float(f"{value:.7g}") for value in 1000 + np.log(a)]
    rows["single"] = (1e6 + np.log(b)).astype(np.float32)
    structure = structure_of(rows, widened="a / b", written="1000 + ln(a)", single="1e6 + ln(b)")
    assert len(structure.derived) == 3


def test_undefined_points_are_named_and_null_is_only_missing():
    rows = pd.DataFrame({"a": [1.0, 4], "b": 2.0, "c": 1.0})
    rows = rows.assign(safe=rows.a / 2, root=np.sqrt(rows.a) + 1e-9, inverse=1.0)
    structure = structure_of(rows, safe="a / nullif(b, 0)", root="sqrt(a)", inverse="1 / c")
    points = np.zeros((4, 6))
    points[:, :3] = [[1, 0, 1], [-1, 2, 1], [1, 2, 0], [9, 3, 2]]
    derivation = structure.try_derive(np.zeros(4, dtype=int), points)
    assert derivation.undefined_column.tolist() == [-1, 4, 5, -1]
    np.testing.assert_array_equal(points[[0, 3], 3:], [[np.nan, 1 + 1e-9, 1], [3, 3, 0.5]])


def test_a_cell_goes_missing_although_no_scored_row_has_it_so():
    train = pd.DataFrame({"b": [0, 1, 2, 3] * 5, "r": [np.nan, 6, 3, 2] * 5})
    model = DecisionTreeClassifier().fit(train.assign(b=0), train.r.notna())
    options = {"norm": "linf", "integer": "b", "bounds": {"b": (0, 3)}}
    budget = blunt.Budget(2, derived={"r": "6 / nullif(b, 0)"}, **options)
    found = blunt.robust_score(model, train[1:4], [True] * 3, budget, ceiling=False, queries=50)
    assert found.score == pytest.approx(1 / 3)
    assert found.certified <= found.score


def test_a_formula_reads_a_level_that_only_the_budget_names():
    train = pd.DataFrame({"device": ["ios", "web", "emulator"] * 4, "is_fake": [0, 0, 1] * 4})
    rows = train[train.is_fake == 0]

    def model(X):
        return (X["is_fake"] > 0.5).to_numpy(dtype=int)

    budget = blunt.Budget(
        1,
        norm="cost",
        fee={"device": 1},
        choices={"device": ["emulator"]},
        derived={"is_fake": "device = 'emulator'"},
    )
    y = (rows.device == "web").to_numpy(dtype=int)
    found = blunt.robust_score(model, rows, y, budget, ceiling=False, output="probabilities")
    assert found.score == 0
    assert found.X[y == 0].to_numpy().tolist() == [["emulator", 1]] * 4
