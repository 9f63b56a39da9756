import enumeration
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import blunt
from blunt.evasion.descriptions import trees
from blunt.evasion.searches import search


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(2 * len(enumeration.LEARNERS)))
def test_the_truth_lies_between_certified_and_score(seed):
    assert len(list(enumeration.run(seed, cases=2))) == 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["forest", "impure forest", "hist", "xgb", "catboost one-hot"])
def test_the_dual_solver_alone_is_exact(name, monkeypatch):
    monkeypatch.setattr(trees, "_MAX_NODES_BY_BOXES", 0)
    monkeypatch.setattr(search, "run", lambda *_: "search")
    first = list(enumeration.LEARNERS).index(name)
    count = len(enumeration.LEARNERS)
    seeds = range(first, first + 2 * count, count)
    results = [each for seed in seeds for each in enumeration.run(seed, 3)]
    assert any(each.exact and each.score < each.clean_score for each in results)


def test_a_model_that_works_in_place_cannot_reach_the_callers_frame():
    X = pd.DataFrame({"a": np.arange(8, dtype=np.float32), "b": np.arange(8.0) % 3})
    y, before = X["a"] > 3, X.copy()
    model = LogisticRegression().fit(X, y)

    def writing(rows):
        cells = rows["a"].to_numpy()
        cells.flags.writeable = True
        answer, cells[:] = model.predict_proba(rows.copy()), 0
        return answer

    blunt.robust_score(writing, X, y, blunt.Budget(1, frozen=["a"]), queries=20)
    pd.testing.assert_frame_equal(X, before)
