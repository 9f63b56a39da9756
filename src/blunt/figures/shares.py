"""Heat maps: which pixels an adversary moves, and which classes conflict."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from blunt._types import Floats
from blunt.figures.style import as_percent, distinctly_short, drawing

_MOVEMENT = "Share of all movement"


def draw_pixels(ax: Axes | None, shares: Floats, shape: tuple[int, ...]) -> Axes:
    """Draw each pixel's share of all movement, summed over its colour channels."""
    with drawing(ax) as ax:
        picture = shares.reshape(shape)
        if len(shape) == 3:
            picture = picture.sum(axis=2 if shape[2] in (3, 4) else 0)
        shown = ax.imshow(picture, cmap="Blues", vmin=0, interpolation="nearest")
        ax.figure.colorbar(shown, label=_MOVEMENT, format=FuncFormatter(as_percent))
        ax.locator_params(integer=True)
        ax.set(title="What the adversary moves", xlabel="Pixel column", ylabel="Pixel row")
        return ax


def draw_class_pairs(ax: Axes | None, classes: list[Any], rows: Floats) -> Axes:
    """Draw how many rows are lost to each pair of classes. `rows` is (classes, classes)."""
    with drawing(ax) as ax:
        top = max(rows.max(), 1)
        shown = ax.imshow(rows, cmap="Blues", vmin=0, vmax=top, interpolation="nearest")
        ax.figure.colorbar(shown, label="Rows lost", shrink=0.8)
        for i, j in np.argwhere(rows >= 0.5):
            ink = "white" if rows[i, j] > 0.55 * top else "black"
            ax.text(j, i, f"{rows[i, j]:.0f}", ha="center", va="center", color=ink, fontsize=8)
        names = distinctly_short(classes, 12)
        slanted: Any = {"rotation": 45, "ha": "right"} if max(map(len, names)) > 3 else {}
        ax.set_xticks(range(len(names)), names, **slanted)
        ax.set_yticks(range(len(names)), names)
        ax.set(title="Which classes conflict", xlabel="Class", ylabel="Class")
        return ax
