"""Checks labelled rows from Python and turns them into plain arrays."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from blunt._limits import MAX_CLASSES, require_size
from blunt._messages import message, on_command_line
from blunt._names import column_mask, listing
from blunt._types import Flags, Floats, Indices
from blunt.data import frames, memory

if TYPE_CHECKING:
    from blunt.data.structure import Structure

# With more classes than this, the labels may be continuous, as docs/tables.md states.
_FEW_CLASSES = 30


@dataclass(frozen=True)
class Dataset:
    """Labelled, weighted rows as plain arrays.

    Text is held as codes, a missing cell as NaN, and a column that was skipped as zeros.
    """

    container: Any  # the caller's X
    points: Floats  # (rows, columns); may be the caller's own array, so never written to
    codes: Indices  # (rows,) positions in `classes`
    weight: Floats  # (rows,)
    classes: list[Any]
    row_shape: tuple[int, ...]  # of one row of the caller's X, before it was flattened
    precision: Floats  # (columns,) the relative spacing of each column's type; 0 for integers
    names: list[Any] | None  # of a frame's columns; None for an array
    levels: dict[int, list[Any]]  # for each text column, the value of each code
    has_missing: Flags  # (columns,) a missing cell here, or in the table that these rows sample
    skipped: Flags  # (columns,) those that were not read
    structure: "Structure | None" = None  # the columns that others determine, if there are any
    hidden: dict[int, Floats] = field(default_factory=dict)  # the cells that `without` took out

    def __post_init__(self) -> None:
        # A formula may name a level that the rows lack, and that a budget or a model adds later.
        if self.structure is not None:
            object.__setattr__(self, "structure", self.structure.with_levels(self.levels))

    @cached_property
    def text(self) -> Flags:
        """Which columns hold codes of levels, and not numbers."""
        return np.isin(np.arange(len(self.precision)), list(self.levels))

    @cached_property
    def labels(self) -> NDArray[Any]:
        return np.array(self.classes)[self.codes]

    @cached_property
    def extent(self) -> tuple[Floats, Floats]:
        """The lowest and the highest value of each column."""
        from blunt.data.extent import extent  # checking a proof does without Numba

        return extent(self.points, np.arange(len(self.points)))

    @cached_property
    def is_fractional(self) -> Flags:
        """Which columns hold a number that is not whole."""
        return np.asarray((np.floor(self.points) < self.points).any(axis=0))

    def column(self, place: int) -> Floats:
        return self.points[:, place]

    @property
    def float_type(self) -> type[np.floating[Any]]:
        """The type to give training rows. float32 stays so, as that halves a network's time."""
        return np.float32 if getattr(self.container, "dtype", None) == np.float32 else np.float64

    @cached_property
    def option_names(self) -> list[Any] | None:
        """What a budget calls the columns. A one-hot group stands in its first column's place."""
        groups = self.structure.groups if self.structure else {}
        if not groups:
            return self.names
        own = self.names or range(len(self.precision))
        return [groups[k].name if k in groups else name for k, name in enumerate(own)]

    @property
    def implied(self) -> Flags:
        """The derived columns, and the rest of each one-hot group. They are held as zeros."""
        return self.structure.implied if self.structure else np.zeros_like(self.text)

    def name(self, column: Any) -> Any:
        """What a budget calls a column: its name, or its position if it has none."""
        return self.option_names[column] if self.option_names else int(column)

    def names_of(self, columns: Flags) -> list[Any]:
        return [self.name(k) for k in np.flatnonzero(columns)]

    def title(self, column: Any) -> str:
        """The column's quoted name, or its position, for a message."""
        return repr(self.name(column))

    def copies(self, source: Indices, points: Floats, weight: Floats) -> Self:
        """A dataset of these points and weights, with the labels of the rows at `source`."""
        structure = self.structure
        if structure is not None:
            spread = structure.spread
            structure = replace(
                structure, spread=spread.copies(source, spread.points[source], weight)
            )
        return replace(
            self,
            container=None,
            points=points,
            codes=self.codes[source],
            weight=weight,
            structure=structure,
            hidden={column: cells[source] for column, cells in self.hidden.items()},
        )

    def without(self, columns: Flags) -> Self:
        """The rows as if these columns had been skipped. Their cells are kept in `hidden`."""
        if not columns.any():
            return self
        levels = {k: values for k, values in self.levels.items() if not columns[k]}
        hidden = {k: self.points[:, k].copy() for k in np.flatnonzero(columns).tolist()}
        return replace(
            self,
            points=np.where(columns, 0.0, self.points),
            levels=levels,
            has_missing=self.has_missing & ~columns,
            hidden=hidden | self.hidden,
        )

    def unhidden(self, rows: Indices, points: Floats) -> Floats:
        """Points that came from these rows, with the rows' own cells in the hidden columns."""
        if not self.hidden:
            return points
        points = points.copy()
        for column, cells in self.hidden.items():
            points[:, column] = cells[rows]
        return points

    def shares(self, *, balanced: bool = False) -> Floats:
        """The weights, scaled to sum to 1. If `balanced`, every class has the same total."""
        shares: Floats = self.weight / self.weight.max()
        if balanced:
            shares = shares / np.bincount(self.codes, weights=shares)[self.codes]
        return np.asarray(shares / shares.sum())

    def require_two_classes(self) -> None:
        if len(self.classes) > 2:
            problem = f"the labels hold {len(self.classes):,} classes ({listing(self.classes)})"
            remedy = " but this needs two; keep the rows of two"
            raise ValueError(message(problem, remedy, on_command_line(" with --classes A,B")))


