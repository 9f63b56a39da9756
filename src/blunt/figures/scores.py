"""Draws a few scores as bars. Each bar's label is above it, which suits a narrow screen."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from blunt.figures.curves import LOOKS
from blunt.figures.style import as_percent, drawing, legend_below


class Bar(NamedTuple):
    words: str
    value: float
    look: str  # a key of LOOKS
    interval: tuple[float, float] | None  # at 95% confidence
    clean: float | None  # the score without attack


def draw_scores(ax: Axes | None, bars: Sequence[Bar], title: str, guess: float) -> Axes:
    """Draw the bars from top to bottom, with a line at `guess`, the score of guessing."""
    with drawing(ax) as ax:
        marks = {}
        for place, bar in enumerate(bars):
            ax.barh(place, bar.value, 0.4, color=LOOKS[bar.look]["color"])
            ax.text(0.01, place - 0.3, bar.words, bbox={"color": "white", "pad": 0.5})
            if bar.clean is not None:
                marks["No attack"] = ax.plot(bar.clean, place, "D", color="black", mfc="white")[0]
            if bar.interval is not None:
                marks["95% interval"] = ax.plot(bar.interval, [place, place], color="black")[0]
        marks["Guessing"] = ax.axvline(guess, **LOOKS["constant"])
        ax.set(title=title, xlim=(0, 1.02), ylim=(len(bars) - 0.65, -0.7), yticks=[])
        ax.xaxis.set_major_formatter(as_percent)
        legend_below(ax, list(marks.values()), list(marks), columns=3, inches=0.2)
        return ax
