"""Tells a file's format from its name or its content, and hands it to its reader."""

import io
import re
from collections.abc import Callable

import polars as pl

from blunt._limits import require_size
from blunt._names import listing
from blunt.io.arff import read_arff
from blunt.io.columnar import read_feather, read_parquet
from blunt.io.csv_reader import read_delimited
from blunt.io.records import read_json, read_xlsx
from blunt.io.source import Source, parsing
from blunt.io.table import Reading, Sheet, SparseCells

# File endings that are not a format's own name.
_ENDINGS = {
    **dict.fromkeys(["pq", "parq"], "parquet"),
    **dict.fromkeys(["svm", "svmlight"], "libsvm"),
    **dict.fromkeys(["json", "ndjson"], "jsonl"),
    **dict.fromkeys(["arrow", "ipc"], "feather"),
    "xlsm": "xlsx",
}
# Patterns for the first bytes of a file, which are tried if its name does not give its format.
_STARTS = {
    "parquet": rb"PAR1[\x00-\x1f]",
    "feather": rb"ARROW1\0",
    "npy": rb"\x93NUMPY",
    "arff": rb"(?i)(\s*%.*\n)*\s*@relation\s",
    "jsonl": rb'(\[\s*)?\{\s*"',
    "libsvm": rb"(#.*\n|[-+\d.eE]+\s*\n)*[-+\d.eE]+([ \t]+\w+:[-+\d.eE]+)+[ \t]*([#\r\n]|.{0,40}$)",
}
_MISNAMED_ZIP = "a zip or a workbook under another name"
_NOT_READ = {
    "an old Excel (.xls) or a password-protected workbook": rb"\xd0\xcf\x11\xe0",
    "an OpenDocument sheet": rb"(?s)PK.{28}mimetypeapplication/vnd.oasis",
    _MISNAMED_ZIP: rb"PK\x03\x04",
    "an SQLite database": rb"SQLite format 3\0",
    "an HDF5 file": rb"\x89HDF",
    "a pickle, which could run code": rb"\x80[\x02-\x05]",
    "packed with Zstandard, 7-Zip or RAR": rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!",
    "HTML or XML": rb"(?i)<(\?xml|!doctype|html|table)",
}
_START_BYTES = 2**16
_LAYOUT = ("header", "skip_rows")
_TYPING = ("text", "numbers", "missing", "decimal")
# The fields of `Reading` that apply to each format, apart from those that apply to all.
_FLAGS = {
    "csv": (*_TYPING, *_LAYOUT, "separator", "encoding"),
    "xlsx": (*_TYPING, *_LAYOUT, "sheet"),
    **dict.fromkeys(["parquet", "feather"], _TYPING),
    "arff": (*_TYPING, "encoding"),
    "libsvm": (*_TYPING, "encoding", "first_index"),
    "jsonl": (*_TYPING, "encoding"),
    "npz": ("features",),
    "npy": ("labels",),
}
FORMATS = list(_FLAGS)


def format_of(source: Source, reading: Reading) -> str:
    """The format's name: that of `--format`, or else from the file's ending or first bytes.

    A file that ends in .csv is still checked by its bytes. Raises a ValueError for a kind of file
    that we recognise and do not read.
    """
    if reading.format is not None:
        if reading.format not in FORMATS:
            raise ValueError(f"--format must be one of {listing(FORMATS)}; got {reading.format!r}")
        return reading.format
    if source.is_folder:
        return "parquet"
    start = source.start(_START_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
    ending = source.ending.removeprefix(".")
    named = _ENDINGS.get(ending, ending)
    for what, pattern in _NOT_READ.items():
        is_expected_zip = what == _MISNAMED_ZIP and named in ("xlsx", "npz")
        if re.match(pattern, start) and not is_expected_zip:
            raise ValueError(f"it is {what}; that is not read, so save it as .csv or .xlsx")
    if named in FORMATS and named != "csv":
        return named
    return next((kind for kind, pattern in _STARTS.items() if re.match(pattern, start)), "csv")


def idle_flags(kind: str, reading: Reading) -> list[str]:
    """The flags that were given and mean nothing for this format."""
    others = {name for names in _FLAGS.values() for name in names} - set(_FLAGS[kind])
    return [
        f"--{name.replace('_', '-')}" for name in sorted(others) if vars(reading)[name] is not None
    ]


def _read_libsvm(source: Source, reading: Reading) -> Sheet:
    from scipy.sparse import csr_array
    from sklearn.datasets import load_svmlight_file

    data = io.BytesIO(source.text(reading.encoding).text.encode())
    with parsing("LIBSVM", ValueError, OverflowError):
        X, y = load_svmlight_file(data, zero_based=True)
    require_size(*X.shape)
    # Columns are named by the file's own indices, which usually start at 1.
    first_index = _first_index(int(X.indices.min(initial=1)), reading)
    first = 1 if first_index is None else first_index
    names = [str(index) for index in range(first, X.shape[1])]
    cells = pl.DataFrame(X[:, first:].toarray(), names, orient="row")
    has_fractions = (y % 1).any()
    labels = pl.Series("label", y if has_fractions else y.astype(int))
    written_zeros = csr_array((X.data == 0, X.indices, X.indptr), X.shape, copy=True)
    written_zeros.eliminate_zeros()
    sparse = SparseCells(first_index=first_index, written_zeros=written_zeros)
    return Sheet(cells.insert_column(0, labels), ["label", *names], sparse=sparse)


def _first_index(lowest: int, reading: Reading) -> int | None:
    """Whether a LIBSVM file counts columns from 0 or 1, or None if nothing settles that."""
    if reading.first_index not in (None, 0, 1):
        raise ValueError(f"--first-index must be 0 or 1; got {reading.first_index}")
    if lowest == 0 and reading.first_index == 1:
        raise ValueError("it has the index 0, so it does not count from 1; leave out --first-index")
    return 0 if lowest == 0 else reading.first_index


READERS: dict[str, Callable[[Source, Reading], Sheet]] = {
    "csv": read_delimited,
    "parquet": read_parquet,
    "feather": read_feather,
    "xlsx": read_xlsx,
    "jsonl": read_json,
    "arff": read_arff,
    "libsvm": _read_libsvm,
}
