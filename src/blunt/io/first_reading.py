"""The rules that gave columns their types when proofs of versions 1 and 2 were made.

An old proof is checked against the rows as they were read then, so these rules must never change.
That is why this module keeps its own copies of patterns that other modules have too.
"""

import polars as pl

from blunt.io.table import Reading, Sheet, split_list

# In a column of text, words such as "none" are values in their own right.
_MISSING_TEXT = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"]
_MISSING_NUMBER = [*_MISSING_TEXT, "none", "nil", "missing", "n.a.", "-nan", ".", "-", "--"]
_NUMBER_LIKE = r"^[\s$€£¥(+\-−<>~]*[.,]?\d[\d\s.,'\u2019]*([eE][-+]?\d+)?\s*[A-Za-z%°$€£¥)\-]{0,3}$"
_COMMA_NUMBER = r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_POINT_NUMBER = r"^[-+]?\d*\.\d+"


def first_labels(sheet: Sheet, name: str) -> pl.Series:
    """The column of labels. In a text file, an empty cell or "?" becomes null."""
    labels = sheet.written([name])[name]
    return labels.str.strip_chars().replace(["", "?"], None) if sheet.is_text else labels


def first_columns(sheet: Sheet, names: list[str], reading: Reading) -> pl.DataFrame:
    """These columns, each as numbers or as text."""
    words = sheet.find_all(reading.text, "--text")
    cells = sheet.written(names)
    if not sheet.is_text:
        return pl.DataFrame(
            [c.cast(pl.String).cast(pl.Categorical) if c.name in words else c for c in cells]
        )
    extra_missing = [token.lower() for token in split_list(reading.missing)]
    stripped = [column.str.strip_chars().fill_null("") for column in cells]
    numeric = [column for column in stripped if column.name not in words]
    commas = reading.decimal == "," or (reading.decimal is None and _has_decimal_commas(numeric))
    columns = []
    for column in stripped:
        numbers = None if column.name in words else _numbers(column, extra_missing, commas)
        if numbers is None:
            columns.append(_without(column, _MISSING_TEXT + extra_missing))
        else:
            columns.append(numbers)
    return pl.DataFrame(columns)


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


def _numbers(cells: pl.Series, missing: list[str], commas: bool) -> pl.Series | None:
    """The column as numbers, or None if it is text."""
    present = _without(cells, _MISSING_NUMBER + missing)
    # With a decimal comma, a point separates thousands or is a mistake: either way, refuse it.
    spelt = present.str.replace_many([".", ","], ["?", "."]) if commas else present
    numbers = spelt.cast(pl.Float64, strict=False)
    bad = present.is_not_null() & ~numbers.is_finite().fill_null(False)
    if not bad.any():
        whole = spelt.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == numbers.null_count() else numbers
    looks_like = present.drop_nulls().str.contains(_NUMBER_LIKE)
    # One or two words among many different numbers stand for missing ones.
    has_placeholders = present.filter(bad).n_unique() <= 2 and numbers.drop_nulls().n_unique() > 2
    if 2 * looks_like.sum() < len(looks_like) and not has_placeholders:
        return None
    raise ValueError(f"column {cells.name!r} is neither numbers nor text")
