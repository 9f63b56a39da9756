"""Rows in float32, centred and scaled, for the tile kernels."""

import numpy as np

from blunt._runtime.jit import jit, jit_fastmath
from blunt._runtime.threads import in_parts
from blunt._types import Floats, Indices, Singles
from blunt.data.memory import is_mapped


class SingleRows:
    """`self[part]` gives those rows and their lengths. Mapped rows are converted only then."""

    def __init__(
        self, points: Floats, rows: Indices, columns: Indices, centre: Floats, inverse_scale: Floats
    ) -> None:
        self._points, self._rows, self._terms = points, rows, (columns, centre, inverse_scale)
        self._held = None if is_mapped(points) else self._converted(rows, shared=True)

    def __getitem__(self, part: slice) -> tuple[Singles, Singles]:
        if self._held is None:
            return self._converted(self._rows[part], shared=False)
        return self._held[0][part], self._held[1][part]

    def _converted(self, rows: Indices, *, shared: bool) -> tuple[Singles, Singles]:
        singles = np.empty((len(rows), len(self._terms[0])), dtype=np.float32)
        lengths = np.empty(len(rows), dtype=np.float32)

        def fill(part: slice) -> None:
            _convert(self._points, rows[part], *self._terms, singles[part], lengths[part])

        in_parts(fill, *singles.shape) if shared else fill(slice(None))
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
    picked, known = np.empty(len(columns)), np.empty(len(columns))
    for p in range(len(rows)):
        row, out = points[rows[p]], singles[p]
        if len(columns) < len(row):
            for k in range(len(columns)):
                picked[k] = row[columns[k]]
            row = picked
        for k in range(len(columns)):
            value = (row[k] - centre[k]) * inverse_scale[k]
            out[k], known[k] = value, value if value == value else 0.0
        lengths[p] = np.sqrt(_squares(known))


@jit_fastmath
def _squares(values: Floats) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k] * values[k]
    return total
