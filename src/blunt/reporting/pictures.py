"""The figures of a report."""

import math

import numpy as np
from matplotlib.axes import Axes

from blunt._types import Floats
from blunt.budgets.description import Description
from blunt.figures import shares
from blunt.figures.curves import Line, draw_curves, draw_roc
from blunt.figures.rows import Plane, draw_plane, draw_strips
from blunt.figures.scores import Bar, draw_scores
from blunt.figures.style import distinctly_short, new_axes
from blunt.reporting.findings import Findings
from blunt.reporting.smooth import Smooth
from blunt.reporting.verdict import model_name, percent_up

# As many as stay legible on a phone.
_CLASSES_SHOWN, _IMAGES_SHOWN = 12, 8


def all_figures(found: Findings) -> dict[str, Axes]:
    study, drawn, best = found.study, found.drawn, found.ceilings
    figures = {"three": _draw_three(found), "accuracy": _draw_curve(found)}
    if best.roc is not None and found.model.roc and found.hardened.roc:
        curves = [
            ("Ceiling for any model", best.roc.fpr, best.roc.recall, "proof"),
            ("Trained for it", *found.hardened.roc, "hardened"),
            (_short_name(found), *found.model.roc, "model"),
        ]
        figures["roc"] = draw_roc(new_axes(4), curves)
        figures["roc"].set_xlim(-0.002, min(max(10 * best.fpr, 0.05), 1))
    if found.smooth is not None:
        figures["smooth"] = _draw_smooth(new_axes(4), found, found.smooth)
    inverse_scale = study.budget.inverse_scale * study.budget.moving
    plane = Plane.of(
        drawn.data.points, found.moved, inverse_scale, drawn.data.codes, drawn.data.classes
    )
    for when in ("before", "after"):
        figures[when] = draw_plane(new_axes(4), plane, when, study.budget.given.scale is not None)
    if shape := study.image_shape:
        figures |= _images(found, shape)
    if len(study.data.classes) > 2 and best.lost.any():
        worst = np.sort(np.argsort(-best.lost.sum(axis=1), kind="stable")[:_CLASSES_SHOWN])
        classes = [study.data.classes[k] for k in worst]
        figures["classes"] = shares.draw_class_pairs(
            new_axes(4), classes, best.lost[worst][:, worst]
        )
    return figures


def _short_name(found: Findings) -> str:
    return "Your model" if found.model.is_given else "An ordinary model"


def _draw_three(found: Findings) -> Axes:
    model, hardened, ceiling = found.model, found.hardened, found.ceilings.value
    trained = "A certified model" if hardened.is_certified else "A hardened model"
    # Like the sentences, a certified figure is rounded down.
    kept = (
        math.floor(1000 * hardened.figure.value + 1e-9) / 1000
        if hardened.is_certified
        else hardened.figure.value
    )
    bars = [
        Bar(
            f"{model_name(found)}: {model.figure.value:.1%}",
            model.figure.value,
            "model",
            model.figure.interval,
            model.clean,
        ),
        Bar(
            f"{trained}, trained now: {kept:.1%}",
            kept,
            "hardened",
            hardened.figure.interval,
            hardened.clean,
        ),
        Bar(f"No model passes: {percent_up(ceiling)}", ceiling, "proof", None, None),
    ]
    title = (
        "Accuracy"
        if found.study.positive is None
        else f"Recall at {100 * found.study.max_fpr:g}% false positives"
    )
    return draw_scores(new_axes(2.9), bars, f"{title}, under attack", found.guess)


def draw_accuracy(ax: Axes | None, found: Findings) -> Axes:
    lines = _lines(
        found, 1 - found.ceilings.errors, found.model.accuracy, 1 - found.ceilings.floor.baseline
    )
    return _against_radius(
        ax, found, lines, "Accuracy under attack", "Rows that are right", True, 1.03
    )


def _draw_curve(found: Findings) -> Axes:
    if found.study.positive is None:
        return draw_accuracy(new_axes(4), found)
    lines = _lines(found, found.ceilings.curve, found.model.curve, found.guess)
    return _against_radius(
        new_axes(4), found, lines, "Recall under attack", "Positives caught", True, 1.03
    )


def _lines(found: Findings, ceiling: Floats, model: Floats, guess: float) -> list[Line]:
    return [
        Line("Ceiling for any model", ceiling, "proof"),
        Line(_short_name(found), model, "model"),
        Line("Guessing", guess, "constant"),
    ]


def _draw_smooth(ax: Axes, found: Findings, smooth: Smooth) -> Axes:
    lines = [
        Line("Floor for smooth models", smooth.floor, "proof"),
        Line("The paper's bound", smooth.paper, "paper"),
        Line("Guessing", math.log(2), "constant"),
    ]
    return _against_radius(
        ax, found, lines, "Loss of smooth models", "Balanced log loss (nats)", False, 0.75
    )


def _against_radius(
    ax: Axes | None,
    found: Findings,
    lines: list[Line],
    title: str,
    label: str,
    percent: bool,
    top: float,
) -> Axes:
    budget = Description.of(found.ceilings.floor.budget)
    return draw_curves(
        ax,
        found.radii,
        lines,
        title=title,
        labels=(budget.axis_label, label),
        percent=(budget.in_percent, percent),
        marked=found.study.budget.radius,
        top=top,
    )


def _images(found: Findings, shape: tuple[int, ...]) -> dict[str, Axes]:
    data, drawn, best = found.study.data, found.drawn.data, found.ceilings
    names = distinctly_short(data.classes, 6)
    firsts = (
        np.flatnonzero(drawn.codes == code)[: _IMAGES_SHOWN // 2] for code in best.most_at_odds
    )
    shown = np.concatenate(list(firsts))
    labels = [names[code] for code in drawn.codes[shown]]
    strips = {"before": drawn.points[shown], "after": found.moved[shown]}
    title = "Images before and after"
    figures = {
        "images": draw_strips(new_axes(2), strips, shape, labels, title=title, label="Label")
    }
    if (movement := found.model.weaknesses.movement).any():
        figures["columns"] = shares.draw_pixels(new_axes(), movement, shape)
    if best.pairs:
        rows = np.array([pair.rows for pair in best.pairs])
        strips = {"first": data.points[rows[:, 0]], "second": data.points[rows[:, 1]]}
        labels = ["\n".join(names[code] for code in data.codes[two]) for two in rows]
        figures["pairs"] = draw_strips(
            new_axes(2.2), strips, shape, labels, title="The closest pairs", label="Their labels"
        )
    return figures
