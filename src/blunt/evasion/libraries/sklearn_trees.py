"""scikit-learn's trees, forests and boosting."""

from typing import Any

import numpy as np

from blunt._names import class_name
from blunt._types import Floats, Indices
from blunt.budgets.rounding import FLOAT64
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import Features, as_numbers
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.trees import TreeModel
from blunt.trees.forest import Ensemble, Tree, cut_after_cast, for_class

_VOTING = (
    "sklearn.DecisionTreeClassifier",
    "sklearn.ExtraTreeClassifier",
    "sklearn.RandomForestClassifier",
    "sklearn.ExtraTreesClassifier",
)
_WORD = 32  # categories in each word of a split's bitset


def describe(learner: Any, preprocessing: Preprocessing) -> TreeModel | None:
    name = class_name(learner)
    if name == "sklearn.HistGradientBoostingClassifier":
        return _histogram_boosting(learner, preprocessing)
    if name == "sklearn.GradientBoostingClassifier":
        ensemble = _boosting(learner)
    elif name in _VOTING:
        ensemble = _forest(learner)
    else:
        return None
    features, _ = preprocessing.trace()
    return TreeModel(ensemble, features, preprocessing)


def _boosting(learner: Any) -> Ensemble:
    if learner.init not in (None, "zero"):
        raise Unrecognised("this boosting starts from a model of its own, given as init")
    trees = []
    for stage in learner.estimators_:
        for score, part in enumerate(stage):
            value = for_class(part.tree_.value * learner.learning_rate, score, len(stage))
            trees.append(_tree(part.tree_, value))
    return Ensemble(trees, as_numbers, learner.decision_function, FLOAT64)


def _forest(learner: Any) -> Ensemble:
    """The votes are summed, not averaged, so that those of pure leaves stay whole."""
    parts = getattr(learner, "estimators_", [learner])
    trees = [_tree(part.tree_, part.tree_.value[:, 0]) for part in parts]

    def votes(X: Any) -> Any:
        return learner.predict_proba(X) * len(parts)

    return Ensemble(trees, as_numbers, votes, FLOAT64)


def _tree(nodes: Any, value: Floats) -> Tree:
    return Tree(
        left=nodes.children_left,
        right=nodes.children_right,
        feature=nodes.feature,
        cut=cut_after_cast(nodes.threshold),
        missing_left=nodes.missing_go_to_left,
        value=value,
    )


def _histogram_boosting(learner: Any, preprocessing: Preprocessing) -> TreeModel:
    features, _ = preprocessing.trace()
    is_categorical = learner.is_categorical_
    if is_categorical is not None:  # it encodes those columns, and puts them first
        categories = learner._preprocessor.named_transformers_["encoder"].categories_
        encoded = preprocessing.look_up(features[is_categorical], categories, "the learner")
        features = Features.joined([encoded, features[~is_categorical]])
    trees = [
        _histogram_tree(predictor, score, len(stage))
        for stage in learner._predictors
        for score, predictor in enumerate(stage)
    ]

    def encode(X: Any) -> Floats:
        return as_numbers(learner._preprocess_X(X, reset=False))

    ensemble = Ensemble(trees, encode, learner.decision_function, FLOAT64)
    return TreeModel(ensemble, features, preprocessing)


def _histogram_tree(predictor: Any, score: int, n_scores: int) -> Tree:
    nodes = predictor.nodes
    is_leaf = nodes["is_leaf"].astype(bool)
    by_category = np.flatnonzero(nodes["is_categorical"].astype(bool) & ~is_leaf)
    bitsets = predictor.raw_left_cat_bitsets
    return Tree(
        left=np.where(is_leaf, -1, nodes["left"].astype(np.int64)),
        right=nodes["right"],
        feature=nodes["feature_idx"],
        cut=np.nextafter(nodes["num_threshold"], np.inf),
        missing_left=nodes["missing_go_to_left"],
        value=for_class(nodes["value"], score, n_scores),
        categories={int(k): _members(bitsets[nodes["bitset_idx"][k]]) for k in by_category},
    )


def _members(bitset: Any) -> Indices:
    codes = np.arange(len(bitset) * _WORD)
    return np.flatnonzero((bitset[codes // _WORD] >> (codes % _WORD)) & 1)
