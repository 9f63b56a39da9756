"""Decides each column's type. If the cells leave it open, the error names the flag to pass."""

from dataclasses import dataclass, field
from typing import NoReturn

import polars as pl

from blunt._messages import warn
from blunt._names import listing
from blunt.data.frames import NUMBER_LIKE
from blunt.io.numbers import LEADING_ZERO, MISSING_NUMBER, Amounts, as_numbers
from blunt.io.table import MISSING_TEXT, Reading, Sheet, Style, split_list

_IP_ADDRESS = r"^((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(25[0-5]|2[0-4]\d|1?\d?\d)$"
_WRAPPED_NUMBER = r"^\D{0,12}\d[\d.,_]*\D{0,12}$"
_DIGITS = r"-?\d[\d.,_]*"
_INFINITE = r"(?i)^[-+]?(inf|infinity|∞)$"
_MAX_BANDS = 12  # up to this many values like "<100" or "2nd" are categories, not bad numbers
_FEW_LEVELS = 5  # up to this many values like "level 1" are text without a warning
_SAMPLED_FOR_UNITS = 1000
_POINT_ASSUMED = "1.250 as one and a quarter in"


@dataclass(frozen=True)
class Column:
    """A column with its type decided."""

    values: pl.Series
    style: Style = field(default_factory=Style)
    notes: tuple[str, ...] = ()  # each ends in "in", to be followed by the names of columns


def converted(
    sheet: Sheet, names: list[str], reading: Reading
) -> tuple[dict[str, Column], list[str]]:
    """Give each of these columns its type. Returns them by name, and notes on what was assumed."""
    if reading.decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ','; got {reading.decimal!r}")
    text_names = sheet.find_all(reading.text, "--text")
    number_names = sheet.find_all(reading.numbers, "--numbers")
    if both := sorted(text_names & number_names):
        raise ValueError(f"column {both[0]!r} is in --text and in --numbers; keep one")
    written = sheet.written([name for name in names if name in text_names])
    columns = {}
    names_by_note: dict[str, list[str]] = {}
    for name in names:
        sheet.require_flat(name, "spread it over columns, or pass --ignore with it")
        if name in text_names:
            text = without(written[name].cast(pl.String), sheet.missing_words(reading))
            columns[name] = Column(text.cast(pl.Categorical))
        else:
            columns[name] = typed(sheet.cells[name], sheet, reading, name in number_names)
        for note in columns[name].notes:
            names_by_note.setdefault(note, []).append(name)
    # If any column has decimal commas, we cannot assume that 1.250 in another has decimals.
    if any(column.style.mark == "," for column in columns.values()):
        for name in names_by_note.get(_POINT_ASSUMED, []):
            _refuse_ambiguous(sheet, sheet.cells[name], sheet.cells[name].str.contains(r"\."))
    notes = [f"{note} {listing(noted)}" for note, noted in names_by_note.items()]
    return columns, notes


def without(cells: pl.Series, missing: list[str]) -> pl.Series:
    """The text cells, with null for each that is a `missing` word, in upper or lower case.

    `missing` must be in lower case. Unless it is empty, spaces around each cell are removed too.
    """
    if not missing:
        return cells
    cells = cells.str.strip_chars()
    return cells.set(cells.str.to_lowercase().is_in(missing).fill_null(False), None)


def typed(cells: pl.Series, sheet: Sheet, reading: Reading, is_numeric: bool) -> Column:
    """One column with its type. `is_numeric` is whether `--numbers` names it."""
    extra_missing = [token.lower() for token in split_list(reading.missing)]
    if cells.dtype.is_numeric():
        numbers = _finite(without_numbers(cells, extra_missing), cells, sheet)
        return Column(numbers, Style(reading.decimal or "."))
    if sheet.is_text or is_numeric:
        text = cells.cast(pl.String)
        with_nulls = without(text, MISSING_NUMBER + extra_missing)
        column = _from_text(with_nulls, sheet, reading, is_numeric)
        if column is not None:
            return column
        return Column(without(text, MISSING_TEXT + extra_missing))
    if extra_missing and cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        cells = without(cells.cast(pl.String), extra_missing).cast(cells.dtype)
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
    """Return the numbers, or raise a ValueError that quotes the first infinite one from `cells`."""
    if numbers.dtype.is_float() and (is_infinite := numbers.is_infinite()).any():
        _refuse_infinity(sheet, cells.cast(pl.String), is_infinite)
    return numbers


def _from_text(cells: pl.Series, sheet: Sheet, reading: Reading, is_numeric: bool) -> Column | None:
    """Read a column of text as numbers. Its missing cells must already be null.

    Returns None for ordinary text. Codes with leading zeros, and amounts in mixed units, become
    categories. Raises a ValueError if a column of numbers has a cell that is bad or ambiguous.
    """
    if not (is_numeric or _may_be_numbers(cells)):
        return None
    if not is_numeric and _are_padded_codes(cells):
        return Column(
            cells.cast(pl.Categorical),
            notes=("leading zeros, so text unless given to --numbers, in",),
        )
    amounts = Amounts.of(cells)
    marks = _fitting_marks(cells, amounts, sheet, reading)
    mark = marks[0]
    units = amounts.unit.drop_nulls().unique(maintain_order=True).to_list()
    if len(units) > 1:
        advice = "convert it to one unit for it to move"
        if is_numeric:
            raise ValueError(f"column {cells.name!r} mixes the units {listing(units)}; {advice}")
        warn(f"Column {cells.name!r} mixes the units {listing(units)}, so it is text; {advice}.")
        return Column(cells.cast(pl.Categorical))

    notes = [f"the unit {unit} in" for unit in units]
    if len(marks) == 2 and amounts.is_ambiguous().any():
        _require_three_decimals(cells, amounts, sheet, has_unit=bool(units))
        notes.append(_POINT_ASSUMED)
    elif amounts.digits.str.contains(rf"[^\d{mark}eE+-]").any():
        notes.append("separators of thousands in")
    if mark == "," and amounts.digits.str.contains(",", literal=True).any():
        notes.append("decimal commas in")

    numbers = amounts.numbers(mark)
    if units in (["%"], ["‰"]):
        lacks_sign = amounts.unit.is_null() & (numbers != 0)
        if lacks_sign.any():
            why = f"lacks the {units[0]} that other cells have; give all or none the sign"
            _refuse(sheet, cells, lacks_sign, why)
    numbers = without_numbers(numbers, split_list(reading.missing))
    return Column(_finite(numbers, cells, sheet), amounts.style(mark), tuple(notes))


