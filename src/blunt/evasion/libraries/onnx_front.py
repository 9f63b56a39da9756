"""The part of an ONNX graph before its learner, as one step of a pipeline."""

from collections.abc import Callable
from typing import Any

import numpy as np

from blunt.evasion.descriptions.base import Unrecognised
from blunt.evasion.descriptions.features import (
    AFFINE,
    CONSTANT,
    IDENTITY,
    MONOTONE,
    SEVERAL,
    STEPWISE,
    Features,
)
from blunt.evasion.descriptions.transformers import Trace, TracedStep
from blunt.evasion.libraries.onnx_graph import Graph, attributes_of, listed
from blunt.evasion.libraries.onnx_inputs import feed_of, places_of

_RESHAPING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_WHOLE_IN_FLOAT32 = 2**24  # beyond it, several integers round to one float


class Front(TracedStep):
    """The nodes that compute the tensor `output`, which is the learner's input.

    ONNX Runtime runs these nodes, so the features are the learner's own to the last bit.
    """

    def __init__(self, graph: Graph, output: str) -> None:
        self._graph = graph
        self._output = output
        self._nodes = graph.nodes_before([output])
        self._session = graph.session_of(self._nodes, [output]) if self._nodes else None

    def transform(self, X: Any) -> Any:
        feed = feed_of(self._graph.inputs, X)
        if self._session is None:  # the learner reads the graph's input directly
            features = feed[self._output]
        else:
            (features,) = _run(self._session, feed)
        return features.reshape(len(features), -1)

    def features_after(self, trace: Trace, features: Features, X: Any) -> Features:
        """How the learner's features depend on the columns that move, found node by node."""
        graph = self._graph
        values = graph.initializers() | feed_of(graph.inputs, X)
        made = [name for node in self._nodes for name in node.output]
        if made:
            session = graph.session_of(self._nodes, made)
            try:
                values.update(zip(made, _run(session, feed_of(graph.inputs, X)), strict=True))
            except ValueError as error:
                raise Unrecognised(f"{error}; give the budget bounds") from None
        walk = _Walk(trace, values, n_rows=X.shape[0])
        for name, places in places_of(graph.inputs, X).items():
            walk.assign(name, features[places])
        for node in self._nodes:
            walk.visit(node)
        return _rearranged(np.ravel, walk.features[self._output])


def _run(session: Any, feed: dict[str, Any]) -> list[Any]:
    try:
        return list(session.run(None, feed))
    except Exception as error:  # ONNX Runtime's errors share no other class
        raise ValueError(f"the ONNX graph refuses a row ({str(error).splitlines()[0]})") from None


def look_up(trace: Trace, features: Features, values: list[Any], dtype: Any) -> Features:
    """Record that an operator compares each of these features with `values`, in type `dtype`.

    Returns the features that result, which are stepwise. Raises `Unrecognised` if rounding to a
    float could make a number that moves equal to one of the values.
    """
    flat = _rearranged(np.ravel, features)
    budget = trace.budget
    columns = flat.column[(flat.column >= 0) & (flat.kind != STEPWISE)]
    numbers = columns[~budget.text[columns]]
    if len(numbers) and dtype.kind == "f":  # rounding could merge a code with its neighbours
        is_small = not (np.abs(values) >= _WHOLE_IN_FLOAT32).any()
        if not (budget.integer[numbers].all() and is_small):
            raise Unrecognised(
                f"the ONNX graph reads column {budget.data.title(numbers[0])} as codes in floats; "
                "list it in `integer`"
            )
    found = trace.look_up(flat, [values] * len(flat.column), "the ONNX graph")
    return _rearranged(lambda cells: cells.reshape(features.column.shape), found)


def _rearranged(change: Callable[[Any], Any], features: Features) -> Features:
    """Apply the same change of shape or order to both arrays of the features."""
    return Features(column=change(features.column), kind=change(features.kind))


