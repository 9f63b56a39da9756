"""Points as a model's input: fresh rows in the container and the types that came in."""

from typing import Any

import numpy as np
import scipy.sparse

from blunt._types import Flags, Floats, Indices
from blunt.data import frames, levels
from blunt.data.dataset import Dataset


class Container:
    """Only `columns` change. `whole_ends` has the range of each that stays whole, or infinity."""

    def __init__(self, data: Dataset, columns: Indices, whole_ends: Floats, ignored: Flags) -> None:
        self._X = X = data.container
        self._data = data
        self._columns = columns
        self._ignored = ignored
        # A column keeps an integer type only if that holds all that it can become, so that a model
        # sees one type in every call.
        self._keeps_type = data.precision > np.finfo(np.float64).eps
        for k, (low, high) in frames.integer_ranges(X, columns).items():
            self._keeps_type[k] = low <= whole_ends[0, k] and whole_ends[1, k] <= high
        self._text = {k: levels.TextCells(data, k) for k in columns.tolist() if data.text[k]}
        self._types = np.array(frames.numpy_types(X) if data.names else [])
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
        """`points` came from `X[rows]`."""
        if self._data.names is not None:
            return self._frame(rows, points)
        dtype = self._X.dtype
        is_whole = dtype.kind in "biu" and self._keeps_type[self._columns].all()
        keeps = dtype.kind == "f" or (is_whole and frames.holds(dtype, points[:, self._columns]))
        array = points.astype(dtype if keeps else np.float64)
        if self._ignored.any():
            array[:, self._ignored] = self._ignored_cells[rows]
        if not scipy.sparse.issparse(self._X):
            return array.reshape(len(rows), *self._data.row_shape)
        stored = array != 0
        if self._stored_zeros is not None:  # XGBoost tells them from the cells that are left out
            stored |= self._stored_zeros[rows].toarray()
        places = tuple(axis.astype(np.int32) for axis in np.nonzero(stored))
        return type(self._X)(scipy.sparse.coo_array((array[stored], places), array.shape))

    def _frame(self, rows: Indices, points: Floats) -> Any:
        data = self._data
        columns = self._columns
        has_plain_names = all(isinstance(name, str) for name in data.names or ())
        plain = columns[(self._types[columns] != "") & has_plain_names]
        # The first missing cell of a column is the frame's own null, which NaN need not be.
        plain = plain[self._has_missing_cell[plain] | ~np.isnan(points[:, plain]).any(axis=0)]
        numbers = {int(k): points[:, k] for k in np.setdiff1d(columns, plain) if not data.text[k]}
        cells = {k: text(rows, points[:, k]) for k, text in self._text.items()}
        for k in (k for k in numbers if self._has_missing_cell[k]):
            # A cell that became missing is marked as the column's other missing cells are.
            was = np.isnan(data.points[:, k])
            if (emptied := np.isnan(points[:, k]) & ~was[rows]).any():
                cells[k] = frames.cells(self._X, k, np.where(emptied, was.argmax(), rows))
        frame = frames.decode(self._X, rows, numbers, self._keeps_type, cells)
        types = np.where(self._keeps_type, self._types, "float64")[plain]
        blocks = []
        for dtype in np.unique(types):
            alike = plain[types == dtype]
            holds = dtype.startswith("float") or frames.holds(dtype, points[:, alike])
            blocks.append((alike, points[:, alike].astype(dtype if holds else np.float64)))
        return frames.with_blocks(frame, blocks) if blocks else frame
