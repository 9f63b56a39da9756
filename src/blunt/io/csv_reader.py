"""Delimited text. Polars parses it; a file that is not plain CSV is first rewritten as such."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from blunt._limits import MAX_TEXT_BYTES, require_size
from blunt._types import Indices
from blunt.io.decoding import NOT_TEXT
from blunt.io.layout import SAMPLED_ROWS, Layout, Record, is_number, layout_of
from blunt.io.numbers import plain_numbers
from blunt.io.source import Source
from blunt.io.table import Reading, Sheet, distinct_names

_SEPARATORS = "\t;|, "  # the first wins a tie, since the later ones often stand within cells
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
# A cell like this is probably several cells, which the wrong separator has failed to split.
_HOLDS_SEPARATOR = re.compile(r"[\t;|]|\d,[^\d\s]|[^\d],\d|,$|\d\.\d+,|  ")


class _NotPlain(Exception):
    """Polars cannot read the file directly, so it must be rewritten as plain CSV first.

    Polars might split it differently from a spreadsheet, or be unable to name a faulty line.
    """


def read_delimited(source: Source, reading: Reading) -> Sheet:
    """Read a text file of rows, finding its separator, header and encoding if none is given."""
    source.require_text_size()
    csv.field_size_limit(MAX_TEXT_BYTES)
    if reading.encoding is None:
        with suppress(_NotPlain, UnicodeDecodeError, pl.exceptions.PolarsError):
            return _read_directly(source, reading)
    text, notes = source.text(reading.encoding)
    if "\0" in text:
        raise ValueError(NOT_TEXT)
    separator, layout = _sniff(io.StringIO(text, newline=None), reading)
    require_size(text.count("\n"), layout.width)
    plain, lines = _rewritten(io.StringIO(text, newline=None), separator, layout)
    sheet = _parsed(_scan(plain, ",", 1, layout), layout, reading, lines)
    return replace(sheet, separator=separator, notes=[*notes, *sheet.notes])


def _read_directly(source: Source, reading: Reading) -> Sheet:
    """Let Polars read the file directly, or raise `_NotPlain` if it might misread it."""
    with io.TextIOWrapper(source.open(), "utf-8-sig", newline="") as file:
        start = list(islice(file, SAMPLED_ROWS + (reading.skip_rows or 0)))
    if any("\0" in line or line.endswith("\r") for line in start):
        raise _NotPlain
    if source.start(2) == b"x^":  # Polars takes this for the start of a zlib stream
        raise _NotPlain
    separator, layout = _sniff(start, reading)
    is_padded = any(line.startswith(" ") or separator + " " in line for line in start)
    if is_padded or separator == " " or not separator.isascii():
        raise _NotPlain
    with source.open() as data:
        line_ends = sum(chunk.count(b"\n") for chunk in iter(lambda: data.read(2**20), b""))
    require_size(line_ends, layout.width)
    rows = _scan(source.content, separator, layout.first_line - 1, layout)
    return replace(_parsed(rows, layout, reading, None), separator=separator)


def _scan(content: Path | bytes, separator: str, skipped: int, layout: Layout) -> pl.LazyFrame:
    """A lazy frame of the rows after the first `skipped` lines, with every column as text."""
    schema = dict.fromkeys(distinct_names(layout.names or [""] * layout.width), pl.String)
    return pl.scan_csv(
        content,
        separator=separator,
        has_header=False,
        skip_lines=skipped,
        schema=schema,
        glob=False,
    )


def _parsed(rows: pl.LazyFrame, layout: Layout, reading: Reading, lines: Indices | None) -> Sheet:
    """Collect the rows. Plain numbers are converted as they stream by, so their text is not held.

    `lines` gives the line of each row of a rewritten file. It is None for a file that is read
    directly, and then `_NotPlain` is raised if Polars may have misread that file.
    """
    sample = rows.head(SAMPLED_ROWS).collect()
    names = sample.columns
    guesses = {column.name: plain_numbers(column, reading) for column in sample}
    numeric = {name: guess for name, guess in guesses.items() if guess is not None}
    # The names of these extra columns start with a space, which no name in the file does.
    checks = {f" is {name}": guess.fits for name, guess in numeric.items()}
    checks[" short"] = pl.nth(-1).is_null()
    conversions = [guess.numbers for guess in numeric.values()]
    found = rows.with_columns(*conversions, **checks).collect(engine="streaming")

    def spell(wanted: list[str]) -> pl.DataFrame:
        return rows.select(pl.nth([names.index(name) for name in wanted])).collect()

    cells = found[:, : len(names)]
    wrongly_guessed = [name for name in numeric if not found[f" is {name}"].all()]
    if wrongly_guessed:
        cells = cells.with_columns(*spell(wrongly_guessed))
    if lines is None:
        # Polars pads a short row, and may split differently at a quote or a line end in a cell.
        if found[" short"].any() or any(map(_has_special_characters, cells)):
            raise _NotPlain
        lines = np.arange(len(cells)) + layout.first_line
    return Sheet(cells=cells, names=layout.names, lines=lines, notes=layout.notes, spell=spell)


def _has_special_characters(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.str.contains_any(['"', "\n", "\r", "\0"]).any()


def _rewritten(text: Iterable[str], separator: str, layout: Layout) -> tuple[bytes, Indices]:
    """The rows of data as plain CSV after one line to skip, and each row's original line."""
    plain = io.StringIO()
    lines = []
    plain.write("#\n")  # so that no first cell is taken for the start of a zlib stream
    writer = csv.writer(plain, lineterminator="\n")
    for line, cells in _records(text, separator, layout.first_line - 1, strict=True):
        if len(cells) != layout.width:
            first = "the header" if layout.names else f"line {layout.first_line}"
            raise ValueError(
                f"line {line} has {len(cells)} cells but {first} has {layout.width}; "
                "mend the row, or pass over a title with --skip-rows"
            )
        writer.writerow(cells)
        lines.append(line)
    return plain.getvalue().encode(), np.array(lines)


