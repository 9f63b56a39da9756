"""Writes tables as CSV, Parquet, xlsx or .npz."""

import math
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import polars as pl
from xlsxwriter.exceptions import XlsxWriterException

from blunt._runtime.atomic import replacing
from blunt._types import Floats, Indices
from blunt.io.table import Table, distinct_names

WRITABLE = (".csv", ".parquet", ".xlsx", ".npz")
# Excel's own limits.
_SHEET_ROWS = 1_048_575
_SHEET_COLUMNS = 16_384
_CELL_LENGTH = 32_767
_SHEET_DIGITS = 10**15  # a spreadsheet rounds whole numbers past this


class _MovedRows(NamedTuple):
    source: Indices  # each row's position in the file
    before: Any  # the features as they were read
    after: Any  # the features after the moves
    weight: Floats | None


def require_fit(path: Path, table: Table) -> None:
    """Refuse, before any work is done, a format that cannot hold this table."""
    # Read and keep the file's own cells now, so that a later change to the file does no harm.
    table.sheet.all_written  # noqa: B018
    if path.suffix.lower() == ".npz" and not table.is_array:
        for column in table.X:
            if not column.dtype.is_numeric() or column.has_nulls():
                raise ValueError(
                    f"column {column.name!r} has text or missing cells, which an .npz cannot "
                    "hold; write a .parquet or .csv"
                )


def write_moved(
    path: Path,
    table: Table,
    X: Any,
    rows: Indices,
    weight: Floats | None,
    *,
    split: bool,
    whole: bool = False,
) -> None:
    """Write rows of the table's file, with their features replaced by moved ones.

    Args:
        path: The file to write. Its ending picks the format.
        table: The table before any move.
        X: The moved features, with a row for each of `rows`.
        rows: The position in the table of the row that each moved row came from.
        weight: The weight of each moved row, or None.
        split: Whether the moved rows do not match the file's one for one. A column "source" then
            gives each one's position in the file. An .npz always has that array.
        whole: Whether to put the rows with no label back in their places, except in an .npz.
    """
    ending = path.suffix.lower()
    moved = _MovedRows(source=table.source[rows], before=table.X[rows], after=X, weight=weight)
    if ending == ".npz":
        _write_npz(path, table, moved)
        return
    if whole:
        moved = _with_unlabelled(moved, table)
    frame = _moved_frame(table, moved, split=split, is_csv=ending == ".csv")
    write_frame(path, frame, _header(table, frame))


def _with_unlabelled(moved: _MovedRows, table: Table) -> _MovedRows:
    """Add the table's rows that have no label, unmoved, and put all rows in the file's order."""
    if table.unlabelled is None:
        return moved
    places, cells = table.unlabelled
    source = np.concatenate([moved.source, places])
    order = np.argsort(source, kind="stable")
    features = cells[:, : moved.after.width]
    weight = None
    if moved.weight is not None:
        added = np.ones(len(places)) if table.weight_column is None else cells[:, -1].to_numpy()
        weight = np.concatenate([moved.weight, added])[order]
    return _MovedRows(
        source=source[order],
        before=pl.concat([moved.before, features], how="vertical_relaxed")[order],
        after=pl.concat([moved.after, features], how="vertical_relaxed")[order],
        weight=weight,
    )


def _write_npz(path: Path, table: Table, moved: _MovedRows) -> None:
    y = table.sheet.all_written[moved.source][table.label].to_numpy()
    arrays: dict[str, Any] = {
        "X": np.asarray(moved.after),
        "source": moved.source,
        "y": y.astype(str) if y.dtype == object else y,
    }
    if moved.weight is not None:
        arrays["weight"] = moved.weight
    with replacing(path) as file:
        np.savez(file, **arrays)


def _moved_frame(table: Table, moved: _MovedRows, *, split: bool, is_csv: bool) -> pl.DataFrame:
    """The file's columns with the moves made, and then any new columns of weights and sources."""
    cells = table.sheet.all_written[moved.source]
    if table.is_array:
        flat = moved.after.reshape(len(moved.after), -1)
        features = pl.DataFrame(flat, [f"x{k}" for k in range(flat.shape[1])], orient="row")
        columns = [*features, *cells]
    else:
        columns = [_output_column(column, table, moved, is_csv) for column in cells]
    added = {}
    if moved.weight is not None:
        name = table.weight_column
        if name is None:
            added["weight"] = pl.Series(moved.weight)
        elif split or not is_csv:  # otherwise the weights keep the file's own spelling
            columns[cells.columns.index(name)] = pl.Series(name, moved.weight, nan_to_null=True)
    if split:
        added["source"] = pl.Series(moved.source)
    names = distinct_names([column.name for column in columns] + list(added))
    return pl.DataFrame(dict(zip(names, [*columns, *added.values()], strict=True)))


