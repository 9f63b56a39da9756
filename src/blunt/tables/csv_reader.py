"""Reads delimited text whose features are all numbers."""

import csv
import math
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from blunt.tables.columns import assign_roles, column_title
from blunt.tables.dialect import Dialect, sniff
from blunt.tables.table import Layout, Reading, Table

_SNIFFED_LINES = 200
_NO_ROWS = "it has no rows of data; give a table with rows of two classes"
Record = tuple[int, list[str]]  # a line number and the cells on it


def read_csv(path: Path, reading: Reading) -> Table:
    if reading.decimal not in (".", ","):
        raise ValueError(f"--decimal must be '.' or ','; got {reading.decimal!r}")
    try:
        with path.open(encoding=reading.encoding) as file:
            return _read(file, reading)
    except UnicodeError:
        raise ValueError(
            f"it is not {reading.encoding.removesuffix('-sig')} text; unpack it if it is "
            "compressed, or name its encoding, such as --encoding cp1252 or --encoding utf-16"
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {reading.encoding!r} is unknown; try cp1252") from None


def _read(lines: Iterator[str], reading: Reading) -> Table:
    start = list(islice(lines, _SNIFFED_LINES + (reading.skip_rows or 0)))
    if not any(line.strip() for line in start[reading.skip_rows :]):
        raise ValueError(_NO_ROWS)
    dialect = sniff(start, reading)
    if reading.skip_rows is None:
        _refuse_to_skip_data(start[: dialect.skip_rows], dialect, reading)
    records = _records(islice(chain(start, lines), dialect.skip_rows, None), dialect)
    top = list(islice(records, 2))
    if len(top) <= dialect.header:
        raise ValueError(_NO_ROWS)
    first = top[0]
    layout = assign_roles(first[1] if dialect.header else None, len(first[1]), reading)
    if dialect.header and reading.header is None:
        _refuse_data_as_header(first, layout, reading)
    return _parse(
        chain(top[dialect.header :], records), layout, len(first[1]), dialect, reading.decimal
    )


def _records(lines: Iterable[str], dialect: Dialect) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=dialect.separator, skipinitialspace=True, strict=True)
    first_line = width = 0
    try:
        for cells in reader:
            if not any(cell.strip() for cell in cells):
                continue
            line = dialect.skip_rows + reader.line_num
            first_line, width = first_line or line, width or len(cells)
            if len(cells) != width:
                raise ValueError(
                    f"line {line} has {len(cells)} cells but line {first_line} has {width}; "
                    "mend the row, or pass over a title with --skip-rows"
                )
            yield line, cells
    except csv.Error as error:
        line = dialect.skip_rows + reader.line_num
        raise ValueError(f"line {line} is not valid CSV ({error}); check its quotes") from None


def _refuse_to_skip_data(lines: list[str], dialect: Dialect, reading: Reading) -> None:
    for number, line in enumerate(lines, start=1):
        if any(_is_number(cell, reading.decimal) for cell in line.split(dialect.separator)):
            raise ValueError(
                f"line {number} could be a title or an incomplete row; "
                f"mend it, or pass --skip-rows {dialect.skip_rows}"
            )


def _refuse_data_as_header(record: Record, layout: Layout, reading: Reading) -> None:
    line, cells = record
    numbers = sum(_is_number(cells[place], reading.decimal) for place in layout.features)
    if 2 * numbers >= len(layout.features) and cells[layout.label] != reading.label:
        raise ValueError(f"line {line} could be a header or a row; pass --header or --no-header")


def _number(cell: str, decimal: str) -> float:
    # With a decimal comma, a point separates thousands or is a mistake: either way, refuse it.
    return float(cell if decimal == "." else cell.replace(".", "?").replace(",", "."))


def _is_number(cell: str, decimal: str) -> bool:
    try:
        return math.isfinite(_number(cell, decimal))
    except ValueError:
        return False


def _parse(
    records: Iterator[Record], layout: Layout, width: int, dialect: Dialect, decimal: str
) -> Table:
    numeric = layout.features + ([] if layout.weight is None else [layout.weight])
    copied: dict[int, list[str]] = {
        place: [] for place in sorted(set(range(width)) - {*numeric, layout.label})
    }
    numbers, labels = array("d"), []
    for line, cells in records:
        try:
            row = [_number(cells[place], decimal) for place in numeric]
        except ValueError:
            row = [math.nan]
        if not all(map(math.isfinite, row)):
            place = next(place for place in numeric if not _is_number(cells[place], decimal))
            raise _not_a_number(line, column_title(layout.names, place), cells[place], decimal)
        if not (label := cells[layout.label].strip()):
            raise ValueError(f"line {line} has no label; fill it or remove the row")
        numbers.extend(row)
        labels.append(label)
        for place, column in copied.items():
            column.append(cells[place])
    values = np.frombuffer(numbers).reshape(len(labels), len(numeric))
    return Table(
        X=values[:, : len(layout.features)],
        y=np.array(labels, dtype=object),
        weight=None if layout.weight is None else values[:, -1],
        source=np.arange(len(labels)),
        origin=_origin(layout, list(copied), dialect),
        layout=layout,
        copied={place: np.array(column, dtype=object) for place, column in copied.items()},
    )


def _not_a_number(line: int, column: str, cell: str, decimal: str) -> ValueError:
    advice = "mend the cell, or leave the column out with --ignore"
    if decimal == "." and re.fullmatch(r"\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*", cell):
        advice = "if that is a decimal comma, pass --decimal ,"
    what = f"{cell[:40]!r} is not a finite number" if cell.strip() else "the cell is empty"
    return ValueError(f"line {line}, column {column}: {what}; {advice}")


def _origin(layout: Layout, ignored: list[int], dialect: Dialect) -> str:
    parts = [f"labels in column {column_title(layout.names, layout.label)}"]
    if not dialect.header:
        parts.append("no header")
    if dialect.skip_rows:
        parts.append(f"table from line {dialect.skip_rows + 1}")
    if ignored:
        parts.append("ignoring column " + ", ".join(column_title(layout.names, k) for k in ignored))
    return "; ".join(parts)
