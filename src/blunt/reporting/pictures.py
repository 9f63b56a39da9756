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
from blunt.reporting.ceilings import Ceilings
from blunt.reporting.findings import Findings, ModelFreeAttack
from blunt.reporting.smooth import Smooth
from blunt.reporting.trial import Figure
from blunt.reporting.verdict import model_name, percent, percent_up

# As many as stay legible on a phone.
_CLASSES_SHOWN = 12
_IMAGES_SHOWN = 8
_HEIGHT = 4  # inches


def all_figures(found: Findings) -> dict[str, Axes]:
    """Every figure that applies to these findings, by the name that page.html gives it."""
    study = found.study
    best = found.ceilings
    figures = {"three": _draw_headline(found), "accuracy": _draw_curve(found)}
    if found.hardened.roc is not None:
        figures["roc"] = _draw_roc(found, found.hardened.roc)
    movement = found.model.weaknesses.movement
    if study.image_shape and movement.any():
        figures["columns"] = shares.draw_pixels(new_axes(), movement, study.image_shape)
    if best is None or found.model_free is None:
        return figures
    if found.model_free.smooth is not None:
        figures["smooth"] = _draw_smooth(found, found.model_free.smooth)
    figures |= _planes(found, found.model_free)
    if study.image_shape:
        figures |= _images(found, best, found.model_free, study.image_shape)
    if len(study.data.classes) > 2 and best.lost.any():
        worst = np.sort(np.argsort(-best.lost.sum(axis=1), kind="stable")[:_CLASSES_SHOWN])
        classes = [study.data.classes[k] for k in worst]
        lost = best.lost[np.ix_(worst, worst)]
        figures["classes"] = shares.draw_class_pairs(new_axes(_HEIGHT), classes, lost)
    return figures


def _short_name(found: Findings) -> str:
    return "Your model" if found.is_given else "An ordinary model"


def _bar(name: str, figure: Figure, clean: float, look: str) -> Bar:
    words = f"{name}: {percent(figure)}"
    return Bar(words=words, value=figure.value, look=look, interval=figure.interval, clean=clean)


def _draw_headline(found: Findings) -> Axes:
    """The bars beside the verdict: the model, any baseline, the hardened model and the ceiling."""
    study = found.study
    hardened = found.hardened
    bars = [_bar(model_name(found), found.model.figure, found.model.clean, "model")]
    if found.baseline is not None:
        bars.append(_bar("The baseline", found.baseline.figure, found.baseline.clean, "constant"))
    trained = "A certified model" if hardened.is_certified else "A hardened model"
    bars.append(_bar(f"{trained}, trained now", hardened.figure, hardened.clean, "hardened"))
    best = found.ceilings
    if best is not None and best.is_informative:
        words = f"No model can score above {percent_up(best.value)}"
        bars.append(Bar(words=words, value=best.value, look="proof", interval=None, clean=None))
    title = "Accuracy"
    if study.positive is not None:
        title = f"Recall at {100 * study.max_fpr:g}% false positives"
    height = 1.1 + 0.6 * len(bars)
    return draw_scores(new_axes(height), bars, f"{title}, under attack", study.guess)


def _draw_roc(found: Findings, hardened: tuple[Floats, Floats]) -> Axes:
    """The ROC curves under attack. The model was attacked at one threshold, so it is a point."""
    fpr = found.model.fpr or 0.0
    hardened_fpr, hardened_recall = hardened
    curves = [
        (_short_name(found), np.array([fpr]), np.array([found.model.figure.value]), "model"),
        ("Certified, trained now", hardened_fpr, hardened_recall, "hardened"),
    ]
    best = found.ceilings
    if best is not None and best.roc is not None and best.is_informative:
        curves.append(("Ceiling for any model", best.roc.fpr, best.roc.recall, "proof"))
    ax = draw_roc(new_axes(_HEIGHT), curves)
    ax.lines[0].set(markevery=None, markersize=7, zorder=3)  # show the model's single point
    right = min(max(10 * fpr, 10 * found.study.max_fpr, 0.01), 1)
    ax.set_xlim(-0.02 * right, 1.02 * right)
    return ax


