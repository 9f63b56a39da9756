"""Gives results back in the kind of data frame that came in."""

from typing import Any

import narwhals as nw

from blunt._types import Floats, Indices


def is_frame(values: Any) -> bool:
    return isinstance(nw.from_native(values, pass_through=True), nw.DataFrame)


def is_column_or_frame(values: Any) -> bool:
    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    return isinstance(wrapped, nw.DataFrame | nw.Series)


def column_names(frame: Any) -> list[Any]:
    return list(nw.from_native(frame).columns)


def take(values: Any, source: Indices) -> Any:
    return nw.from_native(values, allow_series=True)[source].to_native()


def with_values(frame: Any, source: Indices, rows: Floats) -> Any:
    """A frame with the names of `frame`, the index of `frame[source]` and the values of `rows`."""
    template = nw.from_native(frame)[source]
    backend = nw.get_native_namespace(template)
    columns = {name: rows[:, k] for k, name in enumerate(template.columns)}
    result = nw.from_dict(columns, backend=backend).to_native()
    if (index := nw.maybe_get_index(template)) is not None:
        result.index = index
    return result
