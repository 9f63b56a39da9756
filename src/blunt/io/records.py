"""Workbooks and JSON, in which each cell has a type of its own."""

import json
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from blunt._limits import MAX_UNPACKED_BYTES, require_size, require_unpacked
from blunt._names import listing
from blunt.io.layout import NO_ROWS, SAMPLED_ROWS, layout_of
from blunt.io.source import Source, parsing
from blunt.io.table import Reading, Sheet, distinct_names


def read_xlsx(source: Source, reading: Reading) -> Sheet:
    import openpyxl

    failures = (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError)
    with parsing("xlsx", *failures), source.open() as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which play no part
        packed = zipfile.ZipFile(file).infolist()
        require_unpacked(sum(part.file_size for part in packed), MAX_UNPACKED_BYTES)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        title = reading.sheet or next(iter(sheets))
        if title not in sheets:
            raise ValueError(f"there is no sheet {title!r}; the sheets are {listing(list(sheets))}")
        sheets[title].reset_dimensions()  # many programs record them wrongly
        rows = list(sheets[title].iter_rows(values_only=True))
    width = max(map(len, rows), default=0)
    require_size(len(rows), width)
    records = [
        (line, [*row, *[None] * (width - len(row))])
        for line, row in enumerate(rows, start=1)
        if line > (reading.skip_rows or 0) and any(_text(cell).strip() for cell in row)
    ]
    layout = layout_of([(n, [*map(_text, row)]) for n, row in records[:SAMPLED_ROWS]], reading)
    lines, cells = zip(*(each for each in records if each[0] >= layout.first_line), strict=True)
    notes = [f"sheet {title!r} of {len(sheets)}", *layout.notes]
    return _sheet(list(zip(*cells, strict=True)), layout.names, lines, notes)


def read_json(source: Source, reading: Reading) -> Sheet:
    """An object on each line, or one list of objects."""
    text, notes = source.text(reading.encoding)
    decoder = json.JSONDecoder()
    records = []
    lines = []
    place = 0
    line = 1
    with parsing("JSON", json.JSONDecodeError, RecursionError):
        while (start := json.decoder.WHITESPACE.match(text, place).end()) < len(text):  # type: ignore[attr-defined]
            record, end = decoder.raw_decode(text, start)
            records.append(record)
            lines.append(line + text.count("\n", place, start))
            line += text.count("\n", place, end)
            place = end
    if is_list := len(records) == 1 and isinstance(records[0], list):
        records = records[0]
    if not records:
        raise ValueError(NO_ROWS)
    is_flat = all(isinstance(record, dict) for record in records)
    if not is_flat or (len(records) == 1 and any(map(_is_nested, records[0].values()))):
        raise ValueError(
            "it is nested JSON, which is not read; save one flat object for each row, as pandas "
            "does with orient='records'"
        )
    names = list({name: None for record in records for name in record})
    require_size(len(records), len(names))
    columns = [[record.get(name) for record in records] for name in names]
    return _sheet(columns, names, None if is_list else lines, notes)


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | dict)


def _text(value: Any) -> str:
    if value is None:
        return ""
    return json.dumps(value) if _is_nested(value) else str(value)


def _sheet(
    columns: Sequence[Sequence[Any]],
    names: list[str] | None,
    lines: Sequence[int] | None,
    notes: list[str],
) -> Sheet:
    """A sheet of these columns. One that holds only numbers keeps them, and the rest are text."""
    by_name = dict(zip(distinct_names(names or [""] * len(columns)), columns, strict=True))
    kinds = {name: {*map(type, values)} - {type(None)} for name, values in by_name.items()}

    def as_text(name: str) -> pl.Series:
        return pl.Series(name, [_text(value) or None for value in by_name[name]], pl.String)

    def typed(name: str) -> pl.Series:
        if kinds[name] <= {int, float}:
            dtype = pl.Float64 if float in kinds[name] else pl.Int64
            with suppress(OverflowError, TypeError):
                return pl.Series(name, by_name[name], dtype)
        return as_text(name)

    return Sheet(
        cells=pl.DataFrame([typed(name) for name in by_name]),
        names=names,
        lines=None if lines is None else np.array(lines),
        notes=notes,
        spell=lambda wanted: pl.DataFrame([as_text(name) for name in wanted]),
        nested=[name for name in by_name if kinds[name] & {list, dict}],
    )
