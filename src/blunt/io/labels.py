"""Reads the column of labels, and refuses rows that are not data, such as a row of totals."""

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
    extra_missing = [word.lower() for word in split_list(reading.missing)]
    if labels.dtype.is_numeric():
        if labels.dtype.is_float():
            labels = labels.fill_nan(None)
        return without_numbers(labels, extra_missing), []
    if labels.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return labels, []
    if name in sheet.find_all(reading.text, "--text"):
        return without(labels.cast(pl.String), ["", *extra_missing]), []
    labels = without(labels.cast(pl.String), sheet.missing_words(reading))
    # Words such as "none" are missing only if the other labels are several numbers.
    others = without(labels.unique(), MISSING_NUMBER).drop_nulls()
    if len(others) > 1 and not others.cast(pl.Float64, strict=False).has_nulls():
        labels = without(labels, MISSING_NUMBER)
    return _one_spelling_each(labels)


def _one_spelling_each(labels: pl.Series) -> tuple[pl.Series, list[str]]:
    """Merge spellings of one class, such as 1 and 1.0 or TRUE and true, into the shortest.

    Returns the labels, and a note if any were merged.
    """
    spellings = labels.drop_nulls().unique().sort()
    keys = _class_keys(spellings)
    if len(set(keys)) == len(keys) or spellings.str.contains(LEADING_ZERO).any():
        return labels, []
    longest_first = sorted(zip(spellings, keys, strict=True), key=lambda each: -len(each[0]))
    shortest = {key: spelling for spelling, key in longest_first}  # the last of each key wins
    merged = {
        spelling: shortest[key] for spelling, key in longest_first if spelling != shortest[key]
    }
    old, new = next(iter(merged.items()))
    return labels.replace(merged), [f"labels such as {old!r} and {new!r} as one class"]


def _class_keys(spellings: pl.Series) -> list[Any]:
    """A key for each spelling. Spellings of the same number or truth value get equal keys."""
    lower_case = spellings.str.to_lowercase()
    if lower_case.is_in(["true", "false"]).all():
        return lower_case.to_list()
    # "1,200" is left alone, since it could be either of two numbers.
    values = spellings.str.replace(r"^(-?\d+),(\d\d?)$", "$1.$2").cast(pl.Float64, strict=False)
    is_exact = values.abs() < 2**53
    return values.to_list() if is_exact.all(ignore_nulls=False) else spellings.to_list()


def typed_labels(y: NDArray[Any]) -> NDArray[Any]:
    """Labels as a learner takes them: integers, if the file spells them all that way."""
    if y.dtype.kind != "O":
        return y
    is_whole = all(re.fullmatch(_INTEGER, str(label)) for label in set(y.tolist()))
    return y.astype(int if is_whole else str)


def refuse_stray_rows(sheet: Sheet, labels: pl.Series, columns: list[pl.Series]) -> None:
    """Refuse a row of units, a repeated header or a row of totals, which would become a class.

    `columns` holds the features and any weights, with their types.
    """
    if 2 * labels.n_unique() > len(labels):  # with so many classes, a lone label is no evidence
        return
    numbers = [column for column in columns if column.dtype.is_numeric() and column.count()]
    texts = [c for c in sheet.cells if c.dtype == pl.String and c.name != labels.name]
    has_lone_label = labels.is_unique() & labels.is_not_null()

    if numbers and has_lone_label[0] and all(column[0] is None for column in numbers):
        raise ValueError(
            f"{sheet.place(0)} has no number and a label of its own, like a row of units; remove it"
        )
    _refuse_repeated_header(sheet, labels, texts)
    is_total = _is_labelled_total(labels, has_lone_label, texts) | _is_subtotal(labels, texts)
    # Totals stand first or near the end, so only those rows with a lone label are examined.
    lone_rows = has_lone_label.arg_true()
    for row in {*lone_rows[:1], *lone_rows[-20:]}:
        mentions_total = any(column[row : row + 1].str.contains(_TOTAL).any() for column in texts)
        is_at_an_end = row in (0, len(labels) - 1)
        if mentions_total or (is_at_an_end and any(_sums_the_rest(c, row) for c in numbers)):
            is_total[row] = True
    if is_total.any():
        row = is_total.arg_true()[0]
        raise ValueError(
            f"{sheet.place(row)}, with the label {labels[row]!r}, looks like a row of totals; "
            f"remove it, or pass --text {labels.name!r} if it is data"
        )


def _refuse_repeated_header(sheet: Sheet, labels: pl.Series, texts: list[pl.Series]) -> None:
    has_name_as_label = (labels.cast(pl.String) == labels.name).fill_null(False)
    if texts and has_name_as_label.any():
        row = has_name_as_label.arg_true()[0]
        if all(column[row] == column.name for column in texts):
            raise ValueError(f"{sheet.place(row)} repeats the header; remove it")


def _is_labelled_total(
    labels: pl.Series, has_lone_label: pl.Series, texts: list[pl.Series]
) -> pl.Series:
    """Which rows have a label such as "Total" that is not a real class.

    A real class may have such a name. But then it has several rows, and they are filled in like
    the others.
    """
    says_total = labels.cast(pl.String).str.contains(_TOTAL).fill_null(False)
    if not says_total.any():
        return says_total
    mostly_filled = [column for column in texts if 2 * column.count() > len(column)]
    if not mostly_filled:
        return says_total & has_lone_label
    is_blank = pl.DataFrame([column.is_null() for column in mostly_filled]).min_horizontal()
    return says_total & (has_lone_label | is_blank)


def _is_subtotal(labels: pl.Series, texts: list[pl.Series]) -> pl.Series:
    """Which labelled rows have a cell that says only "Total", in a column where that is rare.

    A subtotal may carry the label of the rows above it, so its label does not give it away.
    """
    is_subtotal = pl.repeat(False, len(labels), eager=True)
    for column in texts:
        says_total = column.str.contains(_ONLY_TOTAL).fill_null(False)
        count = says_total.sum()
        if count <= labels.n_unique() + 1 and 3 * count <= len(column):
            is_subtotal |= says_total & labels.is_not_null()
    return is_subtotal


def _sums_the_rest(column: pl.Series, row: int) -> bool:
    """Whether the row's cell is about the sum of the others, of which 3 or more are not 0."""
    cells = np.nan_to_num(column.cast(pl.Float64).to_numpy())
    rest = np.delete(cells, row)
    is_sum = np.isclose(cells[row], rest.sum(), rtol=1e-4, atol=0)
    return bool(np.count_nonzero(rest) > 2 and is_sum)
