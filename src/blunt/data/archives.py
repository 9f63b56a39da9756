"""Reads NumPy archives. Nothing is unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from blunt._limits import MAX_UNPACKED_BYTES, require_unpacked

_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)


@contextmanager
def opened(file: BinaryIO) -> Iterator["NpzFile[Any]"]:
    """Open a file as a .npz archive, and refuse one that is damaged or too large.

    The file is closed afterwards.
    """
    with file:
        try:
            with NpzFile(file, allow_pickle=False) as archive:
                unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
                require_unpacked(unpacked, MAX_UNPACKED_BYTES)
                yield archive
        except _DAMAGED as error:
            raise ValueError(
                f"it is not a whole .npz file ({error}); copy or save it again"
            ) from None


def member(archive: "NpzFile[Any]", name: str) -> NDArray[Any]:
    """Read one array from an archive that `opened` gave."""
    try:
        return np.asarray(archive[name])
    except _DAMAGED:
        raise  # `opened` words these
    except Exception as error:  # a damaged header fails in many ways
        raise ValueError(
            f"array {name!r} cannot be read ({error}); save it as numbers or plain strings"
        ) from None
