"""Seeded models and budgets on small integer grids, with the truth from asking about every point.

    python tests/enumeration.py FIRST LAST

runs those seeds, and prints each case that fails. Only `check` calls the product.
"""

import collections
import itertools
import sys
import warnings
from dataclasses import dataclass

import category_encoders
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from catboost import CatBoostClassifier, CatBoostError
from imblearn import ensemble as balanced
from lightgbm import LGBMClassifier
from sklearn import ensemble, linear_model, metrics, preprocessing, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.model_selection import TunedThresholdClassifierCV as TunedThreshold
from sklearn.pipeline import make_pipeline, make_union
from xgboost import XGBClassifier, XGBRFClassifier

import blunt

NUMBERS, WORDS, LOW, HIGH = ["a", "b", "c"], ["north", "east", "south", "west"], -2, 4


def lgbm(**options):
    small = {"min_child_samples": 2, "min_data_per_group": 2, "cat_smooth": 1, "num_leaves": 6}
    return LGBMClassifier(n_estimators=6, verbose=-1, n_jobs=1, **small | options)


def xgb(**options):
    small = {"n_estimators": 5, "max_depth": 3, "max_cat_to_onehot": 2, "min_child_weight": 0}
    return XGBClassifier(n_jobs=1, enable_categorical=True, **small | options)


def catboost(**options):
    small = {"iterations": 6, "depth": 3, "learning_rate": 0.5, "thread_count": 1}
    return CatBoostClassifier(verbose=0, allow_writing_files=False, **small | options)


