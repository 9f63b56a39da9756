"""A file's rows in memory, and the options that say how to read them."""

import csv
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from blunt._names import column_choices, find_column
from blunt._types import Floats, Indices


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file. Each field is a flag of the same name; None leaves it to the file."""

    label: str | None = None
    classes: str | None = None
    positive: str | None = None
    sample_weight: str | None = None
    ignore: str | None = None
    text: str | None = None
    missing: str | None = None
    features: str | None = None
    format: str | None = None
    sheet: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Sheet:
    """Every column of a file, before any has a role."""

    cells: pl.DataFrame  # with distinct names, which are the columns' numbers if it has no header
    names: list[str] | None  # as the file spells them
    lines: Indices | None = None  # each row's line, if the cells are still text to be converted
    notes: list[str] = field(default_factory=list)

    def find(self, wanted: object, flag: str) -> str:
        try:
            return self.cells.columns[find_column(wanted, flag, self.names, self.cells.width)]
        except ValueError as error:
            raise ValueError(f"{error}{self._doubt()}") from None

    def choices(self) -> str:
        return column_choices(self.names, self.cells.width) + self._doubt()

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"

    def _doubt(self) -> str:
        if self.lines is None:
            return ""
        return " (to settle the layout: --header, --no-header, --skip-rows, --separator, --format)"


@dataclass(frozen=True)
class Table:
    X: Any  # a Polars frame of the features, or an array
    y: NDArray[Any]  # (rows,) the classes to work with
    weight: Floats | None
    source: Indices  # (rows,) positions among the file's rows of data
    notes: list[str]  # how it was read
    sheet: Sheet  # for arrays, only the labels
    label: str
    weight_column: str | None = None
    ignored: list[str] = field(default_factory=list)

    @property
    def is_array(self) -> bool:
        return not isinstance(self.X, pl.DataFrame)

    def column(self, wanted: object, flag: str) -> object:
        """What a budget should call a column that the user names in the file."""
        if self.is_array:
            return wanted
        if (name := self.sheet.find(wanted, flag)) not in self.X.columns:
            raise ValueError(
                f"column {name!r} is the label, a weight or ignored, so {flag} cannot apply to it"
            )
        return name

    def class_sizes(self) -> dict[Any, int]:
        classes, sizes = np.unique(self.y, return_counts=True)
        return dict(zip(classes.tolist(), sizes.tolist(), strict=True))


def split_list(items: str | None) -> list[str]:
    """Names with commas between them. One that holds a comma is quoted, as in CSV."""
    return (
        [item.strip() for item in next(csv.reader([items], skipinitialspace=True))] if items else []
    )


def distinct_names(names: list[str]) -> list[str]:
    result: dict[str, None] = {}
    for place, given in enumerate(names):
        name = given.strip() or str(place)
        while name in result:
            name += "_"
        result[name] = None
    return list(result)
