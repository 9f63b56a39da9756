"""What all figures share: colours, fonts and legends, and how they are saved."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from blunt._runtime.atomic import replacing

# Okabe and Ito's palette, which colour-blind readers can tell apart. Classes also differ in marker.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
GREY = "#555555"
COLOURS = (BLUE, ORANGE, GREEN, RED, "#CC79A7", "#56B4E9", "#000000")
MARKERS = "o^sDvPX<>*"
SIZE = (4.6, 3.5)  # inches; still legible at a phone's width
_DPI = 200

_SETTINGS: Any = {
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "blunt",
    # A column called $x$ must not be typeset as mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply blunt's Matplotlib settings inside the block."""
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has more fonts
        yield


@contextmanager
def drawing(ax: Axes | None) -> Iterator[Axes]:
    """Apply the style, and yield the given axes, or new ones that pyplot and notebooks show."""
    with styled():
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
        yield ax


def new_axes(height: float = SIZE[1]) -> Axes:
    """Axes for a file or a page. They are unknown to pyplot, so no window opens."""
    with styled():
        return Figure((SIZE[0], height), layout="constrained").add_subplot()


def as_svg(ax: Axes) -> str:
    """The figure as an <svg> element, without the metadata that would differ from run to run."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    file = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with styled():
        figure.savefig(file, format="svg", metadata=no_metadata)
    document = file.getvalue()
    return document[document.index("<svg") :]


def save(ax: Axes, path: Path) -> None:
    """Write the figure in the format that the file's suffix names."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    with styled(), replacing(path) as file:
        figure.savefig(file, format=path.suffix.lower().removeprefix("."), dpi=_DPI)


def legend_below(
    ax: Axes, handles: list[Any], labels: list[str], columns: int = 2, inches: float = 0.45
) -> None:
    """Put a legend this many `inches` below the axes."""
    below = ax.transAxes + ScaledTranslation(0, -inches, ax.figure.dpi_scale_trans)
    place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    ax.legend(handles, labels, ncols=columns, columnspacing=1.2, **place)


def as_percent(share: float, _: object = None) -> str:
    """0.25 as "25%". The second argument lets it serve as a formatter of ticks."""
    return f"{round(100 * share, 8):g}%"


def short(name: object, most: int = 22) -> str:
    """A name on one line, cut in the middle, since names often differ only at the end."""
    text = "".join(char if char.isprintable() else " " for char in str(name))
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def distinctly_short(names: list[Any], most: int) -> list[str]:
    """The names cut by `short`. Where two come out alike, each gets its position added."""
    cut = [short(name, most) for name in names]
    return [f"{text} #{k}" if cut.count(text) > 1 else text for k, text in enumerate(cut)]
