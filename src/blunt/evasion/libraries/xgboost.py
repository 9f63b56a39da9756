"""XGBoost's JSON and UBJSON files, boosters and estimators."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from blunt._names import class_name
from blunt._types import Floats
from blunt.budgets.rounding import FLOAT32
from blunt.data import frames, levels
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import MONOTONE, Features, as_numbers
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.trees import TreeModel
from blunt.evasion.libraries import ubjson
from blunt.evasion.libraries.base import FileFormat, ModelFunction, Schema
from blunt.evasion.libraries.xgboost_categories import stored_categories
from blunt.evasion.outputs import Output
from blunt.trees.forest import Ensemble, Tree, cut_after_cast, for_class

_OUTPUT_OF: dict[str, Output] = {
    "binary:logistic": "probabilities",
    "binary:logitraw": "logits",
    "binary:hinge": "probabilities",
    "reg:logistic": "probabilities",
    "multi:softprob": "probabilities",
    "multi:softmax": "logits",
}
_EXACT_OBJECTIVES = (*_OUTPUT_OF, "reg:squarederror")
_CLASSIFIERS = ("xgboost.XGBClassifier", "xgboost.XGBRFClassifier")
_REGRESSORS = ("xgboost.XGBRegressor", "xgboost.XGBRFRegressor", "xgboost.XGBRanker")


def load(path: Path, trust: bool) -> Any:
    """Open a JSON or UBJSON file as a booster, and mark it for `_choose_rounds` as loaded."""
    import xgboost

    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
    if ubjson.is_ubjson(content):
        ubjson.require_whole(content)
    booster = xgboost.Booster(model_file=bytearray(content))
    booster.blunt_was_loaded = True
    return booster


def _is_model_json(head: bytes, members: list[str]) -> bool:
    return head.lstrip().startswith(b"{") and b"learner" in head


FORMATS = [FileFormat("an XGBoost model", _is_model_json, load)]


def _booster_of(model: Any) -> Any:
    """The booster that the model is or holds, or None if it is no fitted XGBoost model."""
    if class_name(model) == "xgboost.Booster":
        return model
    booster = getattr(model, "_Booster", None)  # an estimator has none until it is fitted
    return booster if class_name(booster) == "xgboost.Booster" else None


def _saved(booster: Any) -> Any:
    """The booster's "learner" section, as parsed JSON."""
    return json.loads(booster.save_raw("json"))["learner"]


def _saved_trees(saved: dict[str, Any]) -> Any:
    """The part of the "learner" section that holds the trees and the categories."""
    booster = saved["gradient_booster"]
    return booster.get("gbtree", booster)["model"]  # DART wraps its trees


