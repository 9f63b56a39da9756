import enumeration
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import blunt


def voting():
    members = [(name, enumeration.LEARNERS[name]()) for name in ("logistic", "xgb", "forest")]
    return VotingClassifier(members, voting="soft", weights=[2, 1, 1])


def calibrated(name, method="sigmoid"):
    return CalibratedClassifierCV(enumeration.LEARNERS[name](), cv=2, method=method)


MODELS = [
    voting,
    lambda: calibrated("linear svc"),
    lambda: calibrated("lgbm", "isotonic"),
    lambda: make_pipeline(StandardScaler(), voting()),
    lambda: FixedThresholdClassifier(calibrated("tree"), threshold=0.3, pos_label=0),
    lambda: TunedThresholdClassifierCV(calibrated("logistic"), cv=2, thresholds=9),
]


def grid(seed):
    rng = np.random.default_rng(seed)
    cells = rng.integers(enumeration.LOW, enumeration.HIGH + 1, (80, 5)).astype(float)
    lean = cells[:, :3] @ rng.normal(size=3) + rng.normal(size=80) / 2
    return cells, (lean > np.median(lean)).astype(int)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(len(MODELS)))
def test_the_truth_lies_within_the_members_bracket(seed):
    cells, y = grid(seed)
    model = MODELS[seed % len(MODELS)]().fit(cells[:, :3], y)
    about = {"learner": "average", "step": "none"}
    found = enumeration.Fitted(about, model, cells, y, "float64", is_linear=False)
    for case in range(3):
        result = enumeration.check(found, np.random.default_rng([seed, case]), must_settle=False)
        assert result.method == "members"
        assert result.certified is not None


def test_the_bracket_of_calibrated_linear_models_is_narrow():
    cells, y = grid(0)
    X = cells[:, :3]
    model = calibrated("logistic").fit(X, y)
    budget = blunt.Budget(0.5, norm="linf")
    result = blunt.robust_score(model, X, y, budget, ceiling=False)
    assert result.score - 0.02 <= result.certified <= result.score < result.clean_score
    costs = blunt.evasion_cost(model, X[:20], y[:20], budget)
    assert costs.method == "members"


def test_a_category_that_only_the_members_know_is_tried():
    X = pd.DataFrame({"shop": ["web", "mall", "rare"] * 9, "amount": np.arange(27.0) % 2})
    y = (X.shop == "rare").to_numpy(int)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["shop"]))
    member = make_pipeline(encoder, enumeration.LEARNERS["tree"]())
    model = VotingClassifier([("a", member), ("b", member)], voting="soft").fit(X, y)
    result = blunt.robust_score(model, X[y == 0], y[y == 0], blunt.Budget(0, free=["shop"]))
    assert (result.score, result.method) == (0, "members")


def test_one_member_without_an_exact_attack_leaves_the_search():
    cells, y = grid(0)
    model = VotingClassifier([("a", LogisticRegression()), ("b", GaussianNB())], voting="soft")
    result = blunt.robust_score(model.fit(cells, y), cells, y, blunt.Budget(0.1), queries=5)
    assert result.certified is None
    assert "in a member of the model, there is no exact attack on a GaussianNB" in result.reason
