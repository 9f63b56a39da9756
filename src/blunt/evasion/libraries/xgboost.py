"""XGBoost's trees."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from blunt._names import class_name
from blunt._types import Floats
from blunt.budgets.rounding import FLOAT32
from blunt.data import frames, levels
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.steps import MONOTONE, Features, Preprocessing, as_numbers
from blunt.evasion.descriptions.trees import TreeModel
from blunt.evasion.native import XGBoostFunction
from blunt.trees.forest import Ensemble, Tree, cut_after_cast, for_class

OBJECTIVES = (
    *("binary:logistic", "binary:logitraw", "binary:hinge", "reg:logistic", "reg:squarederror"),
    *("multi:softprob", "multi:softmax"),
)


def read(learner: Any, preprocessing: Preprocessing) -> TreeModel | None:
    function = getattr(learner, "function", None)
    if isinstance(function, XGBoostFunction):
        own_raw, marker, rounds = partial(function, raw=True), None, function.rounds
    elif class_name(learner) in ("xgboost.XGBClassifier", "xgboost.XGBRFClassifier"):
        function, marker = XGBoostFunction(learner.get_booster()), learner.missing
        own_raw = partial(learner.predict, output_margin=True)
        rounds = getattr(learner, "best_iteration", function.rounds - 1) + 1
    else:
        return None
    saved = function.saved
    booster = saved["gradient_booster"]
    if function.objective not in OBJECTIVES or callable(getattr(learner, "objective", None)):
        raise Unrecognised(f"XGBoost's objective is not one of {list(OBJECTIVES)}")
    if booster["name"] not in ("gbtree", "dart"):
        raise Unrecognised(f"XGBoost's booster {booster['name']!r} has no exact attack")
    model = booster.get("gbtree", booster)["model"]
    used = model["trees"][: model["iteration_indptr"][rounds]]
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1.0] * len(used)
    columns = max(int(saved["learner_model_param"]["num_class"]), 1)
    trees = [_tree(*each, columns) for each in zip(used, weights, model["tree_info"], strict=False)]

    features, sample = preprocessing.trace()
    stored = dict(zip(function.stored.categorical, function.stored.categories, strict=False))
    categories = {
        k: stored.get(k) or levels.declared(sample, k) or []
        for k in frames.categorical_columns(sample)
    }
    kind = preprocessing.with_categories(features, categories, "XGBoost").kind
    coded = sorted({int(tree.feature[node]) for tree in trees for node in tree.categories})
    kind[coded] = np.maximum(kind[coded], MONOTONE)

    def encode(X: Any) -> Floats:
        if scipy.sparse.issparse(X) and X.nnz > X.count_nonzero():
            raise Unrecognised(
                "XGBoost tells the zeros that this sparse matrix stores from those that it leaves "
                "out; call eliminate_zeros on it"
            )
        numbers = as_numbers(X, categories)
        numbers[:, coded] = np.floor(numbers[:, coded].astype(np.float32))
        return numbers

    missing = _read_as_missing(marker, scipy.sparse.issparse(sample))
    ensemble = Ensemble(
        trees,
        encode,
        own_raw,
        FLOAT32,
        {} if missing is None else dict.fromkeys(range(len(kind)), missing),
    )
    return TreeModel(ensemble, Features(features.column, kind), preprocessing)


def _read_as_missing(marker: float | None, is_sparse: bool) -> tuple[float, float] | None:
    has_marker = marker is not None and not np.isnan(marker)
    if is_sparse and has_marker and marker != 0:
        raise Unrecognised("XGBoost has both sparse input and a marker for missing cells")
    if has_marker:
        single = np.float32(marker)
        low, high = cut_after_cast([np.nextafter(single, np.float32(-np.inf)), single])
        return low, high
    return (0.0, 5e-324) if is_sparse else None  # a sparse matrix leaves its zeros out


def _tree(t: dict[str, Any], weight: float, k: int, columns: int) -> Tree:
    if int(t["tree_param"]["size_leaf_vector"]) > 1:
        raise Unrecognised("XGBoost's trees with a vector in each leaf have no exact attack")
    numbers = np.array(t["split_conditions"], dtype=np.float32)  # a leaf's holds its value
    spans = zip(t["categories_nodes"], t["categories_segments"], t["categories_sizes"], strict=True)
    categories = {node: t["categories"][start : start + size] for node, start, size in spans}
    # Its listed categories go right, and ours go left.
    swapped = np.isin(np.arange(len(numbers)), list(categories)) & (
        np.array(t["left_children"]) >= 0
    )
    return Tree(
        np.where(swapped, t["right_children"], t["left_children"]),
        np.where(swapped, t["left_children"], t["right_children"]),
        t["split_indices"],
        cut_after_cast(np.nextafter(numbers, np.float32(-np.inf))),
        np.array(t["default_left"], dtype=bool) ^ swapped,
        for_class(numbers.astype(np.float64) * weight, k, columns),
        categories,
    )
