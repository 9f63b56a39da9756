import itertools

import category_encoders
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import blunt
from blunt.evasion.descriptions.category_encoders import _ONE_FEATURE, _SEVERAL_FEATURES

RNG = np.random.default_rng(0)
SHOPS = ["web", "mall", "kiosk", "rare"]
X = pd.DataFrame(
    {
        "zone": RNG.choice([1, 2, 4], 200),
        "shop": RNG.choice(SHOPS, 200, p=[0.4, 0.3, 0.2, 0.1]),
        "amount": RNG.integers(0, 9, 200).astype(float),
    }
)
Y = (X.amount + X.zone - 4 * (X.shop == "rare") + RNG.normal(size=200) > 5).to_numpy()
# The shop that helps the attacker most is known only to the encoder.
SCORED = np.flatnonzero(X.shop != "rare")[:20]
BUDGET = blunt.Budget(1, norm="linf", integer=["zone", "amount"], free=["shop"])


def worst_accuracy(model, zone_moves):
    is_safe = np.ones(len(SCORED), dtype=bool)
    moves = itertools.product(zone_moves, [*SHOPS, "new"], [-1, 0, 1])
    rows = X.iloc[SCORED]
    moved = [rows.assign(zone=rows.zone + a, shop=b, amount=rows.amount + c) for a, b, c in moves]
    for said in model.predict(pd.concat(moved, ignore_index=True)).reshape(len(moved), -1):
        is_safe &= said == Y[SCORED]
    return is_safe.mean()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("k", "name"), list(enumerate([*_ONE_FEATURE, *_SEVERAL_FEATURES])))
def test_each_listed_encoder_is_exact(k, name):
    is_tree = k % 2 == 0  # only trees can take an encoded number that moves
    encoder = getattr(category_encoders, name)(cols=["shop", "zone"] if is_tree else ["shop"])
    learner = DecisionTreeClassifier(max_depth=4) if is_tree else LogisticRegression()
    model = make_pipeline(encoder, learner).fit(X, Y)
    result = blunt.robust_score(model, X.iloc[SCORED], Y[SCORED], BUDGET, ceiling=False)
    assert (result.score, result.reason) == (worst_accuracy(model, [-1, 0, 1]), None)


@pytest.mark.filterwarnings("ignore")
def test_an_encoder_that_groups_rare_values_gets_the_search():
    encoder = category_encoders.CountEncoder(min_group_size=50)
    model = make_pipeline(encoder, LogisticRegression()).fit(X, Y)
    result = blunt.robust_score(model, X[:5], Y[:5], BUDGET, queries=5, ceiling=False)
    assert result.certified is None


def test_the_reason_for_a_step_that_builds_features_names_a_remedy_that_works():
    build = FunctionTransformer(lambda rows: rows.assign(product=rows.amount * rows.zone))
    rows = X[["zone", "amount"]]
    model = make_pipeline(build, DecisionTreeClassifier(max_depth=3)).fit(rows, Y)
    options = {"radius": 1, "norm": "linf", "integer": ["zone", "amount"]}
    searched = blunt.robust_score(model, rows[:20], Y[:20], blunt.Budget(**options), queries=100)
    assert "`derived`" in searched.reason
    budget = blunt.Budget(**options, derived={"product": "amount * zone"})
    solved = blunt.robust_score(model[1:], model[0].transform(rows[:20]), Y[:20], budget)
    assert (solved.score, solved.exact) == (searched.score, True)