LINEAR = {
    "logistic": lambda: linear_model.LogisticRegression(),
    "logistic cv": lambda: linear_model.LogisticRegressionCV(Cs=2, cv=2),
    "ridge": lambda: linear_model.RidgeClassifier(),
    "ridge cv": lambda: linear_model.RidgeClassifierCV(),
    "perceptron": lambda: linear_model.Perceptron(),
    "sgd": lambda: linear_model.SGDClassifier(loss="modified_huber", alpha=0.1, random_state=0),
    "lda": lambda: LinearDiscriminantAnalysis(),
    "linear svc": lambda: svm.LinearSVC(random_state=0),
    "svc": lambda: svm.SVC(kernel="linear"),
}
TREES = {
    "tree": lambda: tree.DecisionTreeClassifier(random_state=0),
    "extra tree": lambda: tree.ExtraTreeClassifier(random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(4, random_state=0),  # so that votes tie
    "impure forest": lambda: ensemble.RandomForestClassifier(4, min_samples_leaf=3, random_state=0),
    "extra trees": lambda: ensemble.ExtraTreesClassifier(4, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
    "hist": lambda: ensemble.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=2),
    "adaboost": lambda: ensemble.AdaBoostClassifier(
        tree.DecisionTreeClassifier(max_depth=2), n_estimators=5, random_state=0
    ),
    "bagging": lambda: ensemble.BaggingClassifier(n_estimators=4, max_features=0.7, random_state=0),
    "balanced forest": lambda: balanced.BalancedRandomForestClassifier(4, random_state=0),
    "balanced bagging": lambda: balanced.BalancedBaggingClassifier(n_estimators=4, random_state=0),
    "rusboost": lambda: balanced.RUSBoostClassifier(n_estimators=5, random_state=0),
    "lgbm": lgbm,
    "lgbm dart": lambda: lgbm(boosting_type="dart"),
    "lgbm rf": lambda: lgbm(boosting_type="rf", subsample=0.7, subsample_freq=1),
    "lgbm zero is missing": lambda: lgbm(zero_as_missing=True),
    "xgb": xgb,
    "xgb dart": lambda: xgb(booster="dart", rate_drop=0.5),
    "xgb marker": lambda: xgb(missing=0.0),
    "xgb rf": lambda: XGBRFClassifier(n_estimators=4, max_depth=3, n_jobs=1),
    "catboost": catboost,
    "catboost one-hot": lambda: catboost(one_hot_max_size=9, nan_mode="Max"),
    "catboost lossguide": lambda: catboost(grow_policy="Lossguide"),
    "catboost buckets": lambda: catboost(
        simple_ctr=["Buckets", "Counter"], combinations_ctr=["Borders:CtrBorderCount=50", "Counter"]
    ),
}
OF_TWO = {
    "lgbm cross entropy": lambda: lgbm(objective="cross_entropy"),
    "lgbm regression": lambda: lgbm(objective="regression", learning_rate=0.5),
    **{
        f"xgb {name}": lambda name=name: xgb(objective=name)
        for name in ("binary:logitraw", "binary:hinge", "reg:logistic", "reg:squarederror")
    },
    "boosting exponential": lambda: ensemble.GradientBoostingClassifier(
        loss="exponential", n_estimators=5, random_state=0
    ),
}
OF_THREE = {
    "xgb softmax": lambda: xgb(objective="multi:softmax"),
    "lgbm one against all": lambda: lgbm(objective="multiclassova"),
}
LEARNERS = LINEAR | TREES | OF_TWO | OF_THREE
AFFINE = {
    "none": lambda: "passthrough",
    "standard": lambda: preprocessing.StandardScaler(),
    "in place": lambda: preprocessing.StandardScaler(copy=False),
    "min-max in place": lambda: preprocessing.MinMaxScaler(copy=False),
    "max-abs": lambda: preprocessing.MaxAbsScaler(),
    "robust": lambda: preprocessing.RobustScaler(),
    "select": lambda: SelectKBest(k=2),
    "union": lambda: make_union(preprocessing.MaxAbsScaler(), "passthrough"),
}
MIXING = {"pca": lambda: PCA(2), "svd": lambda: TruncatedSVD(2, random_state=0)}
MONOTONE = {
    "arcsinh": lambda: preprocessing.FunctionTransformer(np.arcsinh),
    "negative": lambda: preprocessing.FunctionTransformer(np.negative),
    "log1p": lambda: make_pipeline(
        preprocessing.MinMaxScaler((3, 4)), preprocessing.FunctionTransformer(np.log1p)
    ),
    "clipped": lambda: preprocessing.MinMaxScaler(clip=True),
    "quantile": lambda: preprocessing.QuantileTransformer(n_quantiles=9),
    "power": lambda: preprocessing.PowerTransformer(),
    "binary": lambda: preprocessing.Binarizer(threshold=1),
    "bins": lambda: preprocessing.KBinsDiscretizer(3, encode="ordinal", strategy="uniform"),
}
STEPWISE = {
    "one-hot bins": lambda: preprocessing.KBinsDiscretizer(3, strategy="uniform"),
    "one-hot numbers": lambda: preprocessing.OneHotEncoder(handle_unknown="ignore"),
}
ENCODERS = {
    "sparse": lambda: preprocessing.OneHotEncoder(handle_unknown="ignore"),
    "dense": lambda: preprocessing.OneHotEncoder(drop="first", sparse_output=False),
    "ordinal": lambda: preprocessing.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1
    ),
    "target": lambda: preprocessing.TargetEncoder(cv=2),
    "weight of evidence": lambda: category_encoders.WOEEncoder(),
    "binary digits": lambda: category_encoders.BinaryEncoder(),
}
ARRAYS = {
    "float64": lambda cells: cells,
    "float32": lambda cells: cells.astype(np.float32),
    "int": lambda cells: cells.astype(int),
    "csr": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_array,
}
FRAMES = ["pandas", "pandas float32", "categorical", "polars"]
WRAPPERS = {
    "threshold": lambda m: FixedThresholdClassifier(m, threshold=0.3),
    "tuned": lambda m: TunedThreshold(m, cv=2, thresholds=9, random_state=0),
    "sigmoid": lambda m: CalibratedClassifierCV(m, cv=2, ensemble=False),
    "isotonic": lambda m: CalibratedClassifierCV(m, cv=2, ensemble=False, method="isotonic"),
    "search": lambda m: GridSearchCV(m, {}, cv=2),
}
BY_LABEL = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "recall": metrics.recall_score,
    "precision": metrics.precision_score,
    "f1": metrics.f1_score,
    "jaccard": metrics.jaccard_score,
}
BY_RANK = ["roc_auc", "average_precision"]


def pick(rng, options):
    return list(options)[rng.integers(len(options))]


@dataclass
class Fitted:
    about: dict
    model: object
    cells: np.ndarray  # the numbers, then the word's position (-1 for a new word), then a flag
    y: np.ndarray
    container: str
    is_linear: bool
    booster: object = None  # what is attacked in the model's place

    def rows(self, cells):
        if self.container in ARRAYS:
            return ARRAYS[self.container](cells[:, :3].copy())
        kind = np.float32 if self.container == "pandas float32" else np.float64
        columns = {name: cells[:, k].astype(kind) for k, name in enumerate(NUMBERS)}
        words = [[*WORDS, "elsewhere"][int(k)] for k in cells[:, 3]]
        if self.container == "categorical":
            words = pd.Categorical(words, WORDS)
        columns |= {"word": words, "flag": cells[:, 4] > 0}
        return (pl if self.container == "polars" else pd).DataFrame(columns)


