"""Checks the indices in scikit-learn's trees, which its compiled code follows without a check.

A skops file runs no code, but a damaged or crafted tree in one could make a prediction read outside
its arrays, or never end.
"""

from typing import Any

import numpy as np

from blunt._names import class_name

_BITSET_WORDS = 8
_MAX_CATEGORIES = 256
# These check the width of their input once, and then give it to their trees unchecked.
_SHARE_THEIR_INPUT = ("GradientBoosting", "RandomForest", "ExtraTrees", "RandomTreesEmbedding")


def check_trees(model: Any) -> None:
    """Raises a ValueError if any tree within the model has an index that is out of range."""
    waiting = [model]
    seen = {}  # keeps each part alive, so that Python cannot reuse its id
    while waiting:
        part = waiting.pop()
        if id(part) not in seen:
            seen[id(part)] = part
            _check_owner(part)
            waiting += _contents(part)


def _contents(part: Any) -> list[Any]:
    """The objects that a container or an instance holds directly."""
    if isinstance(part, np.ndarray):
        return list(part.ravel()) if part.dtype == object else []
    if isinstance(part, dict):
        return list(part.values())
    if isinstance(part, list | tuple | set):
        return list(part)
    if isinstance(part, type) or not hasattr(part, "__dict__"):
        return []
    return list(vars(part).values())


def _check_owner(part: Any) -> None:
    """Check the trees that this part gives its input to."""
    held = getattr(part, "__dict__", {})
    if isinstance(part, type):
        return
    if "tree_" in held and class_name(held["tree_"]) == "sklearn.Tree":
        _check_tree(part.tree_, _width(part))
    if "_predictors" in held:
        _check_histogram_boosting(part)
    if "estimators_" not in held:
        return
    if type(part).__name__.startswith(_SHARE_THEIR_INPUT):
        _check_ensemble(part)
    elif type(part).__name__ == "IsolationForest":
        for tree, features in zip(part.estimators_, part.estimators_features_, strict=True):
            _check_tree(tree.tree_, min(len(features), _width(part)))


def _width(estimator: Any) -> int:
    """The estimator's number of columns. Without one, scikit-learn would take rows of any width."""
    _require(hasattr(estimator, "n_features_in_"), "no number of columns")
    return int(estimator.n_features_in_)


def _check_ensemble(ensemble: Any) -> None:
    members = ensemble.estimators_
    if isinstance(members, np.ndarray):  # boosting, with a column of trees for each score
        n_classes = len(getattr(ensemble, "classes_", ()))
        n_scores = n_classes if n_classes > 2 else 1
        trees_per_round = [ensemble.n_trees_per_iteration_, members.shape[-1]]
        if hasattr(ensemble.init_, "class_prior_"):
            _require(len(ensemble.init_.class_prior_) == n_classes, "the wrong number of classes")
        _require(trees_per_round == [n_scores, n_scores], "the wrong number of classes")
        members = members.ravel()
    for member in members:
        _check_tree(member.tree_, _width(ensemble))


def _check_tree(tree: Any, width: int) -> None:
    _require(0 < tree.node_count == tree.capacity, "the wrong number of nodes")
    _require(tree.value.size >= tree.node_count, "too few values")
    is_split = tree.children_left != -1
    _check_children(tree.children_left, tree.children_right, is_split)
    _check_features(tree.feature[is_split], min(width, tree.n_features))


def _check_histogram_boosting(model: Any) -> None:
    width = _width(model)
    is_categorical = np.asarray(model._bin_mapper.is_categorical_, dtype=bool)
    _require(is_categorical.shape == (width,), "the wrong number of columns")
    if model._preprocessor is not None:
        places = model._preprocessor._transformer_to_input_indices.values()
        _require(sum(map(len, places)) == width, "the wrong number of columns")
    for feature in np.flatnonzero(is_categorical):
        known = np.asarray(model._bin_mapper.bin_thresholds_[feature])
        _require(((known >= 0) & (known < _MAX_CATEGORIES)).all(), "a category that does not exist")
    for stage in model._predictors:
        for predictor in stage:
            _check_predictor(predictor, is_categorical)


def _check_predictor(predictor: Any, is_categorical: Any) -> None:
    """Check one tree of histogram boosting."""
    nodes = predictor.nodes
    _require(nodes.ndim == 1 and len(nodes) > 0, "the wrong number of nodes")
    is_split = nodes["is_leaf"] == 0
    _check_children(nodes["left"], nodes["right"], is_split)
    _check_features(nodes["feature_idx"][is_split], len(is_categorical))
    by_category = nodes[is_split & (nodes["is_categorical"] != 0)]
    bitsets = predictor.raw_left_cat_bitsets
    _require(bitsets.shape[1:] == (_BITSET_WORDS,), "a set of categories of the wrong size")
    _require((by_category["bitset_idx"] < len(bitsets)).all(), "a set of categories that is absent")
    _require(is_categorical[by_category["feature_idx"]].all(), "a split by category on a number")


def _check_children(left: Any, right: Any, is_split: Any) -> None:
    """Check that each child has one parent and comes after it, which rules out cycles."""
    parents = np.flatnonzero(is_split)
    children = np.array([left[parents], right[parents]], dtype=np.int64)
    _require(((children > parents) & (children < len(left))).all(), "a child out of range")
    _require(len(np.unique(children)) == children.size, "a node with two parents")


def _check_features(features: Any, width: int) -> None:
    _require(((features >= 0) & (features < width)).all(), "a split on a column that is absent")


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(f"a tree has {fault}")
