"""Reads a file, gives each column its role and picks the classes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from blunt._names import find_classes
from blunt.io.cells import converted
from blunt.io.formats import READERS, format_of
from blunt.io.npz import read_arrays
from blunt.io.table import Reading, Sheet, Table, split_list

REST = "rest"


def read_table(path: Path, reading: Reading) -> Table:
    try:
        kind = format_of(path, reading)
        if kind == "libsvm" and reading.label is None:
            reading = replace(reading, label="label")
        table = (
            _arrays(path, reading)
            if kind == "npz"
            else _roles(READERS[kind](path, reading), reading)
        )
        return _with_classes(table, reading)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _arrays(path: Path, reading: Reading) -> Table:
    X, y, weight, note = read_arrays(path, reading.label, reading.features, reading.sample_weight)
    return Table(X, y, weight, np.arange(len(y)), [note], Sheet(pl.DataFrame({"y": y}), ["y"]), "y")


def _roles(sheet: Sheet, reading: Reading) -> Table:
    if reading.label is None:
        raise ValueError(f"name the column of labels with --label; {sheet.choices()}")
    label, cells = sheet.find(reading.label, "--label"), sheet.cells
    weight = None
    if reading.sample_weight is not None:
        weight = sheet.find(reading.sample_weight, "--sample-weight")
    if weight == label:
        raise ValueError("--label and --sample-weight name the same column; name two")
    skipped = {sheet.find(name, "--ignore") for name in split_list(reading.ignore)}
    # A column without a name is a saved index, or what a trailing separator leaves.
    skipped |= {cells.columns[k] for k, name in enumerate(sheet.names or []) if not name.strip()}
    others = [name for name in cells.columns if name not in (label, weight)]
    features = [name for name in others if name not in skipped]
    if not features:
        raise ValueError("no column is left besides the labels; check --separator and --ignore")

    labels = cells[label]
    if sheet.lines is not None:
        labels = labels.str.strip_chars().replace(["", "?"], None)
    if labels.has_nulls():
        place = sheet.place(labels.is_null().arg_true()[0])
        raise ValueError(f"{place} has no label; fill it or remove the row")
    typed, notes = converted(sheet, features + [weight] * (weight is not None), reading)  # type: ignore[list-item]
    numbers = [column for column in typed if column.dtype.is_numeric() and column.count()]
    stray = labels.is_unique()[0] and 2 * labels.n_unique() <= len(labels)
    if numbers and stray and all(column[0] is None for column in numbers):
        raise ValueError(
            f"{sheet.place(0)} has no number and a label of its own, like a row of units; remove it"
        )
    return Table(
        X=typed.select(typed[name] for name in features),
        y=labels.to_numpy(),
        weight=None if weight is None else typed[weight].to_numpy(),
        source=np.arange(len(labels)),
        notes=[f"labels in column {label!r}", *sheet.notes, *notes],
        sheet=sheet,
        label=label,
        weight_column=weight,
        ignored=[name for name in others if name in skipped],
    )


def _with_classes(table: Table, reading: Reading) -> Table:
    def rows_of(names: str, flag: str) -> "np.typing.NDArray[np.bool_]":
        classes, codes = np.unique(table.y, return_inverse=True)
        wanted = [
            k for name in split_list(names) for k in find_classes(name, flag, classes.tolist())
        ]
        return np.isin(codes, wanted)

    if reading.classes is not None:
        rows = np.flatnonzero(rows_of(reading.classes, "--classes"))
        weight = None if table.weight is None else table.weight[rows]
        table = replace(table, X=table.X[rows], y=table.y[rows], weight=weight, source=rows)
    if reading.positive is not None:
        name = "+".join(split_list(reading.positive))
        rest = REST if name != REST else "not rest"
        y = np.where(rows_of(reading.positive, "--positive"), name, rest).astype(object)
        table = replace(table, y=y)
    return table
