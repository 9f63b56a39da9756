"""LightGBM's trees."""

from functools import partial
from typing import Any

import numpy as np

from blunt._names import class_name
from blunt._types import Floats
from blunt.budgets.rounding import FLOAT64
from blunt.data import frames
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.steps import MONOTONE, Features, Preprocessing, as_numbers
from blunt.evasion.descriptions.trees import TreeModel
from blunt.evasion.native import LightGBMFunction
from blunt.trees.forest import Ensemble, Tree, for_class

OBJECTIVES = ("binary", "cross_entropy", "regression", "multiclass", "custom")
_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0


def read(learner: Any, preprocessing: Preprocessing) -> TreeModel | None:
    function = getattr(learner, "function", None)
    if isinstance(function, LightGBMFunction):
        booster, own_raw = function.booster, partial(function, raw=True)
    elif class_name(learner) == "lightgbm.LGBMClassifier":
        booster, own_raw = learner.booster_, partial(learner.predict, raw_score=True)
    else:
        return None
    dump = booster.dump_model()
    objective = dump.get("objective", "custom").split()[0]
    if objective not in OBJECTIVES:
        raise Unrecognised(f"LightGBM's objective {objective!r} is not one of {list(OBJECTIVES)}")
    if function is None and any(str(name).startswith("pred") for name in booster.params):
        raise Unrecognised("LightGBM was given options that change its predictions")
    features, sample = preprocessing.trace()
    places, stored = frames.categorical_columns(sample), booster.pandas_categorical or []
    if len(places) != len(stored) and places:
        raise Unrecognised("LightGBM has not stored the categories of these columns")
    categories = dict(zip(places, stored, strict=False))
    kind = preprocessing.with_categories(features, categories, "LightGBM").kind

    columns, zero_is_missing = dump["num_tree_per_iteration"], set[int]()
    trees = [
        _tree(info["tree_structure"], k % columns, columns, zero_is_missing)
        for k, info in enumerate(dump["tree_info"])
    ]
    coded = sorted({int(tree.feature[node]) for tree in trees for node in tree.categories})
    kind[coded] = np.maximum(kind[coded], MONOTONE)

    def encode(X: Any) -> Floats:
        numbers = as_numbers(X, categories)
        numbers[:, coded] = np.trunc(numbers[:, coded])
        return numbers

    zeros = dict.fromkeys(zero_is_missing, (-_ZERO, float(np.nextafter(_ZERO, 1))))
    ensemble = Ensemble(trees, encode, own_raw, FLOAT64, zeros)
    return TreeModel(ensemble, Features(features.column, kind), preprocessing)


def _tree(root: dict[str, Any], k: int, columns: int, zero_is_missing: set[int]) -> Tree:
    """Adds the features that count 0 as missing to `zero_is_missing`."""
    nodes, table, categories = [root], [], {}
    for place, node in enumerate(nodes):  # the list grows as children are met
        if "leaf_coeff" in node:
            raise Unrecognised("LightGBM's linear trees have no exact attack")
        if "leaf_value" in node:
            table.append((-1, -1, 0, 0.0, False, node["leaf_value"]))
            continue
        threshold, cut, missing_left = node["threshold"], 0.0, False
        if node["decision_type"] == "==":
            categories[place] = [int(code) for code in str(threshold).split("||")]
        else:
            cut = np.nextafter(_ZERO if 0 <= threshold < _ZERO else threshold, np.inf)
            cut = -_ZERO if -_ZERO <= threshold < 0 else cut
            # Without missing cells in training, one counts as 0.
            missing_left = (
                threshold >= 0 if node["missing_type"] == "None" else node["default_left"]
            )
            if node["missing_type"] == "Zero":
                zero_is_missing.add(node["split_feature"])
        table.append((len(nodes), len(nodes) + 1, node["split_feature"], cut, missing_left, 0.0))
        nodes += [node["left_child"], node["right_child"]]
    left, right, feature, cuts, missing, value = zip(*table, strict=True)
    return Tree(left, right, feature, cuts, missing, for_class(value, k, columns), categories)
