"""Gets the bytes of a table from a file or a pipe, and unpacks them if they are compressed."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any, BinaryIO

from blunt._limits import MAX_TEXT_BYTES, require_unpacked
from blunt._names import listing
from blunt.io.decoding import Decoded, decoded

_UNPACKERS: dict[str, tuple[bytes, Callable[..., Any]]] = {
    ".gz": (b"\x1f\x8b", gzip.open),
    ".bz2": (b"BZh91AY", bz2.open),
    ".xz": (b"\xfd7zXZ", lzma.open),
}
_CHUNK = 2**24  # bytes unpacked between checks of the size limit


@dataclass(frozen=True)
class Source:
    """The content of a table's file, which can be read any number of times."""

    ending: str  # in lower case and after unpacking, such as ".csv" for "Rows.CSV.gz"
    content: Path | bytes  # bytes if it came from a pipe or was unpacked

    @property
    def is_folder(self) -> bool:
        return isinstance(self.content, Path) and self.content.is_dir()

    def open(self) -> BinaryIO:
        content = self.content
        return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")

    def start(self, size: int) -> bytes:
        """The first `size` bytes, or all of them if `size` is -1."""
        with self.open() as file:
            return file.read(size)

    def require_text_size(self) -> None:
        with self.open() as file:
            require_unpacked(file.seek(0, io.SEEK_END), MAX_TEXT_BYTES)

    def text(self, encoding: str | None) -> Decoded:
        self.require_text_size()
        return decoded(self.start(-1), encoding)


@contextmanager
def parsing(kind: str, *failures: type[BaseException]) -> Iterator[None]:
    """Turn any of these failures into a ValueError that says that the file is damaged."""
    try:
        yield
    except failures as error:
        reason = " ".join(str(error).split())[:120]
        raise ValueError(f"it is not a whole {kind} file ({reason}); save it again") from None


def source_of(path: Path) -> Source:
    """The unpacked content at a path, where "-" means standard input."""
    content: Path | bytes = path.absolute()
    if str(path) == "-":
        content = _all_of(sys.stdin.buffer)
    elif not (path.is_file() or path.is_dir()):  # a pipe can be read only once
        with path.open("rb") as file:
            content = _all_of(file)
    return _unpacked(PurePath(path.name.lower()), content)


def _unpacked(name: PurePath, content: Path | bytes) -> Source:
    """Undo one layer of gzip, bzip2, xz or zip, as the name or the first bytes call for."""
    source = Source(name.suffix, content)
    if source.is_folder:
        return source
    start = source.start(8)
    for ending, (magic, unpack) in _UNPACKERS.items():
        if name.suffix == ending or start.startswith(magic):
            failures = OSError, EOFError, zlib.error, lzma.LZMAError
            with parsing(ending, *failures), source.open() as file, unpack(file) as inner:
                return Source(PurePath(name.name.removesuffix(ending)).suffix, _all_of(inner))
    if name.suffix == ".zip" or (start.startswith(b"PK\3\4") and not name.suffix):
        damaged = zipfile.BadZipFile, zlib.error, RuntimeError, EOFError
        with parsing("zip", *damaged), source.open() as file, zipfile.ZipFile(file) as archive:
            return _only_table(archive, source)
    return source


def _only_table(archive: zipfile.ZipFile, source: Source) -> Source:
    """The one file in a zip, or the zip itself if it is really a workbook or an .npz."""
    # macOS and Windows add files of their own.
    parts = [
        part
        for part in archive.infolist()
        if not (part.is_dir() or PurePath(part.filename).name.startswith((".", "Thumbs.db")))
    ]
    names = [part.filename for part in parts]
    if "xl/workbook.xml" in names:
        return Source(".xlsx", source.content)
    if len(names) > 1 and all(name.endswith(".npy") for name in names):
        return Source(".npz", source.content)
    if len(parts) != 1:
        held = listing(names) or "no file"
        raise ValueError(f"the zip holds {held}, and must hold one table; unpack it and name one")
    require_unpacked(parts[0].file_size, MAX_TEXT_BYTES)
    return Source(PurePath(names[0].lower()).suffix, archive.read(parts[0]))


def _all_of(file: IO[bytes]) -> bytes:
    """Read the file to its end, but raise as soon as it passes the size limit."""
    kept = io.BytesIO()
    while kept.write(file.read(_CHUNK)):
        require_unpacked(kept.tell(), MAX_TEXT_BYTES)
    return kept.getvalue()
