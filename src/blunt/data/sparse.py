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
    """A dataset whose `points` are a CSR array in canonical form."""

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
    """Whether `X` holds finite numbers that a float64 keeps exactly, and not only zeros.

    Any other matrix takes the dense path, which says what is wrong with it.
    """
    if X.ndim != 2 or not X.nnz or X.dtype.kind not in "biuf":
        return False
    return bool(0 < np.abs(csr_array(X).data.astype(np.float64)).max() < 2**53)


def sparse_dataset(X: Any, y: Any, sample_weight: Any, min_classes: int = 2) -> SparseDataset:
    """As `to_dataset`, but the rows of the sparse matrix `X` stay sparse."""
    n_rows, width = X.shape
    require_size(1, width)
    rows = csr_array(X, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    # One dense column stands in for the rows, so that the labels and weights get the usual checks.
    stand_in = to_dataset(np.zeros((n_rows, 1), X.dtype), y, sample_weight, min_classes=min_classes)
    return SparseDataset(
        container=X,
        points=rows.astype(np.float64),
        codes=stand_in.codes,
        weight=stand_in.weight,
        classes=stand_in.classes,
        row_shape=(width,),
        precision=np.repeat(stand_in.precision, width),
        names=None,
        levels={},
        has_missing=np.zeros(width, dtype=bool),
        skipped=np.zeros(width, dtype=bool),
    )


class DenseSlices:
    """Wraps sparse rows, so that a slice of them comes out as a dense array."""

    def __init__(self, rows: Any) -> None:
        self._rows = rows
        self.shape = rows.shape

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, part: slice) -> Any:
        return self._rows[part].toarray()
