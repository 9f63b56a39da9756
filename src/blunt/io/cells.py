"""Turns columns of text into numbers, and never lets a column of numbers pass as text."""

import polars as pl

from blunt.data.frames import NUMBER_LIKE
from blunt.io.table import Reading, Sheet, split_list

# In a column of text, words such as "none" are values in their own right.
_MISSING_TEXT = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"]
_MISSING_NUMBER = [*_MISSING_TEXT, "none", "nil", "missing", "n.a.", "-nan", ".", "-", "--"]
_COMMA_NUMBER = r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_POINT_NUMBER = r"^[-+]?\d*\.\d+"


def converted(sheet: Sheet, names: list[str], reading: Reading) -> tuple[pl.DataFrame, list[str]]:
    """These columns with their types, and notes on what was assumed."""
    if reading.decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ','; got {reading.decimal!r}")
    words = {sheet.find(name, "--text") for name in split_list(reading.text)}
    if sheet.lines is None:
        return sheet.cells.select(_as_typed(sheet.cells[name], name in words) for name in names), []
    own = [token.lower() for token in split_list(reading.missing)]
    stripped = {name: sheet.cells[name].str.strip_chars() for name in names}
    numeric = [column for name, column in stripped.items() if name not in words]
    commas = reading.decimal == "," or (reading.decimal is None and _has_decimal_commas(numeric))
    columns = []
    for name, cells in stripped.items():
        numbers = None if name in words else _numbers(cells, own, commas, sheet)
        columns.append(_without(cells, _MISSING_TEXT + own) if numbers is None else numbers)
    return pl.DataFrame(columns), ["decimal commas"] * commas


def _as_typed(column: pl.Series, is_text: bool) -> pl.Series:
    return column.cast(pl.String).cast(pl.Categorical) if is_text else column


def _without(cells: pl.Series, tokens: list[str]) -> pl.Series:
    return cells.set(cells.str.to_lowercase().is_in(tokens), None)


def _has_decimal_commas(columns: list[pl.Series]) -> bool:
    """Whether some comma cannot be separating thousands, and no number has a point."""
    for column in columns:
        with_comma = column.filter(column.str.contains(",", literal=True))
        sure = with_comma.str.contains(_COMMA_NUMBER) & ~with_comma.str.contains(_THOUSANDS)
        if sure.any():
            return not any(other.str.contains(_POINT_NUMBER).any() for other in columns)
    return False


def _numbers(cells: pl.Series, missing: list[str], commas: bool, sheet: Sheet) -> pl.Series | None:
    """The column as numbers, or None if it is text."""
    present = _without(cells, _MISSING_NUMBER + missing)
    # With a decimal comma, a point separates thousands or is a mistake: either way, refuse it.
    spelt = present.str.replace_many([".", ","], ["?", "."]) if commas else present
    numbers = spelt.cast(pl.Float64, strict=False)
    bad = present.is_not_null() & ~numbers.is_finite().fill_null(False)
    if not bad.any():
        whole = spelt.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == numbers.null_count() else numbers
    looks_like = present.drop_nulls().str.contains(NUMBER_LIKE)
    placeholders = present.filter(bad).n_unique() <= 2 < numbers.drop_nulls().n_unique()
    if 2 * looks_like.sum() < len(looks_like) and not placeholders:
        return None
    row = bad.arg_true()[0]
    advice = "mend it, or pass --missing with that word, --text or --ignore with the column"
    if present[row : row + 1].str.contains(_COMMA_NUMBER).all():
        advice = "if that is a decimal comma pass --decimal , and otherwise remove the commas"
    raise ValueError(
        f"{sheet.place(row)}, column {cells.name!r}: {present[row][:40]!r} is not a finite number, "
        f"in a column of numbers; {advice}"
    )
