"""Reads from an ONNX graph what its session does not tell: its classes and its categories."""

from typing import Any

# Operators that hand a value on with no change but to its type or shape.
_PASS_VALUES_ON = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_PICK_BY_INDEX = ("ArrayFeatureExtractor", "Gather")
_CATEGORY_LISTS = {"OneHotEncoder": "cats_", "LabelEncoder": "keys_"}  # how their attributes start


class Graph:
    def __init__(self, session: Any) -> None:
        import onnx

        if session._model_bytes:
            self._graph = onnx.load_from_string(session._model_bytes).graph
        else:
            self._graph = onnx.load(session._model_path, "protobuf", load_external_data=False).graph
        self._inputs = [each.name for each in session.get_inputs()]
        self._makers = {name: node for node in self._graph.node for name in node.output}
        self._constants = {each.name: each for each in self._graph.initializer}

    def is_regression(self, output: str | None) -> bool:
        node = self._makers.get(self._origin(output or ""))
        if node is None or not node.op_type.endswith("Regressor"):
            return False
        return all(each.s == b"NONE" for each in node.attribute if each.name == "post_transform")

    def classes(self, output: str | None) -> list[Any]:
        """The table from which this output's labels are taken. It is empty if there is none."""
        node = self._makers.get(self._origin(output or ""))
        if node is None:
            return []
        if node.op_type in _PICK_BY_INDEX:
            return self._constant(node.input[0])
        return _listed(node, "classlabels")

    def encoded_inputs(self, width: int) -> dict[str | int, list[Any]]:
        """The categories of each column that goes straight to an encoder, by name or position."""
        found = {}
        for node in self._graph.node:
            if node.op_type in _CATEGORY_LISTS:
                columns = self._columns(node.input[0], width)
                if len(columns) == 1:
                    found[columns[0]] = _listed(node, _CATEGORY_LISTS[node.op_type])
        return found

    def _columns(self, value: str, width: int) -> list[Any]:
        """The input columns that a value holds, in order. It is empty if the value is computed."""
        value = self._origin(value)
        if value in self._inputs:
            return [value] if len(self._inputs) == width else list(range(width))
        node = self._makers.get(value)
        if node is not None and node.op_type == "Concat":
            parts = [self._columns(part, width) for part in node.input]
            return [column for part in parts for column in part] if all(parts) else []
        if node is not None and node.op_type in _PICK_BY_INDEX:
            columns = self._columns(node.input[0], width)
            return [columns[k] for k in self._constant(node.input[1]) if k < len(columns)]
        return []

    def _origin(self, value: str) -> str:
        while value in self._makers and self._makers[value].op_type in _PASS_VALUES_ON:
            value = self._makers[value].input[0]
        return value

    def _constant(self, name: str) -> list[Any]:
        import onnx

        if name not in self._constants:
            return []
        return _decoded(onnx.numpy_helper.to_array(self._constants[name]).ravel().tolist())


def _listed(node: Any, start: str) -> list[Any]:
    """The values of the first attribute whose name starts so, if it is a list."""
    import onnx

    for attribute in node.attribute:
        if attribute.name.startswith(start):
            values = onnx.helper.get_attribute_value(attribute)
            return _decoded(values) if isinstance(values, list) else []
    return []


def _decoded(values: list[Any]) -> list[Any]:
    return [value.decode() if isinstance(value, bytes) else value for value in values]
