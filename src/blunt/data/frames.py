"""Data frames to coordinates, and back to the kind of frame that came in."""

import re
from typing import Any, cast

import narwhals as nw
import numpy as np

from blunt._messages import warn
from blunt._names import is_missing as is_missing
from blunt._names import positions_among
from blunt._types import Flags, Floats, Indices

# A number as people write one: with separators, a currency or a short unit.
NUMBER_LIKE = (
    r"^[\s$€£¥(+\-−–<>~]*(\d+([\s.,'\u2019]\d\d)*([\s.,'\u2019]\d{3})+([.,]\d*)?|\d+[.,]?\d*|[.,]\d+)"
    r"([eE][-+]?\d+)?\s*[A-Za-z%°$€£¥)\-]{0,3}$"
)
_SPACINGS = {"Float16": 2.0**-10, "Float32": 2.0**-23, "Float64": 2.0**-52}


def is_frame(values: Any) -> bool:
    if isinstance(values, np.ndarray):  # attacks ask thousands of times
        return False
    return isinstance(nw.from_native(values, pass_through=True), nw.DataFrame)


def is_column_or_frame(values: Any) -> bool:
    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    return isinstance(wrapped, nw.DataFrame | nw.Series)


def column_names(frame: Any) -> list[Any]:
    return list(nw.from_native(frame).columns)


def take(values: Any, source: Indices) -> Any:
    """The rows at `source` of a frame or a column, in memory of their own."""
    return _own_rows(nw.from_native(values, allow_series=True), source).to_native()


def _own_rows(table: Any, source: Indices) -> Any:
    """These rows in memory of their own, because a model may write to its input.

    When pandas is asked for every row in order, it gives a view.
    """
    rows = table[source]
    if rows.implementation.is_pandas_like() and len(source) == len(table):
        return nw.from_native(rows.to_native().copy(), allow_series=True)
    return rows


def encode(frame: Any, skipped: Flags) -> tuple[Floats, Floats, dict[int, list[Any]]]:
    """The coordinates, the relative spacing of each column's type, and the levels of the text."""
    table = nw.from_native(frame)
    points = np.zeros(table.shape)
    precision = np.zeros(len(skipped))
    levels = {}
    for k, column in enumerate(table.iter_columns()):
        if skipped[k]:
            continue
        if column.dtype.is_numeric():
            numbers = _floats(column)
            points[:, k] = np.where(np.isnan(numbers), np.nan, numbers)  # one NaN, bit for bit
            if not column.dtype.is_integer():
                precision[k] = _SPACINGS.get(str(column.dtype), _SPACINGS["Float64"])
            elif (np.abs(numbers) >= 2**53).any():
                require_exact(column.drop_nulls().to_list(), column.name)
        elif str(getattr(column.to_native(), "dtype", "")).startswith(("Sparse[f", "Sparse[i")):
            raise ValueError(
                f"column {column.name!r} is sparse; convert it with .sparse.to_dense()"
            )
        else:
            points[:, k], levels[k] = _codes(column)
            _warn_if_numbers(column, levels[k])
    return points, precision, levels


def spacing_of(dtype: Any) -> float:
    """The relative spacing of a floating-point type, or 0 for any other."""
    return _SPACINGS.get(str(dtype), 0.0)


def _floats(column: "nw.Series[Any]") -> Floats:
    """A numeric column as float64, with NaN for its nulls."""
    if column.dtype != nw.Float64:
        column = column.cast(nw.Float64)
    # Filling costs more than all the rest, and attacks come here thousands of times.
    if column.null_count():
        column = column.fill_null(np.nan)
    return np.asarray(column.to_numpy(), float)


def require_exact(integers: list[int], column: Any) -> None:
    """Refuse integers that a float64 rounds, because rows that became equal would conflict."""
    for value in integers:
        if float(value) != value:
            raise ValueError(
                f"column {column!r} holds {value}, which has too many digits for a float64; "
                "subtract an offset, use a coarser unit or ignore the column"
            )


