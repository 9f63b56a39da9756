"""Columns that are worked out from others, with their formulas where those can be found."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from blunt._types import Flags, Floats, Indices
from blunt.data.agreement import disagrees
from blunt.data.dataset import Dataset
from blunt.data.guesses.dependence import Dependence
from blunt.data.guesses.forms import (
    COMMON_FORMS,
    FORMS,
    MAX_CANDIDATES,
    Match,
    Target,
    decimals_of,
    sql_name,
    sql_number,
)
from blunt.data.guesses.sample import MIN_ROWS, count_unusual, sample_of
from blunt.expressions import Formula

_MIN_UNUSUAL_ROWS = 10  # a derived column must differ from its commonest value on so many rows
_MAX_COLUMNS = MAX_CANDIDATES[2]  # the most among which formulas of two columns are looked for
_MOST_STEPS = 8  # of a column that is written as a CASE
_SOURCES_TRIED = 4  # of the columns of which a column is a monotone function
_FEW_VALUES = 5  # flags and small counts are each other's sums and products by chance


class Derived(NamedTuple):
    formulas: dict[int, Formula]  # which hold on every row
    near_misses: dict[int, Match]  # which fit the sample, but not every row or every digit


def stale_formulas(data: Dataset, results: Flags, inputs: Flags) -> dict[int, str]:
    """Likely formulas of the `results` that read one of the `inputs`, as SQL by column.

    Such a column goes stale if its input moves and it stays, so the user gets a warning. This is a
    quick look, which tries only the common forms, and only on a sample.
    """
    # `implied` marks the columns that are already declared as derived or one-hot.
    numbers = ~data.text & ~data.implied
    if len(data.points) < MIN_ROWS or numbers.sum() > _MAX_COLUMNS:
        return {}
    if not (results & numbers).any() or not inputs.any():
        return {}
    sample = sample_of(data)
    is_varied = np.zeros_like(numbers)
    for k in np.flatnonzero(numbers).tolist():
        is_varied[k] = len(np.unique(sample[:, k])) > _FEW_VALUES
    found = {}
    for k in np.flatnonzero(results & is_varied).tolist():
        others = np.flatnonzero(is_varied & (np.arange(len(numbers)) != k))
        for match in Target(sample, k).matches(COMMON_FORMS, others):
            # A copy of a column would also pass for that column plus a much smaller one.
            is_copy = any(
                np.allclose(sample[:, j], sample[:, k], rtol=2e-3, atol=0) for j in match.columns
            )
            if inputs[match.columns].any() and not is_copy:
                found[k] = match.sql(data)
                break
    return found


def likely_derived(
    data: Dataset, sample: Floats, numbers: Flags, monotone: list[Dependence]
) -> Derived:
    """The columns among `numbers` that are functions of others among them, with no cycle."""
    found = Derived(formulas={}, near_misses={})
    low, high = data.extent
    usable = numbers & (low < high)
    can_try_all_columns = usable.sum() <= _MAX_COLUMNS
    for k in _likeliest_first(sample, usable):
        candidates = usable & ~_readers(k, found, len(usable))
        sources = [pair.source for pair in monotone if pair.column == k and candidates[pair.source]]
        sources = sources[:_SOURCES_TRIED]
        if can_try_all_columns or sources:
            inputs = np.flatnonzero(candidates) if can_try_all_columns else np.array(sources)
            _explain(data, Target(sample, k), k, inputs, sources, found)
    return found


def _likeliest_first(sample: Floats, columns: Flags) -> list[int]:
    """The columns that vary enough, with those likeliest to be derived first.

    If `c = a / b`, then also `a = b * c`. The derived one of such columns usually has more
    decimals, or else comes later in the table.
    """

    def rank(column: int) -> tuple[float, int]:
        decimals = decimals_of(sample[:, column])
        return np.inf if decimals is None else decimals, column

    supported = [
        k for k in np.flatnonzero(columns) if count_unusual(sample[:, k]) >= _MIN_UNUSUAL_ROWS
    ]
    return sorted(map(int, supported), key=rank, reverse=True)


def _readers(column: int, found: Derived, width: int) -> Flags:
    """Flags for the column, and for all that are derived from it, directly or not."""
    inputs = {k: each.columns for k, each in (found.formulas | found.near_misses).items()}
    reads = np.arange(width) == column
    while more := [k for k in inputs if not reads[k] and reads[inputs[k]].any()]:
        reads[more] = True
    return np.asarray(reads)


def _explain(
    data: Dataset, target: Target, column: int, inputs: Indices, sources: list[int], found: Derived
) -> None:
    """Adds the column to `found` if there is a formula for it."""
    near_miss = None
    for match in target.matches(FORMS, inputs):
        if formula := _first_that_holds(data, column, _spellings(data, match, target.decimals)):
            found.formulas[column] = formula
            return
        near_miss = near_miss or match
    for source in sources:
        if formula := _first_that_holds(data, column, _monotone_formulas(data, column, source)):
            found.formulas[column] = formula
            return
    if near_miss and target.is_varied:
        found.near_misses[column] = near_miss


def _spellings(data: Dataset, match: Match, decimals: int | None) -> Iterator[str]:
    """Yield the match as SQL, with each way to treat rounding, a divisor of 0 and missing cells."""
    guarded = match.sql(data, guarded=True)
    for text in dict.fromkeys([match.sql(data), guarded, f"COALESCE({guarded}, 0)"]):
        yield text
        if decimals is not None:
            yield f"ROUND({text}, {decimals})"


def _monotone_formulas(data: Dataset, column: int, source: int) -> Iterator[str]:
    """Yield SQL for a column that is monotone in its source: a CASE of steps, or a line."""
    pairs = data.points[:, [source, column]]
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    x, y = pairs[np.argsort(pairs[:, 0])].T
    name = sql_name(data, source)
    steps = np.flatnonzero(np.diff(y))
    if len(steps) < _MOST_STEPS and len(steps) + 1 < len(np.unique(x)):
        branches = " ".join(
            f"WHEN {name} {_separating_comparison(x[step], x[step + 1])} THEN {sql_number(y[step])}"
            for step in steps
        )
        last = sql_number(y[-1])
        yield f"CASE {branches} ELSE {last} END"
        yield f"CASE {branches} WHEN {name} IS NOT NULL THEN {last} END"
        yield f"COALESCE(CASE {branches} WHEN {name} IS NOT NULL THEN {last} END, 0)"
    else:
        scale = (x[-1] - x[0]) / (y[-1] - y[0])
        centre = np.median(x - scale * y)
        sign = "-" if centre >= 0 else "+"
        yield f"({name} {sign} {sql_number(abs(centre))}) / {sql_number(scale)}"


def _separating_comparison(below: float, above: float) -> str:
    """A comparison that the first value passes and the second fails, with the fewest digits."""
    largest = int(np.log10(max(abs(below), abs(above)))) + 1
    for decimals in range(-largest, 16 - largest):
        middle = round(below / 2 + above / 2, decimals)
        middle += 0.0  # -0.0 becomes 0.0
        if middle == below:
            return f"<= {sql_number(middle)}"
        if below < middle <= above:
            return f"< {sql_number(middle)}"
    return f"<= {float(below)!r}"


def _first_that_holds(data: Dataset, column: int, texts: Iterator[str]) -> Formula | None:
    """The first of these formulas that gives the column on every row, or None."""
    for text in texts:
        formula = Formula(text, data.names, len(data.text))
        values = formula(data.points)
        if not disagrees(values, data.points, column, formula.columns, data.precision).any():
            return formula
    return None
