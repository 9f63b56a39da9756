"""scikit-learn's trees, forests and boosting."""

from typing import Any

import numpy as np

from blunt._names import class_name
from blunt._types import Floats
from blunt.budgets.rounding import FLOAT64
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.steps import Preprocessing, as_numbers
from blunt.evasion.descriptions.trees import TreeModel
from blunt.trees.forest import Ensemble, Tree, cut_after_cast, for_class

_AVERAGED = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")


def read(learner: Any, preprocessing: Preprocessing) -> TreeModel | None:
    name = class_name(learner).removesuffix("Classifier")
    if name == "sklearn.HistGradientBoosting":
        return _histogram_boosting(learner, preprocessing)
    if name == "sklearn.GradientBoosting":
        if learner.init not in (None, "zero"):
            raise Unrecognised("this boosting starts from a model of its own, given as init")
        trees = [
            _tree(part.tree_, for_class(part.tree_.value * learner.learning_rate, k, len(stage)))
            for stage in learner.estimators_
            for k, part in enumerate(stage)
        ]
        ensemble = Ensemble(trees, as_numbers, learner.decision_function, FLOAT64)
    elif name in [f"sklearn.{each}" for each in _AVERAGED]:
        # The votes are summed, not averaged, so that those of pure leaves stay whole.
        parts = [part.tree_ for part in getattr(learner, "estimators_", [learner])]
        trees = [_tree(part, part.value[:, 0]) for part in parts]
        ensemble = Ensemble(
            trees, as_numbers, lambda X: learner.predict_proba(X) * len(parts), FLOAT64
        )
    else:
        return None
    return TreeModel(ensemble, preprocessing.trace()[0], preprocessing)


def _tree(t: Any, value: Floats) -> Tree:
    cut = cut_after_cast(t.threshold)
    return Tree(t.children_left, t.children_right, t.feature, cut, t.missing_go_to_left, value)


def _histogram_boosting(learner: Any, preprocessing: Preprocessing) -> TreeModel:
    features, _ = preprocessing.trace()
    if learner.is_categorical_ is not None:  # it encodes those columns, and puts them first
        categories = learner._preprocessor.named_transformers_["encoder"].categories_
        encoded = preprocessing.look_up(
            features[learner.is_categorical_], categories, "the learner"
        )
        features = features.joined([encoded, features[~learner.is_categorical_]])
    trees = [
        _histogram_tree(part, k, len(stage))
        for stage in learner._predictors
        for k, part in enumerate(stage)
    ]

    def encode(X: Any) -> Floats:
        return as_numbers(learner._preprocess_X(X, reset=False))

    return TreeModel(
        Ensemble(trees, encode, learner.decision_function, FLOAT64), features, preprocessing
    )


def _histogram_tree(part: Any, k: int, columns: int) -> Tree:
    nodes, bits = part.nodes, np.arange(256)
    categories = {
        int(node): np.flatnonzero(
            part.raw_left_cat_bitsets[nodes["bitset_idx"][node]][bits // 32] >> (bits % 32) & 1
        )
        for node in np.flatnonzero(nodes["is_categorical"] & (1 - nodes["is_leaf"]))
    }
    return Tree(
        np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        nodes["right"],
        nodes["feature_idx"],
        np.nextafter(nodes["num_threshold"], np.inf),
        nodes["missing_go_to_left"],
        for_class(nodes["value"], k, columns),
        categories,
    )
