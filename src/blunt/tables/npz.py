"""Reads and writes NumPy archives. Nothing is unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from blunt._names import listing
from blunt.tables.arrays import labelled
from blunt.tables.table import Reading, Table

_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


@contextmanager
def opened(path: Path) -> Iterator["NpzFile[Any]"]:
    try:
        with path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            yield archive
    except _DAMAGED as error:
        raise ValueError(f"it is not a whole .npz file ({error}); copy or save it again") from None


def member(archive: "NpzFile[Any]", name: str) -> NDArray[Any]:
    try:
        return np.asarray(archive[name])
    except (ValueError, MemoryError) as error:
        raise ValueError(
            f"array {name!r} cannot be read ({error}); save it as numbers or plain strings"
        ) from None


def read_npz(path: Path, reading: Reading) -> Table:
    with opened(path) as archive:
        label = _find(archive, "--label", reading.label, ["y", "y_train"])
        ending = label[1:] if label[0] in "yY" else ""
        features = _find(archive, "--features", reading.features, [f"X{ending}"])
        origin = f"arrays {features!r} and {label!r}"
        X, y, weight = member(archive, features), member(archive, label), None
        if reading.sample_weight is not None or "weight" in archive.files:
            name = _find(archive, "--sample-weight", reading.sample_weight, ["weight"])
            weight, origin = member(archive, name), f"{origin}, weighted by {name!r}"
    # Checked before any class is picked out, so that a message names the file's own row.
    checked = labelled(X, y, weight)
    y = y.ravel().astype(str) if y.dtype.kind == "S" else y.ravel()
    return Table(X, y, None if weight is None else checked.weight, np.arange(len(y)), origin)


def _find(archive: "NpzFile[Any]", flag: str, given: str | None, usual: list[str]) -> str:
    wanted = usual if given is None else [given]
    for name in wanted:
        for spelling in (name, name.lower(), name.capitalize()):
            if spelling in archive.files:
                return spelling
    raise ValueError(
        f"there is no array {wanted[0]!r}; name one of {listing(archive.files)} with {flag}"
    )


def write_npz(file: BinaryIO, table: Table) -> None:
    y = table.y.astype(str) if table.y.dtype.kind == "O" else table.y
    arrays: dict[str, Any] = {"X": table.X, "y": y, "source": table.source}
    if table.weight is not None:
        arrays["weight"] = table.weight
    np.savez(file, **arrays)
