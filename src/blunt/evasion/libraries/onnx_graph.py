"""Reads from an ONNX graph what its session does not tell: its classes, categories and parts."""

from typing import Any

import numpy as np

from blunt.evasion.descriptions.base import Unrecognised

# Operators that hand a value on with no change but to its type or shape.
PASS_VALUES_ON = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_PICK_BY_INDEX = ("ArrayFeatureExtractor", "Gather")
_CATEGORY_LISTS = {"OneHotEncoder": "cats_", "LabelEncoder": "keys_"}  # prefixes of attributes
ONLY_FATAL = 4  # a logging level of ONNX Runtime, which raises its errors as well as logging them


class Graph:
    """The graph behind an ONNX session. Tensors are referred to by their names."""

    def __init__(self, session: Any) -> None:
        import onnx

        if session._model_bytes:
            self._model = onnx.load_from_string(session._model_bytes)
        else:
            self._model = onnx.load(session._model_path, "protobuf", load_external_data=False)
        self._graph = self._model.graph
        self.nodes = list(self._graph.node)
        self.inputs = session.get_inputs()
        self._input_names = [each.name for each in self.inputs]
        self._producers = {name: node for node in self._graph.node for name in node.output}
        self._constants = {each.name: each for each in self._graph.initializer}

    def is_regression(self, output: str | None) -> bool:
        """Whether this output comes straight from a regressor that applies no link."""
        node = self._producers.get(self._origin(output or ""))
        if node is None or not node.op_type.endswith("Regressor"):
            return False
        return all(each.s == b"NONE" for each in node.attribute if each.name == "post_transform")

    def classes(self, output: str | None) -> list[Any]:
        """The list of classes from which this output takes its labels, or [] if there is none."""
        node = self._producers.get(self._origin(output or ""))
        if node is None:
            return []
        if node.op_type in _PICK_BY_INDEX:
            return self._constant(node.input[0])
        return listed(node, "classlabels")

    def encoded_inputs(self, width: int) -> dict[str | int, list[Any]]:
        """The categories of each column that goes straight to an encoder, by name or position."""
        found = {}
        for node in self._graph.node:
            if node.op_type in _CATEGORY_LISTS:
                columns = self._columns(node.input[0], width)
                if len(columns) == 1:
                    found[columns[0]] = listed(node, _CATEGORY_LISTS[node.op_type])
        return found

    def nodes_before(self, names: list[str], stop_at: list[str] | None = None) -> list[Any]:
        """The nodes that compute these tensors, each listed after the nodes that it reads.

        The tensors in `stop_at` are taken as given.
        """
        ordered = []
        made = set(stop_at or ())
        waiting = list(names)
        while waiting:
            node = None if waiting[-1] in made else self._producers.get(waiting[-1])
            if node is None:
                waiting.pop()
                continue
            unmade = [each for each in node.input if each in self._producers and each not in made]
            if unmade:
                waiting += unmade
            else:
                ordered.append(node)
                made.update(node.output)
        return ordered

    def is_constant(self, name: str) -> bool:
        return name in self._constants

    def initializers(self) -> dict[str, Any]:
        """The graph's constant tensors as arrays, by name."""
        import onnx

        if any(map(onnx.external_data_helper.uses_external_data, self._constants.values())):
            raise Unrecognised("the ONNX model keeps its constants in other files")
        return {name: onnx.numpy_helper.to_array(each) for name, each in self._constants.items()}

    def session_of(self, nodes: list[Any], outputs: list[str]) -> Any:
        """A session of some of the nodes, which takes the same inputs for any number of rows."""
        import onnx

        if any(each.HasField("g") for node in nodes for each in node.attribute):
            raise Unrecognised("the ONNX graph has a branch or a loop")  # which may read any tensor
        part = onnx.helper.make_graph(
            nodes,
            "part",
            inputs=[each for each in self._graph.input if each.name in self._input_names],
            outputs=[onnx.helper.make_empty_tensor_value_info(name) for name in outputs],
            initializer=self._graph.initializer,
        )
        for each in part.input:
            dimensions = each.type.tensor_type.shape.dim
            if dimensions:
                dimensions[0].Clear()  # the number of rows
        return self._session_of(part)

    def session_of_operator(self, operator: str, attributes: dict[str, Any], dtype: Any) -> Any:
        """A session of one node, whose input is the matrix "X"."""
        from onnx import helper

        given = {name: value for name, value in attributes.items() if value != []}
        node = helper.make_node(operator, ["X"], ["Y"], domain="ai.onnx.ml", **given)
        cell_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        matrix = helper.make_tensor_value_info("X", cell_type, [None, None])
        result = helper.make_empty_tensor_value_info("Y")
        return self._session_of(helper.make_graph([node], "part", [matrix], [result]))

    def _session_of(self, graph: Any) -> Any:
        import onnx
        import onnxruntime

        model = onnx.helper.make_model(
            graph, ir_version=self._model.ir_version, opset_imports=self._model.opset_import
        )
        options = onnxruntime.SessionOptions()
        options.log_severity_level = ONLY_FATAL
        options.intra_op_num_threads = 1
        try:
            return onnxruntime.InferenceSession(
                model.SerializeToString(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no other class
            reason = str(error).splitlines()[0]
            raise Unrecognised(f"part of the ONNX graph cannot run alone ({reason})") from None

    def _columns(self, value: str, width: int) -> list[Any]:
        """The input columns that a value holds, in order. It is empty if the value is computed."""
        value = self._origin(value)
        if value in self._input_names:
            return [value] if len(self._input_names) == width else list(range(width))
        node = self._producers.get(value)
        if node is not None and node.op_type == "Concat":
            parts = [self._columns(part, width) for part in node.input]
            return [column for part in parts for column in part] if all(parts) else []
        if node is not None and node.op_type in _PICK_BY_INDEX:
            columns = self._columns(node.input[0], width)
            return [columns[k] for k in self._constant(node.input[1]) if k < len(columns)]
        return []

    def _origin(self, value: str) -> str:
        """The tensor that this one came from, before any casts and changes of shape."""
        while value in self._producers and self._producers[value].op_type in PASS_VALUES_ON:
            value = self._producers[value].input[0]
        return value

    def _constant(self, name: str) -> list[Any]:
        """The cells of a constant tensor as a flat list, or [] if the tensor is not constant."""
        import onnx

        if name not in self._constants:
            return []
        return _decoded(onnx.numpy_helper.to_array(self._constants[name]).ravel().tolist())


def attributes_of(node: Any) -> dict[str, Any]:
    import onnx

    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def listed(node: Any, prefix: str) -> list[Any]:
    """The list in the node's first attribute whose name has this prefix, or [] if there is none."""
    import onnx

    for attribute in node.attribute:
        if attribute.name.startswith(prefix):
            values = onnx.helper.get_attribute_value(attribute)
            return _decoded(values) if isinstance(values, list) else []
    return []


def _decoded(values: list[Any]) -> list[Any]:
    return [value.decode() if isinstance(value, bytes) else value for value in values]
