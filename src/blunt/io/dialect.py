"""Asks DuckDB's sniffer how a delimited text file is laid out."""

import tempfile
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import duckdb

from blunt._runtime import interrupts
from blunt.io.table import Reading

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "threads": 1,
}


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: bool
    skip_rows: int


def sniff(lines: list[str], reading: Reading) -> Dialect:
    """The dialect of a file that starts with these lines. What `reading` states is kept."""
    separator = "\t" if reading.separator in ("tab", "\\t") else reading.separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator must be one character, or 'tab'; got {separator!r}")
    skip_rows, header = reading.skip_rows, reading.header
    if separator is None:
        separator = _ask("Delimiter", lines[skip_rows:])
    if skip_rows is None:
        # A table has labels and at least one feature, so a line with one entry is a title.
        is_title = (sum(bool(cell.strip()) for cell in line.split(separator)) < 2 for line in lines)
        skip_rows = len(list(takewhile(bool, is_title))) % len(lines)
    if header is None and reading.label and not reading.label.lstrip("-").isdecimal():
        header = True  # only a header can give a column a name
    if header is None:
        header = _ask(
            "HasHeader",
            lines[skip_rows:],
            delim=separator,
            decimal_separator=reading.decimal or ".",
        )
    return Dialect(separator, header, skip_rows)


def _ask(question: str, lines: list[str], **known: str) -> Any:
    options = "".join(f", {name}=${name}" for name in known)
    # Ragged lines are tolerated here, so that the reader can name them.
    query = f"""SELECT {question} FROM sniff_csv(
        $path, quote='"', escape='"', comment='', null_padding=true, ignore_errors=true{options})"""
    with (
        interrupts.raising(),
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config=_SETTINGS) as database,
    ):
        sample = Path(folder, "sample.csv")
        sample.write_text("".join(lines), encoding="utf-8", newline="\n")
        try:
            return database.execute(query, {"path": str(sample), **known}).fetchall()[0][0]
        except duckdb.Error:
            raise ValueError(
                "its layout is unclear; pass --separator, and --header or --no-header"
            ) from None
