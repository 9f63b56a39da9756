"""Finds the rows, labels and weights in NumPy's files. Nothing is unpickled."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from blunt._names import listing
from blunt._types import Floats
from blunt.data.archives import member, opened
from blunt.data.dataset import to_dataset
from blunt.io.csv_reader import read_delimited
from blunt.io.labels import labels_of
from blunt.io.source import Source, parsing, source_of
from blunt.io.table import Reading


class Arrays(NamedTuple):
    X: NDArray[Any]
    y: NDArray[Any]
    weight: Floats | None
    note: str  # tells the user which arrays or files were read


def read_npy(source: Source, reading: Reading) -> Arrays:
    """Read the rows from an .npy file. The labels and any weights are in files of their own."""
    if reading.labels is None or reading.label is not None:
        raise ValueError("an .npy holds no labels; name a file of them with --labels, not --label")
    X = _array(source)
    y = _one_column(Path(reading.labels), len(X))
    weight = None
    if reading.sample_weight is not None:
        weight = _one_column(Path(reading.sample_weight), len(X))
    return _checked(X, y, weight, f"labels in {reading.labels}", reading)


def _array(source: Source) -> NDArray[Any]:
    with parsing(".npy", ValueError, EOFError, SyntaxError, MemoryError), source.open() as file:
        return np.atleast_1d(np.lib.format.read_array(file, allow_pickle=False))


def _one_column(path: Path, rows: int) -> NDArray[Any]:
    """Read labels or weights from an .npy, or from text with a value on each line."""
    try:
        source = source_of(path)
        if source.start(6) == b"\x93NUMPY":
            return _array(source)
        reading = Reading(header=False, skip_rows=0, separator=",")
        sheet = read_delimited(source, reading)
        if len(sheet.cells) == rows + 1:  # the first line is a header
            sheet = read_delimited(source, replace(reading, skip_rows=1))
        if sheet.cells.width > 1:
            raise ValueError("it has several columns; keep one")
        values, _ = labels_of(sheet, "0", reading)
        if values.has_nulls():
            raise ValueError(f"{sheet.place(values.is_null().arg_true()[0])} has no value; fill it")
        return values.to_numpy()
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_npz(source: Source, reading: Reading) -> Arrays:
    """Read the arrays that the flags name, or else X and y (or X_train and y_train) and weight."""
    with opened(source.open()) as archive:
        y_name = _find(archive, "--label", reading.label, ["y", "y_train"])
        ending = y_name[1:] if y_name[0] in "yY" else ""  # y_test goes with X_test
        X_name = _find(archive, "--features", reading.features, [f"X{ending}"])
        note = f"arrays {X_name!r} and {y_name!r}"
        X = member(archive, X_name)
        y = member(archive, y_name)
        weight = None
        if reading.sample_weight is not None or "weight" in archive.files:
            weight_name = _find(archive, "--sample-weight", reading.sample_weight, ["weight"])
            weight = member(archive, weight_name)
            note = f"{note}, weighted by {weight_name!r}"
    return _checked(X, y, weight, note, reading)


def _checked(X: NDArray[Any], y: NDArray[Any], weight: Any, note: str, reading: Reading) -> Arrays:
    """Validate the arrays before classes are picked out, so that errors name the file's own row."""
    min_classes = 1 if reading.for_model else 2
    checked = to_dataset(X, y, weight, min_classes=min_classes, allow_nan=reading.for_model)
    y = y.ravel().astype(str) if y.dtype.kind == "S" else y.ravel()
    return Arrays(X=X, y=y, weight=None if weight is None else checked.weight, note=note)


def _find(archive: "NpzFile[Any]", flag: str, given: str | None, usual: list[str]) -> str:
    """The name of the array that a flag gives, or else the first of the usual names."""
    wanted = usual if given is None else [given]
    for name in wanted:
        for spelling in (name, name.lower(), name.capitalize()):
            if spelling in archive.files:
                return spelling
    raise ValueError(
        f"there is no array {wanted[0]!r}; name one of {listing(archive.files)} with {flag}"
    )
