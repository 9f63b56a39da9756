"""Rows before and after an attack: in a plane, or as images."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from blunt._types import Floats, Indices
from blunt.figures.style import COLOURS, GREY, MARKERS, drawing, legend_below, short

_MAX_NAMED = 10


@dataclass(frozen=True)
class Plane:
    """Rows seen along the line that best parts the class means, and the widest line across it."""

    before: Floats  # (rows, 2)
    after: Floats
    codes: Indices
    classes: list[Any]

    @classmethod
    def of(
        cls, rows: Floats, moved: Floats, inverse_scale: Floats, codes: Indices, classes: list[Any]
    ) -> "Plane":
        """Columns whose `inverse_scale` is 0 are left out. A missing cell is put at the least."""
        low = np.fmin.reduce(rows)
        before, after = (np.nan_to_num((points - low) * inverse_scale) for points in (rows, moved))
        centre = before.mean(axis=0)
        rows = before - centre
        means = np.array([rows[codes == code].mean(axis=0) for code in np.unique(codes)])
        first = _widest(means - means.mean(axis=0))
        across = means if len(means) > 2 else rows
        second = _widest(across - np.outer(across @ first, first))
        view = np.column_stack([first, second])
        return cls(rows @ view, (after - centre) @ view, codes, classes)


def _widest(rows: Floats) -> Floats:
    _, sizes, lines = np.linalg.svd(rows, full_matrices=False)
    return np.asarray(lines[0] * np.sign(lines[0].sum() or 1) * (sizes[0] > 0))


def draw_plane(
    ax: Axes | None, plane: Plane, moment: Literal["before", "after"], is_scaled: bool
) -> Axes:
    units = "scaled units" if is_scaled else "data units"
    with drawing(ax) as ax:
        handles: list[Any] = []
        names, present = [], np.unique(plane.codes)
        for code in present:
            rows = plane.codes == code
            look: Any = {
                "color": COLOURS[code % len(COLOURS)],
                "marker": MARKERS[code % len(MARKERS)],
            }
            x, y = getattr(plane, moment)[rows].T
            dots = ax.scatter(x, y, s=13, alpha=0.75, linewidths=0, zorder=2, **look)
            if len(present) <= _MAX_NAMED:
                handles.append(dots)
                name = short(plane.classes[code], 14)
                names.append(f"class {name}" if len(name) < 3 else name)
        if moment == "after":
            moves = list(np.stack([plane.before, plane.after], axis=1))
            trails = LineCollection(moves, colors=GREY, linewidths=0.5, alpha=0.45, zorder=1)
            handles.append(ax.add_collection(trails))
            names.append("move")
        # The same frame for both moments, which a few far rows do not inverse_scale.
        low, high = np.quantile(np.vstack([plane.before, plane.after]), [0.005, 0.995], axis=0)
        pad = np.where(high > low, 0.12 * (high - low), 1)
        ax.set_xlim(low[0] - pad[0], high[0] + pad[0])
        ax.set_ylim(low[1] - pad[1], high[1] + pad[1])
        ax.set_title(f"{moment.capitalize()} the attack")
        ax.set(xlabel=f"Along the class means ({units})", ylabel=f"Across them ({units})")
        if handles:
            legend_below(ax, handles, names, columns=4 if max(map(len, names)) < 11 else 2)
        return ax


def image_shape(points: Floats, row_shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape in which a row is a picture, if it is one."""
    shape = tuple(side for side in row_shape if side > 1)
    if len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) in (3, 4)):
        return shape
    side = math.isqrt(points.shape[1])
    if len(shape) != 1 or side < 8 or side**2 != points.shape[1]:
        return None
    # Flat rows are pictures if pixels resemble the ones below them, which an embedding's do not.
    rows = points[:: len(points) // 500 + 1]
    rows = rows - rows.mean(axis=0)
    return (
        (side, side)
        if np.vdot(rows[:, side:], rows[:, :-side]) > 0.3 * np.vdot(rows, rows)
        else None
    )


def draw_strips(
    ax: Axes | None,
    strips: dict[str, Floats],
    shape: tuple[int, ...],
    captions: list[str],
    *,
    title: str,
    label: str,
) -> Axes:
    """A line of pictures for each entry, with a caption under each column."""
    with drawing(ax) as ax:
        rows = np.array(list(strips.values()))
        images = ((rows - rows.min()) / (np.ptp(rows) or 1)).reshape(*rows.shape[:2], *shape)
        if len(shape) == 3 and shape[2] not in (3, 4):
            images = np.moveaxis(images, 2, -1)
        for line, column in np.ndindex(rows.shape[:2]):
            box = (column - 0.46, column + 0.46, line + 0.46, line - 0.46)
            picture = images[line, column]
            picture = picture[..., :3] if picture.ndim == 3 else picture
            ax.imshow(picture, cmap="gray_r", vmin=0, vmax=1, extent=box, interpolation="nearest")
        ax.set(xlim=(-0.5, len(captions) - 0.5), ylim=(len(strips) - 0.5, -0.5))
        ax.set_xticks(range(len(captions)), captions, fontsize=9)
        ax.set_yticks(range(len(strips)), list(strips))
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        ax.set(title=title, xlabel=label)
        return ax
