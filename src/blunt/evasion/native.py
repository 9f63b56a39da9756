"""Boosters and ONNX sessions, which are not classifiers, as functions from rows to scores."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, cast

import numpy as np

from blunt._names import class_name
from blunt._runtime import execution
from blunt.evasion.outputs import Output

# By the objective, LightGBM's and then XGBoost's.
_OUTPUT_OF: dict[str, Output] = {
    **dict.fromkeys(("binary", "cross_entropy", "multiclass", "multiclassova"), "probabilities"),
    **dict.fromkeys(("binary:logistic", "binary:hinge"), "probabilities"),
    **dict.fromkeys(("reg:logistic", "multi:softprob"), "probabilities"),
    **dict.fromkeys(("binary:logitraw", "multi:softmax"), "logits"),
}


@dataclass(frozen=True)
class Stored:
    """What a model has kept of the columns that it was trained on."""

    names: list[str] | None
    width: int | None
    categorical: list[int]  # the places that it reads as categories
    categories: list[list[Any]]  # the values of those, if it has them
    as_matrix: bool  # whether it takes a matrix of numbers and codes, or else a frame
    highest: dict[int, float] = field(default_factory=dict)  # the most seen at some places


class LightGBMFunction:
    def __init__(self, booster: Any) -> None:
        self.booster, self._threads = booster, execution.current().threads or 0
        self._dump = booster.dump_model(num_iteration=1)
        self.objective = self._dump.get("objective", "custom").split()[0]
        self.output = _OUTPUT_OF.get(self.objective)
        self.classes = getattr(booster, "blunt_classes", None)

    def __call__(self, X: Any, *, raw: bool = False) -> Any:
        return self.booster.predict(X, raw_score=raw, num_threads=self._threads)

    @cached_property
    def stored(self) -> Stored:
        names, infos = self._dump["feature_names"], self._dump["feature_infos"]
        listed = self.booster.params.get("categorical_feature") or self.booster.params.get(
            "categorical_column"
        )
        places = {k for k, name in enumerate(names) if infos.get(name, {}).get("values")}
        places |= {k for k in listed or () if isinstance(k, int)}
        is_unnamed = names == [f"Column_{k}" for k in range(len(names))]
        categories = self.booster.pandas_categorical or []
        highest = {k: infos[name]["max_value"] for k, name in enumerate(names) if name in infos}
        kept = sorted(places), categories, True, highest
        return Stored(None if is_unnamed else names, len(names), *kept)


class XGBoostFunction:
    def __init__(self, booster: Any) -> None:
        self.booster = booster
        self.saved = json.loads(booster.save_raw("json"))["learner"]
        self.objective = self.saved["objective"]["name"]
        self.output = _OUTPUT_OF.get(self.objective)
        # A classifier stops at its best round, and a booster does not.
        best = booster.attr("best_iteration") if booster.attr("scikit_learn") else None
        self.rounds = booster.num_boosted_rounds() if best is None else int(best) + 1

    def __call__(self, X: Any, *, raw: bool = False) -> Any:
        import xgboost

        types = self.booster.feature_types
        rows = xgboost.DMatrix(X, feature_types=types, enable_categorical=True)
        options = {"validate_features": False, "iteration_range": (0, self.rounds)}
        return self.booster.predict(rows, output_margin=raw or self.output == "logits", **options)

    @cached_property
    def stored(self) -> Stored:
        booster = self.saved["gradient_booster"]
        kept = booster.get("gbtree", booster)["model"].get("cats", {}).get("enc")
        places = [k for k, kind in enumerate(self.booster.feature_types or ()) if kind == "c"]
        categories = [_xgboost_categories(kept[k]) for k in places] if kept else []
        return Stored(
            self.booster.feature_names, self.booster.num_features(), places, categories, True
        )


def _xgboost_categories(kept: dict[str, Any]) -> list[Any]:
    if "offsets" not in kept:
        return list(kept["values"])
    if not all(0 <= byte < 128 for byte in kept["values"]):  # XGBoost garbles other characters
        return [None] * (len(kept["offsets"]) - 1)
    return [bytes(kept["values"][start:end]).decode() for start, end in pairwise(kept["offsets"])]


class OnnxFunction:
    """It has one input for all columns, or one for each, named after it."""

    output = None

    def __init__(self, session: Any) -> None:
        self._session, self._inputs = session, session.get_inputs()
        scores = [
            out for out in session.get_outputs() if "float" in out.type or "double" in out.type
        ]
        if not scores:
            raise ValueError("the ONNX model gives no scores; export it with its probabilities")
        self._scores, first = scores[0].name, self._inputs[0]
        self._types = [_ONNX_TYPES.get(each.type, object) for each in self._inputs]
        self.precision = max(np.finfo(t).eps if np.dtype(t).kind == "f" else 0 for t in self._types)
        self._batch = first.shape[0] if isinstance(first.shape[0], int) else None
        self.classes: list[Any] | None = None  # known after a call, if it names them
        if len(self._inputs) > 1:
            self.stored = Stored(
                [each.name for each in self._inputs], len(self._inputs), [], [], False
            )
        else:
            is_fixed = all(isinstance(side, int) for side in first.shape[1:])
            self.stored = Stored(
                None, int(np.prod(first.shape[1:])) if is_fixed else None, [], [], True
            )

    def __call__(self, X: Any) -> Any:
        X = X.toarray() if hasattr(X, "toarray") else X
        given = (
            [X] if len(self._inputs) == 1 else [np.asarray(X[each.name]) for each in self._inputs]
        )
        size, parts = self._batch or len(X), []
        for start in range(0, len(X), size):
            rows = np.minimum(np.arange(start, start + size), len(X) - 1)
            feed = {}
            for each, dtype, cells in zip(self._inputs, self._types, given, strict=True):
                is_fixed = all(isinstance(side, int) for side in each.shape[1:])
                part = np.asarray(cells)[rows].astype(dtype)
                feed[each.name] = part.reshape(size, *each.shape[1:]) if is_fixed else part
            (scores,) = self._session.run([self._scores], feed)
            if isinstance(scores, list):  # a mapping from classes to scores for each row
                self.classes, scores = list(scores[0]), [list(row.values()) for row in scores]
            parts.append(np.reshape(scores, (size, -1)))
        return np.concatenate(parts)[: len(X)]


_ONNX_TYPES: dict[str, Any] = {"tensor(float)": np.float32} | {
    f"tensor({name})": np.dtype(name).type
    for name in ("double", "float16", "bool", "int64", "int32", "int8", "uint8")
}
_FUNCTIONS = {
    "lightgbm.Booster": LightGBMFunction,
    "xgboost.Booster": XGBoostFunction,
    "onnxruntime.InferenceSession": OnnxFunction,
}
_PASS_ROWS_ON = {
    *("sklearn.FixedThresholdClassifier", "sklearn.TunedThresholdClassifierCV"),
    *("sklearn.CalibratedClassifierCV", "sklearn.FrozenEstimator"),
    *("sklearn.GridSearchCV", "sklearn.RandomizedSearchCV"),
    *("blunt.RobustClassifier", "blunt.TwoStageClassifier"),
}


def native_function(model: Any) -> Any:
    """None for any other model."""
    return _FUNCTIONS[class_name(model)](model) if class_name(model) in _FUNCTIONS else None


def stored_columns(model: Any) -> Stored:
    """For a native model or a classifier."""
    if (function := native_function(model)) is not None:
        return cast(Stored, function.stored)
    if class_name(model).startswith("catboost."):
        names = list(model.feature_names_)
        is_unnamed = names == [str(k) for k in range(len(names))]
        return Stored(
            None if is_unnamed else names, len(names), model.get_cat_feature_indices(), [], False
        )
    if hasattr(model, "booster_") or hasattr(model, "get_booster"):
        stored = stored_columns(
            model.booster_ if hasattr(model, "booster_") else model.get_booster()
        )
        return replace(stored, as_matrix=stored.names is None)
    if class_name(model) in _PASS_ROWS_ON:
        inner = getattr(model, "calibrated_classifiers_", [model])[0]
        learners = (getattr(inner, n, None) for n in ("best_estimator_", "estimator_", "estimator"))
        return stored_columns(next(each for each in learners if each is not None))
    names = list(getattr(model, "feature_names_in_", ()))
    return Stored(names or None, getattr(model, "n_features_in_", None), [], [], False)
