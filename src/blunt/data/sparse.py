"""Sparse rows that stay sparse. Only `floor` works on them; every other verb makes them dense."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from blunt._limits import require_size
from blunt._types import Floats
from blunt.data.dataset import Dataset, to_dataset


@dataclass(frozen=True)
class SparseDataset(Dataset):
    """Its `points` are a CSR array, in canonical form."""

    @cached_property
    def extent(self) -> tuple[Floats, Floats]:
        rows: Any = self.points
        return rows.min(axis=0).toarray().ravel(), rows.max(axis=0).toarray().ravel()


def can_stay_sparse(X: Any) -> bool:
    """The dense path has the messages for what is wrong with any other."""
    if X.ndim != 2 or not X.nnz or X.dtype.kind not in "biuf":
        return False
    return bool(0 < np.abs(csr_array(X).data.astype(np.float64)).max() < 2**53)


def sparse_dataset(X: Any, y: Any, sample_weight: Any) -> SparseDataset:
    require_size(*X.shape)  # a proof's hash and its checker still read every cell
    rows = csr_array(X, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    labelled = to_dataset(np.zeros((X.shape[0], 1), X.dtype), y, sample_weight)
    width = X.shape[1]
    columns: dict[str, Any] = {
        "row_shape": (width,),
        "precision": np.repeat(labelled.precision, width),
        "skipped": np.zeros(width, dtype=bool),
        "has_missing": np.zeros(width, dtype=bool),
    }
    return SparseDataset(
        **vars(labelled) | columns | {"container": X, "points": rows.astype(np.float64)}
    )


class DenseSlices:
    """Sparse rows, for a reader that takes a few at a time."""

    def __init__(self, rows: Any) -> None:
        self._rows, self.shape = rows, rows.shape

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, part: slice) -> Any:
        return self._rows[part].toarray()
