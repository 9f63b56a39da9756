"""Rows in float32, centred and scaled, for the tile kernels."""

import numpy as np

from blunt._runtime.jit import jit, jit_fastmath
from blunt._runtime.threads import in_parts
from blunt._types import Floats, Indices, Singles
from blunt.data.memory import is_mapped


class Float32Rows:
    """Some rows and columns of `points`, centred, scaled and rounded to float32.

    Indexing with a slice gives those rows and their Euclidean lengths. Rows in memory are converted
    once. Memory-mapped rows are converted each time that they are asked for.
    """

    def __init__(
        self, points: Floats, rows: Indices, columns: Indices, centre: Floats, inverse_scale: Floats
    ) -> None:
        self._points = points
        self._rows = rows
        self._columns = columns
        self._centre = centre
        self._inverse_scale = inverse_scale
        self._in_memory = None if is_mapped(points) else self._converted(rows, on_all_threads=True)

    def __getitem__(self, part: slice) -> tuple[Singles, Singles]:
        if self._in_memory is None:
            return self._converted(self._rows[part], on_all_threads=False)
        singles, lengths = self._in_memory
        return singles[part], lengths[part]

    def _converted(self, rows: Indices, *, on_all_threads: bool) -> tuple[Singles, Singles]:
        singles = np.empty((len(rows), len(self._columns)), dtype=np.float32)
        lengths = np.empty(len(rows), dtype=np.float32)

        def fill(part: slice) -> None:
            _convert(
                self._points,
                rows[part],
                self._columns,
                self._centre,
                self._inverse_scale,
                singles[part],
                lengths[part],
            )

        if on_all_threads:
            in_parts(fill, len(rows), len(self._columns))
        else:
            fill(slice(None))
        return singles, lengths


@jit
def _convert(
    points: Floats,
    rows: Indices,
    columns: Indices,
    centre: Floats,
    inverse_scale: Floats,
    singles: Singles,
    lengths: Singles,
) -> None:
    """Fill `singles` and `lengths`. A missing cell stays NaN, and adds nothing to a length."""
    picked = np.empty(len(columns))
    known = np.empty(len(columns))
    for p in range(len(rows)):
        row = points[rows[p]]
        out = singles[p]
        if len(columns) < len(row):
            for k in range(len(columns)):
                picked[k] = row[columns[k]]
            row = picked
        for k in range(len(columns)):
            value = (row[k] - centre[k]) * inverse_scale[k]
            out[k] = value
            known[k] = 0.0 if np.isnan(value) else value
        lengths[p] = np.sqrt(_sum_of_squares(known))


@jit_fastmath
def _sum_of_squares(values: Floats) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k] * values[k]
    return total
