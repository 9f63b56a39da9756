"""Finds the columns that a budget's options name, and spreads their values over a row."""

from collections import Counter
from typing import Any

import numpy as np

from blunt._names import find_column
from blunt._types import Flags, Floats
from blunt.data.dataset import Dataset


def refuse(data: Dataset, columns: Flags, reason: str) -> None:
    """Raise a ValueError about the first of these columns, if the mask marks any."""
    if columns.any():
        raise ValueError(f"column {data.title(columns.argmax())} {reason}")


def place_of(column: Any, option: str, data: Dataset) -> int:
    """The position of a column, or of a one-hot group's first column.

    A derived column and a member of a group are refused. The error names `option`.
    """
    groups = data.structure.groups if data.structure else {}
    for first, group in groups.items():
        if group.name == column:
            return first
    place = find_column(column, option, data.names, len(data.text))
    for group in groups.values():
        if place in group.members:
            raise ValueError(
                f"column {column!r} is in the group {group.name!r}; name that in {option}"
            )
    if data.implied[place]:
        raise ValueError(f"column {data.title(place)} is derived, so it cannot be in {option}")
    return place


def mask_of(columns: Any, option: str, data: Dataset) -> Flags:
    """A mask that marks these columns, which are given by name or by position."""
    mask = np.zeros_like(data.text)
    mask[[place_of(column, option, data) for column in columns]] = True
    return mask


def named_in(values: Any, option: str, data: Dataset) -> Flags:
    """A mask of the columns that are keys of `values`. It marks none unless that is a mapping."""
    return mask_of(values if isinstance(values, dict) else (), option, data)


def per_column(values: Any, option: str, data: Dataset, default: float) -> Floats:
    """One number for each column, from a number, a list or a mapping.

    Columns that a mapping leaves out get `default`.
    """
    width = len(data.text)
    spread = np.full(width, default)
    if isinstance(values, dict):
        places = [place_of(column, option, data) for column in values]
        if twice := [place for place, times in Counter(places).items() if times > 1]:
            raise ValueError(f"{option} names column {data.title(twice[0])} twice; keep one")
        spread[places] = list(values.values())
    elif np.size(values) == width or isinstance(values, float):
        spread[:] = np.ravel(values)
    elif (over_row := _broadcast(np.array(values), data.row_shape)) is not None:
        spread[:] = over_row.ravel()
    else:
        remedy = "give one for each column"
        if len(data.row_shape) > 1:
            remedy += f", or a shape that broadcasts to {data.row_shape}"
        raise ValueError(
            f"{option} has {np.size(values)} entries but the rows have {width} columns; {remedy}"
        )
    return spread


def down_and_up(values: Any, option: str, data: Dataset, default: float) -> Floats:
    """`per_column` for falls and for rises, as (2, columns). None in a pair becomes infinity."""
    if not isinstance(values, dict):
        return np.tile(per_column(values, option, data, default), (2, 1))
    falls = {}
    rises = {}
    for column, value in values.items():
        down, up = value if isinstance(value, tuple) else (value, value)
        falls[column] = np.inf if down is None else down
        rises[column] = np.inf if up is None else up
    return np.array([per_column(way, option, data, default) for way in (falls, rises)])


def _broadcast(values: Floats, row_shape: tuple[int, ...]) -> Floats | None:
    """The values broadcast over one row of several axes, or None if their shape does not fit.

    NumPy's rules apply, but a flat list goes along the axis of its own length if there is just one
    such axis. So three values suit an RGB image with channels first or last.
    """
    if len(row_shape) < 2:
        return None
    if values.ndim == 1 and row_shape.count(len(values)) == 1:
        values = values.reshape([side if side == len(values) else 1 for side in row_shape])
    try:
        return np.broadcast_to(values, (1, *row_shape))
    except ValueError:
        return None
