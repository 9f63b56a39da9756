"""Workbooks and JSON, in which each cell has a type of its own."""

import json
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from blunt._limits import MAX_UNPACKED_BYTES, require_size, require_unpacked
from blunt._names import listing
from blunt.io.layout import NO_ROWS, SAMPLED_ROWS, Record, layout_of
from blunt.io.source import Source, parsing
from blunt.io.table import Reading, Sheet, distinct_names


def read_xlsx(source: Source, reading: Reading) -> Sheet:
    """Read the sheet that `--sheet` names, or else the first. A formula gives its saved value."""
    rows, note = _worksheet_rows(source, reading.sheet)
    width = max(map(len, rows), default=0)
    require_size(len(rows), width)
    by_line = {}
    for line, row in enumerate(rows, start=1):
        if line > (reading.skip_rows or 0) and any(_text(cell).strip() for cell in row):
            padding = [None] * (width - len(row))
            by_line[line] = [*row, *padding]
    sample = [
        Record(line, [_text(cell) for cell in by_line[line]])
        for line in islice(by_line, SAMPLED_ROWS)
    ]
    layout = layout_of(sample, reading)
    lines = [line for line in by_line if line >= layout.first_line]
    columns = list(zip(*(by_line[line] for line in lines), strict=True))
    return _sheet(columns, layout.names, lines, [note, *layout.notes])


def _worksheet_rows(source: Source, title: str | None) -> tuple[list[Sequence[Any]], str]:
    """The rows of one sheet of a workbook, and a note that says which sheet that was."""
    import openpyxl

    failures = (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError)
    with parsing("xlsx", *failures), source.open() as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which play no part
        packed = zipfile.ZipFile(file).infolist()
        require_unpacked(sum(part.file_size for part in packed), MAX_UNPACKED_BYTES)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        title = title or next(iter(sheets))
        if title not in sheets:
            raise ValueError(f"there is no sheet {title!r}; the sheets are {listing(list(sheets))}")
        sheets[title].reset_dimensions()  # many programs record them wrongly
        rows = list(sheets[title].iter_rows(values_only=True))
    return rows, f"sheet {title!r} of {len(sheets)}"


def read_json(source: Source, reading: Reading) -> Sheet:
    """Read JSON that has an object for each row, either one after another or in one list."""
    text, notes = source.text(reading.encoding)
    records, lines = _json_values(text)
    is_list = len(records) == 1 and isinstance(records[0], list)
    if is_list:
        records = records[0]
    if not records:
        raise ValueError(NO_ROWS)
    are_objects = all(isinstance(record, dict) for record in records)
    if not are_objects or (len(records) == 1 and any(map(_is_nested, records[0].values()))):
        raise ValueError(
            "it is nested JSON, which is not read; save one flat object for each row, as pandas "
            "does with orient='records'"
        )
    names = list(dict.fromkeys(name for record in records for name in record))
    require_size(len(records), len(names))
    columns = [[record.get(name) for record in records] for name in names]
    return _sheet(columns, names, None if is_list else lines, notes)


def _json_values(text: str) -> tuple[list[Any], list[int]]:
    """The JSON values that follow one another in the text, and the line on which each starts."""
    decoder = json.JSONDecoder()
    whitespace = json.decoder.WHITESPACE  # type: ignore[attr-defined]
    values = []
    lines = []
    position = 0
    line = 1
    with parsing("JSON", json.JSONDecodeError, RecursionError):
        while (start := whitespace.match(text, position).end()) < len(text):
            value, end = decoder.raw_decode(text, start)
            values.append(value)
            lines.append(line + text.count("\n", position, start))
            line += text.count("\n", position, end)
            position = end
    return values, lines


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
    """A sheet of these columns. A column of only numbers stays numeric, and others become text."""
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
