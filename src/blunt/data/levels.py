"""The values that a text column may take, beyond those in its rows."""

from typing import Any, cast

import narwhals as nw
import numpy as np

from blunt._names import positions_among, spelt_number
from blunt._types import Floats, Indices
from blunt.data import frames
from blunt.data.dataset import Dataset

UNSEEN = "(a new value)"


class TextCells:
    """Turns a text column's codes back into cells of its own type."""

    def __init__(self, data: Dataset, column: int) -> None:
        self._codes = data.points[:, column]
        n_rows = len(data.points)
        _, first_rows = np.unique(self._codes, return_index=True)
        cells = frames.cells(data.container, column, np.arange(n_rows))
        # Levels that no row holds come last. Each gets a cell after those of the rows.
        absent = data.levels[column][len(first_rows) :]
        self._cells = extended(cells, absent) if absent else cells
        self._cell_of_code = np.append(first_rows, n_rows + np.arange(len(absent)))

    def __call__(self, rows: Indices, codes: Floats) -> "nw.Series[Any]":
        """The cells for these codes. A row whose code has not changed keeps its own cell."""
        changed = self._cell_of_code[codes.astype(np.int64)]
        return self._cells[np.where(codes == self._codes[rows], rows, changed)]


def declared(frame: Any, column: int) -> list[Any] | None:
    """Every value that the column's type allows. None if the type does not list them."""
    cells = frames.cells(frame, column, np.arange(len(frame)))
    if cells.dtype in (nw.Categorical, nw.Enum) and cells.implementation.is_pandas_like():
        return list(cells.to_native().cat.categories)
    if isinstance(cells.dtype, nw.Enum):
        return list(cells.dtype.categories)
    if cells.dtype == nw.Categorical and cells.implementation.is_pyarrow():
        return list(cells.to_native().combine_chunks().dictionary.to_pylist())
    values = cells.drop_nulls().to_list() if cells.dtype == nw.Object else []
    is_boolean = values and all(isinstance(value, bool | np.bool_) for value in values)
    return [False, True] if cells.dtype == nw.Boolean or is_boolean else None


def extended(cells: "nw.Series[Any]", more: list[Any]) -> "nw.Series[Any]":
    """The cells, and then more values of the same type. Any new categories are listed last."""
    native = cells.to_native()
    library = cast(Any, nw.get_native_namespace(cells))
    new_values = [v for v in more if not frames.is_missing(v)]
    if cells.implementation.is_pandas_like():
        if hasattr(native, "cat"):
            native = native.cat.add_categories(
                [v for v in new_values if v not in native.cat.categories]
            )
        added = library.Series(more, dtype=native.dtype, name=native.name)
        both = library.concat([native, added], ignore_index=True)
        return cast("nw.Series[Any]", nw.from_native(both, series_only=True))
    dtype = cells.dtype
    if isinstance(dtype, nw.Enum):
        dtype = nw.Enum([*dtype.categories, *(v for v in new_values if v not in dtype.categories)])
    more = [None if frames.is_missing(v) else v for v in more]
    joined = nw.new_series(cells.name, cells.to_list() + more, backend=library)
    return joined.cast(dtype)


def spelt_for(frame: Any, column: int, values: list[Any], present: list[Any]) -> list[Any]:
    """Convert values that a column had in other rows to the type of its `present` values."""
    example = next((value for value in present if not frames.is_missing(value)), None)
    listed = declared(frame, column) or []
    spelt = []
    for value, place in zip(values, positions_among(values, listed), strict=True):
        if place is not None:
            spelt.append(listed[place])
        elif frames.is_missing(value) and can_be_missing(frame, column):
            spelt.append(None)
        elif not frames.is_missing(value) and (example is None or type(value) is type(example)):
            spelt.append(value)
        elif not frames.is_missing(value) and isinstance(example, str):
            spelt.append(str(value))
        elif isinstance(example, int | float) and (number := spelt_number(value)) is not None:
            spelt.append(int(number) if number.is_integer() else number)
        else:
            raise ValueError(
                f"column {frames.column_names(frame)[column]!r} could be {value!r} when the budget "
                "was fitted, but its type here cannot; give it the type that it had then"
            )
    return spelt


def can_be_missing(frame: Any, column: int) -> bool:
    """Whether the column's type has a missing value. NumPy's booleans have none."""
    cells = frames.cells(frame, column, np.arange(1))
    return frames.is_missing(extended(cells, [None]).to_list()[-1])


def are_strings(values: list[Any]) -> bool:
    """Whether every value that is not missing is a string."""
    return all(isinstance(value, str) or frames.is_missing(value) for value in values)
