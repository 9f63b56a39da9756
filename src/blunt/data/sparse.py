"""Sparse rows that stay sparse, for a floor or a score. Every other verb makes them dense."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from blunt._limits import require_size
from blunt._types import Flags, Floats
from blunt.data.dataset import Dataset, to_dataset


@dataclass(frozen=True)
class SparseDataset(Dataset):
    """Its `points` are a CSR array, in canonical form."""

    @cached_property
    def extent(self) -> tuple[Floats, Floats]:
        rows: Any = self.points
        return rows.min(axis=0).toarray().ravel(), rows.max(axis=0).toarray().ravel()

    @cached_property
    def is_fractional(self) -> Flags:
        rows: Any = self.points
        return np.bincount(rows.indices[rows.data % 1 > 0], minlength=rows.shape[1]) > 0

    def column(self, place: int) -> Floats:
        rows: Any = self.points
        return np.asarray(rows[:, [place]].toarray().ravel())


def can_stay_sparse(X: Any) -> bool:
    """Whether the rows are sound numbers. If not, the dense path says what is wrong with them."""
    if X.ndim != 2 or not X.nnz or X.dtype.kind not in "biuf":
        return False
    return bool(0 < np.abs(csr_array(X).data.astype(np.float64)).max() < 2**53)


def sparse_dataset(X: Any, y: Any, sample_weight: Any, min_classes: int = 2) -> SparseDataset:
    require_size(1, X.shape[1])
    rows = csr_array(X, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    labelled = to_dataset(np.zeros((X.shape[0], 1), X.dtype), y, sample_weight, None, min_classes)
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
        self._rows = rows
        self.shape = rows.shape

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, part: slice) -> Any:
        return self._rows[part].toarray()
