"""Splits a file's rows into segments, by the values of one of its columns."""

import itertools

import numpy as np
import polars as pl

from blunt._types import Floats, Indices
from blunt.io.table import Table

MISSING = "(missing)"
# A column of fractions with more values than this, such as an amount, is cut into bands.
_MOST_FRACTIONS = 20
_BANDS = 5


def segments_of(table: Table, wanted: str) -> dict[str, Indices]:
    """Group the table's rows by the column `wanted`. Returns each group's positions, by name.

    Each value is a group, except that a column with many fractions is cut into bands.
    """
    name = table.sheet.find(wanted, "--by")
    table.sheet.require_flat(name, "name another with --by")
    numbers = _numbers(table, name)
    if numbers is not None and _has_many_fractions(numbers):
        return _bands(numbers)
    cells = table.sheet.written([name])[name].gather(table.source)
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    values = pl.Series([_segment_name(cell) for cell in cells], dtype=pl.String)
    groups = pl.DataFrame({"value": values}).with_row_index()
    groups = groups.group_by("value").agg("index").sort("value")
    return {value: np.array(rows, dtype=np.int64) for value, rows in groups.iter_rows()}


def _segment_name(cell: object) -> str:
    text = "" if cell is None else str(cell).strip()
    return text or MISSING


def _numbers(table: Table, name: str) -> Floats | None:
    """The column's value in each of the table's rows, or None if it is not numeric."""
    is_feature = not table.is_array and name in table.X.columns
    column = table.X[name] if is_feature else table.sheet.cells[name].gather(table.source)
    return column.cast(pl.Float64).to_numpy() if column.dtype.is_numeric() else None


def _has_many_fractions(numbers: Floats) -> bool:
    values = np.unique(numbers[np.isfinite(numbers)])
    return len(values) > _MOST_FRACTIONS and bool((values != np.round(values)).any())


def _bands(numbers: Floats) -> dict[str, Indices]:
    """Cut the rows into bands of about equal size, named by their least and greatest values."""
    present = numbers[~np.isnan(numbers)]
    cuts = np.quantile(present, np.arange(1, _BANDS) / _BANDS, method="lower")
    bands = {}
    # Nothing is at or below NaN, so the first band has no lower end, and holds even -inf.
    for low, high in itertools.pairwise([np.nan, *np.unique(cuts), np.inf]):
        rows = np.flatnonzero(~(numbers <= low) & (numbers <= high))
        if len(rows):
            bands[f"{numbers[rows].min():.10g} to {numbers[rows].max():.10g}"] = rows
    if len(present) < len(numbers):
        bands[MISSING] = np.flatnonzero(np.isnan(numbers))
    return bands