def same_cells(first: Floats, second: Floats) -> Flags:
    """Whether each pair of cells is equal, or both are missing."""
    return np.asarray((first == second) | (np.isnan(first) & np.isnan(second)))


def shape_and_names(X: Any) -> tuple[tuple[int, ...], list[Any] | None]:
    """The shape of `X`, and its column names if it is a frame."""
    if frames.is_frame(X):
        return tuple(X.shape), frames.column_names(X)
    array = X if scipy.sparse.issparse(X) else as_array("X", X)
    return tuple(array.shape), None


def to_dataset(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    skipped: dict[str, Any] | None = None,
    min_classes: int = 2,
    allow_nan: bool = False,
) -> Dataset:
    """Check the rows, their labels and their weights, and hold them as plain arrays.

    `skipped` has the columns to leave out, under the name of the option that lists them.

    A frame may always have missing cells. NaN in an array is more often a fault, so it is refused
    unless `allow_nan` is set.
    """
    if not frames.is_frame(X) and not scipy.sparse.issparse(X):
        X = as_array("X", X)
    shape, names = shape_and_names(X)
    n_rows = shape[0]
    row_shape = shape[1:]
    width = math.prod(row_shape)
    if n_rows * width == 0:
        lacking = "rows" if n_rows == 0 else "columns"
        raise ValueError(f"X has no {lacking} (shape {X.shape}); give rows of two classes")
    require_size(n_rows, width)
    masks = [column_mask(listed, name, names, width) for name, listed in (skipped or {}).items()]
    is_skipped = np.any([np.zeros(width), *masks], axis=0)
    points, precision, levels = _encode(X, is_skipped, names, allow_nan)
    classes, codes = _classes(_one_for_each_row("y", y, len(points)))
    if min_classes > 1:  # otherwise a fitted model has settled what the classes are
        _require_few_classes(classes, n_rows)
    if len(classes) < min_classes:
        raise ValueError(f"every row has the label {classes[0]!r}, which is one class; give two")
    weight = np.ones(len(points)) if sample_weight is None else _weight(sample_weight, len(points))
    n_weighted = np.bincount(codes[weight > 0], minlength=len(classes))
    empty = np.flatnonzero(n_weighted == 0)
    if empty.size:
        raise ValueError(
            f"every row of class {classes[empty[0]]!r} has weight 0; give one a weight above zero"
        )
    has_missing = np.zeros(width, dtype=bool)
    if names or allow_nan:
        has_missing = np.asarray(np.isnan(points).any(axis=0))
    return Dataset(
        container=X,
        points=points,
        codes=codes,
        weight=weight,
        classes=classes,
        row_shape=row_shape,
        precision=precision,
        names=names,
        levels=levels,
        has_missing=has_missing,
        skipped=is_skipped,
    )


def _encode(
    X: Any, skipped: Flags, names: list[Any] | None, allow_nan: bool
) -> tuple[Floats, Floats, dict[int, list[Any]]]:
    """The coordinates, each column's precision, and the levels of the text columns."""
    if names is not None:
        points, precision, levels = frames.encode(X, skipped)
        infinite = np.argwhere(np.isinf(points))
        if infinite.size:
            row, column = infinite[0]
            raise ValueError(
                f"X has infinity at row {row}, column {names[column]!r}; make it missing or finite"
            )
        return points, precision, levels
    dense = X.toarray() if scipy.sparse.issparse(X) else X
    array = dense.reshape(X.shape[0], -1)
    points = _finite("X", array, allow_nan)
    kind = array.dtype.kind
    if kind in "iu" and array.itemsize == 8:
        for k in np.flatnonzero((np.abs(points).max(axis=0) >= 2**53) & ~skipped):
            frames.require_exact(array[:, k].tolist(), int(k))
    dtype = array.dtype if kind == "f" and array.itemsize < 8 else np.float64
    precision = np.full(len(skipped), 0.0 if kind in "biu" else float(np.finfo(dtype).eps))
    if skipped.any():
        points = np.where(skipped, 0.0, points)
    return points, precision, {}


