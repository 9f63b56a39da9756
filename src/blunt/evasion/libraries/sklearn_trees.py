"""The trees, forests, bagging and boosting of scikit-learn and imbalanced-learn."""

from dataclasses import replace
from typing import Any

import numpy as np

from blunt._names import class_name
from blunt._types import Floats, Indices
from blunt.budgets.rounding import FLOAT64
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import Features, as_numbers
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.trees import TreeModel
from blunt.evasion.descriptions.wrappers import chain
from blunt.trees.forest import Ensemble, Tree, cut_after_cast, for_class

_TREES = ("sklearn.DecisionTreeClassifier", "sklearn.ExtraTreeClassifier")
_VOTING = (
    *_TREES,
    "sklearn.RandomForestClassifier",
    "sklearn.ExtraTreesClassifier",
    "imblearn.BalancedRandomForestClassifier",
)
_BAGGING = ("sklearn.BaggingClassifier", "imblearn.BalancedBaggingClassifier")
_ADABOOST = ("sklearn.AdaBoostClassifier", "imblearn.RUSBoostClassifier")
_WORD = 32  # categories in each word of a split's bitset


def describe(learner: Any, preprocessing: Preprocessing) -> TreeModel | None:
    name = class_name(learner)
    if name == "sklearn.HistGradientBoostingClassifier":
        return _histogram_boosting(learner, preprocessing)
    if name == "sklearn.GradientBoostingClassifier":
        ensemble = _boosting(learner)
    elif name in _VOTING:
        ensemble = _forest(learner)
    elif name in _BAGGING:
        ensemble = _bagging(learner)
    elif name in _ADABOOST:
        ensemble = _adaboost(learner)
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
    return Ensemble(
        trees=trees, encode=as_numbers, own_raw=learner.decision_function, precision=FLOAT64
    )


def _forest(learner: Any) -> Ensemble:
    """Read a forest or one tree. Votes are summed, not averaged, to keep pure leaves whole."""
    parts = getattr(learner, "estimators_", [learner])
    trees = [_tree(part.tree_, part.tree_.value[:, 0]) for part in parts]

    def votes(X: Any) -> Any:
        return learner.predict_proba(X) * len(parts)

    return Ensemble(trees=trees, encode=as_numbers, own_raw=votes, precision=FLOAT64)


def _bagging(learner: Any) -> Ensemble:
    """Read bagged trees. Each has its own columns, and may have seen only some of the classes."""
    trees = []
    for member, columns in zip(learner.estimators_, learner.estimators_features_, strict=True):
        part = _only_tree(member, learner)
        nodes = part.tree_
        value = np.zeros((nodes.node_count, learner.n_classes_))
        value[:, part.classes_.astype(np.int64)] = nodes.value[:, 0]
        feature = columns[np.maximum(nodes.feature, 0)]  # a leaf's feature is negative
        trees.append(replace(_tree(nodes, value), feature=feature))

    def votes(X: Any) -> Any:
        return learner.predict_proba(X) * len(trees)

    return Ensemble(trees=trees, encode=as_numbers, own_raw=votes, precision=FLOAT64)


def _adaboost(learner: Any) -> Ensemble:
    """Read SAMME (Zhu, Zou, Rosset and Hastie 2009), where a tree votes for one class."""
    n_classes = learner.n_classes_
    weights = learner.estimator_weights_ / learner.estimator_weights_.sum()
    trees = []
    # Boosting that stopped early has more weights than trees.
    for member, weight in zip(learner.estimators_, weights, strict=False):
        part = _only_tree(member, learner)
        named = part.classes_[part.tree_.value[:, 0].argmax(axis=1)]
        value = np.where(named[:, None] == learner.classes_, weight, -weight / (n_classes - 1))
        if n_classes == 2:
            value = for_class(value[:, 1] - value[:, 0], 0, 1)
        trees.append(_tree(part.tree_, value))
    return Ensemble(
        trees=trees, encode=as_numbers, own_raw=learner.decision_function, precision=FLOAT64
    )


def _only_tree(member: Any, learner: Any) -> Any:
    """The tree that is an ensemble's member. Raises `Unrecognised` if the member is more than that.

    imbalanced-learn puts a sampler before each tree. That is allowed, since it plays no part in a
    prediction.
    """
    *steps, part = chain(member)
    if steps or class_name(part) not in _TREES:
        raise Unrecognised(f"the members of the {type(learner).__name__} are not single trees")
    return part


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
    if is_categorical is not None:  # the learner encodes those columns, and puts them first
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

    ensemble = Ensemble(
        trees=trees, encode=encode, own_raw=learner.decision_function, precision=FLOAT64
    )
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
        categories={int(k): _codes_in(bitsets[nodes["bitset_idx"][k]]) for k in by_category},
    )


def _codes_in(bitset: Any) -> Indices:
    """The codes whose bits are set."""
    codes = np.arange(len(bitset) * _WORD)
    return np.flatnonzero((bitset[codes // _WORD] >> (codes % _WORD)) & 1)
