import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import blunt

X, Y, BUDGET = [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]], [0, 1, 1], blunt.Budget(1)


def holding(cell):
    return [X[0], X[1], [4.0, cell]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": holding(np.nan)}, "NaN at row 2, column 1"),
        ({"X": holding(-np.inf)}, "infinity at row 2, column 1"),
        ({"X": holding("five")}, "'five' at row 2, column 1"),
        ({"X": pd.DataFrame(holding(np.inf), columns=["a", "b"])}, "row 2, column 'b'"),
        ({"X": holding(1j)}, "complex"),
        ({"X": holding(1e200)}, "widest column, 1"),
        ({"X": np.ma.masked_equal(X, 3)}, "masked at row 1"),
        ({"X": [[0], [1, 2], [3]]}, "differ in length"),
        ({"X": scipy.sparse.csr_array((3, 10**9))}, "past the limit"),
        ({"X": scipy.sparse.coo_array((10**6, 10**5))}, "sample the rows"),
        ({"X": np.zeros(2000), "y": np.arange(2000)}, "limit of 1,000 classes"),
        ({"X": np.zeros(400), "y": np.arange(400) % 50 / 7}, "continuous"),
        ({"X": np.empty((0, 2)), "y": []}, "no rows"),
        ({"X": np.empty((3, 0))}, "no columns"),
        ({"X": None}, "got NoneType"),
        ({"y": [0, 1]}, "3 rows but y has 2"),
        ({"y": ["a"] * 3}, "every row has the label 'a'"),
        ({"y": [0, 1, np.nan]}, "label of row 2"),
        ({"y": pd.Series(["a", pd.NA, "b"], dtype="string")}, "label of row 1"),
        ({"y": np.array([0, "a", "a"], dtype=object)}, "mixes int and str"),
        ({"y": np.eye(3)}, "single value"),
        ({"sample_weight": [1, 1]}, "sample_weight has 2"),
        ({"sample_weight": [1, -1, 1]}, "-1 at row 1"),
        ({"sample_weight": [1, np.nan, 1]}, "NaN at row 1"),
        ({"sample_weight": [1, 0, 0]}, "class 1 has weight 0"),
        ({"budget": 0.5}, "blunt.Budget"),
        ({"budget": blunt.Budget(1, scale=[1, 2, 3])}, "3 entries but the rows have 2"),
        ({"adversary": "monge"}, "blunt.Monge"),
    ],
)
def test_attack_names_the_cause_in_one_line(change, message):
    with pytest.raises(ValueError, match=message) as refusal:
        blunt.attack(**{"X": X, "y": Y, "budget": BUDGET, **change})
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: blunt.Budget(-1), "radius"),
        (lambda: blunt.Budget(np.nan), "radius"),
        (lambda: blunt.Budget(np.inf), "radius"),
        (lambda: blunt.Budget("1"), "radius"),
        (lambda: blunt.Budget(1, norm="l3"), "'l3'"),
        (lambda: blunt.Budget(1, scale="minmax"), "'minmax'"),
        (lambda: blunt.Budget(1, scale=[1, 0]), "entry 1"),
        (lambda: blunt.Monge(tol=0), "tol"),
        (lambda: blunt.wasserstein(X, Y, order=3), "order"),
        (lambda: blunt.bound(X, [0, 1, 2], blunt.Lipschitz(1)), "3 classes"),
    ],
)
def test_bad_options(call, message):
    with pytest.raises(ValueError, match=message):
        call()
