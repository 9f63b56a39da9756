"""Reads a file's cells as a saved model was trained to see them.

This settles only what a file leaves open and a data frame does not: the type of each column, and
how a LIBSVM file counts its columns. `evasion.conform` does the rest, as it does for a frame.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from blunt._messages import warn
from blunt.evasion.libraries import reads_column, schema_of
from blunt.evasion.libraries.base import Schema
from blunt.evasion.matching import OnFileRows, match_columns
from blunt.io.labels import typed_labels
from blunt.io.table import Table

# Stands for a 0 that a sparse file writes out. No split tells it from 0, yet it is not left out.
_WRITTEN_ZERO = float(np.finfo(np.float32).tiny)


def read_for(model: Any, table: Table) -> tuple[OnFileRows, Table]:
    """Adapt a table to a model. Returns the model, wrapped for `bind`, and the new table."""
    schema = schema_of(model)
    table = replace(table, y=typed_labels(table.y))
    if table.is_array:
        return OnFileRows(model), table
    needed = [name for name in table.ignored if name in (schema.names or ())]
    if needed:
        raise ValueError(
            f"the model reads column {needed[0]!r}, so it cannot be ignored; freeze it"
        )
    if table.weight_column in (schema.names or ()):
        table = _with_weight_as_feature(table)
    if table.sheet.sparse is not None:
        table = _with_all_columns(table, model, schema)
        if schema.absent_is_missing:
            table = _with_written_zeros(table)
        return OnFileRows(model, is_sparse=True), table
    return OnFileRows(model), replace(table, X=_typed(table, schema))


def _with_weight_as_feature(table: Table) -> Table:
    """Make the column of weights a feature too, for a model that reads it, such as an amount.

    A row's weight stays what it was, however the cell moves.
    """
    X = table.X.with_columns(pl.Series(table.weight_column, table.weight))
    return replace(table, X=X.select([name for name in table.sheet.cells.columns if name in X]))


def _typed(table: Table, schema: Schema) -> pl.DataFrame:
    """The features, with the types that the model expects.

    A column of "true" and "false" becomes boolean. A column that the model reads as strings gets
    the file's own spelling, so that "1.10" is not a number and "?" need not be missing.
    """
    X = pl.DataFrame([_as_flags(column) for column in table.X])
    match = match_columns(schema, X, [])
    words = {match.places[k] for k in schema.words}
    words |= {k for k, known in match.known.items() if any(isinstance(v, str) for v in known)}
    written = table.sheet.written([X.columns[k] for k in sorted(words)])
    for k in words:
        cells = written[X.columns[k]][table.source]
        if cells.dtype == pl.String:
            X = X.with_columns(_as_written(cells, X[cells.name], match.known[k]))
    return X


def _as_flags(column: pl.Series) -> pl.Series:
    """A column of only "true" and "false", in any case, as booleans. Any other is unchanged."""
    if column.dtype != pl.String or not column.count():
        return column
    words = column.str.to_lowercase()
    return words == "true" if words.drop_nulls().is_in(["true", "false"]).all() else column


def _as_written(cells: pl.Series, as_read: pl.Series, known: list[Any]) -> pl.Series:
    """The file's own `cells`, for a column in which the model knows the categories `known`.

    Spaces around a cell are removed, unless the model knows the cell with them. A word such as "?",
    which is null in `as_read`, stays a word if the model knows it or lists no categories.
    """
    words = [value for value in known if isinstance(value, str)]
    stripped = cells.str.strip_chars()
    text = cells.zip_with(cells.is_in(words).fill_null(False), stripped)
    if not known:
        return text
    is_known = stripped.is_in([word.strip() for word in words]).fill_null(False)
    return text.set(as_read.is_null() & ~is_known, None)


def _with_all_columns(table: Table, model: Any, schema: Schema) -> Table:
    """Add the model's columns in which a LIBSVM file has no cell."""
    present = [int(name) for name in table.X.columns]
    if schema.names is not None and all(map(str.isdecimal, schema.names)):
        wanted = sorted({*present, *map(int, schema.names)})  # it was trained on a LIBSVM file
    elif schema.width is None or len(present) >= schema.width or table.ignored:
        return table
    else:
        first = _first_index(table, model, schema.width)
        wanted = sorted({*present, *range(first, first + schema.width)})
    names = [str(index) for index in wanted]
    zeros = [pl.lit(0.0).alias(name) for name in names if name not in table.sheet.cells.columns]
    cells = table.sheet.cells.with_columns(zeros)
    cells = cells.select(table.label, *sorted(set(cells.columns) - {table.label}, key=int))
    sheet = replace(table.sheet, cells=cells, names=cells.columns)
    X = table.X.with_columns(zeros).select([name for name in names if name not in table.ignored])
    return replace(table, X=X, sheet=sheet)


def _first_index(table: Table, model: Any, width: int) -> int:
    """The index in a LIBSVM file of the model's first column, if the file has too few to show it.

    XGBoost and LightGBM take indices as they are, so a file that counts from 1 gives them a first
    column with no cells. scikit-learn's reader drops that column.
    """
    assert table.sheet.sparse is not None
    if table.sheet.sparse.first_index is not None:
        return table.sheet.sparse.first_index
    first = 1 if reads_column(model, 0) else 0
    if first == 1 or int(table.X.columns[-1]) < width - 1:
        warn(
            f"The file has fewer columns than the model's {width}, so it is not clear how it "
            f"counts them. They were taken to start at {first}; if they do not, pass "
            f"--first-index {1 - first}."
        )
    return first


def _with_written_zeros(table: Table) -> Table:
    """Keep the zeros that a LIBSVM file writes out apart from the cells that it leaves out.

    XGBoost takes a cell that is left out as missing, and a written 0 as 0.
    """
    assert table.sheet.sparse is not None
    zeros = table.sheet.sparse.written_zeros[table.source].tocsc()
    X = table.X
    for index in np.flatnonzero(np.diff(zeros.indptr)):
        if str(index) in X.columns:
            rows = zeros.indices[zeros.indptr[index] : zeros.indptr[index + 1]]
            X = X.with_columns(X[str(index)].clone().scatter(rows, _WRITTEN_ZERO))
    return replace(table, X=X)
