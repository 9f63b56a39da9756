"""Columns of 0 and 1 that together spell one category."""

import re
from collections import defaultdict

import numpy as np

from blunt._names import positions_among
from blunt._types import Flags, Indices
from blunt.data.dataset import Dataset
from blunt.data.guesses.sample import MIN_ROWS

_ROWS_TRIED_FIRST = 1000
# Two rare flags may never be set together just by chance. So a group must have a column set on
# more than this share of the rows.
_MIN_SHARE_SET = 0.2


def likely_groups(data: Dataset) -> dict[str, Indices]:
    """The likely one-hot groups, as the columns of each under a name for it.

    A group is either 0/1 columns that share the start of a name and are never 1 together, or
    neighbouring 0/1 columns of which every row has exactly one set.
    """
    flags = _flags(data)
    groups = _by_prefix(data, flags) if data.names else {}
    taken = {k for members in groups.values() for k in members.tolist()}
    for members in _neighbouring_runs({k: cells for k, cells in flags.items() if k not in taken}):
        groups[f"group_{len(groups) + 1}"] = members
    names = data.option_names or ()
    return {
        f"{name}_group" if name in names or name.isdecimal() else name: members
        for name, members in groups.items()
    }


def _flags(data: Dataset) -> dict[int, Flags]:
    """Each 0/1 column that is in no known group, as booleans, however its cells are spelt."""
    if len(data.points) < MIN_ROWS:
        return {}
    first = data.points[:_ROWS_TRIED_FIRST]
    low, high = data.extent
    candidates = ((first == 0) | (first == 1)).all(axis=0) & (low >= 0) & (high <= 1)
    declared = data.structure.groups if data.structure else {}
    flags = {}
    for k in np.flatnonzero(candidates & ~data.implied).tolist():
        meanings = positions_among(data.levels.get(k, [0, 1]), [0, 1])
        cells = data.points[:, k]
        if None not in meanings and k not in declared and np.isin(cells, (0, 1)).all():
            flags[k] = np.array(meanings, dtype=bool)[cells.astype(np.int64)]
    return flags


def _by_prefix(data: Dataset, flags: dict[int, Flags]) -> dict[str, Indices]:
    """The groups of flags whose names share a prefix, which names the group. Shorter ones win."""
    sharing = defaultdict(list)
    for k in flags:
        name = str(data.name(k))
        for separator in re.finditer(r"(?<=.)[_=:.\- ]", name):
            sharing[name[: separator.start()]].append(k)
    groups = {}
    taken: set[int] = set()
    for prefix in sorted(sharing, key=len):
        members = [k for k in sharing[prefix] if k not in taken]
        if len(members) < 2:
            continue
        ones = np.sum([flags[k] for k in members], axis=0)
        if ones.max() == 1 and ones.mean() > _MIN_SHARE_SET:
            groups[prefix] = np.array(members)
            taken.update(members)
    return groups


def _neighbouring_runs(flags: dict[int, Flags]) -> list[Indices]:
    """Runs of columns of which every row has exactly one set."""
    runs = []
    next_free = 0
    for first in flags:
        if first < next_free:
            continue
        is_set = flags[first]
        end = first + 1
        while end in flags and not (is_set & flags[end]).any():
            is_set = is_set | flags[end]
            end += 1
        in_use = [k for k in range(first, end) if flags[k].any()]
        if is_set.all() and len(in_use) > 1:
            runs.append(np.arange(first, end))
            next_free = end
    return runs
