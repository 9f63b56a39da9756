"""Picks the reader or writer for a file."""

from pathlib import Path
from typing import Any

import numpy as np

from blunt._names import listing
from blunt.tables.atomic import replacing
from blunt.tables.columns import split_list
from blunt.tables.csv_reader import read_csv
from blunt.tables.csv_writer import write_csv
from blunt.tables.npz import read_npz, write_npz
from blunt.tables.table import Reading, Table

WRITABLE = (".csv", ".npz")


def read_table(path: Path, reading: Reading) -> Table:
    try:
        table = (read_npz if path.suffix.lower() == ".npz" else read_csv)(path, reading)
        return table if reading.classes is None else _of_classes(table, reading.classes)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def write_table(path: Path, table: Table, *, with_source: bool) -> None:
    with replacing(path) as file:
        if path.suffix.lower() == ".npz":
            write_npz(file, table)
        else:
            write_csv(file, table, with_source=with_source)


def _of_classes(table: Table, classes: str) -> Table:
    present, keep = list(table.class_sizes()), np.zeros(len(table.y), dtype=bool)
    for name in split_list(classes):
        matches = [label for label in present if str(label) == name]
        matches = matches or [label for label in present if _same_number(label, name)]
        if not matches:
            raise ValueError(f"no row has the class {name!r}; the classes are {listing(present)}")
        keep |= np.isin(table.y, matches)
    return table.take(np.flatnonzero(keep))


def _same_number(label: Any, name: str) -> bool:
    try:
        return float(label) == float(name)
    except ValueError:
        return False
