"""Guesses at what columns are, for warnings and a budget's draft. No result rests on them."""

import re
from collections import defaultdict

import numpy as np

from blunt._names import positions_among
from blunt._types import Flags, Floats, Indices
from blunt.data.dataset import Dataset

# Rules of thumb.
_ROWS_TO_JUDGE, _ROWS_TRIED_FIRST = 20, 1000
_MAX_COLUMNS_COMBINED, _ROWS_COMBINED, _ROUNDED = 128, 100, 1e-3
_OPERATIONS = {"/": np.divide, "*": np.multiply, "+": np.add, "-": np.subtract}


def likely_ids(data: Dataset) -> Flags:
    rows, ids = len(data.points), np.zeros_like(data.text)
    for k, column in enumerate(data.points.T if rows >= _ROWS_TO_JUDGE else []):
        first = column[:_ROWS_TRIED_FIRST]
        if (first % 1 != 0).any() or 2 * len(np.unique(first)) < len(first) or (column % 1).any():
            continue
        distinct = len(np.unique(column))
        counts_up = (np.diff(column) > 0).all() or np.ptp(column) < 2 * rows
        ids[k] = distinct > 0.9 * rows if data.text[k] else distinct == rows and counts_up
    return ids


def likely_groups(data: Dataset) -> dict[str, Indices]:
    """0/1 columns that share the start of a name and never a 1, or neighbours with exactly one."""
    bits, groups = _bits(data), {}
    by_prefix = defaultdict(list)
    for k in bits if data.names else ():
        for mark in re.finditer(r"(?<=.)[_=:.\- ]", name := str(data.name(k))):
            by_prefix[name[: mark.start()]].append(k)
    for prefix in sorted(by_prefix, key=len):
        members = [k for k in by_prefix[prefix] if k in bits]
        counts = sum((bits[k] for k in members), np.zeros(len(data.points)))
        # Two rare flags never meet by chance, so a group has to be common.
        if len(members) > 1 and counts.max() == 1 and counts.mean() > 0.2:
            groups[prefix] = np.array(members)
            bits = {k: cells for k, cells in bits.items() if k not in members}
    start = 0
    for first in (k for k in bits if k >= start):
        seen, k = np.zeros(len(data.points), dtype=bool), first
        while k in bits and not (seen & bits[k]).any():
            seen, k = seen | bits[k], k + 1
        if seen.all() and sum(bits[j].any() for j in range(first, k)) > 1:
            groups[f"group_{len(groups) + 1}"], start = np.arange(first, k), k
    taken = data.option_names or ()
    return {name + "_group" * (name in taken or name.isdecimal()): v for name, v in groups.items()}


def _bits(data: Dataset) -> dict[int, Flags]:
    """The 0/1 columns, however they are spelt."""
    first, found = data.points[:_ROWS_TRIED_FIRST], dict[int, Flags]()
    candidates = ((first == 0) | (first == 1)).all(axis=0) & ~data.implied
    candidates &= (data.extent[0] >= 0) & (data.extent[1] <= 1) & (len(first) >= _ROWS_TO_JUDGE)
    for k in np.flatnonzero(candidates).tolist():
        meant = positions_among(data.levels.get(k, [0, 1]), [0, 1])
        is_group = bool(data.structure and k in data.structure.groups)
        if None not in meant and not is_group and np.isin(cells := data.points[:, k], (0, 1)).all():
            found[k] = np.array(meant, dtype=bool)[cells.astype(np.int64)]
    return found


def likely_formulas(data: Dataset, results: Flags, inputs: Flags) -> dict[int, str]:
    """Those of `results` that are two other columns combined, of which one is among `inputs`."""
    rows = data.points[:: len(data.points) // _ROWS_COMBINED + 1]
    # Flags and small counts are each other's sums and products by chance.
    varied = np.array(
        [len(np.unique(column)) > 5 for column in rows.T[: _MAX_COLUMNS_COMBINED + 1]]
    )
    if len(rows) < _ROWS_TO_JUDGE or len(varied) > _MAX_COLUMNS_COMBINED:
        return {}
    columns, found = np.flatnonzero(varied & ~data.text), {}
    a, b = (each.ravel() for each in np.meshgrid(columns, columns, indexing="ij"))
    for k in columns[results[columns]].tolist():
        others = np.flatnonzero((a != b) & (a != k) & (b != k) & (inputs[a] | inputs[b]))
        for sign in _OPERATIONS:
            if (pair := _combining(rows, k, a[others], b[others], sign)) is not None:
                found[k] = f" {sign} ".join(_quoted(data.name(j)) for j in pair)
                break
    return found


def _combining(rows: Floats, k: int, a: Indices, b: Indices, sign: str) -> tuple[int, int] | None:
    rows = rows[np.isfinite(rows[:, k])]
    for row in rows[np.argsort(rows[:, k] == 0, kind="stable")]:
        with np.errstate(all="ignore"):
            found = _OPERATIONS[sign](row[a], row[b])
        fits = np.abs(found - row[k]) <= _ROUNDED * abs(row[k])
        if not len(a := a[fits]):
            return None
        b = b[fits]
    for pair in zip(a.tolist(), b.tolist(), strict=True):
        if not any(np.allclose(rows[:, j], rows[:, k], 2 * _ROUNDED, 0) for j in pair):
            return pair
    return None


def _quoted(name: object) -> str:
    return str(name) if str(name).isidentifier() else '"' + str(name).replace('"', '""') + '"'
