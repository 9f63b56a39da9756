"""How each feature of a learner depends on the columns that move."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse

from blunt._types import Floats, Indices
from blunt.data import frames
from blunt.evasion.target import CELLS_PER_CALL

CONSTANT, SEVERAL = -1, -2  # in place of the one column that a feature depends on
# How it depends on it, where the cell is not missing. A stepwise feature changes only at edges.
IDENTITY, AFFINE, MONOTONE, STEPWISE = range(4)


@dataclass(frozen=True)
class Features:
    column: Indices
    kind: Indices

    def __getitem__(self, places: Any) -> Self:
        return type(self)(column=self.column[places], kind=self.kind[places])

    def at_least(self, kind: Any) -> Self:
        return type(self)(column=self.column, kind=np.maximum(self.kind, kind))

    @classmethod
    def constant(cls, count: int) -> Self:
        return cls(column=np.full(count, CONSTANT), kind=np.full(count, IDENTITY))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(
            column=np.concatenate([part.column for part in parts]),
            kind=np.concatenate([part.kind for part in parts]),
        )


def as_numbers(X: Any, categories: dict[int, list[Any]] | None = None) -> Floats:
    """A learner's input. At the places in `categories`, a cell's position there, or NaN."""
    if frames.is_frame(X):
        return frames.as_numbers(X, categories or {})
    if scipy.sparse.issparse(X):
        return np.asarray(X.astype(np.float64).toarray(order="C"))
    return np.array(X, dtype=np.float64, order="C").reshape(X.shape[0], -1)


def as_sparse_or_numbers(X: Any) -> Any:
    """As `as_numbers`, but a sparse input becomes a CSR array."""
    if scipy.sparse.issparse(X):
        return scipy.sparse.csr_array(X, dtype=np.float64)
    return as_numbers(X)


def in_dense_sizes(X: Any) -> Iterator[Any]:
    """A learner's input, which if it is sparse comes in parts that are safe to make dense."""
    if not scipy.sparse.issparse(X):
        yield X
        return
    rows = X.tocsr()
    size = CELLS_PER_CALL // X.shape[1] + 1
    for start in range(0, X.shape[0], size):
        yield rows[start : start + size]