def _fitting_marks(cells: pl.Series, amounts: Amounts, sheet: Sheet, reading: Reading) -> list[str]:
    """The decimal marks with which every cell is a number, the point first.

    If there is none, raises a ValueError about the first cell that the better mark cannot read.
    """
    candidates = [reading.decimal] if reading.decimal else [".", ","]
    fits = {mark: amounts.fit(mark) | cells.is_null() for mark in candidates}
    marks = [mark for mark in candidates if fits[mark].all()]
    if not marks:
        best = max(candidates, key=lambda mark: fits[mark].sum())
        _refuse_cell(sheet, cells, amounts, fits[best], reading)
    return marks


def _require_three_decimals(
    cells: pl.Series, amounts: Amounts, sheet: Sheet, *, has_unit: bool
) -> None:
    """Refuse cells like 1.250, unless the column looks like a program's output with three decimals.

    Such a program writes three decimals for every number but 0, and no commas or units. A file with
    semicolons is likely to come from a country where the point separates thousands.
    """
    is_ambiguous = amounts.is_ambiguous()
    lacks_decimals = cells.is_not_null() & ~is_ambiguous & (amounts.digits != "0")
    has_comma = amounts.digits.str.contains(",", literal=True).any()
    if has_comma or lacks_decimals.any() or has_unit or sheet.separator == ";":
        _refuse_ambiguous(sheet, cells, is_ambiguous)


def _are_padded_codes(cells: pl.Series) -> bool:
    """Whether the cells are like postal codes: some start with a zero, and none has decimals."""
    return cells.str.contains(LEADING_ZERO).any() and not cells.str.contains(r"\d[.,]\d").any()


def _may_be_numbers(cells: pl.Series) -> bool:
    """Whether a column of text is meant as numbers, so that any other cell in it is an error."""
    present = cells.drop_nulls()
    if 2 * present.str.contains(_IP_ADDRESS).sum() > len(present):
        return False
    levels = present.unique()
    if len(levels) <= min(_MAX_BANDS, len(present) / 2) and not Amounts.of(levels).digits.count():
        return False
    is_number = present.str.contains(NUMBER_LIKE) | present.str.contains(_INFINITE)
    if 2 * is_number.sum() >= len(present):
        return True
    first_cells = present[:_SAMPLED_FOR_UNITS]
    if 2 * Amounts.of(first_cells).unit.count() > len(first_cells):
        return True
    if _has_unknown_unit(present, levels):
        said = f"Column {cells.name!r} is text, such as {present[0]!r}"
        warn(f"{said}; if those are amounts, save them as plain numbers.")
    # One or two words among many different numbers stand for missing ones.
    is_plain = as_numbers(present).is_finite().fill_null(False)
    distinct_words = present.filter(~is_plain).n_unique()
    distinct_numbers = present.filter(is_plain).n_unique()
    return distinct_words <= 2 and distinct_numbers > 2


def _has_unknown_unit(present: pl.Series, levels: pl.Series) -> bool:
    """Whether the cells are many numbers with the same text around each, and not identifiers."""
    is_wrapped = present.str.contains(_WRAPPED_NUMBER)
    if 2 * is_wrapped.sum() <= len(present) or len(levels) <= _FEW_LEVELS:
        return False
    is_id = len(levels) == len(present) and levels.str.contains(r"^[A-Za-z_#-]+\d+$").all()
    return levels.str.replace(_DIGITS, "").n_unique() == 1 and not is_id


def _refuse(sheet: Sheet, cells: pl.Series, rows: pl.Series, why: str) -> NoReturn:
    """Raise a ValueError that quotes the first cell where `rows` is true, followed by `why`."""
    row = rows.arg_true()[0]
    raise ValueError(f"{sheet.place(row)}, column {cells.name!r}: {cells[row][:40]!r} {why}")


def _refuse_ambiguous(sheet: Sheet, cells: pl.Series, rows: pl.Series) -> NoReturn:
    why = "could have decimals or thousands; name the decimal mark with --decimal . or --decimal ,"
    _refuse(sheet, cells, rows, why)


def _refuse_infinity(sheet: Sheet, cells: pl.Series, rows: pl.Series) -> NoReturn:
    words = ",".join(cells.filter(rows).unique().sort()[:4])
    why = f"is not a finite number; pass --missing={words} to take such cells as missing"
    _refuse(sheet, cells, rows, why)


def _refuse_cell(
    sheet: Sheet, cells: pl.Series, amounts: Amounts, fits: pl.Series, reading: Reading
) -> NoReturn:
    """Raise a ValueError that says why the first cell where `fits` is false cannot be read."""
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