def fitted(seed):
    """Draws again until the libraries accept the combination."""
    np.random.seed(seed)  # noqa: NPY002 (some encoders draw from NumPy's global generator)
    for attempt in itertools.count():
        try:
            return _fit(np.random.default_rng([seed, attempt]), seed)
        except (ValueError, TypeError, AttributeError, RuntimeError, CatBoostError):
            assert attempt < 200


def _fit(rng, seed):
    name = list(LEARNERS)[seed % len(LEARNERS)]
    classes = 3 if name in OF_THREE or (name not in [*OF_TWO, "svc"] and rng.random() < 0.3) else 2
    count = rng.integers(30, 90)
    cells = np.column_stack(
        [
            rng.integers(LOW, HIGH + 1, (count, 3)),
            rng.integers(4, size=count),
            rng.random(count) < 0.5,
        ]
    ).astype(float)
    lean = cells[:, :3] @ rng.normal(size=3) + 2 * rng.normal(size=4)[cells[:, 3].astype(int)]
    lean += 2 * cells[:, 4] + rng.normal(size=count) - 4 * (cells[:, 0] == 0) * rng.random()
    y = np.searchsorted(np.quantile(lean, np.arange(1, classes) / classes), lean)
    container = pick(rng, [*ARRAYS, *FRAMES, *FRAMES, "categorical"])
    steps = AFFINE | (
        MIXING | dict(list(MONOTONE.items())[:3]) if name in LINEAR else MONOTONE | STEPWISE
    )
    about = {"learner": name, "container": container, "step": pick(rng, ["none"] * 4 + list(steps))}
    numeric = [steps[about["step"]]()]
    if container in FRAMES and rng.random() < 0.5:
        cells[:, :2][rng.random((count, 2)) < 0.15] = np.nan
        about["missing"] = pick(rng, ["kept", "filled", "marked"])
        if about["missing"] != "kept":
            numeric.insert(0, SimpleImputer(add_indicator=about["missing"] == "marked"))
    library, model = name.split()[0], LEARNERS[name]()
    if container in ARRAYS:
        parts = numeric
    elif container == "categorical" and library in ("lgbm", "xgb", "hist") and rng.random() < 0.7:
        parts, about["step"] = [], "native categories"
    elif container != "polars" and library == "catboost" and rng.random() < 0.8:
        parts, about["step"] = [], "native categories"
        model = CatBoostClassifier(**model.get_params(), cat_features=("word",))
    else:
        about["encoder"] = pick(rng, ENCODERS)
        blocks = [(make_pipeline(*numeric), NUMBERS), (ENCODERS[about["encoder"]](), ["word"])]
        threshold = pick(rng, [0.0, 1.0])
        parts = [
            make_column_transformer(*blocks, remainder="passthrough", sparse_threshold=threshold)
        ]
    model = make_pipeline(*parts, model) if parts and parts != ["passthrough"] else model
    found = Fitted(about, model, cells, y, container, name in LINEAR)
    if rng.random() < 0.3:
        about["wrapper"] = pick(rng, [*WRAPPERS, "frozen"] if classes == 2 else ["search"])
        if about["wrapper"] == "frozen":  # calibrated on wrong labels, so its slope is reversed
            model.fit(found.rows(cells), y)
            found.model = CalibratedClassifierCV(FrozenEstimator(model)).fit(
                found.rows(cells), 1 - y
            )
            return found
        found.model = WRAPPERS[about["wrapper"]](model)
    found.model.fit(found.rows(cells), y).predict(found.rows(cells))
    if name in ("lgbm", "lgbm rf", "xgb", "xgb dart", *OF_THREE) and rng.random() < 0.7:
        kept = getattr(found.model, "get_booster", lambda: getattr(found.model, "booster_", None))
        found.booster = kept()
        about["booster"] = found.booster is not None
    return found


