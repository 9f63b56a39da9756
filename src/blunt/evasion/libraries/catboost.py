"""CatBoost's `.cbm` files and estimators."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from blunt._names import class_name
from blunt.data import frames
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import Features
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.trees import TreeModel
from blunt.evasion.libraries.base import FileFormat, ModelFunction, Schema
from blunt.evasion.libraries.catboost_trees import TreeReader, exported
from blunt.trees.forest import Ensemble

_CLASSIFYING_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll")
_EXACT_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "RMSE")
_MODELS = ("CatBoost", "CatBoostClassifier", "CatBoostRegressor", "CatBoostRanker")
_MAX_CELLS = 2 * 10**8  # about 1.5 GB of the statistics that are constant for each row
_PRECISION = 1e-14  # its sums are in float64, but a saved leaf has only about 16 digits


def load(path: Path, trust: bool) -> Any:
    """Open a `.cbm` file, as a `CatBoostClassifier` if the model classifies."""
    import catboost

    model = catboost.CatBoost().load_model(str(path))
    return catboost.to_classifier(model) if _classifies(model) else model


def _is_model_binary(head: bytes, members: list[str]) -> bool:
    return head.startswith(b"CBM1")


FORMATS = [FileFormat("a CatBoost model", _is_model_binary, load)]


def _is_fitted_model(model: Any) -> bool:
    return class_name(model) in [f"catboost.{name}" for name in _MODELS] and model.is_fitted()


def _loss(model: Any) -> str:
    return str(model.get_all_params().get("loss_function"))


def _classifies(model: Any) -> bool:
    has_classes = model.classes_ is not None and len(model.classes_) > 0
    return has_classes or _loss(model) in _CLASSIFYING_LOSSES


def _raw_scores(model: Any, X: Any) -> Any:
    import catboost

    return catboost.CatBoost.predict(model, X, prediction_type="RawFormulaVal")


def schema(model: Any) -> Schema | None:
    if not _is_fitted_model(model):
        return None
    names = list(model.feature_names_)
    is_unnamed = names == [str(k) for k in range(len(names))]
    return Schema(
        names=None if is_unnamed else names,
        width=len(names),
        words=model.get_cat_feature_indices(),
        hashed_scores=partial(_raw_scores, model),
    )


def function(model: Any) -> "RawFunction | None":
    """Wrap any fitted CatBoost model but a `CatBoostClassifier`, which needs no wrapper."""
    if _is_fitted_model(model) and class_name(model) != "catboost.CatBoostClassifier":
        return RawFunction(model)
    return None


class RawFunction(ModelFunction):
    """A regressor, a ranker, or what `catboost.train` returns."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.is_regression = not _classifies(model)
        if not self.is_regression:
            self.output = "logits"
            self.classes = np.asarray(model.classes_).tolist() or None

    def __call__(self, X: Any) -> Any:
        return self.model.predict(X)


def describe(learner: Any, preprocessing: Preprocessing) -> TreeModel | None:
    """CatBoost's trees as a `TreeModel`, or None if the learner is not CatBoost's."""
    inner = getattr(learner, "function", None)
    if isinstance(inner, RawFunction):
        model = inner.model
    elif class_name(learner) == "catboost.CatBoostClassifier":
        model = learner
    else:
        return None
    if _loss(model) not in _EXACT_LOSSES:
        raise Unrecognised(f"CatBoost's loss is not one of {list(_EXACT_LOSSES)}")
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise Unrecognised("CatBoost's text and embedding features have no exact attack")
    features, sample = preprocessing.trace()
    _require_training_order(model, sample)

    saved = exported(model)
    reader = TreeReader(saved, features, preprocessing)
    trees = [reader.tree(each) for each in saved.get("oblivious_trees") or saved["trees"]]
    if len(reader.constants) * len(preprocessing.budget.points) > _MAX_CELLS:
        raise Unrecognised("CatBoost combines the free columns in too many ways; score fewer rows")
    # CatBoost keeps no category's name, so each free column is looked up in an empty list.
    unnamed: dict[int, list[Any]] = {place: [] for place in reader.free_hashes}
    features = preprocessing.with_categories(features, unnamed, "CatBoost")
    features = Features.joined([features, Features.constant(len(reader.constants))])
    ensemble = Ensemble(
        trees=trees,
        encode=reader.encode,
        own_raw=partial(_raw_scores, model),
        precision=_PRECISION,
    )
    return TreeModel(ensemble, features, preprocessing)


def _require_training_order(model: Any, sample: Any) -> None:
    """Refuse a frame that CatBoost would reorder by name, since our trees go by position."""
    names = [str(name) for name in frames.column_names(sample)] if frames.is_frame(sample) else []
    if names != model.feature_names_ and set(names) >= set(model.feature_names_):
        raise Unrecognised("CatBoost is given its columns in another order than it was trained on")
