"""Checks labelled rows from Python and turns them into plain arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from blunt._types import Floats, Indices
from blunt.tables import frames
from blunt.tables.wording import listing


@dataclass(frozen=True)
class Labelled:
    points: Floats  # (rows, columns); may be the caller's own array, so never written to
    codes: Indices  # (rows,) positions in `classes`
    weight: Floats  # (rows,)
    classes: list[Any]
    row_shape: tuple[int, ...]
    precision: float  # the relative spacing of the input's type

    @cached_property
    def extent(self) -> tuple[Floats, Floats]:
        """The lowest and the highest value of each column."""
        return self.points.min(axis=0), self.points.max(axis=0)

    def copies(self, source: Indices, points: Floats, weight: Floats) -> "Labelled":
        """New rows with the labels of the rows at `source`."""
        return replace(self, points=points, codes=self.codes[source], weight=weight)

    def shares(self, *, balanced: bool = False) -> Floats:
        """The weights, scaled to sum to 1, and to the same in every class if `balanced`."""
        shares: Floats = self.weight / self.weight.max()
        if balanced:
            shares = shares / np.bincount(self.codes, weights=shares)[self.codes]
        return np.asarray(shares / shares.sum())

    def require_two_classes(self) -> None:
        if len(self.classes) > 2:
            raise ValueError(
                f"the labels hold {len(self.classes):,} classes ({listing(self.classes)}) but "
                "this needs two; keep the rows of two (on the command line: --classes A,B)"
            )


def labelled(X: Any, y: Any, sample_weight: Any = None) -> Labelled:
    array = _array("X", X)
    points = _points(array, frames.column_names(X) if frames.is_frame(X) else None)
    classes, codes = _classes(_one_for_each_row("y", y, len(points)))
    if len(classes) < 2:
        raise ValueError(f"every row has the label {classes[0]!r}, which is one class; give two")
    weight = np.ones(len(points)) if sample_weight is None else _weight(sample_weight, len(points))
    if (empty := np.flatnonzero(np.bincount(codes, weights=weight > 0) == 0)).size:
        raise ValueError(
            f"every row of class {classes[empty[0]]!r} has weight 0; give one a weight above zero"
        )
    narrow = array.dtype.kind == "f" and array.itemsize < 8
    precision = float(np.finfo(array.dtype if narrow else np.float64).eps)
    return Labelled(points, codes, weight, classes, array.shape[1:], precision)


def rows_like(X: Any, rows: Floats, source: Indices, row_shape: tuple[int, ...]) -> Any:
    """`rows`, which came from `X[source]`, in the container and row shape of X."""
    if frames.is_frame(X):
        return frames.with_values(X, source, rows)
    return rows.reshape(len(rows), *row_shape)


def take_rows(values: Any, rows: Indices) -> Any:
    if frames.is_column_or_frame(values):
        return frames.take(values, rows)
    return np.asarray(values)[rows]


def _array(name: str, values: Any) -> NDArray[Any]:
    if scipy.sparse.issparse(values):
        raise ValueError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if np.ma.is_masked(values):
        row = np.argwhere(np.ma.getmaskarray(values))[0][0]
        raise ValueError(f"{name} is masked at row {row}; fill or drop the masked rows")
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length; give all the same shape") from None
    if array.ndim == 0:
        raise ValueError(f"{name} must have an entry for each row; got {type(values).__name__}")
    return array


def _points(array: NDArray[Any], names: list[Any] | None) -> Floats:
    if array.size == 0:
        lacking = "rows" if len(array) == 0 else "columns"
        raise ValueError(f"X has no {lacking} (shape {array.shape}); give rows of two classes")
    return _finite("X", array.reshape(len(array), -1), names)


def _finite(name: str, array: NDArray[Any], names: list[Any] | None = None) -> Floats:
    def place(index: tuple[int, ...]) -> str:
        if len(index) == 1:
            return f"row {index[0]}"
        return f"row {index[0]}, column {names[index[1]] if names else int(index[1])!r}"

    if array.dtype.kind not in "biufOUS":
        raise ValueError(f"{name} holds {array.dtype} values; convert them to real numbers")
    try:
        numbers: Floats = np.require(array, np.float64, ["C", "W", "A", "E"])
    except (TypeError, ValueError, OverflowError):
        index = next(index for index, cell in np.ndenumerate(array) if not _is_number(cell))
        raise ValueError(
            f"{name} has {str(array[index])[:40]!r} at {place(index)}, which is not a number; "
            "convert it or leave it out"
        ) from None
    if not np.isfinite(numbers).all():
        index = tuple(np.argwhere(~np.isfinite(numbers))[0])
        what = "NaN" if np.isnan(numbers[index]) else "infinity"
        raise ValueError(f"{name} has {what} at {place(index)}; fill it or drop the row")
    return numbers


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def _one_for_each_row(name: str, values: Any, rows: int) -> NDArray[Any]:
    array = _array(name, values)
    if len(array) != rows:
        raise ValueError(f"X has {rows} rows but {name} has {len(array)}; give one for each row")
    if array.size != rows:
        raise ValueError(f"{name} has shape {array.shape}; give a single value for each row")
    return array.ravel()


def _classes(labels: NDArray[Any]) -> tuple[list[Any], Indices]:
    if labels.dtype.kind in "fO":
        for row, label in enumerate(labels.tolist()):
            if _is_missing(label):
                raise ValueError(f"the label of row {row} is {label}; fill it or drop the row")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(f"y mixes {' and '.join(kinds)} labels; give them one type") from None
    return classes.tolist(), codes.astype(np.int64)


def _is_missing(label: Any) -> bool:
    try:
        return bool(label is None or label != label or label in (np.inf, -np.inf))
    except TypeError:  # pandas' NA is neither equal nor unequal to itself
        return True


def _weight(sample_weight: Any, rows: int) -> Floats:
    weight = _finite("sample_weight", _one_for_each_row("sample_weight", sample_weight, rows))
    if (negative := np.flatnonzero(weight < 0)).size:
        row = negative[0]
        raise ValueError(f"sample_weight is {weight[row]:g} at row {row}; weights are 0 or more")
    return weight