def draw_accuracy(ax: Axes | None, found: Findings) -> Axes:
    """Accuracy against the radius, whichever score the report judges by."""
    ceiling = None if found.ceilings is None else 1 - found.ceilings.errors
    lines = _lines(found, ceiling, found.model.accuracy, found.study.largest_share)
    return _against_radius(
        ax, found, lines, title="Accuracy under attack", label="Rows that are right"
    )


def _draw_curve(found: Findings) -> Axes:
    """The report's score, accuracy or recall, against the radius."""
    ax = new_axes(_HEIGHT)
    if found.study.positive is None:
        return draw_accuracy(ax, found)
    ceiling = None if found.ceilings is None else found.ceilings.curve
    lines = _lines(found, ceiling, found.model.curve, found.study.guess)
    return _against_radius(ax, found, lines, title="Recall under attack", label="Positives caught")


def _lines(found: Findings, ceiling: Floats | None, model: Floats, guess: float) -> list[Line]:
    """The lines for the ceiling, if there is one, for the model, and for guessing."""
    lines = [Line(_short_name(found), model, "model"), Line("Guessing", guess, "constant")]
    if ceiling is None:
        return lines
    return [Line("Ceiling for any model", ceiling, "proof"), *lines]


def _draw_smooth(found: Findings, smooth: Smooth) -> Axes:
    lines = [
        Line("Floor for smooth models", smooth.floor, "proof"),
        Line("The paper's bound", smooth.paper, "paper"),
        Line("Guessing", math.log(2), "constant"),
    ]
    return _against_radius(
        new_axes(_HEIGHT),
        found,
        lines,
        title="Loss of smooth models",
        label="Balanced log loss (nats)",
        is_share=False,
    )


def _against_radius(
    ax: Axes | None,
    found: Findings,
    lines: list[Line],
    *,
    title: str,
    label: str,
    is_share: bool = True,
) -> Axes:
    """Draw lines against the report's radii. `is_share` puts the y axis in percent."""
    budget = Description.of(found.budget)
    return draw_curves(
        ax,
        found.model.radii,
        lines,
        title=title,
        labels=(budget.axis_label, label),
        percent=(budget.in_percent, is_share),
        marked=found.model.radius,
        top=1.03 if is_share else 0.75,
    )


def _planes(found: Findings, attack: ModelFreeAttack) -> dict[str, Axes]:
    """Scatter plots of the sample before and after the Monge attack."""
    budget = found.study.budget
    data = attack.drawn.data
    inverse_scale = np.where(budget.moving, budget.inverse_scale, 0.0)
    plane = Plane.of(data.points, attack.moved, inverse_scale, data.codes, data.classes)
    is_scaled = budget.given.scale is not None
    return {
        when: draw_plane(new_axes(_HEIGHT), plane, when, is_scaled) for when in ("before", "after")
    }


def _images(
    found: Findings, best: Ceilings, attack: ModelFreeAttack, shape: tuple[int, ...]
) -> dict[str, Axes]:
    """Some images before and after the Monge attack, and the closest pairs of images."""
    data = found.study.data
    drawn = attack.drawn.data
    names = distinctly_short(data.classes, 6)
    shown = np.concatenate(
        [np.flatnonzero(drawn.codes == code)[: _IMAGES_SHOWN // 2] for code in best.most_at_odds]
    )
    labels = [names[code] for code in drawn.codes[shown]]
    strips = {"before": drawn.points[shown], "after": attack.moved[shown]}
    title = "Images before and after"
    figures = {
        "images": draw_strips(new_axes(2), strips, shape, labels, title=title, label="Label")
    }
    if best.pairs:
        rows = np.array([pair.rows for pair in best.pairs])
        strips = {"first": data.points[rows[:, 0]], "second": data.points[rows[:, 1]]}
        labels = ["\n".join(names[code] for code in data.codes[two]) for two in rows]
        figures["pairs"] = draw_strips(
            new_axes(2.2), strips, shape, labels, title="The closest pairs", label="Their labels"
        )
    return figures
