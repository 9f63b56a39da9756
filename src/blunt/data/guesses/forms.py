"""The forms that derived columns usually have, and a search for the columns that fit one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from blunt._types import Floats, Indices
from blunt.data.dataset import Dataset
from blunt.data.guesses.sample import known

# For a form of one, two or three columns, the most columns among which it is looked for.
MAX_CANDIDATES = {1: 1024, 2: 128, 3: 64}
_ROWS_TRIED = 40  # forms are tried on so many rows with distinct results, and as many at random
_MATCHES_KEPT = 3
_RELATIVE_ERROR = 1e-3
_MOST_DECIMALS = 8
_VARIED = 20  # with so many distinct values, a match on the sample is not by chance


@dataclass(frozen=True)
class Form:
    """The shape of a formula, such as a ratio of two columns.

    In `sql`, {a}, {b} and {c} stand for columns and {n} for a constant. `<...>` marks a divisor
    that may be 0.
    """

    sql: str
    value: Callable[..., Any]  # takes the columns, and then the constant if there is one
    constant: Callable[..., Any] | None = None  # solves for {n}, given a row's result and columns

    @property
    def arity(self) -> int:
        """The number of columns that the form reads."""
        return len([name for name in ("{a}", "{b}", "{c}") if name in self.sql])


COMMON_FORMS = [
    Form("LN({a})", np.log),
    Form("LN(1 + {a})", np.log1p),
    Form("{a} / <{b}>", np.divide),
    Form("{a} * {b}", np.multiply),
    Form("{a} + {b}", np.add),
    Form("{a} - {b}", np.subtract),
    Form("{a} / <({b} + {n})>", lambda a, b, n: a / (b + n), lambda y, a, b: a / y - b),
]
_RARER_FORMS = [
    Form("{a}", np.positive),
    Form("ABS({a})", np.abs),
    Form("SQRT({a})", np.sqrt),
    Form("{a} * {a}", np.square),
    Form("LOG10({a})", np.log10),
    Form("LOG2({a})", np.log2),
    Form("LN({a} + {n})", lambda a, n: np.log(a + n), lambda y, a: np.exp(y) - a),
    Form("LOG10(1 + {a})", lambda a: np.log10(1 + a)),
    Form("LOG2(1 + {a})", lambda a: np.log2(1 + a)),
    Form("{a} + {n}", np.add, lambda y, a: y - a),
    Form("{n} - {a}", lambda a, n: n - a, lambda y, a: y + a),
    Form("{a} * {n}", np.multiply, lambda y, a: y / a),
    Form("{a} / {n}", np.divide, lambda y, a: a / y),
    Form("{n} / <{a}>", lambda a, n: n / a, lambda y, a: y * a),
    Form("LEAST({a}, {n})", np.minimum, lambda y, a: y + 0 * a),
    Form("ABS({a} - {b})", lambda a, b: np.abs(a - b)),
    Form("LN({a} / <{b}>)", lambda a, b: np.log(a / b)),
    Form("({a} - {b}) / <{b}>", lambda a, b: (a - b) / b),
    Form("{a} / <({a} + {b})>", lambda a, b: a / (a + b)),
    Form("{n} * {a} / <{b}>", lambda a, b, n: n * a / b, lambda y, a, b: y * b / a),
    Form(
        "({a} + {n}) / ({b} + {n})",
        lambda a, b, n: (a + n) / (b + n),
        lambda y, a, b: (a - y * b) / (y - 1),
    ),
    Form(
        "({a} + 1) / <({b} + {n})>",
        lambda a, b, n: (a + 1) / (b + n),
        lambda y, a, b: (a + 1) / y - b,
    ),
    Form("({a} - {b}) / <{c}>", lambda a, b, c: (a - b) / c),
    Form(
        "({a} - {b}) / ({c} + {n})",
        lambda a, b, c, n: (a - b) / (c + n),
        lambda y, a, b, c: (a - b) / y - c,
    ),
    Form("{a} + {b} + {c}", lambda a, b, c: a + b + c),
]
FORMS = sorted(COMMON_FORMS + _RARER_FORMS, key=lambda form: form.arity)


class Match(NamedTuple):
    """A form, with the columns and the constant that make it fit."""

    form: Form
    columns: list[int]
    constant: float

    def sql(self, data: Dataset, *, guarded: bool = False) -> str:
        """The formula as SQL. If `guarded`, a divisor of 0 gives NULL."""
        opening, closing = ("NULLIF(", ", 0)") if guarded else ("", "")
        template = self.form.sql.replace("<", opening).replace(">", closing)
        constant = self.constant
        if constant < 0 and "+ {n}" in template:
            template = template.replace("+ {n}", "- {n}")
            constant = -constant
        names = {letter: sql_name(data, k) for letter, k in zip("abc", self.columns, strict=False)}
        return template.format(n=sql_number(constant), **names)


class Target:
    """A column for which a formula is sought, on a few rows of a sample.

    Attributes:
        decimals: How many decimals the column was rounded to, or None if it was not.
        is_varied: Whether the column has so many values that no form fits them by chance.
    """

    def __init__(self, sample: Floats, column: int) -> None:
        rows = sample[~np.isnan(sample[:, column])]
        values, firsts = np.unique(rows[:, column], return_index=True)
        self.decimals = decimals_of(values)
        self.is_varied = len(values) >= _VARIED
        # The largest result goes first: it pins a constant down best, and few columns fit it.
        by_size = firsts[np.argsort(-np.abs(values), kind="stable")]
        distinct = by_size[:: len(by_size) // _ROWS_TRIED + 1]
        self._rows = np.concatenate([rows[distinct], rows[:_ROWS_TRIED]])
        self._results = self._rows[:, column]
        spread = np.ptp(values) if len(values) else 0.0
        self._tolerance = _RELATIVE_ERROR * np.minimum(np.abs(self._results), spread)
        if self.is_varied and self.decimals is not None:
            self._tolerance += 10.0**-self.decimals / 2

    def matches(self, forms: Sequence[Form], candidates: Indices) -> Iterator[Match]:
        """The ways in which the forms give this column from the candidates, in the forms' order."""
        tuples: dict[int, Indices] = {}
        for form in forms:
            if len(self._rows) and form.arity <= len(candidates) <= MAX_CANDIDATES[form.arity]:
                if form.arity not in tuples:
                    tuples[form.arity] = _tuples(candidates, form.arity)
                yield from self._matches_of(form, tuples[form.arity])

    @np.errstate(all="ignore")
    def _matches_of(self, form: Form, columns: Indices) -> list[Match]:
        """The first few choices of columns with which the form gives the result on every row.

        `columns` has the choices, as (arity, choices). Each row removes those that miss its result.
        """
        constants = np.zeros(columns.shape[1])
        if form.constant is not None:
            implied = form.constant(self._results[0], *self._rows[0][columns])
            constants = _round_numbers(implied, digits=3 if self.decimals is None else 2)
        for row, result, tolerance in zip(self._rows, self._results, self._tolerance, strict=True):
            arguments = [*row[columns], constants] if form.constant else row[columns]
            found = form.value(*arguments)
            # A table may hold 0 where the formula is undefined.
            is_filled_in = (result == 0) & ~np.isfinite(found)
            fits = is_filled_in | (np.abs(found - result) <= tolerance)
            if not fits.any():
                return []
            columns = columns[:, fits]
            constants = constants[fits]
        kept = zip(columns.T[:_MATCHES_KEPT].tolist(), constants.tolist(), strict=False)
        return [Match(form=form, columns=inputs, constant=constant) for inputs, constant in kept]


