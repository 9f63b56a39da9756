"""Reads numbers as people write them: with separators, signs and units."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from blunt.io.table import MISSING_TEXT, Reading, Style

MISSING_NUMBER = [*MISSING_TEXT, "none", "nil", "missing", "n.a.", "-nan", ".", "-", "--", "–", "—"]
LEADING_ZERO = r"^0\d+$"
_USUAL_MISSING = ["NA", "?", "NaN", "nan", "null", "NULL", "N/A"]
# The codes of ISO 4217 for the most traded currencies, and some signs that are letters.
_CURRENCIES = (
    "AED|ARS|AUD|BDT|BGN|BHD|BRL|BTC|CAD|CHF|CLP|CNY|COP|CZK|DKK|DZD|EGP|EUR|GBP|GHS|HKD|HUF|IDR|"
    "ILS|INR|ISK|JOD|JPY|KES|KRW|KWD|KZT|LKR|MAD|MXN|MYR|NGN|NOK|NZD|OMR|PEN|PHP|PKR|PLN|QAR|RMB|"
    r"RON|RSD|RUB|SAR|SEK|SGD|THB|TRY|TWD|TZS|UAH|UGX|USD|VND|XAF|XOF|ZAR|kr\.?|Rs\.?|Fr\.|Ft|Kč|zł|"
    r"Rp|RM|\u0440\u0443\u0431\.?|円|元|원"
)
_UNIT = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|(?i:{_CURRENCIES})|[%‰])"
_PARTS = (
    rf"^(?<sign>[-+−–(]?)\s*(?<before>{_UNIT}\s*)?(?<inner>[-+−–(]?)"
    r"(?<digits>[.,]?\d(?:[\d.,'\u2019\s]*[\d.])?(?:[eE][-+]?\d+)?)"
    rf"(?<close>\)?)(?<after>\s*{_UNIT})?(?<end>[-)]?)$"
)
_AMBIGUOUS = r"^[1-9]\d{0,2}[.,]\d{3}$"
# Numbers such as 0.5, 1234.567 and 1.25, whose point cannot be separating thousands.
_SURE_DECIMAL_POINT = r"^[-+]?(0?\.|\d{4,}\.|\d+\.(\d?\d|\d{4,})$)"


def _pattern(mark: str) -> str:
    """A regular expression for the digits of a number that has this decimal mark."""
    point = rf"\{mark}" if mark == "." else mark
    group = r"['\u2019\s" + ("," if mark == "." else ".") + "]"
    # The whole part has no groups, groups of three, or Indian groups as in 12,34,567.
    whole = rf"\d*|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"^({whole})({point}\d*)?([eE][-+]?\d+)?$".replace(r"\d", "[0-9]")


@dataclass(frozen=True)
class Amounts:
    """A column of text cells such as "-$1,200.50", each split into its parts."""

    digits: pl.Series  # with their separators, as "1,200.50"; null if the cell is not an amount
    is_negative: pl.Series
    unit: pl.Series  # in upper case; null if there is none
    before: pl.Series  # the unit as it is written before the digits, or ""
    after: pl.Series  # the unit as it is written after the digits, or ""

    @classmethod
    def of(cls, cells: pl.Series) -> "Amounts":
        parts = cells.str.extract_groups(_PARTS).struct.unnest()
        before = parts["before"].fill_null("")
        after = parts["after"].fill_null("")
        signs = parts["sign"] + parts["inner"] + parts["close"] + parts["end"]
        # Accounts write a debit in brackets, or with the minus last.
        has_valid_sign = signs.is_in(["", "+", "-", "−", "–", "()"]).fill_null(False)
        digits = parts["digits"].set(~has_valid_sign, None).alias(cells.name)
        unit = (before + after).str.strip_chars().str.to_uppercase().replace("", None)
        is_negative = ~signs.is_in(["", "+"])
        return cls(digits=digits, is_negative=is_negative, unit=unit, before=before, after=after)

    def fit(self, mark: str) -> pl.Series:
        """Which cells are numbers with this decimal mark."""
        return self.digits.str.contains(_pattern(mark)).fill_null(False)

    def is_ambiguous(self) -> pl.Series:
        """Which cells are like 1.250, whose mark could stand before decimals or thousands."""
        return self.digits.str.contains(_AMBIGUOUS).fill_null(False)

    def numbers(self, mark: str) -> pl.Series:
        """The cells' values, when `mark` is the decimal mark."""
        text = self.digits.str.replace_all(rf"[^\d{mark}eE+-]", "")
        text = text.str.replace(",", ".", literal=True)
        text = ("-" + text).zip_with(self.is_negative.fill_null(False), text)
        return as_numbers(text.alias(self.digits.name))

    def style(self, mark: str) -> Style:
        """How to write numbers like these, with the unit of the first cell that has one."""
        rows = self.unit.is_not_null().arg_true()
        if not len(rows):
            return Style(mark=mark)
        return Style(mark=mark, before=self.before[rows[0]], after=self.after[rows[0]])


def as_numbers(text: pl.Series) -> pl.Series:
    """Integers if every number is one, and otherwise floats. Any other cell becomes null."""
    numbers = text.cast(pl.Float64, strict=False)
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == numbers.null_count() else numbers


class PlainNumbers(NamedTuple):
    """Expressions that convert a column of text while it is read."""

    numbers: pl.Expr
    fits: pl.Expr  # which cells are plain numbers or missing


def plain_numbers(sample: pl.Series, reading: Reading) -> PlainNumbers | None:
    """A fast conversion for a column whose first cells are plain numbers, or None for any other.

    If every cell of the column fits, `cells.typed` would find the same numbers from the text.
    """
    present = sample.filter(~sample.is_in(_USUAL_MISSING)).drop_nulls()
    numbers = as_numbers(present)
    cell = pl.col(sample.name)
    # Polars would take such a name as a pattern that selects several columns.
    is_pattern = sample.name == "*" or (sample.name.startswith("^") and sample.name.endswith("$"))
    if is_pattern or reading.missing or not len(present) or numbers.has_nulls():
        return None
    number = cell.cast(numbers.dtype, strict=False)
    if numbers.dtype == pl.Int64:
        # A cell with a leading zero may be a code, so it does not fit.
        fits = number.is_not_null() & ((cell == "0") | ~cell.str.starts_with("0"))
    elif reading.decimal != "," and present.str.contains(_SURE_DECIMAL_POINT).any():
        fits = number.is_finite().fill_null(False)
    else:
        return None
    fits |= cell.is_null()
    if len(present) < sample.count():
        fits |= cell.is_in(_USUAL_MISSING)
        if numbers.dtype != pl.Int64:
            number = number.fill_nan(None)
    return PlainNumbers(numbers=number, fits=fits)
