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
    """Every row and column of a file, before any column has a role.

    Attributes:
        cells: The columns, under distinct names. Without a header, the names are "0", "1", ...
        names: The header as the file spells it, or None if there is no header.
        lines: The line on which each row starts, if the format has lines.
        notes: What the reader assumed, to be shown to the user.
        spell: Returns the named columns as text, even those that `cells` holds as numbers. It is
            None if the format gives each column a type, as Parquet does.
        separator: The character between cells, in delimited text.
        index: The columns in which pandas saved its index.
        nested: The columns that hold JSON lists or objects, as text.
        weight: The column of weights, if the format has row weights.
        sparse: What else a LIBSVM file says.
    """

    cells: pl.DataFrame
    names: list[str] | None
    lines: Indices | None = None
    notes: list[str] = field(default_factory=list)
    spell: Callable[[list[str]], pl.DataFrame] | None = None
    separator: str | None = None
    index: list[str] = field(default_factory=list)
    nested: list[str] = field(default_factory=list)
    weight: str | None = None
    sparse: SparseCells | None = None

    @property
    def is_text(self) -> bool:
        """Whether the format leaves the columns' types open, as CSV, JSON and workbooks do."""
        return self.spell is not None

    def written(self, names: list[str]) -> pl.DataFrame:
        """These columns as the file has them. For a CSV file, this may read the file again."""
        numbers = [name for name in names if self.cells[name].dtype != pl.String]
        spelt = self.spell(numbers).to_dict() if self.spell is not None and numbers else {}
        if any(len(column) != len(self.cells) for column in spelt.values()):
            raise ValueError("the file changed while it was read; try again")
        return pl.DataFrame([spelt.get(name, self.cells[name]) for name in names])

    @cached_property
    def all_written(self) -> pl.DataFrame:
        """Every column as the file has it. The result is kept."""
        return self.written(self.cells.columns)

    def missing_words(self, reading: Reading) -> list[str]:
        """The words, in lower case, that mark a missing cell in a column of text."""
        own = [word.lower() for word in split_list(reading.missing)]
        return MISSING_TEXT + own if self.is_text else own

    def require_flat(self, name: str, remedy: str) -> None:
        """Raise a ValueError, which ends with `remedy`, if the column holds lists or objects."""
        if name in self.nested or self.cells[name].dtype.is_nested():
            held = "nested JSON" if name in self.nested else "lists or the like"
            raise ValueError(f"column {name!r} holds {held}, which is not read; {remedy}")

    def find_all(self, names: str | None, flag: str) -> set[str]:
        """`find` for each item of a list with commas."""
        return {self.find(name, flag) for name in split_list(names)}

    def find(self, wanted: object, flag: str) -> str:
        """The name in `cells` of the column that the user gave to `flag`, by name or number."""
        try:
            return self.cells.columns[find_column(wanted, flag, self.names, self.cells.width)]
        except ValueError as error:
            raise ValueError(f"{error}{self._layout_hint()}") from None

    def choices(self) -> str:
        """The part of an error message that lists the columns."""
        return column_choices(self.names, self.cells.width) + self._layout_hint()

    def place(self, row: int) -> str:
        """Where a row is in the file, for a message, such as "line 12" or "row 10"."""
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"

    def _layout_hint(self) -> str:
        """The flags to suggest when a column is not found, in case the layout was misread."""
        if not self.is_text:
            return ""
        return " (to settle the layout: --header, --no-header, --skip-rows, --separator, --format)"


@dataclass(frozen=True)
class Style:
    """How a column spells its numbers."""

    mark: str = "."  # the decimal mark
    before: str = ""  # a unit before the digits, such as "$"
    after: str = ""  # a unit after the digits, such as " EUR"

    def spell(self, numbers: pl.Series) -> pl.Series:
        text = numbers.cast(pl.String)
        if self.mark == ",":
            text = text.str.replace(".", ",", literal=True)
        return (self.before + text + self.after).alias(numbers.name)


@dataclass(frozen=True)
class Table:
    """The rows of a file that are to be used, as features, labels and weights.

    Attributes:
        X: The features, as a Polars frame, or as an array if the file was NumPy's.
        y: Each row's class, after `--classes` and `--positive`.
        weight: Each row's weight, if there are weights.
        source: Each row's position among the file's rows of data.
        notes: How the file was read, to be shown to the user.
        sheet: The whole file. For NumPy's files it holds only the labels.
        label: The name of the sheet's column of labels.
        weight_column: The name of the sheet's column of weights, if it has one.
        ignored: The columns that are not the label, the weight or features.
        styles: How each feature spells its numbers, so that moved cells can be written alike.
        unlabelled: For the rows with no label, their positions in the file, and a frame of their
            features followed by any weight.
    """

    X: Any
    y: NDArray[Any]
    weight: Floats | None
    source: Indices
    notes: list[str]
    sheet: Sheet
    label: str
    weight_column: str | None = None
    ignored: list[str] = field(default_factory=list)
    styles: dict[str, Style] = field(default_factory=dict)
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
    """Split a flag's value at its commas. An item that holds a comma is quoted, as in CSV."""
    if not items:
        return []
    cells = next(csv.reader([items], skipinitialspace=True))
    return [cell.strip() for cell in cells]


def distinct_names(names: list[str]) -> list[str]:
    """Unique, stripped names. An empty one becomes its position, and a repeat gains underscores."""
    result: dict[str, None] = {}
    for place, given in enumerate(names):
        name = given.strip() or str(place)
        while name in result:
            name += "_"
        result[name] = None
    return list(result)
