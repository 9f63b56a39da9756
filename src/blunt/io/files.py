"""Reads a file, gives each column its role and picks the classes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from blunt._messages import warn
from blunt._names import find_classes, listing
from blunt.io.cells import converted
from blunt.io.first_reading import first_columns, first_labels
from blunt.io.formats import READERS, format_of, idle_flags
from blunt.io.labels import labels_of, refuse_stray_rows
from blunt.io.npz import read_array, read_arrays
from blunt.io.source import Source, source_of
from blunt.io.table import Reading, Sheet, Table, split_list

REST = "rest"


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the file's name before the message of any `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{'standard input' if str(path) == '-' else path}: {error}") from None


def opened(path: Path) -> Source:
    with _naming(path):
        return source_of(path)


def read_table(path: Path, reading: Reading, source: Source | None = None) -> Table:
    source = source or opened(path)
    with _naming(path):
        kind = format_of(source, reading)
        if idle := idle_flags(kind, reading):
            warn(f"{path} is read as {kind}, to which {' and '.join(idle)} cannot apply.")
        if kind in READERS:
            table = _from_sheet(READERS[kind](source, reading), _with_label(reading, kind))
        else:
            read = read_arrays if kind == "npz" else read_array
            X, y, weight, note = read(source, reading)
            table = Table(
                X=X,
                y=y,
                weight=weight,
                source=np.arange(len(y)),
                notes=[note],
                sheet=Sheet(pl.DataFrame({"y": y}), ["y"]),
                label="y",
            )
        return _with_classes(table, reading)


def first_readings(source: Source, reading: Reading) -> Iterator[Table]:
    """What the file may have been read as when an old proof was made from it."""
    for header in [None, True, False] if reading.header is None else [reading.header]:
        with suppress(ValueError):
            if (kind := format_of(source, reading)) not in READERS:
                return
            sheet = replace(READERS[kind](source, replace(reading, header=header)), index=[])
            label, weight, features, ignored = _roles(sheet, _with_label(reading, kind))
            X = first_columns(sheet, _with_weight(features, weight), reading)
            y = first_labels(sheet, label).to_numpy()
            table = Table(
                X=X[:, : len(features)],
                y=y,
                weight=None,
                source=np.arange(len(y)),
                notes=[f"labels in column {label!r}"],
                sheet=sheet,
                label=label,
                ignored=ignored,
            )
            yield _with_classes(table, reading)


def _with_label(reading: Reading, kind: str) -> Reading:
    return replace(reading, label="label") if kind == "libsvm" and not reading.label else reading


def _with_weight(features: list[str], weight: str | None) -> list[str]:
    return features if weight is None else [*features, weight]


def _roles(sheet: Sheet, reading: Reading) -> tuple[str, str | None, list[str], list[str]]:
    """The label, the weight, the features and the ignored columns."""
    if reading.label is None:
        raise ValueError(f"name the column of labels with --label; {sheet.choices()}")
    label = sheet.find(reading.label, "--label")
    names = sheet.cells.columns
    weight = sheet.weight
    skipped = sheet.find_all(reading.ignore, "--ignore")
    if reading.sample_weight is not None:
        weight = sheet.find(reading.sample_weight, "--sample-weight")
    if weight == label:
        raise ValueError("--label and --sample-weight name the same column; name two")
    # A column without a name is a saved index, or what a trailing separator leaves.
    skipped |= {names[k] for k, name in enumerate(sheet.names or []) if not name.strip()}
    wanted = sheet.find_all(reading.text, "--text") | sheet.find_all(reading.numbers, "--numbers")
    skipped |= {*sheet.index, sheet.weight or label} - wanted
    others = [name for name in names if name not in (label, weight)]
    if not (features := [name for name in others if name not in skipped]):
        raise ValueError("no column is left besides the labels; check --separator and --ignore")
    return label, weight, features, [name for name in others if name in skipped]


def _from_sheet(sheet: Sheet, reading: Reading) -> Table:
    label, weight, features, ignored = _roles(sheet, reading)
    labels, label_notes = labels_of(sheet, label, reading)
    if not labels.count():
        raise ValueError(f"no row has a label in column {label!r}; name another with --label")
    columns, notes = converted(sheet, _with_weight(features, weight), reading)
    typed = pl.DataFrame([column.values for column in columns.values()])
    unlabelled = None
    if sheet.is_text and label not in sheet.find_all(reading.text, "--text"):
        refuse_stray_rows(sheet, labels, typed.get_columns())
    if index := [name for name in sheet.index if name in ignored and name in (sheet.names or ())]:
        notes.append(
            f"pandas' index {listing(index)} as no feature, unless given to --numbers or --text"
        )
    if weight is not None and weight == sheet.weight:
        notes.append("weighted by the file's own weights")
    has_label = labels.is_not_null()
    source = np.flatnonzero(has_label)
    missing = np.flatnonzero(~has_label)
    if len(missing):
        rows = "1 row" if len(missing) == 1 else f"{len(missing):,} rows"
        notes.append(f"left out {rows} with no label, from {sheet.place(int(missing[0]))}")
        unlabelled = (missing, typed[missing])
        typed = typed[source]
        labels = labels[source]
    return Table(
        X=typed[:, : len(features)],
        y=labels.to_numpy(),
        weight=None if weight is None else typed[weight].to_numpy(),
        source=source,
        notes=[f"labels in column {label!r}", *label_notes, *sheet.notes, *notes],
        sheet=sheet,
        label=label,
        weight_column=weight,
        ignored=ignored,
        styles={name: column.style for name, column in columns.items()},
        unlabelled=unlabelled,
    )


def _with_classes(table: Table, reading: Reading) -> Table:
    """Keep the rows of `--classes`, and then set those of `--positive` against the rest."""

    def rows_of(names: str, flag: str) -> "np.typing.NDArray[np.bool_]":
        classes, codes = np.unique(table.y, return_inverse=True)
        wanted = [
            k for name in split_list(names) for k in find_classes(name, flag, classes.tolist())
        ]
        return np.isin(codes, wanted)

    if reading.classes is not None:
        rows = np.flatnonzero(rows_of(reading.classes, "--classes"))
        weight = None if table.weight is None else table.weight[rows]
        X = table.X[rows]
        y = table.y[rows]
        source = table.source[rows]
        table = replace(table, X=X, y=y, weight=weight, source=source, unlabelled=None)
    if reading.positive is not None:
        name = "+".join(split_list(reading.positive))
        rest = REST if name != REST else "not rest"
        y = np.where(rows_of(reading.positive, "--positive"), name, rest).astype(object)
        table = replace(table, y=y)
    return table