def schema(model: Any) -> Schema | None:
    booster = _booster_of(model)
    if booster is None:
        return None
    coded = [k for k, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    return Schema(
        names=booster.feature_names,
        width=booster.num_features(),
        as_matrix=not hasattr(model, "classes_"),
        coded=coded,
        find_categories=partial(_find_categories, booster, coded),
        absent_is_missing=True,
    )


def _find_categories(booster: Any, coded: list[int], frame: Any) -> dict[int, list[Any]]:
    """The stored categories of each of the `coded` columns, by position.

    XGBoost stores them since version 3.1, if it was trained on a frame. Otherwise the result is
    empty.
    """
    if not coded:
        return {}
    kept = _saved_trees(_saved(booster)).get("cats", {}).get("enc")
    return {k: stored_categories(kept[k], frame, k) for k in coded} if kept else {}


def used_columns(model: Any) -> list[int] | None:
    booster = _booster_of(model)
    if booster is None:
        return None
    names = booster.feature_names or [f"f{k}" for k in range(booster.num_features())]
    importance = booster.get_score()
    return [k for k, name in enumerate(names) if np.any(importance.get(name, 0))]


def function(model: Any) -> "BoosterFunction | None":
    booster = _booster_of(model)
    if booster is model:
        return BoosterFunction(booster)
    if booster is not None and class_name(model) in _REGRESSORS:
        return BoosterFunction(booster, estimator=model)
    return None


class BoosterFunction(ModelFunction):
    """A booster, run with the rounds and the missing marker of its `estimator` if it has one."""

    def __init__(self, booster: Any, estimator: Any = None) -> None:
        self.booster = booster
        self.objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
        self.output = _OUTPUT_OF.get(self.objective)
        self.is_regression = self.output is None
        is_of_classifier = "classifier" in (booster.attr("scikit_learn") or "")
        self.has_labels = is_of_classifier and self.objective == "binary:logitraw"
        marker = getattr(estimator, "missing", None)
        self.missing = np.nan if marker is None else marker
        self.rounds = booster.num_boosted_rounds()
        best = booster.attr("best_iteration")
        if best is not None and int(best) + 1 < self.rounds:
            self._choose_rounds(int(best) + 1, estimator)

    def _choose_rounds(self, best: int, estimator: Any) -> None:
        """Decide whether to stop at the `best` round, and warn if the user's own code might not.

        XGBoost's estimators stop at a stored best round, but `Booster.predict` runs all rounds.
        """
        stored = f"The model has {self.rounds} rounds, and stores round {best} as its best."
        if estimator is not None or self.booster.attr("scikit_learn"):
            self.rounds = best
        elif getattr(self.booster, "blunt_was_loaded", False):
            self.rounds = best
            self.caution = (
                f"{stored} It is scored up to that round, as XGBClassifier runs it. If you run "
                "all rounds, save it after booster.set_attr(best_iteration=None)."
            )
        else:
            self.caution = (
                f"{stored} All rounds are scored, as Booster.predict runs them. If you stop at "
                "the best, save it and score what load_model opens."
            )

    def labels(self, X: Any) -> Any:
        """Predict as `XGBClassifier` does, which compares even a logit with 0.5."""
        return (self(X) > 0.5).astype(np.int64)

    def __call__(self, X: Any, *, raw: bool = False) -> Any:
        import xgboost

        rows = xgboost.DMatrix(
            X,
            missing=self.missing,
            feature_types=self.booster.feature_types,
            enable_categorical=True,
        )
        return self.booster.predict(
            rows,
            output_margin=raw or self.output == "logits",
            validate_features=False,
            iteration_range=(0, self.rounds),
        )


def describe(learner: Any, preprocessing: Preprocessing) -> TreeModel | None:
    """XGBoost's trees as a `TreeModel`, or None if the learner is not XGBoost's."""
    inner = getattr(learner, "function", None)
    if isinstance(inner, BoosterFunction):
        own_raw = partial(inner, raw=True)
    elif class_name(learner) in _CLASSIFIERS:
        inner = BoosterFunction(learner.get_booster(), estimator=learner)
        own_raw = partial(learner.predict, output_margin=True)
    else:
        return None
    if inner.objective not in _EXACT_OBJECTIVES or callable(getattr(learner, "objective", None)):
        raise Unrecognised(f"XGBoost's objective is not one of {list(_EXACT_OBJECTIVES)}")
    trees = _trees(_saved(inner.booster), inner.rounds)

    features, sample = preprocessing.trace()
    typed = frames.categorical_columns(sample)
    stored = _find_categories(inner.booster, typed, sample)
    categories = {k: stored.get(k) or levels.declared(sample, k) or [] for k in typed}
    kind = preprocessing.with_categories(features, categories, "XGBoost").kind
    coded = sorted({int(tree.feature[node]) for tree in trees for node in tree.categories})
    kind[coded] = np.maximum(kind[coded], MONOTONE)  # `encode` floors them, which is not affine

    def encode(X: Any) -> Floats:
        if scipy.sparse.issparse(X) and X.nnz > X.count_nonzero():
            raise Unrecognised(
                "XGBoost tells the zeros that this sparse matrix stores from those that it leaves "
                "out; call eliminate_zeros on it"
            )
        numbers = as_numbers(X, categories)
        numbers[:, coded] = np.floor(numbers[:, coded].astype(np.float32))
        return numbers

    missing = _read_as_missing(inner.missing, scipy.sparse.issparse(sample))
    read_as_missing = {} if missing is None else dict.fromkeys(range(len(kind)), missing)
    ensemble = Ensemble(
        trees=trees,
        encode=encode,
        own_raw=own_raw,
        precision=FLOAT32,
        read_as_missing=read_as_missing,
    )
    return TreeModel(ensemble, Features(column=features.column, kind=kind), preprocessing)


def _read_as_missing(marker: float, is_sparse: bool) -> tuple[float, float] | None:
    """The range [low, high) of values that XGBoost takes as missing, or None if only NaN is."""
    if np.isnan(marker):
        return (0.0, 5e-324) if is_sparse else None  # a sparse matrix leaves its zeros out
    if is_sparse and marker != 0:
        raise Unrecognised("XGBoost has both sparse input and a marker for missing cells")
    single = np.float32(marker)
    low, high = cut_after_cast([_just_below(single), single])
    return low, high


def _just_below(singles: Any) -> Any:
    """The next float32 below each value."""
    return np.nextafter(singles, np.float32(-np.inf))


def _trees(saved: dict[str, Any], rounds: int) -> list[Tree]:
    """The trees of the first `rounds` rounds, each scaled by its DART weight if it has one."""
    booster = saved["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise Unrecognised(f"XGBoost's booster {booster['name']!r} has no exact attack")
    model = _saved_trees(saved)
    n_trees = model["iteration_indptr"][rounds]
    n_scores = max(int(saved["learner_model_param"]["num_class"]), 1)
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1.0] * n_trees
    return [
        _tree(model["trees"][k], weights[k], model["tree_info"][k], n_scores)
        for k in range(n_trees)
    ]


def _tree(saved: dict[str, Any], weight: float, score: int, n_scores: int) -> Tree:
    if int(saved["tree_param"]["size_leaf_vector"]) > 1:
        raise Unrecognised("XGBoost's trees with a vector in each leaf have no exact attack")
    left = np.array(saved["left_children"])
    right = np.array(saved["right_children"])
    numbers = np.array(saved["split_conditions"], dtype=np.float32)  # a threshold or a leaf's value
    spans = zip(saved["categories_segments"], saved["categories_sizes"], strict=True)
    lists = [saved["categories"][start : start + size] for start, size in spans]
    categories = dict(zip(saved["categories_nodes"], lists, strict=True))
    # XGBoost sends a split's listed categories right, and our trees send them left.
    is_swapped = np.isin(np.arange(len(left)), list(categories)) & (left >= 0)
    return Tree(
        left=np.where(is_swapped, right, left),
        right=np.where(is_swapped, left, right),
        feature=saved["split_indices"],
        cut=cut_after_cast(_just_below(numbers)),
        missing_left=np.array(saved["default_left"], dtype=bool) ^ is_swapped,
        value=for_class(numbers.astype(np.float64) * weight, score, n_scores),
        categories=categories,
    )