def _tuples(candidates: Indices, arity: int) -> Indices:
    """Every ordered choice of `arity` different candidates, as (arity, choices)."""
    places = np.indices([len(candidates)] * arity).reshape(arity, -1)
    if arity > 1:
        # Among at most three, every pair is a pair of neighbours in a circle.
        are_different = (places != np.roll(places, 1, axis=0)).all(axis=0)
        places = places[:, are_different]
    return candidates[places]


def _round_numbers(values: Floats, digits: int) -> Floats:
    """Round to so many significant digits, but never more coarsely than to a whole number.

    That gives constants as people write them, such as 0.001, 365 or 2026.
    """
    scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(values))))
    scale = np.maximum(scale, 1)
    return np.asarray(np.rint(values * scale) / scale)


def decimals_of(cells: Floats) -> int | None:
    """The fewest decimals that give every cell, or None if that takes more than eight."""
    values = known(cells)
    for decimals in range(_MOST_DECIMALS + 1):
        with np.errstate(over="ignore"):
            rounded = values.round(decimals)
            if (rounded == values).all() or (rounded.astype(np.float32) == values).all():
                return decimals
    return None


def sql_name(data: Dataset, column: int) -> str:
    """The column's name, quoted if SQL needs that."""
    from blunt.expressions.sql import is_plain_name

    name = str(data.name(column))
    return name if is_plain_name(name) else '"' + name.replace('"', '""') + '"'


def sql_number(value: float) -> str:
    return f"{value:.15g}"
