"""How a model stands, and what would help it. Everything is weighed against guessing."""

from typing import Literal

from blunt.reporting.findings import Findings
from blunt.reporting.trial import Figure
from blunt.reporting.weaknesses import Freeze

# Rules of thumb, which docs/report.md states.
MATERIAL = 0.03  # a change in a score that is worth acting on
_LEAST_GAIN = 0.01  # for which a column is worth freezing

# A "weak" model is hardly better than guessing, and not because of the attack.
Standing = Literal["weak", "holds", "fragile"]


def standing(found: Findings) -> Standing:
    clean = found.model.clean
    kept = _net(found, found.model.figure)
    guess = found.study.guess
    if clean - guess < MATERIAL:
        return "weak"
    if clean - kept >= MATERIAL:
        return "fragile"
    return "holds" if kept - guess >= MATERIAL else "weak"


def training_helps(found: Findings) -> bool:
    hardened = found.hardened
    kept = _net(found, hardened.figure, hardened.clean_fpr)
    to_beat = max(_net(found, found.model.figure), found.study.guess)
    return standing(found) != "holds" and kept - to_beat >= MATERIAL


def useful_freeze(found: Findings) -> Freeze | None:
    """The best column to freeze, if the model then beats both itself and guessing."""
    for best in found.model.weaknesses.freezes[:1]:
        gains = best.score - found.model.figure.value >= _LEAST_GAIN
        if gains and best.score - found.study.guess >= MATERIAL:
            return best
    return None


def accuracy_misleads(found: Findings) -> bool:
    """Whether guessing scores well only because one class is larger than the others."""
    study = found.study
    return study.positive is None and study.guess - 1 / len(study.data.classes) >= MATERIAL


def stronger_radius(found: Findings) -> float | None:
    """The least radius of the curve that hurts the model, or else the largest."""
    model = found.model
    is_larger = model.radii > model.radius
    if not is_larger.any() or model.radius >= found.study.budget.meetings.closing_radius():
        return None
    hurting = model.radii[is_larger & (model.clean - model.curve >= MATERIAL)]
    return float(hurting[0] if len(hurting) else model.radii[-1])


def _net(found: Findings, figure: Figure, clean_fpr: float | None = None) -> float:
    """Recall less the false positives above the allowed rate, so that models compare fairly."""
    fpr = figure.fpr or clean_fpr or 0
    return figure.value - max(fpr - found.study.max_fpr, 0)
