"""Turns points into a model's input: new rows, in the container and the types that came in."""

from typing import Any

import numpy as np
import scipy.sparse

from blunt._types import Flags, Floats, Indices
from blunt.data import frames, levels
from blunt.data.dataset import Dataset


class Container:
    """A function from rows, and the points to which they moved, to a model's input.

    Only `columns` may differ from the clean rows. `whole_ends`, as (2, columns), has the range of
    each column that stays whole, and is infinite for the others.
    """

    def __init__(self, data: Dataset, columns: Indices, whole_ends: Floats, ignored: Flags) -> None:
        X = data.container
        self._X = X
        self._data = data
        self._columns = columns
        self._ignored = ignored
        # A narrow float keeps its type. An integer does so only if the type holds all that the
        # column can become, so that a model sees one type in every call.
        self._keeps_type = data.precision > np.finfo(np.float64).eps
        for k, (low, high) in frames.integer_ranges(X, columns).items():
            self._keeps_type[k] = low <= whole_ends[0, k] and whole_ends[1, k] <= high
        self._text = {k: levels.TextCells(data, k) for k in columns.tolist() if data.text[k]}
        self._numpy_types = np.array(frames.numpy_types(X) if data.names else [])
        # Unlike `data.has_missing`, this is about these very rows.
        self._has_missing_cell = data.has_missing.copy()
        self._has_missing_cell[data.has_missing] = np.isnan(data.points[:, data.has_missing]).any(0)
        self._stored_zeros = None
        if scipy.sparse.issparse(X) and X.nnz > X.count_nonzero():
            stored = X.tocoo()
            self._stored_zeros = scipy.sparse.csr_array((stored.data == 0, stored.coords), X.shape)
        if data.names is None and ignored.any():
            dense = X.toarray() if scipy.sparse.issparse(X) else X
            self._ignored_cells = dense.reshape(data.points.shape)[:, ignored]

    def __call__(self, rows: Indices, points: Floats) -> Any:
        """The model's input for `points`, which came from `X[rows]`."""
        if self._data.names is not None:
            return self._frame(rows, points)
        array = points.astype(self._array_type(points))
        if self._ignored.any():
            array[:, self._ignored] = self._ignored_cells[rows]
        if scipy.sparse.issparse(self._X):
            return self._sparse(rows, array)
        return array.reshape(len(rows), *self._data.row_shape)

    def _array_type(self, points: Floats) -> Any:
        """The user's array's type, or float64 if that type is whole and cannot hold the points."""
        dtype = self._X.dtype
        if dtype.kind == "f":
            return dtype
        stays_whole = dtype.kind in "biu" and self._keeps_type[self._columns].all()
        if stays_whole and frames.holds(dtype, points[:, self._columns]):
            return dtype
        return np.float64

    def _sparse(self, rows: Indices, array: Any) -> Any:
        """A dense array as the user's type of sparse matrix."""
        is_stored = array != 0
        # XGBoost tells a stored zero from a cell that is left out, so those stay stored.
        if self._stored_zeros is not None:
            is_stored |= self._stored_zeros[rows].toarray()
        places = tuple(axis.astype(np.int32) for axis in np.nonzero(is_stored))
        return type(self._X)(scipy.sparse.coo_array((array[is_stored], places), array.shape))

    def _frame(self, rows: Indices, points: Floats) -> Any:
        """The points as a frame. Columns that NumPy can hold go in as blocks, which is quicker."""
        data = self._data
        in_blocks = self._block_columns(points)
        one_by_one = np.setdiff1d(self._columns, in_blocks)
        numbers = {int(k): points[:, k] for k in one_by_one if not data.text[k]}
        cells = {k: text(rows, points[:, k]) for k, text in self._text.items()}
        for k in numbers:
            if not self._has_missing_cell[k]:
                continue
            # A cell that became missing is copied from the column's first missing cell, so that it
            # has the same mark.
            was_missing = np.isnan(data.points[:, k])
            is_emptied = np.isnan(points[:, k]) & ~was_missing[rows]
            if is_emptied.any():
                source = np.where(is_emptied, was_missing.argmax(), rows)
                cells[k] = frames.cells(self._X, k, source)
        frame = frames.decode(self._X, rows, numbers, self._keeps_type, cells)
        blocks = self._blocks(in_blocks, points)
        return frames.with_blocks(frame, blocks) if blocks else frame

    def _block_columns(self, points: Floats) -> Indices:
        """The changing columns of a frame that can be written straight from a NumPy array."""
        has_string_names = all(isinstance(name, str) for name in self._data.names or ())
        has_numpy_type = self._numpy_types[self._columns] != ""
        columns = self._columns[has_numpy_type & has_string_names]
        # A column that had no missing cell must get the frame's own null, which NaN need not be.
        has_nan = np.isnan(points[:, columns]).any(axis=0)
        return np.asarray(columns[self._has_missing_cell[columns] | ~has_nan])

    def _blocks(self, columns: Indices, points: Floats) -> list[tuple[Indices, Any]]:
        """For each type among these columns, the columns that have it and their cells."""
        types = np.where(self._keeps_type, self._numpy_types, "float64")[columns]
        blocks = []
        for dtype in np.unique(types):
            alike = columns[types == dtype]
            holds = dtype.startswith("float") or frames.holds(dtype, points[:, alike])
            blocks.append((alike, points[:, alike].astype(dtype if holds else np.float64)))
        return blocks