def _records(text: Iterable[str], separator: str, skipped: int, strict: bool) -> Iterator[Record]:
    """The rows that are not empty, each with the line on which it starts."""
    lines = islice(text, skipped, None)
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)  # type: ignore[assignment]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = skipped + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Record(line, cells)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is not valid CSV ({error}); check its quotes") from None


def _sniff(text: Iterable[str], reading: Reading) -> tuple[str, Layout]:
    """Find the separator and the layout from the first lines."""
    skipped = reading.skip_rows or 0
    start = list(islice(text, SAMPLED_ROWS + skipped))
    given = _NAMED_SEPARATORS.get(reading.separator or "", reading.separator)
    if given is not None and (len(given) != 1 or given in '"\r\n'):
        raise ValueError(f"--separator must be one character, 'tab' or 'space'; got {given!r}")
    candidates = given or _SEPARATORS
    split = {each: list(_records(start, each, skipped, strict=False)) for each in candidates}
    separator = max(split, key=lambda each: _separator_score(split[each], each))
    records = split[separator]
    if separator == " " and reading.skip_rows is None and len(records) > 2:
        records = _without_spaced_titles(records)
    return separator, layout_of(records, reading, separator)


def _without_spaced_titles(records: list[Record]) -> list[Record]:
    """Drop the titles above a table that is separated by spaces.

    Each word of such a title is a cell, so titles are the leading lines that are at least two cells
    shorter than the last record. If any of them holds a number, all are kept.
    """
    width = len(records[-1].cells)
    first = next(k for k, record in enumerate(records) if len(record.cells) >= width - 1)
    has_number = any(is_number(cell) for record in records[:first] for cell in record.cells)
    return records if has_number else records[first:]


def _separator_score(records: list[Record], separator: str) -> float:
    """A score for a separator. The right one gives rows of one width, and leaves numbers whole."""
    if not records:
        return 0.0
    widths = Counter(len(cells) for _, cells in records)
    usual_width, rows_of_that_width = widths.most_common(1)[0]
    if usual_width < 2:
        return 0.0
    cells = [cell.strip() for _, row in records[:20] for cell in row[:200]]
    n_numbers = sum(is_number(cell) for cell in cells)
    n_unsplit = sum(1 for cell in cells if _HOLDS_SEPARATOR.search(cell))
    cell_quality = (n_numbers - n_unsplit) / len(cells)
    # Spaces stand within so many cells that they must do clearly better.
    handicap = 0.5 if separator == " " else 0.0
    return 2 + 2 * rows_of_that_width / len(records) + cell_quality - handicap
