"""Hands each format to the library that reads it."""

import bz2
import csv
import gzip
import io
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from blunt._limits import MAX_TEXT_BYTES, MAX_UNPACKED_BYTES, require_size, require_unpacked
from blunt._names import listing
from blunt.io.csv_reader import read_delimited
from blunt.io.table import Reading, Sheet

_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENDINGS = {".pq": "parquet", ".xlsm": "xlsx", ".svm": "libsvm", ".svmlight": "libsvm"}
# Bytes unpacked between checks of the size limit.
_CHUNK = 2**24


def format_of(path: Path, reading: Reading) -> str:
    if reading.format is not None:
        if reading.format not in FORMATS:
            raise ValueError(f"--format must be one of {listing(FORMATS)}; got {reading.format!r}")
        return reading.format
    ending = (path.with_suffix("") if path.suffix.lower() in _UNPACKERS else path).suffix.lower()
    return _ENDINGS.get(ending, ending[1:] if ending[1:] in FORMATS else "csv")


@contextmanager
def _parsing(kind: str, *failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failures as error:
        reason = " ".join(str(error).split())[:120]
        raise ValueError(f"it is not a whole {kind} file ({reason}); save it again") from None


def _bytes(path: Path) -> bytes:
    require_unpacked(path.stat().st_size, MAX_TEXT_BYTES)
    if (unpack := _UNPACKERS.get(path.suffix.lower())) is None:
        return path.read_bytes()
    with _parsing(path.suffix, OSError, EOFError, zlib.error, lzma.LZMAError), unpack(path) as file:
        while file.read(_CHUNK):  # measured before any of it is kept
            require_unpacked(file.tell(), MAX_TEXT_BYTES)
        file.seek(0)
        return bytes(file.read())


def _text(path: Path, reading: Reading) -> str:
    data = _bytes(path)
    if reading.encoding is None:
        from bs4.dammit import UnicodeDammit

        return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    try:
        return data.decode(reading.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise ValueError(f"it is not {reading.encoding} text; check --encoding") from None


def _delimited(path: Path, reading: Reading) -> Sheet:
    return read_delimited(_text(path, reading), reading)


def _parquet(path: Path, reading: Reading) -> Sheet:
    path.stat()
    with _parsing("Parquet", pl.exceptions.PolarsError):
        lazy = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        require_size(lazy.select(pl.len()).collect().item(), lazy.collect_schema().len())
        cells = lazy.collect()
    # pandas stores an index that has no name as such a column.
    names = ["" if name.startswith("__index_level_") else name for name in cells.columns]
    return Sheet(cells, names)


def _xlsx(path: Path, reading: Reading) -> Sheet:
    import openpyxl

    text = io.StringIO()
    failures = (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError)
    with _parsing("xlsx", *failures), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which play no part
        packed = zipfile.ZipFile(file).infolist()
        require_unpacked(sum(part.file_size for part in packed), MAX_UNPACKED_BYTES)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        title = reading.sheet or next(iter(sheets))
        if title not in sheets:
            raise ValueError(f"there is no sheet {title!r}; the sheets are {listing(list(sheets))}")
        sheets[title].reset_dimensions()  # many programs record them wrongly
        rows = list(sheets[title].iter_rows(values_only=True))
    width = max(map(len, rows), default=0)
    require_size(len(rows), width)
    csv.writer(text).writerows([*row, *[None] * (width - len(row))] for row in rows)
    sheet = read_delimited(text.getvalue(), replace(reading, separator=","))
    return replace(sheet, notes=[f"sheet {title!r} of {len(sheets)}", *sheet.notes])


def _arff(path: Path, reading: Reading) -> Sheet:
    from scipy.io import arff

    text = io.StringIO(_text(path, reading), newline=None)
    failures = (arff.ArffError, NotImplementedError, StopIteration, ValueError, IndexError)
    with _parsing("dense ARFF", *failures):
        rows, header = arff.loadarff(text)
    columns = []
    for name in header.names():
        if rows[name].dtype.kind == "S":
            words = pl.Series(name, rows[name].astype(str)).replace("?", None)
            columns.append(words.cast(pl.Categorical))
        else:
            columns.append(pl.Series(name, rows[name].tolist(), nan_to_null=True))
    return Sheet(pl.DataFrame(columns), header.names())


def _libsvm(path: Path, reading: Reading) -> Sheet:
    from sklearn.datasets import load_svmlight_file

    data = io.BytesIO(_text(path, reading).encode())
    with _parsing("LIBSVM", ValueError, OverflowError):
        X, y = load_svmlight_file(data, zero_based=True)
    require_size(*X.shape)
    # Columns are named by the file's own indices, which usually start at 1.
    first = int(X.indices.min(initial=1))
    names = [str(index) for index in range(first, X.shape[1])]
    cells = pl.DataFrame(X[:, first:].toarray(), names, orient="row")
    labels = pl.Series("label", y if (y % 1).any() else y.astype(int))
    return Sheet(cells.insert_column(0, labels), ["label", *names])


READERS = {"csv": _delimited, "parquet": _parquet, "xlsx": _xlsx, "arff": _arff, "libsvm": _libsvm}
FORMATS = [*READERS, "npz"]
