"""How each feature of a learner depends on the columns that move."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse

from blunt._types import Floats, Indices
from blunt.data import frames
from blunt.evasion.target import CELLS_PER_CALL

# In `Features.column`, these stand for no column that moves, and for more than one.
CONSTANT = -1
SEVERAL = -2
# The kinds of feature, from the simplest. They describe how a feature depends on its column where
# the cell is not missing. A stepwise feature changes only at known edges, or between levels.
IDENTITY, AFFINE, MONOTONE, STEPWISE = range(4)


@dataclass(frozen=True)
class Features:
    """For each feature, the moving column that it depends on, and the kind of that dependence."""

    column: Indices
    kind: Indices

    def __getitem__(self, places: Any) -> Self:
        return type(self)(column=self.column[places], kind=self.kind[places])

    def at_least(self, kind: Any) -> Self:
        """These features, with any simpler kind raised to `kind`."""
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
    """A learner's input as a dense array of float64.

    `categories` lists the values of some of a frame's columns, by position. A cell in such a column
    becomes its position in that list, or NaN if it is not listed.
    """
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
    """A learner's input in parts that are small enough to make dense. A dense input is one part."""
    if not scipy.sparse.issparse(X):
        yield X
        return
    rows = X.tocsr()
    size = CELLS_PER_CALL // X.shape[1] + 1
    for start in range(0, X.shape[0], size):
        yield rows[start : start + size]
