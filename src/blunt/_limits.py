"""The sizes past which input is refused, before it is allocated."""

MAX_CLASSES = 1_000
MAX_COLUMNS = 1_000_000
MAX_CELLS = 1_000_000_000  # 8 GB as float64
MAX_UNPACKED_BYTES = 8 * 10**9  # the size of an archive's content
MAX_TEXT_BYTES = 2 * 10**9  # lower, since text is held several times over while it is parsed
MAX_EXPRESSION_LENGTH = 10_000  # characters of a formula or a rule
MAX_EXPRESSION_DEPTH = 20  # brackets and CASEs inside each other


def require_size(rows: int, columns: int) -> None:
    """Refuse a table that has too many columns, or too many cells to hold densely."""
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"the rows have {columns:,} columns, past the limit of {MAX_COLUMNS:,}; select "
            "columns or embed the rows first"
        )
    if rows * columns > MAX_CELLS:
        raise ValueError(
            f"{rows:,} rows of {columns:,} columns are past the limit of {MAX_CELLS:,} cells "
            "held densely; sample the rows or select columns"
        )


def require_unpacked(size: int, most: int) -> None:
    """Refuse a compressed file whose content has more than `most` bytes."""
    if size > most:
        raise ValueError(f"it unpacks to more than the limit of {most:,} bytes; sample its rows")
