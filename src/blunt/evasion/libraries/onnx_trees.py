"""ONNX's tree ensembles."""

from typing import Any

import numpy as np

from blunt._types import Floats
from blunt.budgets.rounding import FLOAT32
from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import Features, as_numbers
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.descriptions.trees import TreeModel
from blunt.evasion.libraries.onnx_front import look_up
from blunt.evasion.libraries.onnx_graph import Graph, attributes_of, listed
from blunt.trees.forest import Ensemble, Tree, cut_after_cast

_TRUE_BELOW = (b"BRANCH_LEQ", b"BRANCH_LT")
_EQUAL_GOES_LEFT = (b"BRANCH_LEQ", b"BRANCH_GT")
_EQUALITY = b"BRANCH_EQ"
_MODES = (b"LEAF", b"BRANCH_LEQ", b"BRANCH_LT", b"BRANCH_GTE", b"BRANCH_GT", _EQUALITY)
_MAX_COPIES = 20  # of the nodes, on average, where a file lets several parents share a child


def describe(graph: Graph, node: Any, preprocessing: Preprocessing) -> TreeModel:
    """A node of trees as a `TreeModel`.

    Each test of equality becomes a split on an extra feature, which is 1 where the equality holds.
    """
    saved = _as_regressor(node)
    features, sample = preprocessing.trace()
    if sample.dtype not in (np.float32, np.float64):
        raise Unrecognised(f"the ONNX trees take {sample.dtype}, and not floats")
    nodes = _Nodes(saved, sample.dtype, width=sample.shape[1])
    tested = nodes.equalities[:, 0].astype(np.int64)
    codes = nodes.equalities[:, 1]
    indicators = [
        look_up(preprocessing, features[[feature]], [code], sample.dtype)
        for feature, code in zip(tested, codes, strict=True)
    ]
    session = graph.session_of_operator("TreeEnsembleRegressor", saved, sample.dtype)

    def encode(X: Any) -> Floats:
        numbers = as_numbers(X)
        return np.hstack([numbers, numbers[:, tested] == codes])

    def own_raw(X: Any) -> Any:
        return session.run(None, {"X": X})[0]

    ensemble = Ensemble(trees=nodes.trees(), encode=encode, own_raw=own_raw, precision=FLOAT32)
    return TreeModel(ensemble, Features.joined([features, *indicators]), preprocessing)


def _as_regressor(node: Any) -> dict[str, Any]:
    """The attributes of a regressor that gives the node's sums, before any link."""
    given = attributes_of(node)
    saved = {
        name.replace("class_", "target_"): value
        for name, value in given.items()
        if name.startswith(("nodes_", "class_", "target_"))
    }
    if given.get("aggregate_function", b"SUM") != b"SUM" or given.get("n_targets", 1) > 1:
        raise Unrecognised("the ONNX trees do not give one sum")
    if not set(saved["nodes_modes"]) <= set(_MODES):
        raise Unrecognised("the ONNX trees have a kind of split that was not tested")
    n_classes = len(listed(node, "classlabels"))
    # With two classes the base values only shift the threshold, which is found by asking the model.
    if n_classes > 2:
        bases = {name: value for name, value in given.items() if name.startswith("base_values")}
        return saved | bases | {"n_targets": n_classes}
    if len(set(saved["target_ids"])) == 1:
        saved["target_ids"] = [0] * len(saved["target_ids"])
    return saved | {"n_targets": max(saved["target_ids"]) + 1}


def _numbers(saved: dict[str, Any], name: str) -> Floats:
    """An attribute of numbers, which the file may hold as a list or as a tensor."""
    import onnx

    tensor = saved.get(f"{name}_as_tensor")
    return np.array(saved[name] if tensor is None else onnx.numpy_helper.to_array(tensor), float)


