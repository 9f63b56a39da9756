"""Parquet and Feather, whose columns come with their types."""

import json
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from blunt._limits import require_size
from blunt.io.source import Source, parsing
from blunt.io.table import Reading, Sheet

_FAILURES = pl.exceptions.PolarsError, pl.exceptions.PanicException


def read_parquet(source: Source, reading: Reading) -> Sheet:
    """Read a Parquet file, or a folder of parts that all have the same columns."""
    files = [source.content]
    folder = None
    notes = []
    if isinstance(source.content, Path) and source.is_folder:
        folder = source.content
        files = [*_parts_of(folder)]
        notes.append(f"{len(files):,} Parquet parts")
    with parsing("Parquet", *_FAILURES):
        parts = [_scan_part(file, folder) for file in files]
        names = _shared_columns(files, parts)
        stacked = pl.concat([part.select(names) for part in parts], how="vertical_relaxed")
        cells = _collected(stacked)
        with Source("", files[0]).open() as first:
            saved_by_pandas = json.loads(pl.read_parquet_metadata(first).get("pandas", "{}"))
    index = [name for name in saved_by_pandas.get("index_columns", []) if isinstance(name, str)]
    return Sheet(cells, _names(cells), notes=notes, index=index)


def _scan_part(file: Path | bytes, folder: Path | None) -> pl.LazyFrame:
    """Scan one file. If it is a part in a `folder`, add the columns that its path gives."""
    part = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    if isinstance(file, Path) and folder is not None:
        part = part.with_columns(**_partitions(file, folder, part.collect_schema().names()))
    return part


def _shared_columns(files: list[Path | bytes], parts: list[pl.LazyFrame]) -> list[str]:
    """The first part's column names. Raises a ValueError if another part has different ones."""
    names = [part.collect_schema().names() for part in parts]
    for file, own in zip(files, names, strict=True):
        if different := sorted(set(own) ^ set(names[0])):
            raise ValueError(
                f"only one of {files[0]!s} and {file!s} has column {different[0]!r}; keep one "
                "table's parts in the folder"
            )
    return names[0]


def _parts_of(folder: Path) -> list[Path]:
    """The Parquet files at any depth in the folder, in sorted order."""
    # Spark and Arrow keep their own records under names that start with a dot or an underscore.
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
        and path.is_file()
        and (path.suffix.lower() in (".parquet", ".pq") or Source("", path).start(4) == b"PAR1")
    ]
    if not found:
        raise ValueError("it is a folder with no Parquet parts; name a file")
    return found


def _partitions(file: Path, folder: Path, present: list[str]) -> dict[str, pl.Expr]:
    """The constant columns that folders named `column=value` give a part, unless `present`."""
    found = {}
    for part in file.relative_to(folder).parts[:-1]:
        name, is_pair, text = part.partition("=")
        if is_pair and unquote(name) not in present:
            value = None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)
            is_whole = text.removeprefix("-").isdecimal() and str(int(text)) == text
            found[unquote(name)] = pl.lit(int(text), pl.Int64) if is_whole else pl.lit(value)
    return found


def read_feather(source: Source, reading: Reading) -> Sheet:
    with parsing("Feather", OSError, *_FAILURES), source.open() as file:
        cells = _collected(pl.scan_ipc(file))
    return Sheet(cells, _names(cells))


def _collected(lazy: pl.LazyFrame) -> pl.DataFrame:
    """Load the table, after checking that it is within the size limit."""
    require_size(lazy.select(pl.len()).collect().item(), lazy.collect_schema().len())
    return lazy.collect()


def _names(cells: pl.DataFrame) -> list[str]:
    """The column names, with "" for the column in which pandas stores an unnamed index."""
    return ["" if name.startswith("__index_level_") else name for name in cells.columns]
