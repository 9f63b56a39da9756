"""The figures of a report."""

import math

import numpy as np
from matplotlib.axes import Axes

from blunt.budgets.description import Description
from blunt.figures import shares
from blunt.figures.curves import Line, draw_curves
from blunt.figures.rows import Plane, draw_plane, draw_strips
from blunt.figures.style import new_axes, short
from blunt.reporting.findings import Findings
from blunt.reporting.smooth import Smooth

# As many as stay legible on a phone.
_COLUMNS_SHOWN, _CLASSES_SHOWN, _IMAGES_SHOWN = 10, 12, 8


def all_figures(found: Findings) -> dict[str, Axes]:
    study, drawn = found.study, found.drawn
    figures = {
        "accuracy": draw_accuracy(new_axes(4), found),
        "loss": _draw_loss(new_axes(4), found),
    }
    if found.smooth is not None:
        figures["smooth"] = _draw_smooth(new_axes(4), found, found.smooth)
    inverse_scale = study.budget.inverse_scale * study.budget.moving
    plane = Plane.of(
        drawn.data.points, found.moved, inverse_scale, drawn.data.codes, drawn.data.classes
    )
    figures["before"] = draw_plane(
        new_axes(4), plane, "before", study.budget.given.scale is not None
    )
    figures["after"] = draw_plane(new_axes(4), plane, "after", study.budget.given.scale is not None)
    if shape := study.image_shape:
        figures |= _images(found, shape)
    elif found.shares.any():
        top = np.argsort(-found.shares, kind="stable")[:_COLUMNS_SHOWN]
        top = top[found.shares[top] > 0]
        names = [study.column_name(k) for k in top]
        figures["columns"] = shares.draw_columns(
            new_axes(1.3 + len(top) / 4.5), names, found.shares[top]
        )
    if len(study.data.classes) > 2:
        worst = np.sort(np.argsort(-found.lost.sum(axis=1), kind="stable")[:_CLASSES_SHOWN])
        classes = [study.data.classes[k] for k in worst]
        figures["classes"] = shares.draw_class_pairs(
            new_axes(4), classes, found.lost[worst][:, worst]
        )
    return figures


def draw_accuracy(ax: Axes | None, found: Findings) -> Axes:
    lines = [
        Line("Ceiling for any model", 1 - found.errors, "proof"),
        Line(_model_name(found), found.model.accuracy, "model"),
        Line("Best constant guess", 1 - found.floor.baseline, "constant"),
    ]
    title, label = "Accuracy under attack", "Rows that are right"
    return _against_radius(ax, found, lines, title, label, True, "Left to win", 1.03)


def _draw_loss(ax: Axes, found: Findings) -> Axes:
    lines = [Line("Floor for any model", found.losses, "proof")]
    if found.model.loss is not None:
        lines.append(Line(_model_name(found), found.model.loss, "model"))
    between = "Left to win" if len(lines) > 1 else None
    lines.append(Line("Best constant guess", found.constant_loss, "constant"))
    top = 2 * found.constant_loss  # a broken model's loss has no limit, and would flatten the rest
    return _against_radius(
        ax, found, lines, "Loss under attack", "Log loss (nats)", False, between, top
    )


def _draw_smooth(ax: Axes, found: Findings, smooth: Smooth) -> Axes:
    lines = [
        Line("Floor for smooth models", smooth.floor, "proof"),
        Line("The paper's bound", smooth.paper, "paper"),
        Line("Best constant guess", math.log(2), "constant"),
    ]
    title, label = "Loss of smooth models", "Balanced log loss (nats)"
    return _against_radius(ax, found, lines, title, label, False, None, 0.75)


def _model_name(found: Findings) -> str:
    return "Reference model" if found.model.is_reference else "Your model"


def _against_radius(
    ax: Axes | None,
    found: Findings,
    lines: list[Line],
    title: str,
    label: str,
    percent: bool,
    between: str | None,
    top: float,
) -> Axes:
    budget = Description.of(found.floor.budget)
    return draw_curves(
        ax,
        found.radii,
        lines,
        title=title,
        labels=(budget.axis_label, label),
        percent=(budget.in_percent, percent),
        marked=found.study.budget.radius,
        between=between,
        top=top,
    )


def _images(found: Findings, shape: tuple[int, ...]) -> dict[str, Axes]:
    data, drawn = found.study.data, found.drawn.data
    by_class = np.argsort(drawn.codes, kind="stable")
    shown = by_class[
        np.linspace(0, len(by_class) - 1, min(_IMAGES_SHOWN, len(by_class))).astype(int)
    ]
    labels = [short(drawn.classes[code], 6) for code in drawn.codes[shown]]
    strips = {"before": drawn.points[shown], "after": found.moved[shown]}
    title = "Images before and after"
    figures = {
        "images": draw_strips(new_axes(2), strips, shape, labels, title=title, label="Label"),
        "columns": shares.draw_pixels(new_axes(), found.shares, shape),
    }
    if found.pairs:
        rows = np.array([pair.rows for pair in found.pairs])
        strips = {"first": data.points[rows[:, 0]], "second": data.points[rows[:, 1]]}
        labels = [
            "\n".join(short(data.classes[code], 6) for code in data.codes[two]) for two in rows
        ]
        figures["pairs"] = draw_strips(
            new_axes(2.2), strips, shape, labels, title="The closest pairs", label="Their labels"
        )
    return figures
