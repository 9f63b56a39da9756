"""Turns rows into the input tensors of an ONNX session."""

from typing import Any

import numpy as np

from blunt.data import frames

_NUMPY_TYPES: dict[str, Any] = {
    "tensor(float16)": np.float16,
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(bool)": np.bool_,
    **{f"tensor(int{bits})": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"tensor(uint{bits})": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}


def dtype_of(tensor: Any) -> Any:
    """The NumPy type of a session's input or output. Strings have the type `object`."""
    return np.dtype(_NUMPY_TYPES.get(tensor.type, object))


def row_size(tensor: Any) -> int | None:
    """The number of cells in one row of the tensor, or None if the graph leaves that open."""
    sides = tensor.shape[1:]
    return int(np.prod(sides)) if all(isinstance(side, int) for side in sides) else None


def takes_columns(inputs: list[Any]) -> bool:
    """Whether the session has a named input for each column, and not one matrix for all."""
    return len(inputs) > 1 or (dtype_of(inputs[0]).kind == "O" and row_size(inputs[0]) == 1)


def feed_of(inputs: list[Any], X: Any) -> dict[str, Any]:
    """The rows as a session takes them: an array of the right type and shape for each input."""
    X = X.toarray() if hasattr(X, "toarray") else X
    if takes_columns(inputs) and frames.is_frame(X):
        given = [np.asarray(X[each.name]) for each in inputs]
    elif takes_columns(inputs):
        given = list(np.asarray(X).T)
    else:
        given = [np.asarray(X)]
    return {each.name: _as_input(each, cells) for each, cells in zip(inputs, given, strict=True)}


def places_of(inputs: list[Any], X: Any) -> dict[str, list[int]]:
    """The positions of the columns that `feed_of` gives to each input."""
    if not takes_columns(inputs):
        return {inputs[0].name: list(range(int(np.prod(X.shape[1:]))))}
    names = frames.column_names(X) if frames.is_frame(X) else [each.name for each in inputs]
    return {each.name: [names.index(each.name)] for each in inputs}


def _as_input(tensor: Any, cells: Any) -> Any:
    cells = cells.astype(dtype_of(tensor))
    return cells if row_size(tensor) is None else cells.reshape(len(cells), *tensor.shape[1:])
