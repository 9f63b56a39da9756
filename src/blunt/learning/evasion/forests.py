"""Reads tree ensembles into flat arrays.

Veritas has readers of its own, but they round LightGBM's thresholds to float32, and skip the cast
to float32 that scikit-learn makes. Either can put a row on the wrong side of a split.
"""

import json
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble, tree

from blunt._types import Flags, Floats, Indices, kernel

_AVERAGED = (ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)
_SINGLE = (tree.DecisionTreeClassifier, tree.ExtraTreeClassifier)


class Tree(NamedTuple):
    """A row goes left if its feature is below the cut. A leaf has a `left` below 0."""

    left: Indices
    right: Indices
    feature: Indices
    cut: Floats
    missing_left: Flags
    value: Floats  # (nodes, classes)


class Forest(NamedTuple):
    """A class's score is the sum of the leaves reached, up to a constant."""

    nodes: Tree
    roots: Indices


def read_forest(learner: Any) -> Forest | None:
    """None for a learner that is no plain sum of trees with numeric splits."""
    kind, classes = type(learner), len(learner.classes_)
    name = f"{kind.__module__.split('.')[0]}.{kind.__name__}"
    trees: list[Tree] | None = None
    if kind in _SINGLE + _AVERAGED:
        parts = [part.tree_ for part in getattr(learner, "estimators_", [learner])]
        trees = [_sklearn_tree(part, part.value[:, 0] / len(parts)) for part in parts]
    elif kind is ensemble.GradientBoostingClassifier and learner.init in (None, "zero"):
        trees = [
            _sklearn_tree(
                part.tree_, _for_class(part.tree_.value * learner.learning_rate, k, classes)
            )
            for stage in learner.estimators_
            for k, part in enumerate(stage)
        ]
    elif kind is ensemble.HistGradientBoostingClassifier and learner.is_categorical_ is None:
        stages = learner._predictors
        trees = [_hist_tree(p.nodes, k, classes) for stage in stages for k, p in enumerate(stage)]
    elif name == "lightgbm.LGBMClassifier":
        trees = _lightgbm_trees(learner, classes)
    elif name == "xgboost.XGBClassifier":
        trees = _xgboost_trees(learner, classes)
    return joined(trees) if trees else None


def joined(trees: list[Tree]) -> Forest:
    roots = np.cumsum([0] + [len(each.left) for each in trees[:-1]])
    shifted = [
        each._replace(left=np.where(each.left < 0, -1, each.left + root), right=each.right + root)
        for each, root in zip(trees, roots, strict=True)
    ]
    types = (np.int64, np.int64, np.int64, np.float64, np.bool_, np.float64)
    fields = zip(zip(*shifted, strict=True), types, strict=True)
    return Forest(Tree(*(np.concatenate(parts).astype(kind) for parts, kind in fields)), roots)


def raw_scores(learner: Any, features: Floats) -> Any:
    """What the learner itself says that the leaves add up to."""
    if type(learner) in _SINGLE + _AVERAGED:
        return learner.predict_proba(features)
    if hasattr(learner, "booster_"):
        return learner.booster_.predict(features, raw_score=True)
    if hasattr(learner, "get_booster"):
        return learner.predict(features, output_margin=True, validate_features=False)
    return learner.decision_function(features)


@kernel
def leaf_sums(forest: Forest, features: Floats) -> Floats:
    left, right, feature, cut, missing_left, value = forest.nodes
    sums = np.zeros((len(features), value.shape[1]))
    for root in forest.roots:
        for p in range(len(features)):
            node = root
            while left[node] >= 0:
                x = features[p, feature[node]]
                goes_left = missing_left[node] if np.isnan(x) else x < cut[node]
                node = left[node] if goes_left else right[node]
            for c in range(value.shape[1]):
                sums[p, c] += value[node, c]
    return sums


def _for_class(values: Any, k: int, classes: int) -> Floats:
    """Boosting grows a tree for each class in turn, or with two classes for the second alone."""
    table = np.zeros((np.size(values), classes))
    table[:, 1 if classes == 2 else k] = np.ravel(values)
    return table


def _cut_after_cast(threshold: Any) -> Floats:
    """The least float64 that is above the threshold once it is cast to float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        near = np.asarray(threshold).astype(np.float32)
        below = np.where(near > threshold, np.nextafter(near, np.float32(-np.inf)), near)
        middle = below / np.float64(2) + np.nextafter(below, np.float32(np.inf)) / np.float64(2)
        return np.where(middle.astype(np.float32) > below, middle, np.nextafter(middle, np.inf))


def _sklearn_tree(t: Any, value: Floats) -> Tree:
    cut = _cut_after_cast(t.threshold)
    return Tree(t.children_left, t.children_right, t.feature, cut, t.missing_go_to_left, value)


def _hist_tree(nodes: Any, k: int, classes: int) -> Tree:
    left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
    cut, value = (
        np.nextafter(nodes["num_threshold"], np.inf),
        _for_class(nodes["value"], k, classes),
    )
    return Tree(left, nodes["right"], nodes["feature_idx"], cut, nodes["missing_go_to_left"], value)


def _lightgbm_trees(learner: Any, classes: int) -> list[Tree] | None:
    trees = []
    for k, info in enumerate(learner.booster_.dump_model()["tree_info"]):
        nodes, table = [info["tree_structure"]], []
        for node in nodes:  # the list grows as children are met
            if "leaf_coeff" in node or node.get("decision_type", "<=") != "<=":
                return None
            if "leaf_value" in node:
                table.append((-1, -1, 0, 0.0, False, node["leaf_value"]))
                continue
            if node["missing_type"] == "Zero":
                return None
            threshold, place = node["threshold"], len(nodes)
            # Without missing cells in training, one counts as 0.
            goes_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
            cut = np.nextafter(threshold, np.inf)
            table.append((place, place + 1, node["split_feature"], cut, goes_left, 0.0))
            nodes += [node["left_child"], node["right_child"]]
        *fields, value = map(np.array, zip(*table, strict=True))
        trees.append(Tree._make([*fields, _for_class(value, k % classes, classes)]))
    return trees


def _xgboost_trees(learner: Any, classes: int) -> list[Tree] | None:
    booster = json.loads(learner.get_booster().save_raw("json"))["learner"]["gradient_booster"]
    if booster["name"] != "gbtree" or not np.isnan(learner.missing):
        return None
    model, trees = booster["model"], []
    rounds = getattr(learner, "best_iteration", len(model["iteration_indptr"]) - 2) + 1
    used = model["trees"][: model["iteration_indptr"][rounds]]
    for t, k in zip(used, model["tree_info"], strict=False):
        if any(t["split_type"]) or int(t["tree_param"]["size_leaf_vector"]) > 1:
            return None
        numbers = np.array(t["split_conditions"], dtype=np.float32)  # a leaf's holds its value
        cut = _cut_after_cast(np.nextafter(numbers, np.float32(-np.inf)))
        keys = ("left_children", "right_children", "split_indices", "default_left")
        left, right, feature, goes_left = (np.array(t[key]) for key in keys)
        trees.append(Tree(left, right, feature, cut, goes_left, _for_class(numbers, k, classes)))
    return trees
