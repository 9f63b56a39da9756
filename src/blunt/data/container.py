"""Points as a model's input: fresh rows in the container and the types that came in."""

from typing import Any

import numpy as np
import scipy.sparse

from blunt._types import Flags, Floats, Indices
from blunt.data import frames, levels
from blunt.data.dataset import Dataset


class Container:
    """Only `columns` change."""

    def __init__(self, data: Dataset, columns: Indices, whole: Flags, ignored: Flags) -> None:
        self._X = X = data.container
        self._data, self._columns, self._whole, self._ignored = data, columns, whole, ignored
        self._level_cells = {}
        for k in set(data.levels) & set(columns.tolist()):
            cells = frames.cells(X, k, np.unique(data.points[:, k], return_index=True)[1])
            more = data.levels[k][len(cells) :]
            self._level_cells[k] = levels.extended(cells, more) if more else cells
        if data.names is not None:
            self._types = np.array(frames.numpy_types(X))
            self._is_plain = self._types != ""
        self._stored_zeros = None
        if scipy.sparse.issparse(X) and X.nnz > X.count_nonzero():
            cells = X.tocoo()
            self._stored_zeros = scipy.sparse.csr_array((cells.data == 0, cells.coords), X.shape)
        if data.names is None and ignored.any():
            dense = X.toarray() if scipy.sparse.issparse(X) else self._X
            self._ignored_cells = dense.reshape(data.points.shape)[:, ignored]

    def __call__(self, rows: Indices, points: Floats, *, indexed: bool = False) -> Any:
        """`points` came from `X[rows]`. A pandas index is kept only if `indexed`."""
        if self._data.names is not None:
            return self._frame(rows, points, indexed)
        dtype, moved = (
            self._X.dtype,
            points[:, self._columns] if self._X.dtype.kind in "biu" else None,
        )
        whole = moved is not None and self._whole[self._columns].all()
        keeps = dtype.kind == "f" or (whole and frames.holds(dtype, moved))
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

    def _frame(self, rows: Indices, points: Floats, indexed: bool) -> Any:
        data, columns = self._data, self._columns
        quick = not indexed and all(isinstance(name, str) for name in data.names or ())
        plain = columns[self._is_plain[columns] & quick]
        numbers = {int(k): points[:, k] for k in np.setdiff1d(columns, plain) if not data.text[k]}
        cells = {k: each[points[:, k].astype(np.int64)] for k, each in self._level_cells.items()}
        for k in (k for k in numbers if data.has_missing[k]):
            # A cell that became missing is marked as the column's other missing cells are.
            was = np.isnan(data.points[:, k])
            if (emptied := np.isnan(points[:, k]) & ~was[rows]).any():
                cells[k] = frames.cells(self._X, k, np.where(emptied, was.argmax(), rows))
        keeps_type = self._whole | (data.precision > np.finfo(np.float64).eps)
        frame = frames.decode(self._X, rows, numbers, keeps_type, cells)
        blocks, types = [], np.where(keeps_type, self._types, "float64")[plain]
        for dtype in np.unique(types):
            alike = plain[types == dtype]
            holds = dtype.startswith("float") or frames.holds(dtype, points[:, alike])
            blocks.append((alike, points[:, alike].astype(dtype if holds else np.float64)))
        return frames.with_blocks(frame, blocks) if blocks else frame
