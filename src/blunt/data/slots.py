"""A few cells of each sparse row as a dense table, and the way back to whole rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from blunt._types import Floats, Indices


@dataclass(frozen=True, eq=False, kw_only=True)
class Slots:
    """Each column of the dense table is a slot, which stands for one column of the sparse row."""

    columns: Indices  # (rows, slots), or (slots,) if all rows have the same
    others: Any  # a CSR array of the cells that are in no slot
    matrix_type: Any  # that of the user's rows

    @classmethod
    def split(cls, rows: Any, columns: Indices, matrix_type: Any) -> tuple[Self, Floats]:
        """Split a canonical CSR array into its `Slots`, and a dense table of their cells."""
        if columns.ndim == 1:
            cells = rows[:, columns].toarray()
        else:
            each_row = np.repeat(np.arange(len(columns)), columns.shape[1])
            cells = rows[each_row, columns.ravel()].reshape(columns.shape)
        others = csr_array(rows - _as_sparse(cells, columns, rows.shape[1]))
        others.eliminate_zeros()
        return cls(columns=columns, others=others, matrix_type=matrix_type), cells

    @property
    def are_shared(self) -> bool:
        return self.columns.ndim == 1

    def columns_of(self, rows: Indices) -> Indices:
        """The column that each slot stands for in each of these rows, as (rows, slots)."""
        if self.are_shared:
            return np.broadcast_to(self.columns, (len(rows), len(self.columns)))
        return self.columns[rows]

    def filled(self, rows: Indices, cells: NDArray[Any]) -> Any:
        """These sparse rows, with `cells` in their slots. They take the dtype of `cells`."""
        in_slots = _as_sparse(cells, self.columns_of(rows), self.others.shape[1])
        whole = csr_array(self.others[rows] + in_slots, dtype=cells.dtype)
        # Most libraries take only 32-bit positions.
        parts = (whole.data, whole.indices.astype(np.int32), whole.indptr.astype(np.int32))
        return self.matrix_type(csr_array(parts, shape=whole.shape))


def _as_sparse(cells: NDArray[Any], columns: Indices, width: int) -> Any:
    """A CSR array of this width, with each slot's cell in the column that the slot stands for."""
    row, slot = np.nonzero(cells)
    places = (row, np.broadcast_to(columns, cells.shape)[row, slot])
    return coo_array((cells[row, slot].astype(np.float64), places), (len(cells), width)).tocsr()
