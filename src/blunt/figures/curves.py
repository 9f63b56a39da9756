"""Curves against the radius, ROC curves, and the histogram of margins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from blunt._types import Floats
from blunt.figures.style import BLUE, GREEN, GREY, RED, as_percent, drawing, legend_below

# The Matplotlib style of each kind of line.
LOOKS: dict[str, dict[str, Any]] = {
    "proof": {"color": BLUE, "marker": "o", "markersize": 4, "linewidth": 2},
    "model": {"color": RED, "marker": "s", "markersize": 4},
    "hardened": {"color": GREEN, "linewidth": 2},
    "paper": {"color": GREEN, "marker": "^", "markersize": 4, "linestyle": "-."},
    "constant": {"color": GREY, "linestyle": "--", "linewidth": 1},
}


@dataclass(frozen=True)
class Line:
    label: str
    values: Floats | float  # a value for each radius, or one value for all
    look: str  # a key of LOOKS
    error: Floats | None = None  # the half-length of each error bar


def draw_curves(
    ax: Axes | None,
    radii: Floats,
    lines: Sequence[Line],
    *,
    title: str,
    labels: tuple[str, str],
    percent: tuple[bool, bool] = (False, False),
    marked: float | None = None,
    top: float | None = None,
) -> Axes:
    """Draw each line against the radii.

    `labels` and `percent` are for the x axis and the y axis. `marked` is the radius that a report's
    verdict is about, and `top` is the upper end of the y axis.
    """
    with drawing(ax) as ax:
        order = np.argsort(radii)
        x = radii[order]
        handles: list[Any] = []
        names = [line.label for line in lines]
        for line in lines:
            y = np.broadcast_to(line.values, radii.shape)[order]
            handles += ax.plot(x, y, **LOOKS[line.look])
            if line.error is not None:
                ax.errorbar(x, y, line.error[order], fmt="none", ecolor=LOOKS[line.look]["color"])
        if marked is not None:
            handles.append(ax.axvline(marked, color="black", linewidth=0.8, linestyle=":"))
            names.append("The verdict's radius")
        for axis, in_percent in zip((ax.xaxis, ax.yaxis), percent, strict=True):
            if in_percent:
                axis.set_major_formatter(as_percent)
        if top is not None:
            ax.set_ylim(-0.03 * top, top)
        ax.set(title=title, xlabel=labels[0], ylabel=labels[1])
        ax.grid(alpha=0.25)
        legend_below(ax, handles, names)
        return ax


def draw_roc(ax: Axes | None, curves: Sequence[tuple[str, Floats, Floats, str]]) -> Axes:
    """Draw ROC curves, each given as (name, false-positive rates, recalls, key of LOOKS)."""
    with drawing(ax) as ax:
        handles = []
        names = []
        for name, fpr, recall, look in curves:
            handles += ax.plot(fpr, recall, markevery=[], **LOOKS[look])
            names.append(name)
        handles += ax.plot([0, 1], [0, 1], **LOOKS["constant"])
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(as_percent)
        ax.set(title="ROC under attack", xlabel="False positives", ylabel="Recall")
        ax.grid(alpha=0.25)
        legend_below(ax, handles, [*names, "Guessing"])
        return ax


def draw_margins(ax: Axes | None, margins: Floats, loss: str) -> Axes:
    """A histogram of the finite margins. An infinite one marks a row that is in no conflict."""
    with drawing(ax) as ax:
        finite = margins[np.isfinite(margins)]
        ax.hist(finite, bins=30, color=BLUE)
        ax.axvline(0, color=GREY, linestyle="--", linewidth=1)
        unopposed = int(np.isposinf(margins).sum())
        remark = f"\n({unopposed:,} rows in no conflict are left out)" if unopposed else ""
        ax.set(title="How safe the best model keeps each row", ylabel="Rows")
        ax.set_xlabel(f"Margin under attack ({loss} loss's score){remark}")
        return ax


def draw_bracket(
    ax: Axes | None,
    radii: Floats,
    certified: Floats | None,
    scores: Floats,
    *,
    labels: tuple[str, str],
) -> Axes:
    """Draw the score under attack against the radius, in steps.

    The true score lies in the shaded band, which reaches down to `certified`, or to 0 if that is
    None. `labels` are for the x axis and the y axis.
    """
    with drawing(ax) as ax:
        handles: list[Any] = ax.step(radii, scores, where="post", color=RED, zorder=3)
        names = ["Under attack"]
        if certified is None:
            band = ax.fill_between(radii, 0, scores, step="post", color=GREY, alpha=0.15, lw=0)
            names.append("Not proved")
        else:
            ax.step(radii, certified, where="post", color=BLUE, linewidth=1)
            band = ax.fill_between(radii, certified, scores, step="post", color=BLUE, alpha=0.3)
            names.append("Down to what is proved")
        ax.set(title="What evasion costs", xlabel=labels[0], ylabel=labels[1], ylim=(-0.03, 1.03))
        ax.yaxis.set_major_formatter(as_percent)
        ax.grid(alpha=0.25)
        legend_below(ax, [*handles, band], names)
        return ax
