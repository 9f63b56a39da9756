"""Data frames to coordinates, and back to the kind of frame that came in."""

import re
import warnings
from typing import Any, cast

import narwhals as nw
import numpy as np

from blunt._types import Flags, Floats, Indices

# A number as people write one: with separators, a currency or a short unit.
NUMBER_LIKE = r"^[\s$€£¥(+\-−<>~]*[.,]?\d[\d\s.,'\u2019]*([eE][-+]?\d+)?\s*[A-Za-z%°$€£¥)\-]{0,3}$"


def is_frame(values: Any) -> bool:
    if isinstance(values, np.ndarray):  # attacks ask thousands of times
        return False
    return isinstance(nw.from_native(values, pass_through=True), nw.DataFrame)


def is_column_or_frame(values: Any) -> bool:
    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    return isinstance(wrapped, nw.DataFrame | nw.Series)


def column_names(frame: Any) -> list[Any]:
    return list(nw.from_native(frame).columns)


def all_numeric(frame: Any) -> bool:
    return all(dtype.is_numeric() for dtype in nw.from_native(frame).schema.values())


def take(values: Any, source: Indices) -> Any:
    return nw.from_native(values, allow_series=True)[source].to_native()


def encode(frame: Any, skipped: Flags) -> tuple[Floats, Flags, bool]:
    """The coordinates, which columns are text, and whether any is float32."""
    table = nw.from_native(frame)
    points, text, narrow = np.zeros(table.shape), np.zeros(len(skipped), dtype=bool), False
    for k, column in enumerate(table.iter_columns()):
        if skipped[k]:
            continue
        if column.dtype.is_numeric():
            numbers = np.asarray(column.cast(nw.Float64).fill_null(np.nan).to_numpy(), np.float64)
            points[:, k] = np.where(np.isnan(numbers), np.nan, numbers)  # one NaN, bit for bit
            if column.dtype.is_integer() and (np.abs(numbers) >= 2**53).any():
                require_exact(column.drop_nulls().to_list(), column.name)
            narrow |= column.dtype == nw.Float32
        else:
            points[:, k], text[k] = _codes(column), True
    return points, text, narrow


def require_exact(integers: list[int], column: Any) -> None:
    """Rows that rounding made equal would seem to conflict."""
    for value in integers:
        if float(value) != value:
            raise ValueError(
                f"column {column!r} holds {value}, which has too many digits for a float64; "
                "subtract an offset, use a coarser unit or ignore the column"
            )


def _codes(column: "nw.Series[Any]") -> list[int]:
    """Numbered in order of appearance, so that they do not depend on the kind of frame."""
    seen: dict[Any, int] = {}
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    try:
        codes = [seen.setdefault(None if null else cell, len(seen)) for cell, null in cells]
    except TypeError:
        raise ValueError(
            f"column {column.name!r} holds lists or the like; spread them over columns or ignore it"
        ) from None
    if column.dtype in (nw.String, nw.Object):
        numbers = sum(bool(re.match(NUMBER_LIKE, str(value))) for value in seen)
        if 2 * numbers > len(seen) - (None in seen):
            warnings.warn(
                f"column {column.name!r} looks like numbers but is stored as text, so it is "
                "frozen; convert it to numbers, or to a categorical type to confirm",
                stacklevel=5,
            )
    return codes


def decode(
    frame: Any,
    source: Indices,
    changed: dict[int, Floats],
    whole: Flags,
    donors: dict[int, Indices],
) -> Any:
    """`frame[source]` with new numbers in some columns, and in others the cells of `donors`."""
    table = nw.from_native(frame)
    result, backend = table[source], nw.get_native_namespace(table)
    new = [table.get_column(table.columns[k])[rows] for k, rows in donors.items()]
    for k, numbers in changed.items():
        old = result.get_column(result.columns[k])
        # Going through the old column keeps its name, its index and its way to mark a gap.
        missing = nw.new_series("missing", np.isnan(numbers), backend=backend)
        column = old.cast(nw.Float64).zip_with(
            missing, nw.new_series("new", numbers, backend=backend)
        )
        if whole[k] and old.dtype.is_integer() and _fits(numbers, str(old.dtype).lower()):
            column = column.cast(old.dtype)
        new.append(column)
    return (result.with_columns(*new) if new else result).to_native()


def with_block(frame: Any, columns: Indices, numbers: Floats) -> Any:
    """`frame` with these columns replaced all at once, which is quick, but drops a pandas index."""
    table = nw.from_native(frame)
    names, backend = [table.columns[k] for k in columns], nw.get_native_namespace(table)
    block = nw.from_numpy(cast(Any, np.ascontiguousarray(numbers)), schema=names, backend=backend)
    if len(names) == len(table.columns):
        return block.to_native()
    rest = nw.maybe_reset_index(table.drop(names))
    return nw.concat([rest, block], how="horizontal").select(table.columns).to_native()


def _fits(numbers: Floats, dtype: str) -> bool:
    limits = np.iinfo(dtype.replace("128", "64"))
    return not ((numbers < limits.min) | (numbers > limits.max)).any()
