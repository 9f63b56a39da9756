"""Writes which rows conflict."""

from pathlib import Path

import numpy as np

from blunt._types import Floats, Indices
from blunt.tables.atomic import replacing
from blunt.tables.csv_writer import write_columns
from blunt.tables.table import Table


def write_margins(path: Path, table: Table, margins: Floats, pairs: Indices, mass: Floats) -> None:
    partners: list[list[str]] = [[] for _ in margins]
    for i, j in pairs[np.argsort(-mass, kind="stable")].tolist():
        partners[i].append(str(table.source[j]))
        partners[j].append(str(table.source[i]))
    listed = np.array([" ".join(rows) for rows in partners], dtype=object)
    with replacing(path) as file:
        names = ["source", "label", "margin", "partners"]
        write_columns(file, names, [table.source, table.y, margins, listed])
