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
    files = [source.content]
    parts = []
    notes = []
    if isinstance(folder := source.content, Path) and source.is_folder:
        files = [*_parts_of(folder)]
        notes.append(f"{len(files):,} Parquet parts")
    with parsing("Parquet", *_FAILURES):
        for file in files:
            part = pl.scan_parquet(file, glob=False, hive_partitioning=False)
            if isinstance(file, Path) and isinstance(folder, Path):
                part = part.with_columns(**_partitions(file, folder, part.collect_schema().names()))
            parts.append(part)
        names = [part.collect_schema().names() for part in parts]
        for file, own in zip(files, names, strict=True):
            if different := sorted({*own} ^ {*names[0]}):
                raise ValueError(
                    f"only one of {files[0]!s} and {file!s} has column {different[0]!r}; keep one "
                    "table's parts in the folder"
                )
        cells = _collected(pl.concat([p.select(names[0]) for p in parts], how="vertical_relaxed"))
        with Source("", files[0]).open() as first:
            saved_by_pandas = json.loads(pl.read_parquet_metadata(first).get("pandas", "{}"))
    index = [name for name in saved_by_pandas.get("index_columns", []) if isinstance(name, str)]
    return Sheet(cells, _names(cells), notes=notes, index=index)


def _parts_of(folder: Path) -> list[Path]:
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
    """Folders named `column=value` hold a column that the parts leave out."""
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
    require_size(lazy.select(pl.len()).collect().item(), lazy.collect_schema().len())
    return lazy.collect()


def _names(cells: pl.DataFrame) -> list[str]:
    # pandas stores an index that has no name as such a column.
    return ["" if name.startswith("__index_level_") else name for name in cells.columns]
