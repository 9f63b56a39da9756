"""Writes tables as CSV, Parquet, xlsx or .npz."""

from pathlib import Path
from typing import Any, BinaryIO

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


def require_fit(path: Path, table: Table) -> None:
    """Refuse, before any work is done, a format that cannot hold this table."""
    table.sheet.all_written  # noqa: B018, so that a later change to the file does no harm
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
    """Write the file's rows `table.source[rows]`, with X for their features.

    A `whole` table also has the rows without a label, in their places.
    """
    source = table.source[rows]
    ending = path.suffix.lower()
    before = table.X[rows]
    if whole and table.unlabelled is not None and ending != ".npz":
        places, others = table.unlabelled
        source = np.concatenate([source, places])
        order = np.argsort(source, kind="stable")
        X, before = (
            pl.concat([each, others[:, : X.width]], how="vertical_relaxed")[order]
            for each in (X, before)
        )
        if weight is not None:
            own = np.ones(len(places)) if table.weight_column is None else others[:, -1].to_numpy()
            weight = np.concatenate([weight, own])[order]
        source = source[order]
    cells = table.sheet.all_written[source]
    if ending == ".npz":
        y = cells[table.label].to_numpy()
        arrays: dict[str, Any] = {"X": np.asarray(X), "source": source}
        arrays["y"] = y.astype(str) if y.dtype == object else y
        if weight is not None:
            arrays["weight"] = weight
        with replacing(path) as file:
            np.savez(file, **arrays)
        return
    if table.is_array:
        flat = X.reshape(len(X), -1)
        columns = [
            *pl.DataFrame(flat, [f"x{k}" for k in range(flat.shape[1])], orient="row"),
            *cells,
        ]
    else:
        columns = [_written(column, table, X, before, ending == ".csv") for column in cells]
    added = {}
    if weight is not None and (name := table.weight_column) is not None:
        if split or ending != ".csv":
            columns[cells.columns.index(name)] = pl.Series(name, weight, nan_to_null=True)
    elif weight is not None:
        added["weight"] = pl.Series(weight)
    if split:
        added["source"] = pl.Series(source)
    names = distinct_names([column.name for column in columns] + list(added))
    frame = pl.DataFrame(dict(zip(names, [*columns, *added.values()], strict=True)))
    spelt = table.sheet.names
    if spelt is not None and not table.is_array:
        names[: len(spelt)] = spelt
    write_frame(path, frame, None if spelt is None else names)


def _written(cells: pl.Series, table: Table, X: Any, before: Any, as_text: bool) -> pl.Series:
    """One column for the output, in which the cells that did not move are as the file had them."""
    is_text = table.sheet.is_text
    if cells.name not in X.columns:
        if is_text and not as_text:
            whole = cells.cast(pl.Int64, strict=False)
            return whole if whole.cast(pl.String).equals(cells) else cells
        return cells
    new: pl.Series = X[cells.name]
    if not new.dtype.is_numeric():
        moved = new.cast(pl.String).ne_missing(before[cells.name].cast(pl.String))
        if is_text:  # what did not move keeps the file's own spelling, of "missing" too
            return new.cast(pl.String).zip_with(moved, cells)
        return new if moved.any() else cells
    moved = new.ne_missing(before[cells.name])
    if is_text and as_text:
        return table.styles[cells.name].spell(new).zip_with(moved, cells)
    if is_text or not cells.dtype.is_numeric():
        return new
    return new.zip_with(moved, cells.cast(new.dtype)) if moved.any() else cells


def write_frame(path: Path, frame: pl.DataFrame, header: list[str] | None) -> None:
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
        "nan_inf_to_errors": True,
    }
    with Workbook(file, options) as book:
        sheet = book.add_worksheet()
        rows = [] if header is None else [header]
        for number, row in enumerate([*rows, *frame.iter_rows()]):
            for place, value in enumerate(row):
                too_long = isinstance(value, int) and abs(value) >= _SHEET_DIGITS
                if too_long or isinstance(value, str | bytes | list | dict):
                    sheet.write_string(number, place, str(value))  # never a formula or a link
                elif value is not None and value == value:
                    sheet.write(number, place, value)


def write_margins(path: Path, table: Table, margins: Floats, pairs: Indices, mass: Floats) -> None:
    """Write each row's margin and its partners, those that share the most mass with it first."""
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
