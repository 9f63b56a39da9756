"""Converted models against the enumeration, which asks the session itself about every point."""

import enumeration
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pandas as pd
import pytest
from onnxmltools.convert.common.data_types import FloatTensorType
from scipy.special import expit
from skl2onnx import to_onnx
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import blunt

OPSETS = {"": 17, "ai.onnx.ml": 3}
LEARNERS = [
    "logistic",
    "lda",
    "tree",
    "impure forest",
    "extra trees",
    "boosting",
    "ridge",
    "perceptron",
]
STEPS = ["standard", "min-max in place", "robust", "max-abs", "select"]
BOOSTERS = ["lgbm", "xgb", "catboost", "lgbm codes"]


def session_of(graph):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)


class Served:
    """A session as the enumeration calls a classifier."""

    def __init__(self, session, has_probabilities):
        self.session = session
        self.gives_logits = not has_probabilities

    def decision_function(self, X):
        scores = self.scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]

    def predict_proba(self, X):
        if not self.gives_logits:
            return self.scores(X)
        logits = self.decision_function(X)
        return expit(np.column_stack([-logits, logits]))

    def run(self, X):
        inputs = self.session.get_inputs()
        if not hasattr(X, "columns"):
            return self.session.run(None, {inputs[0].name: X.astype(np.float32)})
        kinds = {"tensor(string)": object, "tensor(float)": np.float32}
        feed = {each.name: X[[each.name]].to_numpy(kinds[each.type]) for each in inputs}
        return self.session.run(None, feed)

    def predict(self, X):
        return self.run(X)[0].ravel()

    def scores(self, X):
        scores = self.run(X)[1]
        if isinstance(scores, list):
            scores = [list(row.values()) for row in scores]
        return np.array(scores, dtype=float)


def drawn(rng, n_classes):
    numbers = rng.integers(enumeration.LOW, enumeration.HIGH + 1, (80, 3))
    cells = np.column_stack([numbers, rng.integers(4, size=80), rng.integers(2, size=80)])
    lean = cells @ rng.normal(size=5) + rng.normal(size=80)
    y = np.searchsorted(np.quantile(lean, np.arange(1, n_classes) / n_classes), lean)
    return cells.astype(float), y


def converted_pipeline(found, name, rng):
    step = enumeration.AFFINE[enumeration.pick(rng, STEPS)]()
    if found.container == "pandas":
        found.cells[:, :2][rng.random((80, 2)) < 0.15] = np.nan
        encoder = enumeration.ENCODERS[enumeration.pick(rng, ["sparse", "ordinal"])]()
        words = make_pipeline(SimpleImputer(missing_values="", strategy="constant"), encoder)
        numbers = make_pipeline(SimpleImputer(), step)
        step = make_column_transformer((numbers, enumeration.NUMBERS), (words, ["word"]))
    model = make_pipeline(step, enumeration.LEARNERS[name]())
    X = found.rows(found.cells)
    model.fit(X, found.y)
    if found.container == "pandas":
        sample = X[:1].drop(columns="flag").astype(dict.fromkeys(enumeration.NUMBERS, np.float32))
    else:
        sample = X[:1].astype(np.float32)
    return to_onnx(model, sample, target_opset=OPSETS), hasattr(model, "predict_proba")


def converted_booster(found, name, folder):
    X = found.rows(found.cells)
    types = [("X", FloatTensorType([None, 3]))]
    if name == "catboost":
        enumeration.catboost().fit(X, found.y).save_model(str(folder / "m.onnx"), format="onnx")
        return onnx.load(folder / "m.onnx")
    if name == "xgb":
        return onnxmltools.convert_xgboost(enumeration.xgb().fit(X, found.y), initial_types=types)
    coded = [0] if name == "lgbm codes" else []
    model = enumeration.lgbm().fit(X, found.y, categorical_feature=coded)
    return onnxmltools.convert_lightgbm(model, initial_types=types)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(len(LEARNERS) + len(BOOSTERS)))
