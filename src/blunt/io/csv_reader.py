"""Splits delimited text into columns of text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from blunt._limits import require_size
from blunt.data.frames import NUMBER_LIKE
from blunt.io.dialect import Dialect, sniff
from blunt.io.table import Reading, Sheet, distinct_names

# Chosen by hand: enough lines to show the layout, and a batch of bounded memory.
_SNIFFED_LINES = 200
_CELLS_PER_BATCH = 2**20
_NO_ROWS = "it has no rows of data; give a table with rows of two classes"
Record = tuple[int, list[str]]  # a line number and the cells on it


def read_delimited(text: str, reading: Reading) -> Sheet:
    if "\0" in text:
        raise ValueError("it is not text; name its --format, or an --encoding such as utf-16-le")
    lines = io.StringIO(text, newline=None)
    start = list(islice(lines, _SNIFFED_LINES + (reading.skip_rows or 0)))
    if not any(line.strip() for line in start[reading.skip_rows :]):
        raise ValueError(_NO_ROWS)
    dialect = sniff(start, reading)
    if reading.skip_rows is None:
        _refuse_to_skip_data(start[: dialect.skip_rows], dialect)
    records = _records(islice(chain(start, lines), dialect.skip_rows, None), dialect)
    top = list(islice(records, 2))
    if len(top) <= dialect.header:
        raise ValueError(_NO_ROWS)
    if dialect.header and reading.header is None and (reading.label or "").lstrip("-").isdecimal():
        _refuse_data_as_header(*top)
    width = len(top[0][1])
    require_size(text.count("\n"), width)
    names = top[0][1] if dialect.header else None
    schema = dict.fromkeys(distinct_names(names or [""] * width), pl.String)

    rows, batches, numbers = chain(top[dialect.header :], records), [], list[int]()
    while batch := list(islice(rows, _CELLS_PER_BATCH // width + 1)):
        numbers += (line for line, _ in batch)
        batches.append(pl.DataFrame([cells for _, cells in batch], schema, orient="row"))
    notes = ["no header"] * (names is None)
    notes += [f"table from line {dialect.skip_rows + 1}"] * (dialect.skip_rows > 0)
    return Sheet(pl.concat(batches), names, np.array(numbers), notes)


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


def _is_number(cell: str) -> bool:
    return re.match(NUMBER_LIKE, cell) is not None


def _refuse_to_skip_data(lines: list[str], dialect: Dialect) -> None:
    for number, line in enumerate(lines, start=1):
        if any(map(_is_number, line.split(dialect.separator))):
            raise ValueError(
                f"line {number} could be a title or an incomplete row; "
                f"mend it, or pass --skip-rows {dialect.skip_rows}"
            )


def _refuse_data_as_header(header: Record, row: Record) -> None:
    above_numbers = [name for name, cell in zip(header[1], row[1], strict=True) if _is_number(cell)]
    if above_numbers and 2 * sum(map(_is_number, above_numbers)) >= len(above_numbers):
        raise ValueError(
            f"line {header[0]} could be a header or a row; pass --header or --no-header"
        )
