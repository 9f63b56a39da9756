"""A commented budget file for some rows, for a person to edit."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from blunt._names import listing
from blunt.budgets.file import VERSION
from blunt.data.dataset import Dataset
from blunt.data.guesses import likely_formulas, likely_groups, likely_ids
from blunt.data.structure import structured

_SHARE = 0.05
_PREFACE = f"""\
# What the attacker may do to a row. The guesses below are from the data, and the radii are only
# a start: change them to what a real attacker can do. Use it with --budget-file.
version = {VERSION}

# "linf": each column moves by its own radius, as listed at the end.
# "l0": a row changes some cells to anything. Put radius = 2 here, in place of that list.
# "cost": a row spends a sum. Put radius = 100 here, and in place of that list a table [price],
#   for a move by 1 in a column's own units, and a table [fee], for any change, also of text.
norm = "linf"
# Radii are shares of each column's range. With "none" they are in its own units.
scale = "range"
"""


def draft(data: Dataset, dropped: list[str]) -> str:
    """`dropped` has the columns that the reader left out already."""
    ids, one_hot = likely_ids(data), likely_groups(data)
    grouped = np.isin(np.arange(len(ids)), [k for members in one_hot.values() for k in members])
    numbers = ~(ids | grouped | data.text)
    derived = _reproduced(data, likely_formulas(data, numbers, numbers))
    numbers[list(derived)] = False
    whole = numbers & ~(data.points % 1 > 0).any(axis=0)
    lines = [
        _PREFACE,
        f"# The classes whose rows move, of {listing(data.classes)}. Without this, all do.",
        f"# movers = {_list(data.classes[-1:])}",
        "# Columns that are no features. Those that look like ids are filled in.",
        f"ignore = {_list([*dropped, *data.names_of(ids)])}",
        "# Columns that the attacker may set to anything, text included.",
        "free = []",
        "# Columns whose radius is a share of the cell's own size, such as 0.2 of an amount.",
        "relative = []",
        "# Columns that stay whole. Those that hold only whole numbers are filled in.",
        f"integer = {_list(data.names_of(whole))}",
        "\n# Groups of 0/1 columns that count as one text column, under the group's name.",
        "[one_hot]",
        *(f"{_text(name)} = {_list(map(data.name, ks))}" for name, ks in one_hot.items()),
        "\n# Columns that are worked out again after every move, each by an SQL expression.",
        "[derived]",
        *(f"{_text(data.name(k))} = {_text(formula)}" for k, formula in derived.items()),
        "\n# The least and greatest values. Columns that are never negative are filled in.",
        "[bounds]",
        *(f"{_text(name)} = [0, inf]" for name in data.names_of(numbers & (data.extent[0] >= 0))),
        "\n# How far each column moves: a number, or [down, up]. One that is not listed stays.",
        "[radius]",
    ]
    lines += [_number(data, k, bool(whole[k])) for k in np.flatnonzero(numbers).tolist()]
    for k in np.flatnonzero(data.text & ~(ids | grouped)).tolist():
        values = data.levels[k]
        lines.append(f"# {_text(data.name(k))}: text, {len(values):,} values: {listing(values)}")
    return "\n".join(lines) + "\n"


def _reproduced(data: Dataset, formulas: dict[int, str]) -> dict[int, str]:
    """Those that hold on every row. A ratio also gives its own numerator, so the later one wins."""
    kept: dict[int, str] = {}
    for k in sorted(formulas, reverse=True):
        with suppress(ValueError):
            tried = kept | {k: formulas[k]}
            structured(data, {}, {data.name(j): tried[j] for j in tried}, np.zeros_like(data.text))
            kept = tried
    return kept


def _number(data: Dataset, column: int, is_whole: bool) -> str:
    name, cells = _text(data.name(column)), data.points[:, column]
    if not len(known := cells[~np.isnan(cells)]):
        return f"# {name}: every cell is missing"
    low, first, third, high = np.percentile(known, [0, 25, 75, 100], method="nearest")
    kind = "whole" if is_whole else "number"
    words = f"{kind}, {low:g} to {high:g}, half within {first:g} to {third:g}"
    words += f", {len(cells) - len(known):,} missing" * (len(known) < len(cells))
    if high == low:
        return f"# {name}: {words}"
    if is_whole and _SHARE * (high - low) < 1:
        return f"# {name} = {np.ceil(1000 / (high - low)) / 1000:g}  # {words}; this is one step"
    return f"{name} = {_SHARE}  # {words}; this is {_SHARE * (high - low):.3g}"


def _list(names: Iterable[Any]) -> str:
    items = [_text(name) for name in names]
    short = f"[{', '.join(items)}]"
    return short if len(short) < 80 else "[\n" + "".join(f"  {item},\n" for item in items) + "]"


def _text(name: Any) -> str:
    """JSON's strings are TOML's, but for one control character."""
    return json.dumps(str(name), ensure_ascii=False).replace("\x7f", "\\u007f")
