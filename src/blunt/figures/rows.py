"""Rows before and after an attack: in a plane, or as images."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from blunt._types import Floats, Indices
from blunt.figures.style import COLOURS, GREY, MARKERS, drawing, legend_below, short

_MAX_CLASSES_IN_LEGEND = 10
_CHANNELS = (3, 4)  # RGB or RGBA


@dataclass(frozen=True)
class Plane:
    """Rows projected onto two directions.

    The first is the one in which the class means differ most. The second is at a right angle to
    it, and is the one in which the rows vary most, or the means if there are three or more.
    """

    before: Floats  # (rows, 2)
    after: Floats
    codes: Indices
    classes: list[Any]

    @classmethod
    def of(
        cls, rows: Floats, moved: Floats, inverse_scale: Floats, codes: Indices, classes: list[Any]
    ) -> "Plane":
        """Project the rows, and the same rows after their moves, onto the plane.

        Columns whose `inverse_scale` is 0 are left out. A missing cell is drawn as the least value
        in its column.
        """
        low = np.fmin.reduce(rows)
        before = np.nan_to_num((rows - low) * inverse_scale)
        after = np.nan_to_num((moved - low) * inverse_scale)
        centre = before.mean(axis=0)
        before = before - centre
        after = after - centre
        means = np.array([before[codes == code].mean(axis=0) for code in np.unique(codes)])
        first = _principal_direction(means - means.mean(axis=0))
        spread = means if len(means) > 2 else before
        second = _principal_direction(spread - np.outer(spread @ first, first))
        view = np.column_stack([first, second])
        return cls(before=before @ view, after=after @ view, codes=codes, classes=classes)


def _principal_direction(rows: Floats) -> Floats:
    """The unit vector along which the rows are longest, or zeros if all rows are zero."""
    _, singular_values, directions = np.linalg.svd(rows, full_matrices=False)
    direction: Floats = directions[0]
    if singular_values[0] == 0:
        return np.zeros_like(direction)
    # The sign is arbitrary. Fixing it gives the same picture on every machine.
    return -direction if direction.sum() < 0 else direction


def draw_plane(
    ax: Axes | None, plane: Plane, moment: Literal["before", "after"], is_scaled: bool
) -> Axes:
    """A scatter plot of the rows before the attack, or after it with a line for each move."""
    units = "scaled units" if is_scaled else "data units"
    with drawing(ax) as ax:
        handles: list[Any] = []
        names = []
        points = plane.before if moment == "before" else plane.after
        present = np.unique(plane.codes)
        for code in present:
            look: Any = {
                "color": COLOURS[code % len(COLOURS)],
                "marker": MARKERS[code % len(MARKERS)],
            }
            x, y = points[plane.codes == code].T
            dots = ax.scatter(x, y, s=13, alpha=0.75, linewidths=0, zorder=2, **look)
            if len(present) <= _MAX_CLASSES_IN_LEGEND:
                handles.append(dots)
                name = short(plane.classes[code], 14)
                names.append(f"class {name}" if len(name) < 3 else name)
        if moment == "after":
            moves = list(np.stack([plane.before, plane.after], axis=1))
            trails = LineCollection(moves, colors=GREY, linewidths=0.5, alpha=0.45, zorder=1)
            handles.append(ax.add_collection(trails))
            names.append("move")
        # Both moments get the same frame. Quantiles keep a few far rows from stretching it.
        low, high = np.quantile(np.vstack([plane.before, plane.after]), [0.005, 0.995], axis=0)
        pad = np.where(high > low, 0.12 * (high - low), 1)
        ax.set_xlim(low[0] - pad[0], high[0] + pad[0])
        ax.set_ylim(low[1] - pad[1], high[1] + pad[1])
        ax.set_title(f"{moment.capitalize()} the attack")
        ax.set(xlabel=f"Along the class means ({units})", ylabel=f"Across them ({units})")
        if handles:
            are_short = max(map(len, names)) < 11
            legend_below(ax, handles, names, columns=4 if are_short else 2)
        return ax


def image_shape(points: Floats, row_shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape of a row as an image, or None if the rows do not look like images."""
    shape = tuple(side for side in row_shape if side > 1)
    is_in_colour = len(shape) == 3 and min(shape[0], shape[2]) in _CHANNELS
    if len(shape) == 2 or is_in_colour:
        return shape
    side = math.isqrt(points.shape[1])
    if len(shape) != 1 or side < 8 or side**2 != points.shape[1]:
        return None
    # Flat rows are pictures if pixels resemble the ones below them, which an embedding's do not.
    sample = points[:: len(points) // 500 + 1]
    sample = sample - sample.mean(axis=0)
    covariance_with_pixel_below = np.vdot(sample[:, side:], sample[:, :-side])
    variance = np.vdot(sample, sample)
    return (side, side) if covariance_with_pixel_below > 0.3 * variance else None


def draw_strips(
    ax: Axes | None,
    strips: dict[str, Floats],
    shape: tuple[int, ...],
    captions: list[str],
    *,
    title: str,
    label: str,
) -> Axes:
    """Draw rows as images of this `shape`, in one line for each entry of `strips`.

    The keys of `strips` name the lines, and `captions` go under the columns.
    """
    with drawing(ax) as ax:
        rows = np.array(list(strips.values()))
        n_lines, n_columns = rows.shape[:2]
        brightness = (rows - rows.min()) / (np.ptp(rows) or 1)
        images = brightness.reshape(n_lines, n_columns, *shape)
        if len(shape) == 3 and shape[2] not in _CHANNELS:  # Matplotlib wants the channels last
            images = np.moveaxis(images, 2, -1)
        for line, column in np.ndindex(n_lines, n_columns):
            box = (column - 0.46, column + 0.46, line + 0.46, line - 0.46)
            picture = images[line, column]
            if picture.ndim == 3:
                picture = picture[..., :3]  # without transparency
            ax.imshow(picture, cmap="gray_r", vmin=0, vmax=1, extent=box, interpolation="nearest")
        ax.set(xlim=(-0.5, len(captions) - 0.5), ylim=(len(strips) - 0.5, -0.5))
        ax.set_xticks(range(len(captions)), captions, fontsize=9)
        ax.set_yticks(range(len(strips)), list(strips))
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        ax.set(title=title, xlabel=label)
        return ax
