"""Finds the learner in an ONNX graph, and describes it if every other node is supported."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.linear import LinearModel
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.libraries import onnx_trees
from blunt.evasion.libraries.onnx_front import Front
from blunt.evasion.libraries.onnx_graph import PASS_VALUES_ON, Graph, attributes_of, listed
from blunt.evasion.libraries.onnx_inputs import dtype_of

_TREES = ("TreeEnsembleClassifier", "TreeEnsembleRegressor")
_LINEAR = ("LinearClassifier", "LinearRegressor")
_LINKS = (b"NONE", b"LOGISTIC", b"SOFTMAX")
# After the learner, these keep the order of the classes.
_KEEP_ORDER = (*PASS_VALUES_ON, "ZipMap", "ArrayFeatureExtractor", "ArgMax", "Sigmoid")
# These spread a single score over two classes, each cell monotone in it.
_SPREAD_ONE_SCORE = ("Concat", "Neg", "Mul", "Sub")
_NOT_LINEAR = "the ONNX graph's product is not that of a linear classifier"


def learner_of(graph: Graph) -> Any:
    """The node of trees or of linear scores. None if there is not exactly one, or for float16."""
    found = [node for node in graph.nodes if node.op_type in (*_TREES, *_LINEAR)]
    if not found:  # the SGDClassifier and the Perceptron are converted to a product and a sum
        found = [node for node in graph.nodes if node.op_type == "MatMul"]
    is_wide_enough = all(dtype_of(each) != np.float16 for each in graph.inputs)
    return found[0] if len(found) == 1 and is_wide_enough else None


def describe(graph: Graph, outputs: list[str], preprocessing: Preprocessing) -> Any:
    """The graph as a `TreeModel` or a `LinearModel`. Raises `Unrecognised` if it is neither.

    `outputs` names the scores and the labels that are read from the graph. The nodes before the
    learner are appended to `preprocessing` as one more step.
    """
    node = learner_of(graph)
    if node is None:
        raise Unrecognised(
            "an ONNX graph has an exact attack only if it has one node of trees or of linear "
            "scores; score the model that it was converted from"
        )
    link = attributes_of(node).get("post_transform", b"NONE")
    if link not in _LINKS:
        raise Unrecognised("the ONNX learner has a post_transform that was not tested")
    preprocessing.steps.append(Front(graph, node.input[0]))
    if node.op_type == "MatMul":
        return LinearModel(_product_and_sum(graph, node, outputs), preprocessing)
    # Probabilities keep their order when they are scaled to a sum of 1. Signed scores need not.
    also_allowed = () if link == b"NONE" else ("Normalizer",)
    _require_order_kept(graph, node, outputs, also_allowed)
    if node.op_type in _TREES:
        return onnx_trees.describe(graph, node, preprocessing)
    return LinearModel(_linear(node), preprocessing)


def _require_order_kept(
    graph: Graph, last: Any, outputs: list[str], also_allowed: tuple[str, ...]
) -> None:
    """Raise `Unrecognised` unless the nodes after the learner keep the order of its scores.

    `last` is the learner's last node. `also_allowed` names operators that are safe after this
    learner, besides those in `_KEEP_ORDER`.
    """
    later = graph.nodes_before(outputs, stop_at=list(last.output))
    read = {*outputs, *(name for node in later for name in node.input)}
    if read & {each.name for each in graph.inputs}:
        raise Unrecognised("the ONNX graph's outputs read the rows past its learner")
    for node in later:
        has_constant = any(map(graph.is_constant, node.input))
        combines_two_scores = node.op_type in ("Mul", "Sub") and not has_constant
        if node.op_type not in (*_KEEP_ORDER, *also_allowed) or combines_two_scores:
            raise Unrecognised(
                f"the ONNX operator {node.op_type} follows the learner, and is not known to keep "
                "the order of its scores"
            )


@dataclass(frozen=True)
class _Linear:
    """A linear classifier with scikit-learn's attribute names, which `LinearModel` reads."""

    coef_: Any
    intercept_: Any

    def decision_function(self, X: Any) -> Any:
        return X @ self.coef_.T + self.intercept_


def _linear(node: Any) -> _Linear:
    """Read a linear node. ONNX Runtime computes it in float32, whatever the type of its input."""
    saved = attributes_of(node)
    intercept = np.array(saved.get("intercepts", []), dtype=np.float32)
    n_classes = len(listed(node, "classlabels"))
    if len(intercept) != max(n_classes, 1):
        raise Unrecognised("the ONNX learner does not have one linear score for each class")
    coef = np.array(saved["coefficients"], dtype=np.float32).reshape(len(intercept), -1)
    if n_classes == 2 and coef.sum(axis=0).any():
        raise Unrecognised("the ONNX learner gives two classes scores that are not opposite")
    return _Linear(coef, intercept)


def _product_and_sum(graph: Graph, product: Any, outputs: list[str]) -> _Linear:
    """Read a linear classifier that is written as a `MatMul` node followed by an `Add`."""
    constants = graph.initializers()
    readers = [node for node in graph.nodes if product.output[0] in node.input]
    is_summed = [node.op_type for node in readers] == ["Add"] and readers[0].input[1] in constants
    if not is_summed or np.ndim(constants.get(product.input[1], 0)) != 2:
        raise Unrecognised(_NOT_LINEAR)
    coef = constants[product.input[1]].T
    intercept = constants[readers[0].input[1]].ravel()
    if len(coef) == 2 or len(intercept) != len(coef):
        raise Unrecognised(_NOT_LINEAR)
    also_allowed = _SPREAD_ONE_SCORE if len(coef) == 1 else ()
    _require_order_kept(graph, readers[0], outputs, also_allowed)
    return _Linear(coef, intercept)