def as_array(name: str, values: Any) -> NDArray[Any]:
    """The values as an array with an entry for each row. `name` is what an error calls them."""
    if np.ma.is_masked(values):
        row = np.argwhere(np.ma.getmaskarray(values))[0][0]
        raise ValueError(f"{name} is masked at row {row}; fill or drop the masked rows")
    try:
        if hasattr(values, "detach"):  # a torch tensor
            if "bfloat" in str(values.dtype):  # NumPy has no such type
                values = values.float()
            values = values.detach().cpu()
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length; give all the same shape") from None
    if array.ndim == 0:
        raise ValueError(f"{name} must have an entry for each row; got {type(values).__name__}")
    return array


def _finite(name: str, array: NDArray[Any], allow_nan: bool = False) -> Floats:
    """The array as float64, or an error that names the first cell that is not a finite number."""

    def place(index: tuple[int, ...]) -> str:
        if len(index) == 1:
            return f"row {index[0]}"
        return f"row {index[0]}, column {index[1]}"

    if array.dtype.kind not in "biufOUS":
        raise ValueError(f"{name} holds {array.dtype} values; convert them to real numbers")
    try:
        numbers: Floats = memory.as_float64(array)
    except (TypeError, ValueError, OverflowError):
        index = next(index for index, cell in np.ndenumerate(array) if not _is_number(cell))
        raise ValueError(
            f"{name} has {str(array[index])[:40]!r} at {place(index)}, which is not a number; "
            "convert it, or pass a data frame, which may hold text"
        ) from None
    with np.errstate(over="ignore", invalid="ignore"):
        suspect = not np.isfinite(numbers.sum())  # a sum takes one pass, and no array of flags
    if not suspect:
        return numbers
    bad = np.isinf(numbers) if allow_nan else ~np.isfinite(numbers)
    if bad.any():
        index = tuple(np.argwhere(bad)[0])
        what = "NaN" if np.isnan(numbers[index]) else "infinity"
        advice = ", or pass a data frame, which may have missing cells" if name == "X" else ""
        raise ValueError(f"{name} has {what} at {place(index)}; fill it or drop the row{advice}")
    return numbers


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def _one_for_each_row(name: str, values: Any, rows: int) -> NDArray[Any]:
    """The values as a flat array, after a check that there is one for each row."""
    array = as_array(name, values)
    if len(array) != rows:
        raise ValueError(f"X has {rows} rows but {name} has {len(array)}; give one for each row")
    if array.size != rows:
        raise ValueError(f"{name} has shape {array.shape}; give a single value for each row")
    return array.ravel()


def _classes(labels: NDArray[Any]) -> tuple[list[Any], Indices]:
    """The distinct labels in order, and each row's position among them."""
    if labels.dtype.kind in "fO":
        for row, label in enumerate(labels.tolist()):
            if frames.is_missing(label) or label in (np.inf, -np.inf):
                raise ValueError(f"the label of row {row} is {label}; fill it or drop the row")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(f"y mixes {' and '.join(kinds)} labels; give them one type") from None
    return classes.tolist(), codes.astype(np.int64)


def _require_few_classes(classes: list[Any], rows: int) -> None:
    """Refuse labels that have too many values, or that look continuous."""
    advice = "name another column, or bin this one"
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"the labels have {len(classes):,} different values, past the limit of "
            f"{MAX_CLASSES:,} classes; if they are continuous or ids, {advice}"
        )
    fractional = all(map(_is_number, classes)) and any(float(label) % 1 for label in classes)
    if len(classes) > _FEW_CLASSES and (fractional or 4 * len(classes) > rows):
        raise ValueError(
            f"the labels look continuous, with {len(classes):,} different values in {rows:,} rows; "
            f"{advice}"
        )


def _weight(sample_weight: Any, rows: int) -> Floats:
    weight = _finite("sample_weight", _one_for_each_row("sample_weight", sample_weight, rows))
    negative = np.flatnonzero(weight < 0)
    if negative.size:
        row = negative[0]
        raise ValueError(f"sample_weight is {weight[row]:g} at row {row}; weights are 0 or more")
    return weight