class _Walk:
    """Follows the columns that move from node to node.

    Attributes:
        features: For each tensor that depends on the rows, its features in the shape of one row.
    """

    def __init__(self, trace: Trace, values: dict[str, Any], n_rows: int) -> None:
        """`values` holds every tensor of the graph, computed for `n_rows` sample rows."""
        self._trace = trace
        self._values = values
        self._n_rows = n_rows
        self.features: dict[str, Features] = {}

    def assign(self, name: str, features: Features) -> None:
        """Give a tensor these features, which are in the order of its cells."""
        value = self._values[name]
        has_rows = isinstance(value, np.ndarray) and value.shape[:1] == (self._n_rows,)
        if not has_rows or value[0:1].size != features.column.size:
            raise Unrecognised("the ONNX graph does not keep its rows apart")
        row_shape = (1, *value.shape[1:])
        self.features[name] = _rearranged(lambda cells: cells.reshape(row_shape), features)

    def visit(self, node: Any) -> None:
        """Find the features of a node's outputs. The nodes that feed it must have been visited."""
        read = [self.features[name] for name in node.input if name in self.features]
        if any((each.column != CONSTANT).any() for each in read):
            self.assign(node.output[0], self._output_features(node))
        elif read:
            for name in node.output:
                self.assign(name, Features.constant(np.size(self._values[name]) // self._n_rows))

    def _output_features(self, node: Any) -> Features:
        """The features of the first output of a node that reads a column that moves."""
        operator = node.op_type
        operands = [name for name in node.input if name in self.features]
        if operator == "Concat" and len(operands) == len(node.input):
            return self._after_concat(node)
        if operator == "Where" and operands == [node.input[0], node.input[2]]:
            return self._after_where(node)
        if len(operands) > 1:
            raise _unsupported(node)
        features = self.features[operands[0]]
        is_first = operands[0] == node.input[0]
        if operator in _ARITHMETIC and (is_first or operator != "Div"):
            return self._after_arithmetic(node, features)
        if not is_first:
            raise _unsupported(node)
        if operator in _RESHAPING:
            return features
        if operator in ("Gather", "ArrayFeatureExtractor"):
            return self._after_gather(node, features)
        if operator == "Scaler":
            return features.at_least(AFFINE)
        if operator == "Imputer" and np.isnan(attributes_of(node).get("replaced_value_float", 0)):
            return features
        if operator == "Cast":
            return self._after_cast(node, features)
        if operator in ("OneHotEncoder", "LabelEncoder"):
            return self._after_encoder(node, features)
        if operator == "Binarizer" and not (features.column == SEVERAL).any():
            return features.at_least(MONOTONE)
        raise _unsupported(node)

    def _after_concat(self, node: Any) -> Features:
        """Join the features of the inputs. `assign` refuses a join along the axis of rows."""
        axis = attributes_of(node)["axis"]
        parts = [self.features[name] for name in node.input]
        return Features(
            column=np.concatenate([part.column for part in parts], axis),
            kind=np.concatenate([part.kind for part in parts], axis),
        )

    def _after_gather(self, node: Any, features: Features) -> Features:
        """Select features by constant indices, along any axis but that of the rows."""
        axis = attributes_of(node).get("axis", 0) if node.op_type == "Gather" else -1
        if axis % features.column.ndim == 0:
            raise _unsupported(node)
        places = self._values[node.input[1]]
        return _rearranged(lambda cells: np.take(cells, places, axis), features)

    def _after_arithmetic(self, node: Any, features: Features) -> Features:
        """Arithmetic with a constant is affine, unless it is done in integers."""
        if self._values[node.output[0]].dtype.kind != "f":
            raise _unsupported(node)
        return features.at_least(AFFINE)

    def _after_cast(self, node: Any, features: Features) -> Features:
        """A cast to floats counts as affine. Other casts must keep values or act on steps."""
        before = self._values[node.input[0]].dtype
        after = self._values[node.output[0]].dtype
        is_stepwise = (features.kind == STEPWISE) | (features.column == CONSTANT)
        if before == after or is_stepwise.all() or (before.kind in "bi" and after == np.int64):
            return features
        if before.kind in "bif" and after in (np.float32, np.float64):
            return features.at_least(AFFINE)
        columns = features.column[~is_stepwise]
        is_whole = (features.kind[~is_stepwise] == IDENTITY) & self._trace.budget.integer[columns]
        if before.kind == "f" and after == np.int64 and is_whole.all():
            return features
        raise _unsupported(node)

    def _after_encoder(self, node: Any, features: Features) -> Features:
        """An encoder's output is stepwise. One-hot encoding gives a feature for each category."""
        is_one_hot = node.op_type == "OneHotEncoder"
        values = listed(node, "cats_" if is_one_hot else "keys_")
        if not values:
            raise _unsupported(node)
        encoded = look_up(self._trace, features, values, self._values[node.input[0]].dtype)
        copies = len(values) if is_one_hot else 1
        return _rearranged(lambda cells: np.repeat(cells, copies), encoded)

    def _after_where(self, node: Any) -> Features:
        """Allow `Where` only as an imputer of text, which replaces blanks with a constant word."""
        is_blank = self.features[node.input[0]]
        words = self.features[node.input[2]]
        is_of_text = self._values[node.input[2]].dtype.kind == "O"
        if not (is_of_text and np.array_equal(is_blank.column, words.column)):
            raise _unsupported(node)
        return words


def _unsupported(node: Any) -> Unrecognised:
    return Unrecognised(
        f"the ONNX operator {node.op_type} reads a column that moves, and is not known to be "
        "monotone in each column"
    )
