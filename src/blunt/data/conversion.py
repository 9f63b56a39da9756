"""Gives later rows the kinds of column that a schema has, or refuses them by name.

Text and numbers move in different ways, so another kind would mean another attacker.
"""

from typing import Any, cast

import narwhals as nw
import numpy as np
import scipy.sparse

from blunt._names import is_missing, positions_among, spelt_number
from blunt._types import Flags
from blunt.data import frames
from blunt.data.dataset import as_array
from blunt.data.schema import TableSchema


def converted(X: Any, schema: TableSchema, ignored: Flags) -> Any:
    """`X` itself if it has the schema's kinds and at least its precision, or else a copy."""
    if not frames.is_frame(X):
        require_same_kinds(X, schema, ignored)
        return _array_at_precision(X, schema)
    table = nw.from_native(X)
    changed = _changed_kinds(X, schema, ignored)
    columns = []
    for place, column in enumerate(table.iter_columns()):
        if changed[place] and schema.is_text[place]:
            columns.append(_as_text(column, schema, place))
        elif changed[place]:
            columns.append(_as_numbers(column))
        elif 0 < schema.precision[place] < frames.spacing_of(column.dtype) and not ignored[place]:
            columns.append(column.cast(nw.Float64))
    return table.with_columns(*columns).to_native() if columns else X


def require_same_kinds(X: Any, schema: TableSchema, ignored: Flags) -> None:
    """Refuse a column that has changed between text and numbers since the schema was made."""
    changed = _changed_kinds(X, schema, ignored)
    if changed.any():
        raise _changed_kind_error(schema, int(changed.argmax()))


def _changed_kind_error(schema: TableSchema, place: int) -> ValueError:
    name = schema.names[place] if schema.names else place
    kind = "text, categories or booleans" if schema.is_text[place] else "numbers"
    return ValueError(
        f"column {name!r} held {kind} when the budget was fitted, but does not here; give it the "
        "type that it had then"
    )


def _changed_kinds(X: Any, schema: TableSchema, ignored: Flags) -> Flags:
    """The columns that are text in `X` and numbers in the schema, or the other way round."""
    is_text = np.zeros_like(ignored)
    if frames.is_frame(X):
        is_text[frames.text_columns(X)] = True
    return np.where(is_text, schema.is_number, schema.is_text) & ~ignored


def _array_at_precision(X: Any, schema: TableSchema) -> Any:
    """`X`, or a float64 copy if its floats are narrower than those of the schema."""
    array = X if scipy.sparse.issparse(X) else as_array("X", X)
    float_precisions = schema.precision[schema.precision > 0]
    if array.dtype.kind == "f" and (float_precisions < np.finfo(array.dtype).eps).any():
        return array.astype(np.float64)
    return X


def _as_text(column: "nw.Series[Any]", schema: TableSchema, place: int) -> "nw.Series[Any]":
    """A column of numbers as the text that the schema has, such as 1.0 as "1" or as True.

    Only pandas has categories that are numbers. In other frames they become strings.
    """
    known = [value for value in schema.values.get(place, []) if not is_missing(value)]
    if all(spelt_number(value) is None for value in known):
        raise _changed_kind_error(schema, place)
    cells = [None if is_missing(cell) else cell for cell in column.to_list()]
    numbers = [cell for cell in dict.fromkeys(cells) if cell is not None]
    values = {
        number: _new_value(number, like=known[0]) if code is None else known[code]
        for number, code in zip(numbers, positions_among(numbers, known), strict=True)
    }
    if place in schema.categories and column.implementation.is_pandas():
        native = column.to_native().astype(object).map(values).astype("category")
        return cast("nw.Series[Any]", nw.from_native(native, series_only=True))
    if all(isinstance(value, bool) for value in values.values()):
        return _column_like(column, [values.get(cell) for cell in cells])
    words = _column_like(column, [None if cell is None else str(values[cell]) for cell in cells])
    return words.cast(nw.Categorical) if place in schema.categories else words


def _new_value(number: float, like: Any) -> Any:
    """A number that the schema does not list, spelt in the type of the value `like`."""
    if isinstance(like, bool) and number in (0, 1):
        return bool(number)
    # A column of integers becomes floats once it has a missing cell, so 10.0 is spelt as 10.
    plainest = int(number) if float(number).is_integer() else number
    return str(plainest) if isinstance(like, str) else plainest


def _as_numbers(column: "nw.Series[Any]") -> "nw.Series[Any]":
    """A text column as the numbers that its cells spell. Any other text is refused."""
    cells = column.to_list()
    numbers = [None if is_missing(cell) else spelt_number(cell) for cell in cells]
    for row, (cell, number) in enumerate(zip(cells, numbers, strict=True)):
        if number is None and not is_missing(cell):
            raise ValueError(
                f"column {column.name!r} held numbers when the budget was fitted, but row {row} "
                f"has {str(cell)[:40]!r}; make it a number or missing"
            )
    return _column_like(column, numbers, nw.Float64())


def _column_like(column: "nw.Series[Any]", cells: list[Any], dtype: Any = None) -> "nw.Series[Any]":
    """A column of these cells, with the name and the library of `column`."""
    return nw.new_series(column.name, cells, dtype, backend=column.implementation)