def test_a_converted_model_is_exact(seed, tmp_path):
    rng = np.random.default_rng(seed)
    names = [*LEARNERS, *BOOSTERS]
    name = names[seed % len(names)]
    cells, y = drawn(rng, n_classes=3 if seed % 3 == 0 else 2)
    container = "pandas" if name in LEARNERS and seed % 2 else "float64"
    about = {"learner": name, "step": "none"}
    found = enumeration.Fitted(about, None, cells, y, container, name in enumeration.LINEAR)
    if name in BOOSTERS:
        graph = converted_booster(found, name, tmp_path)
        has_probabilities = True
    else:
        graph, has_probabilities = converted_pipeline(found, name, rng)
    found.booster = session_of(graph)
    found.model = Served(found.booster, has_probabilities)
    for _ in range(2):
        assert enumeration.check(found, rng).method in ("trees", "linear")


def test_float64_rows_are_cut_where_their_cast_is():
    """XGBoost's thresholds are the rows' own values, which round to either side."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    y = (X.sum(axis=1) > 0).astype(int)
    model = enumeration.xgb().fit(X, y)
    types = [("X", FloatTensorType([None, 3]))]
    session = session_of(onnxmltools.convert_xgboost(model, initial_types=types))
    for budget in (blunt.Budget(0.2, norm="linf"), blunt.Budget(0.3, norm="l2")):
        native = blunt.robust_score(model, X, y, budget, ceiling=False)
        served = blunt.robust_score(session, X, y, budget, ceiling=False)
        assert (served.score, served.reason) == (native.score, None)


def test_a_category_that_only_the_graph_knows_is_tried():
    X = pd.DataFrame({"shop": ["web", "mall", "rare"] * 9, "zone": [1, 2, 1] * 9})
    y = (X.shop == "rare").to_numpy(int)
    encoder = preprocessing.OneHotEncoder(drop="first")
    model = make_pipeline(
        make_column_transformer((encoder, ["shop", "zone"])), enumeration.LEARNERS["tree"]()
    )
    session = session_of(to_onnx(model.fit(X, y), X[:1], target_opset=OPSETS))
    result = blunt.robust_score(session, X[y == 0], y[y == 0], blunt.Budget(0, free=["shop"]))
    assert (result.score, result.method, set(result.X.shop)) == (0, "trees", {"rare"})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ([preprocessing.Normalizer(), enumeration.LEARNERS["logistic"]()], "Normalizer reads"),
        ([MLPClassifier(2, max_iter=5)], "one node of trees"),
    ],
)
def test_any_other_graph_gets_the_search_with_its_reason(parts, reason):
    cells, y = drawn(np.random.default_rng(0), 2)
    X = cells.astype(np.float32)
    session = session_of(to_onnx(make_pipeline(*parts).fit(X, y), X[:1], target_opset=OPSETS))
    result = blunt.robust_score(session, X, y, blunt.Budget(0.01), queries=5, ceiling=False)
    assert result.certified is None
    assert reason in result.reason


@pytest.mark.parametrize("regressor", [Ridge(), DecisionTreeRegressor(max_depth=3)])
def test_the_reason_for_a_regressor_names_a_remedy_that_works(regressor):
    cells, y = drawn(np.random.default_rng(0), 2)
    X = cells[:, :2]
    budget = blunt.Budget(1, norm="linf", integer=True)
    options = {"threshold": 0.45, "queries": 50, "ceiling": False}
    searched = blunt.robust_score(regressor.fit(X, y), X, y, budget, **options)
    assert f"the regressor {type(regressor).__name__}" in searched.reason
    session = session_of(to_onnx(regressor, X[:1].astype(np.float32), target_opset=OPSETS))
    solved = blunt.robust_score(session, X, y, budget, **options)
    assert (solved.score, solved.exact) == (searched.score, True)


def test_an_outlier_detector_is_named():
    X, _ = drawn(np.random.default_rng(0), 2)
    detector = IsolationForest(n_estimators=3, random_state=0).fit(X)
    result = blunt.robust_score(detector, X, detector.predict(X), blunt.Budget(0.1), queries=5)
    assert "the outlier detector IsolationForest" in result.reason


def test_a_converted_lightgbm_file_is_scored_in_silence(tmp_path, capfd):
    cells, y = drawn(np.random.default_rng(0), 2)
    types = [("X", FloatTensorType([None, 5]))]
    graph = onnxmltools.convert_lightgbm(enumeration.lgbm().fit(cells, y), initial_types=types)
    onnx.save(graph, tmp_path / "model.onnx")
    session = blunt.load_model(tmp_path / "model.onnx")
    assert blunt.robust_score(session, cells, y, blunt.Budget(0.1), ceiling=False).exact
    assert capfd.readouterr().err == ""
