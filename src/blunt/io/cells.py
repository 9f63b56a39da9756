"""Decides each column's type, or else names the flag that settles it."""

from dataclasses import dataclass, field
from typing import NoReturn

import polars as pl

from blunt._messages import warn
from blunt._names import listing
from blunt.data.frames import NUMBER_LIKE
from blunt.io.numbers import LEADING_ZERO, MISSING_NUMBER, Amounts, as_numbers
from blunt.io.table import MISSING_TEXT, Reading, Sheet, Style, split_list

_ADDRESS = r"^((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(25[0-5]|2[0-4]\d|1?\d?\d)$"
_WRAPPED_NUMBER = r"^\D{0,12}\d[\d.,_]*\D{0,12}$"
_DIGITS = r"-?\d[\d.,_]*"
_INFINITE = r"(?i)^[-+]?(inf|infinity|∞)$"
_BANDS = 12  # so few values, such as "<100" or "2nd", are categories
_FEW_LEVELS = 5  # such as "level 1" to "level 5"
_SAMPLED_FOR_UNITS = 1000
_POINT_ASSUMED = "1.250 as one and a quarter in"


@dataclass(frozen=True)
class Column:
    values: pl.Series
    style: Style = field(default_factory=Style)
    notes: tuple[str, ...] = ()  # each is followed by the columns of which it is true


def converted(
    sheet: Sheet, names: list[str], reading: Reading
) -> tuple[dict[str, Column], list[str]]:
    """These columns with their types, and notes on what was assumed."""
    if reading.decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ','; got {reading.decimal!r}")
    words = sheet.find_all(reading.text, "--text")
    numbers = sheet.find_all(reading.numbers, "--numbers")
    if both := sorted(words & numbers):
        raise ValueError(f"column {both[0]!r} is in --text and in --numbers; keep one")
    spelt = sheet.written([name for name in names if name in words])
    columns = {}
    notes = dict[str, list[str]]()
    for name in names:
        sheet.require_flat(name, "spread it over columns, or pass --ignore with it")
        if name in words:
            text = without(spelt[name].cast(pl.String), sheet.missing_words(reading))
            columns[name] = Column(text.cast(pl.Categorical))
        else:
            columns[name] = typed(sheet.cells[name], sheet, reading, name in numbers)
        for note in columns[name].notes:
            notes.setdefault(note, []).append(name)
    if any(column.style.mark == "," for column in columns.values()):
        for name in notes.get(_POINT_ASSUMED, []):
            _refuse_doubt(sheet, sheet.cells[name], sheet.cells[name].str.contains(r"\."))
    return columns, [f"{note} {listing(of)}" for note, of in notes.items()]


def without(cells: pl.Series, missing: list[str]) -> pl.Series:
    """The text cells, with null for each that is one of these words in any case."""
    if not missing:
        return cells
    cells = cells.str.strip_chars()
    return cells.set(cells.str.to_lowercase().is_in(missing).fill_null(False), None)


def typed(cells: pl.Series, sheet: Sheet, reading: Reading, is_numeric: bool) -> Column:
    """One column with its type. `is_numeric` is whether `--numbers` names it."""
    own = [token.lower() for token in split_list(reading.missing)]
    if cells.dtype.is_numeric():
        numbers = _finite(without_numbers(cells, own), cells, sheet)
        return Column(numbers, Style(reading.decimal or "."))
    if sheet.is_text or is_numeric:
        text = cells.cast(pl.String)
        if found := _from_text(without(text, MISSING_NUMBER + own), sheet, reading, is_numeric):
            return found
        return Column(without(text, MISSING_TEXT + own))
    if own and cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        cells = without(cells.cast(pl.String), own).cast(cells.dtype)
    if cells.dtype in (pl.Categorical, pl.Enum):
        levels = cells.unique().drop_nulls().cast(pl.String)
        if len(levels) > 1 and not as_numbers(levels).has_nulls():
            return Column(cells, notes=("categories, unless given to --numbers, in",))
    return Column(cells)