def draw_budget(rng, found):
    names = [0, 1, 2] if found.container in ARRAYS else NUMBERS
    norm = pick(rng, ["linf", "linf", "l1", "l2"])
    options = {"norm": norm, "radius": pick(rng, [1, 1.5, 2, 2.5]), "integer": True, "free": []}
    roles = dict(zip(names, rng.choice(7, 3, replace=False), strict=True))
    for role, option in enumerate(
        ["frozen", "free"] + ["increase_only", "decrease_only"] * (norm == "linf")
    ):
        options[option] = [name for name in names if roles[name] == role]
    if options["free"] or rng.random() < 0.5:
        options["bounds"] = (LOW - rng.integers(2), HIGH + rng.integers(2))
    if rng.random() < 0.3:
        options["scale"] = {name: pick(rng, [0.5, 1, 1.5]) for name in names}
    if found.container in FRAMES:
        options["free"] += [name for name in ("word", "flag") if rng.random() < 0.3]
    if rng.random() < 0.3:
        options["movers"] = list(range(1, found.y.max() + 1))
    return options


def allowed_points(row, label, options, found, scored):
    """Every point that the budget allows, written out from its documented meaning."""
    if label not in options.get("movers", [label]):
        return row[None]
    names = [0, 1, 2] if found.container in ARRAYS else NUMBERS
    (low, high), radius = options.get("bounds", (-99, 99)), options["radius"]
    units = np.array([options.get("scale", {}).get(name, 1) for name in names])
    values = []
    for k, name in enumerate(names):
        steps = range(
            0 if name in options.get("increase_only", []) else -4,
            1 if name in options.get("decrease_only", []) else 5,
        )
        if name in options["free"]:
            values.append([*range(low, high + 1)] + [np.nan] * bool(np.isnan(scored[:, k]).any()))
        elif name in options["frozen"] or np.isnan(row[k]):
            values.append([row[k]])
        else:
            values.append([row[k] + step for step in steps if low <= row[k] + step <= high])
    takes_new_words = found.container != "categorical" and found.about.get("encoder") != "dense"
    values.append(range(-takes_new_words, 4) if "word" in options["free"] else [row[3]])
    values.append([0, 1] if "flag" in options["free"] else [row[4]])
    points = np.array(list(itertools.product(*values)), dtype=float)
    paid = [name not in options["free"] for name in names]
    moves = np.nan_to_num(points[:, :3] - row[:3]) / units * paid
    order = {"l1": 1, "l2": 2, "linf": np.inf}[options["norm"]]
    return points[np.linalg.norm(moves, order, axis=1) <= radius + 1e-9]


def flagging(found, cells, y, weight, point):
    """The model's `predict`, or that of an operating point, as the documents define it."""
    model, positive = found.model, point.get("pos_label", 1)
    if not {"threshold", "max_fpr"} & set(point):
        return model.predict

    def score(X):
        if hasattr(model, "predict_proba"):
            return model.predict_proba(X)[:, positive].astype(float)
        return model.decision_function(X) * (2 * positive - 1)

    threshold = point.get("threshold")
    if threshold is None:
        scores, shares = score(found.rows(cells))[y != positive], weight[y != positive]
        above = np.nextafter(scores, np.inf)
        allowed = point["max_fpr"] * shares.sum() + 1e-9
        threshold = min(t for t in above if shares[scores >= t].sum() <= allowed)
    return lambda X: np.where(score(X) >= threshold, positive, 1 - positive)


def truth(found, points, y, scoring, weight, predict, positive):
    model, ends = found.model, np.cumsum([len(each) for each in points])[:-1]

    def each_row(method):
        return np.split(method(found.rows(np.concatenate(points))), ends)

    if scoring in BY_LABEL:
        said = [np.ravel(s)[np.argmax(s != k)] for s, k in zip(each_row(predict), y, strict=True)]
        named = {} if "accuracy" in scoring else {"pos_label": positive}
        return BY_LABEL[scoring](y, said, sample_weight=weight, **named)
    # A booster gives probabilities, in which two sums that differ by a rounding may tie.
    has_margins = not found.booster or getattr(model, "gives_logits", False)
    if scoring in BY_RANK and hasattr(model, "decision_function") and has_margins:
        scores = each_row(model.decision_function)
    else:
        scores = [shares[:, 1] for shares in each_row(model.predict_proba)]
    worst = np.array([each.min() if k else each.max() for each, k in zip(scores, y, strict=True)])
    if scoring == "average_precision":
        return least_average_precision(scores, y, weight)
    if scoring == "roc_auc":
        return metrics.roc_auc_score(y, worst, sample_weight=weight)
    loss = metrics.log_loss if scoring == "neg_log_loss" else metrics.brier_score_loss
    return -loss(y, worst, sample_weight=weight)


