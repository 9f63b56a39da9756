"""Reads the column of labels, and stops at a row that is no row of data."""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from blunt.io.cells import without, without_numbers
from blunt.io.numbers import LEADING_ZERO, MISSING_NUMBER
from blunt.io.table import Reading, Sheet, split_list

_TOTAL = (
    r"(?i)\b((sub|grand ?)?totals?|sum|summe|gesamt\w*|ergebnis|totaal|totale|totaux|somme|suma|"
    r"razem|average|mean)\b|合计|总计|合計|итого"
)
_INTEGER = r"0|-?[1-9][0-9]{0,17}"
_ONLY_TOTAL = r"(?i)^\s*((sub|grand)[- ]?)?totals?:?\s*$"


def labels_of(sheet: Sheet, name: str, reading: Reading) -> tuple[pl.Series, list[str]]:
    """The label of each row, which is null where it has none, and notes on what was assumed."""
    sheet.require_flat(name, "give each row one label")
    labels = sheet.written([name])[name]
    own = [word.lower() for word in split_list(reading.missing)]
    if labels.dtype.is_numeric():
        if labels.dtype.is_float():
            labels = labels.fill_nan(None)
        return without_numbers(labels, own), []
    if labels.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return labels, []
    if name in sheet.find_all(reading.text, "--text"):
        return without(labels.cast(pl.String), ["", *own]), []
    labels = without(labels.cast(pl.String), sheet.missing_words(reading))
    others = without(labels.unique(), MISSING_NUMBER).drop_nulls()
    if len(others) > 1 and not others.cast(pl.Float64, strict=False).has_nulls():
        labels = without(labels, MISSING_NUMBER)
    return _one_spelling_each(labels)


def _one_spelling_each(labels: pl.Series) -> tuple[pl.Series, list[str]]:
    """Merge spellings of one class, such as 1 and 1.0 or TRUE and true, into the shortest."""
    spellings = labels.drop_nulls().unique().sort()
    # "1,200" is left alone, since it could be either of two numbers.
    values = spellings.str.replace(r"^(-?\d+),(\d\d?)$", "$1.$2").cast(pl.Float64, strict=False)
    is_exact = values.abs() < 2**53
    keys = values.to_list() if is_exact.all(ignore_nulls=False) else spellings.to_list()
    if spellings.str.to_lowercase().is_in(["true", "false"]).all():
        keys = spellings.str.to_lowercase().to_list()
    if len(set(keys)) == len(keys) or spellings.str.contains(LEADING_ZERO).any():
        return labels, []
    by_length = sorted(zip(spellings, keys, strict=True), key=lambda each: -len(each[0]))
    shortest = {key: spelling for spelling, key in by_length}
    merged = {spelling: shortest[key] for spelling, key in by_length if spelling != shortest[key]}
    first = next(iter(merged.items()))
    return labels.replace(merged), [f"labels such as {first[0]!r} and {first[1]!r} as one class"]


def typed_labels(y: NDArray[Any]) -> NDArray[Any]:
    """Labels as a learner takes them: integers, if the file spells them all that way."""
    if y.dtype.kind != "O":
        return y
    is_whole = all(re.fullmatch(_INTEGER, str(label)) for label in set(y.tolist()))
    return y.astype(int if is_whole else str)


def refuse_stray_rows(sheet: Sheet, labels: pl.Series, columns: list[pl.Series]) -> None:
    """Refuse a row of units, a repeated header or a row of totals, which would become a class."""
    if 2 * labels.n_unique() > len(labels):
        return
    numbers = [column for column in columns if column.dtype.is_numeric() and column.count()]
    is_alone = labels.is_unique() & labels.is_not_null()
    label = labels.name
    if numbers and is_alone[0] and all(column[0] is None for column in numbers):
        raise ValueError(
            f"{sheet.place(0)} has no number and a label of its own, like a row of units; remove it"
        )
    words = [c for c in sheet.cells if c.dtype == pl.String and c.name != label]
    is_total = labels.cast(pl.String).str.contains(_TOTAL).fill_null(False)
    if is_total.any():  # a class may be called so, but then its rows are filled like the others
        is_blank = pl.DataFrame([c.is_null() for c in words if 2 * c.count() > len(c)])
        is_total &= is_alone | (is_blank.min_horizontal() if is_blank.width else False)
    for column in words:  # a subtotal may carry the label of the rows above it
        named = column.str.contains(_ONLY_TOTAL).fill_null(False)
        is_rare = named.sum() <= labels.n_unique() + 1 and 3 * named.sum() <= len(named)
        is_total |= named & labels.is_not_null() & is_rare
    is_header = (labels.cast(pl.String) == label).fill_null(False)
    for row in is_header.arg_true()[:1]:
        if words and all(column[row] == column.name for column in words):
            raise ValueError(f"{sheet.place(row)} repeats the header; remove it")
    for row in {*is_alone.arg_true()[:1], *is_alone.arg_true()[-20:]}:
        says_so = any(c[row : row + 1].str.contains(_TOTAL).any() for c in words)
        is_at_an_end = row in (0, len(labels) - 1)
        if says_so or (is_at_an_end and any(_sums_the_rest(c, row) for c in numbers)):
            is_total[row] = True
    if is_total.any():
        row = is_total.arg_true()[0]
        raise ValueError(
            f"{sheet.place(row)}, with the label {labels[row]!r}, looks like a row of totals; "
            f"remove it, or pass --text {label!r} if it is data"
        )


def _sums_the_rest(column: pl.Series, row: int) -> bool:
    cells = np.nan_to_num(column.cast(pl.Float64).to_numpy())
    rest = np.delete(cells, row)
    is_sum = np.isclose(cells[row], rest.sum(), rtol=1e-4, atol=0)
    return bool(np.count_nonzero(rest) > 2 and is_sum)
