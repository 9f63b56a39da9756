import enumeration
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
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


@pytest.mark.filterwarnings("ignore")
def test_a_member_reads_the_gaps_of_a_sparse_file_as_in_training(run):
    """XGBoost takes them to be missing, and sends them the other way than a 0 here."""
    X = scipy.sparse.csr_matrix(np.tile([[0.0], [1.0], [2.0]], (20, 1)))
    y = np.tile([1, 0, 1], 20)
    members = [("trees", enumeration.xgb()), ("linear", LogisticRegression())]
    model = VotingClassifier(members, voting="soft", weights=[9, 1]).fit(X, y)
    joblib.dump(model, "model.pkl")
    dump_svmlight_file(X, y, "rows.svm")
    found = run("score model.pkl rows.svm --trust --budget 0 --no-ceiling --json").json
    assert found["clean_score"] == model.score(X, y) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("levels", [["web", "mall", "rare"], [30, 20, 10]])
def test_members_are_given_the_categories_of_their_training(levels):
    plain = pd.DataFrame({"shop": levels * 30})
    X = plain.astype(pd.CategoricalDtype(levels))
    y = np.tile([0, 1, 0], 30)
    members = [("a", enumeration.xgb()), ("b", enumeration.lgbm())]
    for count in (1, 2):
        model = VotingClassifier(members[:count], voting="soft").fit(X, y)
        result = blunt.robust_score(model, plain[y == 0], y[y == 0], blunt.Budget(0, free=["shop"]))
        assert (result.clean_score, result.score, result.method) == (1, 0, "members")
