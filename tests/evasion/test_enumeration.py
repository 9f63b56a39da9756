import enumeration
import numpy as np
import pytest

from blunt.evasion.attacks import search
from blunt.evasion.attacks.base import Outcome
from blunt.evasion.models import trees


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(2 * len(enumeration.LEARNERS)))
def test_the_truth_lies_between_certified_and_score(seed):
    assert len(list(enumeration.run(seed, cases=2))) == 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["impure forest", "hist", "lgbm", "xgb", "catboost one-hot"])
def test_the_mixed_integer_programme_alone_keeps_the_bracket(name, monkeypatch):
    monkeypatch.setattr(trees, "_solve", lambda batch, *_: nothing_found(batch))
    monkeypatch.setattr(trees, "_NODES_PER_MILP_NODE", 1)
    monkeypatch.setattr(trees, "_MILP_SECONDS_PER_NODE", 1)
    monkeypatch.setattr(search, "run", lambda *_: Outcome("search", "it was left out"))
    first, count = list(enumeration.LEARNERS).index(name), len(enumeration.LEARNERS)
    seeds = range(first, first + 2 * count, count)
    results = [each for seed in seeds for each in enumeration.run(seed, 3, must_settle=False)]
    assert any(each.exact and each.score < each.clean_score for each in results)


def nothing_found(batch):
    return np.zeros((0, len(batch.cells.columns) + 1), dtype=np.int64)
