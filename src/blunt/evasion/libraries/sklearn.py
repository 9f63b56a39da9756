"""skops files and pickles, and any estimator that follows scikit-learn's conventions."""

from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator, is_outlier_detector, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from blunt._messages import message
from blunt._names import listing
from blunt.evasion.descriptions import linear
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.wrappers import first_part, last_part
from blunt.evasion.libraries import sklearn_mlp, sklearn_trees
from blunt.evasion.libraries.base import TRUST_OPTION, FileFormat, ModelFunction, Refused, Schema
from blunt.evasion.libraries.sklearn_encoders import encoded_columns
from blunt.evasion.libraries.sklearn_nodes import check_trees

VERSION = 1  # of what `blunt train` adds to the skops files that it saves

# Types that we trust besides those that skops does. They are the parts of the learners that
# `blunt train` saves, and of similar ones. None of them runs anything that the file chooses.
_HARMLESS = {
    "builtins.slice",
    "collections.OrderedDict",
    "collections.defaultdict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
}
# The first bytes of zlib at each of its levels, and of gzip, bzip2 and xz.
_COMPRESSED = (b"x\x01", b"x^", b"x\x9c", b"x\xda", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")


def load(path: Path, trust: bool) -> Any:
    """Open a skops file, and check its trees. A type that might run code needs `trust`."""
    import skops.io

    types = skops.io.get_untrusted_types(file=path)
    others = sorted(set(types) - _HARMLESS)
    if others and not trust:
        said = f"holds {listing(others)}, which might run code; if you trust its source, open it "
        raise Refused(message(said, "with ", TRUST_OPTION))
    model = skops.io.load(path, trusted=types)
    version = getattr(model, "blunt_", {}).get("version", VERSION)
    if version != VERSION:
        raise Refused(f"has version {version!r}; upgrade blunt")
    check_trees(model)
    return model


def _load_pickle(path: Path, trust: bool) -> Any:
    import joblib

    return joblib.load(path)


FORMATS = [
    FileFormat("a skops file", lambda head, members: "schema.json" in members, load),
    FileFormat("a pickle", lambda head, _: head.startswith(b"\x80"), _load_pickle, runs_code=True),
    FileFormat(
        "a compressed pickle",
        lambda head, _: head.startswith(_COMPRESSED),
        _load_pickle,
        runs_code=True,
        other_remedy=", or if it is some other model, unpack it",
    ),
]


def schema(model: Any) -> Schema | None:
    if not (hasattr(model, "predict") or hasattr(model, "transform")):
        return None
    first = first_part(model)
    names = list(getattr(first, "feature_names_in_", ())) or None
    width = getattr(first, "n_features_in_", None)
    encoded = encoded_columns(model, names or list(range(width or 0)))
    return Schema(
        names=names,
        width=width,
        checks_columns=True,
        encoded=encoded.directly,
        encoded_later=encoded.later,
    )


def function(model: Any) -> ModelFunction | None:
    """Wrap a fitted regressor or outlier detector. Any other model gives None."""
    if not isinstance(model, BaseEstimator) or hasattr(model, "classes_"):
        return None
    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError):  # a TypeError says that it has no `fit`
        return None
    if is_outlier_detector(model) and hasattr(model, "predict"):
        return _Detector(model)
    return _Regressor(model) if is_regressor(model) else None


class _Regressor(ModelFunction):
    is_regression = True

    def __init__(self, model: Any) -> None:
        self.model = model

    def __call__(self, X: Any) -> Any:
        return self.model.predict(X)


class _Detector(ModelFunction):
    """An outlier detector, which predicts -1 for an outlier and 1 for any other row."""

    output = "scores"
    has_labels = True

    def __init__(self, model: Any) -> None:
        self.model = model
        self.classes = [-1, 1]

    def __call__(self, X: Any) -> Any:
        return self.model.decision_function(X)

    def labels(self, X: Any) -> Any:
        return self.model.predict(X)


def describe(learner: Any, preprocessing: Preprocessing) -> Any:
    """Describe a linear model, trees or a multi-layer perceptron. Any other learner gives None."""
    inner = getattr(learner, "function", None)
    if isinstance(inner, _Regressor):
        raise Unrecognised(
            f"there is no exact attack on the regressor {type(last_part(inner.model)).__name__}; "
            "one of trees or of a linear score has one once it is converted to ONNX"
        )
    if isinstance(inner, _Detector):
        raise Unrecognised(
            "there is no exact attack on the outlier detector "
            f"{type(last_part(inner.model)).__name__}"
        )
    for read in (linear.read, sklearn_trees.describe, sklearn_mlp.describe):
        description = read(learner, preprocessing)
        if description is not None:
            return description
    return None
