"""Reads a file, gives each column its role and picks the classes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from blunt._messages import warn
from blunt._names import find_classes, listing
from blunt._types import Flags
from blunt.io.cells import converted
from blunt.io.first_reading import first_columns, first_labels
from blunt.io.formats import READERS, format_of, idle_flags
from blunt.io.labels import labels_of, refuse_stray_rows
from blunt.io.npz import Arrays, read_npy, read_npz
from blunt.io.source import Source, source_of
from blunt.io.table import Reading, Sheet, Table, split_list

REST = "rest"  # the class of the rows that `--positive` does not name


class _Roles(NamedTuple):
    """The names of a sheet's columns, by what each is used for."""

    label: str
    weight: str | None
    features: list[str]
    ignored: list[str]

    @property
    def features_and_weight(self) -> list[str]:
        return self.features if self.weight is None else [*self.features, self.weight]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the file's name before the message of any `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{'standard input' if str(path) == '-' else path}: {error}") from None


def opened(path: Path) -> Source:
    """The unpacked content of a file, a pipe or standard input ("-")."""
    with _naming(path):
        return source_of(path)


def read_table(path: Path, reading: Reading, source: Source | None = None) -> Table:
    """Read a file of labelled rows. Pass its `source` if it is already open, as a pipe may be."""
    source = source or opened(path)
    with _naming(path):
        kind = format_of(source, reading)
        if idle := idle_flags(kind, reading):
            warn(f"{path} is read as {kind}, to which {' and '.join(idle)} cannot apply.")
        if kind in READERS:
            sheet = READERS[kind](source, reading)
            table = _from_sheet(sheet, _with_label(reading, kind))
        elif kind == "npz":
            table = _from_arrays(read_npz(source, reading))
        else:
            table = _from_arrays(read_npy(source, reading))
        return _with_classes(table, reading)


def first_readings(source: Source, reading: Reading) -> Iterator[Table]:
    """Each table that the file may have been read as when a proof of version 1 or 2 was made."""
    headers = [None, True, False] if reading.header is None else [reading.header]
    for header in headers:
        with suppress(ValueError):
            kind = format_of(source, reading)
            if kind not in READERS:
                return
            sheet = READERS[kind](source, replace(reading, header=header))
            sheet = replace(sheet, index=[])
            roles = _roles(sheet, _with_label(reading, kind))
            X = first_columns(sheet, roles.features_and_weight, reading)
            y = first_labels(sheet, roles.label).to_numpy()
            table = Table(
                X=X[:, : len(roles.features)],
                y=y,
                weight=None,
                source=np.arange(len(y)),
                notes=[f"labels in column {roles.label!r}"],
                sheet=sheet,
                label=roles.label,
                ignored=roles.ignored,
            )
            yield _with_classes(table, reading)


def _with_label(reading: Reading, kind: str) -> Reading:
    """A LIBSVM file needs no `--label`, since its reader names that column "label"."""
    return replace(reading, label="label") if kind == "libsvm" and not reading.label else reading


def _roles(sheet: Sheet, reading: Reading) -> _Roles:
    """Decide which columns are the label, the weight and the features, and which are ignored."""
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
    # pandas' index and the file's own weights are features only if a flag gives them a type.
    wanted = sheet.find_all(reading.text, "--text") | sheet.find_all(reading.numbers, "--numbers")
    skipped |= set(sheet.index) - wanted
    if sheet.weight is not None and sheet.weight not in wanted:
        skipped.add(sheet.weight)
    others = [name for name in names if name not in (label, weight)]
    features = [name for name in others if name not in skipped]
    if not features:
        raise ValueError("no column is left besides the labels; check --separator and --ignore")
    ignored = [name for name in others if name in skipped]
    return _Roles(label=label, weight=weight, features=features, ignored=ignored)


def _from_arrays(arrays: Arrays) -> Table:
    return Table(
        X=arrays.X,
        y=arrays.y,
        weight=arrays.weight,
        source=np.arange(len(arrays.y)),
        notes=[arrays.note],
        sheet=Sheet(cells=pl.DataFrame({"y": arrays.y}), names=["y"]),
        label="y",
    )


def _from_sheet(sheet: Sheet, reading: Reading) -> Table:
    """Give the sheet's columns their roles and types, and set aside the rows with no label."""
    roles = _roles(sheet, reading)
    label = roles.label
    labels, label_notes = labels_of(sheet, label, reading)
    if not labels.count():
        raise ValueError(f"no row has a label in column {label!r}; name another with --label")
    columns, notes = converted(sheet, roles.features_and_weight, reading)
    typed = pl.DataFrame([column.values for column in columns.values()])
    if sheet.is_text and label not in sheet.find_all(reading.text, "--text"):
        refuse_stray_rows(sheet, labels, typed.get_columns())
    notes += _notes_on_roles(sheet, roles)

    has_label = labels.is_not_null()
    source = np.flatnonzero(has_label)
    missing = np.flatnonzero(~has_label)
    unlabelled = None
    if len(missing):
        rows = "1 row" if len(missing) == 1 else f"{len(missing):,} rows"
        notes.append(f"left out {rows} with no label, from {sheet.place(int(missing[0]))}")
        unlabelled = (missing, typed[missing])
        typed = typed[source]
        labels = labels[source]
    return Table(
        X=typed[:, : len(roles.features)],
        y=labels.to_numpy(),
        weight=None if roles.weight is None else typed[roles.weight].to_numpy(),
        source=source,
        notes=[f"labels in column {label!r}", *label_notes, *sheet.notes, *notes],
        sheet=sheet,
        label=label,
        weight_column=roles.weight,
        ignored=roles.ignored,
        styles={name: column.style for name, column in columns.items()},
        unlabelled=unlabelled,
    )


def _notes_on_roles(sheet: Sheet, roles: _Roles) -> list[str]:
    """Notes on an index that is ignored, and on weights that came with the file."""
    notes = []
    index = [name for name in sheet.index if name in roles.ignored and name in (sheet.names or ())]
    if index:
        notes.append(
            f"pandas' index {listing(index)} as no feature, unless given to --numbers or --text"
        )
    if roles.weight is not None and roles.weight == sheet.weight:
        notes.append("weighted by the file's own weights")
    return notes


def _with_classes(table: Table, reading: Reading) -> Table:
    """Keep the rows of `--classes`, and then set those of `--positive` against the rest."""
    if reading.classes is not None:
        rows = np.flatnonzero(_is_of_classes(table, reading.classes, "--classes"))
        table = replace(
            table,
            X=table.X[rows],
            y=table.y[rows],
            weight=None if table.weight is None else table.weight[rows],
            source=table.source[rows],
            unlabelled=None,
        )
    if reading.positive is not None:
        positive = "+".join(split_list(reading.positive))
        rest = REST if positive != REST else "not rest"
        is_positive = _is_of_classes(table, reading.positive, "--positive")
        table = replace(table, y=np.where(is_positive, positive, rest).astype(object))
    return table


def _is_of_classes(table: Table, names: str, flag: str) -> Flags:
    """Which rows belong to the classes in `names`, a list with commas that was given to `flag`."""
    classes, codes = np.unique(table.y, return_inverse=True)
    wanted = [k for name in split_list(names) for k in find_classes(name, flag, classes.tolist())]
    return np.isin(codes, wanted)