def least_average_precision(scores, y, weight):
    """Negatives go to their highest, and positives to any of their few lowest, in every way."""
    choices = [np.unique(s)[:8] if k else [s.max()] for s, k in zip(scores, y, strict=True)]
    ways = np.array(list(itertools.product(*choices)))
    above = (ways[:, None, :] >= ways[:, :, None]) * weight
    return ((above @ y / above.sum(axis=2)) @ (weight * y) / (weight @ y)).min()


def as_cells(X):
    if not hasattr(X, "columns"):
        return np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=float)
    words = [WORDS.index(word) if word in WORDS else -1 for word in X["word"]]
    return np.column_stack([*(X[name] for name in NUMBERS), words, X["flag"]]).astype(float)


def check(found, rng, must_settle=True):
    """Asserts what `robust_score` promises, and returns its result."""
    options = draw_budget(rng, found)
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(found.y == k))[:3] for k in np.unique(found.y)]
    )
    cells, y = found.cells[rows], found.y[rows]
    scorings = ["accuracy", "balanced_accuracy"]
    if found.y.max() == 1:
        scorings += [*BY_LABEL, *BY_RANK, "roc_auc"]
        is_regression = found.about["learner"].endswith(("regression", "error", "logitraw"))
        if hasattr(found.model, "predict_proba") and not is_regression:
            scorings += ["neg_log_loss", "neg_brier_score"] * 2
    scoring, point = pick(rng, scorings), {}
    weight = rng.integers(1, 4, len(y)) if rng.random() < 0.3 else None
    if scoring in BY_LABEL and found.y.max() == 1 and not is_regression:
        point = pick(rng, [{}, {}, {"threshold": rng.random()}, {"max_fpr": pick(rng, [0, 0.4])}])
        point |= {"pos_label": 0} if rng.random() < 0.3 else {}
    found.about |= {"budget": options, "scoring": scoring, "point": point}
    points = [
        allowed_points(row, k, options, found, cells) for row, k in zip(cells, y, strict=True)
    ]
    weights = np.ones(len(y)) if weight is None else weight
    predict = flagging(found, cells, y, weights, point)
    true = truth(found, points, y, scoring, weights, predict, point.get("pos_label", 1))

    X, model = found.rows(cells), found.booster or found.model
    point |= {"scoring": scoring, "sample_weight": weight, "queries": 60}
    result = blunt.robust_score(model, X, y, blunt.Budget(**options), **point)
    rounding = 1e-12 if scoring in [*BY_LABEL, *BY_RANK] else 1e-5 * max(abs(true), 1)
    assert true <= result.score + rounding, (true, result)
    assert result.certified is None or result.certified <= true + rounding, (true, result)
    assert result.exact == (result.certified == result.score) == (result.reason is None)
    assert result.ceiling is None or result.score <= result.ceiling
    assert not any(note.startswith("No ceiling") for note in result.notes)
    moved = as_cells(result.X)
    np.testing.assert_array_equal(as_cells(X), cells[:, : moved.shape[1]])
    for point, allowed in zip(moved, points, strict=True):
        assert any(np.array_equal(point, each[: len(point)], equal_nan=True) for each in allowed)
    # Only a linear model behind a curved step may lack an exact attack.
    curved = found.is_linear and found.about["step"] in MONOTONE
    # Average precision also depends on the order of the positives among themselves.
    reordered = scoring == "average_precision" and "order of positive" in str(result.reason)
    unlisted = "CatBoost may know values" in str(result.reason)
    assert result.exact or curved or reordered or unlisted or not must_settle, result.reason
    return result


def run(seed, cases=4, must_settle=True):
    found = fitted(seed)
    for case in range(cases):
        try:
            yield check(found, np.random.default_rng([seed, case]), must_settle)
        except Exception as error:
            error.add_note(f"seed {seed}, case {case}: {found.about}")
            raise


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    counts = collections.Counter()
    for seed in range(*map(int, sys.argv[1:])):
        try:
            counts.update(f"{each.method}, exact={each.exact}" for each in run(seed))
        except Exception as error:
            counts["failed"] += 1
            print(repr(error)[:400], *getattr(error, "__notes__", []), flush=True)
    print(dict(counts))
