"""Reads numbers as people write them: with separators, signs and units."""

from dataclasses import dataclass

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
_EITHER_WAY = r"^[1-9]\d{0,2}[.,]\d{3}$"


def _pattern(mark: str) -> str:
    """A regular expression for the digits of a number that has this decimal mark."""
    point = rf"\{mark}" if mark == "." else mark
    group = r"['\u2019\s" + ("," if mark == "." else ".") + "]"
    # The last is the Indian way, as in 12,34,567.
    whole = rf"\d*|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"^({whole})({point}\d*)?([eE][-+]?\d+)?$".replace(r"\d", "[0-9]")


@dataclass(frozen=True)
class Amounts:
    """Each cell in its parts, which are null if it is no amount."""

    digits: pl.Series
    is_negative: pl.Series
    unit: pl.Series
    before: pl.Series
    after: pl.Series

    @classmethod
    def of(cls, cells: pl.Series) -> "Amounts":
        parts = cells.str.extract_groups(_PARTS).struct.unnest()
        before, after = (parts[name].fill_null("") for name in ("before", "after"))
        signs = parts["sign"] + parts["inner"] + parts["close"] + parts["end"]
        # Accounts write a debit in brackets, or with the minus last.
        is_signed = signs.is_in(["", "+", "-", "−", "–", "()"]).fill_null(False)
        digits = parts["digits"].set(~is_signed, None).alias(cells.name)
        unit = (before + after).str.strip_chars().str.to_uppercase().replace("", None)
        is_negative = ~signs.is_in(["", "+"])
        return cls(digits=digits, is_negative=is_negative, unit=unit, before=before, after=after)

    def fit(self, mark: str) -> pl.Series:
        """Which cells are numbers with this decimal mark."""
        return self.digits.str.contains(_pattern(mark)).fill_null(False)

    def either_way(self) -> pl.Series:
        """Which cells are like 1.250, whose mark could stand before decimals or thousands."""
        return self.digits.str.contains(_EITHER_WAY).fill_null(False)

    def numbers(self, mark: str) -> pl.Series:
        text = self.digits.str.replace_all(rf"[^\d{mark}eE+-]", "")
        text = text.str.replace(",", ".", literal=True)
        text = ("-" + text).zip_with(self.is_negative.fill_null(False), text)
        return as_numbers(text.alias(self.digits.name))

    def style(self, mark: str) -> Style:
        rows = self.unit.is_not_null().arg_true()
        return Style(mark, self.before[rows[0]], self.after[rows[0]]) if len(rows) else Style(mark)


def as_numbers(text: pl.Series) -> pl.Series:
    """Integers if every number is one, and otherwise floats. Any other cell becomes null."""
    numbers = text.cast(pl.Float64, strict=False)
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == numbers.null_count() else numbers


def plain_numbers(sample: pl.Series, reading: Reading) -> tuple[pl.Expr, pl.Expr] | None:
    """A short cut for a column that starts as plain numbers, or None for any other column.

    Returns an expression for the numbers, and one for which cells are plain numbers or missing.
    If all of them fit, `cells.typed` would find the same from the text.
    """
    present = sample.filter(~sample.is_in(_USUAL_MISSING)).drop_nulls()
    numbers = as_numbers(present)
    cell = pl.col(sample.name)
    is_pattern = sample.name == "*" or (sample.name.startswith("^") and sample.name.endswith("$"))
    if is_pattern or reading.missing or not len(present) or numbers.has_nulls():
        return None
    number = cell.cast(numbers.dtype, strict=False)
    if numbers.dtype == pl.Int64:
        fits = number.is_not_null() & ((cell == "0") | ~cell.str.starts_with("0"))
    elif (
        reading.decimal != ","
        and present.str.contains(r"^[-+]?(0?\.|\d{4,}\.|\d+\.(\d?\d|\d{4,})$)").any()
    ):
        fits = number.is_finite().fill_null(False)
    else:
        return None
    fits |= cell.is_null()
    if len(present) < sample.count():
        fits |= cell.is_in(_USUAL_MISSING)
        number = number if numbers.dtype == pl.Int64 else number.fill_nan(None)
    return number, fits
