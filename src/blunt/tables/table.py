"""A file's rows in memory, and the options that say how to read them."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from blunt._types import Floats, Indices


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file. Each field is a flag of the same name; None leaves it to the file."""

    label: str | None = None
    classes: str | None = None
    sample_weight: str | None = None
    ignore: str | None = None
    features: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    separator: str | None = None
    decimal: str = "."
    encoding: str = "utf-8-sig"


@dataclass(frozen=True)
class Layout:
    """Where everything stands among a table's columns."""

    names: list[str] | None  # None for a file without a header
    features: list[int]
    label: int
    weight: int | None = None


@dataclass(frozen=True)
class Table:
    X: NDArray[Any]  # (rows, ...)
    y: NDArray[Any]  # (rows,)
    weight: Floats | None
    source: Indices  # (rows,) positions among the file's rows of data
    origin: str  # which parts of the file these are, in words
    layout: Layout | None = None  # None for arrays
    copied: dict[int, NDArray[Any]] = field(default_factory=dict)  # ignored columns, by position

    def take(self, rows: Indices, X: NDArray[Any] | None = None) -> Self:
        """Some rows, with `X` in place of their features if it is given."""
        return replace(
            self,
            X=self.X[rows] if X is None else X,
            y=self.y[rows],
            weight=None if self.weight is None else self.weight[rows],
            source=self.source[rows],
            copied={place: cells[rows] for place, cells in self.copied.items()},
        )

    def feature_names(self) -> list[str] | None:
        if self.layout is None or self.layout.names is None:
            return None
        return [self.layout.names[place] for place in self.layout.features]

    def class_sizes(self) -> dict[Any, int]:
        classes, sizes = np.unique(self.y, return_counts=True)
        return dict(zip(classes.tolist(), sizes.tolist(), strict=True))
