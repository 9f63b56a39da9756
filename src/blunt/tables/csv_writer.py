"""Writes a table as UTF-8 text with commas and decimal points."""

import csv
import io
from typing import Any, BinaryIO

from numpy.typing import NDArray

from blunt.tables.table import Layout, Table


def write_csv(file: BinaryIO, table: Table, *, with_source: bool) -> None:
    features = table.X.reshape(len(table.X), -1)
    count = features.shape[1]
    layout = table.layout or Layout([f"x{k}" for k in range(count)] + ["y"], [*range(count)], count)
    placed: dict[int, NDArray[Any]] = {layout.label: table.y, **table.copied}
    placed |= dict(zip(layout.features, features.T, strict=True))
    added: dict[str, NDArray[Any]] = {}
    if table.weight is not None:
        if layout.weight is None:
            added["weight"] = table.weight
        else:
            placed[layout.weight] = table.weight
    if with_source:
        added["source"] = table.source
    columns = [placed[place] for place in sorted(placed)] + list(added.values())
    names = layout.names and layout.names + [_unused(name, layout.names) for name in added]
    write_columns(file, names, columns)


def write_columns(file: BinaryIO, names: list[str] | None, columns: list[NDArray[Any]]) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8", newline="")
    writer = csv.writer(text, lineterminator="\n")
    if names is not None:
        writer.writerow(names)
    step = 2**18 // len(columns) + 1
    for start in range(0, len(columns[0]), step):
        block = (_cells(column[start : start + step]) for column in columns)
        writer.writerows(zip(*block, strict=True))
    text.detach()


def _cells(column: NDArray[Any]) -> list[Any]:
    if column.dtype.kind == "f":
        return [repr(value).removesuffix(".0") for value in column.tolist()]
    return list(column.tolist())


def _unused(name: str, names: list[str]) -> str:
    return _unused(name + "_", names) if name in names else name
