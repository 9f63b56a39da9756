"""A file's rows in memory, and the options that say how to read them."""

import csv
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from blunt._names import column_choices, find_column
from blunt._types import Floats, Indices

# In a column of text, words such as "none" are values in their own right.
MISSING_TEXT = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file. Each field is a flag of the same name; None leaves it to the file."""

    label: str | None = None
    classes: str | None = None
    positive: str | None = None
    sample_weight: str | None = None
    ignore: str | None = None
    text: str | None = None
    numbers: str | None = None
    missing: str | None = None
    features: str | None = None
    labels: str | None = None
    format: str | None = None
    sheet: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    first_index: int | None = None
    for_model: bool = False  # no flag: a model's rows may be of one class, and may hold NaN


@dataclass(frozen=True)
class SparseCells:
    """What a LIBSVM file says beyond the values of its cells."""

    first_index: int | None  # 0 or 1, if the file or a flag settles it
    written_zeros: Any  # a CSR array of flags, by row and by the file's own index


@dataclass(frozen=True)
class Sheet:
    """Every column of a file, before any has a role."""

    cells: pl.DataFrame  # with distinct names, which are the columns' numbers if it has no header
    names: list[str] | None  # as the file spells them
    lines: Indices | None = None  # of each row
    notes: list[str] = field(default_factory=list)
    # If the format has no types: gives columns as text, though `cells` has some as numbers.
    spell: Callable[[list[str]], pl.DataFrame] | None = None
    separator: str | None = None
    index: list[str] = field(default_factory=list)  # the columns that pandas kept as its index
    nested: list[str] = field(default_factory=list)  # those that hold lists or objects, as text
    weight: str | None = None  # the column of weights, if the format has them
    sparse: SparseCells | None = None

    @property
    def is_text(self) -> bool:
        return self.spell is not None

    def written(self, names: list[str]) -> pl.DataFrame:
        """These columns as the file has them."""
        numbers = [name for name in names if self.cells[name].dtype != pl.String]
        spelt = self.spell(numbers).to_dict() if self.spell is not None and numbers else {}
        if any(len(column) != len(self.cells) for column in spelt.values()):
            raise ValueError("the file changed while it was read; try again")
        return pl.DataFrame([spelt.get(name, self.cells[name]) for name in names])

    @cached_property
    def all_written(self) -> pl.DataFrame:
        return self.written(self.cells.columns)

    def missing_words(self, reading: Reading) -> list[str]:
        own = [word.lower() for word in split_list(reading.missing)]
        return MISSING_TEXT + own if self.is_text else own

    def require_flat(self, name: str, remedy: str) -> None:
        if name in self.nested or self.cells[name].dtype.is_nested():
            held = "nested JSON" if name in self.nested else "lists or the like"
            raise ValueError(f"column {name!r} holds {held}, which is not read; {remedy}")

    def find_all(self, names: str | None, flag: str) -> set[str]:
        return {self.find(name, flag) for name in split_list(names)}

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
        if not self.is_text:
            return ""
        return " (to settle the layout: --header, --no-header, --skip-rows, --separator, --format)"


@dataclass(frozen=True)
class Style:
    """How a column spells its numbers."""

    mark: str = "."  # before the decimals
    before: str = ""
    after: str = ""

    def spell(self, numbers: pl.Series) -> pl.Series:
        text = numbers.cast(pl.String)
        if self.mark == ",":
            text = text.str.replace(".", ",", literal=True)
        return (self.before + text + self.after).alias(numbers.name)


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
    styles: dict[str, Style] = field(default_factory=dict)
    # The rows without a label: their positions, and their features and weights.
    unlabelled: tuple[Indices, pl.DataFrame] | None = None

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
    if not items:
        return []
    cells = next(csv.reader([items], skipinitialspace=True))
    return [cell.strip() for cell in cells]


def distinct_names(names: list[str]) -> list[str]:
    """An empty name becomes the column's number, and a repeated one gains underscores."""
    result: dict[str, None] = {}
    for place, given in enumerate(names):
        name = given.strip() or str(place)
        while name in result:
            name += "_"
        result[name] = None
    return list(result)