def _codes(column: "nw.Series[Any]") -> tuple[Indices, list[Any]]:
    """Each cell's code, and each code's value.

    The values are numbered in order of appearance, so that the codes do not depend on the kind of
    frame.
    """
    native = column.to_native()
    try:
        if column.implementation.is_pandas():
            codes, values = native.factorize(use_na_sentinel=False)
            return codes, [None if is_missing(value) else value for value in values.tolist()]
        seen: dict[Any, int] = {}
        cells = column.to_list()
        return np.array([seen.setdefault(cell, len(seen)) for cell in cells]), list(seen)
    except TypeError:
        raise ValueError(
            f"column {column.name!r} holds lists or the like; spread them over columns or ignore it"
        ) from None


def _warn_if_numbers(column: "nw.Series[Any]", levels: list[Any]) -> None:
    """Warn if most of the distinct values of a column of strings look like numbers."""
    if column.dtype in (nw.String, nw.Object):
        values = [value for value in levels if value is not None]
        number_like = [value for value in values if re.match(NUMBER_LIKE, str(value))]
        if 2 * len(number_like) > len(values):
            warn(
                f"column {column.name!r} looks like numbers but is stored as text, so it cannot "
                "move by an amount; convert it to numbers, or to a categorical type to confirm"
            )


def cells(frame: Any, column: int, rows: Indices) -> "nw.Series[Any]":
    """These rows of the column at this position."""
    table = nw.from_native(frame)
    return cast("nw.Series[Any]", table.get_column(table.columns[column])[rows])


def decode(
    frame: Any,
    source: Indices,
    numbers: dict[int, Floats],
    keeps_type: Flags,
    replaced: dict[int, "nw.Series[Any]"],
) -> Any:
    """`frame[source]`, with some columns `replaced`, and then with new `numbers` in some.

    A column that gets new numbers becomes float64, unless it `keeps_type` and its type can hold
    them.
    """
    table = nw.from_native(frame)
    backend = nw.get_native_namespace(table)
    result = _own_rows(table, source)
    if replaced:
        result = result.with_columns(*replaced.values())
    new = []
    for k, values in numbers.items():
        old = result.get_column(result.columns[k])
        # Going through the old column keeps its name, its index and its mark for a missing cell.
        is_missing_now = np.isnan(values)
        keeps_old = nw.new_series("missing", is_missing_now, backend=backend)
        new_cells = nw.new_series("new", values, backend=backend)
        column = old.cast(nw.Float64).zip_with(keeps_old, new_cells)
        if is_missing_now.any():
            is_emptied = is_missing_now & ~np.isnan(_floats(old))
            if is_emptied.any():
                column = _with_nulls(column, is_emptied)
        if keeps_type[k] and _type_holds(old, values):
            column = column.cast(old.dtype)
        new.append(column)
    return (result.with_columns(*new) if new else result).to_native()


def _with_nulls(column: "nw.Series[Any]", rows: Flags) -> "nw.Series[Any]":
    """A float64 column, with the library's own null in these rows."""
    null = nw.new_series("null", [None], dtype=nw.Float64, backend=column.implementation)
    places = np.flatnonzero(rows)
    return column.scatter(places.tolist(), null[np.zeros_like(places)])


def _type_holds(column: "nw.Series[Any]", values: Floats) -> bool:
    """Whether the column's type can hold these values. A floating-point type always counts."""
    if not column.dtype.is_integer():
        return column.dtype.is_float()
    type_has_no_null = isinstance(getattr(column.to_native(), "dtype", None), np.dtype)
    if type_has_no_null and np.isnan(values).any():
        return False
    return holds(_numpy_name(column.dtype), values)


