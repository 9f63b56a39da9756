"""Reads NumPy archives. Nothing is unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from blunt._limits import MOST_UNPACKED_BYTES, require_unpacked
from blunt._names import listing
from blunt._types import Floats
from blunt.tables.arrays import labelled

_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


@contextmanager
def opened(path: Path) -> Iterator["NpzFile[Any]"]:
    try:
        with path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            require_unpacked(unpacked, MOST_UNPACKED_BYTES)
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


def read_arrays(
    path: Path, label: str | None, features: str | None, weights: str | None
) -> tuple[NDArray[Any], NDArray[Any], Floats | None, str]:
    """X, y, the weights, and which arrays those are."""
    with opened(path) as archive:
        label = _find(archive, "--label", label, ["y", "y_train"])
        ending = label[1:] if label[0] in "yY" else ""
        features = _find(archive, "--features", features, [f"X{ending}"])
        note = f"arrays {features!r} and {label!r}"
        X, y, weight = member(archive, features), member(archive, label), None
        if weights is not None or "weight" in archive.files:
            weights = _find(archive, "--sample-weight", weights, ["weight"])
            weight, note = member(archive, weights), f"{note}, weighted by {weights!r}"
    # Checked before any class is picked out, so that a message names the file's own row.
    checked = labelled(X, y, weight)
    y = y.ravel().astype(str) if y.dtype.kind == "S" else y.ravel()
    return X, y, None if weight is None else checked.weight, note


def _find(archive: "NpzFile[Any]", flag: str, given: str | None, usual: list[str]) -> str:
    wanted = usual if given is None else [given]
    for name in wanted:
        for spelling in (name, name.lower(), name.capitalize()):
            if spelling in archive.files:
                return spelling
    raise ValueError(
        f"there is no array {wanted[0]!r}; name one of {listing(archive.files)} with {flag}"
    )