def without_numbers(numbers: pl.Series, missing: list[str]) -> pl.Series:
    """The numbers, with null for each that one of the `missing` words spells, such as -999."""
    values = pl.Series(missing, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
    if not len(values):
        return numbers
    return numbers.set(numbers.cast(pl.Float64).is_in(values.to_list()).fill_null(False), None)


def _finite(numbers: pl.Series, cells: pl.Series, sheet: Sheet) -> pl.Series:
    if numbers.dtype.is_float() and (is_infinite := numbers.is_infinite()).any():
        _refuse_infinity(sheet, cells.cast(pl.String), is_infinite)
    return numbers


def _from_text(cells: pl.Series, sheet: Sheet, reading: Reading, is_numeric: bool) -> Column | None:
    """Read cells that look like numbers, or give None for plain text. Missing cells are null."""
    if not (is_numeric or _may_be_numbers(cells)):
        return None
    present = cells.is_not_null()
    if not is_numeric and _are_padded_codes(cells):
        return Column(
            cells.cast(pl.Categorical),
            notes=("leading zeros, so text unless given to --numbers, in",),
        )
    amounts = Amounts.of(cells)
    fits = {mark: amounts.fit(mark) | ~present for mark in reading.decimal or ".,"}
    mark = max(fits, key=lambda each: fits[each].sum())
    if not fits[mark].all():
        _refuse_cell(sheet, cells, amounts, fits[mark], reading)
    units = amounts.unit.drop_nulls().unique(maintain_order=True).to_list()
    if len(units) > 1:
        advice = "convert it to one unit for it to move"
        if is_numeric:
            raise ValueError(f"column {cells.name!r} mixes the units {listing(units)}; {advice}")
        warn(f"Column {cells.name!r} mixes the units {listing(units)}, so it is text; {advice}.")
        return Column(cells.cast(pl.Categorical))
    notes = [f"the unit {unit} in" for unit in units]
    both_marks_fit = len(fits) == 2 and all(each.all() for each in fits.values())
    if both_marks_fit and (doubt := amounts.either_way()).any():
        # A program that writes three decimals writes them for every number.
        is_bare = present & ~doubt & (amounts.digits != "0")
        has_comma = amounts.digits.str.contains(",", literal=True).any()
        if has_comma or is_bare.any() or units or sheet.separator == ";":
            _refuse_doubt(sheet, cells, doubt)
        notes.append(_POINT_ASSUMED)
    elif amounts.digits.str.contains(rf"[^\d{mark}eE+-]").any():
        notes.append("separators of thousands in")
    if mark == "," and amounts.digits.str.contains(",", literal=True).any():
        notes.append("decimal commas in")
    numbers = amounts.numbers(mark)
    if units in (["%"], ["‰"]) and (is_bare := amounts.unit.is_null() & (numbers != 0)).any():
        _refuse(
            sheet,
            cells,
            is_bare,
            f"lacks the {units[0]} that other cells have; give all or none the sign",
        )
    numbers = without_numbers(numbers, split_list(reading.missing))
    return Column(_finite(numbers, cells, sheet), amounts.style(mark), tuple(notes))


def _are_padded_codes(cells: pl.Series) -> bool:
    """Whether the cells are like postal codes: some start with a zero, and none has decimals."""
    return cells.str.contains(LEADING_ZERO).any() and not cells.str.contains(r"\d[.,]\d").any()


def _may_be_numbers(cells: pl.Series) -> bool:
    """Whether a column of text is meant as numbers, so that a cell that is none is a fault."""
    present = cells.drop_nulls()
    if 2 * present.str.contains(_ADDRESS).sum() > len(present):
        return False
    levels = present.unique()
    if len(levels) <= min(_BANDS, len(present) / 2) and not Amounts.of(levels).digits.count():
        return False
    is_number = present.str.contains(NUMBER_LIKE) | present.str.contains(_INFINITE)
    if 2 * is_number.sum() >= len(present):
        return True
    first_cells = present[:_SAMPLED_FOR_UNITS]
    if 2 * Amounts.of(first_cells).unit.count() > len(first_cells):
        return True
    if 2 * present.str.contains(_WRAPPED_NUMBER).sum() > len(present) and len(levels) > _FEW_LEVELS:
        is_id = len(levels) == len(present) and levels.str.contains(r"^[A-Za-z_#-]+\d+$").all()
        if levels.str.replace(_DIGITS, "").n_unique() == 1 and not is_id:
            said = f"Column {cells.name!r} is text, such as {present[0]!r}"
            warn(f"{said}; if those are amounts, save them as plain numbers.")
    # One or two words among many different numbers stand for missing ones.
    is_plain = as_numbers(present).is_finite().fill_null(False)
    distinct_words = present.filter(~is_plain).n_unique()
    distinct_numbers = present.filter(is_plain).n_unique()
    return distinct_words <= 2 and distinct_numbers > 2


def _refuse(sheet: Sheet, cells: pl.Series, rows: pl.Series, why: str) -> NoReturn:
    row = rows.arg_true()[0]
    raise ValueError(f"{sheet.place(row)}, column {cells.name!r}: {cells[row][:40]!r} {why}")


def _refuse_doubt(sheet: Sheet, cells: pl.Series, rows: pl.Series) -> NoReturn:
    why = "could have decimals or thousands; name the decimal mark with --decimal . or --decimal ,"
    _refuse(sheet, cells, rows, why)


def _refuse_infinity(sheet: Sheet, cells: pl.Series, rows: pl.Series) -> NoReturn:
    words = ",".join(cells.filter(rows).unique().sort()[:4])
    why = f"is not a finite number; pass --missing={words} to take such cells as missing"
    _refuse(sheet, cells, rows, why)


def _refuse_cell(
    sheet: Sheet, cells: pl.Series, amounts: Amounts, fits: pl.Series, reading: Reading
) -> NoReturn:
    """Say why the first cell that does not fit is no number of this column."""
    row = fits.arg_min() or 0
    is_infinite = cells.str.contains(_INFINITE)
    if is_infinite[row]:
        _refuse_infinity(sheet, cells, is_infinite)
    if (amounts.fit(".") | amounts.fit(","))[row]:
        others = f"--decimal {reading.decimal}" if reading.decimal else "the column's other cells"
        _refuse(
            sheet,
            cells,
            ~fits,
            f"has another decimal mark than {others}; mend it, or pass --text with the column",
        )
    why = (
        "is not a finite number, in a column of numbers; mend it, or pass --missing with that "
        "word, --text or --ignore with the column"
    )
    _refuse(sheet, cells, ~fits, why)