def numpy_types(frame: Any) -> list[str]:
    """For each column, the NumPy type that holds its numbers as they are, or "" if none does."""
    types = []
    for column in nw.from_native(frame).iter_columns():
        if not (column.dtype.is_integer() or column.dtype.is_float()):
            types.append("")
        elif column.implementation.is_pandas_like():
            dtype = column.to_native().dtype
            types.append(dtype.name if isinstance(dtype, np.dtype) else "")
        else:
            types.append("" if column.null_count() else _numpy_name(column.dtype))
    return types


def with_blocks(frame: Any, blocks: list[tuple[Indices, Any]]) -> Any:
    """`frame` with columns replaced a block at a time, which is quick for wide frames.

    A block is the positions of some columns, and an array of their new cells.
    """
    table = nw.from_native(frame)
    backend = nw.get_native_namespace(table)
    names = table.columns
    parts = [
        nw.from_numpy(
            np.ascontiguousarray(cells), schema=[names[k] for k in places], backend=backend
        )
        for places, cells in blocks
    ]
    replaced = [name for part in parts for name in part.columns]
    if len(replaced) < len(names):
        parts.append(nw.maybe_reset_index(table.drop(replaced)))
    if replaced == names and len(parts) == 1:
        result = parts[0].to_native()
    else:
        result = nw.concat(parts, how="horizontal").select(names).to_native()
    if table.implementation.is_pandas_like():
        result.index = frame.index
    return result


def holds(dtype: Any, numbers: Any) -> bool:
    """Whether an integer or boolean type can hold these numbers."""
    low, high = integer_range(dtype)
    return not ((numbers < low) | (numbers > high) | (numbers % 1 > 0)).any()


def integer_range(dtype: Any) -> tuple[float, float]:
    """The least and the greatest value of an integer or boolean type."""
    return (0, 1) if np.dtype(dtype).kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def integer_ranges(X: Any, columns: Indices) -> dict[int, tuple[float, float]]:
    """For each of these columns that holds integers, the range of its type. `X` may be an array."""
    if not is_frame(X):
        if X.dtype.kind not in "biu":
            return {}
        return dict.fromkeys(columns.tolist(), integer_range(X.dtype))
    dtypes = nw.from_native(X).schema.dtypes()
    return {
        k: integer_range(_numpy_name(dtypes[k])) for k in columns.tolist() if dtypes[k].is_integer()
    }


def _numpy_name(dtype: Any) -> str:
    """The NumPy name of a Narwhals numeric type. NumPy has no 128-bit integers, so those get 64."""
    return str(dtype).lower().replace("128", "64")


def as_numbers(frame: Any, categories: dict[int, list[Any]]) -> Floats:
    """The frame as an array of numbers.

    In a column that `categories` lists, a cell becomes its position in that list, or NaN.
    """
    table = nw.from_native(frame)
    numbers = np.empty(table.shape)
    for k, column in enumerate(table.iter_columns()):
        if column.dtype.is_numeric() and k not in categories:
            numbers[:, k] = _floats(column)
            continue
        codes, values = _codes(column)
        if k in categories:
            values = positions_among(values, categories[k])
        numbers[:, k] = np.array(values, dtype=np.float64)[codes]
    return numbers


def categorical_columns(frame: Any) -> list[int]:
    """The positions of the columns that have a categorical type. An array has none."""
    dtypes = nw.from_native(frame).schema.dtypes() if is_frame(frame) else []
    return [k for k, dtype in enumerate(dtypes) if dtype in (nw.Categorical, nw.Enum)]


def pick(frame: Any, columns: list[int]) -> Any:
    """A frame of the columns at these positions."""
    table = nw.from_native(frame)
    return table[:, columns].to_native()


def text_columns(frame: Any) -> list[int]:
    """The positions of the columns that are not numeric, which includes booleans."""
    dtypes = nw.from_native(frame).schema.dtypes()
    return [k for k, dtype in enumerate(dtypes) if not dtype.is_numeric()]


def levels_of(frame: Any, column: int) -> list[Any]:
    """The distinct values of the column at this position, in order of appearance."""
    table = nw.from_native(frame)
    return _codes(table.get_column(table.columns[column]))[1]
