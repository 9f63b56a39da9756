"""Writes every row of a file, with what an attack did to it."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from blunt.io.table import Table, distinct_names
from blunt.io.writers import write_frame

WRITABLE = (".csv", ".parquet", ".xlsx")
NOT_SCORED = "skipped"  # the status of a row that has no label, or is of a class that is left out

# A spreadsheet runs a CSV cell that starts like this, unless the cell is a plain number.
_FORMULA = r"^(\s*[=+\-@].|[\t\r])"
_NUMBER = r"^\s*[+\-]\p{Sc}?[\d.,][\d.,' ]*([eE][+\-]?\d+)?\s*[%\p{Sc}]?\s*$|(?i)^[+\-]inf(inity)?$"


def write_outcomes(path: Path, table: Table, outcomes: dict[str, Any]) -> None:
    """Write every row of the table's file, with its position and its outcome as new columns.

    `outcomes` maps the name of each new column to an array with a value for each row that was
    scored. It must include "status".
    """
    is_csv = path.suffix.lower() == ".csv"
    own = _own_columns(table, as_written=is_csv)
    added = {"source": pl.Series(np.arange(own.height))}
    # For each row of the file, its place among those that were scored.
    places = pl.Series([None] * own.height, dtype=pl.Int64)
    places = places.scatter(table.source, np.arange(len(table.source)))
    for name, values in outcomes.items():
        added[name] = _series(values).gather(places)
    added["status"] = added["status"].fill_null(NOT_SCORED)
    names = distinct_names([*own.columns, *added])
    frame = pl.DataFrame(dict(zip(names, [*own, *added.values()], strict=True)))
    header = pl.Series(names)
    if is_csv:
        frame = pl.DataFrame([_escape_formulas(column) for column in frame])
        header = _escape_formulas(header)
    write_frame(path, frame, header.to_list())


def _own_columns(table: Table, *, as_written: bool) -> pl.DataFrame:
    """The file's columns. Unless `as_written`, plain numbers in features and weights are typed."""
    sheet = table.sheet
    if as_written or table.is_array:
        return sheet.all_written
    numbers = [column.name for column in table.X if column.dtype.is_numeric()]
    if table.weight_column is not None and table.weight_column not in numbers:
        numbers.append(table.weight_column)
    return sheet.all_written.with_columns(sheet.cells[name] for name in numbers)


def _series(values: Any) -> pl.Series:
    if values.dtype.kind in "OU":
        return pl.Series(values.tolist(), dtype=pl.String)
    return pl.Series(values)


def _escape_formulas(column: pl.Series) -> pl.Series:
    """The column, with an apostrophe before each cell that a spreadsheet would run as a formula."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(column.name)
