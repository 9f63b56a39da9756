"""Finds the titles, the header and the first row of data, among a table's first rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from blunt.data.frames import NUMBER_LIKE
from blunt.io.numbers import MISSING_NUMBER
from blunt.io.table import Reading

SAMPLED_ROWS = 200  # how many of a file's first rows decide its layout
NO_ROWS = "it has no rows of data; give a table with rows of two classes"


class Record(NamedTuple):
    """One row of a file, as text."""

    line: int  # the line on which the row starts, counted from 1
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """Where a file's table starts, and what its columns are called."""

    names: list[str] | None  # None if there is no header
    width: int
    first_line: int  # the line of the first row of data
    notes: list[str]


def is_number(cell: str) -> bool:
    return re.match(NUMBER_LIKE, cell.strip()) is not None


def layout_of(records: Sequence[Record], reading: Reading, separator: str = "") -> Layout:
    """Find the header and the first row of data.

    The `records` are those after any `--skip-rows`, without the empty ones.
    """
    if reading.skip_rows is None:
        records = _without_titles(records)
    rows = [record.cells for record in records]
    has_header = reading.header
    if has_header is None and reading.label and not reading.label.lstrip("-").isdecimal():
        has_header = True  # only a header can give a column a name
    if has_header is None:
        has_header = len(rows) > 1 and _is_header(records[0].line, rows[0], rows[1:])
    header_rows = 1 if has_header else 0
    if len(rows) <= header_rows:
        raise ValueError(NO_ROWS)
    top_line = records[0].line
    notes = [f"table from line {top_line}"] if top_line > 1 else []
    if not has_header:
        notes = ["no header", *notes]
        return Layout(names=None, width=len(rows[0]), first_line=top_line, notes=notes)
    names = rows[0]
    if len(rows) > 2 and all(len(row) == len(names) + 1 for row in rows[1:]):
        if not any(row[-1].strip() for row in rows[1:]):
            names = [*names, ""]  # a separator ends each row
        elif _are_row_names([row[0] for row in rows[1:]], separator):
            names = ["", *names]  # as R writes them
            notes.append("row names in the first column")
    return Layout(names=names, width=len(names), first_line=records[1].line, notes=notes)


def _are_row_names(cells: list[str], separator: str) -> bool:
    """Whether the cells of an extra first column name the rows.

    Between commas, the extra cell may instead be half of a number whose comma has no quotes.
    """
    is_count = cells == [str(k + 1) for k in range(len(cells))]
    may_be_split = separator == "," and not is_count and all(map(is_number, cells))
    return len({*cells}) == len(cells) and not may_be_split


def _without_titles(records: Sequence[Record]) -> Sequence[Record]:
    """Drop the titles above the table. Raises if one holds a number, and so could be a row."""
    titles = list(takewhile(_is_title, records))
    if len(titles) == len(records):
        return records
    table = records[len(titles) :]
    for title in titles:
        if any(map(is_number, title.cells)):
            raise ValueError(
                f"line {title.line} could be a title or an incomplete row; "
                f"mend it, or pass --skip-rows {table[0].line - 1}"
            )
    return table


def _is_title(record: Record) -> bool:
    """Whether the line has fewer than two entries. A row has a label and at least one feature."""
    entries = [cell for cell in record.cells if cell.strip()]
    return len(entries) < 2


def _is_header(line: int, first: list[str], rows: list[list[str]]) -> bool:
    """Whether the first row names the columns. Raises if it could as well be a row of data."""
    if all(len(row) == len(first) + 1 for row in rows):
        # The extra cell is a row's name, or else the empty cell after a trailing separator.
        rows = [row[1:] if row[-1].strip() else row for row in rows]
    top_is_number = []  # for each column of numbers, whether its first cell is one too
    top_recurs = []  # for each column, whether its first cell comes again below
    for k, top in enumerate(cell.strip() for cell in first):
        below = [row[k].strip() for row in rows if k < len(row)]
        present = [cell for cell in below if cell.lower() not in MISSING_NUMBER]
        top_recurs.append(top in below)
        if 2 * sum(map(is_number, present)) > len(present) and top.lower() not in MISSING_NUMBER:
            top_is_number.append(is_number(top))
    numbered = [cell.strip() for cell in first if is_number(cell)]
    # pandas names the columns of an array 0, 1, 2, ...
    is_count = len(numbered) > 2 and numbered == [str(k) for k in range(len(numbered))]
    is_mostly_numbers = not all(top_is_number) and 2 * sum(top_is_number) >= len(top_is_number)
    if is_count or is_mostly_numbers:
        raise ValueError(f"line {line} could be a header or a row; pass --header or --no-header")
    if top_is_number:
        return not all(top_is_number)
    return 2 * sum(top_recurs) < len(top_recurs)