class _Nodes:
    """The nodes of all the trees, in the file's order, with smaller values going left.

    Attributes:
        equalities: Each distinct feature and value that a node tests for equality.
    """

    def __init__(self, saved: dict[str, Any], dtype: Any, width: int) -> None:
        modes = np.array(saved["nodes_modes"])
        tree_ids = saved["nodes_treeids"]
        keys = zip(tree_ids, saved["nodes_nodeids"], strict=True)
        place_of = {key: place for place, key in enumerate(keys)}
        _, first_nodes = np.unique(tree_ids, return_index=True)
        self._roots = np.sort(first_nodes).tolist()
        self._is_leaf = modes == b"LEAF"
        self._value = _leaf_values(saved, place_of, len(modes))

        def places(name: str) -> list[int]:
            return [place_of.get(key, -1) for key in zip(tree_ids, saved[name], strict=True)]

        if_true = places("nodes_truenodeids")
        if_false = places("nodes_falsenodeids")
        true_is_left = np.isin(modes, _TRUE_BELOW)
        self._left = np.where(true_is_left, if_true, if_false)
        self._right = np.where(true_is_left, if_false, if_true)
        tracks = saved.get("nodes_missing_value_tracks_true") or np.zeros(len(modes))
        missing_is_true = np.array(tracks, dtype=bool)
        self._missing_left = missing_is_true == true_is_left

        thresholds = _numbers(saved, "nodes_values").astype(dtype)
        self._cut = _cuts(thresholds, modes)
        self._feature = np.array(saved["nodes_featureids"])

        is_equality = modes == _EQUALITY
        if missing_is_true[is_equality].any():
            raise Unrecognised("the ONNX trees take a missing cell to equal a category")
        tests = np.column_stack([self._feature, thresholds])[is_equality]
        self.equalities, which = np.unique(tests, axis=0, return_inverse=True)
        self._feature[is_equality] = width + which.ravel()
        self._cut[is_equality] = 0.5

    def trees(self) -> list[Tree]:
        nodes_allowed = _MAX_COPIES * len(self._is_leaf)
        trees = []
        for root in self._roots:
            trees.append(self._tree(root, nodes_allowed))
            nodes_allowed -= len(trees[-1].left)
        return trees

    def _tree(self, root: int, nodes_allowed: int) -> Tree:
        """Build one tree breadth first, copying any node that several parents share."""
        order = [root]
        first_child = []
        for place in order:  # the list grows during the loop
            if len(order) > nodes_allowed:
                raise Unrecognised("the ONNX trees share too many of their nodes")
            first_child.append(-1 if self._is_leaf[place] else len(order))
            if not self._is_leaf[place]:
                order += [self._left[place], self._right[place]]
        left = np.array(first_child)
        return Tree(
            left=left,
            right=np.where(left < 0, -1, left + 1),
            feature=self._feature[order],
            cut=self._cut[order],
            missing_left=self._missing_left[order],
            value=self._value[order],
        )


def _cuts(thresholds: Any, modes: Any) -> Floats:
    """The least float64 that goes right at each node, once it is cast to the thresholds' type."""
    just_below = np.nextafter(thresholds, thresholds.dtype.type(-np.inf))
    last_left = np.where(np.isin(modes, _EQUAL_GOES_LEFT), thresholds, just_below)
    if thresholds.dtype == np.float32:
        return cut_after_cast(last_left)
    return np.asarray(np.nextafter(last_left, np.inf))


def _leaf_values(saved: dict[str, Any], place_of: dict[Any, int], n_nodes: int) -> Floats:
    """What each node adds to each class, as (nodes, classes). A single sum is that of class 1."""
    keys = zip(saved["target_treeids"], saved["target_nodeids"], strict=True)
    places = [place_of[key] for key in keys]
    values = np.zeros((n_nodes, saved["n_targets"]))
    np.add.at(values, (places, saved["target_ids"]), _numbers(saved, "target_weights"))
    if saved["n_targets"] == 2 and (values.sum(axis=1) != 0).any():
        raise Unrecognised("the ONNX trees give two classes scores that are not opposite")
    return np.hstack([np.zeros_like(values), values]) if saved["n_targets"] == 1 else values