def _header(table: Table, frame: pl.DataFrame) -> list[str] | None:
    """The file's own header and the names of the added columns, or None if it had no header."""
    own = table.sheet.names
    if own is None:
        return None
    return frame.columns if table.is_array else [*own, *frame.columns[len(own) :]]


def _output_column(cells: pl.Series, table: Table, moved: _MovedRows, is_csv: bool) -> pl.Series:
    """One column for the output, from the file's own `cells` and the moves.

    Cells that did not move stay as the file had them, except that numbers that were read from text
    are written as numbers in any format but CSV.
    """
    is_text = table.sheet.is_text
    if cells.name not in moved.after.columns:
        if is_text and not is_csv:
            integers = cells.cast(pl.Int64, strict=False)
            return integers if integers.cast(pl.String).equals(cells) else cells
        return cells
    old: pl.Series = moved.before[cells.name]
    new: pl.Series = moved.after[cells.name]
    if not new.dtype.is_numeric():
        has_moved = new.cast(pl.String).ne_missing(old.cast(pl.String))
        if is_text:  # this keeps the file's own spelling of missing cells too
            return new.cast(pl.String).zip_with(has_moved, cells)
        return new if has_moved.any() else cells
    has_moved = new.ne_missing(old)
    if is_text and is_csv:
        return table.styles[cells.name].spell(new).zip_with(has_moved, cells)
    if is_text or not cells.dtype.is_numeric():
        return new
    return new.zip_with(has_moved, cells.cast(new.dtype)) if has_moved.any() else cells


def write_frame(path: Path, frame: pl.DataFrame, header: list[str] | None) -> None:
    """Write Parquet, xlsx or else CSV, by the path's ending. Parquet does not use `header`."""
    ending = path.suffix.lower()
    with replacing(path) as file:
        try:
            if ending == ".parquet":
                frame.write_parquet(file)
            elif ending == ".xlsx":
                _write_sheet(file, frame, header)
            else:
                if header is not None:
                    # Written as a row, because a frame cannot have empty or repeated names.
                    names = pl.DataFrame([[name or None for name in header]], orient="row")
                    names.write_csv(file, include_header=False)
                frame.write_csv(file, include_header=False)
        except (pl.exceptions.PolarsError, XlsxWriterException) as error:
            reason = " ".join(str(error).split())
            advice = "; try a .parquet" if any(dtype.is_nested() for dtype in frame.dtypes) else ""
            raise ValueError(f"cannot write {path} ({reason}){advice}") from None


def _write_sheet(file: BinaryIO, frame: pl.DataFrame, header: list[str] | None) -> None:
    from xlsxwriter import Workbook

    longest = max((c.str.len_chars().max() or 0 for c in frame if c.dtype == pl.String), default=0)
    if frame.height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS or longest > _CELL_LENGTH:  # type: ignore[operator]
        raise ValueError("the table, or a text in it, is too large for xlsx; write a .parquet")
    options = {
        "constant_memory": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
        "remove_timezone": True,
    }
    with Workbook(file, options) as book:
        sheet = book.add_worksheet()
        rows = [] if header is None else [header]
        for number, row in enumerate([*rows, *frame.iter_rows()]):
            for place, value in enumerate(row):
                too_long = isinstance(value, int) and abs(value) >= _SHEET_DIGITS
                # A sheet has no infinite number, and XlsxWriter would write the formula =1/0.
                is_infinite = isinstance(value, float) and math.isinf(value)
                if too_long or is_infinite or isinstance(value, str | bytes | list | dict):
                    sheet.write_string(number, place, str(value))  # never a formula or a link
                elif value is not None and value == value:  # NaN is left blank too
                    sheet.write(number, place, value)


def write_margins(path: Path, table: Table, margins: Floats, pairs: Indices, mass: Floats) -> None:
    """Write each row's margin, and the rows that it is paired with, in order of falling mass."""
    partners: list[list[str]] = [[] for _ in margins]
    for i, j in pairs[np.argsort(-mass, kind="stable")].tolist():
        partners[i].append(str(table.source[j]))
        partners[j].append(str(table.source[i]))
    columns = {
        "source": table.source,
        "label": table.sheet.written([table.label])[table.label][table.source],
        "margin": margins,
        "partners": [" ".join(rows) or None for rows in partners],
    }
    write_frame(path, pl.DataFrame(columns), list(columns))
