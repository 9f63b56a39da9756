"""Finds the titles, the header and the first row of data, among a table's first rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from blunt.data.frames import NUMBER_LIKE
from blunt.io.numbers import MISSING_NUMBER
from blunt.io.table import Reading

SAMPLED_ROWS = 200  # chosen by hand
NO_ROWS = "it has no rows of data; give a table with rows of two classes"
Record = tuple[int, list[str]]  # the line on which a row starts, and its cells


@dataclass(frozen=True)
class Layout:
    names: list[str] | None
    width: int
    first_line: int  # of data
    notes: list[str]


def is_number(cell: str) -> bool:
    return re.match(NUMBER_LIKE, cell.strip()) is not None


def layout_of(records: Sequence[Record], reading: Reading, separator: str = "") -> Layout:
    """Find the header and the first row of data.

    The `records` are those after any `--skip-rows`, without the empty ones.
    """
    if reading.skip_rows is None:
        records = _without_titles(records)
    rows = [cells for _, cells in records]
    has_header = reading.header
    if has_header is None and reading.label and not reading.label.lstrip("-").isdecimal():
        has_header = True  # only a header can give a column a name
    if has_header is None:
        has_header = len(rows) > 1 and _is_header(records[0][0], rows[0], rows[1:])
    header_rows = 1 if has_header else 0
    if len(rows) <= header_rows:
        raise ValueError(NO_ROWS)
    notes = [f"table from line {records[0][0]}"] if records[0][0] > 1 else []
    if not has_header:
        return Layout(None, len(rows[0]), records[0][0], ["no header", *notes])
    names = rows[0]
    if len(rows) > 2 and all(len(row) == len(names) + 1 for row in rows[1:]):
        if not any(row[-1].strip() for row in rows[1:]):
            names = [*names, ""]  # a separator ends each row
        elif _are_row_names([row[0] for row in rows[1:]], separator):
            names = ["", *names]  # as R writes them
        notes.append("row names in the first column")
    return Layout(names, len(names), records[1][0], notes)


def _are_row_names(cells: list[str], separator: str) -> bool:
    """Whether the cells of an extra first column name the rows.

    Between commas, the extra cell may instead be half of a number whose comma has no quotes.
    """
    is_count = cells == [str(k + 1) for k in range(len(cells))]
    may_be_split = separator == "," and not is_count and all(map(is_number, cells))
    return len({*cells}) == len(cells) and not may_be_split


def _without_titles(records: Sequence[Record]) -> Sequence[Record]:
    # A table has labels and at least one feature, so a line with one entry is a title.
    titles = list(takewhile(lambda each: sum(bool(c.strip()) for c in each[1]) < 2, records))
    if len(titles) == len(records):
        return records
    for line, cells in titles:
        if any(map(is_number, cells)):
            raise ValueError(
                f"line {line} could be a title or an incomplete row; "
                f"mend it, or pass --skip-rows {records[len(titles)][0] - 1}"
            )
    return records[len(titles) :]


def _is_header(line: int, first: list[str], rows: list[list[str]]) -> bool:
    """Whether the first row names the columns. Raises if it could as well be a row of data."""
    if all(len(row) == len(first) + 1 for row in rows):
        rows = [row[1:] if row[-1].strip() else row for row in rows]
    above_numbers = []  # for each column of numbers, whether its first cell is one too
    recurs = []  # for each column, whether its first cell comes again below
    for k, top in enumerate(cell.strip() for cell in first):
        below = [row[k].strip() for row in rows if k < len(row)]
        present = [cell for cell in below if cell.lower() not in MISSING_NUMBER]
        recurs.append(top in below)
        if 2 * sum(map(is_number, present)) > len(present) and top.lower() not in MISSING_NUMBER:
            above_numbers.append(is_number(top))
    numbered = [cell.strip() for cell in first if is_number(cell)]
    # pandas names an array's columns so.
    is_count = len(numbered) > 2 and numbered == [str(k) for k in range(len(numbered))]
    is_mostly_numbers = len(above_numbers) > sum(above_numbers) >= len(above_numbers) / 2
    if is_count or is_mostly_numbers:
        raise ValueError(f"line {line} could be a header or a row; pass --header or --no-header")
    if above_numbers:
        return not all(above_numbers)
    return 2 * sum(recurs) < len(recurs)
